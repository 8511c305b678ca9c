package delta

import (
	"bytes"
	"encoding/binary"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/arrow-go/v18/parquet/schema"
	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/scanplan"
)

func optional(name string, t arrow.DataType) arrow.Field {
	return arrow.Field{Name: name, Type: t, Nullable: true}
}

func TestTypedStatisticsServeWhereThereAreNoOthers(t *testing.T) {
	for _, c := range []struct {
		typeName            string
		stored              arrow.DataType
		below, value, above string
	}{
		{"integer", arrow.PrimitiveTypes.Int32, "-2", "-1", "0"},
		{"long", arrow.PrimitiveTypes.Int64, "4", "5", "6"},
		{"float", arrow.PrimitiveTypes.Float32, "0.09", "0.1", "0.11"},
		{"double", arrow.PrimitiveTypes.Float64, "0.09", "0.1", "0.11"},
		{"decimal(20,2)", &arrow.Decimal128Type{Precision: 20, Scale: 2}, "-1.29", "-1.28", "-1.27"},
		{"string", arrow.BinaryTypes.String, "a", "b<é", "c"},
		{"date", arrow.FixedWidthTypes.Date32, "1969-12-30", "1969-12-31", "1970-01-01"},
		{"timestamp", arrow.FixedWidthTypes.Timestamp_us, "2020-01-01 00:00:00", "2020-01-01 00:00:00.0015Z", "2020-01-01 00:00:00.003"},
		{"timestamp", arrow.FixedWidthTypes.Timestamp_ms, "2020-01-01 00:00:00", "2020-01-01 00:00:00.001Z", "2020-01-01 00:00:00.002"},
	} {
		bound := arrow.StructOf(optional("c", c.stored))
		parsed := arrow.StructOf(optional("numRecords", arrow.PrimitiveTypes.Int64), optional("minValues", bound), optional("maxValues", bound))
		text := arrow.BinaryTypes.String
		columns := arrow.NewSchema([]arrow.Field{optional("add", arrow.StructOf(optional("path", text), optional("stats", text), optional("stats_parsed", parsed)))}, nil)
		typed := `"stats_parsed":{"numRecords":7,"minValues":{"c":"` + c.value + `"},"maxValues":{"c":"` + c.value + `"}}`
		rows, _, err := array.RecordFromJSON(memory.DefaultAllocator, columns, strings.NewReader(
			`[{}, {"add":{"path":"both","stats":"{\"numRecords\":3}",`+typed+`}}, {"add":{"path":"neither"}}, {"add":{"path":"typed",`+typed+`}}]`))
		require.NoError(t, err)
		var out bytes.Buffer
		w, err := pqarrow.NewFileWriter(columns, &out, parquet.NewWriterProperties(parquet.WithMaxRowGroupLength(2)), pqarrow.DefaultWriterProps())
		require.NoError(t, err)
		require.NoError(t, w.Write(rows))
		require.NoError(t, w.Close())

		entries, err := decodeCheckpoint(t.Context(), out.Bytes())
		require.NoError(t, err)
		require.Equal(t, []int64{3, -1, 7}, []int64{entries[1].Add.Rows(), entries[2].Add.Rows(), entries[3].Add.Rows()})
		d, err := newDefinition(plain, metadataWith(column(c.typeName, ""), nil))
		require.NoError(t, err)
		for text, want := range map[string]int{c.below: 0, c.value: 1, c.above: 0} {
			kept, err := d.matching([]*File{{Add: *entries[3].Add}}, scanplan.In(1, parseValue(text, d.Schema.Field(0).Type)))
			require.NoError(t, err)
			require.Len(t, kept, want, "%s in %s", text, entries[3].Add.Stats)
		}
	}
}

func TestSparksTimestampsInTypedStatisticsReachTheYear9999(t *testing.T) {
	var node schema.Node = schema.NewInt96Node("c", parquet.Repetitions.Optional, -1)
	node = schema.MustGroup(schema.NewGroupNode("maxValues", parquet.Repetitions.Required, schema.FieldList{node}, -1))
	node = schema.MustGroup(schema.NewGroupNode("stats_parsed", parquet.Repetitions.Required, schema.FieldList{node}, -1))
	node = schema.MustGroup(schema.NewGroupNode("add", parquet.Repetitions.Required, schema.FieldList{node}, -1))
	var out bytes.Buffer
	w := file.NewParquetWriter(&out, schema.MustGroup(schema.NewGroupNode("", parquet.Repetitions.Required, schema.FieldList{node}, -1)))
	group, err := w.AppendRowGroupChecked()
	require.NoError(t, err)
	chunk, err := group.NextColumn()
	require.NoError(t, err)
	const julianDay = 5373484
	value := parquet.Int96(binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint64(nil, 1_500_000_000), julianDay))
	_, err = chunk.(*file.Int96ColumnChunkWriter).WriteBatch([]parquet.Int96{value}, []int16{1}, nil)
	require.NoError(t, err)
	require.NoError(t, w.Close())

	stored, err := file.NewParquetReader(bytes.NewReader(out.Bytes()))
	require.NoError(t, err)
	entries := []entry{{action: add("a")}}
	require.NoError(t, fillStatistics(t.Context(), stored, entries))
	require.JSONEq(t, `{"maxValues":{"c":"9999-12-31T00:00:01.5Z"}}`, entries[0].Add.Stats)
}
