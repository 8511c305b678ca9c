package tests

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/internal/laketest"
)

// The oracle keeps a copy of the table for each version, and subtracts one from another.
func TestTableChangesAgreeWithDuckDB(t *testing.T) {
	for i := range sized(len(worldLayouts), 10*len(worldLayouts)) {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			t.Parallel()
			w, layout := smallWorld{rand.New(rand.NewPCG(*seed, uint64(i)))}, worldLayouts[i%len(worldLayouts)]
			lake, oracle := laketest.Open(t, engine.Config{Threads: 1}), openOracle(t)
			session := lake.NewSession()
			ask := func(format string, args ...any) []string { return askSession(t, session, fmt.Sprintf(format, args...)) }
			ask("CREATE TABLE t (a INT, b INT, c INT) %s", layout)
			runOnOracle(t, oracle, "CREATE TABLE t (a INT, b INT, c INT); CREATE TABLE v0 AS FROM t")
			ids, history := []string{"0"}, []string{}
			for version := 1; version <= sized(12, 30); version++ {
				ours := w.write("t")
				theirs := ours
				switch earlier := 1 + w.IntN(version); {
				case version == 1:
					ours = "INSERT INTO t " + w.rows(30)
					theirs = ours
				case w.IntN(6) == 0:
					ours, theirs = "CALL rewrite_data_files('t')", "SELECT 1"
				case w.IntN(8) == 0 && earlier < version:
					ours, theirs = "CALL rollback_to_snapshot('t', "+ids[earlier]+")", fmt.Sprint("CREATE OR REPLACE TABLE t AS FROM v", earlier)
				case w.IntN(10) == 0:
					ours, theirs = "CREATE OR REPLACE TABLE t "+layout+" AS FROM t WHERE b > 1", "CREATE OR REPLACE TABLE t AS FROM t WHERE b > 1"
				case w.IntN(8) == 0 && !strings.Contains(layout, "PARTITIONED"):
					key := w.IntN(12)
					deleteByEquality(t, lake, "a", fmt.Sprintf(`[{"a": %d}]`, key))
					ours, theirs = "SELECT 1", fmt.Sprint("DELETE FROM t WHERE a = ", key)
				case w.IntN(8) == 0:
					ours += "; CALL warm_table('t')"
				}
				ask("%s", ours)
				runOnOracle(t, oracle, fmt.Sprintf("%s; CREATE TABLE v%d AS FROM t", theirs, version))
				ids, history = append(ids, ask(`SELECT snapshot_id FROM "t$refs" WHERE name = 'main'`)[0]), append(history, theirs)

				for _, from := range []int{version - 1, w.IntN(version)} {
					const signed = "SELECT concat_ws('|', sum(sign), a IS NULL, a, b IS NULL, b, c IS NULL, c) AS line FROM (%s) GROUP BY a, b, c HAVING sum(sign) <> 0 ORDER BY line"
					want := askOracle(t, oracle, fmt.Sprintf(signed, fmt.Sprintf("SELECT *, 1 AS sign FROM t UNION ALL SELECT *, -1 FROM v%d", from)))
					count := askOracle(t, oracle, fmt.Sprintf("SELECT count(*) FROM ((FROM t EXCEPT ALL FROM v%d) UNION ALL (FROM v%[1]d EXCEPT ALL FROM t))", from))
					about := fmt.Sprintf("since version %d of %q", from, history)
					const ours = "SELECT *, if(__change_type IN ('I', 'U'), 1, -1) AS sign FROM table_changes('t', after => %s, each_commit => %t)"
					require.Equal(t, count, ask("SELECT count(*) FROM table_changes('t', after => %s)", ids[from]), about)
					require.Equal(t, want, ask(signed, fmt.Sprintf(ours, ids[from], false)), about)
					require.Equal(t, want, ask(signed, fmt.Sprintf(ours, ids[from], true)), about)
				}
			}
		})
	}
}

func TestTableChangesReadOnlyFilesThatDiffer(t *testing.T) {
	t.Parallel()
	session := laketest.Open(t, engine.Config{DenyFullScan: true}).NewSession()
	filesRead := func(query string) string {
		rows := askSession(t, session, query)
		return strings.Join(rows, " ") + " from " + askSession(t, session, "SELECT files_scanned FROM sys.queries WHERE sql LIKE '%table_changes(%' AND state = 'finished' ORDER BY id DESC LIMIT 1")[0]
	}
	askSession(t, session, `CREATE TABLE t PARTITIONED BY (p) WITH ('format-version' = '3', `+mergeOnRead+`) AS SELECT i % 20 AS p, i AS id FROM range(200) r(i);
		ALTER TABLE t CREATE TAG start; DELETE FROM t WHERE p = 1 AND id = 1; ALTER TABLE t CREATE TAG one;
		DELETE FROM t WHERE p = 1 AND id = 21; INSERT INTO t VALUES (2, -1)`)
	require.Equal(t, "1|1|D 1|21|D 2|-1|I from 2", filesRead("FROM table_changes('t', after => 'start') ORDER BY ALL"))
	askSession(t, session, "CALL rewrite_data_files('t', strategy => 'all'); ALTER TABLE t CREATE TAG compacted; INSERT INTO t VALUES (3, -2)")
	require.Equal(t, "1|1|D 1|21|D 2|-1|I 3|-2|I from 3", filesRead("FROM table_changes('t', after => 'start') ORDER BY ALL"))
	askSession(t, session, "INSERT INTO t VALUES (4, -3)")
	require.Equal(t, "4|-3|I from 1", filesRead("FROM table_changes('t', after => 'compacted') WHERE p = 4"))
}

func TestAnExpiredStartNamesTheOldestSnapshotLeft(t *testing.T) {
	t.Parallel()
	session := laketest.Open(t, engine.Config{}).NewSession()
	var ids []int64
	for _, write := range []string{"CREATE TABLE t AS SELECT 0 AS id", "INSERT INTO t VALUES (1)", "INSERT INTO t VALUES (2)", "INSERT INTO t VALUES (3)", "INSERT INTO t VALUES (4)"} {
		result, err := session.Exec(t.Context(), write)
		require.NoError(t, err)
		ids = append(ids, result.SnapshotID)
	}
	askSession(t, session, fmt.Sprintf("ALTER TABLE t CREATE TAG kept AS OF VERSION %d; CALL expire_snapshots('t', older_than => now(), retain_last => 2)", ids[1]))
	for arguments, oldest := range map[string]int64{fmt.Sprint(ids[0]): ids[1], "DATE '2001-01-01'": ids[1], "'kept', each_commit => true": ids[3]} {
		_, err := session.Exec(t.Context(), "FROM table_changes('t', after => "+arguments+")")
		require.ErrorIs(t, err, engine.ErrNotFound)
		require.Regexp(t, fmt.Sprint("the oldest one left.* snapshot ", oldest, " of 20"), err.Error())
	}
	require.Equal(t, []string{"2", "3", "4"}, askSession(t, session, "SELECT id FROM table_changes('t', after => 'kept') ORDER BY id"))
}
