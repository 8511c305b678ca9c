package scanplan

import (
	"math"

	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/base/types"
)

// Summary is what is known of one field in a file. The zero value says nothing.
type Summary struct {
	// Lower and Upper, unless nil, bound the values other than NULL and NaN.
	Lower, Upper iceberg.Literal
	// Only, unless nil, is the value of every row.
	Only               iceberg.Literal
	NoNulls, OnlyNulls bool
	// SomeValues says that not every row is NULL.
	NoNaNs, SomeValues bool
}

// Bounds returns Lower and Upper, or Only for both.
func (s Summary) Bounds() (lower, upper iceberg.Literal) {
	if s.Only != nil {
		return s.Only, s.Only
	}
	return s.Lower, s.Upper
}

// Summary returns what a planned file's manifest says of a field, which must be as the scan's schema has it.
func (f File) Summary(field iceberg.NestedField) (s Summary) {
	if f.stats == nil {
		return s
	}
	for _, p := range f.stats.partition {
		c := f.stats.columns[columnID{true, p.FieldID}]
		if _, identity := p.Transform.(iceberg.IdentityTransform); identity && p.SourceID() == field.ID && c != nil {
			if own := c.summary(f.index, field.Type); own.NoNulls || own.OnlyNulls {
				return own
			}
		}
	}
	if c := f.stats.columns[columnID{field: field.ID}]; c != nil {
		return c.summary(f.index, field.Type)
	}
	return s
}

func (c *column) summary(i int, t iceberg.Type) Summary {
	known := c.facts[i]
	s := Summary{
		NoNulls: known&noNulls != 0, NoNaNs: known&noNaNs != 0, SomeValues: known&notAllNull != 0,
		OnlyNulls: known&(noValues|noNaNs) == noValues|noNaNs,
	}
	if known&noValues != 0 {
		return s
	}
	var lower, upper key
	if isText(c.t) {
		lower.text, upper.text = c.texts.lower[i], c.texts.upper[i]
	} else {
		lower.number, upper.number = c.numbers.lower[i], c.numbers.upper[i]
	}
	if lower.number != math.MinInt64 {
		s.Lower = lower.literal(t, c.t)
	}
	if known&hasUpper != 0 {
		s.Upper = upper.literal(t, c.t)
	}
	return s
}

// MayMatch reports for each of a number of files whether it may hold a wanted row. It calls summarize
// once for each field that the filter tests, and the result once for each file.
func (f Filter) MayMatch(schema *iceberg.Schema, files int, summarize func(field int) func(file int) Summary) []bool {
	compiled, known := compile(f, schema, nil), newStatistics(files)
	for tests := []*test{compiled}; len(tests) > 0; tests = append(tests[1:], tests[0].children...) {
		id := tests[0].column
		if tests[0].op <= opOr || known.columns[id] != nil {
			continue
		}
		t, _ := schema.FindTypeByID(id.field) // A leaf was compiled for it.
		c, summary := known.column(id, types.Of(t)), summarize(id.field)
		for i := range files {
			c.setSummary(i, summary(i))
		}
	}
	return compiled.mayMatch(known)
}

func (c *column) setSummary(i int, s Summary) {
	if only, ok := literalKey(s.Only, c.t); ok {
		c.setOnly(i, only)
		return
	}
	if s.NoNulls {
		c.facts[i] |= noNulls
	}
	if s.NoNaNs {
		c.facts[i] |= noNaNs
	}
	if s.OnlyNulls {
		c.facts[i] |= noValues | noNaNs
	}
	lower, lowerKnown := literalKey(s.Lower, c.t)
	upper, upperKnown := literalKey(s.Upper, c.t)
	c.setRange(i, lower, lowerKnown, upper, upperKnown)
}

// Extremes returns the least and the greatest live value of a field, or nil for both if it has only NULLs.
//
// Iceberg lets a bound be loose. Those that flightlake and DuckDB write for integers, decimals and times are not.
func (f File) Extremes(field iceberg.NestedField) (least, greatest iceberg.Literal, exact bool) {
	s := f.Summary(field)
	isNumber := func(bound iceberg.Literal) bool { return bound != nil && types.ToStored(bound) != nil }
	return s.Lower, s.Upper, len(f.Deletes) == 0 && IsFromDuckDB(f.Path) && (s.OnlyNulls || isNumber(s.Lower) && isNumber(s.Upper))
}
