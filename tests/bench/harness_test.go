package bench

import (
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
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

// tpchFile returns the path of a Parquet file with a TPC-H table.
func tpchFile(b *testing.B, table string, scale int) string {
	b.Helper()
	dir := laketest.Tools("tpch")
	if scale != 1 {
		dir = filepath.Join(dir, fmt.Sprint("sf", scale))
	}
	require.NoError(b, tpch.Generate(b.Context(), dir, float64(scale)))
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
	require.NoError(b, os.MkdirAll(laketest.Tools("tpch"), 0o777))
	s := &server{b: b, warehouse: b.TempDir(), shared: b.TempDir()}
	s.Process = laketest.Serve(b, append([]string{"--warehouse", s.warehouse, "--allow-path", laketest.Tools("tpch"), "--allow-path", s.shared}, flags...)...)
	s.Client = laketest.Dial(b, s.Address)
	return s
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
