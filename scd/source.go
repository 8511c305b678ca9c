package scd

import (
	"fmt"
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/sql/mergerule"
)

func (c *column) sql() string { return c.quoted }

func list(columns []*column, each func(*column) string) []string {
	items := make([]string, len(columns))
	for i, c := range columns {
		items[i] = each(c)
	}
	return items
}

func commas(lists ...[]string) string { return strings.Join(slices.Concat(lists...), ", ") }

func (m *Merge) keyText() string { return m.dialect.KeyText(m.Keys()) }

// fail raises an error whose message is texts and SQL values in turn.
func (m *Merge) fail(parts ...string) string { return m.dialect.Fail(m.dialect.Message(parts...)) }

// Decode returns the query that turns a source into events: its operations decoded, the filter
// applied, and only the highest sequence kept. The source's supplied columns must already have the
// table's types. The filter knows the rows by alias.
func (m *Merge) Decode(source, alias string) string {
	supplied := m.withRole(key, tracked, untracked)
	items := list(supplied, func(c *column) string { return m.dialect.Name(c.source) + " AS " + c.sql() })
	for _, c := range m.withRole(kept) {
		if i := quote.Match(c.Name, m.source); i >= 0 && m.options.Where != "" { // Only for the filter to see.
			items = append(items, m.dialect.Name(m.source[i])+" AS "+c.sql())
		}
	}
	items = append(items, m.decodeOperation()+" AS "+m.deletes)
	required := func(option, name string) string {
		return fmt.Sprintf("coalesce(%s, %s)", m.dialect.Name(name), m.dialect.Fail(m.dialect.Text(option+" "+name+" is NULL for the key ")+" || "+m.keyText()))
	}
	if m.sequence != "" {
		items = append(items, required("sequence_column", m.sequence)+" AS "+m.order)
	}
	if m.effective != "" {
		instant := required("effective_column", m.effective)
		items = append(items, fmt.Sprintf("coalesce(TRY_CAST(%s AS %s), %s) AS %s", instant, m.dialect.Type(types.Of(m.only(start).Type)),
			m.fail("effective_column "+m.effective+" is ", instant, ", which is no time, for the key ", m.keyText(), ""), m.at))
	}
	query := fmt.Sprintf("SELECT * FROM (SELECT %s FROM (%s)) AS %s WHERE CASE WHEN %s IS NULL THEN false ELSE %s END",
		commas(items), source, m.dialect.Name(alias), m.deletes, m.withinFilter())
	if m.sequence != "" {
		query = m.dialect.Latest(query, m.identity(), m.order+" DESC")
	}
	return query
}

// identity lists the columns in which two events must differ.
func (m *Merge) identity() string {
	if m.effective != "" {
		return m.dialect.Names(m.Keys()) + ", " + m.at
	}
	return m.dialect.Names(m.Keys())
}

// decodeOperation is true for a delete, false for an upsert, and NULL for a row to skip.
func (m *Merge) decodeOperation() string {
	if m.operation == "" {
		return "false"
	}
	operation := m.dialect.AsText(m.dialect.Name(m.operation))
	unknown := func(hint string) string {
		return m.fail("operation_column "+m.operation+" is ", operation, " for the key ", m.keyText(), hint)
	}
	if value := m.options.DeleteValue; value != nil {
		return fmt.Sprintf("coalesce(coalesce(%s = %s, %s = %s), %s)",
			m.dialect.ValueLike(*value, m.operation), m.dialect.Name(m.operation), operation, m.dialect.Text(*value), unknown(""))
	}
	return mergerule.Deletes(operation, unknown("; it must be "+mergerule.Operations+", unless delete_value is set"))
}

func (m *Merge) withinFilter() string {
	if m.options.Where == "" {
		return "true"
	}
	outside := "false"
	if m.options.OnOutsideFilter != "skip" {
		outside = m.fail("the source row with the key ", m.keyText(),
			" is outside the filter; to leave out such rows, set on_outside_filter = 'skip'")
	}
	// A delete often brings only its key. The filter on the target still holds it back.
	return fmt.Sprintf("CASE WHEN coalesce((%s), %s) THEN true ELSE %s END", m.options.Where, m.deletes, outside)
}
