// Package analyze is the second phase of planning: it finds out what each scan of a bound query needs.
//
// It has no optimizer of its own. DuckDB optimizes the query with an empty table, a probe, behind each scan, and hands
// each probe the filters that it could push down, folded and with the parameters bound. Those are then translated into
// a scanplan.Filter. A rule for a new kind of condition goes into the translator, in filter.go.
package analyze

import (
	"context"

	"github.com/flightlake/flightlake/internal/duckdb"
	"github.com/flightlake/flightlake/internal/plan/bind"
	"github.com/flightlake/flightlake/internal/plan/env"
	"github.com/flightlake/flightlake/scanplan"
)

// Request is what one scan needs.
type Request struct {
	*bind.Scan
	// Filter wants every row that can change the query's result, and perhaps more.
	Filter scanplan.Filter

	// conditions has those that reached the probe, if there was one.
	conditions *translator
}

func newRequest(scan *bind.Scan, conditions *translator) Request {
	return Request{Scan: scan, Filter: conditions.filter(), conditions: conditions}
}

// Unfiltered returns a request for all the rows of each scan.
func Unfiltered(q *bind.Query) []Request {
	requests := make([]Request, len(q.Scans))
	for i, scan := range q.Scans {
		requests[i] = Request{Scan: scan, Filter: everything}
	}
	return requests
}

// Filters returns a request for each scan, with the conditions that DuckDB can push down to it.
func Filters(ctx context.Context, e *env.Statement, q *bind.Query) ([]Request, error) {
	if len(q.Scans) == 0 {
		return nil, nil
	}
	if q.Lookup != nil {
		scan := q.Scans[0]
		return []Request{newRequest(scan, &translator{fields: scan.Source.Schema().Fields(), scans: [][]*duckdb.Expr{q.Lookup.Filters}})}, nil
	}
	probes := make([]*duckdb.Probe, len(q.Scans))
	for i, scan := range q.Scans {
		probes[i] = scan.Relation.Probe(scan.Columns)
	}
	if err := optimize(ctx, e, q); err != nil {
		return nil, err
	}
	requests, crossings := make([]Request, len(q.Scans)), newCrossings(ctx, e.Conn)
	for i, scan := range q.Scans {
		requests[i] = newRequest(scan, &translator{fields: scan.Source.Schema().Fields(), scans: probes[i].Scans(), crossings: crossings})
	}
	return requests, nil
}

// optimize has DuckDB plan the query without running it. Nobody reads the plan, and drawing it as boxes would take as
// long as making it.
func optimize(ctx context.Context, e *env.Statement, q *bind.Query) error {
	return q.WithTruncator(ctx, func() error {
		_, err := e.Conn.Exec(ctx, "EXPLAIN (FORMAT json) FROM ("+q.SQL+")", e.Params)
		return err
	})
}
