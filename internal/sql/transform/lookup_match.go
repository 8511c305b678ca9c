package transform

import (
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/sql/syntax"
)

// match is a lookup's condition and order, in a form that needs no search.
type match struct {
	source, table *Relation
	keys          []link
	// filters are on the table alone.
	filters []string
	// since, if set, is the bound whose nearest value wins; ties order the rest, and until is the opposite bound.
	since, until *link
	ties         []syntax.Ordering
}

// link compares a value of the source with one of the table.
type link struct {
	source, operator, table string
	// open says that the table's value may be NULL, for no bound.
	open bool
	// written is the table's side as the user has it.
	written string
	// of is the type in which they are compared.
	of types.SQL
}

var (
	mirrored = map[string]string{"=": "=", "IS NOT DISTINCT FROM": "IS NOT DISTINCT FROM", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
	negated  = map[string]string{"<": ">=", "<=": ">", ">": "<=", ">=": "<"}
)

// sides says which rows an expression reads.
type sides int

const (
	ofSource sides = 1 << iota
	ofTable
)

func (m *match) sidesOf(e syntax.Expression) (found sides) {
	if e.Opaque {
		return ofSource | ofTable
	}
	for _, name := range e.Names {
		isSource, isTable := strings.EqualFold(name[0], "s"), strings.EqualFold(name[0], "l")
		isColumn := len(name) == 1 || !isSource && !isTable
		if isSource || isColumn && m.source.has(name[0]) {
			found |= ofSource
		}
		if isTable || isColumn && m.table.has(name[0]) {
			found |= ofTable
		}
	}
	return found
}

// analyze returns nil if only a search will do.
func (c *call) analyze(condition syntax.Expression, order []syntax.Ordering) *match {
	m := &match{source: c.relations[0], table: c.relations[1]}
	if m.source.Collated || m.table.Collated || slices.ContainsFunc(order, func(o syntax.Ordering) bool { return m.sidesOf(o.Expression) != ofTable }) {
		return nil
	}
	var bounds []link
	var guards []string
	for _, term := range conjuncts(condition) {
		l, isLink := m.link(term)
		switch sides := m.sidesOf(term); {
		case sides == ofSource:
			guards = append(guards, "("+term.SQL+")")
		case sides&ofSource == 0:
			m.filters = append(m.filters, "("+term.SQL+")")
		case !isLink || !c.unify(&l):
			return nil
		case negated[l.operator] == "":
			m.keys = append(m.keys, l)
		default:
			bounds = append(bounds, l)
		}
	}
	if guards != nil || m.keys == nil {
		m.keys = append(m.keys, link{source: "(" + all(guards) + ")", operator: "=", table: "true"})
	}
	if bounds != nil && !m.takeBounds(bounds, order) {
		return nil
	}
	return m
}

func conjuncts(e syntax.Expression) (terms []syntax.Expression) {
	if e.Operator != "AND" {
		return []syntax.Expression{e}
	}
	for _, operand := range e.Operands {
		terms = append(terms, conjuncts(operand)...)
	}
	return terms
}

func (m *match) link(e syntax.Expression) (l link, ok bool) {
	if e.Operator == "OR" && len(e.Operands) == 2 { // l.until IS NULL OR s.day < l.until
		for i, test := range e.Operands {
			if l, ok = m.link(e.Operands[1-i]); ok && negated[l.operator] != "" && test.Operator == "IS NULL" && sameSQL(test.Operands[0].SQL, l.written) {
				l.open = true
				return l, true
			}
		}
	}
	if mirrored[e.Operator] == "" {
		return l, false
	}
	a, operator, b := e.Operands[0], e.Operator, e.Operands[1]
	if m.sidesOf(a) == ofTable {
		a, operator, b = b, mirrored[operator], a
	}
	return link{source: "(" + a.SQL + ")", operator: operator, table: "(" + b.SQL + ")", written: b.SQL}, m.sidesOf(a) == ofSource && m.sidesOf(b) == ofTable
}

// sameSQL reports whether two expressions over the table are surely the same.
func sameSQL(a, b string) bool {
	plain := func(sql string) string {
		if strings.ContainsAny(sql, "'$") {
			return sql
		}
		return strings.TrimPrefix(strings.ToLower(strings.ReplaceAll(sql, `"`, "")), "l.")
	}
	return plain(a) == plain(b)
}

// unify gives the table's side the type in which the two are compared, so that values which differ stay apart.
func (c *call) unify(l *link) bool {
	columns, err := c.env.Columns(parts{"a": l.source, "b": l.table, "source": c.relations[0].SQL, "table": c.relations[1].SQL}.
		fill("SELECT {b}, coalesce({a}, {b}) FROM {source} AS s, {table} AS l"))
	if err != nil {
		return false
	}
	own, common := columns[0].Type, columns[1].Type
	l.of = common
	if own.Text == common.Text {
		return true
	}
	l.table = types.Cast(l.table, common)
	// A bound that is rounded would tie with another that the order tells from it.
	return negated[l.operator] == "" || own.Kind.IsInteger() && common.Kind.IsInteger() || own.Kind == types.Date || own.Kind == types.Timestamp && common.Kind.IsTimestamp()
}

// takeBounds reports whether the order asks for the version that is nearest by one bound, or leaves the choice open.
func (m *match) takeBounds(bounds []link, order []syntax.Ordering) bool {
	first := slices.IndexFunc(bounds, func(b link) bool {
		return !b.open && (order == nil || sameSQL(order[0].SQL, b.written) && order[0].Descending == (b.operator[0] == '>'))
	})
	if first < 0 || len(bounds) > 2 {
		return false
	}
	m.since, m.ties = &bounds[first], order[min(1, len(order)):]
	if len(bounds) == 2 {
		m.until = &bounds[1-first]
	}
	return true
}
