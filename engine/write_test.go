package engine_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/internal/laketest"
)

func TestWholeFilesGoUnopened(t *testing.T) {
	s := newSession(t)
	s.rows("CREATE TABLE t PARTITIONED BY (p) AS SELECT range AS id, range // 10 AS p FROM range(60)")
	s.rows("CREATE TABLE plain AS FROM t")
	s.hide()
	for _, write := range [][2]string{
		{"DELETE FROM t WHERE p = 0", "0|0|10"},
		{"DELETE FROM t WHERE id >= 10 AND id < 20", "0|0|10"},
		{"INSERT INTO t REPLACE WHERE p IN (2, 3) VALUES (1, 2)", "1|0|20"},
		{"INSERT INTO t REPLACE USING (p) VALUES (1, 4)", "1|0|10"},
		{"TRUNCATE t", "0|0|12"},
		{"INSERT OVERWRITE plain VALUES (1, 1)", "1|0|60"},
	} {
		require.Regexp(t, `^\Q`+write[1]+`|\E\d+$`, s.rows(write[0])[0], write[0])
	}
}

func TestKeysInOneFileOfAThousandOpenNoOther(t *testing.T) {
	s := newSession(t)
	// A file ends with a row group, which has at least 2,048 rows.
	s.rows("CREATE TABLE t (id BIGINT PRIMARY KEY, v VARCHAR) SORTED BY (id) WITH ('write.target-file-size-bytes' = '1') AS SELECT range, 'old' FROM range(2048000)")
	files := laketest.Files(t, s.warehouse, ".parquet")
	require.Len(t, files, 1000)
	holder := s.rows(`SELECT file_path FROM "t$files" WHERE readable_metrics.id.lower_bound = 500 * 2048`)
	s.hide(strings.TrimPrefix(holder[0], "file://"))
	for _, statement := range []string{
		"APPLY CHANGES AS SCD1 INTO t USING input()",
		"MERGE INTO t USING input() s ON t.id = s.id WHEN MATCHED THEN UPDATE SET v = s.v WHEN NOT MATCHED THEN INSERT *",
		"UPDATE t SET v = s.v FROM input() s WHERE s.id = t.id",
		"DELETE FROM t WHERE id IN (SELECT id FROM input())",
	} {
		s.rows("BEGIN")
		result, err := s.Exec(t.Context(), statement, laketest.Stream(t, idAndValue, fmt.Sprintf(`[{"id": %d, "v": "new"}, {"id": %d, "v": "new"}]`, 500*2048, 501*2048-1)))
		require.NoError(t, err, statement)
		require.EqualValues(t, 2, result.RowsUpdated+result.RowsDeleted, statement)
		s.rows("ROLLBACK")
	}
}

func TestWritesTakeParameters(t *testing.T) {
	s := newSession(t)
	s.rows("CREATE TABLE t (id BIGINT, v VARCHAR) AS SELECT range, 'old' FROM range(5)")
	s.rows("UPDATE t SET v = ? WHERE id = ?", "one", 1)
	s.rows("DELETE FROM t WHERE id = (SELECT max(id) FROM t WHERE id < $1)", 3)
	s.rows("MERGE INTO t USING (SELECT ? AS id) s ON t.id = s.id WHEN NOT MATCHED THEN INSERT VALUES (s.id, ?)", 9, "nine")
	s.rows("INSERT INTO t REPLACE WHERE id = $1 VALUES ($1, $2)", 0, "zero")
	s.rows("APPLY CHANGES AS SCD1 INTO t USING (SELECT ? AS id, ? AS v) WITH (keys = [?])", 9, "NINE", "id")
	s.rows("UPDATE t SET v = $v WHERE id = $id", laketest.Stream(t, idAndValue, `[{"id": 3, "v": "three"}, {"id": 4, "v": "four"}]`))
	require.Equal(t, []string{"0|zero", "1|one", "3|three", "4|four", "9|NINE"}, s.rows("FROM t ORDER BY id"))
	s.rows("INSERT OVERWRITE t VALUES (?, ?)", laketest.Stream(t, idAndValue, `[{"id": 1, "v": "all"}, {"id": 2, "v": "rows"}]`))
	require.Equal(t, []string{"1|all", "2|rows"}, s.rows("FROM t ORDER BY id"))
}

func TestASourceIsEvaluatedOnce(t *testing.T) {
	s := newSession(t)
	s.rows("CREATE TABLE t (id BIGINT PRIMARY KEY, v VARCHAR) AS SELECT range * 2, 'old' FROM range(1000)")
	// A second evaluation would pair other ids with the numbers, and so lose some and repeat others.
	const shuffled = "(SELECT min(range) + (random() * 2)::INT % 2 AS id, 'new' AS v FROM range(2000) GROUP BY range // 2)"
	for _, statement := range []string{
		"MERGE INTO t USING " + shuffled + " s USING (id) WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *",
		"APPLY CHANGES AS SCD1 INTO t USING " + shuffled,
		"INSERT INTO t REPLACE USING (id) " + shuffled,
	} {
		s.rows("BEGIN; " + statement)
		require.Equal(t, []string{"1000|1000|true"},
			s.rows("SELECT count(*) FILTER (v = 'new'), count(DISTINCT id // 2) FILTER (v = 'new'), count(*) = count(DISTINCT id) FROM t"), statement)
		s.rows("ROLLBACK")
	}
}

func TestDebugCopies(t *testing.T) {
	dir := t.TempDir()
	s := sessionOf(t, laketest.Open(t, engine.Config{DebugUploadPath: dir, DebugUploadTags: map[string]string{"job": "nightly"}}))
	s.rows("CREATE TABLE t (id BIGINT PRIMARY KEY, v VARCHAR); INSERT INTO t VALUES (1, 'a'), (2, 'b')")
	s.rows("APPLY CHANGES AS SCD1 INTO t USING input()", laketest.Stream(t, idAndValue, `[{"id": 1, "v": "a"}, {"id": 2, "v": "c"}]`))
	descriptions := laketest.Files(t, dir, "statement.json")
	require.Len(t, descriptions, 2)
	last := slices.Max(descriptions)
	description, err := os.ReadFile(last)
	require.NoError(t, err)
	require.JSONEq(t, `{"statement": "APPLY CHANGES AS SCD1 INTO t USING input()", "tags": {"job": "nightly"}}`, string(description))

	reader := sessionOf(t, laketest.Open(t, engine.Config{AllowPaths: []string{dir}}))
	require.Equal(t, []string{"1|a", "2|c"}, reader.rows("FROM '"+filepath.Dir(last)+"/1-source.parquet' ORDER BY id"))
	require.Equal(t, []string{"2|c|U"}, reader.rows(`SELECT id, v, "$$count" FROM '`+filepath.Dir(last)+"/2-changes.parquet'"))
}

func TestUncommittedWritesEndWithAWarning(t *testing.T) {
	var log bytes.Buffer
	lake := laketest.Open(t, engine.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))})
	s := sessionOf(t, lake)
	s.rows("CREATE TABLE t (n INT); BEGIN; INSERT INTO t VALUES (1)")
	require.NoError(t, s.Close())
	require.Regexp(t, "WARN.*uncommitted writes.*main.t", log.String())
	require.Empty(t, sessionOf(t, lake).rows("FROM t"))
	require.Empty(t, laketest.Files(t, lake.Warehouse(), ".parquet"))
}
