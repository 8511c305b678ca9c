package duckdb

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/types"
)

const rowsPerBatch = 5000

var idAndName = arrow.NewSchema([]arrow.Field{{Name: "id", Type: arrow.PrimitiveTypes.Int64}, {Name: "id", Type: arrow.BinaryTypes.String, Nullable: true}}, nil)

// batches counts upwards, and then ends with an error if given one. It is built on iter.Pull, which
// kills the process if it is driven from a callback.
func batches(allocator memory.Allocator, count int, failure error) array.RecordReader {
	return array.ReaderFromIter(idAndName, func(yield func(arrow.RecordBatch, error) bool) {
		builder := array.NewRecordBuilder(allocator, idAndName)
		defer builder.Release()
		for n := range count {
			for i := n * rowsPerBatch; i < (n+1)*rowsPerBatch; i++ {
				builder.Field(0).(*array.Int64Builder).Append(int64(i))
				builder.Field(1).(*array.StringBuilder).Append(fmt.Sprint("a name too long to inline ", i))
			}
			if !yield(builder.NewRecordBatch(), nil) {
				return
			}
		}
		if failure != nil {
			yield(nil, failure)
		}
	})
}

// overStream runs a query in which %s stands for a stream, and checks that all its memory is freed.
func overStream(t *testing.T, count int, failure error, query string) (texts []string, err error) {
	t.Helper()
	allocator := memory.NewCheckedAllocator(memory.DefaultAllocator)
	defer allocator.AssertSize(t, 0)
	source := batches(allocator, count, failure)
	defer source.Release()
	err = With(Config{Threads: 4}, func(conn *Conn) error {
		rows, err := conn.Strings(t.Context(), fmt.Sprintf(query, "("+conn.NewStream(t.Context(), source).Query()+") AS s(id, name)"), nil)
		for _, row := range rows {
			texts = append(texts, row[0].String)
		}
		return err
	})
	return texts, err
}

// The driver's Arrow views return the wrong column for the first, and ignore the filter in the second.
func TestStreamGivesTheRightRows(t *testing.T) {
	for query, want := range map[string]string{
		"SELECT max(name) FROM %s":                  "a name too long to inline 99999",
		"SELECT name FROM %s WHERE id = 1":          "a name too long to inline 1",
		"SELECT sum(id) || '/' || count(*) FROM %s": "44999850000/300000",
		"SELECT count(*) FROM (FROM %s LIMIT 3)":    "3",
		"SELECT count(*) FROM (FROM %s LIMIT 0)":    "0",
	} {
		got, err := overStream(t, 60, nil, query)
		require.NoError(t, err, query)
		require.Equal(t, []string{want}, got, query)
	}
}

func TestAShortStreamKeepsItsOrder(t *testing.T) {
	got, err := overStream(t, 20, nil, "SELECT list(id) = range(100000) FROM %s")
	require.NoError(t, err)
	require.Equal(t, []string{"true"}, got)
}

func TestASecondScanOfAStreamFails(t *testing.T) {
	_, err := overStream(t, 1, nil, "WITH c AS NOT MATERIALIZED (FROM %s) SELECT id FROM c WHERE id = 1 UNION ALL SELECT id FROM c")
	require.ErrorContains(t, err, "only once")
}

func TestABrokenStreamIsNotAShortOne(t *testing.T) {
	broken := errors.New("broken")
	for _, count := range []int{0, 1, 60} {
		_, err := overStream(t, count, broken, "SELECT count(*) FROM %s")
		require.ErrorIs(t, err, broken)
	}
}

func TestCancellingEndsAWaitForBatches(t *testing.T) {
	conn := connect(t, open(t, Config{}))
	ctx, cancel := context.WithCancel(t.Context())
	returned := make(chan struct{})
	defer close(returned)
	stalled := array.ReaderFromIter(idAndName, func(func(arrow.RecordBatch, error) bool) {
		cancel()
		<-returned
	})
	_, err := conn.Exec(ctx, conn.NewStream(ctx, stalled).Query(), nil)
	require.ErrorIs(t, err, context.Canceled)
}

func TestMalformedBatchesDoNotReachC(t *testing.T) {
	conn := connect(t, open(t, Config{}))
	for name, offsets := range map[string][]int32{"invalid UTF-8": {0, 1, 3}, "offsets out of order": {0, 1 << 30, 2}} {
		buffers := []*memory.Buffer{nil, memory.NewBufferBytes(arrow.Int32Traits.CastToBytes(offsets)), memory.NewBufferBytes([]byte("ab\xff"))}
		column := array.NewStringData(array.NewData(arrow.BinaryTypes.String, 2, buffers, nil, 0, 0))
		schema := arrow.NewSchema([]arrow.Field{{Name: "note", Type: column.DataType()}}, nil)
		source, err := array.NewRecordReader(schema, []arrow.RecordBatch{array.NewRecordBatch(schema, []arrow.Array{column}, 2)})
		require.NoError(t, err)
		_, err = conn.Exec(t.Context(), conn.NewStream(t.Context(), source).Query(), nil)
		require.ErrorIs(t, err, fault.Invalid, name)
		require.ErrorContains(t, err, `column "note"`)
	}
}

func TestStreamColumns(t *testing.T) {
	conn := connect(t, open(t, Config{}))
	source, err := array.NewRecordReader(arrow.NewSchema([]arrow.Field{{Name: "", Type: arrow.ListOf(&arrow.FixedSizeBinaryType{ByteWidth: 3})}}, nil), nil)
	require.NoError(t, err)
	columns, err := conn.NewStream(t.Context(), source).Columns()
	require.NoError(t, err)
	element := types.Column{Name: "element", Type: types.SQL{Kind: types.Blob, Text: "BLOB", Width: 3}}
	require.Equal(t, []types.Column{{NotNull: true, Type: types.SQL{Kind: types.List, Text: "BLOB[]", Fields: []types.Column{element}}}}, columns)
}
