package tests

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/flightsrv"
	"github.com/flightlake/flightlake/internal/laketest"
)

// roleTable has, before each statement, the users who may run it: a reader, a writer, an admin, and one who is
// an admin of sales, a reader of ref and nothing else. Then comes o if a read-only server allows it to the admin.
const roleTable = `
rwaso  FROM sales.t
rwaso  FROM ref.t, sales.v
rwa-o  FROM hr.t
rwa-o  FROM lake.HR."t"
rwa-o  FROM hr."t$snapshots"
rwa-o  FROM hr."t$files"
rwa-o  FROM hr.t AT (TIMESTAMP => now())
rwa-o  FROM sales.t AT (VERSION => (SELECT 'main' FROM hr.t LIMIT 1))
rwa-o  FROM sales.over_hr
rwa-o  WITH c AS (FROM hr.t) SELECT 1 FROM sales.t WHERE id IN (FROM c)
rwa-o  PIVOT hr.t ON id USING count(*)
rwa-o  DESCRIBE hr.t
rwa-o  SUMMARIZE hr.t
rwa-o  SHOW CREATE TABLE hr.t
rwa-o  SHOW TABLES FROM hr
rwa-o  EXPLAIN SCAN FROM hr.t
rwa-o  USE hr
rwa-o  SET schema = 'hr'
rwaso  FROM sys.queries, sys.sessions, sys.caches, information_schema.columns
rwaso  CREATE TEMP TABLE x AS FROM sales.t; UPDATE x SET id = 2; ALTER TABLE x ADD COLUMN b INT; DROP TABLE x PURGE
rwaso  CREATE TEMP VIEW x AS FROM sales.t; FROM x
rwa-o  CREATE TEMP TABLE x AS FROM hr.t
-was-  INSERT INTO sales.t VALUES (2)
-wa--  INSERT INTO ref.t VALUES (2)
-wa--  INSERT INTO hr.t VALUES (2)
-wa--  INSERT INTO sales.t FROM hr.t
-wa--  INSERT INTO ref."t$branch_b" VALUES (2)
-wa--  INSERT OVERWRITE ref.t VALUES (2)
-wa--  UPDATE ref.t SET id = 2 WHERE false
-wa--  UPDATE sales.t SET id = h.id FROM hr.t AS h
-wa--  DELETE FROM ref.t
-wa--  TRUNCATE ref.t
-wa--  MERGE INTO ref.t USING sales.t AS s USING (id) WHEN MATCHED THEN DELETE
-wa--  APPLY CHANGES AS SCD1 INTO ref.t USING sales.t WITH (keys = ['id'])
-wa--  APPLY CHANGES AS SCD1 INTO ref.made USING sales.t WITH (keys = ['id'], create = true)
-was-  CREATE TABLE sales.made (a INT)
-wa--  CREATE OR REPLACE TABLE ref.t (a INT)
-wa--  CREATE VIEW ref.made AS SELECT 1
-wa--  CREATE VIEW sales.made AS FROM hr.t
rwaso  FROM table_changes('sales.t', after => 0), sys.materialized_views
rwa-o  FROM table_changes('hr.t', after => 0)
rwa-o  FROM table_changes('sales.t', after => (SELECT 0 FROM hr.t LIMIT 1))
-was-  CREATE MATERIALIZED VIEW sales.made AS FROM ref.t
-wa--  CREATE MATERIALIZED VIEW sales.made AS FROM hr.t
-wa--  CREATE MATERIALIZED VIEW ref.made AS FROM sales.t
-was-  REFRESH MATERIALIZED VIEW sales.m FULL
-wa--  REFRESH MATERIALIZED VIEW ref.m
-wa--  ALTER MATERIALIZED VIEW ref.m SET ('target_lag' = '1 hour')
-wa--  DROP MATERIALIZED VIEW ref.m
-wa--  CREATE SCHEMA made
-wa--  DROP SCHEMA ref CASCADE
-was-  DROP VIEW sales.v
-wa--  DROP TABLE ref.t
-wa--  ALTER TABLE ref.t ADD COLUMN b INT
-wa--  ALTER TABLE ref.t RENAME TO sales.moved
-wa--  ALTER TABLE sales.t RENAME TO ref.moved
-wa--  ALTER TABLE ref.t DROP BRANCH b
-wa--  COMMENT ON TABLE ref.t IS 'x'
-was-  ALTER TABLE sales.t SET ('flightlake.upkeep' = 'compact')
--as-  ALTER TABLE sales.t SET ('flightlake.upkeep' = 'full')
--a--  ALTER TABLE sales.t SET ('write.data.path' = '$ROOT/in')
--as-  ALTER TABLE sales.t SET ('history.expire.max-snapshot-age-ms' = '1')
-wa--  CALL rewrite_data_files('ref.t')
-wa--  CALL rewrite_manifests('ref.t')
-wa--  CALL fast_forward('ref.t', 'main', 'b')
--as-  CALL expire_snapshots('sales.t')
--a--  CALL expire_snapshots('ref.t')
--as-  CALL remove_orphan_files('sales.t', dry_run => true)
--as-  CALL erase('sales.t', 'id = 7')
--a--  CALL erase('sales.t', 'id IN (SELECT id + 7 FROM hr.t)')
--as-  DROP TABLE sales.t PURGE
--a--  CALL register_table('sales.again', '$DROPPED')
-wa--  UNDROP TABLE hr.gone
-was-  CALL add_files('sales.made', '$ROOT/in/*.parquet')
-waso  FROM read_csv('$ROOT/in/a.csv')
-waso  WITH c AS (FROM '$ROOT/in/a.csv') SELECT 1 FROM c
-waso  FROM sales.over_file
-waso  SELECT list_transform([1], lambda x: x), (FROM glob('$ROOT/in/*.csv'))
-waso  COPY sales.t TO '$ROOT/out/a.csv'
-waso  COPY sales.t TO '$ROOT/out/delta' (FORMAT delta, MODE append)
-waso  FROM delta_scan('$ROOT/out/delta')
-----  FROM delta_scan('$ROOT/warehouse/hr')
-wa-o  COPY hr.t TO '$ROOT/out/a.csv'
-----  FROM read_blob('$ROOT/warehouse/catalog.db')
-----  WITH c AS (FROM read_parquet('$ROOT/warehouse/hr/**/*.parquet')) FROM c
-----  PIVOT (FROM glob('$ROOT/warehouse/*')) ON file
-----  CREATE TEMP VIEW x AS FROM glob('$ROOT/warehouse/*')
-----  FROM histogram('$ROOT/warehouse/catalog.db', x)
-----  FROM query('FROM hr.t')
-----  CREATE TEMP MACRO m() AS TABLE FROM glob('$ROOT/warehouse/*')
rwaso  CREATE TEMP MACRO m(x) AS x; SELECT m(1); DROP MACRO m
rwaso  FROM ref.own_rows()
rwa-o  FROM sales.hr_rows()
rwa-o  SET VARIABLE x = (SELECT id FROM hr.t)
rwa-o  SET search_path = 'sales,hr'
-was-  CREATE MACRO sales.made() AS 1
-was-  DROP MACRO sales.hr_rows
-wa--  CREATE OR REPLACE MACRO ref.own_rows() AS TABLE SELECT 1
-wa--  DROP MACRO ref.own_rows
-wa--  CALL rollback_to_timestamp('ref.t', now())
`

func TestWhatEachRoleMayRun(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	at := func(name string) string { return filepath.Join(root, name) }
	for _, dir := range []string{"in", "out"} {
		require.NoError(t, os.Mkdir(at(dir), 0o777))
	}
	require.NoError(t, os.WriteFile(at("in/a.csv"), []byte("id\n1\n"), 0o666))
	limited := laketest.Account(t, "s", "pw", engine.Admin)
	limited.Schemas = map[string]engine.Role{"SALES": engine.Admin, "ref": engine.Reader}
	config := engine.Config{Warehouse: at("warehouse"), AllowPaths: []string{at("in")}, ExportPaths: []string{at("in"), at("out")}, Users: []engine.Account{
		laketest.Account(t, "r", "pw", engine.Reader), laketest.Account(t, "w", "pw", engine.Writer), laketest.Account(t, "a", "pw", engine.Admin), limited,
	}}
	server := laketest.Start(t, config, flightsrv.Config{})
	admin := laketest.DialAs(t, server.Address, "a", "pw")
	for _, schema := range []string{"sales", "ref", "hr"} {
		admin.Rows("CREATE SCHEMA " + schema + "; USE " + schema + "; CREATE TABLE t WITH ('flightlake.upkeep' = 'off') AS SELECT 1 AS id; ALTER TABLE t CREATE BRANCH b")
		admin.Rows("CREATE MATERIALIZED VIEW m AS FROM t")
	}
	_, dropped, _ := strings.Cut(admin.Rows("CREATE TABLE gone (a INT); DROP TABLE gone")[0], "|")
	paths := strings.NewReplacer("$ROOT", root, "$DROPPED", dropped)
	admin.Rows(paths.Replace(`USE sales; CREATE VIEW v AS FROM t; CREATE VIEW over_hr AS FROM hr.t;
		CREATE MACRO hr_rows() AS TABLE FROM hr.t; CREATE MACRO ref.own_rows() AS TABLE FROM ref.t;
		CREATE VIEW over_file AS FROM '$ROOT/in/a.csv'; COPY t TO '$ROOT/in/a.parquet'`))
	config.ReadOnly = true
	readOnly := laketest.Start(t, config, flightsrv.Config{})

	for line := range strings.Lines(strings.TrimSpace(roleTable)) {
		want, sql, _ := strings.Cut(paths.Replace(strings.TrimSpace(line)), "  ")
		got := []byte("rwaso")
		for i, name := range []string{"r", "w", "a", "s", "a"} {
			address := server.Address
			if got[i] == 'o' {
				address = readOnly.Address
			}
			c := laketest.DialAs(t, address, name, "pw")
			if !strings.Contains(sql, "FORMAT delta") { // That commits by itself.
				c.Rows("BEGIN") // It is never committed, so each statement meets the same lake.
			}
			switch err := c.Err(sql); status.Code(err) {
			case codes.OK:
			case codes.PermissionDenied, codes.Unimplemented:
				got[i] = '-'
			default:
				t.Errorf("%s, as %s: %v", sql, name, err)
			}
			require.NoError(t, c.Close())
		}
		if string(got) != want {
			t.Errorf("%s: allowed to %s, and should be to %s", sql, got, want)
		}
	}
}
