package matview

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/exec/change"
	"github.com/flightlake/flightlake/internal/plan/analyze"
	"github.com/flightlake/flightlake/internal/plan/bind"
	"github.com/flightlake/flightlake/internal/plan/changefeed"
	"github.com/flightlake/flightlake/internal/plan/source"
	"github.com/flightlake/flightlake/internal/sql/algebra"
	"github.com/flightlake/flightlake/internal/sql/syntax"
)

const (
	// smallRows in all sources are refreshed quickly either way. Writing only what differs then still spares the view's readers.
	smallRows = 1_000_000
	// maxChangedShare of the sources' rows may be read to find the changes, and maxTouchedShare of the view's be recomputed.
	maxChangedShare = 0.25
	maxTouchedShare = 0.3
)

// tableChanges is one scan of the view's query, with what has changed in its table.
type tableChanges struct {
	now  source.Iceberg
	then *table.Snapshot
	feed *changefeed.Feed
	// used has the ids of the fields that the query needs. A change to any other touches nothing.
	used map[int]bool
	// staged has the feed's rows, by their fields.
	staged map[string]*stagedRows
}

// increment replaces the rows that the sources' changes touch. If it should not, it writes nothing, and says why.
func (r *refresh) increment(ctx context.Context) (_ change.Result, whyFull string, _ error) {
	f := &follower{refresh: r, changes: map[string]*tableChanges{}}
	f.shapes = shapes{isChanged: func(table string) bool { return !f.changes[table].feed.IsEmpty() }, known: map[*algebra.Relation]*shape{}}
	rows, cost, err := f.findChanges(ctx)
	switch {
	case err != nil || f.nothingDiffers():
		return change.Result{}, "", err
	case rows > smallRows && float64(cost) > maxChangedShare*float64(rows):
		return change.Result{}, "the changes are spread over much of the sources", nil
	case r.query.Collated:
		return change.Result{}, "the query has a collation", nil
	}
	root, err := algebra.Read(ctx, r.Conn, r.query.SQL, f.lookup)
	if unsupported, is := errors.AsType[algebra.Unsupported](err); is {
		return change.Result{}, unsupported.Error(), nil
	} else if err != nil {
		return change.Result{}, "", err
	}
	keys := f.chooseKeys(root)
	if keys == nil {
		return change.Result{}, "no column of the result tells which of its rows a change touches", nil
	}
	touched, err := f.touchedSlice(ctx, root, keys)
	if touched == nil {
		return change.Result{}, "", err
	}
	if rows > smallRows {
		stored, err := r.countSlice(ctx, touched)
		if err != nil || float64(stored) > maxTouchedShare*float64(r.view.EstimatedRows()) {
			return change.Result{}, "the changes touch much of the result", err
		}
	}
	result, err := r.replaceSlice(ctx, touched)
	return result, "", err
}

// findChanges compares each scan's table with what the view reflects. It returns how many rows the scans have, and how
// many must be read to find their changes.
func (f *follower) findChanges(ctx context.Context) (rows, cost int64, err error) {
	for _, scan := range f.query.Scans {
		c := &tableChanges{now: scan.Source.(source.Iceberg), staged: map[string]*stagedRows{}} // A query with any other varies.
		c.then = c.now.Table.Metadata.SnapshotByID(find(f.view.Sources, c.now.Table.UUID()).Snapshot)
		if c.feed, err = changefeed.Net(ctx, c.now, c.then); err != nil {
			return 0, 0, err
		}
		f.changes[scan.Relation.Name()] = c
		rows, cost = rows+c.now.Table.EstimatedRows(), cost+c.feed.Cost()
	}
	return rows, cost, nil
}

func (f *follower) nothingDiffers() bool {
	return !slices.ContainsFunc(f.query.Scans, func(scan *bind.Scan) bool { return f.isChanged(scan.Relation.Name()) })
}

func (f *follower) lookup(name string) (named algebra.Named) {
	if relation := f.Conn.Relation(name); relation != nil {
		named.Alias, named.Query = relation.Definition()
		if c := f.changes[relation.Name()]; c != nil {
			named.Table, named.Columns = relation.Name(), types.FieldNames(c.now.Schema().Fields())
		}
	}
	return named
}

// chooseKeys returns the places of the view's columns by which its touched rows are found.
func (f *follower) chooseKeys(root *algebra.Relation) (keys []int) {
	for i, isKey := range f.of(root).keys {
		if isKey {
			keys = append(keys, i)
		}
	}
	return keys
}

// touchedSlice returns nil if the changes touch no value of the keys.
func (f *follower) touchedSlice(ctx context.Context, root *algebra.Relation, keys []int) (*slice, error) {
	usage, err := analyze.Columns(ctx, f.Statement, f.query, f.query.SQL)
	if err != nil {
		return nil, err
	}
	for i, scan := range f.query.Scans {
		f.changes[scan.Relation.Name()].used = usage.Fields[i]
	}
	touched, err := f.touched(ctx, root, keys, either, true)
	if touched == "" {
		return nil, err
	}
	planned, err := f.Planner.Prepare(ctx, syntax.UserSQL(touched), bind.Options{Names: f.tableNames})
	if err != nil {
		return nil, err
	}
	return f.newSlice(ctx, planned.SQL, keys)
}

// changedRows is touched for a table.
func (f *follower) changedRows(ctx context.Context, table string, columns []int, v version) (_ string, err error) {
	c := f.changes[table]
	var fields []iceberg.NestedField
	for i, field := range c.now.Schema().Fields() {
		if c.used[field.ID] || slices.Contains(columns, i) {
			fields = append(fields, field)
		}
	}
	key := quote.Names(types.FieldNames(fields))
	if c.staged[key] == nil {
		changes := func(string) (*bind.Named, error) { return bind.Changes(c.feed, c.feed.Rows(fields)), nil }
		if c.staged[key], err = f.stage(ctx, "FROM changes", changes); err != nil {
			return "", err
		}
	}
	if c.staged[key].count == 0 {
		return "", nil
	}
	signs := map[version]string{before: "< 0", after: "> 0", either: "<> 0"}
	return fmt.Sprintf("SELECT %s FROM %s WHERE %s %s", c.selectList(columns), c.staged[key].name, changefeed.SignColumn, signs[v]), nil
}

// tableRows is all for a table.
func (f *follower) tableRows(table string, columns []int, v version) string {
	return "SELECT " + f.changes[table].selectList(columns) + " FROM " + quote.Name(versionName(table, v))
}

func (c *tableChanges) selectList(columns []int) string {
	return selectList(columns, func(i int) string { return quote.Name(c.now.Schema().Field(i).Name) })
}

func versionName(table string, v version) string {
	return fmt.Sprint(types.Hidden, strings.ReplaceAll(table, `"`, ""), int(v))
}

// tableNames is the bind.Names for the queries of tableRows.
func (f *follower) tableNames(name string) (*bind.Named, error) {
	for relation, c := range f.changes {
		t := c.now.Table
		for v, snapshot := range map[version]*table.Snapshot{before: c.then, after: t.Head(), either: t.Head(), neither: nil} {
			if name == versionName(relation, v) {
				return &bind.Named{Source: source.Iceberg{Env: f.Statement, Table: t.At(snapshot, t.Schema)}}, nil
			}
		}
	}
	return nil, nil
}
