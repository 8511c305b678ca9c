package scd

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/flightlake/flightlake/internal/base/types"
)

// maxTelltales bounds what is read twice if they do not tell.
const maxTelltales = 4

// telltaleKinds are cheap to read, the likeliest to change first.
var telltaleKinds = []types.Kind{types.TimestampTZ, types.Timestamp, types.Decimal, types.Double, types.BigInt, types.Integer, types.Date}

// Matches returns a query that spares an upsert the reading of most stored columns, or "" if there is none.
//
// It yields the rows of the target that events match, with NULL in most columns that the events replace
// anyway. The further column "$$settled" says that the others already show what the event does. If
// that is true of all rows, they can stand for the target in Changes; for Checks they always can.
func (m *Merge) Matches(r Relations) string {
	if m.options.kind() != SCD1 || m.options.Apply != Changes || m.options.Where != "" || m.effective != "" {
		return ""
	}
	g := generator{m, r}
	rank := func(c *column) int { return slices.Index(telltaleKinds, types.Of(c.Type).Kind) }
	telltales := slices.DeleteFunc(m.withRole(tracked), func(c *column) bool { return rank(c) < 0 })
	slices.SortStableFunc(telltales, func(a, b *column) int { return cmp.Compare(rank(a), rank(b)) })
	telltales = telltales[:min(len(telltales), maxTelltales)]
	spared := slices.DeleteFunc(m.withRole(tracked, untracked), func(c *column) bool { return c == g.storedSequence() || slices.Contains(telltales, c) })
	if len(telltales) == 0 || len(spared) == 0 {
		return ""
	}
	items := list(m.columns, func(c *column) string {
		if slices.Contains(spared, c) {
			return m.dialect.Cast("NULL", types.Of(c.Type)) + " AS " + c.sql()
		}
		return "t." + c.sql()
	})
	for _, name := range m.address {
		items = append(items, "t."+name)
	}
	return fmt.Sprintf("SELECT %s, s.%s OR %s AS %s FROM %s AS t JOIN %s AS s ON %s",
		commas(items), m.deletes, g.anyDiffers(telltales), m.dialect.Name("$$settled"), r.Target, r.Events, g.sameKeys(m.withRole(key)))
}
