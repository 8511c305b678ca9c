package dml

import (
	"context"

	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/exec/ddl"
	"github.com/flightlake/flightlake/internal/sql/syntax"
	"github.com/flightlake/flightlake/scanplan"
)

// Alter carries out an ALTER, which writes rows if it adds a column that must be filled.
func (r *Runner) Alter(ctx context.Context, alter *syntax.Alter) error {
	return ddl.Alter(ctx, r.Planner, alter, r.fill)
}

// fill is UPDATE t SET column = DEFAULT.
func (r *Runner) fill(ctx context.Context, table *catalog.Table, column string) error {
	filler := *r
	filler.Planner = r.Planner.Unlimited() // There is no condition that a user could add.
	set, err := filler.changeSet(ctx, table, syntax.Merge{
		Verb: syntax.VerbUpdate, Clauses: []syntax.Clause{{Verb: syntax.VerbUpdate, Columns: []syntax.Name{{column}}, Values: []syntax.UserSQL{""}}},
	}, scanplan.Filter{})
	if err == nil {
		_, err = filler.Write(ctx, set)
	}
	if err != nil {
		return err
	}
	return filler.Planner.Unstage(ctx)
}
