package query

import (
	"context"
	"fmt"
	"strings"

	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/plan/bind"
	"github.com/flightlake/flightlake/internal/sql/syntax"
	"github.com/flightlake/flightlake/internal/storage"
)

func writesParquet(export *syntax.Export) bool {
	for _, option := range export.Options {
		if option.Name == "format" {
			return strings.EqualFold(strings.Trim(option.Value, `'"()`), "parquet")
		}
	}
	return strings.HasSuffix(strings.ToLower(export.Path), ".parquet")
}

// Export carries out COPY … TO, and returns the number of rows written.
func Export(ctx context.Context, scope *bind.Scope, export *syntax.Export) (int64, error) {
	path, err := scope.Gate.CheckExport(scope.User, export)
	if err != nil {
		return 0, err
	}
	if storage.IsRemote(path) {
		return exportObjects(ctx, scope, export, path)
	}
	return exportTo(ctx, scope, export, path)
}

// exportTo writes to a local path.
func exportTo(ctx context.Context, scope *bind.Scope, export *syntax.Export, path string) (int64, error) {
	q, err := scope.Prepare(ctx, export.Query)
	if err != nil {
		return 0, err
	}
	var exact bind.Projection
	if writesParquet(export) {
		if exact, err = parquetProjection(ctx, scope, q); err != nil {
			return 0, q.RestoreError(err)
		}
	}
	sql := fmt.Sprintf("COPY (%s) TO %s", exact.Over(q.SQL), quote.Text(path))
	if export.Options != nil {
		options := make([]string, len(export.Options))
		for i, option := range export.Options {
			options[i] = option.Name + " " + option.Value
		}
		sql += " (" + strings.Join(options, ", ") + ")"
	}
	rows, err := scope.Conn.Exec(ctx, sql, scope.Params)
	if err != nil {
		return 0, q.RestoreError(err)
	}
	return rows, nil
}
