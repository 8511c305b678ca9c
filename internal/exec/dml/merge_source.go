package dml

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/exec/keys"
	"github.com/flightlake/flightlake/internal/plan/bind"
	"github.com/flightlake/flightlake/internal/sql/syntax"
	"github.com/flightlake/flightlake/scanplan"
)

// prepareSource stages a source that will be read more than once, unless every reading is the same.
func (m *merge) prepareSource(ctx context.Context) error {
	if m.Source == "" {
		return nil
	}
	q, err := m.bind(ctx, m.With.SQL()+" FROM "+m.Source)
	if err != nil {
		return err
	}
	aliases := q.Tree.Sources
	// In UPDATE and DELETE the source may refer to the target, or be tables that only WHERE joins.
	// It then stays where it is, in the one query that reads it.
	if m.Verb != syntax.VerbMerge && (len(aliases) > 1 || !m.standsAlone(q)) {
		return nil
	}
	if m.sourceColumns, err = m.Conn.Columns(ctx, q.SQL, m.Params); err != nil {
		return err
	}
	m.sourceAlias = aliases[0]
	if q.Bare && m.Debug == nil {
		return nil
	}
	items := []string{"*"}
	if len(aliases) > 1 { // Each table of a join lives on as a struct, so that a.x still finds its column.
		m.sourceAlias, items = types.Hidden+"source", nil
		for _, alias := range aliases {
			items = append(items, fmt.Sprintf("struct_pack(*COLUMNS(%s.*)) AS %[1]s", quote.Name(alias)))
		}
		items = append(items, "*")
	}
	staged, err := m.stage(ctx, syntax.Sprintf("%s SELECT %s FROM %s", m.With.SQL(), strings.Join(items, ", "), m.Source))
	if err != nil {
		return err
	}
	m.source = syntax.Sprintf("%s AS %s", staged, quote.Name(m.sourceAlias))
	return m.Debug.Keep(ctx, m.Planner, m.table, "source", new("FROM "+staged))
}

// standsAlone reports whether a query binds without the statement around it.
func (m *merge) standsAlone(q *bind.Query) bool {
	_, _, err := m.Conn.Describe(q.SQL)
	return err == nil
}

// boundTarget narrows the target to the rows that can match, by the values in the source that its
// columns must equal. The optimizer cannot tell those, since it knows only constants.
func (m *merge) boundTarget(ctx context.Context) error {
	if m.NoPruning || slices.ContainsFunc(m.Clauses, func(c syntax.Clause) bool { return c.Match == syntax.NotMatchedBySource }) {
		return nil
	}
	var pairs []keys.Key
	for _, name := range m.Using {
		pairs = append(pairs, m.pair(syntax.Name{m.Alias, name}, syntax.Name{m.sourceAlias, name})...)
	}
	for i, conjunct := range m.On {
		if conjunct.Right != nil {
			pairs = slices.Concat(pairs, m.pair(conjunct.Left, conjunct.Right), m.pair(conjunct.Right, conjunct.Left))
		} else if err := m.boundBySubquery(ctx, &m.On[i]); err != nil {
			return err
		}
	}
	return m.narrow(ctx, m.source, pairs)
}

func (m *merge) narrow(ctx context.Context, relation syntax.UserSQL, pairs []keys.Key) error {
	if len(pairs) == 0 {
		return nil
	}
	bounds, err := keys.Bound(m.fetcher(ctx, m.With), relation, pairs)
	m.target.Filter = scanplan.And(m.target.Filter, bounds.Filter)
	return err
}

// boundBySubquery stages the subquery of "column IN (query)", and puts the staged rows in its place.
func (m *merge) boundBySubquery(ctx context.Context, conjunct *syntax.Conjunct) error {
	name := columnOf(conjunct.Left, m.Alias, types.FieldNames(m.table.Schema.Fields()), m.sourceNames())
	if conjunct.Subquery == "" || name == "" || m.Source != "" && m.sourceColumns == nil {
		return nil
	}
	q, err := m.bind(ctx, prefixed(m.With, conjunct.Subquery))
	if err != nil || !m.standsAlone(q) {
		return err
	}
	columns, err := m.Conn.Columns(ctx, q.SQL, m.Params)
	if err != nil {
		return err
	}
	pairs := m.keyFor(m.table, name, quote.Name(columns[0].Name), columns[0].Type)
	if pairs == nil {
		return nil
	}
	staged, err := m.stage(ctx, prefixed(m.With, conjunct.Subquery))
	if err != nil {
		return err
	}
	conjunct.SQL = syntax.Sprintf("%s.%s IN (FROM %s)", quote.Name(m.Alias), quote.Name(name), staged)
	return m.narrow(ctx, syntax.UserSQL(staged), pairs)
}

func (m *merge) sourceNames() []string { return types.Names(m.sourceColumns) }

// pair returns a key if the first name is a column of the target, and the second one of the source.
func (m *merge) pair(left, right syntax.Name) []keys.Key {
	targets, sources := types.FieldNames(m.table.Schema.Fields()), m.sourceNames()
	target, source := columnOf(left, m.Alias, targets, sources), columnOf(right, m.sourceAlias, sources, targets)
	if target == "" || source == "" {
		return nil
	}
	return m.keyFor(m.table, target, quote.Name(m.sourceAlias)+"."+quote.Name(source), m.sourceColumns[slices.Index(sources, source)].Type)
}

// keyFor pairs a column with an expression of type t, if equal values are the same in both types.
func (r *Runner) keyFor(table *catalog.Table, name, expr string, t types.SQL) []keys.Key {
	pair := keys.SameNames(table.Schema, []string{name})
	own := types.Of(pair[0].Field.Type)
	if t.Text != own.Text && (!t.Kind.IsInteger() || !own.Kind.IsInteger()) || r.Planner.Seen().Collated && own.Kind == types.Varchar {
		return nil
	}
	pair[0].Expr = "TRY_CAST(" + expr + " AS " + own.Text + ")"
	return pair
}

// columnOf returns the column of a table that a name surely refers to, or "".
func columnOf(name syntax.Name, alias string, own, others []string) string {
	switch {
	case len(name) == 2 && strings.EqualFold(name[0], alias):
	case len(name) == 1 && quote.Match(name[0], others) < 0:
	default:
		return ""
	}
	if i := quote.Match(name[len(name)-1], own); i >= 0 {
		return own[i]
	}
	return ""
}
