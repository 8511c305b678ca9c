package tpch

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/duckdb"
)

// Generate writes NAME.parquet for each table into dir, unless an earlier call has finished doing so.
func Generate(ctx context.Context, dir string, scale float64) error {
	done := filepath.Join(dir, fmt.Sprint("scale-", scale))
	if _, err := os.Stat(done); err == nil {
		return nil
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	return duckdb.With(duckdb.Config{AllowedDirs: []string{dir}}, func(conn *duckdb.Conn) error {
		if _, err := conn.Exec(ctx, fmt.Sprintf("CALL dbgen(sf = %v)", scale), nil); err != nil {
			return err
		}
		for _, table := range Tables {
			if _, err := conn.Exec(ctx, "COPY "+table.Name+" TO "+quote.Text(filepath.Join(dir, table.Name+".parquet")), nil); err != nil {
				return err
			}
		}
		return os.WriteFile(done, nil, 0o666)
	})
}
