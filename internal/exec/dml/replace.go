package dml

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/duckdb"
	"github.com/flightlake/flightlake/internal/exec/change"
	"github.com/flightlake/flightlake/internal/exec/keys"
	"github.com/flightlake/flightlake/internal/sql/syntax"
	"github.com/flightlake/flightlake/scanplan"
)

// maxCoveringTuples is how many distinct values of REPLACE USING are tried against whole files.
const maxCoveringTuples = 1000

// replace is for the three overwrites. Each is a DELETE and an append in one change set.
func (r *Runner) replace(ctx context.Context, insert *syntax.Insert, table *catalog.Table, s *rowSource, names []string) (change.Set, error) {
	if insert.Overwrite && !table.Metadata.PartitionSpec().IsUnpartitioned() {
		return change.Set{}, fault.Invalid.Errorf("table %s is partitioned, and engines differ on what INSERT OVERWRITE then replaces; "+
			"write INSERT INTO … REPLACE WHERE condition, or REPLACE USING (columns)", table.Ident)
	}
	rows, err := r.rowsFor(ctx, table, s, names)
	if err != nil {
		return change.Set{}, err
	}
	var using []string
	for _, term := range insert.ReplaceUsing {
		if term.Transform != "identity" || len(term.Column) > 1 {
			return r.replacePartitions(ctx, table, s, rows, insert.ReplaceUsing)
		}
		using = append(using, term.Column[0])
	}
	deletion := syntax.Merge{Target: insert.Target, Verb: syntax.VerbDelete, Clauses: []syntax.Clause{{Verb: syntax.VerbDelete}}}
	deletion.Alias, deletion.Returning = cmp.Or(insert.Alias, table.Ident.Name), nil
	var escapes scanplan.Filter
	switch {
	case insert.ReplaceUsing != nil:
		rows, escapes, err = r.replaceUsing(ctx, table, rows, using, &deletion)
	case insert.ReplaceWhere != "":
		deletion.On = []syntax.Conjunct{{SQL: insert.ReplaceWhere}}
		rows, err = r.requireWithin(ctx, table, rows, deletion)
	}
	if err != nil {
		return change.Set{}, err
	}
	set, err := r.changeSet(ctx, table, deletion, escapes)
	if err != nil {
		return change.Set{}, err
	}
	set.Kind, set.Append, set.Small = change.Insert, rows, s.small
	set.Sample = onlyPartition(r.Conn, table, insert.ReplaceWhere)
	if insert.ReplaceUsing == nil { // The source is read only once, so only the write can tell that it is empty.
		set.Accept = func(counts change.Result) (bool, error) { return r.MayReplace(counts.Inserted) }
	}
	return set, nil
}

// onlyPartition returns a query for a row that meets a condition, if that leaves one value to the text by which a table is partitioned.
func onlyPartition(conn *duckdb.Conn, table *catalog.Table, condition syntax.UserSQL) string {
	spec := table.Metadata.PartitionSpec()
	if spec.NumFields() != 1 {
		return ""
	}
	column, value, found := syntax.EqualsText(conn, condition)
	if !found {
		return ""
	}
	fields, err := findFields(table, []string{column})
	if err != nil || fields[0].ID != spec.Field(0).SourceID() || types.Of(fields[0].Type).Kind != types.Varchar {
		return ""
	}
	return "SELECT " + quote.Text(value) + " AS " + quote.Name(fields[0].Name)
}

// requireWithin guards rows by the condition of REPLACE WHERE. Without that, running the statement
// a second time would not replace all that the first had added.
func (r *Runner) requireWithin(ctx context.Context, table *catalog.Table, rows string, deletion syntax.Merge) (string, error) {
	q, err := r.prepare(ctx, prefixed(deletion.With, syntax.Sprintf(
		"FROM %s AS %s WHERE CASE WHEN (%s) THEN true ELSE error('the source row ' || %s || ' is outside the condition of REPLACE WHERE') END",
		r.Planner.Define(rows), quote.Name(deletion.Alias), deletion.On[0].SQL, rowText(table))))
	if err != nil {
		return "", err
	}
	return q.SQL, nil
}

// replaceUsing stages rows, and makes the deletion match the stored rows that share their values.
func (r *Runner) replaceUsing(ctx context.Context, table *catalog.Table, rows string, names []string, deletion *syntax.Merge) (_ string, escapes scanplan.Filter, err error) {
	fields, err := findFields(table, names)
	if err != nil {
		return "", escapes, err
	}
	staged, _, err := r.Planner.Stage(ctx, rows)
	if err != nil {
		return "", escapes, err
	}
	const source = types.Hidden + "source"
	deletion.Source = syntax.Sprintf("(SELECT DISTINCT %s FROM %s) AS %s", quote.Names(types.FieldNames(fields)), staged, quote.Name(source))
	for _, field := range fields {
		deletion.On = append(deletion.On, syntax.Conjunct{
			SQL:  syntax.Sprintf("%s.%s IS NOT DISTINCT FROM %s.%[2]s", quote.Name(deletion.Alias), quote.Name(field.Name), quote.Name(source)),
			Left: syntax.Name{deletion.Alias, field.Name}, Right: syntax.Name{source, field.Name},
		})
	}
	escapes, err = r.otherTuples(ctx, staged, keys.SameNames(table.Schema, names))
	return "FROM " + staged, escapes, err
}

// otherTuples wants the rows whose keys are not those of any row of a relation.
func (r *Runner) otherTuples(ctx context.Context, relation string, columns []keys.Key) (scanplan.Filter, error) {
	if slices.ContainsFunc(columns, func(k keys.Key) bool { return !k.Prunes() }) {
		return scanplan.Filter{}, nil
	}
	items := make([]string, len(columns))
	for i, k := range columns {
		items[i] = k.Portable(k.Expr)
	}
	tuples, err := r.Conn.Strings(ctx, fmt.Sprintf("SELECT DISTINCT %s FROM %s LIMIT %d", strings.Join(items, ", "), relation, maxCoveringTuples), nil)
	if err != nil {
		return scanplan.Filter{}, err
	}
	var others []scanplan.Filter
	for _, tuple := range tuples {
		var differs []scanplan.Filter
		for i, k := range columns {
			if !tuple[i].Valid {
				differs = append(differs, scanplan.NotNull(k.Field.ID))
				continue
			}
			value, err := types.ParsePortable(tuple[i].String, k.Field.Type)
			if err != nil {
				return scanplan.Filter{}, err
			}
			differs = append(differs, scanplan.NotIn(k.Field.ID, value), scanplan.IsNull(k.Field.ID))
		}
		others = append(others, scanplan.Or(differs...))
	}
	return scanplan.And(others...), nil
}
