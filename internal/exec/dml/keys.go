package dml

import (
	"context"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/sql/syntax"
	"github.com/flightlake/flightlake/scanplan"
)

// maxListedKeys is how many source rows are worth naming one by one. A list skips the files between
// scattered keys, and works on bucket partitions; beyond it, the keys' range has to do.
const maxListedKeys = 100_000

// key pairs a column of the target with the source's expression, of the same type, that must equal it.
type key struct {
	field iceberg.NestedField
	expr  string
	// loose says that target rows with other values are needed too.
	loose bool
}

// prunes reports whether files have statistics for the key.
func (k key) prunes() bool {
	t := types.Of(k.field.Type)
	return t.Fields == nil && t.Kind != types.Geometry && t.Kind != types.Null
}

func (k key) portable(expr string) string {
	return types.Portable(types.Stored(expr, k.field.Type), k.field.Type)
}

// keyBounds is what the source's keys say about the target rows that can match.
type keyBounds struct {
	rows    int64
	hasNull bool
	filter  scanplan.Filter
}

func sameNames(schema *iceberg.Schema, names []string) []key {
	fields, _ := types.FindFields(schema.Fields(), names) // The caller has resolved them.
	keys := make([]key, len(fields))
	for i, field := range fields {
		keys[i] = key{field: field, expr: quote.Name(field.Name)}
	}
	return keys
}

// keyFor pairs a column with an expression of type t, if equal values are the same in both types.
func (r *Runner) keyFor(table *catalog.Table, name, expr string, t types.SQL) []key {
	keys := sameNames(table.Schema, []string{name})
	own := types.Of(keys[0].field.Type)
	if t.Text != own.Text && (!t.Kind.IsInteger() || !own.Kind.IsInteger()) || r.Planner.Seen().Collated && own.Kind == types.Varchar {
		return nil
	}
	keys[0].expr = "TRY_CAST(" + expr + " AS " + own.Text + ")"
	return keys
}

// boundKeys counts a source's rows, and derives a filter on the target from their keys.
func (r *Runner) boundKeys(ctx context.Context, with syntax.With, relation syntax.UserSQL, keys []key) (bounds keyBounds, err error) {
	usable := func(k key) bool { return !k.loose && k.prunes() }
	items := []string{"count(*)"}
	for _, k := range keys {
		items = append(items, "count("+k.expr+")", "NULL", "NULL")
		if usable(k) {
			copy(items[len(items)-2:], []string{k.portable("min(" + k.expr + ")"), k.portable("max(" + k.expr + ")")})
		}
	}
	rows, err := r.fetch(ctx, prefixed(with, syntax.Sprintf("SELECT %s FROM %s", strings.Join(items, ", "), relation)))
	if err != nil {
		return bounds, err
	}
	totals := rows[0]
	if bounds.rows, err = strconv.ParseInt(totals[0].String, 10, 64); err != nil {
		return bounds, err
	}
	for i, k := range keys {
		count, least, greatest := totals[1+3*i], totals[2+3*i], totals[3+3*i]
		var alternatives []scanplan.Filter
		if count != totals[0] {
			bounds.hasNull, alternatives = true, append(alternatives, scanplan.IsNull(k.field.ID))
		}
		if !usable(k) {
			continue
		}
		if least.Valid {
			texts, listed := []string{least.String, greatest.String}, least == greatest || bounds.rows <= 2
			if !listed && bounds.rows <= maxListedKeys {
				query := syntax.Sprintf("SELECT DISTINCT %s FROM %s WHERE %s IS NOT NULL", k.portable(k.expr), relation, k.expr)
				if rows, err = r.fetch(ctx, prefixed(with, query)); err != nil {
					return bounds, err
				}
				texts, listed = nil, true
				for _, row := range rows {
					texts = append(texts, row[0].String)
				}
			}
			alternatives = append(alternatives, keyFilter(k.field, texts, listed))
		}
		bounds.filter = scanplan.And(bounds.filter, scanplan.Or(alternatives...))
	}
	return bounds, nil
}

// keyFilter wants the listed values, or else those from the first to the second.
func keyFilter(field iceberg.NestedField, texts []string, listed bool) scanplan.Filter {
	values := make([]iceberg.Literal, len(texts))
	for i, text := range texts {
		var err error
		if values[i], err = types.ParsePortable(text, field.Type); err != nil {
			return scanplan.Filter{}
		}
	}
	if listed {
		return scanplan.In(field.ID, values...)
	}
	return scanplan.And(scanplan.GreaterOrEqual(field.ID, values[0]), scanplan.LessOrEqual(field.ID, values[1]))
}
