package matview

import (
	"fmt"
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/sql/algebra"
)

// join is as much of a SELECT as it takes to find some of its keys.
type join struct {
	*shape
	keys   []int
	inputs []int
	where  []*algebra.Expr
	// columns has, by input, those that are used.
	columns map[int][]int
}

// join returns the one for some keys, which has the anchors too. An exact one has every input that can leave out a row.
func (s *shape) join(keys []int, anchors inputSet, exact bool) *join {
	j, required := &join{shape: s, keys: keys, columns: map[int][]int{}}, anchors.with(nil)
	for _, key := range keys {
		j.need(s.rel.Items[key])
		required = required.with(inputsOf(s.rel.Items[key]))
	}
	known := s.onlyKnown(s.rel.Where, -1)
	for i, input := range s.rel.Inputs {
		if exact && (!input.Optional || inputsOf(known...)[i]) {
			required[i] = true
		}
	}
	kept := s.joined(required)
	j.inputs, j.where = kept.sorted(), slices.DeleteFunc(known, func(e *algebra.Expr) bool { return !kept.covers(e) })
	j.need(j.where...)
	for _, i := range j.inputs {
		j.need(s.rel.Inputs[i].On...)
	}
	return j
}

func (j *join) need(exprs ...*algebra.Expr) {
	for _, e := range exprs {
		for _, c := range e.Columns {
			if i, found := slices.BinarySearch(j.columns[c.Input], c.Index); !found {
				j.columns[c.Input] = slices.Insert(j.columns[c.Input], i, c.Index)
			}
		}
	}
}

// sql returns the query, given one for each input, and any further conditions.
func (j *join) sql(from map[int]string, conditions ...string) string {
	joined := "(SELECT true)"
	for n, i := range j.inputs {
		switch input, rows := j.rel.Inputs[i], "("+from[i]+") AS "+algebra.InputName(i); {
		case input.Optional:
			joined += " LEFT JOIN " + rows + " ON " + conjunction(input.On)
		case n == 0:
			joined = rows
		default:
			joined += " CROSS JOIN " + rows
		}
	}
	items := selectList(j.keys, func(key int) string { return j.rel.Items[key].SQL })
	distinct := []string{"1"}
	for _, key := range j.keys {
		distinct = append(distinct, algebra.ColumnName(key), spelling(j.rel.Items[key].SQL))
	}
	return fmt.Sprintf("SELECT DISTINCT ON (%s) %s FROM %s WHERE %s",
		strings.Join(distinct, ", "), items, joined, strings.Join(append(conditions, conjunction(j.where)), " AND "))
}

// selectList names an expression for each of some columns. A query needs one even if there are none.
func selectList(columns []int, expr func(int) string) string {
	if len(columns) == 0 {
		return "true"
	}
	items := make([]string, len(columns))
	for i, column := range columns {
		items[i] = expr(column) + " AS " + algebra.ColumnName(column)
	}
	return strings.Join(items, ", ")
}

func conjunction(exprs []*algebra.Expr) string {
	terms := []string{"true"}
	for _, e := range exprs {
		terms = append(terms, e.SQL)
	}
	return strings.Join(terms[min(len(exprs), 1):], " AND ")
}
