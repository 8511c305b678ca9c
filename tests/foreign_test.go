package tests

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/laketest"
)

// The tables are from the tests of duckdb/duckdb-iceberg (MIT), and by Spark, Java, PyIceberg and DuckDB.
var foreignTables = []struct {
	location string
	// checks are pairs of a query and its rows.
	checks []string
}{
	{"equality_deletes/warehouse/mydb/mytable", []string{"SELECT id FROM t ORDER BY id", "4 5", "SELECT count(name) FROM t", "2"}},
	{"equality_deletes/warehouse/mydb/mytable_partitioned", []string{"SELECT id FROM t ORDER BY id", "1 4 5"}},
	{"equality_delete_cross_partition/warehouse/ns/t/metadata/vfinal.metadata.json", []string{"SELECT part, key FROM t ORDER BY ALL", "0|999 1|100 1|888"}},
	{"hive_partitioned_table", []string{"SELECT count(*) FROM t", "6", "SELECT user_id FROM t WHERE event_date = '2024-01-02'", "67890"}},
	{"partition_integer", []string{"SELECT user_id FROM t WHERE partition_col = 42", "12345"}},
	{"partition_timestamptz/*/*/metadata/00001-*.json", []string{"SELECT user_id FROM t WHERE partition_col = '2023-05-15 14:30:45+00'", "12345"}},
	{"null_stats/*/*/metadata/00003-*.json", []string{"SELECT count(*) FROM t", "9", "SELECT id FROM t WHERE flag IS NULL ORDER BY id", "4 5 7 8 9"}},
	{"column_mapping/*/*/*/metadata/00001-*.json", []string{"SELECT name FROM t WHERE t::VARCHAR NOT LIKE '%NULL%' ORDER BY name", "Alice Bob Charlie"}},
	{"name_mapping/warehouse_1/mydb/t1/metadata/v3.metadata.json", []string{"SELECT count(*), count(b) FROM t", "10000|10000"}},
	{"name_mapping/warehouse_1/mydb/t1/metadata/v7.metadata.json", []string{"SELECT count(*), count(b) FROM t", "10000|0"}},
	{"iceberg_v1_repro/*/*/metadata/00003-*.json", []string{"SELECT id FROM t ORDER BY id", "2 3 4 6"}},
	{"iceberg_v1_repro/*/*/metadata/00004-*.json", []string{"SELECT id FROM t ORDER BY id", "2 3 4 6"}},
	{"add_columns_with_defaults/*/*/metadata/00003-*.json", []string{
		"SELECT count(*), count(*) FILTER (col_integer = 342342) FROM t", "3|2",
		"SELECT DISTINCT col_long, col_uuid, hex(col_fixed) FROM t WHERE col_integer = 342342", "-9223372036854775808|f79c3e09-677c-4bbd-a479-3f349cb785e7|010203FF03",
	}},
}

// Each table must give its answers as it is, after our compaction, and from a restored backup.
func TestTablesOfOtherEngines(t *testing.T) {
	source := os.Getenv("FLIGHTLAKE_FOREIGN_TABLES")
	if source == "" {
		t.Skip("FLIGHTLAKE_FOREIGN_TABLES is not set")
	}
	for _, foreign := range foreignTables {
		t.Run(foreign.location, func(t *testing.T) {
			root, folder := t.TempDir(), filepath.Join("data/persistent", strings.Split(foreign.location, "/")[0])
			require.NoError(t, os.CopyFS(filepath.Join(root, folder), os.DirFS(filepath.Join(source, folder))))
			t.Chdir(root) // The paths inside are relative.
			locations, err := filepath.Glob("data/persistent/" + foreign.location)
			require.NoError(t, err)
			require.Len(t, locations, 1)
			check := func(config engine.Config, script string) {
				session := laketest.Open(t, config).NewSession()
				_, err := session.Exec(t.Context(), script)
				require.NoError(t, err)
				for pair := range slices.Chunk(foreign.checks, 2) {
					rows, err := session.Query(t.Context(), pair[0])
					require.NoError(t, err, pair[0])
					lines, err := laketest.Lines(rows, nil)
					require.NoError(t, err)
					require.Equal(t, pair[1], strings.Join(lines, " "), "%s after %s", pair[0], script)
				}
			}
			original, restored := engine.Config{Warehouse: "original", AllowPaths: []string{"data"}}, engine.Config{Warehouse: "restored"}
			check(original, "CALL register_table('t', "+quote.Text(locations[0])+`); FROM t; FROM "t$files"; FROM "t$manifests"; FROM "t$partitions"`)
			_, err = engine.Backup(t.Context(), original, "backup")
			check(original, "CALL rewrite_manifests('t')")
			check(original, "CALL rewrite_data_files('t', strategy => 'all')")
			if strings.HasSuffix(foreign.location, "/mytable") { // An old snapshot lacks its manifest list.
				require.ErrorContains(t, err, "snapshot 7342794868382145167 is damaged")
				return
			}
			require.NoError(t, err)

			require.NoError(t, os.RemoveAll("data"))
			_, err = engine.Restore(t.Context(), restored, "backup")
			require.NoError(t, err)
			check(restored, "FROM t")
		})
	}
}
