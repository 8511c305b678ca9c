package scanplan

import (
	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/base/types"
)

// Summary is what is known of one field in a file that no manifest lists. The zero value says nothing.
type Summary struct {
	// Lower and Upper, unless nil, bound the values other than NULL and NaN.
	Lower, Upper iceberg.Literal
	// Only, unless nil, is the value of every row.
	Only               iceberg.Literal
	NoNulls, OnlyNulls bool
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
	if s.OnlyNulls {
		c.facts[i] |= noValues | noNaNs
	}
	lower, lowerKnown := literalKey(s.Lower, c.t)
	upper, upperKnown := literalKey(s.Upper, c.t)
	c.setRange(i, lower, lowerKnown, upper, upperKnown)
}
