package console_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go/catalog/rest"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/internal/laketest"
)

const (
	mergeOnRead = `'write.update.mode' = 'merge-on-read', 'write.delete.mode' = 'merge-on-read'`
	hundredRows = `INSERT INTO t SELECT range, range % 2, 0 FROM range(100)`
	// The deleted rows are some that were updated and some that were not.
	fortyChanges = `UPDATE t SET v = 1 WHERE id < 30; DELETE FROM t WHERE id BETWEEN 25 AND 34`
)

// watched is a lake whose table t is open on a page.
type watched struct {
	*tab
	lake *engine.Engine
	dir  string
}

func watch(t *testing.T, config engine.Config, properties string) *watched {
	config.Warehouse = t.TempDir()
	w := &watched{lake: laketest.Open(t, config), dir: config.Warehouse}
	w.tab = openTab(t, w.lake, "ada", engine.Reader)
	w.sql("CREATE TABLE t (id INT, k INT, v INT) " + properties + "; " + hundredRows)
	return w
}

func (w *watched) sql(sql string) []string {
	session := w.lake.NewSession()
	defer session.Close()
	lines, err := laketest.Lines(session.Query(w.t.Context(), sql))
	require.NoError(w.t, err, sql)
	return lines
}

// health returns some figures, as a row of sql. NULL is empty.
func (w *watched) health(names ...string) string {
	var all map[string]string
	w.post("health", map[string]string{"schema": "main", "table": "t"}, &all)
	var figures []string
	for _, name := range names {
		figures = append(figures, all[name])
	}
	return strings.Join(figures, "|")
}

// asOtherEngine commits with iceberg-go, through the REST catalog.
func (w *watched) asOtherEngine(change func(*table.Transaction)) {
	server := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		w.lake.ServeCatalog(out, r, engine.User{Name: "admin", Role: engine.Admin})
	}))
	defer server.Close()
	client, err := rest.NewCatalog(w.t.Context(), "lake", server.URL)
	require.NoError(w.t, err)
	loaded, err := client.LoadTable(w.t.Context(), []string{"main", "t"})
	require.NoError(w.t, err)
	txn := loaded.NewTransaction()
	change(txn)
	_, err = txn.Commit(w.t.Context())
	require.NoError(w.t, err)
}

func (w *watched) requireRows(total string, byPartition ...string) {
	require.Equal(w.t, []string{total}, w.sql("SELECT len(list(v)) FROM t"))
	require.Equal(w.t, total, w.health("live_rows"))
	var reply struct{ Partitions [][]string }
	w.post("table", map[string]string{"schema": "main", "table": "t"}, &reply)
	var shown []string
	for _, p := range reply.Partitions {
		shown = append(shown, p[3])
		require.Equal(w.t, total, p[8])
	}
	require.Equal(w.t, byPartition, shown)
}

func TestRowsAllowForEveryKindOfDelete(t *testing.T) {
	for _, version := range []string{"2", "3"} {
		t.Run("version "+version, func(t *testing.T) {
			w := watch(t, engine.Config{}, "PARTITIONED BY (k) WITH ('flightlake.upkeep' = 'off', 'format-version' = '"+version+"', "+mergeOnRead+")")
			w.sql(fortyChanges)
			w.requireRows("90", "45", "45")
			require.Equal(t, "40", w.health("deleted_rows"))
			w.sql("ALTER TABLE t SET ('write.delete.mode' = 'copy-on-write'); DELETE FROM t WHERE id = 99")
			w.requireRows("89", "45", "44")
		})
	}
	t.Run("equality", func(t *testing.T) {
		w := watch(t, engine.Config{}, "WITH ('flightlake.upkeep' = 'off', 'format-version' = '2', "+mergeOnRead+")")
		w.sql(fortyChanges)
		w.asOtherEngine(func(txn *table.Transaction) { // One key matches many rows, some already deleted, and the other none.
			keys := laketest.Stream(t, laketest.Schema("k", arrow.PrimitiveTypes.Int32), `[{"k": 1}, {"k": 7}]`)
			files, err := txn.WriteEqualityDeletes(t.Context(), []int{2}, array.IterFromReader(keys))
			require.NoError(t, err)
			require.NoError(t, txn.NewRowDelta(nil).AddDeletes(files...).Commit(t.Context()))
		})
		w.sql("INSERT INTO t VALUES (100, 1, 0)")
		w.requireRows("46", "46")
	})
	t.Run("dangling", func(t *testing.T) {
		w := watch(t, engine.Config{}, "WITH ('flightlake.upkeep' = 'off', 'format-version' = '2', "+mergeOnRead+")")
		first := w.sql(`SELECT file_path FROM "t$files"`)
		w.sql("DELETE FROM t WHERE id < 40; INSERT INTO t SELECT range, 0, 0 FROM range(90)")
		kept := w.sql(`SELECT file_path FROM "t$files" WHERE record_count = 90`)
		content, err := os.ReadFile(strings.TrimPrefix(kept[0], "file://"))
		require.NoError(t, err)
		copied := strings.TrimSuffix(kept[0], ".parquet") + "-copy.parquet"
		require.NoError(t, os.WriteFile(strings.TrimPrefix(copied, "file://"), content, 0o600))
		w.asOtherEngine(func(txn *table.Transaction) {
			require.NoError(t, txn.ReplaceDataFiles(t.Context(), slices.Concat(first, kept), []string{copied}, nil))
		})
		require.Equal(t, []string{"40"}, w.sql(`SELECT record_count FROM "t$files" WHERE content = 1`))
		w.requireRows("90", "90")
		require.Equal(t, "0|1", w.health("deleted_rows", "delete_files"))
	})
}

func TestHealthAgreesWithTheFilesAndTheHotCache(t *testing.T) {
	w := watch(t, engine.Config{}, "PARTITIONED BY (k) WITH ('flightlake.upkeep' = 'off', "+mergeOnRead+")")
	require.Equal(t, "0|0|1|off", w.health("hot_files", "history_bytes", "snapshots", "upkeep"))
	w.sql("CALL rewrite_data_files('t', strategy => 'all'); " + fortyChanges + "; CALL warm_table('t')")
	hotBytes := w.sql(`SELECT sum(file_size_in_bytes)::BIGINT FROM "t$files" WHERE content = 0`)[0]
	w.sql("INSERT INTO t VALUES (100, 0, 0)")
	require.Equal(t, "4|"+hotBytes, w.health("hot_files", "hot_bytes"))
	require.True(t, strings.HasSuffix(w.sql("EXPLAIN SCAN FROM t")[0], "|4"))

	sizeOnDisk := func(paths []string) (size int64) {
		for _, path := range paths {
			info, err := os.Stat(strings.TrimPrefix(path, "file://"))
			require.NoError(t, err)
			size += info.Size()
		}
		return size
	}
	data, deletes := w.sql(`SELECT file_path FROM "t$files" WHERE content = 0`), w.sql(`SELECT DISTINCT file_path FROM "t$files" WHERE content > 0`)
	require.NotEmpty(t, deletes)
	require.Equal(t, fmt.Sprintf("%d|%d|%d|%d|5", len(data), sizeOnDisk(data), len(deletes), sizeOnDisk(deletes)),
		w.health("data_files", "data_bytes", "delete_files", "delete_bytes", "snapshots"))

	// History costs what expiring all of it frees, apart from manifest lists and metadata files.
	stored := func() int64 {
		paths := slices.Concat(laketest.Files(t, w.dir, ".parquet"), laketest.Files(t, w.dir, ".puffin"), laketest.Files(t, w.dir, ".avro"))
		return sizeOnDisk(slices.DeleteFunc(paths, func(path string) bool { return strings.Contains(path, "/snap-") }))
	}
	before, history := stored(), w.health("history_bytes")
	w.sql("CALL expire_snapshots('t', older_than => now() + INTERVAL 1 DAY, retain_last => 1)")
	require.Less(t, stored(), before)
	require.Equal(t, strconv.FormatInt(before-stored(), 10), history)
	require.Equal(t, "0|1", w.health("history_bytes", "snapshots"))
}

func TestHealthSaysWhenHistoryExpires(t *testing.T) {
	w := watch(t, engine.Config{}, "")
	w.sql("ALTER TABLE t CREATE TAG first; " + fortyChanges)
	require.Equal(t, "604800000|100|", w.health("max_snapshot_age_ms", "min_snapshots_to_keep", "next_expiry_at"))
	w.sql("ALTER TABLE t SET ('history.expire.min-snapshots-to-keep' = '1')")
	second := w.sql(`SELECT epoch_ms(committed_at + INTERVAL 7 DAY) + 1 FROM "t$snapshots" ORDER BY 1 LIMIT 1 OFFSET 1`)
	require.Equal(t, second, w.sql(`SELECT epoch_ms(next_expiry_at) FROM "t$health"`))
	w.sql("ALTER TABLE t SET ('flightlake.upkeep' = 'compact')")
	require.Empty(t, w.health("next_expiry_at"))
}

func TestHealthHasTheLastUpkeep(t *testing.T) {
	w := watch(t, engine.Config{UpkeepInterval: 50 * time.Millisecond}, "WITH ("+mergeOnRead+")")
	await := func(condition string) {
		for deadline := time.Now().Add(time.Minute); w.sql(`SELECT 1 FROM "t$health" WHERE `+condition) == nil; time.Sleep(20 * time.Millisecond) {
			require.True(t, time.Now().Before(deadline), condition)
		}
	}
	await("upkeep_checked_at IS NOT NULL")
	require.Equal(t, "full|||", w.health("upkeep", "last_upkeep", "last_upkeep_at", "upkeep_error"))
	w.sql("DELETE FROM t WHERE id < 50")
	await(`last_upkeep = 'compaction' AND deleted_rows = 0
		AND last_upkeep_at >= (SELECT committed_at FROM "t$snapshots" WHERE operation = 'replace')`)
	w.sql("ALTER TABLE t SET ('history.expire.min-snapshots-to-keep' = '1', 'history.expire.max-snapshot-age-ms' = '1')")
	await("last_upkeep = 'expiry' AND snapshots = 1")

	w.sql("DROP TABLE t; CREATE TABLE t (id INT) WITH ('flightlake.upkeep' = 'off', " + mergeOnRead + ")")
	require.Equal(t, "0|", w.health("live_rows", "last_upkeep"))
	w.sql("INSERT INTO t FROM range(100); DELETE FROM t WHERE id < 50")
	require.NoError(t, os.Remove(strings.TrimPrefix(w.sql(`SELECT file_path FROM "t$files" WHERE content = 0`)[0], "file://")))
	w.sql("ALTER TABLE t SET ('flightlake.upkeep' = 'full')")
	await("upkeep_error LIKE '%.parquet%' AND last_upkeep IS NULL")
}
