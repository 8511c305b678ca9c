package bind

import (
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/sql/syntax"
)

// Mentions are those of the queries around a scan, from the innermost out, as far as its columns pass through them.
type Mentions struct {
	queries []syntax.Mentions
	// Nested says that the scan is in a view or a flow's step, of whose columns the outer query may use few.
	Nested bool
}

func (m *Mentions) add(outer syntax.Mentions) {
	m.Nested = len(m.queries) > 0
	if !m.Nested || m.queries[len(m.queries)-1].Passes {
		m.queries = append(m.queries, outer)
	}
}

// Fields returns the ids of the columns that can be used, or nil if any can.
func (m *Mentions) Fields(schema *iceberg.Schema) map[int]bool {
	if len(m.queries) == 0 || m.queries[len(m.queries)-1].Passes || slices.ContainsFunc(m.queries, func(q syntax.Mentions) bool { return q.Unnamed }) {
		return nil
	}
	ids := map[int]bool{}
	for _, field := range schema.Fields() {
		name := strings.ToLower(field.Name)
		if slices.ContainsFunc(m.queries, func(q syntax.Mentions) bool { return q.Names[name] }) {
			ids[field.ID] = true
		}
	}
	return ids
}
