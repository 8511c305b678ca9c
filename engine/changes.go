package engine

import (
	"context"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/exec/change"
	"github.com/flightlake/flightlake/internal/exec/dml"
	"github.com/flightlake/flightlake/internal/exec/params"
	"github.com/flightlake/flightlake/internal/exec/query"
	"github.com/flightlake/flightlake/internal/plan"
	"github.com/flightlake/flightlake/internal/plan/inspect"
	"github.com/flightlake/flightlake/internal/sql/syntax"
)

// changes returns the handler of a statement that makes a change set.
func changes[N any](node N, plan func(*dml.Runner, context.Context, N) (change.Set, error), parameters func(context.Context, *params.Inference)) handler {
	h := handler{columns: countColumns, parameters: parameters}
	h.changeSet = func(w *write, r *dml.Runner) (change.Set, error) { return plan(r, w.ctx, node) }
	h.write = func(w *write, r *dml.Runner) (outcome, error) { return w.change(r, h, func(*change.Set) {}) }
	return h
}

// change plans and writes a statement's change sets, each of which adjust may add to first.
func (w *write) change(r *dml.Runner, h handler, adjust func(*change.Set)) (o outcome, _ error) {
	set, err := h.changeSet(w, r)
	for ; err == nil; set, err = set.Next() {
		adjust(&set)
		result, err := w.apply(&r.Writer, set)
		o.add(resultOf(result))
		if o.dryRun = set.DryRun; err != nil || set.Next == nil {
			return o, err
		}
	}
	return o, err
}

// returning has a statement give the rows of its RETURNING clause, if it has one, in place of its counts.
func (h handler) returning(target syntax.Target) handler {
	if target.Returning == nil {
		return h
	}
	over := func(verb syntax.Verb, rows string) syntax.UserSQL {
		return syntax.Sprintf("%s SELECT %s FROM %s AS %s", target.With.SQL(), target.Returning.For(verb), rows, quote.Name(target.Name()))
	}
	h.describe = func(c *call, planner *plan.Planner) (*arrow.Schema, error) {
		return query.Describe(c.ctx, planner, &syntax.Query{SQL: over(syntax.VerbInsert, target.Table.SQL())})
	}
	h.write = func(w *write, r *dml.Runner) (outcome, error) {
		o, err := w.change(r, h, func(set *change.Set) {
			none := types.NoRows(types.Columns(set.Table.Schema.Fields()))
			set.Returning = func(inserted, updated, deleted string) error {
				if err := w.returned.Begin(w.ctx, r.Planner, over(syntax.VerbInsert, r.Planner.Define(none))); err != nil {
					return err
				}
				verbs := []syntax.Verb{syntax.VerbUpdate, syntax.VerbInsert, syntax.VerbDelete}
				for i, rows := range []string{updated, inserted, deleted} {
					if rows == "" {
						continue
					}
					if err := w.returned.Add(w.ctx, r.Planner, over(verbs[i], r.Planner.Define(rows))); err != nil {
						return err
					}
				}
				return nil
			}
		})
		o.returned = w.returned
		return o, err
	}
	return h
}

// explains returns the handler that plans a write, and shows DuckDB's plans for its change set. It writes nothing.
func explains(explained handler) handler {
	h := handler{columns: inspect.Texts("explain_key", "explain_value"), parameters: explained.parameters}
	h.write = func(w *write, r *dml.Runner) (outcome, error) {
		set, err := explained.changeSet(w, r)
		if err != nil {
			return outcome{}, err
		}
		o := outcome{dryRun: true, listed: [][]any{{"write", set.Describe()}}}
		for _, part := range [][2]string{{"changed_rows", set.Rows}, {"new_rows", set.Append}} {
			if part[1] == "" {
				continue
			}
			plans, err := r.Conn.Varchars(w.ctx, "EXPLAIN "+part[1], r.Params)
			if err != nil {
				return o, err
			}
			o.listed = append(o.listed, []any{part[0], strings.TrimRight(plans[0][1].String, "\n")})
		}
		return o, nil
	}
	return h
}
