package changefeed

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/plan/inspect"
	"github.com/flightlake/flightlake/internal/plan/resolve"
	"github.com/flightlake/flightlake/internal/plan/source"
	"github.com/flightlake/flightlake/internal/table/commit"
)

// maxCommits bounds the planning of one feed that keeps its commits apart.
const maxCommits = 100_000

// End returns the snapshot that a text names: a tag or a branch, a snapshot's id, or a time. It is nil for the table
// before its first commit, whose id is 0.
func End(ctx context.Context, table source.Iceberg, text string) (*table.Snapshot, error) {
	t := table.Table
	id, notNumber := strconv.ParseInt(text, 10, 64)
	if ref, isRef := commit.Ref(t.Metadata, resolve.RefName(t, text)); isRef {
		id = ref.SnapshotID
	} else if notNumber != nil {
		return atTime(ctx, table, text)
	}
	snapshot := t.Metadata.SnapshotByID(id)
	if snapshot == nil && id != 0 {
		return nil, fault.NotFound.Errorf("table %s has no snapshot %d, which may have expired; %s", t.Ident, id, oldestLeft(t))
	}
	return snapshot, nil
}

func atTime(ctx context.Context, table source.Iceberg, text string) (*table.Snapshot, error) {
	t := table.Table
	rows, err := table.Env.Conn.Strings(ctx, "SELECT "+resolve.Micros("TRY_CAST("+quote.Text(text)+" AS TIMESTAMPTZ)"), nil)
	if err != nil {
		return nil, err
	}
	if !rows[0][0].Valid {
		_, err := resolve.Ref(t, text, "")
		return nil, fault.NotFound.Errorf("%q is no time and no snapshot's id, and %w", text, err)
	}
	then, err := resolve.AtTime(t, rows[0][0].String)
	switch {
	case err == nil:
		return then.Head(), nil
	case hasWholeHistory(t):
		return nil, nil
	}
	return nil, fault.NotFound.Errorf("table %s no longer has the snapshot of %s; %s", t.Ident, text, oldestLeft(t))
}

// hasWholeHistory reports whether the table's first commit is known to be still in its log. Format version 1 does not
// number its commits.
func hasWholeHistory(t *catalog.Table) bool {
	for entry := range t.Metadata.SnapshotLogs() {
		first := t.Metadata.SnapshotByID(entry.SnapshotID)
		if first == nil {
			return false
		}
		// One transaction may have made several, of which only the last is logged.
		line, _ := commit.Since(nil, t.At(first, t.Schema))
		return len(line) > 0 && line[0].SequenceNumber == 1
	}
	return t.Metadata.CurrentSnapshot() == nil
}

func oldestLeft(t *catalog.Table) string {
	all := t.Metadata.Snapshots()
	if len(all) == 0 {
		return "it has none at all"
	}
	return "the oldest one left is " + describe(new(slices.MinFunc(all, func(a, b table.Snapshot) int {
		return cmp.Or(cmp.Compare(a.TimestampMs, b.TimestampMs), cmp.Compare(a.SequenceNumber, b.SequenceNumber))
	})))
}

func describe(s *table.Snapshot) string {
	return "snapshot " + strconv.FormatInt(s.SnapshotID, 10) + " of " + inspect.Instant(s.TimestampMs)
}

// CheckOrder refuses two ends of which the second was never current after the first, as when they are swapped.
func CheckOrder(t *catalog.Table, from, to *table.Snapshot) error {
	if from == nil || to != nil && from.SnapshotID == to.SnapshotID {
		return nil
	}
	if to != nil && (!commit.Descends(t.At(from, t.Schema), to.SnapshotID) || logBetween(t, from, to) != nil) {
		return nil
	}
	return fault.Invalid.Errorf("table %s: until is earlier than after", t.Ident)
}

// stop is a snapshot, and the time in milliseconds at which the table came to it.
type stop struct {
	*table.Snapshot
	at int64
}

func (s stop) follows(parent *table.Snapshot) bool {
	return parent != nil && s.ParentSnapshotID != nil && *s.ParentSnapshotID == parent.SnapshotID
}

// route returns the commits that lead from a snapshot to a table's head. Those are its descendants if the head is one.
// Otherwise the table was rolled back or replaced on the way, and the log of what was current when tells how.
func route(from *table.Snapshot, t *catalog.Table) (stops []stop, _ error) {
	ends := []stop{{t.Head(), 0}}
	if _, descends := commit.Since(from, t); !descends {
		if ends = logBetween(t, from, t.Head()); ends == nil {
			return nil, errNoRoute(t)
		}
	}
	for _, end := range ends {
		line, descends := commit.Since(from, t.At(end.Snapshot, t.Schema))
		if !descends {
			stops = append(stops, end)
		}
		for _, s := range line {
			stops = append(stops, stop{s, s.TimestampMs})
		}
		from = end.Snapshot
	}
	if len(stops) > maxCommits {
		return nil, fault.Exhausted.Errorf("table %s: each_commit takes at most %d commits, and these are %d", t.Ident, maxCommits, len(stops))
	}
	return stops, nil
}

func errNoRoute(t *catalog.Table) error {
	remedy := "leave out each_commit"
	var oldest *table.Snapshot
	for oldest = range commit.Ancestors(t) { //nolint:revive // The last one is wanted.
	}
	if oldest != nil {
		remedy += ", or start from the oldest one left, " + describe(oldest)
	}
	return fault.NotFound.Errorf("table %s: the commits since that start have expired, or it is on another branch; %s", t.Ident, remedy)
}

// logBetween returns the entries of a table's log after one snapshot was last current, up to another. It is nil if the
// log does not have them in that order.
func logBetween(t *catalog.Table, from, to *table.Snapshot) (stops []stop) {
	if from == nil || to == nil {
		return nil
	}
	for _, entry := range slices.Backward(slices.Collect(t.Metadata.SnapshotLogs())) {
		snapshot := t.Metadata.SnapshotByID(entry.SnapshotID)
		switch {
		case stops == nil && entry.SnapshotID != to.SnapshotID:
		case snapshot == nil:
			return nil
		case entry.SnapshotID == from.SnapshotID:
			slices.Reverse(stops)
			return stops
		default:
			stops = append(stops, stop{snapshot, entry.TimestampMs})
		}
	}
	return nil
}

// Between returns the feed from one snapshot to another, in the table's present columns.
func Between(ctx context.Context, t source.Iceberg, from, to *table.Snapshot, eachCommit bool) (*Feed, error) {
	for _, end := range []*table.Snapshot{from, to} {
		if end != nil && wasReplaced(t.Table, end) {
			return nil, fault.Invalid.Errorf("table %s has been replaced with other columns since snapshot %d, so their rows cannot be compared", t.Name(), end.SnapshotID)
		}
	}
	t.Table = t.Table.At(to, t.Table.Schema)
	if eachCommit {
		return EachCommit(ctx, t, from)
	}
	return Net(ctx, t, from)
}

// wasReplaced reports whether a snapshot's rows would lose their values if they were read in the table's present columns.
// Replacing a table gives a column a new id if its type changes.
func wasReplaced(t *catalog.Table, snapshot *table.Snapshot) bool {
	retyped := slices.ContainsFunc(t.SchemaAt(snapshot).Fields(), func(old iceberg.NestedField) bool {
		now, named := t.Schema.FindFieldByName(old.Name)
		_, kept := t.Schema.FindFieldByID(old.ID)
		return named && !kept && !now.Type.Equals(old.Type)
	})
	return resolve.CheckFit(t, snapshot) != nil || retyped && !commit.Descends(t, snapshot.SnapshotID)
}
