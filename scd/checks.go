package scd

import (
	"fmt"

	"github.com/flightlake/flightlake/internal/base/types"
)

// Checks returns queries to run before Changes. If one yields a row, its text says why the merge
// must not be made.
func (m *Merge) Checks(r Relations) []string {
	g := generator{m, r}
	hint := "; to keep the latest, set sequence_column"
	if m.sequence != "" {
		hint = " with the same highest " + m.sequence
	}
	if m.effective != "" {
		hint = " at one instant" + hint
	}
	const repeated = "SELECT %s FROM %s GROUP BY %s HAVING count(*) > 1 ORDER BY 1 LIMIT 1"
	checks := append(m.checkValues(),
		fmt.Sprintf(repeated, m.dialect.Message("the source has the key ", m.keyText(), " ", "count(*)", " times"+hint), r.Events, m.identity()),
		fmt.Sprintf(repeated, m.dialect.Message("the key ", m.keyText(), " matches ", "count(*)", " live rows of the table"),
			g.matching("("+g.states(r.Target)+")", m.withRole(key)), m.dialect.Names(m.Keys())),
	)
	if m.options.OpenEnd != "" {
		checks = append(checks, g.checkBeforeOpenEnd())
	}
	switch {
	case g.placesLateEvents():
		checks = append(checks, g.timeline().checkOverlap())
	case m.effective != "" && r.Ledger != "":
		checks = append(checks, g.checkLogged())
	case m.effective != "":
		checks = append(checks, g.checkOrderByKey())
	case m.options.kind() != SCD1 && r.MayRepeat:
		checks = append(checks, g.checkOrder(">"))
	case m.options.kind() != SCD1:
		checks = append(checks, g.checkOrder(">="))
	}
	return checks
}

// CheckRepeat returns the check that Relations.MayRepeat leaves out, or "". It is to be run if the change set counts any
// row: a batch may come again at the same instant only if it changes nothing.
func (m *Merge) CheckRepeat(r Relations) string {
	if m.options.kind() == SCD1 || m.effective != "" {
		return ""
	}
	return generator{m, r}.checkOrder(">=")
}

// Repeats returns a query that yields a row if some events may be copies of others, and one for the events without the
// copies. Both are "" if the merge takes any repeated key for an error.
func (m *Merge) Repeats(events string) (probe, distinct string) {
	if m.sequence == "" && !m.UsesLedger() {
		return "", ""
	}
	return fmt.Sprintf("SELECT 1 FROM %s GROUP BY %s HAVING count(*) > 1 LIMIT 1", events, m.identity()), "SELECT DISTINCT * FROM " + events
}

// checkValues names the option whose text is no value of its type, which a failing cast would not.
func (m *Merge) checkValues() (checks []string) {
	check := func(option, text string, t types.SQL) {
		checks = append(checks, fmt.Sprintf("SELECT %s WHERE TRY_CAST(%s AS %s) IS NULL",
			m.dialect.Text(fmt.Sprintf("option %s: %q is no %s", option, text, t.Text)), m.dialect.Text(text), m.dialect.Type(t)))
	}
	if m.options.EffectiveAt != "" {
		check("effective_at", m.options.EffectiveAt, instantType)
	}
	for _, c := range m.columns {
		switch {
		case c.NullReplacement != nil:
			check("null_replacement", *c.NullReplacement, types.Of(c.Type))
		case c.role == end && m.options.OpenEnd != "":
			check("open_end", m.options.OpenEnd, types.Of(c.Type))
		}
	}
	return checks
}

func (g generator) checkBeforeOpenEnd() string {
	instant, from := g.instant(), ""
	if g.effective != "" {
		instant, from = "max("+g.at+")", " FROM "+g.Events
	}
	return fmt.Sprintf("SELECT %s FROM (SELECT %s AS instant%s) WHERE instant >= %s",
		g.dialect.Message("the effective time ", "instant", " is not before open_end, ", g.openEnd(), ""), instant, from, g.openEnd())
}

// lastInstant is the latest time that a stored row records.
func (g generator) lastInstant() string {
	if c := g.only(end); c != nil {
		return fmt.Sprintf("greatest(%s, CASE WHEN NOT %s THEN %s END)", g.only(start).sql(), g.isOpen(), c.sql())
	}
	return g.only(start).sql()
}

func (g generator) outOfOrder(instant string) string {
	return g.dialect.Message("the effective time ", instant, " is not later than ", g.lastInstant(), ", which the table has for the key ", g.keyText(), "")
}

// checkOrder refuses a table with a time that compares so with the batch's.
func (g generator) checkOrder(comparison string) string {
	// Spelled so that the files' statistics alone can show that there is no such row.
	late := g.only(start).sql() + " " + comparison + " " + g.instant()
	if c := g.only(end); c != nil {
		late += fmt.Sprintf(" OR %s %s %s AND NOT %s", c.sql(), comparison, g.dialect.Cast(g.instant(), types.Of(c.Type)), g.isOpen())
	}
	return fmt.Sprintf("SELECT %s FROM %s ORDER BY 1 LIMIT 1", g.outOfOrder(g.instant()), g.within(g.Table, late))
}

func (g generator) checkOrderByKey() string {
	keys := g.dialect.Names(g.Keys())
	return fmt.Sprintf("SELECT %s FROM (SELECT t.*, s.%s FROM (SELECT * FROM %s) AS t JOIN (SELECT %s, min(%[2]s) AS %[2]s FROM %[5]s GROUP BY %[4]s) AS s ON %[6]s) "+
		"WHERE %[7]s >= %[2]s ORDER BY 1 LIMIT 1",
		g.outOfOrder(g.at), g.at, g.within(g.Target, "true"), keys, g.Events, g.sameKeys(g.withRole(key)), g.lastInstant())
}
