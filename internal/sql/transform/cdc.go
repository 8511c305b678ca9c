package transform

import (
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/sql/mergerule"
	"github.com/flightlake/flightlake/internal/sql/syntax"
)

func cdc(c *call) Result {
	source := c.relations[0]
	if !source.has(mergerule.ChangeTypeColumn) {
		c.failf("%s has no column %s; compare makes one", source.Name, mergerule.ChangeTypeColumn)
	}
	is := func(letter string) string {
		return "a." + mergerule.ChangeTypeColumn + " IN ('" + letter + "', '" + strings.ToLower(letter) + "')"
	}
	var replaced, added, kept []string
	remapped := ""
	for _, entry := range c.pairs("remap") {
		switch from := strings.ToUpper(entry.name); {
		case !slices.Contains([]string{"I", "U", "B", "D"}, from):
			c.failf("remap: %s is none of I, U, B and D", entry.name)
		case entry.null:
			kept = append(kept, "("+is(from)+") IS NOT TRUE")
		default:
			remapped += " WHEN " + is(from) + " THEN " + quote.Text(entry.value)
		}
	}
	if remapped != "" {
		replaced = append(replaced, "CASE"+remapped+" ELSE a."+mergerule.ChangeTypeColumn+" END AS "+mergerule.ChangeTypeColumn)
	}
	seesBefore := false
	for _, entry := range c.pairs("compute") {
		e := c.expression("compute "+entry.name, entry.value)
		seesBefore = seesBefore || slices.ContainsFunc(e.Names, func(name syntax.Name) bool {
			return strings.EqualFold(name[0], "b") && (len(name) > 1 || !source.has("b"))
		})
		switch column, exists := source.find(entry.name); {
		case !exists:
			added = append(added, "("+e.SQL+") AS "+quote.Name(entry.name))
		case remapped != "" && strings.EqualFold(entry.name, mergerule.ChangeTypeColumn):
			c.failf("remap and compute both set %s", column.Name)
		default:
			replaced = append(replaced, "("+e.SQL+") AS "+quote.Name(column.Name))
		}
	}
	row := "a.*"
	if replaced != nil {
		row += " REPLACE (" + commas(replaced) + ")"
	}
	p := parts{"items": commas([]string{row}, added), "source": source.SQL, "kept": all(kept)}
	if !seesBefore {
		return Result{p.fill("SELECT {items} FROM {source} AS a WHERE {kept}"), c.passedKeys(source)}
	}
	keys := c.keys(c.relations)
	var pairing []string
	for _, key := range keys {
		pairing = append(pairing, c.column("keys", key, source).Name)
	}
	if order := c.text("order_column"); order != "" {
		pairing = append(pairing, c.column("order_column", order, source).Name)
	}
	p["changes"], p["is B"] = source.shared(`"$$changes"`, "FROM "+source.SQL), is("B")
	p["same"] = all(each(pairing, func(_ int, name string) string {
		return mergerule.SameKey("a."+quote.Name(name), "b."+quote.Name(name), true)
	}))
	p["is U"], p["checked"] = is("U"), "true"
	if c.flag("check_keys", true) {
		p["checked"] = "NOT EXISTS (" + repeats(`"$$changes" AS a WHERE `+is("B"), pairing, source.Name, "before images; if the key changes more than once, set order_column") + ")"
	}
	return Result{p.fill(`
WITH {changes}
SELECT {items}
FROM "$$changes" AS a LEFT JOIN (SELECT *, true AS "$$of_update" FROM "$$changes" AS a WHERE {is B} AND {checked}) AS b ON {same} AND ({is U}) = b."$$of_update"
WHERE {kept}`), keys}
}
