package bench

import (
	"bufio"
	"database/sql"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	_ "github.com/duckdb/duckdb-go/v2"
	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/internal/duckdb"
	"github.com/flightlake/flightlake/internal/laketest"
	"github.com/flightlake/flightlake/internal/quote"
	"github.com/flightlake/flightlake/internal/tpch"
)

// tools is where the binary and the generated data are kept between runs.
func tools(b *testing.B, name string) string {
	b.Helper()
	path, err := filepath.Abs(filepath.Join("..", "..", ".tools", name))
	require.NoError(b, err)
	return path
}

// tpchRows returns a query for a TPC-H table at scale factor 1, from a Parquet file.
func tpchRows(b *testing.B, table string) string {
	b.Helper()
	require.NoError(b, tpch.Generate(b.Context(), tools(b, "tpch"), 1))
	return "FROM read_parquet(" + quote.Text(filepath.Join(tools(b, "tpch"), table+".parquet")) + ")"
}

type server struct {
	*laketest.Client
	b         *testing.B
	address   string
	warehouse string
	process   *os.Process
}

var built sync.Once

func (s *server) stop() { require.NoError(s.b, s.process.Kill()) }

// serve builds the binary and starts it on a new warehouse. It can read the TPC-H files.
func serve(b *testing.B, flags ...string) *server {
	b.Helper()
	built.Do(func() {
		output, err := exec.CommandContext(b.Context(), "go", "build", "-o", tools(b, "flightlake"), "../../cmd/flightlake").CombinedOutput()
		require.NoError(b, err, string(output))
	})
	require.NoError(b, os.MkdirAll(tools(b, "tpch"), 0o777))
	s := &server{b: b, warehouse: b.TempDir()}
	command := exec.CommandContext(b.Context(), tools(b, "flightlake"), append([]string{
		"serve", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0", "--log-level", "warn", "--warehouse", s.warehouse, "--allow-path", tools(b, "tpch"),
	}, flags...)...)
	command.Stderr, command.Cancel = os.Stderr, func() error { return command.Process.Signal(syscall.SIGTERM) }
	stdout, err := command.StdoutPipe()
	require.NoError(b, err)
	require.NoError(b, command.Start())
	b.Cleanup(func() { _ = command.Wait() }) // It reports the signal.
	greeting, err := bufio.NewReader(stdout).ReadString('\n')
	require.NoError(b, err)
	s.address = regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(greeting)
	s.Client, s.process = laketest.Dial(b, s.address), command.Process
	return s
}

// peakMiB returns the most memory that the server has had resident.
func (s *server) peakMiB() float64 {
	status, err := os.ReadFile("/proc/" + strconv.Itoa(s.process.Pid) + "/status")
	require.NoError(s.b, err)
	kib, err := strconv.ParseFloat(string(regexp.MustCompile(`VmHWM:\s+(\d+)`).FindSubmatch(status)[1]), 64)
	require.NoError(s.b, err)
	return kib / 1024
}

// drain runs a query, and returns how many rows arrived.
func (s *server) drain(query string) (count int64) {
	rows, err := s.Query(s.b.Context(), query)
	require.NoError(s.b, err)
	defer rows.Release()
	for rows.Next() {
		count += rows.RecordBatch().NumRows()
	}
	require.NoError(s.b, rows.Err())
	return count
}

// send runs a statement that reads input(), and returns how many rows it changed.
func (s *server) send(statement string, batches []arrow.RecordBatch) int64 {
	rows, err := array.NewRecordReader(batches[0].Schema(), batches)
	require.NoError(s.b, err)
	prepared, err := s.Prepare(s.b.Context(), statement)
	require.NoError(s.b, err)
	prepared.SetRecordReader(rows)
	count, err := prepared.ExecuteUpdate(s.b.Context())
	require.NoError(s.b, err)
	require.NoError(s.b, prepared.Close(s.b.Context()))
	return count
}

// dataFiles returns the SQL list of the Parquet files in a table's directory.
func (s *server) dataFiles(table string) string {
	return quote.Text(filepath.Join(s.warehouse, "main", table+"-*", "data", "*.parquet"))
}

// load reads a query over the TPC-H files into memory.
func load(b *testing.B, query string) (batches []arrow.RecordBatch) {
	b.Helper()
	require.NoError(b, duckdb.With(duckdb.Config{AllowedDirs: []string{tools(b, "tpch")}}, func(conn *duckdb.Conn) error {
		rows, err := conn.Query(b.Context(), query, nil)
		require.NoError(b, err)
		defer rows.Release()
		for rows.Next() {
			rows.RecordBatch().Retain()
			batches = append(batches, rows.RecordBatch())
		}
		return rows.Err()
	}))
	b.Cleanup(func() {
		for _, batch := range batches {
			batch.Release()
		}
	})
	return batches
}

// embedded opens plain DuckDB through its own driver, and runs some statements.
func embedded(b *testing.B, setup ...string) *sql.DB {
	b.Helper()
	db, err := sql.Open("duckdb", "?autoinstall_known_extensions=false&autoload_known_extensions=false")
	require.NoError(b, err)
	db.SetMaxOpenConns(1)
	b.Cleanup(func() { require.NoError(b, db.Close()) })
	execute(b, db, append(setup, "SET parquet_metadata_cache = true")...)
	return db
}

func execute(b *testing.B, db *sql.DB, statements ...string) {
	b.Helper()
	for _, statement := range statements {
		_, err := db.ExecContext(b.Context(), statement)
		require.NoError(b, err, statement)
	}
}

func timed(run func()) time.Duration {
	runtime.GC()
	start := time.Now()
	run()
	return time.Since(start)
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// compare alternates two sides, after one round that warms both. Each returns the time it took.
func compare(b *testing.B, rounds int, ours, baseline func() time.Duration) {
	b.Helper()
	ours()
	baseline()
	var oursTimes, baselineTimes, ratios []float64
	for range rounds {
		a, c := ours().Seconds(), baseline().Seconds()
		oursTimes, baselineTimes, ratios = append(oursTimes, a), append(baselineTimes, c), append(ratios, a/c)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(1000*median(oursTimes), "ms")
	b.ReportMetric(1000*median(baselineTimes), "baseline-ms")
	if median(ratios) < 0.5 { // A small fraction reads better the other way up.
		b.ReportMetric(1/median(ratios), "times-faster")
		b.Logf("from %.1f to %.1f times faster", 1/slices.Max(ratios), 1/slices.Min(ratios))
		return
	}
	b.ReportMetric(median(ratios), "ratio")
	b.Logf("ratios from %.2f to %.2f", slices.Min(ratios), slices.Max(ratios))
}
