package dml

import (
	"context"

	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/exec/change"
	"github.com/flightlake/flightlake/internal/plan"
	"github.com/flightlake/flightlake/internal/plan/bind"
	"github.com/flightlake/flightlake/internal/plan/source"
	"github.com/flightlake/flightlake/internal/sql/syntax"
	"github.com/flightlake/flightlake/scd"
)

// Foreign is the source of a write to a table that is not the lake's. It gives the same SQL as for
// one that is, and leaves the files and the commit to the caller.
type Foreign struct {
	runner *Runner
	source *rowSource
}

// NewForeign plans a user's query, which may read what names stand for. OnEmptySource is as for a Runner.
func NewForeign(ctx context.Context, planner *plan.Planner, query string, names bind.Names, onEmptySource string, rounding types.Rounding) (*Foreign, error) {
	r := &Runner{Writer: change.NewWriter(planner, nil, change.Options{}), OnEmptySource: onEmptySource}
	s, err := r.querySource(ctx, syntax.With{}, query, bind.Options{Names: names})
	if err != nil {
		return nil, err
	}
	s.rounding = s.rounding && rounding
	return &Foreign{r, s}, nil
}

// Columns returns the source's.
func (f *Foreign) Columns() []types.Column { return f.source.columns }

// Small reports whether the source is known to be so.
func (f *Foreign) Small() bool { return f.source.small }

// Rows returns a query for the source's rows as a table's columns, matched by name.
func (f *Foreign) Rows(schema *iceberg.Schema) (string, error) {
	s := f.source
	return types.Assign(s.query, s.columns, types.Names(s.columns), schema.Fields(), s.rounding)
}

// MayReplace decides about a write that, with no source rows, could only delete.
func (f *Foreign) MayReplace(sourceRows int64) (proceed bool, err error) {
	return f.runner.MayReplace(sourceRows)
}

// Changes checks a merge into a target, and narrows that to the source's keys. It returns
// the query of scd.Merge.Changes, or "" if the source has no rows.
func (f *Foreign) Changes(ctx context.Context, target *source.Target, options scd.Options) (string, error) {
	f.runner.target = target
	merge, err := scd.New(options, target.Schema(), types.Names(f.source.columns))
	if err != nil {
		return "", err
	}
	changes, _, err := f.runner.changesByKey(ctx, syntax.With{}, merge, f.source, options)
	return changes, err
}
