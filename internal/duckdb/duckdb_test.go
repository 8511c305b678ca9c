package duckdb

import (
	"context"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const endless = "FROM range(1000000000000)"

func open(t *testing.T, config Config) *DB {
	t.Helper()
	db, err := Open(config)
	require.NoError(t, err)
	t.Cleanup(func() {
		db.Close()
		objects.Range(func(_, object any) bool { return assert.Failf(t, "leak", "a %T is still registered", object) })
	})
	return db
}

func connect(t *testing.T, db *DB) *Conn {
	t.Helper()
	conn, err := db.Connect()
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	return conn
}

// row returns the only row of a query, with NULL spelled out.
func row(t *testing.T, conn *Conn, query string, params Params) (texts []string) {
	t.Helper()
	rows, err := conn.Strings(t.Context(), query, params)
	require.NoError(t, err)
	require.Len(t, rows, 1)
	for _, value := range rows[0] {
		texts = append(texts, map[bool]string{true: value.String, false: "NULL"}[value.Valid])
	}
	return texts
}

func TestAnotherVersionIsRefused(t *testing.T) {
	require.NoError(t, checkVersion(Version))
	require.ErrorContains(t, checkVersion("v1.5.6"), "links DuckDB "+Version)
}

func TestRowsStreamAndOutliveTheirQuery(t *testing.T) {
	conn := connect(t, open(t, Config{}))
	rows, err := conn.Query(t.Context(), endless, nil)
	require.NoError(t, err)
	require.True(t, rows.Next())
	batch := rows.RecordBatch()
	batch.Retain()
	defer batch.Release()
	rows.Release()
	require.Equal(t, []int64{0, 1, 2}, batch.Column(0).(*array.Int64).Int64Values()[:3])
	require.Equal(t, []string{"1"}, row(t, conn, "SELECT 1", nil))
}

func TestErrors(t *testing.T) {
	conn := connect(t, open(t, Config{MemoryLimit: 32 << 20, Threads: 1}))
	for query, kind := range map[string]fault.Kind{
		"SELECT nope": fault.Invalid, "SELECT 1 +": fault.Invalid, "SELECT $1": fault.Invalid, "SELECT 1) ; SELECT (2": fault.Invalid,
		"SELECT '\x00'": fault.Invalid, "FROM 'file.csv'": fault.NotFound, "SELECT list(range) FROM range(100000000)": fault.Exhausted,
		"SELECT CASE WHEN range = 5000000 THEN error('late') END FROM range(6000000) WHERE range % 1000 = 0": fault.Invalid,
	} {
		_, err := conn.Strings(t.Context(), query, nil)
		require.ErrorIs(t, err, kind, query)
		require.NotContains(t, err.Error(), "LINE 1")
	}
}

func TestCancellation(t *testing.T) {
	conn := connect(t, open(t, Config{}))
	for _, delay := range []time.Duration{0, 100 * time.Microsecond, 20 * time.Millisecond} {
		for _, run := range []func(context.Context) error{
			func(ctx context.Context) error {
				_, err := conn.Exec(ctx, "SELECT sum(range) "+endless, nil)
				return err
			},
			func(ctx context.Context) error {
				_, err := conn.Strings(ctx, "SELECT sum(range) "+endless, nil)
				return err
			},
		} {
			ctx, cancel := context.WithTimeout(t.Context(), delay)
			require.ErrorIs(t, run(ctx), context.DeadlineExceeded)
			cancel()
			require.Equal(t, []string{"1"}, row(t, conn, "SELECT 1", nil), "an interrupt outlived its statement")
		}
	}
}

func TestParametersKeepTheirTypes(t *testing.T) {
	conn := connect(t, open(t, Config{}))
	const values = "SELECT 7::TINYINT, 'é' || chr(0), 1.50::DECIMAL(30,2), DATE '1969-12-31', [1, NULL], {a: 'x'}, NULL"
	rows, err := conn.Query(t.Context(), values, nil)
	require.NoError(t, err)
	require.True(t, rows.Next())
	batch := rows.RecordBatch().NewSlice(0, 1)
	defer batch.Release()
	rows.Release()
	bound, err := conn.Values(t.Context(), batch)
	require.NoError(t, err)
	want := row(t, conn, values, nil)
	for i, typeName := range []string{"TINYINT", "VARCHAR", "DECIMAL(30,2)", "DATE", "INTEGER[]", "STRUCT(a VARCHAR)", `"NULL"`} {
		require.Equal(t, []string{want[i], typeName}, row(t, conn, "SELECT $2, typeof($2)", Params{"2": bound[i], "unused": bound[0]}))
	}
}

func TestDescribingRunsNothing(t *testing.T) {
	conn := connect(t, open(t, Config{}))
	columns, params, err := conn.Describe("SELECT MAP {'k': [{d: 1.5}]} AS m, error('ran') " + endless + " WHERE range = $1")
	require.NoError(t, err)
	require.Equal(t, types.BigInt, params[0].Type.Kind)
	decimal := columns[0].Type.Fields[1].Type.Fields[0].Type.Fields[0]
	require.Equal(t, types.Column{Name: "d", Type: types.SQL{Kind: types.Decimal, Text: "DECIMAL(2,1)", Precision: 2, Scale: 1}}, decimal)

	text, err := conn.Text("x")
	require.NoError(t, err)
	columns, err = conn.Columns(t.Context(), "SELECT $1 AS a, sum(range) "+endless, Params{"1": text})
	require.NoError(t, err)
	require.Equal(t, []types.Kind{types.Varchar, types.HugeInt}, []types.Kind{columns[0].Type.Kind, columns[1].Type.Kind})

	parsed, err := conn.ParseType("numeric(2,1)")
	require.NoError(t, err)
	require.Equal(t, decimal.Type, parsed)
	_, err = conn.ParseType("nope")
	require.ErrorIs(t, err, fault.Invalid)
}

func TestTokenize(t *testing.T) {
	conn := connect(t, open(t, Config{}))
	tokens, err := conn.Tokenize(`select "é", /* ; */ ';' + 1; -- end`)
	require.NoError(t, err)
	require.Equal(t, []Token{
		{Keyword, 0, "select"}, {Identifier, 7, `"é"`}, {Operator, 11, ","}, {String, 21, "';'"}, {Operator, 25, "+"}, {Number, 27, "1"}, {Semicolon, 28, ";"},
	}, tokens)
	for _, unclosed := range []string{"'a", `"a`, "/* a", "$$a"} {
		_, err := conn.Tokenize("select " + unclosed)
		require.ErrorIs(t, err, fault.Invalid, unclosed)
	}
}

func TestTheFenceHolds(t *testing.T) {
	inside, outside := t.TempDir(), t.TempDir()
	require.NoError(t, os.Symlink(outside, filepath.Join(inside, "link")))
	conn := connect(t, open(t, Config{AllowedDirs: []string{inside}}))
	copyTo := func(path string) string { return "COPY (SELECT 1) TO " + quote.Text(path) }
	_, err := conn.Exec(t.Context(), copyTo(inside+"/a.csv"), nil)
	require.NoError(t, err)
	for _, statement := range []string{
		copyTo(outside + "/a.csv"), copyTo(inside + "/link/a.csv"), copyTo(inside + "/../a.csv"), copyTo(inside + "x.csv"),
		"SET threads = 1", "SET enable_external_access = true",
	} {
		_, err := conn.Exec(t.Context(), statement, nil)
		require.Error(t, err, statement)
	}
	require.Equal(t, []string{"false", "false"}, row(t, conn, "SELECT current_setting('autoinstall_known_extensions'), current_setting('autoload_known_extensions')", nil))
}

// The values are those in Appendix B of the Iceberg specification.
func TestHashes(t *testing.T) {
	conn := connect(t, open(t, Config{}))
	require.Equal(t, []string{"2017239379", "1210000089", "-188683207", "1488055340", "-500754589"}, row(t, conn,
		"SELECT "+HashInteger+"(34), "+HashBytes+"('iceberg'), "+HashBytes+`('\x00\x01\x02\x03'), `+
			HashBytes+"('f79c3e09-677c-4bbd-a479-3f349cb785e7'::UUID::BLOB), "+HashUnscaled+"(1420)", nil))
	require.Equal(t, []string{"5000"}, row(t, conn, "SELECT count("+HashInteger+"(CASE WHEN range % 2 = 0 THEN range END)) FROM range(10000)", nil),
		"NULL must not get a hash")
}

func TestKeepDropsMaskedRows(t *testing.T) {
	conn := connect(t, open(t, Config{}))
	const rows = "FROM (SELECT range // 10 AS file_index, range % 10 AS file_row_number FROM range(20)) WHERE "
	require.Equal(t, []string{"10", "[0, 2, 9]"}, row(t, conn,
		"SELECT count(*) FILTER (file_index = 0), list(file_row_number) FILTER (file_index = 1) "+rows+conn.Keep([][]byte{{0xFF, 0xFF}, {0b101, 0b10}}, false), nil))
	_, err := conn.Exec(t.Context(), rows+conn.Keep([][]byte{{0xFF}, {0xFF, 0xFF}}, false), nil)
	require.ErrorContains(t, err, "more rows than its manifest says")
}

func TestConnectionsWorkAtOnce(t *testing.T) {
	db := open(t, Config{})
	var workers sync.WaitGroup
	for range 8 {
		workers.Go(func() {
			for i := range 30 {
				conn, err := db.Connect()
				if !assert.NoError(t, err) {
					return
				}
				ctx, cancel := context.WithTimeout(t.Context(), time.Duration(i)*200*time.Microsecond)
				source := batches(memory.DefaultAllocator, 40, nil)
				if rows, err := conn.Query(ctx, "SELECT "+HashInteger+`("#1") `+conn.NewStream(ctx, source).Query(), nil); err == nil {
					for n := 0; n < i && rows.Next(); n++ {
						assert.Positive(t, rows.RecordBatch().NumRows())
					}
					rows.Release()
				}
				cancel()
				conn.Close()
				source.Release()
			}
		})
	}
	workers.Wait()
}

func TestAnInternalErrorEndsOnlyItsStatement(t *testing.T) {
	db := open(t, Config{})
	conn, seconds := connect(t, db), array.NewTimestampBuilder(memory.DefaultAllocator, &arrow.TimestampType{Unit: arrow.Second})
	seconds.Append(1 << 62)
	schema := arrow.NewSchema([]arrow.Field{{Name: "x", Type: seconds.Type()}}, nil)
	source, err := array.NewRecordReader(schema, nil)
	require.NoError(t, err)
	stream := conn.NewStream(t.Context(), source)
	// This gets past the validation, to a cast that DuckDB takes to be unable to fail.
	stream.feed.ahead = []arrow.RecordBatch{array.NewRecordBatch(schema, []arrow.Array{seconds.NewArray()}, 1)}
	_, err = conn.Exec(t.Context(), `SELECT max(CASE WHEN "#1" IS NULL OR TRY_CAST("#1" AS TIMESTAMP) IS NOT NULL THEN 1 ELSE error(CAST("#1" AS VARCHAR)) END) FROM (`+stream.Query()+")", nil)
	require.ErrorContains(t, err, "INTERNAL")
	require.NotContains(t, err.Error(), "Stack Trace")
	require.Equal(t, []string{"1"}, row(t, connect(t, db), "SELECT 1", nil))
}

func TestAFailedCopyReturns(t *testing.T) {
	dir := t.TempDir()
	conn := connect(t, open(t, Config{AllowedDirs: []string{dir}, Threads: 2}))
	for range 3 {
		_, err := conn.Exec(t.Context(), "COPY (SELECT if(range < 200000, range, error('late')) FROM range(300000)) TO '"+dir+
			"/out' (FORMAT parquet, FILE_SIZE_BYTES 1, ROW_GROUP_SIZE 4096, OVERWRITE)", nil)
		require.ErrorContains(t, err, "late")
	}
}

// This would never end if the scan handed off its reads.
func TestARecursiveQueryReadsFilesOnOneThread(t *testing.T) {
	dir := t.TempDir()
	conn := connect(t, open(t, Config{AllowedDirs: []string{dir}, Threads: 1}))
	file := "'" + dir + "/ids.parquet'"
	_, err := conn.Exec(t.Context(), "COPY (FROM range(3) r(id)) TO "+file, nil)
	require.NoError(t, err)
	require.Equal(t, []string{"3"}, row(t, conn, "WITH RECURSIVE r AS (SELECT 0::BIGINT AS id UNION SELECT f.id FROM r, read_parquet(["+file+", "+file+
		"]) f WHERE f.id = r.id + 1) SELECT count(*) FROM r", nil))
}

func TestOnlyAnUnusedConnectionIsUsedAgain(t *testing.T) {
	db := open(t, Config{})
	first, err := db.Connect()
	require.NoError(t, err)
	handle, stale := first.handle, first.NewRelation("r")
	stale.Define("SELECT 1")
	first.Close()

	second, err := db.Connect()
	require.NoError(t, err)
	require.Equal(t, handle, second.handle)
	_, _, err = second.Describe("FROM " + stale.Name())
	require.ErrorContains(t, err, "no table")
	require.NoError(t, second.execAll(t.Context(), "CREATE TEMP TABLE left_over (n INT)"))
	second.Close()

	_, _, err = connect(t, db).Describe("FROM left_over")
	require.ErrorContains(t, err, "no table")
}
