// Package params tells the types of a statement's parameters without running it.
//
// JDBC's driver converts each value by the declared type, and fails where that is not the one which
// the program has in mind. So a parameter takes the type of the column that it fills, or that it is
// compared or computed with. Nothing here changes what a statement does with the values that arrive.
package params

import (
	"context"
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/plan"
	"github.com/flightlake/flightlake/internal/plan/bind"
	"github.com/flightlake/flightlake/internal/sql/syntax"
)

// maxTrials bounds the queries that DuckDB binds for one statement. Parameters left over are strings.
const maxTrials = 2000

// guesses are tried in turn for a parameter whose use fits several types.
var guesses = []string{"VARCHAR", "BIGINT", "DOUBLE", "TIMESTAMP"}

// Inference gathers what the parts of a statement tell. A part that is wrong is no error here, since running the
// statement gives a better one.
type Inference struct {
	planner *plan.Planner
	known   map[string]types.SQL
	trials  int
}

// New returns an Inference that knows nothing yet.
func New(planner *plan.Planner) *Inference {
	return &Inference{planner: planner, known: map[string]types.SQL{}}
}

// Type returns that of a parameter, if it could be told.
func (in *Inference) Type(name string) (t types.SQL, known bool) {
	t, known = in.known[name]
	return t, known
}

func (in *Inference) note(name string, t types.SQL) {
	if _, has := in.known[name]; !has && t.Kind >= types.Boolean {
		in.known[name] = t
	}
}

func mayHaveParameters(sql syntax.UserSQL) bool { return strings.Contains(string(sql), "$") }

// Query learns what a query's use of its parameters tells.
func (in *Inference) Query(ctx context.Context, sql syntax.UserSQL) {
	if !mayHaveParameters(sql) || in.trials > maxTrials {
		return
	}
	q, err := in.planner.Bind(ctx, sql, bind.Options{})
	if err != nil {
		return
	}
	if q.Lookup != nil {
		for _, parameter := range q.Lookup.Parameters {
			in.note(parameter.Name, parameter.Type)
		}
		return
	}
	for _, table := range q.Tree.Tables {
		if at := table.At; at != nil && at.IsVersion {
			in.Query(ctx, "SELECT "+at.Value)
		} else if at != nil {
			in.Query(ctx, "SELECT CAST(("+at.Value+") AS TIMESTAMPTZ)")
		}
	}
	open := in.try(q.SQL, func(use syntax.ParameterUse) string { return "$" + use.Name })
	// One that DuckDB cannot resolve hides those after it, so each of the rest gets a turn alone.
	for _, name := range open {
		in.alone(q.SQL, name)
	}
}

func (in *Inference) alone(sql, name string) {
	forms := []func(operand string) string{
		func(string) string { return "$" + name },
		func(operand string) string {
			if operand == "" {
				return "NULL"
			}
			return "(CASE WHEN false THEN " + operand + " ELSE $" + name + " END)"
		},
	}
	for _, guess := range guesses {
		forms = append(forms, func(string) string { return "CAST($" + name + " AS " + guess + ")" })
	}
	for i := 0; i < len(forms) && in.known[name].Kind == 0; i++ {
		in.try(sql, func(use syntax.ParameterUse) string {
			if use.Name != name {
				return "NULL"
			}
			return forms[i](use.Operand)
		})
	}
}

// try binds a query in which unknown gives the text for each parameter of no known type, and returns those still open.
func (in *Inference) try(sql string, unknown func(syntax.ParameterUse) string) (open []string) {
	if in.trials++; in.trials > maxTrials {
		return nil
	}
	var names []string
	sql, err := syntax.ReplaceParameters(in.planner.Conn, sql, func(use syntax.ParameterUse) string {
		if t, ok := in.known[use.Name]; ok {
			return types.Cast("NULL", t)
		}
		names = append(names, use.Name)
		return unknown(use)
	})
	if err != nil || names == nil {
		return nil
	}
	_, found, _ := in.planner.Conn.Describe(sql) // A form that does not bind tells nothing.
	for _, parameter := range found {
		in.note(parameter.Name, parameter.Type)
	}
	return slices.DeleteFunc(names, func(name string) bool { return in.known[name].Kind != 0 })
}
