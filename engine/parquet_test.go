package engine_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/laketest"
)

// foreignParquet returns a file with the one column x, as Arrow's writer makes it. Values is a list of JSON rows.
func foreignParquet(t *testing.T, x arrow.DataType, values string, options ...parquet.WriterProperty) []byte {
	var out bytes.Buffer
	schema := laketest.Schema("x", x)
	w, err := pqarrow.NewFileWriter(schema, &out, parquet.NewWriterProperties(options...), pqarrow.DefaultWriterProps())
	require.NoError(t, err)
	require.NoError(t, w.Write(laketest.Batch(t, schema, values)))
	require.NoError(t, w.Close())
	return out.Bytes()
}

func withFooter(t *testing.T, data []byte, edit func(*metadata.FileMetaData)) []byte {
	r, err := file.NewParquetReader(bytes.NewReader(data))
	require.NoError(t, err)
	edit(r.MetaData())
	encoded, err := r.MetaData().Serialize(t.Context())
	require.NoError(t, err)
	start := len(data) - 8 - int(binary.LittleEndian.Uint32(data[len(data)-8:]))
	return slices.Concat(data[:start], encoded, binary.LittleEndian.AppendUint32(nil, uint32(len(encoded))), []byte("PAR1"))
}

// bounds edits a footer to state some bounds, in the fields of today or in their forerunners.
func bounds(writer string, legacy bool, lower, upper string) func(*metadata.FileMetaData) {
	return func(m *metadata.FileMetaData) {
		m.CreatedBy = &writer
		stats := m.RowGroups[0].Columns[0].MetaData.Statistics
		stats.Min, stats.Max, stats.MinValue, stats.MaxValue = nil, nil, []byte(lower), []byte(upper)
		if legacy {
			stats.Min, stats.Max, stats.MinValue, stats.MaxValue = stats.MinValue, stats.MaxValue, nil, nil
		}
	}
}

// landing is a session that may read a directory, and s3://lake/in.
type landing struct {
	session
	dir   string
	store *laketest.S3
}

func newLanding(t *testing.T) landing {
	dir, store := t.TempDir(), laketest.StartS3(t, 0)
	config := store.Config(t.TempDir())
	config.Warehouse, config.AllowPaths = t.TempDir(), []string{dir, "s3://lake/in"}
	return landing{sessionOf(t, laketest.Open(t, config)), dir, store}
}

// put writes a file to both places, and returns its local path as SQL.
func (l landing) put(name string, data []byte) string {
	l.store.Put("in/"+name, data)
	path := filepath.Join(l.dir, name)
	require.NoError(l.t, os.MkdirAll(filepath.Dir(path), 0o777))
	require.NoError(l.t, os.WriteFile(path, data, 0o666))
	return quote.Text(path)
}

func TestMisleadingStatisticsChangeNoResult(t *testing.T) {
	const oldJava, oldArrow = "parquet-mr version 1.8.2", "parquet-cpp version 1.5.1-SNAPSHOT"
	double := func(f float64) string { return string(binary.LittleEndian.AppendUint64(nil, math.Float64bits(f))) }
	decimal := &arrow.Decimal128Type{Precision: 4, Scale: 2}
	// By signed bytes, 2.00 (00 c8) comes before 1.00 (00 64), and é before a.
	const decimals, floats = `[{"x":"1.00"},{"x":"2.00"},{"x":"3.00"}]`, `[{"x":1},{"x":"NaN"},{"x":9}]`
	l := newLanding(t)
	for n, c := range []struct {
		x      arrow.DataType
		values string
		edit   func(*metadata.FileMetaData)
		// The condition holds for one row, and its opposite for the two others.
		condition, opposite, summary, want string
	}{
		{arrow.PrimitiveTypes.Float64, floats, bounds("", false, double(1), double(9)), "isnan(x)", "x < 100", "isnan(max(x))", "true"},
		{arrow.PrimitiveTypes.Float64, floats, bounds(oldJava, true, double(math.NaN()), double(math.NaN())), "x = 1", "x > 1", "min(x) = 1", "true"},
		{decimal, decimals, bounds(oldJava, true, "\x00\xc8", "\x01\x2c"), "x = 1", "x > 1", "min(x)::TEXT", "1.00"},
		{decimal, decimals, bounds(oldArrow, false, "\x00\xc8", "\x01\x2c"), "x = 1", "x > 1", "min(x)::TEXT", "1.00"},
		{decimal, decimals, bounds("parquet-mr version 1.6.0", true, "\x01\x2c", "\x01\x2c"), "x = 1", "x > 1", "min(x)::TEXT", "1.00"},
		{arrow.BinaryTypes.String, `[{"x":"a"},{"x":"é"},{"x":"b"}]`, bounds(oldJava, true, "é", "b"), "x = 'a'", "x > 'a'", "max(x)", "é"},
		{arrow.BinaryTypes.Binary, `[{"x":"YQ=="},{"x":"gA=="},{"x":"Yg=="}]`, bounds(oldJava, true, "\x80", "b"), "x = 'a'", "x > 'a'", "hex(max(x))", "80"},
		{arrow.PrimitiveTypes.Uint32, `[{"x":1},{"x":4294967295},{"x":2}]`, bounds(oldJava, true, "\xff\xff\xff\xff", "\x02\x00\x00\x00"), "x = 1", "x > 1", "min(x)", "1"},
		{
			arrow.StructOf(arrow.Field{Name: "d", Type: decimal, Nullable: true}), `[{"x":{"d":"1.00"}},{"x":{"d":"2.00"}},{"x":{"d":"3.00"}}]`,
			bounds(oldJava, true, "\x00\xc8", "\x01\x2c"), "x.d = 1", "x.d > 1", "min(x.d)::TEXT", "1.00",
		},
	} {
		table := fmt.Sprint("t", n)
		path, dir := l.put(table+"/a.parquet", withFooter(t, foreignParquet(t, c.x, c.values), c.edit)), filepath.Join(l.dir, table)
		l.rows("CREATE VIEW v" + table + " AS FROM read_parquet(" + path + ")")
		sources := []string{
			path, "read_parquet(" + path + ")", "parquet_scan([" + path + "], union_by_name = true) AS f(x)", "v" + table,
			"f: system.main.read_parquet(" + quote.Text(dir+"/*") + " -- all\n)", "read_parquet(" + quote.Text(dir) + ")",
			"read_parquet('s3://lake/in/" + table + "/*')", "'s3://lake/in/" + table + "/a.parquet'",
		}
		adoptable := c.x != arrow.PrimitiveTypes.Uint32
		if adoptable {
			l.rows("CALL add_files('" + table + "', " + path + ")")
			sources = append(sources, table)
		}
		for _, source := range sources {
			require.Equal(t, []string{"1|2|" + c.want}, l.rows(fmt.Sprintf("SELECT (SELECT count(*) FROM %s WHERE %s), (SELECT count(*) FROM %[1]s WHERE %[3]s), (SELECT %s FROM %[1]s)",
				source, c.condition, c.opposite, c.summary)), source)
		}
		require.Equal(t, []string{"true"}, l.rows("SELECT filename = "+path+" FROM read_parquet("+path+") WHERE "+c.condition))
		if adoptable {
			l.rows("DELETE FROM " + table + " WHERE " + c.opposite)
			require.Equal(t, []string{"true"}, l.rows("SELECT "+c.condition+" FROM "+table), table)
		}
	}
}

func TestTheMaximumOfFloatsWithoutNaNIsANumber(t *testing.T) {
	l := newLanding(t)
	exact := func(m *metadata.FileMetaData) { // As PyArrow writes.
		stats := m.RowGroups[0].Columns[0].MetaData.Statistics
		stats.IsMinValueExact, stats.IsMaxValueExact = new(true), new(true)
	}
	for n, c := range []struct {
		x             arrow.DataType
		values, value string
	}{
		{arrow.PrimitiveTypes.Float64, `[{"x":1},{"x":9}]`, "x"},
		{arrow.PrimitiveTypes.Float32, `[{"x":1},{"x":9}]`, "x"},
		{arrow.StructOf(arrow.Field{Name: "y", Type: arrow.PrimitiveTypes.Float64, Nullable: true}), `[{"x":{"y":1}},{"x":{"y":9}}]`, "x.y"},
	} {
		name := fmt.Sprint(n, ".parquet")
		path := l.put(name, withFooter(t, foreignParquet(t, c.x, c.values), exact))
		l.rows("CREATE OR REPLACE VIEW v AS FROM read_parquet(" + path + ")")
		for _, source := range []string{path, "read_parquet(" + path + ")", "'s3://lake/in/" + name + "'", "v", "v WHERE " + c.value + " > 0"} {
			require.Equal(t, []string{"9"}, l.rows("SELECT left(max("+c.value+")::TEXT, 1) FROM "+source), source)
		}
	}
}

func TestAddFilesCountsTheRowsOfRowGroups(t *testing.T) {
	l := newLanding(t)
	data := foreignParquet(t, arrow.PrimitiveTypes.Int64, `[{"x":1},{"x":2},{"x":3}]`, parquet.WithMaxRowGroupLength(2))
	for n, stated := range []int64{0, 2, 9} {
		l.rows("CALL add_files('t', " + l.put(fmt.Sprint(n, ".parquet"), withFooter(t, data, func(m *metadata.FileMetaData) { m.NumRows = stated })) + ")")
	}
	require.Equal(t, []string{"3", "3", "3"}, l.rows(`SELECT record_count FROM "t$files"`))
	require.Equal(t, []string{"9|18"}, l.rows("SELECT count(*), sum(x) FROM t"))
	l.rows("DELETE FROM t WHERE x = 2")
	require.Equal(t, []string{"6|12"}, l.rows("SELECT count(*), sum(x) FROM t"))
}

func TestAddFilesRefusesAFileThatCannotBeRead(t *testing.T) {
	l := newLanding(t)
	fixed := &arrow.FixedSizeBinaryType{ByteWidth: 2}
	const values = `[{"x":"YWI="},{"x":"Y2Q="}]`
	sound := foreignParquet(t, fixed, values)
	damaged := slices.Clone(sound)
	copy(damaged[len("PAR1"):], bytes.Repeat([]byte{0xff}, 8))
	for name, data := range map[string][]byte{
		"damaged": damaged,
		"encoded": foreignParquet(t, fixed, values, parquet.WithDictionaryDefault(false), parquet.WithEncoding(parquet.Encodings.ByteStreamSplit)),
	} {
		for _, other := range []string{"a", "b", "d", "e"} {
			l.put(name+"/"+other+".parquet", sound)
		}
		l.put(name+"/c.parquet", data)
		call := "CALL add_files('" + name + "', " + quote.Text(filepath.Join(l.dir, name))
		require.ErrorContains(t, l.fails("CALL add_files('"+name+"', 's3://lake/in/"+name+"')"), "s3://lake/in/"+name+"/c.parquet cannot be read")
		require.ErrorContains(t, l.fails(call+")"), name+"/c.parquet cannot be read")
		require.ErrorContains(t, l.fails(call+", dry_run => true)"), name+"/c.parquet cannot be read")
		require.ErrorIs(t, l.fails("FROM "+name), fault.NotFound)
		require.Regexp(t, `^5\|10\|`, l.rows(call + ", footers_only => true)")[0])
	}
}
