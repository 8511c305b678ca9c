package bind

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/base/activity"
	"github.com/flightlake/flightlake/internal/base/parallel"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/duckdb"
	"github.com/flightlake/flightlake/internal/plan/inspect"
	"github.com/flightlake/flightlake/scanplan"
)

// smallScanBytes of Parquet become a few times as much in memory.
const smallScanBytes = 16 << 20

// Plan prunes each scan and makes it read the files that remain.
func (q *Query) Plan(ctx context.Context) error {
	defer q.scope.Activity.Enter(activity.Planning)()
	if err := q.prune(ctx, q.worthProbing()); err != nil {
		return err
	}
	if err := q.admit(); err != nil {
		return err
	}
	return q.defineScans(ctx)
}

func (q *Query) admit() error {
	for _, scan := range q.Scans {
		q.scope.Txn.NoteRead(scan.Table, scan.Filter)
		scan.selection = selection{footers: q.scope.Explaining, used: scan.mentions.fields(scan.Table)}
	}
	return q.scope.admit(q.Scans)
}

func (q *Query) defineScans(ctx context.Context) error {
	s, distant := q.scope, slices.DeleteFunc(slices.Clone(q.Scans), (*Scan).isAtHand)
	if !s.Explaining && (q.checksTooMuch() || slices.ContainsFunc(q.Scans, (*Scan).mayUseUnsupported) || slices.ContainsFunc(distant, func(scan *Scan) bool {
		return scan.selection.fields == nil && slices.ContainsFunc(scan.Plan.Files, func(file scanplan.File) bool { return !scan.Table.Store.IsSmall(file.Bytes) })
	})) {
		if _, err := q.selectColumns(ctx, q.SQL); err != nil {
			return err
		}
	}
	if len(distant) > 1 { // Together, and not in turn below.
		holds := s.holdsToTheEnd()
		if err := parallel.Within(ctx, len(distant), distant, func(ctx context.Context, _ int, scan *Scan) error {
			_, err := s.fetch(ctx, holds, scan.Table, scan.Plan.Files, scan.selection)
			return err
		}); err != nil {
			return err
		}
	}
	if err := q.suitSettings(ctx); err != nil {
		return err
	}
	for _, scan := range q.Scans {
		query, err := s.read(ctx, reading{table: scan.Table, files: scan.Plan.Files, target: scan.target, selection: scan.selection, holds: s.holdsToTheEnd()})
		if err != nil {
			return err
		}
		scan.define(query)
	}
	return q.fetchObjectColumns(ctx)
}

// mayUseUnsupported reports whether only DuckDB's plan can show that the scan needs no column of an unsupported type.
func (s *Scan) mayUseUnsupported() bool {
	return slices.ContainsFunc(s.Table.Schema.Fields(), func(field iceberg.NestedField) bool {
		return s.selection.uses(field.ID) && types.IsUnsupported(field)
	})
}

// Prune finds each scan's filter and files, and opens none of them.
func (q *Query) Prune(ctx context.Context) error { return q.prune(ctx, true) }

// PruneForClient is Prune for a query whose rows go to a client, less the files that manifests answer for.
func (q *Query) PruneForClient(ctx context.Context) error {
	if err := q.prune(ctx, q.scope.Explaining || q.worthProbing()); err != nil {
		return err
	}
	return q.countFromManifests(ctx)
}

// Small reports whether the planned query is known to read little.
func (q *Query) Small() bool {
	var bytes int64
	for _, scan := range q.Scans {
		bytes += scan.Plan.Bytes()
	}
	for _, call := range q.Tree.Calls {
		if call.Name != "input" || !q.scope.Input.Small() {
			return false
		}
	}
	return bytes < smallScanBytes
}

// YieldsOnlyGivenRows reports whether the query reads no table, and has at most the rows of its text or its input.
func (q *Query) YieldsOnlyGivenRows() bool {
	t := q.Tree
	return len(t.Tables) == 0 && len(t.Nodes) == 1 && len(t.Sources) == 1 && !slices.ContainsFunc(t.Functions, func(name string) bool {
		return slices.Contains([]string{"unnest", "unlist", "generate_subscripts", "regexp_split_to_table"}, name)
	})
}

// worthProbing is false where a probe, which takes a millisecond or more, could not pay.
func (q *Query) worthProbing() bool {
	return q.Tree.Filtered && !q.scope.NoConditions && slices.ContainsFunc(q.Scans, func(scan *Scan) bool {
		snapshot := scan.Table.Head()
		return !q.scope.ReadOnly || q.scope.guardsScans() || q.hidesInstants() || snapshot != nil && (snapshot.Summary == nil || snapshot.Summary.Properties["total-data-files"] != "1")
	})
}

func (q *Query) prune(ctx context.Context, probe bool) error {
	// Left empty during the probe, these would let the optimizer drop the scans that they are joined to.
	for _, l := range q.listings {
		rows, err := l.Rows(ctx)
		if err != nil {
			return err
		}
		l.relation.Define(inspect.Listing{Columns: l.Columns, Rows: rows}.SQL())
	}
	probe = probe && !q.scope.NoPruning && len(q.Scans) > 0
	if probe {
		if err := q.explain(ctx); err != nil {
			return err
		}
	}
	doubts, crossings := map[*Scan]*translator{}, q.scope.newCrossings(ctx)
	for _, scan := range q.Scans {
		t := &translator{fields: scan.Table.Schema.Fields(), crossings: crossings}
		if probe {
			t.scans = scan.probe.Scans()
			scan.probed = t
		}
		if err := q.planScan(ctx, scan, t.filter()); err != nil {
			return err
		}
		if len(t.edges) > 0 && len(scan.Plan.Files) > 0 {
			t.excluded = t.edges
			hopeful := *scan
			if err := q.planScan(ctx, &hopeful, t.filter()); err != nil {
				return err
			}
			if len(hopeful.Plan.Files) < len(scan.Plan.Files) {
				doubts[scan] = t
			}
		}
	}
	return q.settleEdges(ctx, doubts)
}

func (q *Query) explain(ctx context.Context) error {
	for _, scan := range q.Scans {
		scan.probe.Reset()
	}
	// Nobody reads the plan, and drawing it as boxes would take as long as making it.
	return q.withTruncator(ctx, func() error {
		_, err := q.scope.Conn.Exec(ctx, "EXPLAIN (FORMAT json) FROM ("+q.SQL+")", q.scope.Params)
		return err
	})
}

func (q *Query) planScan(ctx context.Context, scan *Scan, filter scanplan.Filter) (err error) {
	if scan.Filter = filter; scan.target != nil && !q.scope.NoPruning {
		scan.Filter = scanplan.And(filter, scan.target.Filter)
	}
	if snapshot := deltaOf(scan.Table); snapshot != nil {
		if scan.Plan, err = snapshot.Plan(scan.Filter); err != nil {
			return fmt.Errorf("table %s: %w", scan.Table.Ident, err)
		}
		return nil
	}
	if scan.Plan, err = q.scope.Txn.Planner().Plan(ctx, scan.Table.Scan(scan.Filter)); err == nil && scan.target != nil {
		scan.Plan.Files = slices.DeleteFunc(scan.Plan.Files, func(file scanplan.File) bool { return scan.target.Skip[file.Path] })
	}
	return err
}

// settleEdges finds out whether ranges include their ends, where that decides about a file.
//
// DuckDB hands "d >= a AND d < b" to a probe as a BETWEEN that does not say. Taking b as included
// would make a query for one day read two. So probe again with "d <> b" added: the optimizer drops
// that condition exactly when the others already imply it.
func (q *Query) settleEdges(ctx context.Context, doubts map[*Scan]*translator) error {
	if len(doubts) == 0 {
		return nil
	}
	for scan, t := range doubts {
		var conditions []string
		for _, e := range t.excluded {
			conditions = append(conditions, e.exclusion())
		}
		inner := q.scope.Conn.NewRelation("probe")
		scan.probe = inner.Probe(scan.columns)
		scan.relation.Define("FROM " + inner.Name() + " WHERE " + strings.Join(conditions, " AND "))
	}
	if err := q.explain(ctx); err != nil {
		return err
	}
	for scan, t := range doubts {
		again := scan.probe.Scans()
		t.excluded = slices.DeleteFunc(slices.Clone(t.excluded), func(e edge) bool {
			return len(again) == 0 || slices.ContainsFunc(again, func(filters []*duckdb.Expr) bool { return !t.dropped(e, filters) })
		})
		if err := q.planScan(ctx, scan, t.filter()); err != nil {
			return err
		}
	}
	return nil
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
