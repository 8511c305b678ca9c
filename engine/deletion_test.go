package engine_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/internal/laketest"
	"github.com/flightlake/flightlake/internal/service/warehouse"
)

func gone(path string) func() bool {
	return func() bool {
		_, err := os.Stat(path)
		return os.IsNotExist(err)
	}
}

func TestAReaderHoldsNoTableThatItMayNotRead(t *testing.T) {
	lake := laketest.Open(t, engine.Config{})
	s := sessionOf(t, lake)
	purged, expired := s.insert("CREATE TABLE p AS SELECT 1"), s.insert("CREATE TABLE t AS SELECT 1")
	s.rows("CREATE SCHEMA other; CREATE TABLE other.o AS SELECT 1")
	reader := session{lake.Connect(engine.User{Name: "ann", Role: engine.Reader, Schemas: map[string]engine.Role{"other": engine.Reader}}, engine.Client{}), t, s.warehouse}
	reader.rows("BEGIN; FROM other.o")
	require.Regexp(t, `^1\|0\|3\|\d+\|0$`, s.rows("DROP TABLE p PURGE; TRUNCATE t; " + expireAll)[0])
	require.NoFileExists(t, purged)
	require.NoFileExists(t, expired)
}

func TestATransactionPutsOffADeletionOnlyForATime(t *testing.T) {
	for _, deletion := range []string{"TRUNCATE t; " + expireAll, "DROP TABLE t PURGE"} {
		for _, first := range []string{"SELECT sum(n) FROM t", "SELECT 1"} {
			lake := laketest.Open(t, engine.Config{SnapshotTimeout: time.Millisecond})
			s, reader := sessionOf(t, lake), sessionOf(t, lake)
			file := s.insert("CREATE TABLE t AS SELECT 1 AS n")
			s.rows("CREATE TABLE other AS SELECT 2 AS n")
			reader.rows("BEGIN; " + first)
			s.rows(deletion)
			require.Eventually(t, gone(file), time.Minute, brief)
			err := reader.fails("SELECT sum(n) FROM t")
			require.ErrorContains(t, err, "snapshot too old")
			require.ErrorIs(t, err, engine.ErrConflict)
			require.Equal(t, []string{"2"}, reader.rows("FROM other"))
		}
	}
}

func TestCountsOfDeletedFilesAreTrue(t *testing.T) {
	lake := laketest.Open(t, engine.Config{})
	s, reader := sessionOf(t, lake), sessionOf(t, lake)
	file := s.insert("CREATE TABLE t AS SELECT 1 AS n")
	reader.rows("BEGIN; FROM t")
	require.Equal(t, []string{"1|0|0|0|3"}, s.rows("TRUNCATE t; "+expireAll))
	require.Equal(t, []string{"0|0|[]|0"}, s.rows("CALL remove_orphan_files('t', older_than => now())"), "they are counted once")
	require.Equal(t, []string{"main.t|readers|3"}, s.rows("SELECT table_name, waits_for, files FROM sys.deletions"))
	require.Equal(t, []string{"1"}, reader.rows("FROM t"))
	reader.rows("COMMIT")
	require.NoFileExists(t, file)
	require.Empty(t, s.rows("FROM sys.deletions"))

	require.Regexp(t, `^1\|0\|0\|0\|\d$`, s.rows("INSERT INTO t VALUES (2); BEGIN; " + expireAll)[0], "nothing goes before the commit")
}

func TestDeletedBytesAreThoseThatLeaveTheDisk(t *testing.T) {
	s := newSession(t)
	s.rows("CREATE TABLE t (n INT); INSERT INTO t VALUES (1); INSERT INTO t VALUES (2); TRUNCATE t")
	stored := func() (bytes int64) {
		for _, path := range append(s.files(".avro"), s.files(".parquet")...) {
			info, err := os.Stat(path)
			require.NoError(t, err)
			bytes += info.Size()
		}
		return bytes
	}
	before, report := stored(), s.rows(expireAll)
	require.Equal(t, []string{fmt.Sprintf("2|0|6|%d|0", before-stored())}, report)
}

func TestATransactionKeepsTheVersionThatItWouldLoad(t *testing.T) {
	lake := laketest.Open(t, engine.Config{SnapshotTimeout: time.Nanosecond})
	s, reader := sessionOf(t, lake), sessionOf(t, lake)
	s.rows("CREATE TABLE t WITH ('write.metadata.previous-versions-max' = '1') AS SELECT 0 AS n")
	reader.rows("BEGIN; SELECT 1")
	s.insertEach(1, 6)
	require.Len(t, s.files(".metadata.json"), 3)
	require.Equal(t, []string{"0"}, reader.rows("FROM t"))
	reader.rows("COMMIT")
	require.Len(t, s.files(".metadata.json"), 2)

	late := sessionOf(t, laketest.Open(t, engine.Config{Warehouse: s.warehouse}))
	late.rows("BEGIN; SELECT 1")
	s.insertEach(9, 12)
	require.ErrorContains(t, late.fails("FROM t"), "snapshot too old", "another process does not know of the transaction")
}

func TestPurgeTakesTheFilesThatWereCommittedMeanwhile(t *testing.T) {
	lake := laketest.Open(t, engine.Config{})
	s := sessionOf(t, lake)
	s.rows("CREATE TABLE t AS SELECT 1 AS n; BEGIN; DROP TABLE t PURGE")
	sessionOf(t, lake).rows("INSERT INTO t VALUES (2)")
	s.rows("COMMIT")
	require.Empty(t, s.files(""))
}

func TestALaterProcessFinishesDeletionsButNotThoseOfATableThatCameBack(t *testing.T) {
	lake := laketest.Open(t, engine.Config{})
	s := sessionOf(t, lake)
	purged, expired, revived := s.insert("CREATE TABLE p AS SELECT 1"), s.insert("CREATE TABLE t AS SELECT 1"), s.insert("CREATE TABLE r AS SELECT 7")
	other := laketest.Open(t, engine.Config{Warehouse: s.warehouse})
	release := warehouse.Protect(s.warehouse)
	s.rows("DROP TABLE p PURGE; DROP TABLE r PURGE; TRUNCATE t; " + expireAll)
	sessionOf(t, other).rows("CALL register_table('r', ?)", filepath.Dir(filepath.Dir(revived)))
	require.NoError(t, lake.Close())
	require.NoError(t, other.Close())
	release()
	require.FileExists(t, purged)

	copied := t.TempDir()
	require.NoError(t, os.CopyFS(copied, os.DirFS(s.warehouse)))
	_, err := engine.Relocate(t.Context(), engine.Config{Warehouse: copied})
	require.NoError(t, err)
	require.NoError(t, laketest.Open(t, engine.Config{Warehouse: copied}).Close())
	require.FileExists(t, purged, "a copy must not act on the original")

	require.NoError(t, laketest.Open(t, engine.Config{Warehouse: s.warehouse}).Close())
	require.NoDirExists(t, filepath.Dir(filepath.Dir(purged)))
	require.NoFileExists(t, expired)
	require.Empty(t, laketest.Files(t, filepath.Join(s.warehouse, ".deletions"), ""))
	require.Equal(t, []string{"7"}, sessionOf(t, laketest.Open(t, engine.Config{Warehouse: s.warehouse})).rows("FROM r"))
}
