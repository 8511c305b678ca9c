package query

import (
	"context"
	"fmt"
	"strings"

	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/plan"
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
func Export(ctx context.Context, planner *plan.Planner, export *syntax.Export) (int64, error) {
	path, err := planner.Gate.CheckExport(planner.User, export)
	if err != nil {
		return 0, err
	}
	if storage.IsRemote(path) {
		return exportObjects(ctx, planner, export, path)
	}
	return exportTo(ctx, planner, export, path)
}

// exportTo writes to a local path.
func exportTo(ctx context.Context, planner *plan.Planner, export *syntax.Export, path string) (int64, error) {
	q, err := planner.Prepare(ctx, export.Query, bind.Options{})
	if err != nil {
		return 0, err
	}
	var exact projection
	if writesParquet(export) {
		if exact, err = parquetProjection(ctx, planner, q.Query); err != nil {
			return 0, q.RestoreError(err)
		}
	}
	sql := fmt.Sprintf("COPY (%s) TO %s", exact.over(q.SQL), quote.Text(path))
	if export.Options != nil {
		options := make([]string, len(export.Options))
		for i, option := range export.Options {
			options[i] = option.Name + " " + option.Value
		}
		sql += " (" + strings.Join(options, ", ") + ")"
	}
	rows, err := planner.Conn.Exec(ctx, sql, planner.Params)
	if err != nil {
		return 0, q.RestoreError(err)
	}
	return rows, nil
}
