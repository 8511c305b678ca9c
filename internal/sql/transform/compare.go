package transform

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/sql/mergerule"
)

const (
	deletes = `"$$deletes"`
	live    = `"$$live"`
)

// comparison pairs the rows s of a source with the live rows t of a target.
type comparison struct {
	*call
	source, target *Relation
	keys           []string
}

func compare(c *call) Result {
	m := &comparison{call: c, source: c.relations[0], target: c.relations[1]}
	inOrder := []*Relation{m.target, m.source}
	if m.source.Derived {
		slices.Reverse(inOrder)
	}
	m.keys = c.keys(inOrder, c.text("order_column"), c.text("end_column"))
	join, images := "LEFT", "(VALUES (false))"
	if c.flag("detect_deletes", false) {
		join = "FULL"
	}
	if c.flag("before_image", true) {
		images = "(VALUES (true), (false))"
	}
	paired, outputs := m.columns()
	p := parts{
		"events": m.events(), "states": m.states(), "join": join, "same": m.sameKeys(m.source, m.target), "images": images, "paired": commas(paired), "outputs": commas(outputs),
		"classify": mergerule.Classify("s."+deletes, "t."+live, m.changed()), "type": mergerule.ChangeTypeColumn,
	}
	const pairs = `SELECT {paired}, CASE {classify} END AS "$$kind" FROM "$$events" AS s {join} JOIN "$$states" AS t ON {same} WHERE "$$kind" IS NOT NULL`
	with, changes := `"$$events" AS ({events}), "$$states" AS ({states})`, "("+pairs+")"
	if c.flag("check_keys", true) {
		// A repeated key does no harm unless it yields a change, and those are as a rule few.
		with = m.source.shared(`"$$events"`, "{events}") + ",\n" + m.target.shared(`"$$states"`, "{states}") + `,
"$$changes" AS MATERIALIZED (` + pairs + ")"
		changes = `(FROM "$$changes" WHERE NOT EXISTS ({source repeats}) AND NOT EXISTS ({target repeats}))`
		p["source repeats"] = repeats(`(FROM "$$events" AS s SEMI JOIN "$$changes" AS t ON `+m.sameKeys(m.source)+")", m.keys, m.source.Name, "rows")
		p["target repeats"] = repeats(`(FROM "$$states" AS s SEMI JOIN "$$changes" AS t ON `+m.sameKeys(m.target)+")", m.keys, m.target.Name,
			"live rows; if it keeps versions, set order_column or end_column")
	}
	return Result{p.fill("WITH " + with + `
SELECT {outputs}, CASE WHEN "$$old" THEN 'B' ELSE "$$kind" END AS {type}
FROM ` + changes + `, {images} AS images("$$old") WHERE "$$kind" = 'U' OR NOT "$$old"`), m.keys}
}

// repeats returns a query that fails if two rows have one key, and else has no rows.
func repeats(rows string, keys []string, name, what string) string {
	message := mergerule.DuckDB.Message(name+" has the key ", mergerule.DuckDB.KeyText(keys), " in ", "count(*)", " "+what)
	return "SELECT 1 FROM " + rows + " GROUP BY " + quote.Names(keys) + " HAVING CASE WHEN count(*) > 1 THEN error(" + message + ") END"
}

// events are the source's rows. If those are changes themselves, each deletes or upserts as it would in APPLY.
func (m *comparison) events() string {
	var converted []string
	for _, key := range m.keys { // As APPLY would store them.
		given, stored := m.column("keys", key, m.source), m.column("keys", key, m.target)
		if given.Type.Text != stored.Type.Text && (!given.Type.Kind.IsInteger() || !stored.Type.Kind.IsInteger()) {
			converted = append(converted, types.Cast(quote.Name(given.Name), stored.Type)+" AS "+quote.Name(given.Name))
		}
	}
	row := "*"
	if converted != nil {
		row += " REPLACE (" + commas(converted) + ")"
	}
	if !m.source.has(mergerule.ChangeTypeColumn) {
		return "SELECT " + row + ", false AS " + deletes + " FROM " + m.source.SQL
	}
	operation := "CAST(" + mergerule.ChangeTypeColumn + " AS VARCHAR)"
	unknown := mergerule.DuckDB.Message(mergerule.ChangeTypeColumn+" is ", operation, " for the key ", mergerule.DuckDB.KeyText(m.keys), "; it must be "+mergerule.Operations)
	return "FROM (SELECT " + row + ", " + mergerule.Deletes(operation, "error("+unknown+")") + " AS " + deletes + " FROM " + m.source.SQL + ") WHERE " + deletes + " IS NOT NULL"
}

// states are the target's live rows. A table that APPLY keeps as SCD2 or HISTORY is known by its columns.
func (m *comparison) states() string {
	ownColumn := func(option, usual string) string {
		if name := m.text(option); name != "" || !m.target.has(usual) || m.source.has(usual) {
			return name
		}
		return usual
	}
	rows, order := m.target.SQL, m.text("order_column")
	if name := ownColumn("end_column", m.target.recorded("end_column", mergerule.EndColumn)); name != "" {
		end := m.column("end_column", name, m.target)
		openEnd := cmp.Or(mergerule.ValueText(m.options["open_end"]), m.target.openEnd(end.Name))
		open := mergerule.DuckDB.IsOpen(quote.Name(end.Name), end.Type, openEnd)
		if kind := end.Type.Kind; openEnd == "" && (kind == types.Date || kind == types.Timestamp || kind == types.TimestampTZ) {
			open += " OR " + quote.Name(end.Name) + " >= " + mergerule.DuckDB.OpenEnd("9999-01-01", end.Type)
		}
		rows = "(FROM " + rows + " WHERE " + open + ")"
	} else if m.options["open_end"] != nil {
		m.failf("open_end needs end_column")
	}
	isLog := m.target.has(mergerule.ChangeTypeColumn)
	if isLog {
		order = ownColumn("order_column", m.target.recorded("start_column", mergerule.StartColumn))
	}
	if order == "" {
		return "SELECT *, true AS " + live + " FROM " + rows
	}
	order = quote.Name(m.column("order_column", order, m.target).Name)
	if isLog {
		return "FROM (" + mergerule.DuckDB.LatestOfLog(rows, m.keys, mergerule.ChangeTypeColumn, order, live) + ") WHERE " + live
	}
	return mergerule.DuckDB.Latest("SELECT *, true AS "+live+" FROM "+rows, quote.Names(m.keys), order+" DESC")
}

// sameKeys compares rows s and t. NULL can match only if the key may have it in each of some relations.
func (m *comparison) sameKeys(relations ...*Relation) string {
	return all(each(m.keys, func(_ int, key string) string {
		return mergerule.SameKey("s."+quote.Name(key), "t."+quote.Name(key), !slices.ContainsFunc(relations, func(r *Relation) bool { return m.column("keys", key, r).NotNull }))
	}))
}

func isText(c types.Column) bool { return c.Type.Kind == types.Varchar || c.Type.Kind == types.Enum }

// columns returns what the join keeps of each of the source's columns, and what the output makes of that.
func (m *comparison) columns() (paired, outputs []string) {
	for i, column := range m.source.Columns {
		name := quote.Name(column.Name)
		stored, isStored := m.target.find(column.Name)
		fresh, old := "s."+name, "t."+name
		switch {
		case !isStored:
			old = "NULL"
		case column.Type.Text != stored.Type.Text && (isText(column) || isText(stored)) && !lists(m.keys, column.Name): // Only text holds both as they are.
			fresh, old = "CAST("+fresh+" AS VARCHAR)", "CAST("+old+" AS VARCHAR)"
		}
		switch {
		case lists([]string{mergerule.ChangeTypeColumn}, column.Name):
		case lists(m.keys, column.Name) && m.flag("detect_deletes", false):
			paired, outputs = append(paired, "coalesce(s."+name+", "+old+") AS "+name), append(outputs, name)
		case lists(m.keys, column.Name):
			paired, outputs = append(paired, "s."+name), append(outputs, name)
		default:
			paired = append(paired, fresh+" AS "+name, old+" AS "+hidden("old", i))
			outputs = append(outputs, `CASE WHEN "$$old" OR "$$kind" = 'D' THEN `+hidden("old", i)+" ELSE "+name+" END AS "+name)
		}
	}
	return paired, outputs
}

// changed is true if a tracked column differs.
func (m *comparison) changed() string {
	tracked := m.tracked()
	tolerances := map[string]mergerule.Tolerance{}
	of := func(option string, entry pair) types.Column {
		column := m.column(option, entry.name, m.source)
		if _, taken := tolerances[column.Name]; taken || !lists(tracked, column.Name) || entry.null {
			m.failf("%s: column %q is not tracked, already has a max_delta, or is given NULL", option, column.Name)
		}
		return column
	}
	for _, entry := range m.pairs("max_delta") {
		column := of("max_delta", entry)
		delta, err := strconv.ParseFloat(entry.value, 64)
		if stored, _ := m.target.find(column.Name); err != nil || !mergerule.TakesDelta(stored.Type, delta) {
			m.failf("max_delta: column %q must be a number, and its delta at least 0, not %s", column.Name, entry.value)
		}
		tolerances[column.Name] = mergerule.Tolerance{MaxDelta: &delta}
	}
	for _, entry := range m.pairs("null_replacement") {
		tolerances[of("null_replacement", entry).Name] = mergerule.Tolerance{NullReplacement: &entry.value}
	}
	return mergerule.Any(each(tracked, func(_ int, name string) string {
		incoming, _ := m.source.find(name)
		stored, _ := m.target.find(name)
		s, t := "s."+quote.Name(incoming.Name), "t."+quote.Name(stored.Name)
		if incoming.Type.Text == stored.Type.Text || !sameShape(incoming.Type, stored.Type) {
			return tolerances[name].Differs(mergerule.DuckDB, s, t, stored.Type)
		}
		// As APPLY would store it, or a value that the table rounds would be a change every time.
		converted := "TRY_CAST(" + s + " AS " + stored.Type.Text + ")"
		return tolerances[name].Differs(mergerule.DuckDB, converted, t, stored.Type) + " OR " + converted + " IS NULL AND " + s + " IS NOT NULL"
	}))
}

// sameShape reports whether a cast between two types keeps every field.
func sameShape(a, b types.SQL) bool {
	return a.Kind == types.Null || slices.EqualFunc(a.Fields, b.Fields, func(x, y types.Column) bool {
		return (a.Kind != types.Struct || strings.EqualFold(x.Name, y.Name)) && sameShape(x.Type, y.Type)
	})
}

func (m *comparison) tracked() (tracked []string) {
	ignored, only := m.list("ignored_columns"), m.list("tracked_columns")
	for _, name := range ignored {
		if lists(m.keys, name) {
			m.failf("ignored_columns: %q is a key", name)
		}
		if !m.target.has(name) {
			m.column("ignored_columns", name, m.source)
		}
	}
	for _, name := range only {
		m.column("tracked_columns", name, m.source)
		if lists(m.keys, name) || lists(ignored, name) {
			m.failf("tracked_columns: %q is a key, or is ignored", name)
		}
	}
	for _, name := range m.source.names() {
		if lists(m.keys, name) || lists(ignored, name) || only != nil && !lists(only, name) || lists([]string{mergerule.ChangeTypeColumn}, name) || IsMark(name) && !m.target.has(name) {
			continue
		}
		if !m.target.has(name) {
			m.failf("%s has the column %q, which %s lacks%s", m.source.Name, name, m.target.Name,
				cmp.Or(fault.Suggest(name, m.target.names()), "; list it in ignored_columns"))
		}
		tracked = append(tracked, name)
	}
	return tracked
}
