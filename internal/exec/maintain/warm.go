package maintain

import (
	"context"
	"fmt"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/plan/source"
)

// warmTable changes nothing in the lake, and so works on a read-only server. It asks for a writer all the same, since it
// reads the whole table whatever the limits on scans, and may evict other tables.
func (r *Runner) warmTable(ctx context.Context, args arguments) ([]any, error) {
	t, err := r.ResolveTable(ctx, args.table)
	if err != nil {
		return nil, err
	}
	table := source.Iceberg{Env: r.Statement, Table: t}.Hot()
	if table == nil {
		return nil, fault.Invalid.Errorf("the temporary table %s cannot be kept in the hot cache", t.Ident.Name)
	}
	if err := r.User.RequireIn(t.Ident.Schema, r.Role); err != nil {
		return nil, err
	}
	w, err := r.HotCache.Warm(ctx, table)
	if err != nil {
		return nil, fmt.Errorf("table %s: %w", t.Ident, err)
	}
	return []any{w.Files, w.Copied, w.Indexed, w.Bytes}, nil
}
