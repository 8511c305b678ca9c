package bench

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow/flight/flightsql"
	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/internal/laketest"
)

// step is a piece of work whose size follows n.
type step struct {
	name string
	run  func(s *server, n int)
}

// statement is a step of SQL, in which {n} stands for the size, and {a #} for the list a 0, a 1 … of that length.
func statement(name, sql string) step {
	return step{name, func(s *server, n int) { s.drain(laketest.Expand(sql, n)) }}
}

// shortestStep is the least time that the system's clock of processor time tells well enough.
const shortestStep = 50 * time.Millisecond

// grow runs the steps at a size and at ten times it, each on a new server. It reports by what factor
// the server's processor time and peak memory grew, so 10 is in step with the work.
func grow(b *testing.B, usual int, steps ...step) {
	b.Helper()
	var times [2][]time.Duration
	var peaks [2]float64
	for i, n := range []int{usual, 10 * usual} {
		s := serve(b)
		for _, step := range steps {
			process, before := s.Process, s.CPU()
			step.run(s, n)
			if s.Process != process {
				before = 0
			}
			times[i], peaks[i] = append(times[i], s.CPU()-before), max(peaks[i], s.MiB("VmHWM"))
		}
		s.Kill()
	}
	var totals [2]time.Duration
	var report []string
	var worst float64
	for i, step := range steps {
		totals[0], totals[1] = totals[0]+times[0][i], totals[1]+times[1][i]
		worst = max(worst, times[1][i].Seconds()/max(times[0][i], shortestStep).Seconds())
		report = append(report, fmt.Sprintf("%s %v to %v", step.name, times[0][i], times[1][i]))
	}
	b.Log(strings.Join(report, ", "))
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(totals[1].Seconds(), "cpu-s")
	b.ReportMetric(totals[1].Seconds()/totals[0].Seconds(), "cpu-ratio")
	b.ReportMetric(worst, "worst-step-ratio")
	b.ReportMetric(peaks[1], "peak-MiB")
	b.ReportMetric(peaks[1]/peaks[0], "peak-ratio")
	require.Less(b, max(worst, peaks[1]/peaks[0]), 30.0, "a step grows much faster than its work")
}

var restart = step{"start", func(s *server, _ int) {
	s.Kill()
	s.Process = laketest.Serve(s.b, "--warehouse", s.warehouse)
	s.Client = laketest.Dial(s.b, s.Address)
}}

func getTables(name string, options *flightsql.GetTablesOpts) step {
	return step{name, func(s *server, _ int) {
		info, err := s.GetTables(s.b.Context(), options)
		tables, err := laketest.Lines(s.Fetch(s.b.Context(), info, err))
		require.NoError(s.b, err)
		require.NotEmpty(s.b, tables)
	}}
}

func BenchmarkGrowthColumns(b *testing.B) {
	grow(b, 100,
		statement("create", "CREATE TABLE t (id BIGINT PRIMARY KEY, {c# BIGINT})"),
		step{"ingest", func(s *server, n int) {
			require.EqualValues(b, 10_000, s.send("INSERT INTO t FROM input()", load(b, laketest.Expand("SELECT range AS id, {range + # AS c#} FROM range(10000)", n))))
		}},
		statement("query", "FROM t WHERE c7 > 100"),
		statement("update", "UPDATE t SET c1 = 0 WHERE id = 5"),
		statement("update all", "UPDATE t SET {c# = c# + 1}"),
		statement("merge", "MERGE INTO t USING (FROM t LIMIT 100) s USING (id) WHEN MATCHED THEN UPDATE WHEN NOT MATCHED THEN INSERT"),
		statement("apply", "APPLY CHANGES AS SCD1 INTO t USING (SELECT * REPLACE (-1 AS c2) FROM t LIMIT 100)"),
		statement("scd2", strings.Repeat("APPLY SNAPSHOT AS SCD2 INTO h USING (SELECT * REPLACE (random() AS c2) FROM t LIMIT 100) WITH (keys = ['id'], create = true);", 2)),
		statement("alter", "ALTER TABLE t ADD COLUMN more INT; ALTER TABLE t RENAME COLUMN c3 TO other; FROM t"),
		statement("compact", "CALL rewrite_data_files('t', strategy => 'all')"),
		statement("files", `FROM "t$files"`),
		statement("describe", "DESCRIBE t; SHOW CREATE TABLE t; FROM information_schema.columns"),
		getTables("GetTables", &flightsql.GetTablesOpts{IncludeSchema: true}),
	)
}

func BenchmarkGrowthPartitions(b *testing.B) {
	grow(b, 1000,
		statement("write", "CREATE TABLE t PARTITIONED BY (p) AS SELECT range AS id, range % {n} AS p, 'v' || range AS v FROM range(10 * {n})"),
		statement("sorted", "CREATE TABLE s PARTITIONED BY (p) SORTED BY (v) AS SELECT range AS id, range % {n} AS p, 'v' || range AS v FROM range(10 * {n})"),
		restart,
		statement("query", "FROM t"),
		statement("query one", "FROM t WHERE p = 7"),
		statement("metadata", `FROM "t$partitions"; FROM "t$files"`),
		statement("update", "UPDATE t SET v = '' WHERE id < {n}"),
		statement("replace", "INSERT INTO s REPLACE USING (p) FROM t"),
		statement("delete", "ALTER TABLE t SET ('write.delete.mode' = 'merge-on-read'); DELETE FROM t WHERE id < {n}"),
		statement("query deleted", "FROM t"),
		statement("compact", "CALL rewrite_data_files('t'); CALL rewrite_manifests('t')"),
		statement("expire", "CALL expire_snapshots('t', older_than => now()); CALL remove_orphan_files('t')"),
		statement("drop", "DROP TABLE t PURGE"),
	)
}

func BenchmarkGrowthInList(b *testing.B) {
	grow(b, 10_000,
		statement("create", "CREATE TABLE t PARTITIONED BY (bucket(100, id)) AS SELECT range * 7 AS id, 'v' || range * 7 AS v FROM range(100000)"),
		statement("numbers", "FROM t WHERE id IN ({#0})"),
		statement("texts", "FROM t WHERE v IN ({'v#'})"),
		statement("not in", "FROM t WHERE id NOT IN ({#0})"),
		statement("list", "FROM t WHERE id IN [{#0}]"),
		statement("update", "UPDATE t SET v = '' WHERE id IN ({#0})"),
		statement("delete", "DELETE FROM t WHERE id IN ({#0})"),
	)
}

func BenchmarkGrowthTables(b *testing.B) {
	grow(b, 1000,
		step{"create", func(s *server, n int) {
			for i := range n {
				s.drain(fmt.Sprintf("CREATE TABLE t%d (id BIGINT, v VARCHAR)", i))
			}
		}},
		restart,
		statement("write and read", "INSERT INTO t7 VALUES (1, 'a'); FROM T7"),
		statement("show", "SHOW ALL TABLES; FROM information_schema.tables"),
		statement("columns", "FROM information_schema.columns"),
		getTables("GetTables", &flightsql.GetTablesOpts{}),
		getTables("with schemas", &flightsql.GetTablesOpts{IncludeSchema: true}),
		step{"REST", func(s *server, _ int) {
			request, err := http.NewRequestWithContext(b.Context(), http.MethodGet, s.HTTP+"/v1/namespaces/main/tables", nil)
			require.NoError(b, err)
			reply, err := http.DefaultClient.Do(request)
			require.NoError(b, err)
			require.NoError(b, reply.Body.Close())
			require.Equal(b, http.StatusOK, reply.StatusCode)
		}},
		statement("expire", "INSERT INTO t7 VALUES (2, 'b'); CALL expire_snapshots('t7', older_than => now()); DROP TABLE t7 PURGE"),
		step{"transaction", func(s *server, n int) {
			s.drain("CREATE SCHEMA s; BEGIN;" + strings.ReplaceAll(laketest.Expand("{CREATE TABLE s.t# (id BIGINT)}", n), ",", ";") + "; COMMIT")
		}},
		statement("drop", "DROP SCHEMA s CASCADE"),
	)
}
