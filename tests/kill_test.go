package tests

import (
	"database/sql"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/flightlake/flightlake/internal/laketest"
)

const killSetup = `CREATE TABLE stream (id BIGINT, v BIGINT) PARTITIONED BY (v) WITH ('flightlake.upkeep' = 'compact');
	CREATE TABLE copied PARTITIONED BY (k) WITH (` + spliced + `) AS SELECT i AS id, i % 2 AS k, 0 AS v FROM range(100) r(i);
	CREATE TABLE masked PARTITIONED BY (k) WITH ('format-version' = '2', ` + mergeOnRead + `) AS FROM copied;
	CREATE TABLE debit WITH ('format-version' = '3', ` + mergeOnRead + `) AS FROM copied;
	CREATE TABLE credit (id BIGINT);
	CREATE MATERIALIZED VIEW joined WITH ('target_lag' = '1 second') AS SELECT d.id, k, v, c.id AS credited FROM debit d LEFT JOIN credit c ON c.id % 100 = d.id;
	CREATE MATERIALIZED VIEW balances AS SELECT k, count(credited) AS n, sum(v) AS v FROM joined GROUP BY k`

// staleRows counts those by which the views differ from their queries.
const staleRows = `REFRESH MATERIALIZED VIEW balances;
	WITH fresh AS (SELECT d.id, k, v, c.id AS credited FROM debit d LEFT JOIN credit c ON c.id % 100 = d.id)
	SELECT (SELECT count(*) FROM ((FROM fresh EXCEPT ALL FROM joined) UNION ALL (FROM joined EXCEPT ALL FROM fresh))) +
		(SELECT count(*) FROM (FROM balances EXCEPT ALL SELECT k, count(credited), sum(v) FROM fresh GROUP BY k))`

var killTables = []string{"stream", "copied", "masked", "debit", "credit", "joined", "balances"}

// numberedWrites are one client's writes, made in order, so that its tables say how many there have been.
type numberedWrites struct {
	write func(c *laketest.Client, n int) error
	// count gives that number, and whether the tables are exactly what so many whole writes make.
	count        string
	acknowledged int
}

func numberedSQL(text string) func(*laketest.Client, int) error {
	return func(c *laketest.Client, n int) error { return c.Err(strings.ReplaceAll(text, "$N", strconv.Itoa(n))) }
}

func killWriters(t *testing.T) []*numberedWrites {
	const evenlyCounted = "SELECT max(v), min(v) = max(v) AND count(*) = 100 AND count(DISTINCT id) = 100 FROM "
	return []*numberedWrites{
		{
			write: func(c *laketest.Client, n int) error {
				rows := laketest.Stream(t, idAndV, fmt.Sprintf(`[{"id": %d, "v": 0}]`, n), fmt.Sprintf(`[{"id": %d, "v": 1}]`, n))
				_, err := c.ExecuteIngest(t.Context(), rows, appendingTo("stream"))
				return err
			},
			count: "SELECT coalesce(max(id), 0) AS n, count(*) = 2 * n AND count(DISTINCT (id, v)) = 2 * n FROM stream",
		},
		{write: numberedSQL("UPDATE copied SET v = v + 1"), count: evenlyCounted + "copied"},
		{write: numberedSQL("MERGE INTO masked USING range(100) r(id) USING (id) WHEN MATCHED THEN UPDATE SET v = v + 1"), count: evenlyCounted + "masked"},
		{
			write: numberedSQL("BEGIN; UPDATE debit SET v = v + 1 WHERE id = $N % 100; INSERT INTO credit VALUES ($N); COMMIT"),
			count: `SELECT count(*) AS n, n = count(DISTINCT id) AND n = coalesce(max(id), 0)
				AND n = (SELECT sum(v) FROM debit) AND (SELECT count(*) FROM debit) = 100 FROM credit`,
		},
	}
}

// TestKilledServerLosesNoAcknowledgedWrite sends the real binary SIGKILL amid writes, refreshes, maintenance and spills.
func TestKilledServerLosesNoAcknowledgedWrite(t *testing.T) {
	t.Parallel()
	warehouse, random := t.TempDir(), rand.New(rand.NewPCG(*seed, 0))
	serve := func() (*laketest.Process, *laketest.Client) {
		server := laketest.Serve(t, "--warehouse", warehouse, "--memory-limit", "256MiB", "--threads", "2", "--log-level", "error")
		return server, laketest.Dial(t, server.Address)
	}
	server, client := serve()
	client.Rows(killSetup)
	writers, kills := killWriters(t), sized(3, 200)
	var unacknowledged, withSpills, orphans, writes int
	for kill := range kills {
		loadAndKill(t, server, warehouse, writers, random, kill%8 == 0)
		left := laketest.Files(t, filepath.Join(warehouse, ".scratch"), "")
		left = slices.DeleteFunc(left, func(path string) bool { return filepath.Base(filepath.Dir(path)) == "hot" }) // That cache is meant to stay.
		require.NotEmpty(t, left)
		withSpills += min(len(spillFiles(warehouse)), 1)
		require.NoError(t, client.Close())

		server, client = serve()
		for _, path := range left {
			require.NoFileExists(t, path)
		}
		for _, w := range writers {
			row := client.Rows(w.count)[0]
			if row == fmt.Sprint(w.acknowledged+1, "|true") { // Only its reply was lost.
				w.acknowledged, unacknowledged = w.acknowledged+1, unacknowledged+1
			}
			require.Equal(t, fmt.Sprint(w.acknowledged, "|true"), row, "after kill %d: %s", kill, w.count)
		}
		require.Equal(t, []string{"0"}, client.Rows(staleRows), "after kill %d", kill)
		if (kills-1-kill)%20 == 0 {
			orphans += removeAllOrphans(t, client, warehouse)
		}
	}
	for _, w := range writers {
		writes += w.acknowledged
	}
	require.Positive(t, withSpills)
	t.Logf("%d kills, %d writes, of which %d had no reply; %d kills amid a spill; %d orphans removed",
		kills, writes, unacknowledged, withSpills, orphans)
}

// loadAndKill kills the server at a random moment after a random number of writes.
func loadAndKill(t *testing.T, server *laketest.Process, warehouse string, writers []*numberedWrites, random *rand.Rand, spill bool) {
	var clients sync.WaitGroup
	var killed atomic.Bool
	var replies atomic.Int64
	repeat := func(step func(*laketest.Client) error) {
		client := laketest.Dial(t, server.Address)
		clients.Go(func() {
			defer client.Close()
			for {
				if err := step(client); killed.Load() || status.Code(err) != codes.Aborted && !assert.NoError(t, err) {
					return
				}
			}
		})
	}
	for _, w := range writers {
		repeat(func(c *laketest.Client) error {
			err := w.write(c, w.acknowledged+1)
			if err == nil {
				w.acknowledged++
				replies.Add(1)
			}
			return err
		})
	}
	chores := rand.New(rand.NewPCG(random.Uint64(), 0))
	repeat(func(c *laketest.Client) error {
		calls := []string{"rewrite_data_files('%s')", "expire_snapshots('%s', older_than => now(), retain_last => 2)", "rewrite_manifests('%s')"}
		return c.Err("CALL " + fmt.Sprintf(calls[chores.IntN(len(calls))], killTables[chores.IntN(len(killTables))]))
	})
	repeat(func(c *laketest.Client) error { return c.Err("REFRESH MATERIALIZED VIEW balances") })
	own := laketest.Dial(t, server.Address)
	defer own.Close()
	own.Rows("CREATE TEMP TABLE mine AS SELECT 1 AS id")
	if spill {
		repeat(func(c *laketest.Client) error {
			return c.Err("SELECT max(s) FROM (SELECT lag(s) OVER (ORDER BY hash(i)) AS s FROM (SELECT i, repeat('x', 2000) || i AS s FROM range(1000000) r(i)))")
		})
	}
	for target := 1 + random.Int64N(12); !t.Failed() && (replies.Load() < target || spill && len(spillFiles(warehouse)) == 0); {
		time.Sleep(2 * time.Millisecond)
	}
	time.Sleep(time.Duration(random.IntN(20_000)) * time.Microsecond)
	killed.Store(true)
	server.Kill()
	clients.Wait()
	if t.Failed() {
		t.FailNow()
	}
}

// removeAllOrphans checks that exactly the files that the tables refer to are left, and returns how many went.
func removeAllOrphans(t *testing.T, client *laketest.Client, warehouse string) int {
	files := func() []string { return laketest.Files(t, filepath.Join(warehouse, "main"), "") }
	for _, name := range killTables {
		client.Rows("CALL expire_snapshots('" + name + "', older_than => now())")
	}
	before, needed := len(files()), []string(nil)
	for _, name := range killTables {
		needed = append(needed, client.Rows(strings.ReplaceAll(`CALL remove_orphan_files('$T', older_than => now());
			SELECT manifest_list FROM "$T$snapshots" UNION SELECT path FROM "$T$manifests" UNION SELECT file_path FROM "$T$files"`, "$T", name))...)
	}
	catalog, err := sql.Open("sqlite", filepath.Join(warehouse, "catalog.db"))
	require.NoError(t, err)
	defer catalog.Close()
	for _, name := range killTables {
		var location string
		require.NoError(t, catalog.QueryRowContext(t.Context(), "SELECT metadata_location FROM iceberg_tables WHERE table_name = ?", name).Scan(&location))
		content, err := os.ReadFile(strings.TrimPrefix(location, "file://"))
		require.NoError(t, err)
		metadata, err := table.ParseMetadataBytes(content)
		require.NoError(t, err)
		needed = append(needed, location)
		for earlier := range metadata.PreviousFiles() {
			needed = append(needed, earlier.MetadataFile)
		}
	}
	for i := range needed {
		needed[i] = strings.TrimPrefix(needed[i], "file://")
	}
	require.ElementsMatch(t, needed, files())
	return before - len(needed)
}

func spillFiles(warehouse string) []string {
	paths, _ := filepath.Glob(filepath.Join(warehouse, ".scratch", "*", "spill", "*")) // The pattern is sound.
	return paths
}
