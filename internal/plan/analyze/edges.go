package analyze

import (
	"context"
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/duckdb"
	"github.com/flightlake/flightlake/internal/plan/bind"
	"github.com/flightlake/flightlake/internal/plan/env"
	"github.com/flightlake/flightlake/scanplan"
)

// DuckDB hands "d >= a AND d < b" to a probe as a BETWEEN that does not say whether it includes its ends, or edges.
// Filter takes them as included, which is safe, but would make a query for one day read two.

// WithoutEdges returns what the request's filter would be if no range included its ends. Ok is false if it has no range.
// The filter may want too few rows: it only tells whether SettleEdges could save a file.
func (r Request) WithoutEdges() (_ scanplan.Filter, ok bool) {
	if r.conditions == nil || len(r.conditions.edges) == 0 {
		return r.Filter, false
	}
	return r.excluding(r.conditions.edges).Filter, true
}

func (r Request) excluding(edges []edge) Request {
	narrowed := *r.conditions
	narrowed.excluded = edges
	return newRequest(r.Scan, &narrowed)
}

// SettleEdges returns some of a query's requests again, less the edges that are proven to lie outside their ranges.
//
// It probes once more with "d <> b" added. The optimizer drops that condition exactly when the others already imply it.
func SettleEdges(ctx context.Context, e *env.Statement, q *bind.Query, requests []Request) ([]Request, error) {
	probes := make([]*duckdb.Probe, len(requests))
	for i, r := range requests {
		var conditions []string
		for _, edge := range r.conditions.edges {
			conditions = append(conditions, edge.exclusion())
		}
		inner := e.Conn.NewRelation("probe")
		probes[i] = inner.Probe(r.Columns)
		r.Relation.Define("FROM " + inner.Name() + " WHERE " + strings.Join(conditions, " AND "))
	}
	if err := optimize(ctx, e, q); err != nil {
		return nil, err
	}
	settled := make([]Request, len(requests))
	for i, r := range requests {
		again := probes[i].Scans()
		settled[i] = r.excluding(slices.DeleteFunc(slices.Clone(r.conditions.edges), func(edge edge) bool {
			return len(again) == 0 || slices.ContainsFunc(again, func(filters []*duckdb.Expr) bool { return !r.conditions.dropped(edge, filters) })
		}))
	}
	return settled, nil
}

// dropped reports whether a scan's filters still end at the edge, and nothing else among them
// could be the added condition in some other form.
func (t *translator) dropped(e edge, filters []*duckdb.Expr) bool {
	bounded := false
	for _, filter := range filters {
		if !t.mentions(filter, e.path) {
			continue
		}
		isEdge := func(constant *duckdb.Expr) bool {
			found, ok := t.edge(filter.Children[0], constant)
			return ok && found.equals(e)
		}
		switch filter.Kind {
		case duckdb.Between:
			bounded = bounded || slices.ContainsFunc(filter.Children[1:], isEdge)
		case duckdb.NotEqual:
			if _, plain := t.edge(filter.Children[0], filter.Children[1]); !plain || isEdge(filter.Children[1]) {
				return false
			}
		default:
			return false
		}
	}
	return bounded
}

func (t *translator) mentions(e *duckdb.Expr, path types.Path) bool {
	if own := t.path(e); own != nil {
		return own.Field().ID == path.Field().ID
	}
	return slices.ContainsFunc(e.Children, func(child *duckdb.Expr) bool { return t.mentions(child, path) })
}
