package engine_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/internal/laketest"
)

// openWithBob returns a session with all rights, and one of a user who is a writer of main and sees nothing else.
func openWithBob(t *testing.T) (admin, bob session) {
	user := engine.User{Name: "bob", Role: engine.Writer, Schemas: map[string]engine.Role{"main": engine.Writer}}
	lake := laketest.Open(t, engine.Config{Users: []engine.Account{{User: user}, {User: engine.User{Name: "admin", Role: engine.Admin}}}})
	return sessionOf(t, lake), session{lake.Connect(user, engine.Client{}), t, lake.Warehouse()}
}

func TestMacrosComeBackFromABackup(t *testing.T) {
	t.Parallel()
	s := newSession(t)
	s.rows(`CREATE TABLE t AS SELECT 4 AS n; CREATE MACRO twice(x) AS 2 * x; CREATE MACRO above(low) AS TABLE FROM t WHERE n > low;
		CREATE VIEW v AS SELECT twice(n) FROM above(1); CREATE TEMP MACRO mine() AS 1`)
	backup, restored := t.TempDir(), engine.Config{Warehouse: t.TempDir()}
	_, err := engine.Backup(t.Context(), engine.Config{Warehouse: s.warehouse}, backup)
	require.NoError(t, err)
	s.rows("CREATE OR REPLACE MACRO twice(x) AS 0; DROP MACRO above")
	_, err = engine.Restore(t.Context(), restored, backup)
	require.NoError(t, err)
	s = sessionOf(t, laketest.Open(t, restored))
	require.Equal(t, []string{"8"}, s.rows("FROM v"))
	require.Equal(t, []string{"above", "twice"}, s.rows("SELECT routine_name FROM information_schema.routines ORDER BY 1"))
}

func TestListingsHaveOnlyWhatTheUserMaySee(t *testing.T) {
	t.Parallel()
	admin, bob := openWithBob(t)
	for _, schema := range []string{"hr", "main"} {
		admin.rows("CREATE SCHEMA IF NOT EXISTS " + schema + "; USE " + schema + "; CREATE TABLE t (a INT); CREATE VIEW v AS FROM t; CREATE MACRO m() AS 1")
	}
	for _, listing := range []string{
		"schema_name FROM duckdb_schemas()", "schema_name FROM duckdb_tables()", "schema_name FROM duckdb_views()",
		"schema_name FROM duckdb_columns()", "schema_name FROM duckdb_tables", "routine_schema FROM information_schema.routines",
	} {
		require.Equal(t, []string{"hr", "main"}, admin.rows("SELECT DISTINCT "+listing+" ORDER BY 1"), listing)
		require.Equal(t, []string{"main"}, bob.rows("SELECT DISTINCT "+listing), listing)
	}
	// A hidden macro cannot be told from one that does not exist.
	admin.rows("CREATE MACRO hr.pay() AS 1")
	hidden := bob.fails("SELECT hr.pay()")
	admin.rows("DROP MACRO hr.pay")
	require.EqualError(t, bob.fails("SELECT hr.pay()"), hidden.Error())
}

func TestAChangedMacroDoesNotGetTheRightsOfAViewsOwner(t *testing.T) {
	t.Parallel()
	admin, bob := openWithBob(t)
	admin.rows(`CREATE SCHEMA hr; CREATE TABLE hr.pay AS SELECT 'secret' AS z; CREATE MACRO label() AS 'plain';
		CREATE MATERIALIZED VIEW copied AS SELECT label() AS z`)
	require.Equal(t, []string{"new"}, bob.rows("CREATE OR REPLACE MACRO label() AS 'new'; REFRESH MATERIALIZED VIEW copied; FROM copied"))
	require.ErrorIs(t, bob.fails("CREATE OR REPLACE MACRO label() AS (FROM hr.pay)"), engine.ErrDenied)
	admin.rows("CREATE OR REPLACE MACRO label() AS (FROM hr.pay)")
	err := bob.fails("REFRESH MATERIALIZED VIEW copied")
	require.ErrorIs(t, err, engine.ErrDenied)
	require.ErrorContains(t, err, "macro main.label has changed")
}

func TestAViewDoesNotPassOverASchemaThatItsReaderCannotSee(t *testing.T) {
	t.Parallel()
	admin, bob := openWithBob(t)
	admin.rows(`CREATE SCHEMA hr; CREATE MACRO m() AS 'main'; CREATE MACRO hr.m() AS 'hr';
		USE hr; CREATE VIEW main.v AS SELECT m()`)
	require.Equal(t, []string{"hr"}, admin.rows("FROM main.v"))
	require.ErrorContains(t, bob.fails("FROM v"), "m does not exist")
}

func TestMacrosVariablesAndVersionsTakeParameters(t *testing.T) {
	t.Parallel()
	s := newSession(t)
	s.rows("CREATE MACRO swapped(a, b) AS b || a; CREATE TABLE t AS SELECT 1 AS n; ALTER TABLE t CREATE TAG one; UPDATE t SET n = 2")
	s.rows("SET VARIABLE word = ?", "it's")
	require.Equal(t, []string{"yx|it's"}, s.rows("SELECT swapped(?, ?), getvariable('word')", "x", "y"))
	require.Equal(t, []string{"11"}, s.rows("SELECT n + ? FROM t VERSION AS OF ? WHERE n = ?", 10, "one", 1))
	require.ErrorContains(t, s.fails("CALL rollback_to_timestamp('t', ?)", "2001-01-01"), "has no snapshot as of 2001-01-01")
}
