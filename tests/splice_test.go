package tests

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/internal/laketest"
	"github.com/flightlake/flightlake/internal/parquet/footer"
)

const (
	// smallGroups make a table of a few thousand rows behave like one of millions.
	smallGroups = "'write.parquet.row-group-limit' = '2048', 'flightlake.large-file-size-bytes' = '10000'"
	copyOnWrite = "'write.delete.mode' = 'copy-on-write'"
	// spliced makes a copy-on-write table of a few rows splice an update of one column.
	spliced = "'flightlake.large-file-size-bytes' = '1', " + copyOnWrite
	// spliceRows has columns that DuckDB stores with and without marks for NULL, with a dictionary, and retyped.
	spliceRows = `SELECT i::INT AS id, i * 7 AS n, nullif(i %% 5, 0) * 0.5::DOUBLE AS ratio, 'kind ' || i %% 9 AS kind, md5(i::VARCHAR) AS text,
		md5(i::VARCHAR)::UUID AS uid, (i / 8)::DECIMAL(24, 3) AS amount, TIMESTAMPTZ '2026-01-01' + to_hours(i) AS seen,
		{a: i, b: [i::VARCHAR]} AS nested, MAP {'k': i} AS tags FROM range(%d, %d) r(i)`
)

type spliceLake struct {
	*testing.T
	*engine.Session
}

func newSpliceLake(t *testing.T, layout, properties string) spliceLake {
	t.Parallel()
	l := spliceLake{t, laketest.Open(t, engine.Config{Threads: 1}).NewSession()} // Threads would merge row groups.
	l.ask("CREATE TABLE t " + layout + " WITH (" + smallGroups + ", " + properties + ") AS " + fmt.Sprintf(spliceRows, 0, 10240))
	return l
}

func (l spliceLake) ask(sql string) string {
	l.Helper()
	return strings.Join(askSession(l.T, l.Session, sql), " ")
}

func (l spliceLake) paths() []string {
	return strings.Fields(l.ask(`SELECT replace(file_path, 'file://', '') FROM "t$files" WHERE content = 0 ORDER BY record_count DESC`))
}

// groups returns the rows in each row group of each data file.
func (l spliceLake) groups() (rows [][]int64) {
	for _, path := range l.paths() {
		f, err := footer.Read(path)
		require.NoError(l, err)
		rows = append(rows, f.GroupRows())
	}
	return rows
}

func TestSplicingKeepsRowGroupsAndRowsInPlace(t *testing.T) {
	for _, version := range []string{"2", "3"} {
		t.Run(version, func(t *testing.T) {
			l := newSpliceLake(t, "", copyOnWrite+", 'format-version' = '"+version+"'")
			l.ask("DELETE FROM t WHERE id IN (5, 9000)")
			shape := [][]int64{{2047, 2048, 2048, 2048, 2047}}
			require.Equal(t, shape, l.groups())
			for _, update := range []string{
				"UPDATE t SET n = -1 WHERE id = 3000",
				"UPDATE t SET ratio = 1 WHERE id % 100 = 0",
				"UPDATE t SET amount = amount + 1, nested.a = 0",
				"APPLY CHANGES AS SCD1 INTO t USING (SELECT * REPLACE (n + 1 AS n) FROM t WHERE id % 77 = 0) WITH (keys = ['id'])",
			} {
				l.ask(update)
				require.Equal(t, shape, l.groups(), update)
				require.Equal(t, "true", l.ask("SELECT list(id) = list(id ORDER BY id) FROM t"), update)
			}
			l.ask("INSERT INTO t " + fmt.Sprintf(spliceRows, 20000, 20010) + "; INSERT INTO t " + fmt.Sprintf(spliceRows, 20010, 20020))
			l.ask("CALL rewrite_data_files('t')")
			require.Equal(t, [][]int64{append(shape[0], 20)}, l.groups())
			require.Equal(t, "0", strings.Split(l.ask("CALL verify_table('t')"), "|")[3], "files without checksums")
			l.ask("CALL rewrite_data_files('t', strategy => 'all')")
			require.NotContains(t, l.groups()[0], int64(2047))
		})
	}
}

func TestASplicedFileKeepsNoTraceOfAnErasedRow(t *testing.T) {
	l := newSpliceLake(t, "", "'write.parquet.compression-codec' = 'uncompressed'")
	l.ask("UPDATE t SET kind = 'zz secret', n = 987654321 WHERE id = 3000; CALL rewrite_data_files('t')")
	l.ask("CALL erase('t', 'id = 3000')")
	require.Equal(t, [][]int64{{2048, 2047, 2048, 2048, 2048}}, l.groups(), "a rewrite would have filled the second group")
	require.Equal(t, "10239", l.ask("SELECT count(kind) FROM t"))
	for _, path := range l.paths() {
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		require.False(t, bytes.Contains(data, []byte("zz secret")))
	}
	require.Equal(t, "0", l.ask(`SELECT count(*) FROM "t$files" f WHERE f::VARCHAR LIKE '%zz secret%' OR f::VARCHAR LIKE '%987654321%'`))
}

func TestOnlyASortedFileIsSplicedInASortedTable(t *testing.T) {
	const sorted = `SELECT list(text) = list(text ORDER BY text), (SELECT list(sort_order_id)::VARCHAR FROM "t$files") FROM t`
	for name, change := range map[string]string{
		"compaction":    "DELETE FROM t WHERE id = %d; CALL rewrite_data_files('t')",
		"copy-on-write": "ALTER TABLE t SET (" + copyOnWrite + "); UPDATE t SET n = 0 WHERE id = %d; DELETE FROM t WHERE id = %[1]d",
	} {
		t.Run(name, func(t *testing.T) {
			l := newSpliceLake(t, "", "'format-version' = '2'")
			l.ask("ALTER TABLE t SET SORTED BY (text)")
			l.ask(fmt.Sprintf(change, 1))
			require.Equal(t, "true|[1]", l.ask(sorted))
			first, _ := strconv.Atoi(l.ask("SELECT arg_min(id, text) FROM t"))
			shape := l.groups()
			shape[0][0]--
			l.ask(fmt.Sprintf(change, first))
			require.Equal(t, shape, l.groups())
			require.Equal(t, "true|[1]", l.ask(sorted))
		})
	}
}

func TestRowsDeletedByEqualityStayDeleted(t *testing.T) {
	for _, properties := range []string{copyOnWrite, "'format-version' = '2'", "'format-version' = '3'"} {
		t.Run(properties, func(t *testing.T) {
			t.Parallel()
			lake := laketest.Open(t, engine.Config{Threads: 1})
			l := spliceLake{t, lake.NewSession()}
			l.ask("CREATE TABLE t WITH (" + smallGroups + ", " + properties + ") AS " + fmt.Sprintf(spliceRows, 0, 10240))
			for i, change := range []string{"UPDATE t SET n = -1 WHERE id = 9000", "UPDATE t SET ratio = 1", "CALL rewrite_data_files('t')"} {
				deleteByEquality(t, lake, "id", fmt.Sprintf(`[{"id": %d}]`, i))
				l.ask(change)
				require.Equal(t, fmt.Sprintf("%d|%d|1", 10239-i, i+1), l.ask("SELECT count(n), min(id + 0), count(*) FILTER (n < 0) FROM t"), change)
			}
			require.EqualValues(t, 2045, l.groups()[0][0], "a rewrite would have filled the first group")
		})
	}
}

func TestFilesInAnObjectStoreAreSpliced(t *testing.T) {
	b := newBucket(t)
	b.config.Threads = 1 // Several would write and list the rows in any order.
	b.restart()
	b.Rows("CREATE TABLE t WITH (" + smallGroups + ", " + copyOnWrite + ") AS " + fmt.Sprintf(spliceRows, 0, 10240))
	b.restartCold()
	b.Rows("SELECT sum(n) FROM t") // The cache may now have only a part of the file.
	b.Rows("UPDATE t SET n = -1 WHERE id = 3000")
	b.restartCold()
	require.Equal(t, []string{"true"}, b.Rows("SELECT list(id) = range(10240) FROM t"), "a rewrite would have moved the row")
	require.EqualValues(t, 3000, b.number("SELECT id FROM t WHERE n = -1 AND kind = 'kind 3'"))
	b.Rows("CALL verify_table('t')")
}

func TestTheModeIsChosenForEachFile(t *testing.T) {
	const deleteFiles = `SELECT count(*), coalesce(sum(record_count), 0) FROM "t$files" WHERE content > 0`
	for properties, want := range map[string]string{
		"'format-version' = '2'": "1|3", "'format-version' = '3'": "1|3", "'format-version' = '1'": "0|0",
		"'flightlake.upkeep' = 'off'": "0|0", "'write.update.mode' = 'copy-on-write'": "0|0",
	} {
		t.Run(properties, func(t *testing.T) {
			l := newSpliceLake(t, "", properties)
			l.ask("DELETE FROM t WHERE id IN (1, 2); UPDATE t SET n = 0 WHERE id = 3")
			require.Equal(t, want, l.ask(deleteFiles))
			l.ask("DELETE FROM t WHERE id = 3") // From a small file.
			require.Equal(t, want, l.ask(deleteFiles))
			l.ask("DELETE FROM t WHERE id % 4 = 0")
			require.Equal(t, "0|0", l.ask(deleteFiles))
			require.Equal(t, "7677", l.ask("SELECT count(n) FROM t"))
		})
	}
}

func TestPositionDeletesAreMergedInTiers(t *testing.T) {
	l := newSpliceLake(t, "", mergeOnRead)
	const deleteFiles = `SELECT list(record_count ORDER BY record_count)::VARCHAR FROM "t$files" WHERE content > 0`
	l.ask("DELETE FROM t WHERE id < 1000; DELETE FROM t WHERE id = 1000; DELETE FROM t WHERE id = 1001")
	require.Equal(t, "[2, 1000]", l.ask(deleteFiles))
	l.ask("BEGIN; DELETE FROM t WHERE id = 1002")
	l.ask("CALL rewrite_manifests('t'); DELETE FROM t WHERE id = 1003; COMMIT")
	require.Equal(t, "[4, 1000]", l.ask(deleteFiles))
	l.ask("DELETE FROM t WHERE id < 1200")
	require.Equal(t, "[1200]", l.ask(deleteFiles))
	require.Equal(t, "1200", l.ask("SELECT min(id + 0) FROM t"))
}

// The tables of TestWritesAgreeWithDuckDB have one row group to a file.
func TestSplicedWritesAgreeWithDuckDB(t *testing.T) {
	for i, config := range [][2]string{
		{"", copyOnWrite}, {"", "'format-version' = '3', " + copyOnWrite}, {"", "'format-version' = '2'"},
		{"SORTED BY (n)", "'format-version' = '3'"}, {"PARTITIONED BY (truncate(6000, id))", copyOnWrite},
	} {
		t.Run(config[0]+config[1], func(t *testing.T) {
			l, oracle, random := newSpliceLake(t, config[0], config[1]), openOracle(t), rand.New(rand.NewPCG(*seed, uint64(i)))
			_, err := oracle.ExecContext(t.Context(), "CREATE TABLE t AS "+fmt.Sprintf(spliceRows, 0, 10240))
			require.NoError(t, err)
			for step := range sized(8, 60) {
				sql := randomSplice(random, step)
				l.ask(sql)
				if !strings.HasPrefix(sql, "CALL") {
					// DuckDB's own UPDATE passes over an equal value, and so would keep the old sign of a zero.
					if other := strings.NewReplacer("ratio = 0", "ratio = 1", "ratio = '-0.0'", "ratio = 1").Replace(sql); other != sql {
						sql = other + "; " + sql
					}
					_, err := oracle.ExecContext(t.Context(), sql)
					require.NoError(t, err, sql)
				}
				// The conditions make use of the new statistics and bloom filters.
				const digest = `SELECT concat_ws('|', count(*), md5(string_agg(t::VARCHAR ORDER BY id)), (SELECT count(id) FROM t WHERE kind = 'changed'),
					(SELECT count(id) FROM t WHERE n < 0), (SELECT count(id) FROM t WHERE text IS NULL)) FROM t`
				require.Equal(t, askOracle(t, oracle, digest), askSession(t, l.Session, digest), sql)
			}
			l.ask("CALL verify_table('t')")
		})
	}
}

func randomSplice(random *rand.Rand, step int) string {
	choose := func(options ...string) string { return options[random.IntN(len(options))] }
	id := random.IntN(10240)
	where := choose(fmt.Sprint("id = ", id), fmt.Sprintf("id BETWEEN %d AND %d", id, id+50), fmt.Sprintf("id %% 501 = %d", id%501), fmt.Sprint("id // 2048 = ", id/2048))
	set := choose("n = -t.n - 1", "ratio = '-0.0'", "ratio = 0", "kind = 'changed'", "text = NULL", "amount = t.amount + 1, seen = NULL", "nested = {a: NULL, b: ['x']}", "tags = NULL", "uid = md5(t.text)::UUID")
	source := fmt.Sprintf("(SELECT * REPLACE (n + %d AS n) FROM t WHERE %s) s ON t.id = s.id", step, where)
	return choose(
		"UPDATE t SET "+set+" WHERE "+where, "UPDATE t SET "+set+" WHERE "+where, "UPDATE t SET "+set,
		"DELETE FROM t WHERE id % 3 > 0 AND "+where,
		"MERGE INTO t USING "+source+" WHEN MATCHED THEN UPDATE SET *",
		"MERGE INTO t USING "+source+" WHEN MATCHED AND t.id % 10 = 0 THEN DELETE WHEN MATCHED THEN UPDATE SET "+set,
		"INSERT INTO t "+fmt.Sprintf(spliceRows, 20000+100*step, 20100+100*step),
		"CALL rewrite_data_files('t')",
	)
}
