package scd

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/sql/mergerule"
)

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
	// Ledger holds the rows that Merge.Entries has given for earlier batches, with "$$since", a number that is higher for
	// later batches. It is for a merge that UsesLedger. Without it, the merge does as with Options.InOrder.
	Ledger string
	// FilterID tells the merge's filter from others in the ledger.
	FilterID string
	// RetiredSurrogate is the highest result that Merge.Retires has had. New surrogate keys are greater.
	RetiredSurrogate int64
	// Defaults has, by field id, SQL that takes the place of a column's write-default.
	Defaults map[int]string
	// HasParts says that the caller has stored each of Merge.Parts under its name, for an engine that would evaluate a CTE at each use.
	HasParts bool
	// MayRepeat has Checks accept the table's latest instant for the batch. Merge.CheckRepeat must then be run too.
	MayRepeat bool
}

// generator writes the queries of one merge over one set of relations.
type generator struct {
	*Merge
	Relations
}

// LiveRows returns a query that counts the table's live rows within the filter.
func (m *Merge) LiveRows(r Relations) string {
	return fmt.Sprintf("SELECT count(*) FROM (%s) WHERE %s", generator{m, r}.states(r.Table), m.live)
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
	return g.matching(fmt.Sprintf("(SELECT * FROM %s AS %s WHERE %s)", table, g.dialect.Name(g.Alias), condition), limits)
}

// states returns each key's present row. It may be the record of a deletion, or a closed version.
func (g generator) states(table string) string {
	switch g.options.kind() {
	case SCD2:
		if g.storedSequence() == nil {
			return "SELECT *, true AS " + g.live + " FROM " + g.within(table, g.isOpen())
		}
		// A deleted key's last version still holds off older rows.
		return g.dialect.Latest(fmt.Sprintf("SELECT *, %s AS %s FROM %s", g.isOpen(), g.live, g.within(table, "true")),
			g.dialect.Names(g.Keys()), fmt.Sprintf("CASE WHEN NOT %s THEN %s END DESC NULLS FIRST", g.live, g.only(start).sql()))
	case History: // The filter comes second, or it could pass off an older row as the latest.
		return "SELECT * FROM " + g.within("("+g.dialect.LatestOfLog(table, g.Keys(), g.only(changeType).sql(), g.only(start).sql(), g.live)+")", "true")
	}
	return "SELECT *, true AS " + g.live + " FROM " + g.within(table, "true")
}

func (g generator) isOpen() string {
	return g.dialect.IsOpen(g.only(end).sql(), types.Of(g.only(end).Type), g.options.OpenEnd)
}

func (g generator) openEnd() string {
	return g.dialect.OpenEnd(g.options.OpenEnd, types.Of(g.only(end).Type))
}

var instantType = types.SQL{Kind: types.TimestampTZ, Text: "TIMESTAMPTZ"}

// instant returns the time of a batch, as a value of the start column's type.
func (g generator) instant() string {
	text := g.options.EffectiveAt
	if text == "" {
		text = g.Now.UTC().Format("2006-01-02 15:04:05.999999+00")
	}
	return g.dialect.Cast(g.dialect.Value(text, instantType), types.Of(g.only(start).Type))
}
