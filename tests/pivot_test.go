package tests

import (
	"database/sql"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/flightsrv"
	"github.com/flightlake/flightlake/internal/laketest"
)

// PIVOT finds its own columns, which the server does in DuckDB's place.
func TestPivotAgreesWithDuckDB(t *testing.T) {
	const setup = `CREATE TABLE t AS SELECT range % 3 AS g, CASE WHEN range % 7 > 0 THEN range % 12 END AS n, ['a', 'it''s', 'B'][range % 3 + 1] AS k,
		DATE '2024-01-01' + (range % 2)::INT AS day, range AS v FROM range(60)`
	oracle, err := sql.Open("duckdb", "?autoinstall_known_extensions=false&autoload_known_extensions=false")
	require.NoError(t, err)
	defer oracle.Close()
	_, err = oracle.ExecContext(t.Context(), setup)
	require.NoError(t, err)
	c := laketest.Dial(t, laketest.Start(t, engine.Config{}, flightsrv.Config{}).Address)
	c.Rows(setup)
	for _, pivot := range []string{
		"PIVOT t ON k USING sum(v) GROUP BY g",
		"PIVOT t ON n USING count(*) GROUP BY g",
		"PIVOT t ON k, day USING min(v) AS low, max(v) AS high GROUP BY g",
		"PIVOT t ON k IN ('a'), n % 2 USING sum(v) GROUP BY g",
		"PIVOT t ON k || '_' || g USING sum(v) GROUP BY day",
		"WITH c AS (SELECT g, k FROM t WHERE v > 57) PIVOT c ON k",
		"FROM (PIVOT t ON k USING sum(v) GROUP BY g) JOIN (PIVOT t ON day USING sum(v) GROUP BY g) USING (g)",
		"PIVOT (PIVOT t ON k USING max(g) GROUP BY day) ON a USING count(*) GROUP BY day",
		"UNPIVOT (PIVOT t ON k USING sum(v) GROUP BY day) ON COLUMNS(* EXCLUDE (day))",
	} {
		query := "SELECT list(r::VARCHAR ORDER BY r::VARCHAR)::VARCHAR FROM (" + pivot + ") AS r"
		var want string
		require.NoError(t, oracle.QueryRowContext(t.Context(), query).Scan(&want), pivot)
		require.Equal(t, []string{want}, c.Rows(query), pivot)
	}
}
