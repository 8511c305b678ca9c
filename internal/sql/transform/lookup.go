package transform

import (
	"fmt"
	"strconv"

	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/sql/mergerule"
	"github.com/flightlake/flightlake/internal/sql/syntax"
)

// manyVersions is where a hash join, which tries every version of a key, gives way to a sort.
const manyVersions = 64

// lookup picks, for each row s of a source, the first row l of a table that meets a condition.
// The form of the condition decides how.
func lookup(c *call) Result {
	source, table := c.relations[0], c.relations[1]
	condition := c.text("condition")
	if condition == "" {
		condition = all(each(c.keys([]*Relation{table, {Columns: source.Columns}}), func(_ int, key string) string {
			return "s." + quote.Name(c.column("keys", key, source).Name) + " = l." + quote.Name(c.column("keys", key, table).Name)
		}))
	}
	var order []syntax.Ordering
	if text := commas(c.list("order_by")); text != "" {
		var err error
		if order, err = c.env.Ordering(text); err != nil {
			c.fail(fmt.Errorf("order_by: %w", err))
		}
	}
	whole, outputs := c.expression("condition", condition), c.outputs()
	if c.err != nil {
		return Result{}
	}
	p := parts{
		"source": source.SQL, "table": table.SQL, "condition": whole.SQL, "order": orderBy(order), "many": strconv.Itoa(manyVersions),
		"picked":  commas(each(outputs, func(i int, o pair) string { return "l." + quote.Name(o.name) + " AS " + hidden("out", i) })),
		"outputs": commas(each(outputs, func(i int, o pair) string { return "v." + hidden("out", i) + " AS " + quote.Name(o.value) })),
	}
	p["found"] = commas(each(outputs, func(i int, o pair) string { return hidden("out", i) + ": l." + quote.Name(o.name) }))
	p["unpacked"] = commas(each(outputs, func(i int, o pair) string { return `"$$found".` + hidden("out", i) + " AS " + quote.Name(o.value) }))
	result := Result{Keys: source.Keys}
	if c.options["condition"] != nil {
		result.Keys = c.passedKeys(source)
	}
	if _, err := c.env.Columns(p.fill("SELECT 1 FROM {source} AS s, {table} AS l WHERE ({condition}) {order}")); err != nil { // In this form an error is about the user's own SQL.
		c.fail(err)
		return Result{}
	}
	switch m := c.analyze(whole, order); {
	case m == nil:
		result.Query = p.search(source.SQL)
	case m.since == nil:
		result.Query = m.byEquality(p)
	default:
		result.Query = m.asOf(p, outputs)
	}
	return result
}

// search is right for any condition, but tries every pair that meets it. Unlike a LATERAL join, it lets filters through to the source.
func (p parts) search(source string) string {
	p["searched"] = source
	return p.fill(`
SELECT * EXCLUDE ("$$row", "$$found"), {unpacked} FROM (
  SELECT s.*, first({{found}} {order}) AS "$$found"
  FROM (SELECT *, uuid() AS "$$row" FROM {searched}) AS s LEFT JOIN {table} AS l ON ({condition}) GROUP BY ALL)`)
}

// outputs pair the table's columns with their names in the result.
func (c *call) outputs() (outputs []pair) {
	source, table := c.relations[0], c.relations[1]
	if value := c.options["outputs"]; value == nil {
		for _, name := range table.names() {
			if !source.has(name) {
				outputs = append(outputs, pair{name: name, value: name})
			}
		}
	} else if value[0] == '{' {
		outputs = c.pairs("outputs")
	} else {
		for _, name := range c.list("outputs") {
			outputs = append(outputs, pair{name: name, value: name})
		}
	}
	if outputs == nil {
		c.failf("there is no column to add; name some in outputs")
	}
	taken := source.names()
	for i, output := range outputs {
		outputs[i].name = c.column("outputs", output.name, table).Name
		if lists(taken, output.value) || output.null || output.value == "" {
			c.failf("outputs: %s needs a name that the result does not have yet, as in {%[1]s: 'found_%[1]s'}", output.name)
		}
		taken = append(taken, output.value)
	}
	return outputs
}

func orderBy(order []syntax.Ordering) string {
	if len(order) == 0 {
		return ""
	}
	return "ORDER BY " + commas(each(order, func(_ int, o syntax.Ordering) string {
		return "(" + o.SQL + ")" + map[bool]string{true: " DESC"}[o.Descending] + map[bool]string{true: " NULLS FIRST", false: " NULLS LAST"}[o.NullsFirst]
	}))
}

// addKeys gives the parts that say which rows v of the table belong to a row s.
func (m *match) addKeys(p parts) {
	p["keys"] = commas(each(m.keys, func(i int, _ link) string { return hidden("key", i) }))
	p["key values"] = commas(each(m.keys, func(i int, k link) string { return k.table + " AS " + hidden("key", i) }))
	p["filter"] = all(m.filters)
	for _, alias := range []string{"v", "k"} {
		p["same as "+alias] = all(each(m.keys, func(i int, k link) string { return k.source + " " + k.operator + " " + alias + "." + hidden("key", i) }))
	}
}

// byEquality picks each key's row first, so that the join is a plain one.
func (m *match) byEquality(p parts) string {
	m.addKeys(p)
	return p.fill(`
SELECT s.*, {outputs} FROM {source} AS s LEFT JOIN (
  SELECT {key values}, {picked} FROM {table} AS l WHERE {filter} QUALIFY row_number() OVER (PARTITION BY {keys} {order}) = 1
) AS v ON {same as v}`)
}

// asOf finds the version that began last. Each then serves until the next begins, so a key with few
// takes a hash join, and one with many an ASOF JOIN. That is right unless a version ends before an
// earlier one does, and such keys are searched. A way that no key takes reads nothing of the source.
func (m *match) asOf(p parts, outputs []pair) string {
	m.addKeys(p)
	// The window runs towards the version that wins, and by ties to the end that reaches furthest.
	order := []syntax.Ordering{{Expression: syntax.Expression{SQL: m.since.table}, Descending: m.since.operator[0] == '<'}}
	for _, o := range m.ties {
		o.Descending, o.NullsFirst = !o.Descending, !o.NullsFirst
		order = append(order, o)
	}
	p["until"], p["nested"], p["within"], p["checked outputs"] = "", "false", "true", p["outputs"]
	if u := m.until; u != nil {
		ascending := u.operator[0] == '<'
		order = append(order, syntax.Ordering{Expression: syntax.Expression{SQL: u.table}, Descending: !ascending, NullsFirst: !u.open})
		p["until"] = ", " + u.table + ` AS "$$until"`
		p["nested"] = fmt.Sprintf(`lead(%s) OVER w %s %[1]s`, u.table, u.operator[:1])
		p["within"] = "(" + u.source + " " + u.operator + ` v."$$until")`
		if u.open {
			p["nested"] += fmt.Sprintf(" OR %s IS NULL AND lead(%[1]s) OVER w IS NOT NULL", u.table)
			p["within"] += " IS NOT FALSE"
		} else {
			m.filters = append(m.filters, u.table+" IS NOT NULL")
		}
		p["checked outputs"] = commas(each(outputs, func(i int, o pair) string {
			return "CASE WHEN " + p["within"] + " THEN v." + hidden("out", i) + " END AS " + quote.Name(o.value)
		}))
	}
	// A table is named in each place: through a CTE that is read twice, no filter would prune it.
	p["window"], p["rows"] = orderBy(order), ""
	if !m.source.Stored {
		p["rows"], p["source"] = m.source.shared(`"$$rows"`, "FROM "+m.source.SQL)+",", `"$$rows"`
	}
	p["lookup"] = m.table.shared(`"$$lookup"`, "FROM "+m.table.SQL)
	p["table"], p["filter"] = `"$$lookup"`, all(m.filters, []string{m.since.table + " IS NOT NULL"})
	p["instant"], p["since"], p["begun"], p["not begun"] = m.since.source, m.since.table, m.since.operator, negated[m.since.operator]
	search := ""
	if m.until != nil {
		p["lookup"] += ","
		search = "\nUNION ALL\n" + p.search(p.fill(`(FROM {source} AS s SEMI JOIN (FROM "$$special" WHERE "$$nested") AS k ON {same as k})`))
	} else {
		p["lookup"], p["table"] = "", m.table.SQL
	}
	p["roughly"] = roughly(p["instant"], p["not begun"], `v."$$next"`, m.since.of)
	p["same keys"] = all(each(m.keys, func(i int, _ link) string {
		return mergerule.SameKey("v."+hidden("key", i), "k."+hidden("key", i), true)
	}))
	return p.fill(`
WITH {rows} {lookup}
"$$versions" AS MATERIALIZED (
  SELECT {key values}, {picked}, {since} AS "$$since"{until}, lead({since}) OVER w AS "$$next", row_number() OVER w = {many} AS "$$many", {nested} AS "$$nested"
  FROM {table} AS l WHERE {filter} WINDOW w AS (PARTITION BY {keys} {window})),
"$$special" AS MATERIALIZED (SELECT {keys}, bool_or("$$nested") IS TRUE AS "$$nested" FROM "$$versions" WHERE "$$many" OR "$$nested" GROUP BY {keys})
SELECT s.*, {outputs} FROM {source} AS s LEFT JOIN (FROM "$$versions" AS v ANTI JOIN "$$special" AS k ON {same keys}) AS v
ON {same as v} AND {instant} {begun} v."$$since" AND {roughly} AND ({instant} {not begun} v."$$next") IS NOT FALSE AND {within}
ANTI JOIN "$$special" AS k ON {same as k}
UNION ALL
SELECT s.*, {checked outputs} FROM (FROM {source} AS s SEMI JOIN (FROM "$$special" WHERE NOT "$$nested") AS k ON {same as k}) AS s
ASOF LEFT JOIN (FROM "$$versions" AS v SEMI JOIN "$$special" AS k ON {same keys} WHERE "$$next" IS DISTINCT FROM "$$since") AS v
ON {same as v} AND {instant} {begun} v."$$since"`) + search
}
