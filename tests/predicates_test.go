package tests

import (
	"fmt"
	"slices"
	"strings"

	"pgregory.net/rapid"
)

// In a form, @ is the operand and each ? is a new constant.
var (
	comparisons = []string{
		"@ = ?", "@ <> ?", "@ < ?", "@ <= ?", "@ > ?", "@ >= ?", "? > @", "? <= @", "@ IS NULL", "@ IS NOT NULL", "@ IN (?, ?, ?)", "@ NOT IN (?, ?)",
		"@ BETWEEN ? AND ?", "@ NOT BETWEEN ? AND ?", "@ >= ? AND @ < ?", "@ > ? AND @ <= ?", "@ > ? AND @ < ? AND @ <> ?",
		"@ IS DISTINCT FROM ?", "@ IS NOT DISTINCT FROM ?", "coalesce(@, ?) = ?", "CASE WHEN @ < ? THEN true WHEN @ = ? THEN false END",
	}
	formsByType = map[string][]string{
		"BOOLEAN": {"@", "@ IS TRUE", "@ IS NOT FALSE"},
		"VARCHAR": {
			"starts_with(@, ?)", "@ LIKE ?", "@ LIKE ? || '%'", "@ LIKE ? || '_%b'", "@ NOT LIKE ? || '%'", "@ ILIKE ? || '%'",
			"@ LIKE ? || '%' ESCAPE 'z'", "@ GLOB ? || '*'", "regexp_matches(@, '^' || ?)", "contains(@, ?)", "@ COLLATE nocase = ?", "@ < ? COLLATE nocase",
		},
	}
	connectives = []string{"(%s AND %s)", "(%s OR %s)", "(NOT (%s AND %s))", "(NOT (%s OR %s))", "((%s AND %s) IS NOT TRUE)", "((%s OR %s) IS NULL)", "(%s = %s)"}
)

// predicate returns a condition on the table under an alias. No row makes it fail.
func (r randomTable) predicate(t *rapid.T, alias string, depth int) string {
	if depth > 0 && !oneIn(t, "leaf", 3) {
		return fmt.Sprintf(pick(t, "connective", connectives...), r.predicate(t, alias, depth-1), r.predicate(t, alias, depth-1))
	}
	c := pick(t, "column", r.columns...)
	operand, compared := c.operand(t, alias+"."+c.path())
	var out strings.Builder
	forms := slices.Concat(comparisons, formsByType[compared.sql])
	for _, r := range pick(t, "form", forms...) {
		switch r {
		case '@':
			out.WriteString(operand)
		case '?':
			out.WriteString(compared.constant(t))
		default:
			out.WriteRune(r)
		}
	}
	return "(" + out.String() + ")"
}

// operand returns the column, or a cast or function of it, and the kind of constant to compare that with.
func (k kind) operand(t *rapid.T, name string) (string, kind) {
	switch way := below(t, "operand", 10); {
	case way == 5 && k.casts != nil:
		to := pick(t, "type", k.casts...)
		return "CAST(" + name + " AS " + to + ")", kindOf(to)
	case way == 6 && k.casts != nil: // DuckDB chooses which side to cast.
		if to := kindOf(pick(t, "type", k.casts...)); k.mixesWith(to) {
			return name, to
		}
	case way == 7 && len(k.casts)+len(k.tryCasts) > 0:
		to := pick(t, "type", slices.Concat(k.casts, k.tryCasts)...)
		return "TRY_CAST(" + name + " AS " + to + ")", kindOf(to)
	case way == 8 && k.functions != nil:
		function, result, _ := strings.Cut(pick(t, "function", k.functions...), " -> ")
		return "(" + strings.ReplaceAll(function, "@", name) + ")", kindOf(result)
	}
	return name, k
}

func (k kind) mixesWith(other kind) bool {
	return k.sql != "BOOLEAN" && !strings.HasSuffix(k.sql, "_NS") && other.sql != "VARCHAR" && other.sql != "TIME"
}

// In a shape, {a} and {b} are predicates on those aliases, {c} is a column and {v} a constant of its type.
var queryShapes = []string{
	"FROM t a WHERE {a}",
	"SELECT a.id AS x, b.id AS y FROM t a JOIN t b ON a.{c} = b.{c} WHERE {a} AND {b}",
	"SELECT a.id AS x, b.id AS y FROM t a JOIN t b ON a.{c} < b.{c} WHERE a.{c} >= {v} AND {b}",
	"SELECT a.id AS x, b.id AS y FROM t a JOIN t b ON a.id = b.id + 1 WHERE {a} OR {b}",
	"SELECT a.id AS x, b.id AS y FROM t a LEFT JOIN t b ON a.id = b.id + 1 AND {a} AND {b}",
	"SELECT a.id AS x, b.id AS y FROM t a LEFT JOIN t b ON a.{c} = b.{c} AND a.id < b.id WHERE {a} AND {b}",
	"SELECT a.id AS x, b.id AS y FROM t a RIGHT JOIN t b ON a.id = b.id + 1 AND {b} WHERE {a}",
	"SELECT a.id AS x, b.id AS y FROM t a FULL JOIN t b ON a.id = b.id + 1 WHERE {a}",
	"SELECT a.id AS x, b.id AS y FROM t a FULL JOIN t b ON a.{c} IS NOT DISTINCT FROM b.{c} AND {b} WHERE {a}",
	"SELECT a.id AS x, b.id AS y FROM t a ASOF LEFT JOIN t b ON a.id > b.id WHERE {b}",
	"SELECT id FROM t a ANTI JOIN t b ON a.id = b.id + 1 AND {a} AND {b}",
	"WITH c AS (FROM t) SELECT id FROM c a WHERE {a} UNION ALL SELECT id FROM c b WHERE {b}",
	"WITH c AS MATERIALIZED (FROM t) SELECT a.id AS x, b.id AS y FROM c a LEFT JOIN c b ON a.id = b.id + 1 AND {b} WHERE {a}",
	"WITH c AS NOT MATERIALIZED (FROM t) SELECT id FROM c a WHERE {a} UNION ALL SELECT id FROM c",
	"WITH c AS NOT MATERIALIZED (FROM t) SELECT id FROM c a WHERE {a} EXCEPT SELECT id FROM c b WHERE {b}",
	"WITH c AS (FROM t b WHERE {b}) SELECT id, (SELECT count(*) FROM c) AS n FROM c a WHERE {a}",
	"WITH RECURSIVE r AS (SELECT id FROM t a WHERE {a} UNION SELECT b.id FROM r, t b WHERE b.id = r.id + 1 AND {b}) FROM r",
	"SELECT id FROM t a WHERE {a} AND NOT EXISTS (FROM t b WHERE b.id = a.id + 1 AND {b})",
	"SELECT id FROM t a WHERE EXISTS (FROM t b WHERE b.{c} = a.{c} AND b.id <> a.id AND ({a} OR {b}))",
	"SELECT id, (SELECT count(*) FROM t b WHERE b.id < a.id AND {b}) AS n FROM t a WHERE {a}",
	"SELECT id FROM t a WHERE a.{c} NOT IN (SELECT b.{c} FROM t b WHERE {b})",
	"SELECT id FROM t a WHERE a.{c} >= (SELECT max(b.{c}) FROM t b WHERE {b}) AND {a}",
	"SELECT a.id AS x, b.id AS y FROM t a, LATERAL (FROM t n WHERE n.id > a.id ORDER BY n.id LIMIT 1) b WHERE {b}",
	"SELECT id, n FROM (SELECT *, count(*) OVER (PARTITION BY id % 2) AS n FROM t) a WHERE {a}",
	"SELECT id, n FROM (SELECT *, sum(id) OVER (PARTITION BY t.{c}) AS n FROM t) a WHERE {a}",
	"SELECT id, lag(id) OVER (ORDER BY id) AS n FROM t a WHERE {a} QUALIFY row_number() OVER (PARTITION BY a.{c} ORDER BY id) = 1",
	"SELECT id FROM (FROM t QUALIFY row_number() OVER (PARTITION BY id % 3 ORDER BY id DESC) = 1) a WHERE {a}",
	"SELECT id FROM (FROM t b WHERE {b} ORDER BY id LIMIT 3) a WHERE {a}",
	"SELECT n FROM (SELECT a.{c} AS k, count(*) AS n FROM t a GROUP BY ROLLUP (k)) WHERE k IS NULL OR k > {v}",
	"SELECT id FROM (FROM t b WHERE {b} UNION ALL FROM t) a WHERE {a}",
}

// runTimeShapes are for the rules of prune.Refine, and for the cases in which they must hold back. Besides the above,
// {order} is a direction, {n} and {m} are small numbers, {op} is a comparison and {join} a kind of join.
var runTimeShapes = []string{
	"SELECT id FROM t a ORDER BY a.{c} {order}, id LIMIT {n}",
	"SELECT id FROM t a ORDER BY a.{c} {order}, id DESC LIMIT {n} OFFSET {m}",
	"SELECT id FROM t a WHERE {a} ORDER BY a.{c} {order}, id LIMIT {n}",
	"SELECT id FROM t a WHERE {a} ORDER BY 1 {order} LIMIT {n} OFFSET {m}",
	"SELECT id FROM (FROM t a ORDER BY {c} {order}, id LIMIT {n}) b WHERE {b}",
	"SELECT -id AS id FROM t ORDER BY id {order} LIMIT {n}",
	"SELECT x FROM (SELECT id AS x, a.{c} AS id FROM t a ORDER BY id {order}, x LIMIT {n})",
	"SELECT id FROM (SELECT * REPLACE (-id AS id) FROM t ORDER BY id {order} LIMIT {n})",
	"SELECT count(*) AS n FROM (FROM t LIMIT {n} OFFSET {m})",
	"SELECT count(*) AS n FROM (FROM t a WHERE {a} LIMIT {n})",
	"SELECT count(*) AS n FROM (SELECT DISTINCT id // 4 FROM t LIMIT {n})",
	"SELECT count(*) AS n FROM (SELECT unnest(range(id // 8)) FROM t LIMIT {n})",
	"SELECT count(*) AS n FROM (FROM t LIMIT 50%)",
	"SELECT sum(id) AS n FROM t LIMIT {n}",
	"SELECT id, count(*) OVER () AS n FROM t ORDER BY id {order} LIMIT {n}",
	"SELECT id FROM t a WHERE a.{c} {op} (SELECT max(b.{c}) FROM t b WHERE {b})",
	"SELECT id FROM t a WHERE (SELECT min(b.{c}) FROM t b WHERE id > {n}) {op} a.{c} AND {a}",
	"SELECT id FROM t a WHERE a.{c} BETWEEN (SELECT min(b.{c}) FROM t b WHERE {b}) AND (SELECT max(b.{c}) FROM t b WHERE id < {n})",
	"SELECT id FROM t a WHERE id {op} (SELECT max(id) - min(id) FROM t b WHERE {b}) - {m}",
	"SELECT id FROM t a WHERE a.{c} IN (SELECT b.{c} FROM t b WHERE {b})",
	"SELECT id FROM t a WHERE a.{c} IN (SELECT b.{c} FROM t b WHERE id = {m}) OR {a}",
	"SELECT id FROM t a WHERE id IN (SELECT b.id + 4 FROM t b WHERE {b} AND b.id < a.id)",
	"SELECT id FROM t a WHERE id {op} ALL (SELECT b.id FROM t b WHERE {b})",
	"WITH t AS (SELECT 9 AS id) SELECT id FROM main.t a WHERE id IN (FROM t)",
	"SELECT a.id AS x, b.id AS y FROM t a {join} t b ON a.{c} = b.{c} AND {b}",
	"SELECT a.id AS x, b.id AS y FROM t a {join} t b ON b.{c} = a.{c} AND {a} WHERE {b}",
	"SELECT a.id AS x, b.id AS y FROM t a {join} t b USING (id) WHERE {b}",
	"SELECT a.id AS x, b.id AS y FROM t a, t b WHERE a.{c} = b.{c} AND b.id = {m}",
	"SELECT a.id AS x, b.id AS y, c.id AS z FROM t a {join} t b ON a.id = b.id AND {b} JOIN t c ON c.{c} = b.{c} WHERE c.id < {n}",
	"SELECT a.id AS x, b.id AS y, c.id AS z FROM t a JOIN t b ON a.id = b.id AND {b} {join} t c ON c.id = a.id WHERE {a}",
	"SELECT id FROM t a SEMI JOIN t b ON a.{c} = b.{c} AND {b} WHERE {a}",
	"SELECT id FROM t a ANTI JOIN t b ON a.{c} = b.{c} AND {b} WHERE {a}",
	"SELECT a.id AS x, b.id AS y FROM t a ASOF JOIN t b ON a.id > b.id WHERE {b}",
}

// queryOf returns a query on the table t that has one of some shapes.
func (r randomTable) queryOf(t *rapid.T, shapes []string) string {
	c := pick(t, "column", r.columns...)
	shape := strings.NewReplacer(
		"{a}", r.predicate(t, "a", pick(t, "depth", 0, 0, 1)), "{b}", r.predicate(t, "b", pick(t, "depth", 0, 0, 1)), "{c}", c.path(), "{v}", c.constant(t),
	).Replace(pick(t, "query", shapes...))
	for _, choice := range [][]string{
		{"{order}", "", "DESC", "NULLS FIRST", "DESC NULLS FIRST"}, {"{n}", "1", "2", "3", "5"}, {"{m}", "0", "1", "4"},
		{"{op}", "=", "<", "<=", ">", ">="}, {"{join}", "JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"},
	} {
		if strings.Contains(shape, choice[0]) {
			shape = strings.ReplaceAll(shape, choice[0], pick(t, choice[0], choice[1:]...))
		}
	}
	return shape
}

// formula returns a condition on a function of a column, which only evaluating it for each file can prune by.
func (r randomTable) formula(t *rapid.T) string {
	c, functions := pick(t, "column", r.columns...), []string{"hash(@::VARCHAR) % 3", "concat(@::VARCHAR, '!')"}
	if c.sql == "DATE" || strings.HasPrefix(c.sql, "TIMESTAMP") && c.sql != "TIMESTAMPTZ_NS" {
		functions = append(functions, "month(@)", "day(@)", "hour(@)", "dayofweek(@)", "year(@) + month(@)", "extract(minute FROM @)",
			"strftime(@, '%Y-%m')", "strftime(@, '%d')", "strftime(@, '%H')", "@::DATE::VARCHAR")
	}
	function := pick(t, "function", functions...)
	left, right := strings.ReplaceAll(function, "@", "a."+c.path()), strings.ReplaceAll(function, "@", "TRY_CAST("+c.constant(t)+" AS "+c.sql+")")
	return "(" + left + pick(t, "comparison", " = ", " < ", " IS DISTINCT FROM ") + right + ")"
}

// extremes returns a query of one text column for the least or greatest value of a column.
func (r randomTable) extremes(t *rapid.T) string {
	c, where := pick(t, "column", r.columns...), ""
	if oneIn(t, "filtered", 3) {
		where = " WHERE " + r.predicate(t, "a", 0)
	}
	items := pick(t, "items", "min(@)", "max(@)", "min(@), ' to ', max(@), ' and ', max(id)", "count(*), ' up to ', max(@)")
	value := "(a." + c.path() + ")::VARCHAR"
	if c.sql == "FLOAT" || c.sql == "DOUBLE" { // Either zero may be the extreme.
		value = "(a." + c.path() + ") + 0"
	}
	return "SELECT concat('is ', " + strings.ReplaceAll(items, "(@)", value) + ") FROM t a" + where
}

// count returns a query of one text column that counts the rows of t, perhaps under a condition and in groups.
func (r randomTable) count(t *rapid.T) string {
	c, where := pick(t, "column", r.columns...), ""
	if oneIn(t, "filtered", 2) {
		where = " WHERE " + r.predicate(t, "a", 0)
	}
	keys := []string{"@"}
	switch {
	case oneIn(t, "whole", 3) || c.sql == "FLOAT" || c.sql == "DOUBLE": // Either zero may name its group.
		return "SELECT count(*)::VARCHAR FROM t a" + where
	case c.sql == "DATE" || strings.HasPrefix(c.sql, "TIMESTAMP") && c.sql != "TIMESTAMPTZ_NS":
		keys = append(keys, "year(@)", "month(@)", "@::DATE", "date_trunc('month', @)", "date_trunc('hour', @)", "extract(day FROM @)")
	}
	key := strings.ReplaceAll(pick(t, "key", keys...), "@", "a."+c.path())
	return fmt.Sprintf("SELECT concat(count(*), ' of ', (%s)::VARCHAR) FROM t a%s GROUP BY %[1]s", key, where)
}
