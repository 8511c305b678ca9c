package scanplan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
)

// Filter is a condition that every wanted row meets. The zero Filter wants all rows.
//
// Fields are named by id, and a literal must be of its field's own type: rounding one to fit would
// lose rows, so a condition with any other keeps every file. Comparisons are DuckDB's: NULL meets
// none of them, NaN equals itself and exceeds all other numbers, and -0.0 equals 0.0.
//
// There is no Not. Negate the leaves instead, where the meaning of NULL is plain.
type Filter struct {
	op       op
	field    int
	values   []iceberg.Literal
	children []Filter
}

type op uint8

const (
	opAnd op = iota // With no children, it is true.
	opOr            // With no children, it is false.
	opIsNull
	opNotNull
	opIn
	opNotIn
	opLess
	opLessOrEqual
	opGreater
	opGreaterOrEqual
	opStartsWith
)

var opNames = [...]string{"AND", "OR", "IS NULL", "IS NOT NULL", "IN", "NOT IN", "<", "<=", ">", ">=", "^@"}

// IsNull wants rows in which the field is NULL.
func IsNull(field int) Filter { return leaf(opIsNull, field) }

// NotNull wants rows in which the field is not NULL.
func NotNull(field int) Filter { return leaf(opNotNull, field) }

// In wants rows in which the field equals one of the values.
func In(field int, values ...iceberg.Literal) Filter {
	if len(values) == 0 {
		return Or()
	}
	return leaf(opIn, field, values...)
}

// NotIn wants rows in which the field is not NULL and equals none of the values.
func NotIn(field int, values ...iceberg.Literal) Filter {
	if len(values) == 0 {
		return NotNull(field)
	}
	return leaf(opNotIn, field, values...)
}

// Less wants rows in which field < value.
func Less(field int, value iceberg.Literal) Filter { return leaf(opLess, field, value) }

// LessOrEqual wants rows in which field <= value.
func LessOrEqual(field int, value iceberg.Literal) Filter { return leaf(opLessOrEqual, field, value) }

// Greater wants rows in which field > value.
func Greater(field int, value iceberg.Literal) Filter { return leaf(opGreater, field, value) }

// GreaterOrEqual wants rows in which field >= value.
func GreaterOrEqual(field int, value iceberg.Literal) Filter {
	return leaf(opGreaterOrEqual, field, value)
}

// StartsWith wants rows in which a string field begins with prefix.
func StartsWith(field int, prefix string) Filter {
	return leaf(opStartsWith, field, iceberg.StringLiteral(prefix))
}

func leaf(op op, field int, values ...iceberg.Literal) Filter {
	return Filter{op: op, field: field, values: values}
}

// And wants rows that meet all the filters. With none, it wants every row.
func And(filters ...Filter) Filter { return combine(opAnd, filters) }

// Or wants rows that meet any of the filters. With none, it wants no row.
func Or(filters ...Filter) Filter { return combine(opOr, filters) }

func combine(op op, filters []Filter) Filter {
	var children []Filter
	for _, f := range filters {
		switch {
		case f.op == op:
			children = append(children, f.children...)
		case f.op <= opOr && len(f.children) == 0: // False in an And, or true in an Or.
			return f
		default:
			children = append(children, f)
		}
	}
	if len(children) == 1 {
		return children[0]
	}
	return Filter{op: op, children: children}
}

// WantsAll reports whether the filter can rule nothing out.
func (f Filter) WantsAll() bool { return f.op == opAnd && len(f.children) == 0 }

// Values returns those that a field can have in a wanted row. Pinned is false if it can have others, or be NULL.
func (f Filter) Values(field int) (values []iceberg.Literal, pinned bool) {
	switch f.op {
	case opIn:
		return f.values, f.field == field
	case opAnd:
		for _, child := range f.children {
			if own, ok := child.Values(field); ok && (!pinned || len(own) < len(values)) {
				values, pinned = own, true
			}
		}
		return values, pinned
	case opOr:
		for _, child := range f.children {
			own, ok := child.Values(field)
			if !ok {
				return nil, false
			}
			values = append(values, own...)
		}
		return values, true
	}
	return nil, false
}

// Describe spells the filter for people to read.
func (f Filter) Describe(schema *iceberg.Schema) string {
	if f.op <= opOr {
		return f.describeChildren(schema)
	}
	name, _ := schema.FindColumnName(f.field)
	t, _ := schema.FindTypeByID(f.field)
	const shown = 10
	var values []string
	for _, value := range f.values[:min(len(f.values), shown)] {
		values = append(values, describeValue(value, t))
	}
	if len(f.values) > shown {
		values = append(values, fmt.Sprintf("… %d more", len(f.values)-shown))
	}
	operator, operand := opNames[f.op], strings.Join(values, ", ")
	switch {
	case f.op == opIn && len(values) == 1:
		operator = "="
	case f.op == opNotIn && len(values) == 1:
		operator = "<>"
	case f.op == opIn || f.op == opNotIn:
		operand = "(" + operand + ")"
	}
	return strings.TrimSpace(name + " " + operator + " " + operand)
}

func (f Filter) describeChildren(schema *iceberg.Schema) string {
	if len(f.children) == 0 {
		return fmt.Sprint(f.op == opAnd)
	}
	var parts []string
	for _, child := range f.children {
		part := child.Describe(schema)
		if child.op <= opOr {
			part = "(" + part + ")"
		}
		if !slices.Contains(parts, part) {
			parts = append(parts, part)
		}
	}
	return strings.Join(parts, " "+opNames[f.op]+" ")
}

func describeValue(value iceberg.Literal, t iceberg.Type) string {
	if t == nil || value == nil {
		return fmt.Sprint(value)
	}
	text, kind := types.Text(value, t), types.Of(t).Kind
	if kind.IsInteger() || kind.IsFloat() || kind == types.Decimal || kind == types.Boolean {
		return text
	}
	return quote.Text(text)
}
