// Package changefeed tells which rows a table has lost and gained between two of its snapshots.
//
// Files never change, so only those can matter that one snapshot has and the other lacks, or has with other deletes.
// Each of their rows counts -1 if it is live in just the first snapshot, and +1 if in just the second. A row that was
// only copied to another file counts both, so the counts are added up for each value, and what is left is the change.
//
// That needs no help from the writer, and holds for any two snapshots: across a rollback, a replacement of the table or an
// expiry. Differences also add up along a line of snapshots, which lets a compaction be passed over unread.
package changefeed

import (
	"context"

	"github.com/apache/iceberg-go/table"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/plan/source"
	"github.com/flightlake/flightlake/internal/table/commit"
	"github.com/flightlake/flightlake/scanplan"
)

const (
	// maxLayers bounds the scans of one feed, and so how often it can see one file change.
	maxLayers = 1000
	// maxStretches between compactions are compared one by one. Past that, planning them costs more than it saves.
	maxStretches = 64
	// rowsPerGroup are decoded to read any one of them.
	rowsPerGroup = 122_880
)

// Feed is the rows that differ over one or more steps from a snapshot to another.
type Feed struct {
	table source.Iceberg
	// commits has the end of each step if the steps are kept apart, and is nil if they add up.
	commits []stop
	layers  []*layer
	// mentions counts, by path, the layers that have a file.
	mentions map[string]int
	// signs has, for each step that is kept apart, whether it may lose rows and whether it may gain any.
	signs map[int][2]bool
	cost  int64
}

// layer is files that one scan can read, which are each there once.
type layer struct {
	source.Difference
	// tags has, for each file, the number of its step from 1, negated if its rows are lost.
	tags []int
}

func newFeed(t source.Iceberg) *Feed {
	return &Feed{table: t, mentions: map[string]int{}, signs: map[int][2]bool{}}
}

// Net returns the difference from a snapshot to a table's head, in the table's columns. A nil snapshot has no rows.
func Net(ctx context.Context, t source.Iceberg, from *table.Snapshot) (*Feed, error) {
	direct, around := newFeed(t), newFeed(t)
	stretches, compacted := withoutCompactions(from, t.Table)
	if !compacted || len(stretches) > maxStretches {
		return direct, direct.add(ctx, from, t.Table.Head(), 1)
	}
	for _, stretch := range stretches {
		if err := around.add(ctx, stretch[0], stretch[1], 1); err != nil {
			return nil, err
		}
	}
	if len(stretches) == 0 {
		return around, nil
	}
	if err := direct.add(ctx, from, t.Table.Head(), 1); err != nil || direct.cost < around.cost {
		return direct, err
	}
	return around, nil
}

// withoutCompactions cuts the line from a snapshot to a table's head at each compaction, and reports whether there is one.
func withoutCompactions(from *table.Snapshot, t *catalog.Table) (stretches [][2]*table.Snapshot, compacted bool) {
	line, _ := commit.Since(from, t)
	for _, s := range line {
		switch last := len(stretches) - 1; {
		case commit.KeepsRows(s) && from != nil:
			compacted = true
		case last >= 0 && stretches[last][1] == from:
			stretches[last][1] = s
		default:
			stretches = append(stretches, [2]*table.Snapshot{from, s})
		}
		from = s
	}
	return stretches, compacted
}

// EachCommit is Net with the changes of each commit kept apart.
func EachCommit(ctx context.Context, t source.Iceberg, from *table.Snapshot) (*Feed, error) {
	stops, err := route(from, t.Table)
	if err != nil {
		return nil, err
	}
	f := newFeed(t)
	f.commits = []stop{}
	for _, stop := range stops {
		if !stop.follows(from) || !commit.KeepsRows(stop.Snapshot) {
			f.commits = append(f.commits, stop)
			if err := f.add(ctx, from, stop.Snapshot, len(f.commits)); err != nil {
				return nil, err
			}
		}
		from = stop.Snapshot
	}
	return f, nil
}

// add takes in the files that differ between two snapshots.
func (f *Feed) add(ctx context.Context, from, to *table.Snapshot, step int) error {
	t, all := f.table.Table, scanplan.Filter{}
	before, after, err := f.table.Env.Txn.Planner().Diff(ctx, t.At(from, t.Schema).Scan(all), t.At(to, t.Schema).Scan(all))
	if err != nil {
		return err
	}
	f.addSide(before, after, -step)
	f.addSide(after, before, step)
	if len(f.layers) > maxLayers {
		return fault.Exhausted.Errorf("table %s: one file changes more than %d times in these commits; ask for fewer of them, or leave out each_commit", t.Ident, maxLayers)
	}
	return nil
}

// addSide adds the rows of some files that are not live in the other snapshot's.
func (f *Feed) addSide(files, others []scanplan.File, tag int) {
	byPath := make(map[string]scanplan.File, len(others))
	for _, other := range others {
		byPath[other.Path] = other
	}
	for _, file := range files {
		other, shared := byPath[file.Path]
		if shared && file.HasDeletesOf(other) {
			continue
		}
		depth := f.mentions[file.Path]
		f.mentions[file.Path]++
		if depth == len(f.layers) {
			f.layers = append(f.layers, &layer{Difference: source.Difference{Iceberg: f.table, Less: map[string]scanplan.File{}}})
		}
		l, rows := f.layers[depth], file.Rows
		l.Files, l.tags = append(l.Files, file), append(l.tags, tag)
		if shared {
			l.Less[file.Path] = other
			rows = min(rows, max(deletedRows(other)-deletedRows(file), 0)*rowsPerGroup)
		}
		f.cost += rows
		step, signs := max(tag, -tag), f.signs[max(tag, -tag)]
		f.signs[step] = [2]bool{signs[0] || tag < 0, signs[1] || tag > 0}
	}
}

func deletedRows(file scanplan.File) (rows int64) {
	for _, d := range file.Deletes {
		rows += d.Rows
	}
	return rows
}

// IsEmpty reports whether no file differs. Otherwise the rows may still turn out to be the same.
func (f *Feed) IsEmpty() bool { return len(f.layers) == 0 }

// Cost estimates how many rows must be decoded to read the feed.
func (f *Feed) Cost() int64 { return f.cost }

// Layer returns the scan that a name in the feed's SQL stands for, or nil.
func (f *Feed) Layer(name string) *source.Target {
	for i, l := range f.layers {
		if name == layerName(i) {
			target := &source.Target{Source: &l.Difference}
			for _, file := range l.Files {
				target.Number(file)
			}
			return target
		}
	}
	return nil
}
