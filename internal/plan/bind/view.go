package bind

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/duckdb"
	"github.com/flightlake/flightlake/internal/plan/inspect"
)

// maxViewDepth and maxViewScans keep views built on views from growing without end.
const (
	maxViewDepth = 64
	maxViewScans = 4096
)

// BindView binds the query of a new view, which is to have a name and to look for tables in a schema.
func (s *Scope) BindView(ctx context.Context, name catalog.Ident, schema, sql string) (*Query, error) {
	return s.bindView(ctx, name, schema, sql, &viewBinding{sources: map[string]*iceberg.Schema{}})
}

func (s *Scope) bindView(ctx context.Context, name catalog.Ident, schema, sql string, binding *viewBinding) (*Query, error) {
	switch {
	case slices.Contains(s.views, name):
		return nil, fault.Invalid.Errorf("view %s refers to itself", name)
	case len(s.views) == maxViewDepth:
		return nil, fault.Exhausted.Errorf("views nest deeper than the limit of %d", maxViewDepth)
	}
	binding.sessionSchema = s.sessionSchema()
	binding.holdsFields = s.view != nil && s.view.holdsFields
	inner := s.inner(schema)
	inner.view = binding
	inner.views = append(slices.Clip(s.views), name)
	q, err := inner.Bind(ctx, sql)
	if err != nil {
		return nil, err
	}
	for _, scan := range q.Scans {
		if scan.Table.Ident.Schema == catalog.TempSchema && name.Schema != catalog.TempSchema {
			return nil, fault.Invalid.Errorf("only a temporary view can read the temporary table %s", scan.Table.Ident.Name)
		}
	}
	return q, nil
}

// inner returns the scope for a query that stands for a name in another, and sees nothing of that one's statement.
func (s *Scope) inner(schema string) *Scope {
	return &Scope{
		Shared: s.Shared, Conn: s.Conn, Txn: s.Txn, User: s.User, Activity: s.Activity, System: s.System, Schema: schema,
		Defer: s.Defer, TimeZone: s.TimeZone, NoPruning: s.NoPruning, ReadOnly: s.ReadOnly, Unguarded: s.Unguarded, deltaReads: s.DeltaReads(),
		objects: s.objectReads(), takesMax: s.takesMax,
	}
}

// boundView is a view with the SQL that stands for it.
type boundView struct {
	name catalog.Ident
	sql  string
	// query is the view's own, of which sql selects the columns.
	query   *Query
	columns []string
}

// blameView says in an error which view no longer fits its tables, if one does not.
func (q *Query) blameView(err error) error {
	if !strings.HasPrefix(err.Error(), "Binder Error") {
		return err
	}
	for _, view := range q.views {
		if _, _, own := q.scope.Conn.Describe(view.sql); own != nil && strings.HasPrefix(own.Error(), "Binder Error") {
			return fmt.Errorf("view %s no longer fits its tables; replace it: %w", view.name, err)
		}
	}
	return err
}

// addView makes a view's scans the query's own, so that the query's conditions prune them.
func (q *Query) addView(ctx context.Context, relation *duckdb.Relation, view *catalog.Table) error {
	sql, dialect := inspect.ViewSQL(view)
	if dialect != inspect.Dialect {
		return fault.Unsupported.Errorf("view %s is in the SQL of %s, which may mean something else here; SHOW CREATE VIEW has its text", view.Ident, dialect)
	}
	schema := cmp.Or(strings.Join(view.View.CurrentVersion().DefaultNamespace, "."), catalog.DefaultSchema)
	binding, err := storedBinding(view)
	if err != nil {
		return fmt.Errorf("view %s: %w", view.Ident, err)
	}
	inner, err := q.scope.bindView(ctx, view.Ident, schema, sql, binding)
	if err != nil {
		return fmt.Errorf("view %s: %w", view.Ident, err)
	}
	// By name, since a view without a record of its sources gains the columns that they gain.
	columns := types.FieldNames(view.Schema.Fields())
	items := make([]string, len(columns))
	for i, name := range columns {
		items[i] = quote.Name(inner.unqualifiedName(name)) + " AS " + quote.Name(name)
	}
	sql = "SELECT " + strings.Join(items, ", ") + " FROM (" + inner.SQL + "\n)"
	if err := inner.checkMissing(ctx, sql); err != nil {
		return fmt.Errorf("view %s: %w", view.Ident, err)
	}
	relation.Define(sql)
	inner.views = append(inner.views, boundView{view.Ident, sql, inner, columns})
	return q.absorb(inner)
}

// absorb makes the scans of a query that stands for a name in q its own.
func (q *Query) absorb(inner *Query) error {
	q.views, q.partial = append(q.views, inner.views...), append(q.partial, inner.partial...)
	q.Scans, q.listings, q.originals = append(q.Scans, inner.Scans...), append(q.listings, inner.listings...), append(q.originals, inner.originals...)
	q.Tree.Filtered, q.Tree.Bare = q.Tree.Filtered || inner.Tree.Filtered, false
	q.Tree.Collated, q.Tree.Tries = q.Tree.Collated || inner.Tree.Collated, q.Tree.Tries || inner.Tree.Tries
	q.Tree.MayListNull = q.Tree.MayListNull || inner.Tree.MayListNull
	q.Tree.OnlyColumns = q.Tree.OnlyColumns && inner.Tree.OnlyColumns && !slices.Contains(inner.Tree.Functions, "sum")
	q.Tree.TruncationUnits = slices.Concat(q.Tree.TruncationUnits, inner.Tree.TruncationUnits)
	q.Tree.TruncationBounds += inner.Tree.TruncationBounds
	q.Tree.OtherTruncations += inner.Tree.OtherTruncations
	q.Tree.Calls = append(q.Tree.Calls, inner.Tree.Calls...)
	if max(len(q.Scans)+len(q.Tree.Calls), len(q.views)) > maxViewScans {
		return fault.Exhausted.Errorf("the query's views refer to tables or views more than %d times", maxViewScans)
	}
	return nil
}
