package duckdb

import (
	"fmt"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/arrow/util"
	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/internal/base/arrowsize"
)

// wideValues are expressions over a text column s and a number i, each about as wide as s.
var wideValues = []string{
	"s", "encode(s)", "[s, NULL]", "{a: i, b: {c: s}}", "MAP {i: s}", "[{a: [s]}]", "union_value(a := s)",
	"CASE WHEN i % 3 = 0 THEN NULL ELSE {b: s} END", "range(length(s) // 8)",
}

// collect returns a result as one batch, and the most memory that any of its batches kept alive.
func collect(t *testing.T, rows *Rows, err error) (whole arrow.Table, largest int64) {
	t.Helper()
	require.NoError(t, err)
	defer rows.Release()
	var batches []arrow.RecordBatch
	for rows.Next() {
		batch := rows.RecordBatch()
		batch.Retain()
		t.Cleanup(batch.Release)
		batches = append(batches, batch)
		largest = max(largest, util.TotalRecordSize(batch))
	}
	require.NoError(t, rows.Err())
	whole = array.NewTableFromRecords(rows.Schema(), batches)
	t.Cleanup(whole.Release)
	return whole, largest
}

func TestBoundedBatchesAreSmallAndHoldTheSameRows(t *testing.T) {
	conn := connect(t, open(t, Config{Threads: 2}))
	_, err := conn.Exec(t.Context(), "CREATE TABLE texts AS SELECT i, repeat('x', if(i BETWEEN 1900 AND 2300, 50_000, i % 20)) AS s FROM range(4500) t(i)", nil)
	require.NoError(t, err)
	for _, value := range wideValues {
		t.Run(value, func(t *testing.T) {
			query := "SELECT i, v, i AS v, [i, 1]::INT[2], NULL FROM (SELECT i, " + value + " AS v FROM texts) ORDER BY i DESC -- A comment."
			rows, err := conn.Query(t.Context(), query, nil)
			plain, plainBytes := collect(t, rows, err)
			rows, err = conn.QueryBounded(t.Context(), query, nil, true)
			bounded, boundedBytes := collect(t, rows, err)
			require.True(t, plain.Schema().Equal(bounded.Schema()), "%s\n%s", plain.Schema(), bounded.Schema())
			require.True(t, array.TableEqual(plain, bounded))
			require.Greater(t, plainBytes, int64(12<<20))
			require.Less(t, boundedBytes, int64(7<<20))
		})
	}
}

func TestABoundedQueryTakesItsColumnsFromItsParameters(t *testing.T) {
	conn := connect(t, open(t, Config{}))
	text, err := conn.Text(strings.Repeat("x", 10_000))
	require.NoError(t, err)
	rows, err := conn.QueryBounded(t.Context(), "SELECT $1 AS a, range AS a FROM range(2000)", Params{"1": text}, true)
	table, largest := collect(t, rows, err)
	require.EqualValues(t, 2000, table.NumRows())
	require.Equal(t, "a", table.Schema().Field(1).Name)
	require.Less(t, largest, int64(7<<20))
}

func TestWideRowsAreStagedInLittleMemory(t *testing.T) {
	conn := connect(t, open(t, Config{MemoryLimit: 64 << 20, Threads: 1, TempDir: t.TempDir()}))
	conn.SuspectWideRows()
	const wide = "SELECT range AS i, repeat('x', 40_000) AS s FROM range(2000)"
	for query, isWide := range map[string]bool{"SELECT range AS i, 'x' AS s FROM range(2000)": false, wide: true} {
		count, err := conn.Stage(t.Context(), `"staged"`, query, nil)
		require.NoError(t, err)
		require.EqualValues(t, 2000, count)
		require.Equal(t, []string{"2000", "2000"}, row(t, conn, "SELECT count(COLUMNS(*)) FROM staged WHERE s LIKE 'x%'", nil))
		require.Equal(t, isWide, conn.padded[`"staged"`])
		require.NoError(t, conn.Unstage(t.Context(), `"staged"`))
		require.Equal(t, []string{"0"}, row(t, conn, "SELECT count(*) FROM information_schema.tables", nil))
	}
}

func TestRowGroupsEndWithinAChunkOfWideRows(t *testing.T) {
	dir := t.TempDir()
	conn := connect(t, open(t, Config{Threads: 1, AllowedDirs: []string{dir}}))
	const wide = "SELECT range AS i, repeat('x', 40_000) || range AS s FROM range(2000)"
	path := "'" + dir + "/wide'"
	_, err := conn.Exec(t.Context(), fmt.Sprintf("COPY (%s) TO %s (FORMAT parquet, FILE_SIZE_BYTES '1GB', ROW_GROUP_SIZE_BYTES '4MB')", conn.InSmallChunks(wide), path), nil)
	require.NoError(t, err)
	require.Equal(t, []string{"2000", "true"}, row(t, conn,
		"SELECT sum(row_group_num_rows), max(row_group_num_rows) < 200 FROM parquet_metadata("+path+" || '/*') WHERE column_id = 0", nil))
}

func TestAStreamOfWideRowsIsCutAndCounted(t *testing.T) {
	db := open(t, Config{MemoryLimit: 128 << 20, Threads: 1})
	schema := arrow.NewSchema([]arrow.Field{{Name: "s", Type: arrow.BinaryTypes.String}}, nil)
	builder := array.NewRecordBuilder(memory.DefaultAllocator, schema)
	for range 200 {
		builder.Field(0).(*array.StringBuilder).Append(strings.Repeat("x", 100_000))
	}
	reader, err := array.NewRecordReader(schema, []arrow.RecordBatch{builder.NewRecordBatch()})
	require.NoError(t, err)
	watcher := connect(t, db)
	limit := func() string { return row(t, watcher, "SELECT current_setting('memory_limit')", nil)[0] }

	conn, err := db.Connect()
	require.NoError(t, err)
	stream := conn.NewStream(t.Context(), reader)
	require.True(t, stream.Short())
	require.True(t, conn.HasWideRows())
	require.Equal(t, "112.0 MiB", limit())
	var rows int64
	for _, batch := range stream.feed.ahead {
		require.LessOrEqual(t, arrowsize.Batch(batch), int64(maxChunkBytes))
		rows += batch.NumRows()
	}
	require.EqualValues(t, 200, rows)
	conn.Close()
	require.Equal(t, "128.0 MiB", limit())
	require.Zero(t, db.ArrowBytes())
}

func TestAnOpenResultCountsAgainstTheLimit(t *testing.T) {
	db := open(t, Config{MemoryLimit: 32 << 20, Threads: 2})
	rows, err := connect(t, db).QueryBounded(t.Context(), "SELECT repeat('x', 100_000) FROM range(1000000)", nil, true)
	require.NoError(t, err)
	require.True(t, rows.Next())
	require.False(t, db.HasSpareMemory())
	rows.Release()
	require.True(t, db.HasSpareMemory())
	require.Zero(t, db.ArrowBytes())
}
