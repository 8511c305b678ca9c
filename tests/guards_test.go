package tests

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/flightsrv"
	"github.com/flightlake/flightlake/internal/laketest"
)

func TestScanGuardsRefuseBeforeReading(t *testing.T) {
	open := laketest.Start(t, engine.Config{}, flightsrv.Config{})
	warehouse := open.Engine.Warehouse()
	laketest.Dial(t, open.Address).Rows(`CREATE TABLE t PARTITIONED BY (p) AS SELECT range AS id, range // 10000 AS p, hash(range)::VARCHAR AS v FROM range(40000);
		CREATE VIEW v AS FROM t; CREATE TABLE sink (id BIGINT)`)
	files := laketest.Files(t, warehouse, ".parquet")
	one, err := os.Stat(files[0])
	require.NoError(t, err)

	for complaint, config := range map[string]engine.Config{
		"allow_full_scan is false": {Warehouse: warehouse, DenyFullScan: true},
		"more than max_scan_bytes": {Warehouse: warehouse, MaxScanBytes: one.Size() * 3 / 2},
	} {
		c := laketest.Dial(t, laketest.Start(t, config, flightsrv.Config{}).Address)
		for _, file := range files { // To open one would now be another error.
			require.NoError(t, os.Rename(file, file+".away"))
		}
		for _, sql := range []string{
			"FROM t", "FROM v", "FROM t WHERE length(v) = 3", "FROM t AS a, t AS b WHERE a.p = 1", "PIVOT t ON p USING count(*)", "SUMMARIZE t", "EXPLAIN ANALYZE FROM t",
			"INSERT INTO sink SELECT id FROM t", "CREATE TEMP TABLE x AS FROM t", "UPDATE t SET v = ''", "DELETE FROM t WHERE length(v) = 3",
			"MERGE INTO t USING (SELECT 3 AS n) ON length(v) = n WHEN MATCHED THEN DELETE",
			"APPLY SNAPSHOT AS SCD1 INTO t USING (SELECT 1 AS id, 0 AS p, '' AS v) WITH (keys = ['id'])",
		} {
			require.ErrorContains(t, c.Err(sql), complaint, sql)
		}
		for _, file := range files {
			require.NoError(t, os.Rename(file+".away", file))
		}
		c.Rows("BEGIN")
		for _, sql := range []string{
			"FROM t WHERE p = 1 LIMIT 1", "FROM v WHERE id = 5", "EXPLAIN SCAN FROM t", "EXPLAIN FROM t", "DESCRIBE t", `FROM "t$files"`, "FROM sink",
			"UPDATE t SET v = '' WHERE id = 5", "APPLY CHANGES AS SCD1 INTO t USING (SELECT 1 AS id, 0 AS p, '' AS v) WITH (keys = ['id'])",
			"CALL rewrite_data_files('t')", "TRUNCATE t",
		} {
			require.NoError(t, c.Err(sql), sql)
		}
		c.Rows("ROLLBACK")
	}
}
