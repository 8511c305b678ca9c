package tests

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/laketest"
)

// The scripts show values as text, so they cannot tell which of them are numbers.
func TestSumsAreNumbersAndHugeIntegersAreText(t *testing.T) {
	t.Parallel()
	session := laketest.Open(t, engine.Config{Threads: 1}).NewSession()
	_, err := session.Exec(t.Context(), `CREATE TABLE t AS SELECT 7 AS n;
		CREATE VIEW mixed AS SELECT sum(n) AS total, max(n)::HUGEINT AS huge FROM t;
		CREATE VIEW bounded AS SELECT sum(n) AS total FROM t WHERE n < 18446744073709551615`)
	require.NoError(t, err)
	const sums = "WITH s AS (SELECT sum(n::HUGEINT) AS total, 1::HUGEINT AS huge FROM t) "
	const number, text = "decimal(38, 0)", "utf8"
	for query, want := range map[string][]string{
		"SELECT sum(n), sum(n) + 1, count_if(n > 0) FROM t":                   {number, number, number},
		"SELECT a - b FROM (SELECT sum(n) AS a, sum(2 * n) AS b FROM t)":      {number},
		"SELECT sum(n::HUGEINT), 2 * sum(n) AS twice, max(n)::HUGEINT FROM t": {number, number, text},
		"FROM mixed":                                 {number, text},
		"SELECT factorial(33), n FROM t":             {text, "int32"},
		"SELECT current_time FROM t":                 {text},
		"FROM (VALUES (1::UHUGEINT))":                {text},
		"SELECT * REPLACE (n::BIT AS n) FROM t":      {text},
		"SELECT 9223372036854775807, INTERVAL 1 DAY": {"int64", "month_day_nano_interval"},

		sums + "SELECT total AS revenue, total + 1, huge AS total FROM s":    {number, number, text},
		sums + "SELECT max(total) FROM s":                                    {number},
		sums + "SELECT huge, total FROM s AS x(huge, total)":                 {number, text},
		sums + "SELECT * EXCLUDE (huge), 1::INT128 FROM s":                   {number, text},
		sums + "SELECT huge FROM s UNION ALL SELECT total FROM s":            {number},
		sums + "SELECT r.huge FROM (SELECT huge, {huge: total} AS r FROM s)": {number},
		sums + "SELECT unnest({a: total, b: total}), huge FROM s":            {number, number, text},
		"PIVOT (SELECT n AS k, n::HUGEINT AS n FROM t) ON k USING sum(n)":    {number},
		"SELECT total AS revenue FROM bounded":                               {number},
		"SELECT huge AS total, total AS huge FROM mixed":                     {text, number},
		"WITH mixed AS (SELECT sum(1::HUGEINT) AS huge) FROM mixed":          {number},
		"SELECT -factorial(33), *, 3! FROM t":                                {text, "int32", text},
		"VALUES (1), (NULL), (170141183460469231731687303715884105727)":      {text},
		"SELECT [1, 170141183460469231731687303715884105727]":                {"list<l: utf8, nullable>"},
	} {
		statements, err := session.Parse(t.Context(), query)
		require.NoError(t, err)
		described, err := statements[0].Describe(t.Context())
		require.NoError(t, err, query)
		rows, err := session.Query(t.Context(), query)
		require.NoError(t, err, query)
		var got []string
		for _, field := range rows.Schema().Fields() {
			got = append(got, field.Type.String())
		}
		assert.Equal(t, want, got, query)
		assert.True(t, described.Equal(rows.Schema()), "%s is described as %s", query, described)
		rows.Release()
	}
	for factor, want := range map[any]string{2: "14", 0.5: "3.5"} {
		got, err := laketest.Lines(session.Query(t.Context(), "SELECT sum(n) * ? FROM t", factor))
		require.NoError(t, err)
		assert.Equal(t, []string{want}, got)
	}
}

func TestStoredHugeIntegersAreNumbers(t *testing.T) {
	t.Parallel()
	session := laketest.Open(t, engine.Config{Threads: 1}).NewSession()
	_, err := session.Exec(t.Context(), `CREATE TABLE c AS
		WITH s AS (SELECT sum(n::HUGEINT) AS total FROM (VALUES (9), (100)) v(n) GROUP BY n)
		SELECT total AS revenue, total::HUGEINT AS huge FROM s`)
	require.NoError(t, err)
	assert.Equal(t, []string{"100|100"}, askSession(t, session, "SELECT max(revenue), max(huge) FROM c"))
}

func TestRepeatedNamesSurviveParameters(t *testing.T) {
	t.Parallel()
	session := laketest.Open(t, engine.Config{Threads: 1}).NewSession()
	const query = "SELECT ? AS a, ? AS a, sum(range) AS a, 1 AS a_1 FROM range(3)"
	statements, err := session.Parse(t.Context(), query)
	require.NoError(t, err)
	described, err := statements[0].Describe(t.Context())
	require.NoError(t, err)
	rows, err := session.Query(t.Context(), query, 1, "x")
	require.NoError(t, err)
	defer rows.Release()
	for i, want := range []string{"a", "a", "a", "a_1"} {
		assert.Equal(t, want, rows.Schema().Field(i).Name)
		assert.Equal(t, want, described.Field(i).Name)
	}
}

func TestTimeColumnsRefuseOffsets(t *testing.T) {
	t.Parallel()
	session := laketest.Open(t, engine.Config{Threads: 1}).NewSession()
	_, err := session.Exec(t.Context(), `CREATE TABLE t (clock TIME, clocks TIME[], s STRUCT(clock TIME), m MAP(VARCHAR, TIME));
		INSERT INTO t (clock) VALUES ('01:00:00'), (TIME '02:00:00'), (TIMETZ '03:00:00+05'::TIME), (NULL::TIMETZ)`)
	require.NoError(t, err)
	for _, write := range []string{
		"INSERT INTO t (clock) VALUES (@)",
		"INSERT INTO t (clock) VALUES (TIME '01:00:00'), (@)",
		"INSERT INTO t (clock) SELECT @",
		"INSERT INTO t (clocks) VALUES ([@])",
		"INSERT INTO t (clocks) VALUES (NULL), ([@])",
		"INSERT INTO t (s) VALUES (NULL), ({clock: @})",
		"INSERT INTO t (m) VALUES ({noon: @})",
		"UPDATE t SET clock = @",
		"CREATE TABLE u (clock TIME DEFAULT @) WITH ('format-version' = '3')",
		"MERGE INTO t USING (SELECT @ AS noon) ON false WHEN NOT MATCHED THEN INSERT (clock) VALUES (noon)",
	} {
		_, err := session.Exec(t.Context(), strings.ReplaceAll(write, "@", "TIMETZ '12:00:00+05:30'"))
		assert.ErrorContains(t, err, "does not fit", write)
	}
	assert.Equal(t, []string{"4|3"}, askSession(t, session, "SELECT count(*), count(clock) FROM t"))
}

func TestExportedParquetKeepsEveryDigit(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	session := laketest.Open(t, engine.Config{Threads: 1, AllowPaths: []string{dir}, ExportPaths: []string{dir}}).NewSession()
	for _, c := range []struct{ file, options string }{{"a.parquet", ""}, {"b", "(FORMAT 'parquet')"}} {
		path := quote.Text(filepath.Join(dir, c.file))
		_, err := session.Exec(t.Context(),
			"COPY (SELECT sum(9007199254740993) AS total, 340282366920938463463374607431768211455 AS u, TIMETZ '12:00:00+05' AS t) TO "+path+c.options)
		require.NoError(t, err)
		_, err = session.Exec(t.Context(), "COPY (SELECT 170141183460469231731687303715884105727 AS h) TO "+quote.Text(filepath.Join(dir, "huge"+c.file))+c.options)
		require.ErrorContains(t, err, "cast it to VARCHAR")
		assert.Equal(t, []string{"9007199254740993|340282366920938463463374607431768211455|12:00:00+05"},
			askSession(t, session, "FROM read_parquet("+path+")"))
	}
}
