package transform

import (
	"fmt"
	"slices"

	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
)

const maxLevels = 1000

// edges returns the parts that the functions over a table of children and parents have in common.
func (c *call) edges() parts {
	source := c.relations[0]
	name := c.text("child")
	if name == "" && len(source.Keys) == 1 {
		name = source.Keys[0]
	}
	child, parent := c.column("child", name, source), c.column("parent", c.text("parent"), source)
	if child.Name == parent.Name {
		c.failf("child and parent are the same column")
	}
	return parts{"rows": source.shared(`"$$rows"`, "FROM "+source.SQL), "child": quote.Name(child.Name), "parent": quote.Name(parent.Name)}
}

// levelsSQL builds paths only for the nodes that have children, which are the few. Every row then takes its parent's.
const levelsSQL = `
WITH RECURSIVE {rows},
"$$branches" AS MATERIALIZED (
  SELECT DISTINCT r.{child} AS node, r.{parent} AS parent FROM "$$rows" AS r
  SEMI JOIN (SELECT DISTINCT {parent} FROM "$$rows") AS below ON below.{parent} = r.{child}),
"$$paths" AS (
  SELECT node, [node] AS path FROM "$$branches" WHERE parent IS NULL
  UNION ALL
  SELECT b.node, list_append(p.path, b.node) FROM "$$paths" AS p JOIN "$$branches" AS b ON b.parent = p.node WHERE NOT list_contains(p.path, b.node))
`

func hierarchyLevels(c *call) Result {
	source, p := c.relations[0], c.edges()
	levels := -1
	c.option("levels", &levels, "a number")
	if c.options["levels"] != nil && (levels < 0 || levels > maxLevels) {
		c.failf("levels must be from 0 to %d", maxLevels)
	}
	if levels < 0 && c.err == nil {
		var err error
		levels, err = c.env.Count(p.fill(levelsSQL + fmt.Sprintf(`SELECT coalesce(max(len(path)), 0) + 1 FROM (FROM "$$paths" WHERE len(path) <= %d)`, maxLevels)))
		c.fail(err)
		if levels > maxLevels {
			c.failf("%s is more than %d levels deep; say with levels how many columns to make", source.Name, maxLevels)
		}
	}
	names, items := []string{"depth", "path"}, []string{
		`CASE WHEN r.{parent} IS NULL THEN 1 ELSE len(p.path) + 1 END AS depth`,
		`CASE WHEN r.{parent} IS NULL THEN [r.{child}] WHEN p.node IS NOT NULL THEN list_append(p.path, r.{child}) END AS path`,
	}
	for level := 1; level <= levels; level++ {
		names = append(names, fmt.Sprint("level_", level))
		isOwn := fmt.Sprint("len(p.path) = ", level-1)
		if level == 1 {
			isOwn = "r.{parent} IS NULL"
		}
		items = append(items, fmt.Sprintf("CASE WHEN %s THEN r.{child} ELSE p.path[%d] END AS level_%[2]d", isOwn, level))
	}
	if i := slices.IndexFunc(names, source.has); i >= 0 {
		c.failf("%s already has a column %s; leave it out, or rename it", source.Name, names[i])
	}
	return Result{p.fill(levelsSQL + "SELECT r.*, " + commas(items) + `
FROM "$$rows" AS r LEFT JOIN "$$paths" AS p ON p.node = r.{parent}`), source.Keys}
}

func hierarchyEdges(c *call) Result {
	source := c.relations[0]
	var levels []types.Column
	for _, name := range c.list("levels") {
		levels = append(levels, c.column("levels", name, source))
	}
	if levels == nil {
		c.failf("it needs levels, a list of columns from the top down")
	}
	mixed := slices.ContainsFunc(levels, func(level types.Column) bool {
		return level.Type.Text != levels[0].Type.Text && (!level.Type.Kind.IsInteger() || !levels[0].Type.Kind.IsInteger())
	})
	values := each(levels, func(i int, level types.Column) string {
		if mixed {
			return "CAST(" + quote.Name(level.Name) + " AS VARCHAR) AS " + hidden("level", i)
		}
		return quote.Name(level.Name) + " AS " + hidden("level", i)
	})
	// A NULL level is skipped, so a node's parent is the nearest level above it that is filled.
	above, depth := []string{"NULL"}, "1"
	var branches string
	for i := range levels {
		if i > 0 {
			branches += "\nUNION ALL "
		}
		branches += fmt.Sprintf(`SELECT %s AS child, coalesce(%s) AS parent, CAST(%s AS BIGINT) AS depth FROM "$$chains" WHERE %[1]s IS NOT NULL`, hidden("level", i), commas(above), depth)
		above, depth = append([]string{hidden("level", i)}, above...), depth+" + CAST("+hidden("level", i)+" IS NOT NULL AS INTEGER)"
	}
	return Result{parts{"source": source.SQL, "values": commas(values), "branches": branches}.fill(`
WITH "$$chains" AS MATERIALIZED (SELECT DISTINCT {values} FROM {source})
SELECT DISTINCT * FROM (
{branches})`), []string{"child"}}
}

// checkSQL finds cycles in two ways. Among nodes with one parent, each jumps to an ancestor twice as far up
// in every round. One that leaves them is dropped; and once the jumps are longer than the remaining nodes are
// many, they end on just the nodes of the cycles. That takes log n rounds however long a chain is.
// Any other cycle has a fork, a node with several parents, and is found among that node's ancestors.
const checkSQL = `
WITH RECURSIVE {rows},
"$$nodes" AS MATERIALIZED (
  SELECT {child} AS node, any_value({parent}) AS parent, count(*) > 1 AS repeated FROM "$$rows" WHERE {child} IS NOT NULL GROUP BY {child}),
"$$forks" AS MATERIALIZED (
  SELECT node FROM (SELECT DISTINCT r.{child} AS node, r.{parent} FROM "$$rows" AS r SEMI JOIN (FROM "$$nodes" WHERE repeated) AS n ON n.node = r.{child})
  GROUP BY node HAVING count(*) > 1),
"$$parents" AS MATERIALIZED (SELECT DISTINCT {parent} AS node FROM "$$rows" WHERE {parent} IS NOT NULL),
"$$branches" AS MATERIALIZED (FROM "$$nodes" SEMI JOIN "$$parents" USING (node)),
"$$jumps" AS (
  SELECT node, parent AS ancestor, CAST(1 AS BIGINT) AS reach, false AS settled FROM "$$branches" ANTI JOIN "$$forks" USING (node) WHERE parent IS NOT NULL
  UNION ALL
  SELECT a.node, b.ancestor, 2 * a.reach, a.reach >= (SELECT count(*) FROM "$$jumps")
  FROM "$$jumps" AS a JOIN "$$jumps" AS b ON b.node = a.ancestor WHERE NOT a.settled),
"$$links" AS MATERIALIZED (
  SELECT node, parent FROM "$$branches" WHERE EXISTS (FROM "$$forks")
  UNION ALL SELECT r.{child}, r.{parent} FROM "$$rows" AS r SEMI JOIN "$$forks" AS f ON f.node = r.{child}),
"$$above" AS (
  SELECT node AS fork, parent AS node FROM "$$links" SEMI JOIN (FROM "$$forks" SEMI JOIN "$$parents" USING (node)) USING (node)
  UNION SELECT a.fork, l.parent FROM "$$above" AS a JOIN "$$links" AS l USING (node)),
"$$around" AS (
  SELECT fork, node FROM "$$above" WHERE node = fork
  UNION SELECT c.fork, l.node FROM "$$around" AS c JOIN "$$links" AS l ON l.parent = c.node SEMI JOIN "$$above" AS a ON a.fork = c.fork AND a.node = l.node)
SELECT node, 'two_parents' AS problem FROM "$$forks"
UNION ALL
SELECT DISTINCT r.{child}, 'orphan' FROM "$$rows" AS r SEMI JOIN (FROM "$$parents" ANTI JOIN "$$branches" USING (node)) AS missing ON missing.node = r.{parent}
UNION ALL
SELECT node, 'cycle' FROM (SELECT ancestor AS node FROM "$$jumps" WHERE settled UNION SELECT node FROM "$$around")`

func hierarchyCheck(c *call) Result {
	return Result{c.edges().fill(checkSQL), []string{"node", "problem"}}
}
