package scanplan

import (
	"slices"

	"github.com/flightlake/flightlake/internal/base/types"
)

// test is a filter compiled to run over statistics.
type test struct {
	op       op
	column   columnID
	numbers  []int64 // The operands' keys, sorted. Either numbers or texts is set.
	texts    []string
	children []*test
}

// newTest compiles one leaf for a column of type t. It keeps everything if an operand is not of
// that type.
func newTest(f Filter, column columnID, t types.SQL) *test {
	compiled := &test{op: f.op, column: column}
	for _, value := range f.values {
		k, ok := literalKey(value, t)
		switch {
		case !ok:
			return &test{op: opAnd}
		case isText(t):
			compiled.texts = append(compiled.texts, k.text)
		default:
			compiled.numbers = append(compiled.numbers, k.number)
		}
	}
	slices.Sort(compiled.numbers)
	slices.Sort(compiled.texts)
	return compiled
}

// mayMatch reports for each container whether it may hold a wanted row.
func (t *test) mayMatch(s *statistics) []bool {
	keep := make([]bool, s.count)
	for i := range keep {
		keep[i] = true
	}
	t.narrow(s, keep)
	return keep
}

// narrow clears keep for the containers that are proven to hold no wanted row.
func (t *test) narrow(s *statistics, keep []bool) {
	switch t.op {
	case opAnd:
		for _, child := range t.children {
			child.narrow(s, keep)
		}
	case opOr:
		undecided, trial := slices.Clone(keep), make([]bool, len(keep))
		for _, child := range t.children {
			copy(trial, undecided)
			child.narrow(s, trial)
			for i, matched := range trial {
				undecided[i] = undecided[i] && !matched
			}
		}
		for i, unmatched := range undecided {
			keep[i] = keep[i] && !unmatched
		}
	default:
		if c := s.columns[t.column]; c != nil {
			t.narrowLeaf(c, keep)
		}
	}
}

func (t *test) narrowLeaf(c *column, keep []bool) {
	switch {
	case t.op == opIsNull:
		for i, known := range c.facts {
			keep[i] = keep[i] && known&noNulls == 0
		}
	case t.op == opNotNull:
		for i, known := range c.facts {
			keep[i] = keep[i] && known&(noValues|noNaNs) != noValues|noNaNs
		}
	case t.op == opStartsWith:
		prefix := t.texts[0]
		for i, known := range c.facts {
			lower := c.texts.lower[i]
			keep[i] = keep[i] && known&noValues == 0 && lower[:min(len(lower), len(prefix))] <= prefix &&
				(known&hasUpper == 0 || c.texts.upper[i] >= prefix)
		}
	case isText(c.t):
		narrowByBounds(t.op, t.texts, c.facts, c.texts, false, keep)
	default:
		nanMatches := c.t.Kind.IsFloat() && overlaps(t.op, t.numbers, nanKey, nanKey, true)
		narrowByBounds(t.op, t.numbers, c.facts, c.numbers, nanMatches, keep)
	}
}

func narrowByBounds[T int64 | string](op op, operands []T, known []facts, b bounds[T], nanMatches bool, keep []bool) {
	for i, facts := range known {
		// Bounds exclude NaN, so a possible NaN is tested separately.
		if keep[i] && (!nanMatches || facts&noNaNs != 0) {
			keep[i] = facts&noValues == 0 && overlaps(op, operands, b.lower[i], b.upper[i], facts&hasUpper != 0)
		}
	}
}

// overlaps reports whether some value from lower to upper meets the condition.
func overlaps[T int64 | string](op op, operands []T, lower, upper T, bounded bool) bool {
	switch op {
	case opLess:
		return lower < operands[0]
	case opLessOrEqual:
		return lower <= operands[0]
	case opGreater:
		return !bounded || upper > operands[0]
	case opGreaterOrEqual:
		return !bounded || upper >= operands[0]
	case opIn:
		i, _ := slices.BinarySearch(operands, lower)
		return i < len(operands) && (!bounded || operands[i] <= upper)
	case opNotIn:
		_, listed := slices.BinarySearch(operands, lower)
		return !bounded || lower != upper || !listed
	}
	return true
}
