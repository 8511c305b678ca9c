package scd

import (
	"fmt"
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/sql/mergerule"
)

// A table's rows do not show every event that a merge has seen: a deleted key has no row, and an event that changes
// nothing is not written. Yet such an event decides what a later batch must do with an older one. So the caller keeps a
// ledger of them, which a merge reads as Relations.Ledger and extends by Merge.Entries.
//
//   - Without an effective column, an entry has a key's highest sequence, unless a row has that. An event with a lower
//     one is skipped. So the event with the highest sequence wins, in whichever batch it comes.
//   - With one, an entry is a whole event. The entries after a key's earliest event in the batch are merged again
//     together with the batch, since an event that changed nothing may be a change once another lands before it.

// UsesLedger reports whether the merge's result depends on events of earlier batches that the rows do not show.
func (m *Merge) UsesLedger() bool {
	return !m.options.InOrder && (m.sequence != "" || m.effective != "")
}

// ExtendsLedger reports whether it can itself have such events.
func (m *Merge) ExtendsLedger() bool {
	c := generator{Merge: m}.storedSequence()
	isAlwaysStored := c != nil && c.role == tracked && c.Tolerance == mergerule.Tolerance{}
	return m.UsesLedger() && (m.effective != "" || m.operation != "" || m.options.Apply == Snapshot || !isAlwaysStored)
}

// Sequence returns the source's name for the sequence column, or "".
func (m *Merge) Sequence() string { return m.sequence }

// LedgerStart returns the table's column in which an entry has its event's instant, or "" if events have none of their own.
func (m *Merge) LedgerStart() string {
	if m.effective == "" {
		return ""
	}
	return m.only(start).Name
}

// Entries returns the query for the entries to add to the ledger, given a relation with the rows of Changes. An entry has
// the table's columns, "$$deletes", "$$filter" and, if there is a sequence column, "$$order".
func (m *Merge) Entries(r Relations, changes string) string {
	items := list(m.columns, func(c *column) string {
		if m.isRemembered(c) {
			return c.sql()
		}
		return m.null(c) + " AS " + c.sql()
	})
	filter := m.dialect.AsText("NULL")
	if m.options.Where != "" {
		filter = m.dialect.Text(r.FilterID)
	}
	return fmt.Sprintf("SELECT %s FROM %s WHERE %s", commas(items, m.steering(), []string{filter + " AS " + m.filter}), changes, m.remember)
}

// steering lists the columns that say what an event does and, if there is a sequence column, in which order.
func (m *Merge) steering() []string {
	if m.sequence == "" {
		return []string{m.deletes}
	}
	return []string{m.deletes, m.order}
}

func (m *Merge) null(c *column) string { return m.dialect.Cast("NULL", types.Of(c.Type)) }

// isRemembered reports whether entries have a value in a column.
func (m *Merge) isRemembered(c *column) bool {
	if m.effective != "" {
		return slices.Contains([]role{key, tracked, untracked, kept, start}, c.role)
	}
	// Taking a column for one of the filter's when it is not costs only space.
	filter := strings.ToLower(m.options.Where)
	return c.role == key || strings.Contains(filter, strings.ToLower(c.Name)) || strings.Contains(filter, strings.ToLower(c.sql()))
}

// recalled returns the ledger's entries for the events' keys. One key can stand for different rows within different
// filters, so an entry counts if it meets this filter. If it lacks the values to tell, it must come from the same filter.
func (g generator) recalled() string {
	condition := "true"
	if g.options.Where != "" {
		condition = fmt.Sprintf("%s IS NULL OR coalesce((%s), %[1]s = %[3]s)", g.filter, g.options.Where, g.dialect.Text(g.FilterID))
	}
	entries := fmt.Sprintf("(SELECT * FROM %s AS %s WHERE %s)", g.Ledger, g.dialect.Name(g.Alias), condition)
	return "(SELECT * FROM " + g.matching(entries, g.withRole(key)) + ")"
}

// withFloors returns the events, each with the highest sequence that the ledger has for its key.
func (g generator) withFloors() string {
	return fmt.Sprintf("(SELECT s.*, t.%s FROM %s AS s LEFT JOIN (SELECT %s, max(%s) AS %[1]s FROM %[5]s GROUP BY %[3]s) AS t ON %[6]s)",
		g.floor, g.Events, g.dialect.Names(g.Keys()), g.order, g.recalled(), g.sameKeys(g.withRole(key)))
}

// earliest returns the first instant of each key among some events.
func (g generator) earliest(events string) string {
	return fmt.Sprintf("(SELECT %s, min(%s) AS %[2]s FROM %s GROUP BY %[1]s)", g.dialect.Names(g.Keys()), g.at, events)
}

// reconciled returns entries as the rows now have them. An upsert that left no trace equalled the version that covered it.
// If they differ, another write has changed that version since, and the entry must not undo that. If the version is
// gone, so is the entry. Versions have the further columns live and until.
func (g generator) reconciled(entries, versions string) string {
	first := g.only(start).sql()
	within := fmt.Sprintf("t.%s IS NOT NULL AND NOT s.%s AND t.%s IS DISTINCT FROM s.%[3]s", g.live, g.deletes, first)
	items := list(g.withRole(key, tracked, untracked, start), func(c *column) string {
		ours, theirs := "s."+c.sql(), "t."+c.sql()
		if c.role != tracked {
			return ours
		}
		return when(within+" AND ("+g.anyDiffers([]*column{c})+")", theirs, ours) + " AS " + c.sql()
	})
	for _, name := range g.steering() {
		items = append(items, "s."+name)
	}
	return fmt.Sprintf("SELECT %s FROM (%s) AS s LEFT JOIN %s AS t ON %s AND coalesce(t.%s <= s.%[5]s, true) AND (t.%s OR s.%[5]s < t.%[7]s) WHERE s.%s OR t.%[6]s IS NOT NULL",
		commas(items), entries, versions, g.sameKeys(g.withRole(key)), first, g.live, g.until, g.deletes)
}

// lastLogged returns the rows of a History table that are current, as versions for reconciled.
func (g generator) lastLogged() string {
	return fmt.Sprintf("(SELECT *, %s AS %s FROM (%s) WHERE %s)", g.null(g.only(start)), g.until, g.states(g.Target), g.live)
}

// withRecalled returns some events together with the entries from each key's first event on, one for each key and instant.
// A row also says whether it is given by the batch, and whether the ledger already knows it.
func (g generator) withRecalled(events, versions string) string {
	keys, instant := g.sameKeys(g.withRole(key)), g.only(start).sql()
	entries := g.dialect.Latest(fmt.Sprintf("SELECT t.* FROM %s AS t JOIN %s AS s ON %s AND t.%s >= s.%s", g.recalled(), g.earliest(events), keys, instant, g.at),
		g.dialect.Names(g.Keys())+", "+instant, g.since+" DESC")
	given, differs := "s."+g.deletes+" IS NOT NULL", g.eventsDiffer(g.withRole(tracked))
	if g.options.UpdateUntracked {
		differs = g.eventsDiffer(g.withRole(tracked, untracked))
	}
	if g.sequence != "" {
		given += fmt.Sprintf(" AND NOT coalesce(s.%s < t.%[1]s, false)", g.order)
		differs += fmt.Sprintf(" OR s.%s IS DISTINCT FROM t.%[1]s", g.order)
	}
	var items []string
	for _, name := range append(list(g.withRole(key, tracked, untracked), (*column).sql), g.steering()...) {
		items = append(items, when(given, "s."+name, "t."+name)+" AS "+name)
	}
	return fmt.Sprintf("(SELECT %s, coalesce(s.%s, t.%s) AS %[2]s, %[4]s AS %[5]s, NOT (%[4]s AND (%[6]s)) AS %[7]s FROM %[8]s AS s FULL JOIN (%[9]s) AS t ON %[10]s AND s.%[2]s = t.%[3]s)",
		commas(items), g.at, instant, given, g.given, differs, g.known, events, g.reconciled(entries, versions), keys)
}

// eventsDiffer is true if only one of two events s and t deletes, or if they differ in some columns.
func (g generator) eventsDiffer(columns []*column) string {
	return fmt.Sprintf("(s.%s IS DISTINCT FROM t.%[1]s OR NOT s.%[1]s AND (%s))", g.deletes, g.anyDiffers(columns))
}

// logged returns, as t, the rows of a History table that record a change to one of the events' keys.
func (g generator) logged() string {
	return g.matching("(SELECT * FROM "+g.within(g.Target, g.only(changeType).sql()+" IS DISTINCT FROM 'B'")+")", g.withRole(key))
}

// unlogged returns the events that are later than all that a History table has for their keys.
func (g generator) unlogged() string {
	return fmt.Sprintf("(SELECT s.* FROM %s AS s LEFT JOIN (SELECT %s, max(%s) AS %s FROM %s GROUP BY %[2]s) AS t ON %[6]s WHERE coalesce(s.%[4]s > t.%[4]s, true))",
		g.Events, g.dialect.Names(g.Keys()), g.only(start).sql(), g.at, g.logged(), g.sameKeys(g.withRole(key)))
}

// checkLogged refuses any other event unless the table already agrees with it, since a log takes no row in its middle.
func (g generator) checkLogged() string {
	keys, instant := g.sameKeys(g.withRole(key)), g.only(start).sql()
	partition := "PARTITION BY " + g.dialect.Names(g.Keys())
	late := fmt.Sprintf("SELECT s.*, t.%s FROM %s AS s JOIN (SELECT %s, max(%s) AS %[1]s FROM %[5]s GROUP BY %[3]s) AS t ON %[6]s AND s.%[7]s <= t.%[1]s",
		g.until, g.Events, g.dialect.Names(g.Keys()), instant, g.logged(), keys, g.at)
	periods := fmt.Sprintf("SELECT *, lead(%s) OVER (%s ORDER BY %[1]s) AS %[3]s FROM %[4]s", instant, partition, g.until, g.logged())
	outranked := ""
	if c := g.storedSequence(); c != nil {
		outranked = fmt.Sprintf("WHEN s.%s = t.%s AND s.%s < t.%s THEN NULL ", g.at, instant, g.order, c.sql())
	}
	kind := "CASE " + outranked + mergerule.Classify("s."+g.deletes, "(t."+g.only(changeType).sql()+" <> 'D')", g.anyDiffers(g.withRole(tracked))) + " END"
	message := g.dialect.Message("the effective time ", g.at, " is not later than ", g.until, ", which the table has for the key ", g.keyText(),
		"; HISTORY only appends, so use SCD2 for changes that come late")
	return fmt.Sprintf("SELECT %s FROM (SELECT s.* FROM (%s) AS s LEFT JOIN (%s) AS t ON %s AND t.%s <= s.%s AND coalesce(s.%[6]s < t.%[7]s, true) WHERE %[8]s IS NOT NULL) ORDER BY 1 LIMIT 1",
		message, late, periods, keys, instant, g.at, g.until, kind)
}

// carriedForLedger returns what a step keeps of its event s for toRemember, each as an item of a select list and by name.
func (g generator) carriedForLedger() (items, names []string) {
	if g.Ledger == "" {
		return nil, nil
	}
	names = append(g.steering(), g.floor)
	if g.effective != "" {
		names = append(g.steering(), g.known)
	}
	for _, name := range names {
		items = append(items, "s."+name)
	}
	return items, append(names, list(g.withRole(tracked, untracked), func(c *column) string { return incoming(c.sql()) })...)
}

// toRemember returns the condition on which a step gives an entry, and that entry's sequence.
func (g generator) toRemember() (condition, order string) {
	if g.effective != "" {
		return "(" + g.kind + " IS NULL AND NOT " + g.known + ")", g.order
	}
	order, stored := g.order, "false"
	if c := g.storedSequence(); c != nil {
		if g.options.Apply == Snapshot { // An absent key has no sequence but that of the row that it loses.
			order = "coalesce(" + order + ", " + when(g.kindIn("D"), before(c.sql()), "NULL") + ")"
		}
		stored = map[Type]string{SCD1: when(g.live, c.sql(), "NULL"), SCD2: when(g.live, c.sql(), before(c.sql())), History: c.sql()}[g.options.kind()]
		stored = "coalesce(" + stored + " >= " + order + ", false)"
	}
	return fmt.Sprintf("(coalesce(%s > %s, %[1]s IS NOT NULL) AND NOT %[3]s)", order, g.floor, stored), order
}

// withEntry has a step's side exist also if it gives an entry. If it adds no row, it then has the entry's values.
func (g generator) withEntry(s side) side {
	remembers, _ := g.toRemember()
	acts := "coalesce(" + s.exists + ", false)"
	adds := "(" + acts + " AND " + s.add + ")"
	return side{
		exists: "(" + acts + " OR " + remembers + ")", add: adds, count: when(acts, s.count, "NULL"), born: "(" + acts + " AND " + s.born + ")",
		address: func(name string) string { return when(acts, s.address(name), "NULL") },
		value: func(c *column) string {
			switch isSupplied := c.role == tracked || c.role == untracked; {
			case !g.isRemembered(c):
			case g.effective != "" && isSupplied:
				return when(adds, s.value(c), incoming(c.sql()))
			case g.effective != "" && c.role == start:
				return when(adds, s.value(c), g.at)
			case isSupplied: // A delete may bring only its key, or find no row.
				return when(adds, s.value(c), "coalesce("+s.value(c)+", "+incoming(c.sql())+")")
			}
			return s.value(c)
		},
	}
}
