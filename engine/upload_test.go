package engine_test

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/internal/laketest"
)

// relabelled returns a stream with one column x, whose values are read as one type and sent as another.
func relabelled(t *testing.T, read, sent arrow.DataType, value string) array.RecordReader {
	t.Helper()
	data := laketest.Batch(t, laketest.Schema("x", read), `[{"x": `+value+`}]`).Column(0).Data()
	schema := laketest.Schema("x", sent)
	column := array.MakeFromData(array.NewData(sent, 1, data.Buffers(), data.Children(), 0, 0))
	rows, err := array.NewRecordReader(schema, []arrow.RecordBatch{array.NewRecordBatch(schema, []arrow.Array{column}, 1)})
	require.NoError(t, err)
	return rows
}

var (
	int32s, int64s = arrow.PrimitiveTypes.Int32, arrow.PrimitiveTypes.Int64
	doubles, texts = arrow.PrimitiveTypes.Float64, arrow.BinaryTypes.String
)

func TestValuesOutsideTheirOwnTypeAreRefused(t *testing.T) {
	s := newSession(t)
	for _, c := range []struct {
		read, sent arrow.DataType
		value      string
	}{
		{int64s, &arrow.TimestampType{Unit: arrow.Second}, "1700000000000000"},
		{int64s, &arrow.TimestampType{Unit: arrow.Millisecond}, fmt.Sprint(math.MinInt64)},
		{int32s, arrow.FixedWidthTypes.Time32s, "90000"},
		{int64s, arrow.FixedWidthTypes.Time64us, "-1"},
		{int64s, arrow.FixedWidthTypes.Date64, "1700000000000000000"},
		{&arrow.Decimal128Type{Precision: 9, Scale: 2}, &arrow.Decimal128Type{Precision: 4, Scale: 2}, `"123.45"`},
		{&arrow.Decimal64Type{Precision: 9, Scale: 2}, &arrow.Decimal64Type{Precision: 4, Scale: 2}, `"-100.00"`},
		{arrow.FixedWidthTypes.Float16, arrow.FixedWidthTypes.Float16, "1"},
	} {
		_, err := s.Ingest(t.Context(), engine.Ingest{Table: "t", Mode: engine.Create}, relabelled(t, c.read, c.sent, c.value))
		require.ErrorContains(t, err, `column "x"`, c.sent)
	}
	require.ErrorContains(t, s.fails("CREATE TABLE t AS SELECT [TIME '24:00:00'] AS x"), `column "x.element"`)
	require.Empty(t, s.rows("SHOW TABLES"))
}

func TestAnUploadLosesNoDigits(t *testing.T) {
	s := newSession(t)
	for _, c := range []struct {
		sent                arrow.DataType
		column              string
		refused, good, want string
	}{
		{doubles, "DECIMAL(9,2)", "0.001", "0.30000000000000004", "0.30"},
		{arrow.PrimitiveTypes.Float32, "DECIMAL(9,2)", "0.001", "19.99", "19.99"},
		{texts, "DECIMAL(9,2)", `"1.239"`, `"1.230"`, "1.23"},
		{texts, "INTEGER", `"1.5"`, `"2.0"`, "2"},
		{texts, "DATE", `"2020-01-01 12:30:00"`, `"2020-01-01T00:00:00"`, "2020-01-01"},
		{texts, "INTEGER[]", `"[x]"`, `"[1]"`, "[1]"},
		{int64s, "DOUBLE", "9007199254740993", "9007199254740992", "9007199254740992"},
		{int64s, "BOOLEAN", "7", "1", "true"},
		{arrow.BinaryTypes.Binary, "VARCHAR", `"/w=="`, `"w6k="`, "é"},
		{texts, "FIXED(2)", `"abc"`, `"é"`, `\xC3\xA9`},
		{arrow.FixedWidthTypes.Timestamp_us, "TIME", `"2020-01-01T12:30:00Z"`, "null", "NULL"},
		{arrow.ListOf(int32s), "STRUCT(a INT)", "[1]", "null", "NULL"},
	} {
		s.rows("CREATE OR REPLACE TABLE t (x " + c.column + ")")
		upload := func(value string) array.RecordReader {
			return laketest.Stream(t, laketest.Schema("x", c.sent), `[{"x": `+value+`}]`)
		}
		require.ErrorContains(t, s.fails("INSERT INTO t FROM input()", upload(c.refused)), `column "x"`, c.column)
		s.rows("INSERT INTO t FROM input()", upload(c.good))
		require.Equal(t, []string{c.want}, s.rows("FROM t"), c.column)
	}
}

func TestADictionaryInsideAStruct(t *testing.T) {
	s := newSession(t)
	nested := arrow.StructOf(arrow.Field{Name: "d", Type: &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int8, ValueType: texts}, Nullable: true})
	rows := "[" + strings.Repeat(`{"x": {"d": "a"}}, {"x": {"d": "b"}}, {"x": null}, `, 2000) + `{"x": {"d": null}}]`
	s.rows("CREATE TABLE t AS FROM input()", laketest.Stream(t, laketest.Schema("x", nested), rows))
	require.Equal(t, []string{"{d: a}|2000", "{d: b}|2000", "{d: NULL}|1", "NULL|2000"}, s.rows("SELECT x, count(*) FROM t GROUP BY x ORDER BY x"))
}
