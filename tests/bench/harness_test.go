package bench

import (
	"database/sql"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	_ "github.com/duckdb/duckdb-go/v2"
	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/cli/tpch"
	"github.com/flightlake/flightlake/internal/duckdb"
	"github.com/flightlake/flightlake/internal/laketest"
)

var tiny = flag.Bool("tiny", false, "run the races with peers on little data and for one round, only to check that they work")

// sized chooses between a value for -tiny and the real one.
func sized[T any](small, full T) T {
	if *tiny {
		return small
	}
	return full
}

// tpchFile returns the path of a Parquet file with a TPC-H table.
func tpchFile(b *testing.B, table string, scale float64) string {
	b.Helper()
	dir, scale := laketest.Tools("tpch"), sized(0.01, scale)
	if scale != 1 {
		dir = filepath.Join(dir, fmt.Sprint("sf", scale))
	}
	require.NoError(b, tpch.Generate(b.Context(), dir, scale))
	return filepath.Join(dir, table+".parquet")
}

// tpchRows returns a query for a TPC-H table at scale factor 1.
func tpchRows(b *testing.B, table string) string {
	b.Helper()
	return "FROM read_parquet(" + quote.Text(tpchFile(b, table, 1)) + ")"
}

type server struct {
	*laketest.Client
	*laketest.Process
	b         *testing.B
	warehouse string
	// shared is for what others write and the server reads.
	shared string
}

// serve starts the binary on a new warehouse. It can read the TPC-H files.
func serve(b *testing.B, flags ...string) *server {
	b.Helper()
	return serveUnder(b, nil, flags...)
}

func serveUnder(b *testing.B, wrapper []string, flags ...string) *server {
	b.Helper()
	require.NoError(b, os.MkdirAll(laketest.Tools("tpch"), 0o777))
	s := &server{b: b, warehouse: b.TempDir(), shared: b.TempDir()}
	s.Process = laketest.ServeUnder(b, wrapper, append([]string{"--warehouse", s.warehouse, "--allow-path", laketest.Tools("tpch"), "--allow-path", s.shared}, flags...)...)
	s.Client = laketest.Dial(b, s.Address)
	return s
}

// starter is serve or serveEarlier.
type starter func(b *testing.B, flags ...string) *server

// earlierProgram is the path of another build of flightlake, for the targets that are relative to an earlier one.
var earlierProgram = os.Getenv("FLIGHTLAKE_BASELINE")

func requireEarlier(b *testing.B) {
	if earlierProgram == "" {
		b.Skip("FLIGHTLAKE_BASELINE names no earlier program")
	}
}

// serveEarlier is serve for the earlier program.
func serveEarlier(b *testing.B, flags ...string) *server {
	b.Helper()
	return serveUnder(b, []string{"sh", "-c", `shift; exec "$0" "$@"`, earlierProgram}, flags...)
}

// sharing starts another server, with empty caches, on the present versions of some of this one's tables.
func (s *server) sharing(start starter, tables []string) *server {
	other := start(s.b, "--allow-path", filepath.Join(s.warehouse, "main"))
	for _, table := range tables {
		other.Rows(fmt.Sprintf("CALL register_table('%s', %s)", table, quote.Text(s.metadataFile(table))))
	}
	return other
}

// in returns the server for use in a sub-benchmark, whose end stops whatever is started through it.
func (s *server) in(b *testing.B) *server {
	inner := *s
	inner.b = b
	return &inner
}

// cold returns the server through a new session, which reads Parquet and neither uses nor fills the hot cache.
func (s *server) cold() *server {
	other := *s
	other.Client = laketest.Dial(s.b, s.Address)
	other.Rows("SET hot_cache = false")
	return &other
}

// warm puts tables into the hot cache, all of whose files must fit.
func (s *server) warm(tables ...string) {
	for _, table := range tables {
		counts := strings.Split(s.Rows("CALL warm_table(" + quote.Text(table) + ")")[0], "|")
		require.Equal(s.b, counts[0], counts[1], "the files of %s, and those that are hot", table)
	}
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

// directory returns the path of a table's data or metadata directory.
func (s *server) directory(table, kind string) string {
	found, err := filepath.Glob(filepath.Join(s.warehouse, "main", table+"-*", kind))
	require.NoError(s.b, err)
	require.Len(s.b, found, 1, "the %s of %s", kind, table)
	return found[0]
}

// metadataFile returns the path of a table's latest version.
func (s *server) metadataFile(table string) string {
	return slices.Max(laketest.Files(s.b, s.directory(table, "metadata"), ".metadata.json"))
}

// parquetList returns the SQL that reads some files.
func parquetList(paths []string) string {
	var quoted []string
	for _, path := range paths {
		quoted = append(quoted, quote.Text(path))
	}
	return "read_parquet([" + strings.Join(quoted, ", ") + "], hive_partitioning = false)"
}

func countRows(batches []arrow.RecordBatch) (rows int64) {
	for _, batch := range batches {
		rows += batch.NumRows()
	}
	return rows
}

// load reads a query over the TPC-H files into memory.
func load(b *testing.B, query string) (batches []arrow.RecordBatch) {
	b.Helper()
	require.NoError(b, duckdb.With(duckdb.Config{AllowedDirs: []string{laketest.Tools("tpch")}}, func(conn *duckdb.Conn) error {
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
