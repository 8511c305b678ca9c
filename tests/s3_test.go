package tests

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/cache"
	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/flightsrv"
	"github.com/flightlake/flightlake/internal/cli/tpch"
	"github.com/flightlake/flightlake/internal/laketest"
	"github.com/flightlake/flightlake/s3io"
)

// bucket is a server on an S3 warehouse.
type bucket struct {
	*laketest.Client
	t      *testing.T
	store  *laketest.S3
	config engine.Config
	server *laketest.Server
}

func newBucket(t *testing.T) *bucket {
	t.Parallel()
	b := &bucket{t: t, store: laketest.StartS3(t, 0)}
	b.config = b.store.Config(t.TempDir())
	b.config.HotCache = &cache.Limits{} // Its downloads, in the background, would be counted as a statement's.
	b.restart()
	return b
}

func (b *bucket) restart() {
	if b.server != nil {
		b.server.Stop()
	}
	b.server = laketest.Start(b.t, b.config, flightsrv.Config{})
	b.Client = laketest.Dial(b.t, b.server.Address)
	b.store.Requests()
}

func (b *bucket) restartCold() {
	b.config.FileCacheDir = b.t.TempDir()
	b.restart()
}

// requested returns the kind of file of each request since the last call.
func (b *bucket) requested() (kinds []string) {
	requests, _ := b.store.Requests()
	for _, request := range requests {
		kinds = append(kinds, request.Method+" "+filepath.Ext(request.Key))
	}
	return kinds
}

func (b *bucket) number(sql string) int64 {
	n, err := strconv.ParseInt(b.Rows(sql)[0], 10, 64)
	require.NoError(b.t, err)
	return n
}

// createWide makes one file of five row groups, and three of one.
func (b *bucket) createWide() {
	const rows = "SELECT range AS id, range % 7 AS k, 'v' || range % 100 AS tag, {a: range, b: [range % 3]} AS s, md5(range::VARCHAR) AS noise FROM range"
	b.Rows("CREATE TABLE t SORTED BY (id) WITH (" + mergeOnRead + ", 'write.parquet.row-group-limit' = '122880') AS " + rows + "(600000)")
	for i := range 3 {
		b.Rows(fmt.Sprintf("INSERT INTO t %s(%d, %d)", rows, 600000+i*70000, 670000+i*70000))
	}
}

func TestRequestCounts(t *testing.T) {
	b := newBucket(t)
	b.Rows("CREATE TABLE t (k INT, v INT) PARTITIONED BY (k)")
	for k := range 5 {
		b.Rows(fmt.Sprintf("INSERT INTO t SELECT %d, range FROM range(10)", k))
	}
	require.NotContains(t, strings.Join(b.requested(), " "), "GET", "what was just written is kept")
	const lookup = "SELECT sum(v) FROM t WHERE k = 3"
	b.Rows("FROM t")
	require.Empty(t, b.requested())

	b.restart()
	require.EqualValues(t, 45, b.number(lookup))
	require.Equal(t, []string{"GET .json"}, b.requested(), "the cache survives a restart")

	b.restartCold()
	require.EqualValues(t, 45, b.number(lookup))
	require.Equal(t, []string{"GET .json", "GET .avro", "GET .avro", "GET .parquet"}, b.requested())
	require.EqualValues(t, 45, b.number(lookup))
	require.Empty(t, b.requested())
	require.Equal(t, []string{"3"}, b.Rows("SELECT entries FROM sys.caches WHERE name = 'files'"))
}

func TestColdQueriesFetchLittleAndAgreeWithWarmOnes(t *testing.T) {
	b := newBucket(t)
	b.createWide()
	b.Rows("DELETE FROM t WHERE id % 1000 = 5; ALTER TABLE t ADD COLUMN late INT; INSERT INTO t (id, late) VALUES (-1, 1)")
	size := b.number(`SELECT sum(file_size_in_bytes) FROM "t$files"`)
	cases := []struct {
		sql     string
		percent int64 // Of the table, at most.
	}{
		{"SELECT count(*) FROM t", 1},
		{"EXPLAIN FROM t", 1},
		{"SELECT k, count(*) FROM t WHERE tag = 'v7' GROUP BY k ORDER BY k", 3},
		{"SELECT count(*) FROM t WHERE tag IN (SELECT 'v' || range FROM range(3))", 3},
		{"WITH c AS MATERIALIZED (FROM t) SELECT max(a.k), count(*) FROM c a JOIN c b USING (id)", 15},
		{"SELECT count(*) FROM (FROM t UNION ALL FROM t)", 15},
		{"SELECT sum(s.b[1]), max(late) FROM t", 15},
		{"FROM t LIMIT 100", 20},
		{"SELECT id FROM t LIMIT 0", 5},
		{"FROM t WHERE k = 3 LIMIT 5 OFFSET 1", 20},
		{"FROM t ORDER BY noise LIMIT 2", 101},
		{"SELECT id, id FROM t WHERE k = 3 LIMIT 3 OFFSET 50000", 15},
		{"SELECT k > 9 FROM t WHERE k IN (0, 1, 2, 3, 5, 9) AND noise <> '' LIMIT 3", 20},
		{"SELECT noise FROM t WHERE id % 100000 = 6 OFFSET 2", 101},
		{"SELECT DISTINCT k FROM t ORDER BY k LIMIT 2", 3},
		{"SELECT sum(k) FROM t LIMIT 1", 3},
		{"SELECT row_number() OVER () AS n FROM t QUALIFY n = 700000", 15},
		{"SELECT id FROM (FROM t LIMIT 130000) WHERE id > 130100", 15},
	}
	var warm [][]string
	for _, c := range cases {
		warm = append(warm, b.Rows(c.sql))
	}
	b.config.FileCache = &cache.Limits{} // Every scan is larger than it.
	b.restartCold()
	for i, c := range cases {
		rows := b.Rows(c.sql)
		if !strings.HasPrefix(c.sql, "EXPLAIN") {
			require.Equal(t, warm[i], rows, c.sql)
		}
		_, moved := b.store.Requests()
		require.LessOrEqual(t, moved, size*c.percent/100, c.sql)
	}
	b.Rows("UPDATE t SET k = -1 WHERE id % 200000 = 1; CALL rewrite_data_files('t')")
	require.Equal(t, []string{"809191|5|809190"}, b.Rows("SELECT count(*), count(*) FILTER (k = -1), count(*) FILTER (noise = md5(id::VARCHAR)) FROM t"))
}

func TestStorageFaultsLoseNothing(t *testing.T) {
	b := newBucket(t)
	b.Rows("CREATE TABLE t PARTITIONED BY (k) AS SELECT range % 4 AS k, range AS v FROM range(100)")
	refuse := func(method, suffix string, status int, code string) {
		b.store.Interfere(func(w http.ResponseWriter, r *http.Request, store http.Handler) {
			if r.Method == method && strings.HasSuffix(r.URL.Path, suffix) {
				laketest.Refuse(w, status, code)
			} else {
				store.ServeHTTP(w, r)
			}
		})
	}
	before := b.store.Keys("")
	for _, suffix := range []string{".parquet", ".avro", ".json"} {
		refuse(http.MethodPut, suffix, http.StatusServiceUnavailable, "SlowDown")
		require.ErrorContains(t, b.Err("UPDATE t SET v = 0"), "S3 answered SlowDown")
		require.Equal(t, before, b.store.Keys(""))
	}
	b.restartCold()
	for _, suffix := range []string{".json", ".avro", ".parquet"} {
		refuse(http.MethodGet, suffix, http.StatusForbidden, "ExpiredToken")
		require.ErrorContains(t, b.Err("FROM t"), "check the AWS credentials")
	}
	b.config.QueryTimeout = 100 * time.Millisecond
	for _, suffix := range []string{".json", ".avro", ".parquet"} {
		b.restartCold()
		b.store.Interfere(func(w http.ResponseWriter, r *http.Request, store http.Handler) {
			if strings.HasSuffix(r.URL.Path, suffix) {
				<-r.Context().Done()
			} else {
				store.ServeHTTP(w, r)
			}
		})
		require.ErrorContains(t, b.Err("FROM t"), "query_timeout")
	}
	b.config.QueryTimeout = 0
	b.restart()
	b.store.Interfere(nil)
	require.EqualValues(t, 4950, b.number("SELECT sum(v) FROM t"))

	b.config.Warehouse = "s3://absent/warehouse"
	_, err := engine.Open(t.Context(), b.config)
	require.ErrorContains(t, err, "NoSuchBucket")
}

func TestFilesAreUploadedWhileAWriteRuns(t *testing.T) {
	b := newBucket(t)
	b.Rows("CREATE TABLE t (id BIGINT, text VARCHAR) WITH ('write.target-file-size-bytes' = '1000000')")
	const insert = "INSERT INTO t SELECT range, md5(range::VARCHAR) FROM range(%d)"
	before := b.store.Keys("")
	var uploads atomic.Int64
	b.store.Interfere(func(w http.ResponseWriter, r *http.Request, store http.Handler) {
		if r.Method == http.MethodPut && uploads.Add(1) > 2 {
			laketest.Refuse(w, http.StatusForbidden, "AccessDenied")
		} else {
			store.ServeHTTP(w, r)
		}
	})
	require.ErrorContains(t, b.Err(fmt.Sprintf(insert, 1<<50)), "AccessDenied") // Only an upload can end it.
	require.Equal(t, before, b.store.Keys(""))
	b.store.Interfere(nil)
	b.Rows(fmt.Sprintf(insert, 1000000))
	b.restartCold()
	require.EqualValues(t, 1000000, b.number("SELECT count(DISTINCT id) FROM t"))
	require.EqualValues(t, len(b.store.Keys(".parquet")), b.number(`SELECT count(*) FROM "t$files"`))
}

func TestMaintenanceReachesTheStoreAndTheCache(t *testing.T) {
	b := newBucket(t)
	client, err := s3io.New(t.Context(), s3io.Config{Properties: b.store.Properties()})
	require.NoError(t, err)
	defer client.Close()
	exports := t.TempDir()
	b.config.FileIO, b.config.AllowPaths, b.config.ExportPaths = client, []string{"s3://lake/raw"}, []string{exports}
	b.restartCold()
	b.Rows("CREATE TABLE t WITH ('write.parquet.compression-codec' = 'uncompressed') AS FROM (VALUES ('needle'), ('hay')) v(s); COPY t TO '" + exports + "/a.parquet'")
	data, err := os.ReadFile(exports + "/a.parquet")
	require.NoError(t, err)
	table := "s3://lake/" + filepath.Dir(b.store.Keys(".parquet")[0])
	for _, location := range []string{table + "/stray.parquet", "s3://lake/raw/x/day=1/a.parquet", "s3://lake/raw/x/day=2/a.parquet", "s3://lake/raw/x/_SUCCESS"} {
		require.NoError(t, client.Create(t.Context(), location, data))
	}
	require.Contains(t, b.Rows("CALL remove_orphan_files('t', older_than => now())")[0], "stray.parquet")
	b.Rows(`CALL erase('t', 's = ''needle''')`)
	require.Len(t, b.store.Keys(".parquet"), 3)
	for _, path := range laketest.Files(t, b.config.FileCacheDir, "") {
		cached, _ := os.ReadFile(path)
		require.False(t, bytes.Contains(cached, []byte("needle")), path)
	}

	b.Rows("DROP TABLE t; CALL register_table('again', '" + filepath.ToSlash(strings.TrimSuffix(table, "/data")) + "')")
	b.Rows("CALL add_files('whole', 's3://lake/raw/x'); CALL add_files('part', 's3a://lake/raw/**/day=2/*.parquet')")
	require.Equal(t, []string{"hay|6|4"}, b.Rows("SELECT s, (SELECT sum(day) FROM whole), (SELECT sum(day) FROM part) FROM again"))
	for _, outside := range []string{"s3://lake/rawer", "s3://lake/raw/../warehouse", table} {
		require.Error(t, b.Err("CALL add_files('other', '"+outside+"')"))
	}
	b.Rows("DROP TABLE again PURGE; DROP TABLE whole PURGE; DROP TABLE part PURGE")
	left := slices.DeleteFunc(b.store.Keys(""), func(key string) bool { return strings.HasSuffix(key, ".catalog1") }) // Its name is random.
	require.ElementsMatch(t, []string{"raw/x/_SUCCESS", "raw/x/day=1/a.parquet", "raw/x/day=2/a.parquet", "warehouse/.tables/complete1"}, left)
}

// What stands in for a column that is not fetched must not keep the optimizer from ordering joins.
func TestColdTPCHHasTheAnswersAndTheJoinsOfWarm(t *testing.T) {
	b, dir := newBucket(t), t.TempDir()
	require.NoError(t, tpch.Generate(t.Context(), dir, 0.001))
	b.config.AllowPaths = []string{dir}
	b.restart()
	for _, table := range tpch.Tables {
		b.Rows(fmt.Sprintf("CREATE TABLE %s AS FROM '%s/%[1]s.parquet'", table.Name, dir))
	}
	joins := regexp.MustCompile(`(?i)(hash|loop|delim|merge).join|cross.product`)
	run := func() (results [][]string) {
		for _, query := range b.Rows("SELECT query FROM tpch_queries() ORDER BY query_nr") {
			plan := joins.FindAllString(strings.Join(b.Rows("EXPLAIN ANALYZE "+query), ""), -1)
			results = append(results, slices.Sorted(slices.Values(plan)), b.Rows(query))
		}
		return results
	}
	warm := run()
	require.NotEmpty(t, warm[2])
	b.config.FileCache, b.config.RangedReadThreshold = &cache.Limits{}, 1
	b.restartCold()
	require.Equal(t, warm, run())
}
