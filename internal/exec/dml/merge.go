package dml

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/exec/change"
	"github.com/flightlake/flightlake/internal/exec/ledger"
	"github.com/flightlake/flightlake/internal/plan/bind"
	"github.com/flightlake/flightlake/internal/sql/syntax"
	"github.com/flightlake/flightlake/internal/table/commit"
	"github.com/flightlake/flightlake/internal/table/constraint"
	"github.com/flightlake/flightlake/scanplan"
)

var (
	kinds = map[syntax.Verb]change.Kind{syntax.VerbUpdate: change.Update, syntax.VerbDelete: change.Delete, syntax.VerbMerge: change.Merge}

	// address is where a stored row is, and who it is.
	address = []string{types.FileColumn, types.PositionColumn, types.RowIDColumn}
)

// statement is syntax.Merge under a name that does not hide the method Merge.
type statement = syntax.Merge

// merge is one run of UPDATE, DELETE, TRUNCATE or MERGE.
//
// Each class of rows gets a query of its own. One outer join would not do: an INSERT sees only the
// source and a BY SOURCE clause only the target, so names that are valid there would be ambiguous.
type merge struct {
	*Runner
	statement
	table *catalog.Table
	// source is the source as it stands in the generated SQL, with its alias and columns if known.
	source        syntax.UserSQL
	sourceAlias   string
	sourceColumns []types.Column
	// assigned are the columns that an UPDATE clause sets.
	assigned []iceberg.NestedField
	rules    constraint.Rules
	// numbered are the identity columns to which a clause gives their default.
	numbered []iceberg.NestedField
}

// Merge returns the change set of an UPDATE, DELETE, TRUNCATE or MERGE.
func (r *Runner) Merge(ctx context.Context, statement *syntax.Merge) (change.Set, error) {
	table, err := r.Writable(ctx, statement.Table)
	if err != nil {
		return change.Set{}, err
	}
	once := *statement
	if once.With, err = r.stageWith(ctx, once.With); err != nil {
		return change.Set{}, err
	}
	return r.changeSet(ctx, table, once, scanplan.Filter{})
}

// changeSet plans a statement. For a DELETE with a source, escapes may tell which rows it could spare.
func (r *Runner) changeSet(ctx context.Context, table *catalog.Table, statement syntax.Merge, escapes scanplan.Filter) (set change.Set, err error) {
	set = r.aimAt(table, kinds[statement.Verb])
	m := &merge{Runner: r, statement: statement, table: table, source: statement.Source}
	m.Alias, m.On = cmp.Or(m.Alias, table.Ident.Name), slices.Clone(m.On)
	if m.rules, err = constraint.Read(table); err != nil {
		return set, err
	}
	if err := m.prepareSource(ctx); err != nil {
		return set, err
	}
	if m.Verb == syntax.VerbDelete && m.Source == "" && m.Returning == nil {
		if escapes, err = m.escapes(ctx); err != nil {
			return set, err
		}
	}
	if set.Whole, err = r.skipAllBut(ctx, escapes); err != nil {
		return set, err
	}
	if err := m.boundTarget(ctx); err != nil {
		return set, err
	}
	var classes []string
	for _, match := range []syntax.Match{syntax.Matched, syntax.NotMatched, syntax.NotMatchedBySource} {
		clauses := slices.DeleteFunc(slices.Clone(m.Clauses), func(c syntax.Clause) bool { return c.Match != match })
		if len(clauses) == 0 {
			continue
		}
		rows, err := m.class(ctx, match, clauses)
		if err != nil {
			return set, err
		}
		classes = append(classes, rows)
	}
	set.Rows, set.Assigned = strings.Join(classes, " UNION ALL "), m.assigned
	if set.Rows, err = r.number(ctx, table, m.numbered, numbering{rows: set.Rows, wanted: types.AddColumn + " AND %s IS NULL"}); err != nil {
		return set, err
	}
	set.UpdatesAll = m.Verb == syntax.VerbUpdate && m.Source == "" && m.On == nil
	switch {
	case m.Source == "" && m.Verb == syntax.VerbDelete && (m.condition() == "true" || m.condition() == "(true)"):
		set.Ledger = func(context.Context) (*commit.LedgerChange, error) { return ledger.Clear(table) }
	case m.Source == "":
	case m.Verb == syntax.VerbDelete: // Deleting a row twice means nothing else than deleting it.
		set.Rows = fmt.Sprintf("SELECT DISTINCT ON (%s, %s) * FROM (%s)", types.FileColumn, types.PositionColumn, set.Rows)
	default:
		set.Guard = func(staged string, _ change.Result) error { return m.refuseRepeats(ctx, staged) }
	}
	return set, nil
}

func (m *merge) condition() syntax.UserSQL {
	conditions := []syntax.UserSQL{"true"}
	for _, conjunct := range m.On {
		conditions = append(conditions, "("+conjunct.SQL+")")
	}
	return syntax.Join(conditions[min(len(m.On), 1):], " AND ")
}

// targetSQL returns the target under its alias. If an expression may take its whole row, the hidden
// columns stand apart, at the price of some pruning.
func (m *merge) targetSQL() syntax.UserSQL {
	if !m.WholeRow {
		return syntax.Sprintf("%s AS %s", bind.TargetName, quote.Name(m.Alias))
	}
	var hidden, shown []string
	for i, field := range m.table.Schema.Fields() {
		stand := quote.Name(fmt.Sprint(types.Hidden, i))
		hidden, shown = append(hidden, stand), append(shown, stand+" AS "+quote.Name(field.Name))
	}
	return syntax.Sprintf(`(%s AS "$$stored"(%s) CROSS JOIN LATERAL (SELECT %s) AS %s)`,
		bind.TargetName, strings.Join(hidden, ", "), strings.Join(shown, ", "), quote.Name(m.Alias))
}

// rows returns the FROM clause for a class of rows, and the condition that goes with it.
func (m *merge) rows(match syntax.Match) (from, where syntax.UserSQL) {
	target, on := m.targetSQL(), " ON "+m.condition()
	if m.Using != nil {
		on = syntax.Sprintf(" USING (%s)", quote.Names(m.Using))
	}
	switch {
	case m.source == "":
		return target, m.condition()
	case m.Verb != syntax.VerbMerge:
		return target + ", " + m.source, m.condition()
	case match == syntax.Matched:
		return m.source + " JOIN " + target + on, "true"
	case match == syntax.NotMatched:
		return m.source + " ANTI JOIN " + target + on, "true"
	}
	return target + " ANTI JOIN " + m.source + on, "true"
}

// escapes wants the rows that a DELETE without a source could spare. A file with none goes whole.
func (m *merge) escapes(ctx context.Context) (scanplan.Filter, error) {
	if m.On == nil || strings.EqualFold(string(m.condition()), "(true)") {
		return scanplan.Or(), nil
	}
	if m.NoPruning {
		return scanplan.Filter{}, nil
	}
	return m.Planner.TargetFilter(ctx, prefixed(m.With, syntax.Sprintf("SELECT 1 FROM %s WHERE (%s) IS NOT TRUE", m.targetSQL(), m.condition())), m.target)
}

// skipAllBut returns the files that hold no row which a filter wants, and has the target skip them.
func (r *Runner) skipAllBut(ctx context.Context, escapes scanplan.Filter) ([]scanplan.File, error) {
	if escapes.WantsAll() {
		return nil, nil
	}
	all, allErr := r.target.Plan(ctx, scanplan.Filter{})
	partial, partialErr := r.target.Plan(ctx, escapes)
	if err := cmp.Or(allErr, partialErr); err != nil {
		return nil, err
	}
	r.target.Skip = make(map[string]bool, len(all.Files))
	for _, file := range all.Files {
		r.target.Skip[file.Path] = true
	}
	for _, file := range partial.Files {
		delete(r.target.Skip, file.Path)
	}
	return slices.DeleteFunc(all.Files, func(file scanplan.File) bool { return !r.target.Skip[file.Path] }), nil
}

// refuseRepeats fails if the change set has two changes for one stored row, and shows that row.
func (m *merge) refuseRepeats(ctx context.Context, staged string) error {
	found, err := m.Conn.Strings(ctx, fmt.Sprintf("SELECT %s, %s, count(*) FROM %s WHERE %[1]s IS NOT NULL GROUP BY ALL HAVING count(*) > 1 ORDER BY ALL LIMIT 1",
		types.FileColumn, types.PositionColumn, staged), nil)
	if len(found) == 0 {
		return err
	}
	row, err := m.fetch(ctx, syntax.Sprintf("SELECT %s FROM %s WHERE %s = %s AND %s = %s",
		rowText(m.table), bind.TargetName, types.FileColumn, found[0][0].String, types.PositionColumn, found[0][1].String))
	if err != nil {
		return err
	}
	return fault.Invalid.Errorf("table %s: %s source rows match the one row %s; make the source unique", m.table.Ident, found[0][2].String, row[0][0].String)
}

// rowText is SQL that spells a row of the table, for an error.
func rowText(table *catalog.Table) string {
	return "left(CAST(struct_pack(" + quote.Names(types.FieldNames(table.Schema.Fields())) + ") AS VARCHAR), 300)"
}
