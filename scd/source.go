package scd

import (
	"fmt"
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/sql/mergerule"
)

// The columns that an event has beside the supplied ones.
const (
	deletes = `"$$deletes"`
	order   = `"$$order"`
	at      = `"$$at"`
)

func (c *column) sql() string { return quote.Name(c.Name) }

// value casts the text of an option to the column's type.
func (c *column) value(text string) string { return types.Cast(quote.Text(text), types.Of(c.Type)) }

func list(columns []*column, each func(*column) string) []string {
	items := make([]string, len(columns))
	for i, c := range columns {
		items[i] = each(c)
	}
	return items
}

func commas(lists ...[]string) string { return strings.Join(slices.Concat(lists...), ", ") }

func (m *Merge) keyText() string { return mergerule.KeyText(m.Keys()) }

// Decode returns the query that turns a source into events: its operations decoded, the filter
// applied, and only the highest sequence kept. The source's supplied columns must already have the
// table's types. The filter knows the rows by alias.
func (m *Merge) Decode(source, alias string) string {
	supplied := m.withRole(key, tracked, untracked)
	items := list(supplied, func(c *column) string { return quote.Name(c.source) + " AS " + c.sql() })
	for _, c := range m.withRole(kept) {
		if i := quote.Match(c.Name, m.source); i >= 0 && m.options.Where != "" { // Only for the filter to see.
			items = append(items, quote.Name(m.source[i])+" AS "+c.sql())
		}
	}
	items = append(items, m.decodeOperation()+" AS "+deletes)
	required := func(option, name string) string {
		return fmt.Sprintf("coalesce(%s, error(%s || %s))", quote.Name(name), quote.Text(option+" "+name+" is NULL for the key "), m.keyText())
	}
	if m.sequence != "" {
		items = append(items, required("sequence_column", m.sequence)+" AS "+order)
	}
	if m.effective != "" {
		instant := required("effective_column", m.effective)
		items = append(items, fmt.Sprintf("coalesce(TRY_CAST(%s AS %s), error(%s)) AS %s", instant, types.Of(m.only(start).Type).Text,
			mergerule.Message("effective_column "+m.effective+" is ", instant, ", which is no time, for the key ", m.keyText(), ""), at))
	}
	query := fmt.Sprintf("FROM (SELECT %s FROM (%s)) AS %s WHERE CASE WHEN %s IS NULL THEN false ELSE %s END",
		commas(items), source, quote.Name(alias), deletes, m.withinFilter())
	if m.sequence != "" {
		query = mergerule.Latest(query, m.identity(), order+" DESC")
	}
	return query
}

// identity lists the columns in which two events must differ.
func (m *Merge) identity() string {
	if m.effective != "" {
		return quote.Names(m.Keys()) + ", " + at
	}
	return quote.Names(m.Keys())
}

// decodeOperation is true for a delete, false for an upsert, and NULL for a row to skip.
func (m *Merge) decodeOperation() string {
	if m.operation == "" {
		return "false"
	}
	operation := "CAST(" + quote.Name(m.operation) + " AS VARCHAR)"
	unknown := func(hint string) string {
		return "error(" + mergerule.Message("operation_column "+m.operation+" is ", operation, " for the key ", m.keyText(), hint) + ")"
	}
	if value := m.options.DeleteValue; value != nil {
		return fmt.Sprintf("coalesce(coalesce(try(cast_to_type(%s, %s)) = %[2]s, %[3]s = %[1]s), %[4]s)", quote.Text(*value), quote.Name(m.operation), operation, unknown(""))
	}
	return mergerule.Deletes(operation, unknown("; it must be "+mergerule.Operations+", unless delete_value is set"))
}

func (m *Merge) withinFilter() string {
	if m.options.Where == "" {
		return "true"
	}
	outside := "false"
	if m.options.OnOutsideFilter != "skip" {
		outside = "error(" + mergerule.Message("the source row with the key ", m.keyText(),
			" is outside the filter; to leave out such rows, set on_outside_filter = 'skip'") + ")"
	}
	// A delete often brings only its key. The filter on the target still holds it back.
	return fmt.Sprintf("CASE WHEN coalesce((%s), %s) THEN true ELSE %s END", m.options.Where, deletes, outside)
}
