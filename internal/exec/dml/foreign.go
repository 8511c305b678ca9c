package dml

import (
	"context"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/exec/change"
	"github.com/flightlake/flightlake/internal/plan/bind"
	"github.com/flightlake/flightlake/internal/plan/source"
	"github.com/flightlake/flightlake/internal/sql/syntax"
	"github.com/flightlake/flightlake/scd"
)

// Foreign is the rows of a user's query, on their way to a table that is not the lake's.
type Foreign struct {
	runner *Runner
	source *rowSource
}

// Foreign plans a user's query, which may read what names stand for.
func (r *Runner) Foreign(ctx context.Context, query syntax.UserSQL, names bind.Names, rounding types.Rounding) (*Foreign, error) {
	s, err := r.querySource(ctx, syntax.With{}, query, bind.Options{Names: names})
	if err != nil {
		return nil, err
	}
	s.rounding = s.rounding && rounding
	return &Foreign{r, s}, nil
}

// Columns returns the query's.
func (f *Foreign) Columns() []types.Column { return f.source.columns }

// Append returns the change set that adds the rows to a target. Columns are matched by name.
func (f *Foreign) Append(target *source.Target) (_ change.Set, err error) {
	s := f.source
	set := change.Set{Target: target, Small: s.small}
	set.Append, err = types.Assign(s.query, s.columns, types.Names(s.columns), target.Schema().Fields(), s.rounding)
	return set, err
}

// Merge returns the change set that applies the rows to a target, and narrows that to their keys.
func (f *Foreign) Merge(ctx context.Context, target *source.Target, options scd.Options) (change.Set, error) {
	f.runner.target = target
	set := change.Set{Target: target}
	merge, err := scd.New(options, target.Schema(), types.Names(f.source.columns))
	if err != nil {
		return set, err
	}
	if merge.ExtendsLedger() {
		return set, fault.Unsupported.Errorf("it has no place for %s", needsOrder)
	}
	set.Rows, _, err = f.runner.changesByKey(ctx, syntax.With{}, merge, f.source, options, nil, scd.Relations{})
	return set, err
}
