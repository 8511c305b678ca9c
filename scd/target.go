package scd

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/flightlake/flightlake/internal/mergerule"
	"github.com/flightlake/flightlake/internal/quote"
	"github.com/flightlake/flightlake/internal/types"
)

// live is true for a state that has a current row.
const live = `"$$live"`

// Relations are what the generated queries read, each as it would stand after FROM.
type Relations struct {
	// Events holds the rows of Merge.Decode.
	Events string
	// Table is the whole table.
	Table string
	// Target is the table with the further columns "$$file", "$$pos" and "$$row_id". It may leave
	// out rows whose Merge.Bounding columns match no event.
	Target string
	// Alias is the name by which the filter knows the table.
	Alias string
	// NoNullKeys promises that no event has a NULL key, which allows faster joins.
	NoNullKeys bool
	// Now is the default for Options.EffectiveAt.
	Now time.Time
}

// generator writes the queries of one merge over one set of relations.
type generator struct {
	*Merge
	Relations
}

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
		fmt.Sprintf(repeated, mergerule.Message("the source has the key ", m.keyText(), " ", "count(*)", " times"+hint), r.Events, m.identity()),
		fmt.Sprintf(repeated, mergerule.Message("the key ", m.keyText(), " matches ", "count(*)", " live rows of the table"),
			g.matching("("+g.states(r.Target)+")", m.withRole(key)), quote.Names(m.Keys())),
	)
	if m.options.OpenEnd != "" {
		checks = append(checks, g.checkBeforeOpenEnd())
	}
	switch {
	case m.effective != "":
		checks = append(checks, g.checkOrderByKey())
	case m.options.kind() != SCD1:
		checks = append(checks, g.checkOrder())
	}
	return checks
}

// checkValues names the option whose text is no value of its type, which a failing cast would not.
func (m *Merge) checkValues() (checks []string) {
	check := func(option, text, typeName string) {
		checks = append(checks, fmt.Sprintf("SELECT %s WHERE TRY_CAST(%s AS %s) IS NULL",
			quote.Text(fmt.Sprintf("option %s: %q is no %s", option, text, typeName)), quote.Text(text), typeName))
	}
	if m.options.EffectiveAt != "" {
		check("effective_at", m.options.EffectiveAt, "TIMESTAMPTZ")
	}
	for _, c := range m.columns {
		switch typeName := types.Of(c.Type).Text; {
		case c.NullReplacement != nil:
			check("null_replacement", *c.NullReplacement, typeName)
		case c.role == end && m.options.OpenEnd != "":
			check("open_end", m.options.OpenEnd, typeName)
		}
	}
	return checks
}

// LiveRows returns a query that counts the table's live rows within the filter.
func (m *Merge) LiveRows(r Relations) string {
	return fmt.Sprintf("SELECT count(*) FROM (%s) WHERE %s", generator{m, r}.states(r.Table), live)
}

// sameKeys compares the keys of an event s and a state t.
func (g generator) sameKeys(columns []*column) string {
	return strings.Join(list(columns, func(c *column) string {
		return mergerule.SameKey("s."+c.sql(), "t."+c.sql(), !g.NoNullKeys)
	}), " AND ")
}

// matching narrows rows, as t, to those that agree with some event in the given columns.
func (g generator) matching(rows string, columns []*column) string {
	if len(columns) == 0 {
		return rows + " AS t"
	}
	return fmt.Sprintf("%s AS t SEMI JOIN %s AS s ON %s", rows, g.Events, g.sameKeys(columns))
}

// within returns, as t, the rows of a table that lie in the filter and meet a further condition.
func (g generator) within(table, condition string) string {
	if g.options.Where != "" {
		condition = "(" + g.options.Where + ") AND (" + condition + ")"
	}
	limits := slices.DeleteFunc(g.withRole(key), func(c *column) bool { return !c.limits })
	return g.matching(fmt.Sprintf("(FROM %s AS %s WHERE %s)", table, quote.Name(g.Alias), condition), limits)
}

// states returns each key's present row. It may be the record of a deletion, or a closed version.
func (g generator) states(table string) string {
	switch g.options.kind() {
	case SCD2:
		if g.storedSequence() == nil {
			return "SELECT *, true AS " + live + " FROM " + g.within(table, g.isOpen())
		}
		// A deleted key's last version still holds off older rows.
		return mergerule.Latest(fmt.Sprintf("SELECT *, %s AS %s FROM %s", g.isOpen(), live, g.within(table, "true")),
			quote.Names(g.Keys()), fmt.Sprintf("CASE WHEN NOT %s THEN %s END DESC NULLS FIRST", live, g.only(start).sql()))
	case History: // The filter comes second, or it could pass off an older row as the latest.
		return "FROM " + g.within("("+mergerule.LatestOfLog(table, g.Keys(), g.only(changeType).sql(), g.only(start).sql(), live)+")", "true")
	}
	return "SELECT *, true AS " + live + " FROM " + g.within(table, "true")
}

func (g generator) isOpen() string {
	return mergerule.IsOpen(g.only(end).sql(), types.Of(g.only(end).Type), g.options.OpenEnd)
}

func (g generator) openEnd() string {
	return mergerule.OpenEnd(g.options.OpenEnd, types.Of(g.only(end).Type))
}

func (g generator) checkBeforeOpenEnd() string {
	instant, from := g.instant(), ""
	if g.effective != "" {
		instant, from = "max("+at+")", " FROM "+g.Events
	}
	return fmt.Sprintf("SELECT %s FROM (SELECT %s AS instant%s) WHERE instant >= %s",
		mergerule.Message("the effective time ", "instant", " is not before open_end, ", g.openEnd(), ""), instant, from, g.openEnd())
}

// instant returns the time of a batch, as a value of the start column's type.
func (g generator) instant() string {
	text := g.options.EffectiveAt
	if text == "" {
		text = g.Now.UTC().Format("2006-01-02 15:04:05.999999+00")
	}
	return types.Cast("CAST("+quote.Text(text)+" AS TIMESTAMPTZ)", types.Of(g.only(start).Type))
}

// lastInstant is the latest time that a stored row records.
func (g generator) lastInstant() string {
	if c := g.only(end); c != nil {
		return fmt.Sprintf("greatest(%s, CASE WHEN NOT %s THEN %s END)", g.only(start).sql(), g.isOpen(), c.sql())
	}
	return g.only(start).sql()
}

func (g generator) outOfOrder(instant string) string {
	return mergerule.Message("the effective time ", instant, " is not later than ", g.lastInstant(), ", which the table has for the key ", g.keyText(), "")
}

func (g generator) checkOrder() string {
	// Spelled so that the files' statistics alone can show that there is no such row.
	late := g.only(start).sql() + " >= " + g.instant()
	if c := g.only(end); c != nil {
		late += fmt.Sprintf(" OR %s >= %s AND NOT %s", c.sql(), types.Cast(g.instant(), types.Of(c.Type)), g.isOpen())
	}
	return fmt.Sprintf("SELECT %s FROM %s ORDER BY 1 LIMIT 1", g.outOfOrder(g.instant()), g.within(g.Table, late))
}

func (g generator) checkOrderByKey() string {
	keys := quote.Names(g.Keys())
	return fmt.Sprintf("SELECT %s FROM (SELECT t.*, s.%s FROM (FROM %s) AS t JOIN (SELECT %s, min(%[2]s) AS %[2]s FROM %[5]s GROUP BY %[4]s) AS s ON %[6]s) "+
		"WHERE %[7]s >= %[2]s ORDER BY 1 LIMIT 1",
		g.outOfOrder(at), at, g.within(g.Target, "true"), keys, g.Events, g.sameKeys(g.withRole(key)), g.lastInstant())
}
