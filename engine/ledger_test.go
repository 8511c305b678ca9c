package engine_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/internal/laketest"
)

// changeOf returns the statement that applies one operation to the keys that an expression gives.
func changeOf(ids, operation string, lsn int) string {
	return fmt.Sprintf("APPLY CHANGES AS SCD1 INTO t USING (SELECT %s AS id, %d AS v, '%s' AS __change_type, %[2]d AS lsn) WITH (sequence_column = 'lsn')", ids, lsn, operation)
}

// withTombstone returns a session whose table t has the key 2, and has deleted the key 1 at the sequence 9.
func withTombstone(t *testing.T) session {
	s := newSession(t)
	s.rows("CREATE TABLE t (id INT PRIMARY KEY, v INT) AS VALUES (1, 0), (2, 0);" + changeOf("1", "D", 9))
	return s
}

// remembers reports whether the table holds off an older change to the key 1.
func (s session) remembers() bool {
	s.t.Helper()
	result, err := s.Exec(s.t.Context(), strings.Replace(changeOf("1", "U", 4), "WITH (", "WITH (dry_run = true, ", 1))
	require.NoError(s.t, err)
	return result.RowsInserted == 0
}

func (s session) ledgerFiles() []string {
	return slices.DeleteFunc(s.files(".parquet"), func(path string) bool { return !strings.Contains(path, "/_ledger1/") })
}

func TestTheLedgerLivesAsLongAsItsSnapshots(t *testing.T) {
	s := withTombstone(t)
	s.rows("ALTER TABLE t CREATE TAG deleted; INSERT INTO t VALUES (3, 0); CALL rewrite_data_files('t')")
	s.rows(`CALL rollback_to_snapshot('t', (SELECT snapshot_id FROM "t$snapshots" WHERE parent_id IS NULL)); DELETE FROM t WHERE id = 1`)
	require.False(t, s.remembers())
	s.rows(`CALL rollback_to_snapshot('t', (SELECT snapshot_id FROM "t$refs" WHERE name = 'deleted')); ALTER TABLE t DROP TAG deleted`)
	require.True(t, s.remembers())

	s.rows(changeOf("5", "D", 9) + "; INSERT INTO t VALUES (3, 0); CALL rewrite_data_files('t')")
	s.rows("BEGIN;" + changeOf("6", "D", 9) + "; ROLLBACK")
	require.Len(t, s.ledgerFiles(), 2)
	s.rows(expireAll)
	kept := s.ledgerFiles()
	require.Len(t, kept, 1)
	require.NoError(t, os.WriteFile(filepath.Join(filepath.Dir(kept[0]), "orphan.parquet"), nil, 0o666))
	s.rows("CALL remove_orphan_files('t', older_than => now() + INTERVAL 1 HOUR); CALL verify_table('t')")
	require.Equal(t, kept, s.ledgerFiles())
	require.True(t, s.remembers())

	s.rows("DROP TABLE t PURGE")
	require.NoDirExists(t, filepath.Dir(filepath.Dir(kept[0])))
}

func TestTheLedgerForgetsAfterItsTime(t *testing.T) {
	s := withTombstone(t)
	s.rows("ALTER TABLE t SET ('flightlake.ledger.max-age-ms' = '1')")
	time.Sleep(2 * time.Millisecond)
	require.False(t, s.remembers())
	s.rows("INSERT INTO t VALUES (3, 0);" + expireAll)
	require.Empty(t, s.ledgerFiles())
}

func TestASmallBatchRewritesLittleOfTheLedger(t *testing.T) {
	s := withTombstone(t)
	s.rows(changeOf("unnest(range(10, 100000))", "D", 9) + ";" + expireAll)
	large := s.ledgerFiles()
	for batch := range 12 {
		s.rows(changeOf(fmt.Sprintf("unnest(range(%d, %d))", -1000*(batch+1), -1000*batch), "D", 9))
	}
	s.rows(expireAll)
	require.Subset(t, s.ledgerFiles(), large)
	require.Len(t, s.ledgerFiles(), 2)
	s.rows(changeOf("unnest(range(-12000, 100000))", "U", 4))
	require.Equal(t, []string{"0", "2", "3", "4", "5", "6", "7", "8", "9"}, s.rows("SELECT id FROM t ORDER BY id"))
}

func TestTheLedgerOutlivesOtherEnginesCommits(t *testing.T) {
	s := newSession(t)
	s.rows("CREATE TABLE t (id INT PRIMARY KEY, v INT) AS VALUES (1, 0), (2, 0); ALTER TABLE t CREATE BRANCH b")
	s.rows(strings.Replace(changeOf("1", "D", 9), "INTO t", `INTO "t$branch_b"`, 1) + "; CALL fast_forward('t', 'main', 'b'); ALTER TABLE t DROP BRANCH b;" + expireAll)
	s.editMetadata(`"engine-name":"flightlake"`, `"engine-name":"other"`, `"flightlake.ledger.v1":"[`, `"unknown":"[`)
	s.rows(expireAll + "; CALL remove_orphan_files('t', older_than => now() + INTERVAL 1 HOUR)")
	require.True(t, s.remembers())
	s.rows("INSERT INTO t VALUES (4, 0);" + expireAll)
	require.True(t, s.remembers())
}

func TestAMissingLedgerFileIsAnError(t *testing.T) {
	s := withTombstone(t)
	path := s.ledgerFiles()[0]
	require.NoError(t, os.Remove(path))
	err := s.fails(changeOf("1", "U", 4))
	require.ErrorContains(t, err, filepath.Base(path))
	require.ErrorContains(t, err, "flightlake.ledger.max-age-ms")
	require.ErrorContains(t, s.fails("CALL verify_table('t')"), filepath.Base(path))
	require.Equal(t, []string{"2|0"}, s.rows("FROM t"))

	s.rows("ALTER TABLE t SET ('flightlake.ledger.max-age-ms' = '0');" + changeOf("3", "U", 10) + "; ALTER TABLE t RESET ('flightlake.ledger.max-age-ms')")
	require.False(t, s.remembers())
	s.rows(expireAll + "; CALL verify_table('t'); ALTER TABLE t SET ('flightlake.ledger.v2' = '')")
	require.ErrorContains(t, s.fails(changeOf("1", "U", 4)), "from a newer flightlake")
}

func TestCopiesOfAWarehouseHaveTheLedger(t *testing.T) {
	s := withTombstone(t)
	backup, restored := t.TempDir(), engine.Config{Warehouse: t.TempDir()}
	_, err := engine.Backup(t.Context(), engine.Config{Warehouse: s.warehouse}, backup)
	require.NoError(t, err)
	_, err = engine.Restore(t.Context(), restored, backup)
	require.NoError(t, err)

	// A second warehouse registers the table where it is, and then moves.
	before, moved := filepath.Join(t.TempDir(), "before"), engine.Config{Warehouse: filepath.Join(t.TempDir(), "moved"), AllowPaths: []string{s.warehouse}}
	lake := laketest.Open(t, engine.Config{Warehouse: before, AllowPaths: moved.AllowPaths})
	sessionOf(t, lake).rows("CALL register_table('t', ?)", slices.Max(s.files(".metadata.json")))
	require.NoError(t, lake.Close())
	require.NoError(t, os.Rename(before, moved.Warehouse))
	_, err = engine.Relocate(t.Context(), moved)
	require.NoError(t, err)

	require.NoError(t, os.Remove(s.ledgerFiles()[0]))
	require.True(t, sessionOf(t, laketest.Open(t, restored)).remembers())
	require.True(t, sessionOf(t, laketest.Open(t, moved)).remembers())
}

func TestRacingBatchesLeaveTheHighestSequence(t *testing.T) {
	first, second := onTwoServers(t)
	first.rows("CREATE TABLE t (id INT PRIMARY KEY, v INT)")
	var writers sync.WaitGroup
	for i, s := range []session{first, second} {
		writers.Go(func() {
			for id := range 12 {
				_, err := s.Exec(t.Context(), changeOf(fmt.Sprint(id), []string{"U", "D"}[i], 5+i*(2*(id%2)-1)))
				assert.NoError(t, err)
			}
		})
	}
	writers.Wait()
	require.Equal(t, []string{"0", "2", "4", "6", "8", "10"}, first.rows("SELECT id FROM t ORDER BY id"))
}

func TestErasedValuesAreInNoLedger(t *testing.T) {
	const secret = "zz@example.org"
	s := newSession(t)
	apply := func(rows string) {
		s.rows("APPLY CHANGES AS SCD1 INTO t USING (FROM (VALUES " + rows + ") f(email, name, __change_type, lsn)) WITH (keys = ['email'], columns = ['name'], sequence_column = 'lsn', create = true)")
	}
	// The key is found by its row, and the entry of a key that stays is kept.
	apply("('" + secret + "', 'Zed', 'I', 1), ('stays', 'Zed', 'I', 1), ('gone', NULL, 'D', 9)")
	apply("('" + secret + "', NULL, 'D', 2), ('stays', 'Al', 'U', 5)")
	s.rows("ALTER TABLE t CREATE TAG audit")
	require.Contains(t, s.rows("CALL erase('t', 'name = ''Zed'' OR name IS NULL')")[0], "[audit]")
	s.rows("ALTER TABLE t DROP TAG audit; CALL erase('t', 'name = ''Zed''')")
	require.Empty(t, telling(t, secret, s.warehouse))
	apply("('gone', 'late', 'U', 4), ('stays', 'late', 'U', 4)")
	require.Equal(t, []string{"stays|Al"}, s.rows("FROM t"))

	// The table has never had a row with the key.
	apply("('" + secret + "', NULL, 'D', 3)")
	require.NotEmpty(t, telling(t, secret, s.warehouse))
	s.rows("CALL erase('t', 't.email ^@ ''zz''')")
	require.Empty(t, telling(t, secret, s.warehouse))

	// The value is only in an event that changed nothing.
	s.rows(`APPLY CHANGES AS SCD2 INTO dim USING (FROM (VALUES (1, 'a', NULL, DATE '2024-01-01'), (1, 'a', '` + secret + `', DATE '2024-01-02')) f(id, v, note, day))
		WITH (keys = ['id'], effective_column = 'day', tracked_columns = ['v'], create = true)`)
	require.NotEmpty(t, telling(t, secret, s.warehouse))
	s.rows("CALL erase('dim', 'note ^@ ''zz''')")
	require.Empty(t, telling(t, secret, s.warehouse))
	require.Equal(t, []string{"1|a"}, s.rows("SELECT id, v FROM dim"))

	// The value is in a column of the filter, and its key stays.
	s.rows(`CREATE TABLE owned (id INT PRIMARY KEY, owner VARCHAR, v INT);
		APPLY CHANGES AS SCD1 INTO owned WHERE owner <> '' USING (SELECT 1 AS id, '` + secret + `' AS owner, 1 AS v, 1 AS lsn) WITH (sequence_column = 'lsn');
		UPDATE owned SET owner = 'other', v = 2; CALL erase('owned', 'v = 1')`)
	require.Empty(t, telling(t, secret, s.warehouse))

	// The predicate picks one of a key's versions, by a column that entries lack.
	s.rows(`APPLY CHANGES AS SCD2 INTO dim USING (SELECT 2 AS id, if(i < 3, '` + secret + `', 'b') AS v, NULL AS note, make_date(2024, 1, i) AS day FROM range(1, 4) r(i))
		WITH (effective_column = 'day'); CALL erase('dim', 'effective_end IS NOT NULL')`)
	require.Empty(t, telling(t, secret, s.warehouse))
}

// dated returns the statement that applies one change of January 2024 to t. A value of NULL deletes.
func dated(as string, id int, value string, day int, options string) string {
	return fmt.Sprintf(`APPLY CHANGES AS %s INTO t USING (SELECT %d AS id, %s::VARCHAR AS v, if(v IS NULL, 'D', 'U') AS __change_type, make_date(2024, 1, %d) AS day)
		WITH (keys = ['id'], effective_column = 'day', create = true%s);`, as, id, value, day, options)
}

func TestTheLedgerDoesNotUndoOtherWrites(t *testing.T) {
	const versions = "SELECT v, day(effective_start) FROM t ORDER BY effective_start"
	for name, c := range map[string]struct {
		as, write, late string
		day             int
		want            []string
	}{
		"a repeat after an update":       {"SCD2", "UPDATE t SET v = 'fixed'", "'fixed'", 1, []string{"fixed|1"}},
		"a late change after an update":  {"SCD2", "UPDATE t SET v = 'fixed'", "'b'", 3, []string{"fixed|1", "b|3", "fixed|5"}},
		"a late delete after a delete":   {"SCD2", "DELETE FROM t WHERE id = 1", "NULL", 3, nil},
		"a log's repeat after an update": {"HISTORY", "UPDATE t SET v = 'fixed'", "'fixed'", 3, []string{"fixed|1"}},
		"a log's late change":            {"HISTORY", "UPDATE t SET v = 'fixed'", "'b'", 3, []string{"fixed|1", "b|3", "fixed|5"}},
		"a log's delete after a delete":  {"HISTORY", "DELETE FROM t WHERE id = 1", "NULL", 3, nil},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSession(t)
			s.rows(dated(c.as, 1, "'a'", 1, "") + dated(c.as, 1, "'a'", 5, "") + c.write + ";" + dated(c.as, 1, c.late, c.day, ""))
			require.ElementsMatch(t, c.want, s.rows(versions))
		})
	}

	s := newSession(t)
	s.rows(dated("SCD2", 1, "'a'", 1, "") + dated("SCD2", 1, "'a'", 5, "") + "DELETE FROM t WHERE id = 1")
	result, err := s.Exec(t.Context(), dated("SCD2", 1, "'a'", 5, ""))
	require.NoError(t, err)
	require.EqualValues(t, 1, result.RowsInserted)
}

func TestTheSurrogateKeyOfARemovedVersionIsNotUsedAgain(t *testing.T) {
	s := newSession(t)
	s.rows(dated("SCD2", 1, "'a'", 1, ", surrogate_column = 'sk'") + dated("SCD2", 2, "'b'", 2, "") + dated("SCD2", 2, "NULL", 2, ""))
	s.rows(dated("SCD2", 1, "NULL", 1, "") + dated("SCD2", 3, "'c'", 2, "") + dated("SCD2", 4, "'d'", 2, ""))
	require.Equal(t, []string{"3|3", "4|4"}, s.rows("SELECT id, sk FROM t ORDER BY id"))

	s.rows("CREATE OR REPLACE TABLE t AS FROM t LIMIT 0;" + dated("SCD2", 5, "'e'", 2, ", surrogate_column = 'sk'"))
	require.Equal(t, []string{"5|1"}, s.rows("SELECT id, sk FROM t"))
}

func TestTheLatestChangeOfADayWinsInPeriodsOfDates(t *testing.T) {
	for _, batches := range [][]string{{"8", "20"}, {"20", "8"}, {"20, 8"}, {"8", "20", "8"}} {
		s := newSession(t)
		s.rows("CREATE TABLE t (id INT, v INT, effective_start DATE, effective_end DATE)")
		for _, hours := range batches {
			s.rows("APPLY CHANGES AS SCD2 INTO t USING (SELECT 1 AS id, v, TIMESTAMP '2024-01-01' + to_hours(v) AS ts FROM unnest([" + hours +
				"]) u(v)) WITH (keys = ['id'], effective_column = 'ts')")
		}
		require.Equal(t, []string{"20"}, s.rows("SELECT v FROM t"), batches)
	}
}

func TestTheLedgerFollowsARenamedSequenceColumn(t *testing.T) {
	s := newSession(t)
	s.rows("CREATE TABLE t (id INT PRIMARY KEY, v INT, lsn INT);" + changeOf("1", "D", 9) + "; ALTER TABLE t RENAME COLUMN lsn TO seq")
	s.rows(strings.ReplaceAll(changeOf("2", "D", 9)+";"+changeOf("unnest([1, 2, 3])", "U", 4), "lsn", "seq"))
	require.Equal(t, []string{"3"}, s.rows("SELECT id FROM t"))
}

func TestAFullCompactionTakesDroppedColumnsOutOfTheLedger(t *testing.T) {
	const secret = "zz@example.org"
	for _, rows := range []string{"", "DELETE FROM t WHERE id = 1;"} {
		s := newSession(t)
		s.rows(dated("SCD2", 1, "'"+secret+"'", 1, "") + dated("SCD2", 1, "'"+secret+"'", 2, "") + dated("SCD2", 2, "NULL", 5, ""))
		s.rows(rows + "ALTER TABLE t DROP COLUMN v; CALL rewrite_data_files('t', strategy => 'all');" + expireAll)
		require.Empty(t, telling(t, secret, filepath.Dir(s.ledgerFiles()[0])))
		s.rows(dated("SCD2", 2, "'late'", 3, ", ignored_columns = ['v']"))
		require.Equal(t, []string{"5"}, s.rows("SELECT day(effective_end) FROM t WHERE id = 2"))
	}
}

func TestARefAtAnotherEnginesCommitKeepsItsLedger(t *testing.T) {
	s := withTombstone(t)
	s.rows(`APPLY CHANGES AS SCD1 INTO t USING (SELECT 3 AS id, 0 AS v) WITH (snapshot_properties = {"engine-n": 'next'})`)
	s.editMetadata(`"engine-n":"next","engine-name":"flightlake"`, `"engine-name":"other"`)
	s.rows("ALTER TABLE t CREATE TAG theirs;" + changeOf("5", "D", 9) + ";" + expireAll)
	s.rows(`CALL rollback_to_snapshot('t', (SELECT snapshot_id FROM "t$refs" WHERE name = 'theirs'))`)
	require.True(t, s.remembers())

	s.rows("ALTER TABLE t SET ('flightlake.ledger.max-age-ms' = '0');" + expireAll)
	require.Equal(t, []string{"1"}, s.rows(`SELECT count(*) FROM "t$snapshots"`))
}

func TestATupleCanBeTheSequence(t *testing.T) {
	s := newSession(t)
	for _, change := range []string{"'D', 2, 1", "'U', 1, 9", "'U', 2, 0"} {
		s.rows(`APPLY CHANGES AS SCD1 INTO t USING (SELECT 1 AS id, op AS __change_type, (day, line) AS position FROM (VALUES (` + change + `)) f(op, day, line))
			WITH (keys = ['id'], columns = ['id'], sequence_column = 'position', create = true)`)
	}
	require.Empty(t, s.rows("FROM t"))
}

func TestADroppedColumnCanBeRemovedForGood(t *testing.T) {
	const secret = "zz-secret"
	s := newSession(t)
	s.rows(`CREATE TABLE t WITH ('write.avro.compression-codec' = 'uncompressed') AS SELECT 1 AS id, '` + secret + `' AS note; ALTER TABLE t DROP note;
		CALL rewrite_data_files('t', strategy => 'all'); CALL rewrite_manifests('t'); CALL expire_snapshots('t', older_than => now())`)
	require.Empty(t, telling(t, secret, s.warehouse))
}
