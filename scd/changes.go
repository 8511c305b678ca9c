package scd

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/sql/mergerule"
)

// A step is an event with what it did, the state before it and the state after it. The state after
// has the table's column names, so that it can be the state before the key's next event.
const (
	// kind is I, U or D; P for a change in place; or NULL for none.
	kind = `"$$kind"`
	// number counts a key's events from 1, and last marks the final one.
	number = `"$$number"`
	last   = `"$$last"`
	// born is true of a version that this merge made, and dirty of one that it made or changed.
	born  = `"$$born"`
	dirty = `"$$dirty"`
	// isOld tells apart the two rows of the change set that one step can give.
	isOld = `"$$old"`
)

var address = []string{types.FileColumn, types.PositionColumn, types.RowIDColumn}

// before names a column, given quoted, of the state before a step; and incoming one of its event.
func before(name string) string   { return `"$$before ` + name[1:] }
func incoming(name string) string { return `"$$incoming ` + name[1:] }

func when(condition, then, otherwise string) string {
	return fmt.Sprintf("CASE WHEN %s THEN %s ELSE %s END", condition, then, otherwise)
}

func kindIn(kinds ...string) string {
	return "coalesce(" + kind + " IN ('" + strings.Join(kinds, "', '") + "'), false)"
}

// Changes returns the query for the change set. Beside the table's columns, a row has:
//
//	"$$file", "$$pos"   a stored row to remove, unless NULL
//	"$$add"             whether to add the row's values
//	"$$row_id"          the stored row that those values continue, or NULL
//	"$$count"           'I', 'U' or 'D' if it counts as an insert, update or delete
func (m *Merge) Changes(r Relations) string {
	g := generator{m, r}
	changes := g.changeSet()
	c := m.only(surrogate)
	if c == nil {
		return changes
	}
	ordering := commas(list(m.withRole(key), func(c *column) string { return c.sql() + " NULLS LAST" }))
	if c := m.only(start); c != nil {
		ordering = c.sql() + ", " + ordering + ", " + isOld + " DESC"
	}
	next := fmt.Sprintf("(SELECT coalesce(max(%s), 0) FROM %s) + row_number() OVER (PARTITION BY %s ORDER BY %s)", c.sql(), r.Table, born, ordering)
	items := list(m.columns, func(other *column) string {
		if other != c {
			return other.sql()
		}
		return types.Cast(when(born, next, c.sql()), types.Of(c.Type)) + " AS " + c.sql()
	})
	return fmt.Sprintf("SELECT %s FROM (%s)", commas(items, address, []string{types.AddColumn, types.CountColumn, born, isOld}), changes)
}

// steps returns the query for all steps.
func (g generator) steps() string {
	keys := g.sameKeys(g.withRole(key))
	stored := fmt.Sprintf("(SELECT *, false AS %s, false AS %s FROM (%s)) AS t ON %s", born, dirty, g.states(g.Target), keys)
	if g.effective == "" {
		join := " LEFT JOIN "
		if g.options.Apply == Snapshot {
			join = " FULL JOIN "
		}
		instant := "NULL"
		if g.only(start) != nil {
			instant = g.instant()
		}
		return g.step(g.Events+" AS s"+join+stored, instant, "1", "true")
	}
	step := func(from string) string { return g.step(from, "s."+at, "s."+number, "s."+last) }
	return fmt.Sprintf(`WITH RECURSIVE "$$events" AS MATERIALIZED (SELECT *, row_number() OVER w AS %s, lead(true) OVER w IS NULL AS %s `+
		`FROM %s WINDOW w AS (PARTITION BY %s ORDER BY %s)), "$$steps" AS (%s UNION ALL %s) FROM "$$steps"`,
		number, last, g.Events, quote.Names(g.Keys()), at,
		step(`(FROM "$$events" WHERE `+number+" = 1) AS s LEFT JOIN "+stored),
		step(fmt.Sprintf(`"$$events" AS s JOIN "$$steps" AS t ON %s AND s.%s = t.%[2]s + 1`, keys, number)))
}

// step pairs events s with states t.
func (g generator) step(from, instant, nth, isLast string) string {
	states := slices.Concat(list(g.columns, (*column).sql), address, []string{live, born, dirty})
	pair := []string{g.classify() + " AS " + kind, instant + " AS " + at, nth + " AS " + number, isLast + " AS " + last}
	carried := []string{kind, at, number, last}
	for _, name := range states {
		pair, carried = append(pair, "t."+name+" AS "+before(name)), append(carried, before(name))
	}
	for _, c := range g.withRole(key, tracked, untracked) {
		pair = append(pair, "s."+c.sql()+" AS "+incoming(c.sql()))
	}
	after := list(g.columns, func(c *column) string { return g.after(c) + " AS " + c.sql() })
	for _, name := range address {
		after = append(after, when(kindIn("I", "U", "D"), "NULL", before(name))+" AS "+name)
	}
	after = append(after,
		when(kind+" IS NULL", "coalesce("+before(live)+", false)", kind+" <> 'D'")+" AS "+live,
		when(kindIn("I", "U"), "true", "coalesce("+before(born)+", false)")+" AS "+born,
		when(kindIn("I", "U", "P"), "true", "coalesce("+before(dirty)+", false)")+" AS "+dirty)
	return fmt.Sprintf("SELECT %s FROM (SELECT %s FROM %s)", commas(carried, after), commas(pair), from)
}

func (g generator) classify() string {
	sql := "CASE"
	if c := g.storedSequence(); c != nil {
		sql += fmt.Sprintf(" WHEN s.%s < t.%s THEN NULL", order, c.sql())
	}
	sql += " " + mergerule.Classify("s."+deletes, "t."+live, anyDiffers(g.withRole(tracked)))
	if g.options.UpdateUntracked {
		sql += " WHEN " + anyDiffers(g.withRole(untracked)) + " THEN 'P'"
	}
	return sql + " END"
}

func (g generator) storedSequence() *column {
	if c := g.find(g.sequence); c != nil && (c.source != "" || c.role == kept) {
		return c
	}
	return nil
}

func anyDiffers(columns []*column) string {
	return mergerule.Any(list(columns, func(c *column) string { return c.Differs("s."+c.sql(), "t."+c.sql(), types.Of(c.Type)) }))
}

// after returns a column's value once a step is taken.
func (g generator) after(c *column) string {
	old, given, t := before(c.sql()), incoming(c.sql()), types.Of(c.Type)
	opens := kindIn("I", "U")
	switch c.role {
	case key:
		return "coalesce(" + given + ", " + old + ")"
	case tracked, untracked:
		if c.role == untracked {
			opens = kindIn("I", "U", "P")
		}
		if c == g.storedSequence() { // The record of a deletion must hold off older rows too.
			opens += " OR " + kindIn("D") + " AND " + given + " IS NOT NULL"
		}
		return when(opens, given, old)
	case start:
		return when(kindIn("I", "U", "D"), at, old)
	case end:
		if g.options.OpenEnd != "" {
			return g.openEnd()
		}
		return types.Cast("NULL", t)
	case current:
		return g.flag(c, 0)
	case changeType:
		return kind
	}
	fresh, err := types.Default(c.WriteDefault, c.Type)
	if err != nil {
		fresh = "error(" + quote.Text(err.Error()) + ")"
	}
	return when(kindIn("I"), fresh, old)
}

func (g generator) flag(c *column, which int) string {
	if g.options.CurrentValues == nil {
		return c.value([]string{"true", "false"}[which])
	}
	return c.value(g.options.CurrentValues[which])
}

// side describes one of the rows that a step gives.
type side struct {
	exists, add, count, born string
	address                  func(name string) string
	value                    func(c *column) string
}

func (g generator) sides() (old, fresh side) {
	nowhere := func(string) string { return "NULL" }
	fresh = side{exists: kind + " IS NOT NULL", add: "true", count: kind, born: "true", address: nowhere, value: (*column).sql}
	old = side{exists: "false", add: "true", count: "NULL", born: "true", address: nowhere, value: func(c *column) string { return before(c.sql()) }}
	replace := func(values map[role]string) {
		old.value = func(c *column) string { return cmp.Or(values[c.role], before(c.sql())) }
	}
	switch g.options.kind() {
	case SCD1:
		fresh.add, fresh.born, fresh.address = kind+" <> 'D'", kindIn("I"), before
	case SCD2:
		// A version is written when it closes or, if it stays open, after the key's last event.
		remains := "(" + last + " AND " + live + " AND " + dirty + ")"
		fresh.exists, fresh.add, fresh.born = "("+kindIn("I", "P")+" OR "+remains+")", remains, "("+remains+" AND "+born+")"
		fresh.count = "CASE " + kind + " WHEN 'I' THEN 'I' WHEN 'P' THEN 'U' END"
		fresh.address = func(name string) string { return when(remains, name, "NULL") }
		old.exists, old.count, old.born, old.address = kindIn("U", "D"), kind, before(born), before
		closed := map[role]string{end: types.Cast(at, types.Of(g.only(end).Type))}
		if c := g.only(current); c != nil {
			closed[current] = g.flag(c, 1)
		}
		replace(closed)
	case History:
		if g.options.BeforeImage {
			old.exists = kindIn("U")
			replace(map[role]string{start: at, changeType: "'B'"})
		}
	}
	return old, fresh
}

// changeSet gives both sides of each step in one pass.
func (g generator) changeSet() string {
	old, fresh := g.sides()
	sides, pick := "(VALUES (true), (false))", func(ofOld, ofFresh string) string { return when(isOld, ofOld, ofFresh) }
	if old.exists == "false" {
		sides, pick = "(VALUES (false))", func(_, ofFresh string) string { return ofFresh }
	}
	items := list(g.columns, func(c *column) string { return pick(old.value(c), fresh.value(c)) + " AS " + c.sql() })
	for _, name := range address {
		items = append(items, "CAST("+pick(old.address(name), fresh.address(name))+" AS BIGINT) AS "+name)
	}
	items = append(items, pick(old.add, fresh.add)+" AS "+types.AddColumn, pick(old.count, fresh.count)+" AS "+types.CountColumn,
		pick(old.born, fresh.born)+" AS "+born, isOld)
	return fmt.Sprintf("SELECT %s FROM (FROM (%s) WHERE %s OR %s), %s AS sides(%s) WHERE %s",
		commas(items), g.steps(), old.exists, fresh.exists, sides, isOld, pick(old.exists, fresh.exists))
}
