package transform_test

import (
	"maps"
	"slices"
	"strings"
	"testing"
)

// forest returns rows (child, parent): trees, of which some edges then go astray or are added.
func (l lake) forest(size, faults int) (rows []row) {
	for node := range size {
		rows = append(rows, row{node, null})
		if node > 1 {
			rows[node][1] = node - 1 - l.IntN(min(node, 6))
		}
	}
	for range faults {
		if l.IntN(2) == 0 {
			rows[l.IntN(size)][1] = l.value(size + 3)
		} else {
			rows = append(rows, row{l.value(size), l.value(size + 3)})
		}
	}
	return append(rows, rows[:size/8]...)
}

var forests = [][2]int{{0, 0}, {1, 0}, {20, 0}, {6, 4}, {6, 9}, {20, 4}, {20, 9}, {40, 3}, {40, 12}}

func parentsOf(rows []row) map[int][]int {
	parents := map[int][]int{}
	for _, r := range rows {
		if r[0] != null && !slices.Contains(parents[r[0]], r[1]) {
			parents[r[0]] = append(parents[r[0]], r[1])
		}
	}
	return parents
}

// pathsTo returns the ways from a root down to a node that visit no node twice.
func pathsTo(node int, parents map[int][]int, below ...int) (paths [][]int) {
	if node == null {
		return [][]int{below}
	}
	for _, parent := range parents[node] {
		if !slices.Contains(below, node) {
			paths = append(paths, pathsTo(parent, parents, append([]int{node}, below...)...)...)
		}
	}
	return paths
}

func TestHierarchyLevelsAgreeWithAModel(t *testing.T) {
	eachRound(t, func(l lake) {
		for _, shape := range forests {
			rows := l.forest(shape[0], shape[1])
			l.put("h", "id, pid", rows)
			var paths [][]int
			var owners []row
			deepest := 1
			for _, r := range rows {
				above := pathsTo(r[1], parentsOf(rows))
				for _, path := range above {
					paths, owners, deepest = append(paths, append(path, r[0])), append(owners, r), max(deepest, len(path)+1)
				}
				if above == nil {
					paths, owners = append(paths, nil), append(owners, r)
				}
			}
			var want []string
			for i, path := range paths {
				place := "NULL|NULL"
				if path != nil {
					place = line(len(path)) + "|[" + strings.Join(spell(path...), ", ") + "]"
				}
				want = append(want, line(owners[i]...)+"|"+place+"|"+line(append(path, slices.Repeat([]int{null}, deepest-len(path))...)...))
			}
			l.expect(want, "FROM hierarchy_levels('h', child => 'id', parent => 'pid')")
		}
	})
}

func TestHierarchyCheckAgreesWithAModel(t *testing.T) {
	eachRound(t, func(l lake) {
		for _, shape := range append(forests, [2]int{400, 5}, [2]int{400, 40}) {
			rows := l.forest(shape[0], shape[1])
			l.put("h", "id, pid", rows)
			parents, problems := parentsOf(rows), map[string]bool{}
			for _, r := range rows {
				if r[1] != null && parents[r[1]] == nil {
					problems[line(r[0])+"|orphan"] = true
				}
			}
			for node, own := range parents {
				if len(own) > 1 {
					problems[line(node)+"|two_parents"] = true
				}
				above := map[int]bool{}
				for next := slices.Clone(own); len(next) > 0; next = next[1:] {
					if !above[next[0]] {
						above[next[0]], next = true, append(next, parents[next[0]]...)
					}
				}
				if above[node] {
					problems[line(node)+"|cycle"] = true
				}
			}
			l.expect(slices.Collect(maps.Keys(problems)), "FROM hierarchy_check('h', child => 'id', parent => 'pid')")
		}
	})
}

func TestHierarchyEdgesAgreeWithAModel(t *testing.T) {
	eachRound(t, func(l lake) {
		for _, size := range []int{0, 5, 80} {
			rows, edges := l.keyed(size), map[string]bool{}
			l.put("h", "a, b, c, d", rows)
			for _, r := range rows {
				chain := append([]int{null}, slices.DeleteFunc(slices.Clone(r), func(value int) bool { return value == null })...)
				for depth := 1; depth < len(chain); depth++ {
					edges[line(chain[depth], chain[depth-1], depth)] = true
				}
			}
			l.expect(slices.Collect(maps.Keys(edges)), "FROM hierarchy_edges('h', levels => ['a', 'b', 'c', 'd'])")
		}
	})
}
