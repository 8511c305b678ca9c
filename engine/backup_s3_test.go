package engine_test

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/internal/laketest"
	"github.com/flightlake/flightlake/s3io"
)

// backupSite makes warehouses and backups, each on the local disk or in one store.
type backupSite struct {
	*laketest.S3
	t *testing.T
}

// startBackupSite also sees that nothing is left in the temporary directory.
func startBackupSite(t *testing.T) backupSite {
	temp := t.TempDir()
	t.Setenv("XDG_DATA_HOME", t.TempDir())
	t.Setenv("TMPDIR", temp)
	t.Cleanup(func() {
		left, err := os.ReadDir(temp)
		assert.NoError(t, err)
		assert.Empty(t, left)
	})
	return backupSite{laketest.StartS3(t, 0), t}
}

func (s backupSite) place(inS3 bool, name string) engine.Config {
	config := engine.Config{Warehouse: "s3://" + laketest.Bucket + "/" + name, CatalogProperties: s.Properties()}
	if !inS3 {
		config.Warehouse = filepath.Join(s.t.TempDir(), name)
	}
	return config
}

func (s backupSite) client() *s3io.FS {
	client, err := s3io.New(s.t.Context(), s3io.Config{Properties: s.Properties()})
	require.NoError(s.t, err)
	s.t.Cleanup(client.Close)
	return client
}

func (s backupSite) files(dir string) []string {
	if !strings.HasPrefix(dir, "s3:") {
		return laketest.Files(s.t, dir, "")
	}
	var files []string
	for _, key := range s.Keys("") {
		if location := "s3://" + laketest.Bucket + "/" + key; strings.HasPrefix(location, dir+"/") {
			files = append(files, location)
		}
	}
	return files
}

func (s backupSite) destroy(dir string) {
	if strings.HasPrefix(dir, "s3:") {
		require.NoError(s.t, s.client().Delete(s.t.Context(), s.files(dir)))
	} else {
		require.NoError(s.t, os.RemoveAll(dir))
	}
}

func (s backupSite) ask(config engine.Config, sql string) []string {
	lake := laketest.Open(s.t, config)
	rows := sessionOf(s.t, lake).rows(sql)
	require.NoError(s.t, lake.Close())
	return rows
}

func TestBackupAndRestoreGoBetweenDiskAndS3InEveryCombination(t *testing.T) {
	site := startBackupSite(t)
	const define = `CREATE TABLE %s PARTITIONED BY (p) WITH ('flightlake.upkeep' = 'off', %s) AS SELECT range AS n, 'a b/é%%' AS p FROM range(4);
		ALTER TABLE %[1]s CREATE TAG whole; DELETE FROM %[1]s WHERE n = 1;`
	for _, fromS3 := range []bool{false, true} {
		// Either kind of warehouse can have a table that lies outside it, in S3.
		outside, original := site.place(true, fmt.Sprint("outside-", fromS3)), site.place(fromS3, "original")
		original.AllowPaths = []string{outside.Warehouse}
		location := strings.Split(site.ask(outside, fmt.Sprintf(define, "t", deletesMark)+"DROP TABLE t")[0], "|")[1]
		site.ask(original, fmt.Sprintf(define, "v2", deletesMark)+fmt.Sprintf(define, "v3", deletesMark+", "+version3)+
			"CALL register_table('t', '"+location+"'); CREATE VIEW v AS FROM v2 UNION ALL FROM v3 UNION ALL FROM t")
		var backups []string
		for _, toS3 := range []bool{false, true} {
			backups = append(backups, site.place(toS3, fmt.Sprint("back up+", fromS3)).Warehouse)
			count, err := engine.Backup(t.Context(), original, backups[len(backups)-1])
			require.NoError(t, err)
			require.Equal(t, 4, count)
		}
		site.destroy(outside.Warehouse)
		site.destroy(original.Warehouse)

		for i, backup := range backups {
			before := site.files(backup)
			for _, toS3 := range []bool{false, true} {
				restored := site.place(toS3, fmt.Sprint("restored-", fromS3, i))
				count, err := engine.Restore(t.Context(), restored, backup)
				require.NoError(t, err)
				require.Equal(t, 4, count)
				metadata := slices.DeleteFunc(site.files(restored.Warehouse), func(file string) bool { return !strings.HasSuffix(file, ".metadata.json") })
				require.Len(t, metadata, 4, "only the new metadata is kept")
				require.Equal(t, []string{"25|4"}, site.ask(restored, `CALL verify_table('v2'); CALL verify_table('v3'); CALL verify_table('t');
					INSERT INTO t VALUES (10, 'x'); SELECT sum(n), (SELECT count(*) FROM "v3$tag_whole") FROM v`), "%s to %s", backup, restored.Warehouse)
			}
			require.Equal(t, before, site.files(backup))
		}
		require.Empty(t, site.files(outside.Warehouse))
	}
}

func TestAWarehouseInS3IsRestoredInItsOwnPlace(t *testing.T) {
	site := startBackupSite(t)
	config, backup := site.place(true, "lake"), site.place(true, "lake-backup").Warehouse
	site.ask(config, "CREATE TABLE t AS FROM range(4) r(n)")
	_, err := engine.Backup(t.Context(), config, backup)
	require.NoError(t, err)
	site.ask(config, "DELETE FROM t WHERE n = 3; CREATE TABLE later (n INT)")
	local, err := config.LocalDir()
	require.NoError(t, err)
	require.NoError(t, os.MkdirAll(filepath.Join(local, ".cluster"), 0o777))

	for _, obstacle := range []struct{ cause, path string }{
		{"already a catalog", filepath.Join(local, "catalog.db")}, {"is not empty", config.Warehouse}, {"an earlier warehouse", filepath.Join(local, ".cluster")},
	} {
		before := site.Keys("")
		_, err = engine.Restore(t.Context(), config, backup)
		require.ErrorContains(t, err, obstacle.cause)
		require.Equal(t, before, site.Keys(""))
		site.destroy(obstacle.path)
	}
	_, err = engine.Restore(t.Context(), config, backup)
	require.NoError(t, err)
	require.Equal(t, []string{"6"}, site.ask(config, "SELECT sum(n) FROM t"))

	for dir, cause := range map[string]string{backup: "is not empty", config.Warehouse + "/b": "overlap", "s3://lake": "overlap", "s3://absent/b": "NoSuchBucket", "gs://lake/b": "only local"} {
		before := site.Keys("")
		_, err = engine.Backup(t.Context(), config, dir)
		require.ErrorContains(t, err, cause)
		require.Equal(t, before, site.Keys(""))
	}
}

func TestACopyThatFailsLeavesNothingInS3(t *testing.T) {
	site := startBackupSite(t)
	config, backup, target := site.place(true, "lake"), site.place(true, "backup").Warehouse, site.place(true, "target")
	site.ask(config, "CREATE TABLE t WITH ("+deletesMark+") AS FROM range(4) r(n); DELETE FROM t WHERE n = 1")
	_, err := engine.Backup(t.Context(), config, backup)
	require.NoError(t, err)
	local, err := target.LocalDir()
	require.NoError(t, err)

	for from, run := range map[string]func(context.Context) (int, error){
		config.Warehouse: func(ctx context.Context) (int, error) { return engine.Backup(ctx, config, target.Warehouse) },
		backup:           func(ctx context.Context) (int, error) { return engine.Restore(ctx, target, backup) },
	} {
		requireNothingLeft := func() {
			t.Helper()
			require.Empty(t, site.files(target.Warehouse))
			left, _ := filepath.Glob(filepath.Join(local, "*"))
			require.Empty(t, left)
		}

		// Each data file arrives with a bit flipped.
		site.Interfere(func(w http.ResponseWriter, r *http.Request, store http.Handler) {
			if r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, ".parquet") {
				w = flipping{w}
			}
			store.ServeHTTP(w, r)
		})
		_, err := run(t.Context())
		require.ErrorIs(t, err, engine.ErrDataLoss)
		require.ErrorContains(t, err, from+"/main/")
		requireNothingLeft()

		ctx, cancel := context.WithCancel(t.Context())
		site.Interfere(func(w http.ResponseWriter, r *http.Request, store http.Handler) {
			if r.Method == http.MethodPut && (strings.HasSuffix(r.URL.Path, "checksums.json") || strings.Contains(r.URL.Path, "/.tables/")) {
				cancel()
				laketest.Refuse(w, http.StatusServiceUnavailable, "SlowDown")
			} else {
				store.ServeHTTP(w, r)
			}
		})
		_, err = run(ctx)
		require.ErrorIs(t, err, context.Canceled)
		requireNothingLeft()

		// The nth upload is refused, for every n.
		for n := int64(1); ; n++ {
			var uploads atomic.Int64
			site.Interfere(func(w http.ResponseWriter, r *http.Request, store http.Handler) {
				if r.Method == http.MethodPut && uploads.Add(1) == n {
					laketest.Refuse(w, http.StatusForbidden, "AccessDenied")
				} else {
					store.ServeHTTP(w, r)
				}
			})
			_, err = run(t.Context())
			if uploads.Load() < n {
				require.NoError(t, err)
				require.Greater(t, n, int64(8))
				break
			}
			require.ErrorContains(t, err, "AccessDenied")
			require.NotErrorIs(t, err, engine.ErrDataLoss)
			requireNothingLeft()
		}
		site.Interfere(nil)
		site.destroy(target.Warehouse)
		site.destroy(local)
	}
}

type flipping struct{ http.ResponseWriter }

func (f flipping) Write(data []byte) (int, error) {
	data = slices.Clone(data)
	data[max(len(data)-30, 0)] ^= 1
	return f.ResponseWriter.Write(data)
}

func TestDeletionsInS3WaitForABackupToEnd(t *testing.T) {
	site := startBackupSite(t)
	config, backup, restored := site.place(true, "lake"), t.TempDir(), site.place(false, "restored")
	lake := laketest.Open(t, config)
	s := sessionOf(t, lake)
	s.rows("CREATE TABLE t AS SELECT 7 AS n")
	var once sync.Once
	site.Interfere(func(w http.ResponseWriter, r *http.Request, store http.Handler) {
		if r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, ".parquet") {
			once.Do(func() {
				_, err := s.Exec(t.Context(), "DROP TABLE t PURGE")
				assert.NoError(t, err)
			})
		}
		store.ServeHTTP(w, r)
	})
	_, err := engine.Backup(t.Context(), config, backup)
	require.NoError(t, err)
	require.NoError(t, lake.Close())
	require.Empty(t, site.Keys(".parquet"))
	_, err = engine.Restore(t.Context(), restored, backup)
	require.NoError(t, err)
	require.Equal(t, []string{"7"}, site.ask(restored, "FROM t"))
}
