package tests

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/flightsrv"
	"github.com/flightlake/flightlake/internal/laketest"
)

const (
	exhaustionSetup = `CREATE OR REPLACE TABLE t (id BIGINT, k BIGINT, v VARCHAR) PARTITIONED BY (k) WITH (%s);
		INSERT INTO t SELECT i, i %% 2, md5(i::VARCHAR) FROM range(1000) r(i); INSERT INTO t VALUES (-1, 0, 'a')`
	exhaustionState = "SELECT count(*), sum(hash(t)), (SELECT count(*) FROM information_schema.columns) FROM t"
	pageBytes       = 4096
)

var fullDiskStatements = []string{
	"INSERT INTO t SELECT i, i % 3, md5(i::VARCHAR) FROM range(1000, 2000) r(i)",
	"UPDATE t SET v = v || 'x' WHERE id % 5 = 0",
	"BEGIN; DELETE FROM t WHERE id = (SELECT max(id) FROM t); INSERT INTO t VALUES (-2, 1, 'b'); COMMIT",
	"CREATE TABLE u$N AS FROM t",
	"ALTER TABLE t SET ('round' = '$N')",
	"CALL rewrite_data_files('t', min_input_files => 1)",
	"CALL expire_snapshots('t', older_than => now())",
}

// fillDisk leaves some pages free, until the returned function is called.
func fillDisk(t *testing.T, dir string, free int) (empty func()) {
	var disk syscall.Statfs_t
	require.NoError(t, syscall.Statfs(dir, &disk))
	ballast := filepath.Join(dir, "ballast")
	require.NoError(t, os.WriteFile(ballast, make([]byte, max(int(disk.Bavail)-free, 0)*pageBytes), 0o666))
	return func() { require.NoError(t, os.Remove(ballast)) }
}

// The disk is a small tmpfs that only the server has mounted. Each statement gets more room until it succeeds.
func TestAFullDiskFailsTheStatementAndNothingElse(t *testing.T) {
	for _, place := range []string{"warehouse", "catalog", "data-dir"} {
		t.Run(place, func(t *testing.T) {
			t.Parallel()
			dirs := map[string]string{"warehouse": t.TempDir(), "catalog": t.TempDir(), "data-dir": t.TempDir()}
			server := laketest.ServeUnder(t, []string{"unshare", "-rm", "sh", "-c", `mount -t tmpfs -o size=8m tmpfs "$0" && exec "$@"`, dirs[place]},
				"--warehouse", dirs["warehouse"], "--catalog", "sqlite:"+dirs["catalog"]+"/catalog.db", "--data-dir", dirs["data-dir"], "--log-level", "error")
			inside := func(place string) string { return fmt.Sprintf("/proc/%d/root%s", server.Pid(), dirs[place]) }
			files := func() []string {
				return slices.Concat(laketest.Files(t, inside("warehouse"), ""), laketest.Files(t, inside("data-dir"), ""))
			}
			client, round, failures := laketest.Dial(t, server.Address), 0, 0
			for _, mode := range []string{"'format-version' = '3', " + mergeOnRead, "'format-version' = '3'"}[:sized(1, 2)] {
				client.Rows("DROP TABLE IF EXISTS t PURGE; " + fmt.Sprintf(exhaustionSetup, mode))
				for _, statement := range fullDiskStatements {
					round++
					statement = strings.ReplaceAll(statement, "$N", fmt.Sprint(round))
					old, before := client.Rows(exhaustionState), files()
					for free := 0; ; free += sized(1+free, 1) {
						require.Less(t, free, 1000, statement)
						empty := fillDisk(t, inside(place), free)
						err := client.Err(statement)
						if err != nil && strings.HasPrefix(statement, "BEGIN") {
							_ = client.Err("ROLLBACK") // A COMMIT that fails has ended the transaction already.
						}
						during := client.Rows(exhaustionState)
						empty()
						if err == nil {
							require.Equal(t, during, client.Rows(exhaustionState), statement)
							break
						}
						failures++
						story := fmt.Sprintf("%s, with %d pages free: %v", statement, free, err)
						assert.Regexp(t, "(?i)no space left|disk is full", err.Error(), story)
						require.Equal(t, old, during, story)
						if status.Code(err) == codes.Unknown { // The outcome is in doubt, so the files must stay.
							before = files()
						}
						require.Equal(t, before, files(), story)
					}
				}
			}
			require.Positive(t, failures)
			t.Logf("%d statements failed for lack of room", failures)
		})
	}
}

func TestRunningOutOfMemoryFailsTheStatementAndNothingElse(t *testing.T) {
	t.Parallel()
	scratch := t.TempDir()
	server := laketest.Start(t, engine.Config{DataDir: scratch, MemoryLimit: 48 << 20, TempLimit: 4 << 20, Threads: 2}, flightsrv.Config{})
	client := laketest.Dial(t, server.Address)
	client.Rows(fmt.Sprintf(exhaustionSetup, mergeOnRead) + "; ALTER TABLE t SET SORTED BY (v)")
	const large = "(SELECT i AS id, i % 2 AS k, repeat(md5(i::VARCHAR), 20) AS v FROM range(3000000) r(i))"
	for range sized(1, 10) {
		for _, statement := range []string{
			"SELECT list(v) FROM " + large,
			"FROM " + large + " ORDER BY v",
			"SELECT count(DISTINCT v) FROM " + large,
			"INSERT INTO t FROM " + large,
			"CREATE TABLE u SORTED BY (v) AS FROM " + large,
			"UPDATE t SET v = (SELECT string_agg(v) FROM " + large + ")",
			"MERGE INTO t USING " + large + " s USING (id) WHEN MATCHED THEN UPDATE WHEN NOT MATCHED THEN INSERT",
			"APPLY CHANGES AS SCD1 INTO t USING " + large + " WITH (keys = ['id'])",
		} {
			old, before := client.Rows(exhaustionState), laketest.Files(t, server.Engine.Warehouse(), "")
			err := client.Err(statement)
			assert.Equal(t, codes.ResourceExhausted, status.Code(err), "%s: %v", statement, err)
			assert.ErrorContains(t, err, "memory_limit", statement)
			require.Equal(t, old, client.Rows(exhaustionState), statement)
			require.Equal(t, before, laketest.Files(t, server.Engine.Warehouse(), ""), statement)
			require.Empty(t, slices.Concat(laketest.Files(t, scratch, ".parquet"), laketest.Files(t, scratch, ".block")), statement)
			for _, spilled := range laketest.Files(t, scratch, ".tmp") {
				// DuckDB opens a file before it finds that its first block is over the limit, and keeps it for the next one.
				info, err := os.Stat(spilled)
				require.NoError(t, err)
				require.Zero(t, info.Size(), statement)
			}
			client.Rows("INSERT INTO t VALUES (-5, 1, 'after')")
		}
	}
}
