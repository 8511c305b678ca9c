package transform_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const horizon = 1500

// periods returns rows (key, start, end, number). By their keys they are many or few, and in order or overlapping.
func (l lake) periods(empty bool) (rows []row) {
	for _, key := range []int{null, 0, 1, 2, 3, 4, 5, 6} {
		count := []int{0, 1, 4, 6, 400, 400}[l.IntN(6)]
		if key == 1 || key == 2 {
			count = 400
		}
		overlapping := key == 2 || key != 1 && l.IntN(2) == 0
		for i, at := 0, l.IntN(9); i < count && !empty; i++ {
			start := at + l.IntN(2)*l.IntN(horizon/count)
			end := start + l.IntN(horizon/count+1)
			at = end
			if overlapping {
				start = l.IntN(horizon)
				end = start - 1 + l.IntN(6*horizon/count)
			}
			if i == count-1 && l.IntN(2) == 0 || overlapping && l.IntN(count) == 0 {
				end = null
			}
			if (i == 0 || overlapping) && l.IntN(count+1) < 2 {
				start = null
			}
			rows = append(rows, row{key, start, end, len(rows)})
		}
	}
	return rows
}

func TestLookupAgreesWithAModel(t *testing.T) {
	holds := func(a int, operator string, b int) bool {
		order := cmp.Compare(a, b)
		return a != null && b != null && strings.Contains(operator, []string{"<", "=", ">"}[order+1])
	}
	by := func(column int, descending bool) func(a, b row) int {
		return func(a, b row) int { return nullsLast(a[column], b[column], descending) }
	}
	anyOne := func(_, _ row) int { return 0 }
	cases := []struct {
		condition, order, way string
		matches               func(s, l row) bool
		rank                  func(a, b row) int
	}{
		{"s.k = l.key", "l.since DESC", "QUALIFY", func(s, l row) bool { return holds(s[0], "=", l[0]) }, by(1, true)},
		{"key IS NOT DISTINCT FROM k AND (until > 700 AND s.day % 2 = 0)", "until, n DESC", "QUALIFY",
			func(s, l row) bool { return s[0] == l[0] && l[2] > 700 && s[1] != null && s[1]%2 == 0 },
			func(a, b row) int { return cmp.Or(a[2]-b[2], b[3]-a[3]) }},
		{"s.k = l.key AND s.day >= l.since", "l.since DESC", "ASOF", func(s, l row) bool { return holds(s[0], "=", l[0]) && holds(s[1], ">=", l[1]) }, by(1, true)},
		{"l.since < s.day", "since desc, l.n", "ASOF", func(s, l row) bool { return holds(s[1], ">", l[1]) },
			func(a, b row) int { return cmp.Or(b[1]-a[1], a[3]-b[3]) }},
		{"s.k IS NOT DISTINCT FROM l.key AND s.day <= l.until", "l.until", "ASOF", func(s, l row) bool { return s[0] == l[0] && holds(s[1], "<=", l[2]) }, by(2, false)},
		{"s.k = l.key AND s.day >= l.since AND (l.until IS NULL OR s.day < l.until)", "", "ASOF",
			func(s, l row) bool {
				return holds(s[0], "=", l[0]) && holds(s[1], ">=", l[1]) && (l[2] == null || s[1] < l[2])
			}, anyOne},
		{"s.k = l.key AND s.day BETWEEN l.since AND l.until", "l.since DESC, l.n DESC", "ASOF",
			func(s, l row) bool {
				return holds(s[0], "=", l[0]) && holds(s[1], ">=", l[1]) && holds(s[1], "<=", l[2])
			},
			func(a, b row) int { return cmp.Or(b[1]-a[1], b[3]-a[3]) }},
		{"s.k = l.key AND s.day < l.until AND (s.day > l.since OR l.since IS NULL)", "l.until", "ASOF",
			func(s, l row) bool { return holds(s[0], "=", l[0]) && holds(s[1], "<", l[2]) && s[1] > l[1] }, by(2, false)},
		{"s.k = l.key AND s.day >= l.since AND s.day + 1 > l.until", "l.since DESC", "",
			func(s, l row) bool {
				return holds(s[0], "=", l[0]) && holds(s[1], ">=", l[1]) && holds(s[1], ">=", l[2])
			}, by(1, true)},
		{"s.k = l.key AND s.day >= l.since", "l.since", "", func(s, l row) bool { return holds(s[0], "=", l[0]) && holds(s[1], ">=", l[1]) }, by(1, false)},
		{"s.k = l.key OR s.day = l.since", "l.n", "", func(s, l row) bool { return holds(s[0], "=", l[0]) || holds(s[1], "=", l[1]) }, by(3, false)},
	}
	eachRound(t, func(l lake) {
		for _, size := range [][2]int{{0, 1}, {9, 0}, {600, 1}} {
			var source []row
			for range size[0] {
				source = append(source, row{l.value(8), l.value(horizon)})
			}
			table := l.periods(size[1] == 0)
			l.put("s", "k, day", append(source, source[:len(source)/9]...))
			l.put("l", "key, since, until, n", table)
			for _, c := range cases {
				query := fmt.Sprintf("FROM lookup('s', 'l', condition => '%s', order_by => nullif('%s', ''), outputs => {n: 'found'})", c.condition, c.order)
				got, err := l.query(query)
				require.NoError(l, err, query)
				require.Len(l, got, size[0]+size[0]/9, query)
				allowed := map[string]bool{} // Any of the rows that tie may be picked.
				for _, s := range source {
					candidates := slices.DeleteFunc(slices.Clone(table), func(r row) bool { return !c.matches(s, r) })
					allowed[line(s[0], s[1], null)] = len(candidates) == 0
					slices.SortFunc(candidates, c.rank)
					for _, r := range candidates {
						allowed[line(s[0], s[1], r[3])] = c.rank(r, candidates[0]) == 0
					}
				}
				for _, found := range got {
					require.True(l, allowed[found], "%s gave %s", query, found)
				}
				if size[0] == 0 {
					sql, err := l.query("EXPLAIN SQL " + query)
					require.NoError(l, err)
					require.Contains(l, sql[0], cmp.Or(c.way, "first("), query)
				}
			}
		}
	})
}

// modelTemporalJoin goes instant by instant. The two at its edges stand for all time before and after.
func modelTemporalJoin(a, b []row, kind string) (lines []string) {
	const first, last = -3, 8 * horizon
	span := func(r row) (int, int) {
		if r[2] == null {
			return max(r[1], first), last
		}
		return max(r[1], first), r[2]
	}
	emit := func(key, start, end, left, right int) {
		open := map[int]int{first: null - first, last: null - last}
		lines = append(lines, line(key, start+open[start], end+open[end], left, right))
	}
	alone := func(r row, others []row, emit func(start, end int)) {
		start, end := span(r)
		covered := make([]bool, max(end-start, 0))
		for _, other := range others {
			for from, to := span(other); other[0] == r[0] && from < min(to, end); from++ {
				if from >= start {
					covered[from-start] = true
				}
			}
		}
		for i := 0; i < len(covered); i++ {
			from := i
			for ; i < len(covered) && !covered[i]; i++ {
			}
			if i > from {
				emit(start+from, start+i)
			}
		}
	}
	for _, x := range a {
		for _, y := range b {
			xStart, xEnd := span(x)
			if yStart, yEnd := span(y); x[0] == y[0] && max(xStart, yStart) < min(xEnd, yEnd) {
				emit(x[0], max(xStart, yStart), min(xEnd, yEnd), x[3], y[3])
			}
		}
		if kind != "inner" {
			alone(x, b, func(start, end int) { emit(x[0], start, end, x[3], null) })
		}
	}
	for _, y := range b {
		if kind == "full" {
			alone(y, a, func(start, end int) { emit(y[0], start, end, null, y[3]) })
		}
	}
	return lines
}

func TestTemporalJoinAgreesWithAModel(t *testing.T) {
	eachRound(t, func(l lake) {
		for _, empty := range [][2]bool{{true, false}, {false, true}, {false, false}, {false, false}} {
			a, b := l.periods(empty[0]), l.periods(empty[1])
			l.put("a", "k, since, until, n", a)
			l.put("b", "k, since, until, n", b)
			for _, kind := range []string{"inner", "left", "full"} {
				l.expect(modelTemporalJoin(a, b, kind), "FROM temporal_join('a', 'b', keys => ['k'], start_column => 'since', end_column => 'until', kind => '"+kind+"')")
			}
		}
	})
}
