package engine_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/internal/laketest"
)

// Under these, DELETE writes delete files or UPDATE does, and the other one rewrites.
const (
	deletesMark = "'write.delete.mode' = 'merge-on-read'"
	updatesMark = "'write.update.mode' = 'merge-on-read'"
	version3    = "'format-version' = '3'"
	rewrites    = "'write.delete.mode' = 'copy-on-write'"
)

// In each race the second writer plans and writes its files, the first commits, and then the second.
func TestRaces(t *testing.T) {
	const (
		insertOnlyMerge = "MERGE INTO t USING (SELECT 5 AS id, %d AS v) s USING (id) WHEN NOT MATCHED THEN INSERT *"
		compaction      = "CALL rewrite_data_files('t', strategy => 'all')"
		snapshot        = "SET isolation_level = 'snapshot'; "
	)
	lake := laketest.Open(t, engine.Config{})
	for _, race := range []struct {
		name, properties, first, second string
		accepted                        bool
		rows                            string
	}{
		{"two appends", rewrites, "INSERT INTO t VALUES (3, 0)", "INSERT INTO t VALUES (4, 0)", true, "1|0 2|0 3|0 4|0"},
		{"an unrelated append, a rewrite", rewrites, "INSERT INTO t VALUES (3, 0)", "UPDATE t SET v = 1 WHERE id = 1", true, "1|1 2|0 3|0"},
		{"a matching append, a rewrite", rewrites, "INSERT INTO t VALUES (1, 7)", "UPDATE t SET v = 1 WHERE id = 1", false, "1|0 1|7 2|0"},
		{"the same under snapshot isolation", rewrites, "INSERT INTO t VALUES (1, 7)", snapshot + "UPDATE t SET v = 1 WHERE id = 1", true, "1|1 1|7 2|0"},
		{"the same by property", "'write.update.isolation-level' = 'snapshot'", "INSERT INTO t VALUES (1, 7)", "UPDATE t SET v = 1 WHERE id = 1", true, "1|1 1|7 2|0"},
		{"the session over the property", "'write.update.isolation-level' = 'snapshot'", "INSERT INTO t VALUES (1, 7)",
			"SET isolation_level = 'serializable'; UPDATE t SET v = 1 WHERE id = 1", false, "1|0 1|7 2|0"},
		{"the same by option", rewrites, "INSERT INTO t VALUES (1, 7)",
			"APPLY CHANGES AS SCD1 INTO t USING (SELECT 1 AS id, 1 AS v) WITH (keys = ['id'], isolation_level = 'snapshot')", true, "1|1 1|7 2|0"},
		{"two rewrites of one file", rewrites, "UPDATE t SET v = 1 WHERE id = 1", snapshot + "UPDATE t SET v = 2 WHERE id = 2", false, "1|1 2|0"},
		{"a position delete, a rewrite", deletesMark, "DELETE FROM t WHERE id = 1", snapshot + "UPDATE t SET v = 2 WHERE id = 2", false, "2|0"},
		{"a vector, a rewrite", deletesMark + ", " + version3, "DELETE FROM t WHERE id = 1", snapshot + "UPDATE t SET v = 2 WHERE id = 2", false, "2|0"},
		{"two marking updates of one row", updatesMark, "UPDATE t SET v = 1 WHERE id = 1", snapshot + "UPDATE t SET v = 2 WHERE id = 1", false, "1|1 2|0"},
		{"two vectors for one file", deletesMark + ", " + version3, "DELETE FROM t WHERE id = 1", snapshot + "DELETE FROM t WHERE id = 2", false, "2|0"},
		{"a rewrite, a position delete", deletesMark, "UPDATE t SET v = 1 WHERE id = 1", snapshot + "DELETE FROM t WHERE id = 2", false, "1|1 2|0"},
		{"a matching append, a marking update", updatesMark, "INSERT INTO t VALUES (1, 7)", "UPDATE t SET v = 1 WHERE id = 1", false, "1|0 1|7 2|0"},
		{"two merges that insert one key", rewrites, fmt.Sprintf(insertOnlyMerge, 1), fmt.Sprintf(insertOnlyMerge, 2), false, "1|0 2|0 5|1"},
		{"a delete, a replacement made from the table", rewrites, "DELETE FROM t WHERE id = 1", snapshot + "CREATE OR REPLACE TABLE t AS FROM t", false, "2|0"},
		{"a position delete, a compaction", deletesMark, "DELETE FROM t WHERE id = 1", compaction, false, "2|0"},
		{"an append, a compaction", rewrites, "INSERT INTO t VALUES (3, 0)", compaction, true, "1|0 2|0 3|0"},
		{"a compaction, a position delete", deletesMark, compaction, snapshot + "DELETE FROM t WHERE id = 1", true, "2|0"},
		{"a compaction, a merge that only inserts", rewrites, compaction, fmt.Sprintf(insertOnlyMerge, 1), true, "1|0 2|0 5|1"},
		{"a dropped column, an append", rewrites, "ALTER TABLE t DROP COLUMN v", "INSERT INTO t VALUES (3, 0)", true, "1 2 3"},
		{"a new column, a rewrite", rewrites, "ALTER TABLE t ADD COLUMN w INT", "UPDATE t SET v = 1", false, "1|0|NULL 2|0|NULL"},
		{"two new columns", rewrites, "ALTER TABLE t ADD COLUMN w INT", "ALTER TABLE t ADD COLUMN x INT", false, "1|0|NULL 2|0|NULL"},
		{"a replacement, an append", rewrites, "CREATE OR REPLACE TABLE t AS SELECT 'new' AS w", "INSERT INTO t VALUES (3, 0)", false, "new"},
		{"an append, a rename", rewrites, "INSERT INTO t VALUES (3, 0)", "ALTER TABLE t RENAME TO u", false, "1|0 2|0 3|0"},
		{"a write to a branch, a write to main", rewrites, `ALTER TABLE t CREATE BRANCH b; DELETE FROM "t$branch_b"`, "UPDATE t SET v = 1", true, "1|1 2|1"},
		{"an append, a truncation", rewrites, "INSERT INTO t VALUES (3, 0)", "TRUNCATE t", false, "1|0 2|0 3|0"},
		{"a matching append, a delete of a whole file", rewrites, "INSERT INTO t VALUES (0, 0)", "DELETE FROM t WHERE id < 3", false, "0|0 1|0 2|0"},
	} {
		t.Run(race.name, func(t *testing.T) {
			first, second := sessionOf(t, lake), sessionOf(t, lake)
			first.rows("DROP TABLE IF EXISTS t PURGE; CREATE TABLE t (id INT, v INT) WITH (" + race.properties + ") AS VALUES (1, 0), (2, 0)")
			second.rows("BEGIN; " + race.second)
			first.rows(race.first)
			err := second.Commit(t.Context())
			if race.accepted {
				require.NoError(t, err)
			} else {
				require.ErrorIs(t, err, engine.ErrConflict)
			}
			require.Equal(t, race.rows, strings.Join(second.rows("FROM t ORDER BY ALL"), " "))
		})
	}
}

func TestAConflictInOneTableUndoesAll(t *testing.T) {
	lake := laketest.Open(t, engine.Config{})
	first, second := sessionOf(t, lake), sessionOf(t, lake)
	first.rows("CREATE TABLE a AS SELECT 0 AS n; CREATE TABLE b AS SELECT 0 AS n")
	second.rows("BEGIN; UPDATE a SET n = 1; UPDATE b SET n = 1")
	first.rows("UPDATE b SET n = 2")
	require.ErrorIs(t, second.Commit(t.Context()), engine.ErrConflict)
	require.Equal(t, []string{"0|2"}, second.rows("FROM a, b"))
	require.Len(t, laketest.Files(t, lake.Warehouse(), ".parquet"), 3)
}

func TestAutocommitLosesNoIncrement(t *testing.T) {
	const clients, rounds = 8, 10
	for _, properties := range []string{rewrites, updatesMark, updatesMark + ", " + version3} {
		// Two engines share no locks, as two processes would not.
		lakes := []*engine.Engine{laketest.Open(t, engine.Config{})}
		lakes = append(lakes, laketest.Open(t, engine.Config{Warehouse: lakes[0].Warehouse()}))
		s := sessionOf(t, lakes[0])
		s.rows("CREATE TABLE t (id INT, n INT) WITH (" + properties + ") AS VALUES (1, 0), (2, 0)")
		var workers sync.WaitGroup
		for client := range clients {
			workers.Go(func() {
				own := lakes[client%2].NewSession()
				for range rounds {
					_, err := own.Exec(t.Context(), "UPDATE t SET n = n + 1 WHERE id = 1")
					assert.NoError(t, err)
				}
			})
		}
		workers.Wait()
		require.Equal(t, []string{fmt.Sprint("1|", clients*rounds), "2|0"}, s.rows("FROM t ORDER BY id"), properties)
	}
}
