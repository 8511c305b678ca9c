package duckdb

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/internal/quote"
)

// No new instance is ever needed, because one with our settings outlives the errors that end another.
func TestAFatalErrorDoesNotInvalidateTheDatabase(t *testing.T) {
	afterFatalError := func(change func(settings map[string]string)) error {
		settings := Config{TempDir: t.TempDir()}.settings()
		change(settings)
		db, err := start(settings) // Unlocked, since the fault takes a setting and a file.
		require.NoError(t, err)
		t.Cleanup(db.Close)
		conn, bystander := connect(t, db), connect(t, db)
		for _, sql := range []string{"ATTACH " + quote.Text(t.TempDir()+"/d.db") + " AS d", "CREATE TABLE d.t AS SELECT 1", "SET debug_checkpoint_abort = 'before_header'"} {
			_, err = conn.Exec(t.Context(), sql, nil)
			require.NoError(t, err)
		}
		_, err = conn.Exec(t.Context(), "CHECKPOINT d", nil)
		require.ErrorContains(t, err, "FATAL")
		_, err = bystander.Exec(t.Context(), "SELECT 1", nil)
		return err
	}
	require.ErrorContains(t, afterFatalError(func(settings map[string]string) { delete(settings, "disable_database_invalidation") }), "invalidated")
	require.NoError(t, afterFatalError(func(map[string]string) {}))
}
