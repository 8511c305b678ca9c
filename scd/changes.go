package scd

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/sql/mergerule"
)

// before names a column, given quoted, of the state before a step; and incoming one of its event.
func before(name string) string   { return name[:1] + "$$before " + name[1:] }
func incoming(name string) string { return name[:1] + "$$incoming " + name[1:] }

func when(condition, then, otherwise string) string {
	return fmt.Sprintf("CASE WHEN %s THEN %s ELSE %s END", condition, then, otherwise)
}

func (g generator) kindIn(kinds ...string) string {
	return "coalesce(" + g.kind + " IN ('" + strings.Join(kinds, "', '") + "'), false)"
}

// Changes returns the query for the change set. Beside the table's columns, a row has:
//
//	"$$file", "$$pos"   a stored row to remove, unless NULL
//	"$$add"             whether to add the row's values
//	"$$row_id"          the stored row that those values continue, or NULL
//	"$$count"           'I', 'U' or 'D' if it counts as an insert, update or delete
//
// With a Ledger, it has further rows and columns for Merge.Entries. A row may then only count, and change nothing.
func (m *Merge) Changes(r Relations) string {
	g := generator{m, r}
	var changes string
	if g.placesLateEvents() {
		changes = g.timeline().changeSet()
	} else {
		changes = g.changeSet()
	}
	if parts := m.Parts(r); parts != nil && !r.HasParts {
		var definitions []string
		for _, part := range parts {
			definitions = append(definitions, fmt.Sprintf("%s AS %s (%s)", part.Name, m.dialect.Materialized, part.Query))
		}
		changes = "WITH " + commas(definitions) + " " + changes
	}
	c := m.only(surrogate)
	if c == nil {
		return changes
	}
	ordering := commas(list(m.withRole(key), func(c *column) string { return c.sql() + " NULLS LAST" }))
	if c := m.only(start); c != nil {
		ordering = c.sql() + ", " + ordering + ", " + m.isOld + " DESC"
	}
	highest := "coalesce(max(" + c.sql() + "), 0)"
	if r.RetiredSurrogate > 0 {
		highest = fmt.Sprintf("greatest(%s, %d)", highest, r.RetiredSurrogate)
	}
	next := fmt.Sprintf("(SELECT %s FROM %s) + row_number() OVER (PARTITION BY %s ORDER BY %s)", highest, r.Table, m.born, ordering)
	items := list(m.columns, func(other *column) string {
		if other != c {
			return other.sql()
		}
		return m.dialect.Cast(when(m.born, next, c.sql()), types.Of(c.Type)) + " AS " + c.sql()
	})
	items = slices.Concat(items, m.address, []string{m.add, m.count, m.born, m.isOld})
	if r.Ledger != "" {
		items = slices.Concat(items, []string{m.remember}, m.steering())
	}
	return fmt.Sprintf("SELECT %s FROM (%s)", commas(items), changes)
}

// Retires returns a query for the highest surrogate key among the versions that some rows of Changes remove for good, or ""
// if they can remove none. It yields no row if there is no such key. Other tables may still refer to it.
func (m *Merge) Retires(r Relations, changes string) string {
	c := m.only(surrogate)
	if c == nil || !(generator{m, r}).placesLateEvents() {
		return ""
	}
	return fmt.Sprintf("SELECT max(%s) FROM %s WHERE NOT %s AND %s IS NOT NULL HAVING max(%[1]s) > %[5]d", c.sql(), changes, m.add, m.address[0], r.RetiredSurrogate)
}

// Part is a query whose rows Changes reads several times, by a quoted name.
type Part struct{ Name, Query string }

// Parts returns the parts of Changes, each of which may read those before it. See Relations.HasParts.
func (m *Merge) Parts(r Relations) []Part {
	switch g := (generator{m, r}); {
	case g.placesLateEvents():
		return g.timeline().parts()
	case r.Ledger != "" && m.effective != "":
		return []Part{{g.timeline().events, "SELECT * FROM " + g.withRecalled(g.unlogged(), g.lastLogged())}}
	}
	return nil
}

// steps returns the query for all steps. A step is an event with what it did, the state before it and the state after it.
// The state after has the table's column names, so that it can be the state before the key's next event.
func (g generator) steps() string {
	keys := g.sameKeys(g.withRole(key))
	stored := fmt.Sprintf("(SELECT *, false AS %s, false AS %s FROM (%s)) AS t ON %s", g.born, g.dirty, g.states(g.Target), keys)
	source := g.Events
	if g.Ledger != "" && g.effective == "" {
		source = g.withFloors()
	} else if g.Ledger != "" {
		source = g.timeline().events
	}
	if g.effective == "" {
		join := " LEFT JOIN "
		if g.options.Apply == Snapshot {
			join = " FULL JOIN "
		}
		instant := "NULL"
		if g.only(start) != nil {
			instant = g.instant()
		}
		return g.step(source+" AS s"+join+stored, instant, "1", "true")
	}
	events, steps := g.dialect.Name("$$events"), g.dialect.Name("$$steps")
	numbered := fmt.Sprintf("SELECT *, row_number() OVER w AS %s, lead(true) OVER w IS NULL AS %s FROM %s WINDOW w AS (PARTITION BY %s ORDER BY %s)",
		g.number, g.last, source, g.dialect.Names(g.Keys()), g.at)
	step := func(from string) string { return g.step(from, "s."+g.at, "s."+g.number, "s."+g.last) }
	return fmt.Sprintf("WITH RECURSIVE %s AS %s (%s), %s AS (%s UNION ALL %s) SELECT * FROM %[4]s", events, g.dialect.Materialized, numbered, steps,
		step("(SELECT * FROM "+events+" WHERE "+g.number+" = 1) AS s LEFT JOIN "+stored),
		step(fmt.Sprintf("%s AS s JOIN %s AS t ON %s AND s.%s = t.%[4]s + 1", events, steps, keys, g.number)))
}

// step pairs events s with states t.
func (g generator) step(from, instant, nth, isLast string) string {
	states := slices.Concat(list(g.columns, (*column).sql), g.address, []string{g.live, g.born, g.dirty})
	pair := []string{g.classify() + " AS " + g.kind, instant + " AS " + g.at, nth + " AS " + g.number, isLast + " AS " + g.last}
	carried := []string{g.kind, g.at, g.number, g.last}
	for _, name := range states {
		pair, carried = append(pair, "t."+name+" AS "+before(name)), append(carried, before(name))
	}
	for _, c := range g.withRole(key, tracked, untracked) {
		pair = append(pair, "s."+c.sql()+" AS "+incoming(c.sql()))
	}
	items, names := g.carriedForLedger()
	pair, carried = append(pair, items...), append(carried, names...)
	after := list(g.columns, func(c *column) string { return g.after(c) + " AS " + c.sql() })
	for _, name := range g.address {
		after = append(after, when(g.kindIn("I", "U", "D"), "NULL", before(name))+" AS "+name)
	}
	after = append(after,
		when(g.kind+" IS NULL", "coalesce("+before(g.live)+", false)", g.kind+" <> 'D'")+" AS "+g.live,
		when(g.kindIn("I", "U"), "true", "coalesce("+before(g.born)+", false)")+" AS "+g.born,
		when(g.kindIn("I", "U", "P"), "true", "coalesce("+before(g.dirty)+", false)")+" AS "+g.dirty)
	return fmt.Sprintf("SELECT %s FROM (SELECT %s FROM %s)", commas(carried, after), commas(pair), from)
}

func (g generator) classify() string {
	sql := "CASE"
	// Among events that can come late and have their own instants, the sequence decides only at one instant.
	if c := g.storedSequence(); c != nil && (g.Ledger == "" || g.effective == "") {
		sql += fmt.Sprintf(" WHEN s.%s < t.%s THEN NULL", g.order, c.sql())
	}
	if g.Ledger != "" && g.effective == "" {
		sql += fmt.Sprintf(" WHEN s.%s < s.%s THEN NULL", g.order, g.floor)
	}
	sql += " " + mergerule.Classify("s."+g.deletes, "t."+g.live, g.anyDiffers(g.withRole(tracked)))
	if g.options.UpdateUntracked {
		sql += " WHEN " + g.anyDiffers(g.withRole(untracked)) + " THEN 'P'"
	}
	return sql + " END"
}

func (g generator) storedSequence() *column {
	if c := g.find(g.sequence); c != nil && (c.source != "" || c.role == kept) {
		return c
	}
	return nil
}

func (g generator) anyDiffers(columns []*column) string {
	return mergerule.Any(list(columns, func(c *column) string { return c.Differs(g.dialect, "s."+c.sql(), "t."+c.sql(), types.Of(c.Type)) }))
}

// after returns a column's value once a step is taken.
func (g generator) after(c *column) string {
	old, given, t := before(c.sql()), incoming(c.sql()), types.Of(c.Type)
	opens := g.kindIn("I", "U")
	switch c.role {
	case key:
		return "coalesce(" + given + ", " + old + ")"
	case tracked, untracked:
		if c.role == untracked {
			opens = g.kindIn("I", "U", "P")
		}
		if c == g.storedSequence() { // The record of a deletion must hold off older rows too.
			opens += " OR " + g.kindIn("D") + " AND " + given + " IS NOT NULL"
		}
		return when(opens, given, old)
	case start:
		return when(g.kindIn("I", "U", "D"), g.at, old)
	case end:
		if g.options.OpenEnd != "" {
			return g.openEnd()
		}
		return g.dialect.Cast("NULL", t)
	case current:
		return g.flag(c, 0)
	case changeType:
		return g.kind
	}
	return when(g.kindIn("I"), g.defaultOf(c), old)
}

// defaultOf returns the value that a new key's row gets in a column that the source does not supply.
func (g generator) defaultOf(c *column) string {
	if value, found := g.Defaults[c.ID]; found {
		return value
	}
	value, err := types.Default(c.WriteDefault, c.Type)
	if err != nil {
		return g.dialect.Fail(g.dialect.Text(err.Error()))
	}
	return g.dialect.Constant(value)
}

func (g generator) flag(c *column, which int) string {
	return g.dialect.Value(g.options.flagValues()[which], types.Of(c.Type))
}

// side describes one of the rows that a step gives.
type side struct {
	exists, add, count, born string
	address                  func(name string) string
	value                    func(c *column) string
}

func (g generator) sides() (old, fresh side) {
	nowhere := func(string) string { return "NULL" }
	fresh = side{exists: g.kind + " IS NOT NULL", add: "true", count: g.kind, born: "true", address: nowhere, value: (*column).sql}
	old = side{exists: "false", add: "true", count: "NULL", born: "true", address: nowhere, value: func(c *column) string { return before(c.sql()) }}
	replace := func(values map[role]string) {
		old.value = func(c *column) string { return cmp.Or(values[c.role], before(c.sql())) }
	}
	switch g.options.kind() {
	case SCD1:
		fresh.add, fresh.born, fresh.address = g.kind+" <> 'D'", g.kindIn("I"), before
	case SCD2:
		// A version is written when it closes or, if it stays open, after the key's last event.
		remains := "(" + g.last + " AND " + g.live + " AND " + g.dirty + ")"
		fresh.exists, fresh.add, fresh.born = "("+g.kindIn("I", "P")+" OR "+remains+")", remains, "("+remains+" AND "+g.born+")"
		fresh.count = "CASE " + g.kind + " WHEN 'I' THEN 'I' WHEN 'P' THEN 'U' END"
		fresh.address = func(name string) string { return when(remains, name, "NULL") }
		old.exists, old.count, old.born, old.address = g.kindIn("U", "D"), g.kind, before(g.born), before
		closed := map[role]string{end: g.dialect.Cast(g.at, types.Of(g.only(end).Type))}
		if c := g.only(current); c != nil {
			closed[current] = g.flag(c, 1)
		}
		replace(closed)
	case History:
		if g.options.BeforeImage {
			old.exists = g.kindIn("U")
			replace(map[role]string{start: g.at, changeType: "'B'"})
		}
	}
	return old, fresh
}

// changeSet gives both sides of each step in one pass.
func (g generator) changeSet() string {
	old, fresh := g.sides()
	if g.Ledger != "" {
		fresh = g.withEntry(fresh)
	}
	sides, pick := "(VALUES (true), (false))", func(ofOld, ofFresh string) string { return when(g.isOld, ofOld, ofFresh) }
	if old.exists == "false" {
		sides, pick = "(VALUES (false))", func(_, ofFresh string) string { return ofFresh }
	}
	items := list(g.columns, func(c *column) string { return pick(old.value(c), fresh.value(c)) + " AS " + c.sql() })
	for _, name := range g.address {
		items = append(items, "CAST("+pick(old.address(name), fresh.address(name))+" AS BIGINT) AS "+name)
	}
	items = append(items, pick(old.add, fresh.add)+" AS "+g.add, pick(old.count, fresh.count)+" AS "+g.count,
		pick(old.born, fresh.born)+" AS "+g.born, g.isOld)
	if g.Ledger != "" {
		remembers, order := g.toRemember()
		items = append(items, pick("false", remembers)+" AS "+g.remember, "coalesce("+g.deletes+", true) AS "+g.deletes)
		if g.sequence != "" {
			items = append(items, order+" AS "+g.order)
		}
	}
	return fmt.Sprintf("SELECT %s FROM (SELECT * FROM (%s) WHERE %s OR %s), %s AS sides(%s) WHERE %s",
		commas(items), g.steps(), old.exists, fresh.exists, sides, g.isOld, pick(old.exists, fresh.exists))
}
