package params

import (
	"cmp"
	"context"
	"regexp"

	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/exec/maintain"
	"github.com/flightlake/flightlake/internal/sql/syntax"
)

var (
	bare = regexp.MustCompile(`^\$(\w+)$`)

	optionTypes = map[string]string{"effective_at": "TIMESTAMPTZ", "open_end": "TIMESTAMPTZ", "max_delete_fraction": "DOUBLE", "dry_run": "BOOLEAN"}
)

// KillQuery learns from kill_query.
func (in *Inference) KillQuery(ctx context.Context, kill *syntax.KillQuery) {
	in.constant(ctx, kill.ID, "BIGINT")
}

// Call learns from the arguments of a procedure.
func (in *Inference) Call(ctx context.Context, call *syntax.Procedure) {
	for i, argument := range call.Arguments {
		in.constant(ctx, argument.Value, maintain.Parameter(call, i))
	}
}

// Apply learns from APPLY.
func (in *Inference) Apply(ctx context.Context, apply *syntax.Apply) {
	t := in.target(ctx, apply.Target)
	t.source(ctx, apply.Query, nil)
	t.condition(ctx, apply.Where)
	for _, option := range apply.Options {
		in.constant(ctx, option.Value, optionTypes[option.Name])
	}
}

func (in *Inference) constant(ctx context.Context, sql syntax.UserSQL, typeName string) {
	in.Query(ctx, syntax.Sprintf("SELECT CAST((%s) AS %s)", sql, cmp.Or(typeName, "VARCHAR")))
}

// target is the table of a write.
type target struct {
	*Inference
	fields     []iceberg.NestedField
	with, from syntax.UserSQL
}

func (in *Inference) target(ctx context.Context, named syntax.Target) *target {
	t := &target{Inference: in, with: named.With.SQL() + " "}
	t.from = syntax.Sprintf("%s AS %s", named.Table.SQL(), quote.Name(named.Name()))
	if source, err := in.planner.Lookup(ctx, named.Table); err == nil && source.Table != nil {
		t.fields = source.Table.Schema.Fields()
	}
	return t
}

func (t *target) typeOf(column syntax.Name) (sql types.SQL) {
	for _, name := range []syntax.Name{column, column[min(len(column), 1):]} { // It may start with the table's alias.
		if path, err := types.FindPath(t.fields, name); len(name) > 0 && err == nil {
			return types.Of(path.Field().Type)
		}
	}
	return sql
}

func (t *target) condition(ctx context.Context, sql syntax.UserSQL) {
	if mayHaveParameters(sql) {
		t.Query(ctx, t.with+"SELECT 1 FROM "+t.from+" WHERE ("+sql+")")
	}
}

// values fill columns, which are all in order if nil.
func (t *target) values(ctx context.Context, columns []syntax.Name, values []syntax.UserSQL) {
	for i, value := range values {
		column := t.typeOf(t.column(columns, i))
		if name := bare.FindStringSubmatch(string(value)); name != nil {
			t.note(name[1], column)
		} else if mayHaveParameters(value) {
			t.Query(ctx, t.with+"SELECT ("+value+") FROM "+t.from)
		}
	}
}

func (t *target) column(columns []syntax.Name, i int) syntax.Name {
	switch {
	case i < len(columns):
		return columns[i]
	case columns == nil && i < len(t.fields):
		return syntax.Name{t.fields[i].Name}
	}
	return nil
}

// source is a query whose columns go to the table's by name, or else as position says.
func (t *target) source(ctx context.Context, sql syntax.UserSQL, position func(int) syntax.Name) {
	outputs, _ := syntax.Outputs(ctx, t.planner.Conn, string(sql)) // Then there are none.
	for i, output := range outputs {
		column := syntax.Name{output.Name}
		if position != nil {
			column = position(i)
		}
		for _, name := range output.Parameters {
			t.note(name, t.typeOf(column))
		}
	}
	t.Query(ctx, t.with+"FROM ("+sql+")")
}

// Insert learns from INSERT.
func (in *Inference) Insert(ctx context.Context, insert *syntax.Insert) {
	t := in.target(ctx, insert.Target)
	var columns []syntax.Name
	for _, name := range insert.Columns {
		columns = append(columns, syntax.Name{name})
	}
	for _, row := range insert.Values {
		t.values(ctx, columns, row)
	}
	if insert.ByName {
		t.source(ctx, insert.Query, nil)
	} else if insert.Values == nil {
		t.source(ctx, insert.Query, func(i int) syntax.Name { return t.column(columns, i) })
	}
	t.condition(ctx, insert.ReplaceWhere)
	t.returning(ctx, insert.Returning)
	if conflict := insert.OnConflict; conflict != nil {
		t.from += syntax.Sprintf(", (SELECT t AS excluded FROM %s AS t)", insert.Table.SQL())
		t.condition(ctx, conflict.Condition)
		t.values(ctx, conflict.Columns, conflict.Values)
	}
}

func (t *target) returning(ctx context.Context, returning syntax.Returning) {
	if list := returning.For(syntax.VerbInsert); mayHaveParameters(list) {
		t.Query(ctx, t.with+"SELECT "+list+" FROM "+t.from)
	}
}

// Merge learns from UPDATE, DELETE and MERGE.
func (in *Inference) Merge(ctx context.Context, merge *syntax.Merge) {
	t := in.target(ctx, merge.Target)
	t.returning(ctx, merge.Returning)
	if merge.Source != "" {
		t.source(ctx, "FROM "+merge.Source, nil)
		t.from += ", " + merge.Source
	}
	for _, conjunct := range merge.On {
		t.condition(ctx, conjunct.SQL)
	}
	for _, clause := range merge.Clauses {
		t.condition(ctx, clause.Condition)
		t.values(ctx, clause.Columns, clause.Values)
	}
}
