package dml

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/exec/change"
	"github.com/flightlake/flightlake/internal/exec/keys"
	"github.com/flightlake/flightlake/internal/sql/syntax"
	"github.com/flightlake/flightlake/scanplan"
)

const (
	// excluded is the row that was to be inserted. As one column, a struct, it leaves bare names to the table.
	excluded     = "excluded"
	upsertSource = types.Hidden + "source"
	placeColumn  = `"` + types.Hidden + `place"`
	turnColumn   = `"` + types.Hidden + `turn"`
	// maxTurns bounds how often one key may come in a batch of parameters. Each time costs as much as a statement.
	maxTurns = 10_000
)

// upsert returns the change set of an INSERT … ON CONFLICT, which is a MERGE on the primary key.
func (r *Runner) upsert(ctx context.Context, insert *syntax.Insert, table *catalog.Table, s *rowSource, names []string) (change.Set, error) {
	key := keys.PrimaryOf(table)
	if err := checkConflictKey(table, key, insert.OnConflict.Key); err != nil {
		return change.Set{}, err
	}
	rows, err := r.rowsFor(ctx, table, s, names)
	if err != nil {
		return change.Set{}, err
	}
	merge, err := mergeOnKey(insert, table, key, names)
	if err != nil {
		return change.Set{}, err
	}
	staged, turns, err := r.stageByKey(ctx, table, key, rows)
	if err != nil {
		return change.Set{}, err
	}
	last := 1 // As in DuckDB, the first row with a key is the one that counts.
	if insert.OnConflict.InTurn && insert.OnConflict.Verb == syntax.VerbUpdate {
		last = turns
	}
	if last > maxTurns {
		return change.Set{}, fault.Exhausted.Errorf("one key comes %d times in the rows of parameters, and the limit is %d; combine them first", last, maxTurns)
	}
	var plan func(table *catalog.Table, turn int) (change.Set, error)
	plan = func(table *catalog.Table, turn int) (change.Set, error) {
		merge.Source = syntax.Sprintf("%s AS %s", staged, quote.Name(upsertSource))
		if turns > 1 {
			merge.Source = syntax.Sprintf("(FROM %s WHERE %s = %d) AS %s", staged, turnColumn, turn, quote.Name(upsertSource))
		}
		set, err := r.changeSet(ctx, table, merge, scanplan.Filter{})
		if !slices.ContainsFunc(set.Assigned, key.DependsOn) {
			set.UniqueBy = key.Names()
		}
		if !key.Enforced { // The commit will not look for the keys.
			set.Isolation = change.Serializable
		}
		if turn < last {
			set.Next = func() (change.Set, error) {
				table, err := r.Writable(ctx, insert.Table)
				if err != nil {
					return change.Set{}, err
				}
				return plan(table, turn+1)
			}
		}
		return set, err
	}
	return plan(table, 1)
}

func checkConflictKey(table *catalog.Table, key keys.Primary, named []string) error {
	own := key.Names()
	if len(own) == 0 {
		return fault.Invalid.Errorf("table %s has no primary key for a row to conflict on; run ALTER TABLE %[1]s ADD PRIMARY KEY (…), or use MERGE", table.Ident)
	}
	fields, err := findFields(table, named)
	if err != nil || named == nil {
		return err
	}
	if !slices.Equal(slices.Sorted(slices.Values(types.FieldNames(fields))), slices.Sorted(slices.Values(own))) {
		return fault.Invalid.Errorf("table %s: ON CONFLICT names (%s), but the primary key is (%s); to match on other columns, use MERGE",
			table.Ident, strings.Join(named, ", "), strings.Join(own, ", "))
	}
	return nil
}

// mergeOnKey returns the MERGE, without its source. Names are the columns for which the statement gives values.
func mergeOnKey(insert *syntax.Insert, table *catalog.Table, key keys.Primary, names []string) (syntax.Merge, error) {
	merge := syntax.Merge{Target: insert.Target, Verb: syntax.VerbMerge, WholeRow: insert.OnConflict.WholeRow}
	if merge.Alias = insert.Name(); strings.EqualFold(merge.Alias, excluded) {
		return merge, fault.Invalid.Errorf("in ON CONFLICT, excluded is the row that was to be inserted; give the table another name with AS")
	}
	for i, column := range key.Columns {
		stored, given := append(syntax.Name{merge.Alias}, types.FieldNames(table.PathTo(column.Field.ID))...), syntax.Name{upsertSource, types.Numbered(i)}
		merge.On = append(merge.On, syntax.Conjunct{SQL: syntax.UserSQL(stored.SQL() + " = " + given.SQL()), Left: stored, Right: given})
	}
	if key.Among != "true" {
		merge.On = append(merge.On, syntax.Conjunct{SQL: key.Among})
	}
	take := func(clause *syntax.Clause, name string) {
		clause.Numbered = true
		clause.Columns = append(clause.Columns, syntax.Name{name})
		clause.Values = append(clause.Values, syntax.UserSQL(syntax.Name{upsertSource, excluded, name}.SQL()))
	}
	add := syntax.Clause{Match: syntax.NotMatched, Verb: syntax.VerbInsert}
	for _, field := range table.Schema.Fields() {
		take(&add, field.Name)
	}
	given, err := findFields(table, names)
	update := insert.OnConflict.Clause
	for _, field := range given {
		if update.Star && (!slices.Contains(key.Names(), field.Name) || len(given) == len(key.Columns)) {
			take(&update, field.Name)
		}
	}
	update.Star = false
	if merge.Clauses = []syntax.Clause{add}; update.Verb == syntax.VerbUpdate {
		merge.Clauses = append(merge.Clauses, update)
	}
	return merge, err
}

// stageByKey evaluates the rows, beside their keys, and returns how often the commonest key comes. If that is more than
// once, the staged rows say in turnColumn which of their key's they are. A closed version conflicts with nothing, so its key is NULL.
func (r *Runner) stageByKey(ctx context.Context, table *catalog.Table, key keys.Primary, rows string) (staged string, turns int, err error) {
	var items, numbered []string
	for i, column := range key.Columns {
		numbered = append(numbered, quote.Name(types.Numbered(i)))
		items = append(items, fmt.Sprintf("CASE WHEN %s THEN %s END AS %s", key.Among, column.Expr, numbered[i]))
	}
	staged, count, err := r.Planner.Stage(ctx, fmt.Sprintf("SELECT %s, struct_pack(%s) AS %s, row_number() OVER () AS %s FROM (%s)",
		strings.Join(items, ", "), quote.Names(types.FieldNames(table.Schema.Fields())), excluded, placeColumn, rows))
	if err != nil || count < 2 {
		return staged, 1, err
	}
	by := strings.Join(numbered, ", ")
	most, err := r.Conn.Strings(ctx, fmt.Sprintf("SELECT greatest(max(n), 1) FROM (SELECT count(%s) AS n FROM %s GROUP BY %s)", numbered[0], staged, by), nil)
	if err != nil {
		return "", 0, err
	}
	if turns, err = strconv.Atoi(most[0][0].String); err != nil || turns == 1 {
		return staged, turns, err
	}
	staged, _, err = r.Planner.Stage(ctx, fmt.Sprintf("SELECT *, if(%s IS NULL, 1, row_number() OVER (PARTITION BY %s ORDER BY %s)) AS %s FROM %s",
		numbered[0], by, placeColumn, turnColumn, staged))
	return staged, turns, err
}
