package scanplan

import (
	"math"

	"github.com/flightlake/flightlake/internal/base/types"
)

// statistics tell what is known of a list of containers: the files in a manifest, or the manifests
// of a snapshot. They are held by column, so that a condition is one pass over two arrays.
type statistics struct {
	count   int
	columns map[columnID]*column
	// partition is the spec of a manifest's files.
	partition []partitionField
}

// columnID names a field of the schema or of the partition spec, whose ids may overlap.
type columnID struct {
	partition bool
	field     int
}

type column struct {
	t       types.SQL
	facts   []facts
	numbers bounds[int64]
	texts   bounds[string]
}

type bounds[T int64 | string] struct{ lower, upper []T }

// facts are what is proven about a column in a container. The zero value proves nothing.
type facts uint8

const (
	noNulls facts = 1 << iota
	noNaNs
	noValues // Every row is NULL or NaN.
	hasUpper
	notAllNull
)

func newStatistics(count int) *statistics {
	return &statistics{count: count, columns: map[columnID]*column{}}
}

// column returns a column, adding one that proves nothing yet if need be.
func (s *statistics) column(id columnID, t types.SQL) *column {
	c := s.columns[id]
	if c != nil {
		return c
	}
	c = &column{t: t, facts: make([]facts, s.count)}
	if isText(t) {
		c.texts = bounds[string]{make([]string, s.count), make([]string, s.count)}
	} else {
		c.numbers = bounds[int64]{make([]int64, s.count), make([]int64, s.count)}
	}
	for i := range s.count {
		if !t.Kind.IsFloat() {
			c.facts[i] = noNaNs
		}
		if !isText(t) {
			c.numbers.lower[i] = math.MinInt64
		}
	}
	s.columns[id] = c
	return c
}

// setBounds records encoded bounds, each of which is nil if unknown.
func (c *column) setBounds(i int, lower, upper []byte) {
	low, lowOK := boundKey(lower, c.t)
	high, highOK := boundKey(upper, c.t)
	c.setRange(i, low, lowOK && lower != nil, high, highOK && upper != nil)
}

func (c *column) setRange(i int, lower key, lowerKnown bool, upper key, upperKnown bool) {
	if c.t.Kind.IsFloat() && (lower.number == nanKey || upper.number == nanKey) {
		c.facts[i] &^= noNaNs // DuckDB says that a manifest has none, whatever it has.
		return                // Old writers let NaN into the bounds, which then bound nothing.
	}
	if lowerKnown {
		c.setLower(i, lower)
	}
	if upperKnown {
		c.setUpper(i, upper)
	}
}

// setOnly records that every row has one value.
func (c *column) setOnly(i int, value key) {
	if c.t.Kind.IsFloat() && value.number == nanKey {
		c.facts[i] = noNulls | noValues
		return
	}
	c.facts[i] = noNulls | noNaNs
	c.setLower(i, value)
	c.setUpper(i, value)
}

func (c *column) setLower(i int, k key) {
	if isText(c.t) {
		c.texts.lower[i] = k.text
	} else {
		c.numbers.lower[i] = k.number
	}
}

func (c *column) setUpper(i int, k key) {
	c.facts[i] |= hasUpper
	if isText(c.t) {
		c.texts.upper[i] = k.text
	} else {
		c.numbers.upper[i] = k.number
	}
}

func (s *statistics) bytes() int64 {
	const stringHeader = 16
	var total int
	for _, c := range s.columns {
		total += 256 + len(c.facts) + 16*len(c.numbers.lower)
		for i := range c.texts.lower {
			total += 2*stringHeader + len(c.texts.lower[i]) + len(c.texts.upper[i])
		}
	}
	return int64(total)
}
