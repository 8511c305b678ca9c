package dml

import (
	"context"
	"slices"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/exec/change"
	"github.com/flightlake/flightlake/internal/exec/ddl"
	"github.com/flightlake/flightlake/internal/plan/bind"
	"github.com/flightlake/flightlake/internal/sql/syntax"
)

// CreateTable defines a table, and returns the change set that fills it.
func (r *Runner) CreateTable(ctx context.Context, create *syntax.CreateTable) (change.Set, error) {
	definition, err := ddl.Locate(ctx, r.Planner, create)
	if definition == nil {
		return change.Set{}, err
	}
	var s *rowSource
	if create.Query != "" {
		if s, err = r.querySource(ctx, syntax.With{}, create.Query, bind.Options{Stream: true}); err != nil {
			return change.Set{}, err
		}
	}
	return r.create(ctx, definition, s)
}

// create defines a table and fills it from a source, if there is one.
func (r *Runner) create(ctx context.Context, d *ddl.Definition, s *rowSource) (change.Set, error) {
	if s != nil {
		if err := inferColumns(d, s.stored); err != nil {
			return change.Set{}, err
		}
	}
	table, err := d.Define(ctx, r.Planner)
	if err != nil {
		return change.Set{}, err
	}
	if s == nil || d.NoData {
		return change.Set{Table: table, Fresh: true}, nil
	}
	return r.append(ctx, table, s, types.Names(d.Columns), true)
}

// inferColumns takes from a source whatever the definition leaves out: all columns, or their types.
func inferColumns(d *ddl.Definition, columns []types.Column) error {
	if d.Columns == nil {
		d.Columns, d.Inferred = columns, true
		return nil
	}
	if len(d.Columns) != len(columns) {
		return fault.Invalid.Errorf("table %s: it has %d columns, but the query has %d", d.Ident, len(d.Columns), len(columns))
	}
	d.Columns = slices.Clone(d.Columns)
	for i, column := range columns {
		if d.Columns[i].Type.Kind == 0 {
			d.Columns[i].Type, d.Inferred = column.Type, true
		}
	}
	return nil
}
