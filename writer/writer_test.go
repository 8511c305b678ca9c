package writer_test

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/internal/laketest"
	"github.com/flightlake/flightlake/writer"
)

func write(t *testing.T, metadata table.Metadata, rows array.RecordReader) ([]iceberg.DataFile, error) {
	t.Helper()
	w, err := writer.Open(writer.Config{DataDir: t.TempDir()})
	require.NoError(t, err)
	defer func() { require.NoError(t, w.Close()) }()
	return w.Write(t.Context(), metadata, rows)
}

// newTable has the one column x, partitioned by the transforms.
func newTable(t *testing.T, column iceberg.Type, order table.SortOrder, properties iceberg.Properties, transforms ...iceberg.Transform) table.Metadata {
	t.Helper()
	var fields []iceberg.PartitionField
	for i, transform := range transforms {
		fields = append(fields, iceberg.PartitionField{SourceIDs: []int{1}, FieldID: 1000 + i, Name: fmt.Sprint("p", i), Transform: transform})
	}
	metadata, err := table.NewMetadata(iceberg.NewSchema(0, iceberg.NestedField{ID: 1, Name: "x", Type: column}),
		new(iceberg.NewPartitionSpec(fields...)), order, t.TempDir(), properties)
	require.NoError(t, err)
	return metadata
}

// The values and hashes are those in Appendix B of the Iceberg specification.
func TestBucketsFollowTheSpecification(t *testing.T) {
	const buckets = 1<<31 - 1
	for _, c := range []struct {
		column iceberg.Type
		text   string
		hash   int32
	}{
		{iceberg.Int32Type{}, "34", 2017239379},
		{iceberg.Int64Type{}, "34", 2017239379},
		{iceberg.DecimalTypeOf(9, 2), "14.20", -500754589},
		{iceberg.DateType{}, "2017-11-16", -653330422},
		{iceberg.TimeType{}, "22:31:08", -662762989},
		{iceberg.TimestampType{}, "2017-11-16T22:31:08", -2047944441},
		{iceberg.TimestampType{}, "2017-11-16T22:31:08.000001", -1207196810},
		{iceberg.TimestampTzType{}, "2017-11-16T14:31:08-08:00", -2047944441},
		{iceberg.TimestampNsType{}, "2017-11-16T22:31:08.000001001", -1207196810},
		{iceberg.TimestampTzNsType{}, "2017-11-16T14:31:08.000001001-08:00", -1207196810},
		{iceberg.StringType{}, "iceberg", 1210000089},
		{iceberg.UUIDType{}, "f79c3e09-677c-4bbd-a479-3f349cb785e7", 1488055340},
		{iceberg.FixedTypeOf(4), `\u0000\u0001\u0002\u0003`, -188683207},
		{iceberg.BinaryType{}, `\u0000\u0001\u0002\u0003`, -188683207},
	} {
		metadata := newTable(t, c.column, table.UnsortedSortOrder, iceberg.Properties{"format-version": "3"}, iceberg.BucketTransform{NumBuckets: buckets})
		files, err := write(t, metadata, laketest.Stream(t, laketest.Schema("x", arrow.BinaryTypes.String), `[{"x": "`+c.text+`"}]`))
		require.NoError(t, err, c.column)
		require.Equal(t, c.hash&buckets, files[0].Partition()[1000], c.column)
	}
}

func TestSortedFilesAreCutAtTheTargetAndDoNotOverlap(t *testing.T) {
	const rows, target = 2_000_000, 500_000
	schema := laketest.Schema("x", arrow.PrimitiveTypes.Int64)
	builder := array.NewInt64Builder(memory.DefaultAllocator)
	var batches []arrow.RecordBatch
	for i := range int64(rows) {
		builder.Append(i * 7919 % rows)
		if builder.Len() == 50_000 {
			batches = append(batches, array.NewRecordBatch(schema, []arrow.Array{builder.NewArray()}, 50_000))
		}
	}
	order, err := table.NewSortOrder(1, []table.SortField{{SourceIDs: []int{1}, Transform: iceberg.IdentityTransform{}, Direction: table.SortASC, NullOrder: table.NullsLast}})
	require.NoError(t, err)
	for _, transforms := range [][]iceberg.Transform{nil, {iceberg.TruncateTransform{Width: rows / 2}}} {
		source, err := array.NewRecordReader(schema, batches)
		require.NoError(t, err)
		files, err := write(t, newTable(t, iceberg.Int64Type{}, order, iceberg.Properties{"write.target-file-size-bytes": fmt.Sprint(target)}, transforms...), source)
		require.NoError(t, err)
		require.Greater(t, len(files), 3)
		bound := func(bounds map[int][]byte) int64 { return int64(binary.LittleEndian.Uint64(bounds[1])) }
		slices.SortFunc(files, func(a, b iceberg.DataFile) int { return int(bound(a.LowerBoundValues()) - bound(b.LowerBoundValues())) })
		var next int64
		for _, f := range files {
			require.Less(t, f.FileSizeBytes(), int64(target*1.25))
			require.Equal(t, []int64{next, next + f.Count() - 1}, []int64{bound(f.LowerBoundValues()), bound(f.UpperBoundValues())})
			require.Equal(t, 1, *f.SortOrderID())
			require.True(t, slices.IsSorted(readInts(t, f)))
			next += f.Count()
		}
		require.EqualValues(t, rows, next)
	}
}

func readInts(t *testing.T, f iceberg.DataFile) (values []int64) {
	t.Helper()
	reader, err := file.OpenParquetFile(f.FilePath(), false)
	require.NoError(t, err)
	defer reader.Close()
	require.Len(t, f.SplitOffsets(), reader.NumRowGroups())
	for i := range reader.NumRowGroups() {
		column, err := reader.RowGroup(i).Column(0)
		require.NoError(t, err)
		group := make([]int64, reader.RowGroup(i).NumRows())
		_, _, err = column.(*file.Int64ColumnChunkReader).ReadBatch(int64(len(group)), group, make([]int16, len(group)), nil)
		require.NoError(t, err)
		values = append(values, group...)
	}
	return values
}

func TestFilesHaveFieldIDsAndFixedWidths(t *testing.T) {
	column := &iceberg.MapType{KeyID: 2, KeyType: iceberg.StringType{}, ValueID: 3, ValueType: &iceberg.ListType{ElementID: 4, Element: iceberg.FixedTypeOf(2)}}
	schema := laketest.Schema("x", arrow.MapOf(arrow.BinaryTypes.String, arrow.ListOf(arrow.BinaryTypes.String)))
	files, err := write(t, newTable(t, column, table.UnsortedSortOrder, nil), laketest.Stream(t, schema, `[{"x": [{"key": "k", "value": ["ab"]}]}]`))
	require.NoError(t, err)
	reader, err := file.OpenParquetFile(files[0].FilePath(), false)
	require.NoError(t, err)
	defer reader.Close()
	stored := reader.MetaData().Schema
	require.Equal(t, []int32{1, 2, 4}, []int32{stored.Root().Field(0).FieldID(), stored.Column(0).SchemaNode().FieldID(), stored.Column(1).SchemaNode().FieldID()})
	require.Equal(t, []any{parquet.Types.FixedLenByteArray, 2}, []any{stored.Column(1).PhysicalType(), stored.Column(1).TypeLength()})
	require.Empty(t, files[0].LowerBoundValues(), "the bounds of a repeated field would prune wrongly elsewhere")
}

func TestAFailedWriteLeavesNoFile(t *testing.T) {
	metadata := newTable(t, iceberg.DateType{}, table.UnsortedSortOrder, nil, iceberg.IdentityTransform{})
	good := `[` + strings.Repeat(`{"x": "2024-01-01"},`, 5000) + `{"x": "2024-01-02"}]`
	for _, bad := range []string{"soon", "infinity"} {
		_, err := write(t, metadata, laketest.Stream(t, laketest.Schema("x", arrow.BinaryTypes.String), good, `[{"x": "`+bad+`"}]`))
		require.ErrorContains(t, err, `column "x": the value `+bad)
		require.Empty(t, laketest.Files(t, metadata.Location(), ""))
	}
}
