package transform

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/sql/mergerule"
)

// timeline is one side of a temporal join.
type timeline struct {
	*Relation
	keys       []types.Column
	start, end types.Column
}

func temporalJoin(c *call) Result {
	left, right := c.relations[0], c.relations[1]
	period := func(option, usual string) (ofLeft, ofRight string) {
		ofLeft = cmp.Or(c.text(option), left.recorded(option, usual))
		switch {
		case c.text(option) != "" && right.has(ofLeft):
			ofRight = ofLeft
		case c.text(option) == "" && right.has(usual):
			ofRight = right.recorded(option, usual)
		default:
			ofRight = right.recorded(option, ofLeft)
		}
		return ofLeft, cmp.Or(c.text("right_"+option), ofRight)
	}
	start, rightStart := period("start_column", mergerule.StartColumn)
	end, rightEnd := period("end_column", mergerule.EndColumn)
	sharing, rightKeys := c.relations, c.list("right_keys")
	if rightKeys != nil {
		sharing = sharing[:1]
	}
	keys := c.keys(sharing, start, end, rightStart, rightEnd)
	if rightKeys == nil {
		rightKeys = keys
	} else if len(rightKeys) != len(keys) {
		c.failf("keys has %d columns, and right_keys %d", len(keys), len(rightKeys))
	}
	kind := strings.ToLower(cmp.Or(c.text("kind"), "inner"))
	if !slices.Contains([]string{"inner", "left", "full"}, kind) {
		c.failf("kind is %q, and must be inner, left or full", kind)
	}
	a, b := c.timeline(left, keys, start, end), c.timeline(right, rightKeys, rightStart, rightEnd)
	if c.err != nil {
		return Result{}
	}
	before := precedes(a.start.Type, a.end.Type, b.start.Type, b.end.Type)
	p := parts{
		"keys": commas(each(keys, func(i int, _ string) string { return hidden("key", i) })),
		"a":    a.periods(`"$$a"`, "a", before), "b": b.periods(`"$$b"`, "b", before), "outputs": c.temporalOutputs(a, b),
	}
	for _, pair := range []string{"a b", "a m", "b m", "r m", "r n", "x y"} {
		one, other, _ := strings.Cut(pair, " ")
		p[one+" = "+other] = all(each(keys, func(i int, _ string) string {
			return mergerule.SameKey(one+"."+hidden("key", i), other+"."+hidden("key", i), !a.keys[i].NotNull && !b.keys[i].NotNull)
		}))
	}
	p["overlap"] = before(`a."$$start"`, `b."$$end"`) + " AND " + before(`b."$$start"`, `a."$$end"`)
	p["left"], p["right"], p["join"] = `"$$a"`, `"$$b"`, "JOIN"
	if kind != "inner" {
		p["right"], p["join"] = p.withGaps(`"$$b"`), "LEFT JOIN"
	}
	if kind == "full" {
		p["left"], p["join"] = p.withGaps(`"$$a"`), "FULL JOIN"
	}
	p["spread a"], p["spread b"] = p.spread(`"$$left"`), p.spread(`"$$right"`)
	return Result{p.fill(temporalSQL), keys}
}

// temporalSQL joins the periods that overlap. A hash join tries every pair of a key's periods, so a
// key of which a sample shows many on both sides has its time cut into stretches, with a few starts in
// each. A period goes to each stretch that it touches, and a pair counts in the one where its overlap begins.
// An outer join first fills the other side's gaps with empty periods.
const temporalSQL = `
WITH {a}, {b},
"$$left" AS NOT MATERIALIZED (FROM {left}),
"$$right" AS NOT MATERIALIZED (FROM {right}),
"$$busy" AS MATERIALIZED (
  FROM (SELECT {keys} FROM "$$b" WHERE hash("$$start", {keys}) % 32 = 0 GROUP BY {keys} HAVING count(*) > 4) AS m SEMI JOIN "$$a" AS a ON {a = m}),
"$$marks" AS MATERIALIZED (
  SELECT {keys}, "$$start", row_number() OVER w AS stretch, max("$$start") OVER (PARTITION BY {keys}) AS last FROM (
    SELECT DISTINCT {keys}, "$$start" FROM (SELECT {keys}, "$$start" FROM "$$a" UNION ALL SELECT {keys}, "$$start" FROM "$$b") AS r
    SEMI JOIN "$$busy" AS m ON {r = m} WHERE "$$start" IS NOT NULL AND hash("$$start") % 16 = 0)
  WINDOW w AS (PARTITION BY {keys} ORDER BY "$$start"))
SELECT {outputs}
FROM (FROM "$$left" AS a ANTI JOIN "$$busy" AS m ON {a = m}) AS a {join} (FROM "$$right" AS b ANTI JOIN "$$busy" AS m ON {b = m}) AS b
ON {a = b} AND {overlap}
WHERE a."$$real" OR b."$$real"
UNION ALL
SELECT {outputs} FROM ({spread a}) AS a JOIN ({spread b}) AS b
ON {a = b} AND a.stretch = b.stretch AND {overlap}
WHERE (a."$$real" OR b."$$real") AND a.stretch = greatest(a.first, b.first)`

// precedes returns the test that a start comes before an end, either of which is open if NULL. Where the type
// has extremes to stand for those, it is a plain comparison, which a hash join makes within its table.
func precedes(bounds ...types.SQL) func(start, end string) string {
	least, greatest := extremes(bounds[0])
	if least == "" || slices.ContainsFunc(bounds, func(t types.SQL) bool { return t.Text != bounds[0].Text }) {
		return func(start, end string) string { return "(" + start + " < " + end + ") IS NOT FALSE" }
	}
	return func(start, end string) string {
		return "coalesce(" + start + ", " + least + ") < coalesce(" + end + ", " + greatest + ")"
	}
}

// spread gives each period of a busy key once for each stretch that it touches.
func (p parts) spread(periods string) string {
	return p.fill(`
SELECT r.*, coalesce(m.stretch, 0) AS first, unnest(generate_series(coalesce(m.stretch, 0), coalesce(n.stretch, 0))) AS stretch
FROM (
  SELECT r.*, coalesce(r."$$end", n.last) AS "$$reach" FROM ` + periods + ` AS r SEMI JOIN "$$busy" AS m ON {r = m}
  LEFT JOIN (SELECT DISTINCT {keys}, last FROM "$$marks") AS n ON {r = n}) AS r
ASOF LEFT JOIN "$$marks" AS m ON {r = m} AND r."$$start" >= m."$$start"
ASOF LEFT JOIN "$$marks" AS n ON {r = n} AND r."$$reach" >= n."$$start"`)
}

// withGaps adds, for each key, the periods that none of its own covers.
func (p parts) withGaps(periods string) string {
	return p.fill(`
(FROM ` + periods + ` UNION ALL BY NAME
SELECT {keys}, unnest(list_filter([
  CASE WHEN "$$first" AND "$$start" IS NOT NULL OR NOT "$$was_open" AND "$$covered" < "$$start" THEN {"$$start": "$$covered", "$$end": "$$start"} END,
  CASE WHEN "$$last" AND "$$was_open" IS NOT TRUE AND "$$end" IS NOT NULL THEN {"$$start": greatest("$$covered", "$$end"), "$$end": NULL} END
], lambda gap: gap IS NOT NULL), max_depth := 2)
FROM (
  SELECT {keys}, "$$start", "$$end", row_number() OVER w = 1 AS "$$first", lead(true) OVER w IS NULL AS "$$last",
    max("$$end") OVER earlier AS "$$covered", bool_or("$$end" IS NULL) OVER earlier AS "$$was_open"
  FROM ` + periods + `
  WINDOW w AS (PARTITION BY {keys} ORDER BY "$$start" NULLS FIRST, "$$end"), earlier AS (w ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)))`)
}

func (c *call) timeline(r *Relation, keys []string, start, end string) timeline {
	t := timeline{Relation: r, start: c.column("start_column", start, r), end: c.column("end_column", end, r)}
	for _, key := range keys {
		t.keys = append(t.keys, c.column("keys", key, r))
	}
	if names := types.Names(t.keys); t.start.Name == t.end.Name || lists(names, start) || lists(names, end) {
		c.failf("keys, start_column and end_column must be different columns")
	}
	return t
}

// others are the columns that say neither whose a period is nor when.
func (t timeline) others() []string {
	used := append(types.Names(t.keys), t.start.Name, t.end.Name)
	return slices.DeleteFunc(t.names(), func(name string) bool { return lists(used, name) })
}

// periods defines the side's rows under hidden names, less those that last no time.
func (t timeline) periods(name, prefix string, before func(start, end string) string) string {
	items := commas(
		each(t.keys, func(i int, key types.Column) string { return quote.Name(key.Name) + " AS " + hidden("key", i) }),
		each(t.others(), func(i int, other string) string { return quote.Name(other) + " AS " + hidden(prefix, i) }))
	return t.shared(name, parts{"items": items, "start": quote.Name(t.start.Name), "end": quote.Name(t.end.Name), "rows": t.SQL}.
		fill(`SELECT {items}, {start} AS "$$start", {end} AS "$$end", true AS "$$real" FROM {rows}`)+" WHERE "+before(quote.Name(t.start.Name), quote.Name(t.end.Name)))
}

func (c *call) temporalOutputs(a, b timeline) string {
	isFull := strings.EqualFold(c.text("kind"), "full")
	items := each(a.keys, func(i int, key types.Column) string {
		if isFull {
			return "coalesce(a." + hidden("key", i) + ", b." + hidden("key", i) + ") AS " + quote.Name(key.Name)
		}
		return "a." + hidden("key", i) + " AS " + quote.Name(key.Name)
	})
	items = append(items, `greatest(a."$$start", b."$$start") AS `+quote.Name(a.start.Name), `least(a."$$end", b."$$end") AS `+quote.Name(a.end.Name))
	for i, name := range a.others() {
		items = append(items, "a."+hidden("a", i)+" AS "+quote.Name(name))
	}
	taken := a.names()
	for i, name := range b.others() {
		for original := name; lists(taken, name) || name != original && b.has(name); {
			name += "_right"
		}
		items, taken = append(items, "b."+hidden("b", i)+" AS "+quote.Name(name)), append(taken, name)
	}
	return commas(items)
}

// extremes returns a type's least and greatest value, or "" if it is none in which time is usually told.
func extremes(t types.SQL) (least, greatest string) {
	switch bits := map[types.Kind]int{types.Integer: 31, types.BigInt: 63}[t.Kind]; {
	case bits > 0:
		return types.Cast(fmt.Sprintf("'-%d'", uint64(1)<<bits), t), types.Cast(fmt.Sprint(uint64(1)<<bits-1), t)
	case t.Kind == types.Date || t.Kind == types.Timestamp || t.Kind == types.TimestampTZ:
		return types.Cast("'-infinity'", t), types.Cast("'infinity'", t)
	}
	return "", ""
}

// roughly follows from a comparison with a bound that is open if NULL. Being a plain one, it is
// tested within a hash join's table, and spares most pairs the exact test.
func roughly(value, operator, bound string, t types.SQL) string {
	least, greatest := extremes(t)
	switch {
	case least == "":
		return "true"
	case operator[0] == '<':
		return value + " <= coalesce(" + bound + ", " + greatest + ")"
	}
	return value + " >= coalesce(" + bound + ", " + least + ")"
}
