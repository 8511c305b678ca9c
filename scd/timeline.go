package scd

import (
	"fmt"
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/sql/mergerule"
)

// timeline writes the change set of an SCD2 merge whose events can be older than the stored versions.
//
// It rebuilds each key's versions from its earliest event on:
//
//  1. The stored versions from then on are turned back into events: an upsert at each start, and a delete at each end
//     where no other version starts. The ledger adds the events that left no trace.
//  2. The batch joins them. At an instant that already has an event, it wins unless its sequence is lower.
//  3. All are replayed in the order of their instants, as if they had come in one batch to an empty table.
//  4. The versions that result are compared with the stored ones, and only differences are written.
//
// Every event is afterwards either the start or end of a version, or in the ledger. So step 1 always finds all of a
// key's events, and the result does not depend on how they were batched.
//
// An event from step 1 brings along its row's address and surrogate key, and the version that covers it takes those
// over. So a stored version is only ever shortened, extended back to an equal event, or corrected. It goes only if a
// correction deletes the key at its start or, in a table without surrogate keys, makes it equal to the one before.
type timeline struct {
	generator
	// The names of the query's parts.
	stored, events, replay, steps string
}

func (g generator) timeline() timeline {
	name := func(name string) string { return g.dialect.Name("$$" + name) }
	return timeline{g, name("stored"), name("timeline"), name("replay"), name("steps")}
}

func (g generator) placesLateEvents() bool {
	return g.Ledger != "" && g.effective != "" && g.options.kind() == SCD2
}

func (l timeline) parts() []Part {
	first := l.step("(SELECT * FROM "+l.events+" WHERE "+l.number+" = 1) AS s", true)
	next := l.step(fmt.Sprintf("%s AS s JOIN %s AS t ON %s AND s.%s = t.%[4]s + 1", l.events, l.replay, l.sameKeys(l.withRole(key)), l.number), false)
	return []Part{
		{l.stored, l.storedVersions()}, {l.events, l.allEvents()},
		{l.steps, fmt.Sprintf("WITH RECURSIVE %s AS (%s UNION ALL %s) SELECT * FROM %[1]s", l.replay, first, next)},
	}
}

func (l timeline) changeSet() string { return l.differences() + " UNION ALL " + l.countsAndEntries() }

// values are the columns that a version has apart from its period.
func (l timeline) values() []*column { return l.withRole(key, tracked, untracked, kept, surrogate) }

// endAsInstant is a stored version's end, in the type of the events' instants.
func (l timeline) endAsInstant() string {
	return l.dialect.Cast(l.only(end).sql(), types.Of(l.only(start).Type))
}

// storedVersions returns those that last until a key's earliest event, or longer. One that lasts no time stays as it is.
func (l timeline) storedVersions() string {
	lasting := fmt.Sprintf("%s OR coalesce(%s < %s, true)", l.isOpen(), l.only(start).sql(), l.endAsInstant())
	return fmt.Sprintf("SELECT t.* FROM (SELECT *, %s AS %s, %s AS %s FROM %s) AS t JOIN %s AS s ON %s WHERE t.%[2]s OR t.%[4]s >= s.%[8]s",
		l.isOpen(), l.live, l.endAsInstant(), l.until, l.within(l.Target, lasting), l.earliest(l.Events), l.sameKeys(l.withRole(key)), l.at)
}

// checkOverlap refuses a key whose stored versions are no sequence of events.
func (l timeline) checkOverlap() string {
	first := l.only(start).sql()
	return fmt.Sprintf("SELECT %s FROM (SELECT *, lead(%s) OVER (PARTITION BY %s ORDER BY %[2]s NULLS FIRST) AS %[4]s FROM (%[5]s)) WHERE %[4]s < %[6]s OR %[7]s AND %[4]s IS NOT NULL ORDER BY 1 LIMIT 1",
		l.dialect.Message("the key ", l.keyText(), " has two versions that are both valid at ", l.at, ""), first, l.dialect.Names(l.Keys()), l.at, l.storedVersions(), l.until, l.live)
}

// storedEvents returns the events that the stored versions stand for.
func (l timeline) storedEvents() string {
	first := l.only(start).sql()
	ends := list(l.values(), func(c *column) string {
		if c.role == key {
			return "s." + c.sql()
		}
		return l.null(c)
	})
	return fmt.Sprintf("SELECT %s, %s AS %s, false AS %s FROM %s UNION ALL SELECT %s, NULL, NULL, NULL, s.%s, true FROM %[5]s AS s ANTI JOIN %[5]s AS t ON %[8]s AND s.%[7]s = t.%[2]s WHERE NOT s.%[9]s",
		commas(list(l.values(), (*column).sql), l.address), first, l.at, l.deletes, l.stored, commas(ends), l.until, l.sameKeys(l.withRole(key)), l.live)
}

// rankingSequence returns the column in which a version has the sequence of the event that opened it, or nil.
func (l timeline) rankingSequence() *column {
	if c := l.storedSequence(); c != nil && (c.role == tracked || c.role == untracked && !l.options.UpdateUntracked) {
		return c
	}
	return nil
}

// allEvents pairs the events s of the batch and the ledger with those t of the table, and numbers the winners.
func (l timeline) allEvents() string {
	isNew, given, order := "t."+l.deletes+" IS NULL", "coalesce(s."+l.given+", false)", "s."+l.order
	if c := l.rankingSequence(); c != nil {
		given = fmt.Sprintf("(%s AND NOT coalesce(s.%s < t.%s, false))", given, l.order, c.sql())
		order = "greatest(" + order + ", t." + c.sql() + ")"
	}
	differs := l.eventsDiffer(l.withRole(tracked))
	corrects := fmt.Sprintf("(NOT %s AND %s AND %s)", isNew, given, differs)
	wins, known := "("+isNew+" OR "+corrects+")", fmt.Sprintf("(coalesce(s.%s, false) AND (%s OR %s OR NOT %s))", l.known, isNew, given, differs)
	amends := "false" // It changes only untracked columns of the version that starts at its instant.
	if l.options.UpdateUntracked {
		amends = fmt.Sprintf("(NOT %s AND %s AND NOT s.%s AND %s)", isNew, given, l.known, l.eventsDiffer(l.withRole(untracked)))
	}
	items := list(l.values(), func(c *column) string {
		ours, theirs := "s."+c.sql(), "t."+c.sql()
		switch c.role {
		case key, tracked:
			return when(wins, ours, theirs) + " AS " + c.sql()
		case untracked:
			return when(wins+" OR "+amends, ours, theirs) + " AS " + c.sql()
		}
		return theirs
	})
	for _, name := range l.address {
		items = append(items, "t."+name)
	}
	// The count of a new event depends on the replay, and is '?' until then.
	count := fmt.Sprintf("CASE WHEN %s THEN CASE WHEN s.%s THEN 'D' WHEN t.%[2]s THEN 'I' ELSE 'U' END WHEN %s THEN 'U' WHEN %s AND NOT %s THEN '?' END",
		corrects, l.deletes, amends, isNew, known)
	items = append(items, when(wins, "s."+l.deletes, "t."+l.deletes)+" AS "+l.deletes, fmt.Sprintf("coalesce(s.%s, t.%[1]s) AS %[1]s", l.at),
		given+" AS "+l.given, known+" AS "+l.known, corrects+" AS "+l.corrects, count+" AS "+l.count)
	if l.sequence != "" {
		items = append(items, order+" AS "+l.order)
	}
	return fmt.Sprintf("SELECT *, row_number() OVER (PARTITION BY %s ORDER BY %s NULLS FIRST) AS %s FROM (SELECT %s FROM %s AS s FULL JOIN (%s) AS t ON %s AND s.%[2]s = t.%[2]s)",
		l.dialect.Names(l.Keys()), l.at, l.number, commas(items), l.withRecalled(l.Events, l.stored), l.storedEvents(), l.sameKeys(l.withRole(key)))
}

// classify says what an event s does to the version t before it.
func (l timeline) classify() string {
	hasRow := func(side string) string { return side + "." + l.address[0] + " IS NOT NULL" }
	apart := l.anyDiffers(l.withRole(kept)) + " OR " + hasRow("t")
	if l.only(surrogate) == nil {
		apart += fmt.Sprintf(" AND NOT (s.%s OR t.%[1]s)", l.corrects)
	}
	changed := fmt.Sprintf("%s OR %s AND (%s)", l.anyDiffers(l.withRole(tracked)), hasRow("s"), apart)
	sql := "CASE " + mergerule.Classify("s."+l.deletes, "t."+l.live, changed)
	if l.options.UpdateUntracked {
		sql += " WHEN " + l.anyDiffers(l.withRole(untracked)) + " THEN 'P'"
	}
	return sql + " END"
}

// step returns, for events s, what each did and the version that it left. Unless they are the first, t is the one before.
func (l timeline) step(from string, isFirst bool) string {
	first := l.only(start).sql()
	kind, state := l.classify(), slices.Concat(list(l.values(), (*column).sql), l.address, []string{first, l.live, l.corrects})
	old := before
	pair := []string{"s.*"}
	if isFirst {
		kind, old = when("s."+l.deletes, "NULL", "'I'"), func(string) string { return "NULL" }
	} else {
		for _, name := range state {
			pair = append(pair, "t."+name+" AS "+before(name))
		}
	}
	opens, hasRow := l.kindIn("I", "U"), l.address[0]+" IS NOT NULL"
	takesRow := fmt.Sprintf("%s OR NOT %s AND %s AND %s IS NULL", opens, l.deletes, hasRow, old(l.address[0]))
	items := list(l.values(), func(c *column) string {
		value := c.sql()
		switch c.role {
		case tracked:
			value = when(opens, value, old(value))
		case untracked:
			value = when(l.kindIn("I", "U", "P"), value, old(value))
		case surrogate:
			value = when(takesRow, value, old(value))
		case kept:
			value = when(hasRow, value, when(l.kindIn("I"), l.defaultOf(c), old(value)))
		}
		return value + " AS " + c.sql()
	})
	for _, name := range l.address {
		items = append(items, l.dialect.Cast(when(takesRow, name, old(name)), bigint)+" AS "+name)
	}
	items = append(items, when(opens, l.at, old(first))+" AS "+first, "NOT "+l.deletes+" AS "+l.live, l.kind, l.at, l.number,
		fmt.Sprintf("%s OR NOT %s AND coalesce(%s, false) AS %[1]s", l.corrects, opens, old(l.corrects)))
	return fmt.Sprintf("SELECT %s FROM (SELECT %s, %s AS %s FROM %s)", commas(items), commas(pair), l.dialect.AsText(kind), l.kind, from)
}

var bigint = types.SQL{Kind: types.BigInt, Text: "BIGINT"}

// differences pairs the versions s after the replay with the stored ones t, and returns the rows to add and to remove.
func (l timeline) differences() string {
	versions := fmt.Sprintf("SELECT s.*, t.%s AS %s FROM %s AS s LEFT JOIN %[3]s AS t ON %s AND t.%s = s.%[5]s + 1 WHERE s.%s AND (t.%[5]s IS NULL OR t.%[7]s IN ('U', 'D'))",
		l.at, l.until, l.steps, l.sameKeys(l.withRole(key)), l.number, l.live, l.kind)
	isOpen, file, position := "s."+l.until+" IS NULL", l.address[0], l.address[1]
	items := list(l.columns, func(c *column) string {
		switch c.role {
		case key: // A row that is only removed has no other values.
			return "coalesce(s." + c.sql() + ", t." + c.sql() + ") AS " + c.sql()
		case surrogate: // For Merge.Retires.
			return when("s."+l.live+" IS NULL", "t."+c.sql(), "s."+c.sql()) + " AS " + c.sql()
		case end:
			return when(isOpen, l.after(c), l.dialect.Cast("s."+l.until, types.Of(c.Type))) + " AS " + c.sql()
		case current:
			return when(isOpen, l.flag(c, 0), l.flag(c, 1)) + " AS " + c.sql()
		}
		return "s." + c.sql()
	})
	for _, name := range l.address {
		items = append(items, l.dialect.Cast("t."+name, bigint)+" AS "+name)
	}
	exists := "s." + l.live + " IS NOT NULL"
	items = append(items, exists+" AS "+l.add, l.dialect.AsText("NULL")+" AS "+l.count, "t."+file+" IS NULL AS "+l.born, "false AS "+l.isOld, "false AS "+l.remember)
	for _, name := range l.steering() {
		items = append(items, "NULL AS "+name)
	}
	changed := list(l.withRole(tracked, untracked, start), func(c *column) string { return "s." + c.sql() + " IS DISTINCT FROM t." + c.sql() })
	changed = append(changed, "NOT "+exists, "t."+file+" IS NULL", "s."+l.until+" IS DISTINCT FROM "+when("t."+l.live, "NULL", "t."+l.until))
	return fmt.Sprintf("SELECT %s FROM (%s) AS s FULL JOIN %s AS t ON s.%s = t.%[4]s AND s.%s = t.%[5]s AND %s WHERE %s",
		commas(items), versions, l.stored, file, position, l.sameKeys(l.withRole(key)), strings.Join(changed, " OR "))
}

// countsAndEntries returns a row for each event s that counts or goes into the ledger. Its step is t.
func (l timeline) countsAndEntries() string {
	unstored := "false" // What the version that it opens or closes would not show of an event.
	if c := l.rankingSequence(); l.options.UpdateUntracked || l.sequence != "" && c == nil {
		unstored = "true"
	} else if c != nil {
		unstored = fmt.Sprintf("(s.%s OR s.%s IS DISTINCT FROM s.%s)", l.deletes, c.sql(), l.order)
	}
	remembers := fmt.Sprintf("(NOT s.%s AND (coalesce(t.%s, 'P') = 'P' OR s.%s AND %s))", l.known, l.kind, l.given, unstored)
	count := when("s."+l.count+" = '?'", when("t."+l.kind+" = 'P'", "'U'", "t."+l.kind), "s."+l.count)
	items := list(l.columns, func(c *column) string {
		switch c.role {
		case key, tracked, untracked:
			return "s." + c.sql()
		case kept:
			return "t." + c.sql()
		case start:
			return "s." + l.at
		}
		return l.null(c)
	})
	items = append(items, "NULL, NULL, NULL, false", count, "false, false", remembers)
	for _, name := range l.steering() {
		items = append(items, "s."+name)
	}
	return fmt.Sprintf("SELECT %s FROM %s AS s JOIN %s AS t ON %s AND s.%s = t.%[5]s WHERE %s OR %s IS NOT NULL",
		commas(items), l.events, l.steps, l.sameKeys(l.withRole(key)), l.number, remembers, count)
}
