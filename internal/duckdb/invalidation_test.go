package duckdb

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/internal/base/quote"
)

// No new instance is ever needed, because one with our settings outlives the errors that end another.
func TestAFatalErrorDoesNotInvalidateTheDatabase(t *testing.T) {
	afterFatalError := func(change func(settings map[string]string)) error {
		settings := Config{TempDir: t.TempDir()}.settings()
		change(settings)
		db, err := start(settings)
		require.NoError(t, err)
		t.Cleanup(db.Close)
		conn, bystander, file := connect(t, db), connect(t, db), quote.Text(t.TempDir()+"/nulls.parquet")
		_, err = conn.Exec(t.Context(), "COPY (SELECT 1 AS id, NULL::STRUCT(f INT[]) AS s) TO "+file, nil)
		require.NoError(t, err)
		_, err = conn.Exec(t.Context(), "SELECT id FROM read_parquet("+file+") WHERE s.f IN ([2], NULL::INT[], [1, 10])", nil)
		require.ErrorContains(t, err, "INTERNAL", "this version of DuckDB needs another query to fail an assertion")
		_, err = bystander.Exec(t.Context(), "SELECT 1", nil)
		return err
	}
	require.ErrorContains(t, afterFatalError(func(settings map[string]string) { delete(settings, "disable_database_invalidation") }), "invalidated")
	require.NoError(t, afterFatalError(func(map[string]string) {}))
}
