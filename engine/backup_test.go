package engine_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/internal/laketest"
	"github.com/flightlake/flightlake/internal/service/warehouse"
)

// fingerprint returns the content of each file under a directory.
func fingerprint(t *testing.T, dir string) map[string]string {
	contents := map[string]string{}
	for _, path := range laketest.Files(t, dir, "") {
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		contents[path] = string(data)
	}
	return contents
}

func TestABackupIsOneMomentOfABusyWarehouse(t *testing.T) {
	lake := laketest.Open(t, engine.Config{})
	s := sessionOf(t, lake)
	s.rows("CREATE TABLE t AS SELECT 0 AS n; CREATE TABLE u AS SELECT 0 AS n")
	ctx, stop := context.WithCancel(t.Context())
	var writer sync.WaitGroup
	defer writer.Wait()
	defer stop()
	writer.Go(func() {
		for ctx.Err() == nil {
			_, err := s.Exec(t.Context(), "BEGIN; UPDATE t SET n = n + 1; UPDATE u SET n = n - 1; COMMIT; CALL expire_snapshots('t', older_than => now(), retain_last => 1)")
			assert.NoError(t, err)
		}
	})
	for range 4 {
		backup, restored := t.TempDir(), engine.Config{Warehouse: t.TempDir()}
		_, err := engine.Backup(t.Context(), engine.Config{Warehouse: lake.Warehouse()}, backup)
		require.NoError(t, err)
		count, err := engine.Restore(t.Context(), restored, backup)
		require.NoError(t, err)
		require.Equal(t, 2, count)
		require.Equal(t, []string{"0"}, sessionOf(t, laketest.Open(t, restored)).rows("SELECT t.n + u.n FROM t, u"))
	}
}

func TestDeletionsWaitForABackupToEnd(t *testing.T) {
	lake := laketest.Open(t, engine.Config{})
	s := sessionOf(t, lake)
	s.rows("CREATE TABLE t AS SELECT 0 AS n; CREATE TABLE u AS SELECT 0 AS n; UPDATE t SET n = 1")
	release := warehouse.Protect(lake.Warehouse())
	s.rows("CALL expire_snapshots('t', older_than => now()); DROP TABLE u PURGE")
	require.Len(t, laketest.Files(t, lake.Warehouse(), ".parquet"), 3)
	release()
	require.NoError(t, lake.Close())
	require.Len(t, laketest.Files(t, lake.Warehouse(), ".parquet"), 1)
}

func TestACopyNeverTouchesTheOriginal(t *testing.T) {
	for _, properties := range []string{deletesMark, deletesMark + ", " + version3} {
		// The table t is registered from outside the warehouse, and own is within.
		outside := newSession(t)
		const define = "CREATE TABLE %s PARTITIONED BY (d) WITH ('flightlake.upkeep' = 'off', %s) AS SELECT range AS n, 1.5 AS d FROM range(3); ALTER TABLE %[1]s CREATE TAG whole; DELETE FROM %[1]s WHERE n = 1;"
		location := strings.Split(outside.rows(fmt.Sprintf(define, "t", properties) + "DROP TABLE t")[0], "|")[1]
		original := laketest.Open(t, engine.Config{AllowPaths: []string{outside.warehouse}})
		sessionOf(t, original).rows(fmt.Sprintf(define, "own", properties) + "CALL register_table('t', '" + location + "'); CREATE VIEW v AS FROM own UNION ALL FROM t")
		require.NoError(t, original.Close())
		before, beforeOutside := fingerprint(t, original.Warehouse()), fingerprint(t, outside.warehouse)

		copied := engine.Config{Warehouse: filepath.Join(t.TempDir(), "copy"), AllowPaths: []string{outside.warehouse}}
		require.NoError(t, os.CopyFS(copied.Warehouse, os.DirFS(original.Warehouse())))
		_, err := engine.Open(t.Context(), copied)
		require.ErrorContains(t, err, "flightlake relocate")
		for _, want := range []int{3, 0} {
			count, err := engine.Relocate(t.Context(), copied)
			require.NoError(t, err)
			require.Equal(t, want, count)
		}
		require.Empty(t, telling(t, original.Warehouse()+"/", copied.Warehouse))

		s := sessionOf(t, laketest.Open(t, copied))
		require.Equal(t, []string{"4|3"}, s.rows(`SELECT sum(n), (SELECT count(*) FROM "own$tag_whole") FROM v`))
		for _, name := range []string{"own", "t"} {
			s.rows(fmt.Sprintf(`DELETE FROM %s WHERE n = 0; ALTER TABLE %[1]s DROP TAG whole; CALL rewrite_data_files('%[1]s');
				CALL expire_snapshots('%[1]s', older_than => now()); CALL remove_orphan_files('%[1]s', older_than => now()); DROP TABLE %[1]s PURGE`, name))
		}
		require.Equal(t, before, fingerprint(t, original.Warehouse()))
		require.Equal(t, beforeOutside, fingerprint(t, outside.warehouse))
	}
}
