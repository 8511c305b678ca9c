package scanplan

import (
	"cmp"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/base/types"
)

// Order is that of ORDER BY on one field, in which NaN exceeds all other numbers.
type Order struct {
	Field                  iceberg.NestedField
	Descending, NullsFirst bool
}

// Through wants the rows that sort before a value, or tie with it.
func (o Order) Through(value iceberg.Literal) Filter {
	through := LessOrEqual(o.Field.ID, value)
	if o.Descending {
		through = GreaterOrEqual(o.Field.ID, value)
	}
	if o.NullsFirst {
		return Or(through, IsNull(o.Field.ID))
	}
	return through
}

// First returns the bound at which a file's values start, or nil if it is unknown. It ignores NULL and NaN.
func (o Order) First(s Summary) iceberg.Literal {
	lower, upper := s.Bounds()
	if o.Descending {
		return upper
	}
	return lower
}

// Last returns a value that none of a file's sorts after, NULL aside, or nil if none is known. It need not be in the file.
func (o Order) Last(s Summary) iceberg.Literal {
	lower, upper := s.Bounds()
	if o.Descending {
		return lower
	}
	if mayHaveNaN := types.Of(o.Field.Type).Kind.IsFloat() && !s.NoNaNs && s.Only == nil; mayHaveNaN {
		return nil
	}
	return upper
}

// Rank returns the indexes of the files that have a bound, in the order of those bounds.
func (o Order) Rank(files []Summary, bound func(Summary) iceberg.Literal) (ranked []int) {
	keys, t := make([]key, len(files)), types.Of(o.Field.Type)
	for i, file := range files {
		var known bool
		keys[i], known = literalKey(bound(file), t)
		if known {
			ranked = append(ranked, i)
		}
	}
	slices.SortStableFunc(ranked, func(a, b int) int {
		if o.Descending {
			a, b = b, a
		}
		return cmp.Or(cmp.Compare(keys[a].number, keys[b].number), cmp.Compare(keys[a].text, keys[b].text))
	})
	return ranked
}
