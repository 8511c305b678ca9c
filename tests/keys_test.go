package tests

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"pgregory.net/rapid"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/flightsrv"
	"github.com/flightlake/flightlake/internal/laketest"
)

// A statement must fail on the lake exactly if it fails on DuckDB's own table with the same key, and leave the same rows.
func TestKeysAgreeWithDuckDB(t *testing.T) {
	t.Parallel()
	p := newPair(t, laketest.Dial(t, laketest.Start(t, engine.Config{}, flightsrv.Config{}).Address))
	refused := 0
	rapid.Check(t, func(t *rapid.T) {
		create := "CREATE OR REPLACE TABLE t (a INT, b VARCHAR, v INT, PRIMARY KEY (" + pick(t, "key", "a", "b", "b, a") + "))"
		p.run(t, mirrored{lake: "DROP TABLE IF EXISTS t PURGE"}, mirrored{oracle: create, lake: create + pick(t, "layout", "", " PARTITIONED BY (v)", " SORTED BY (b)") +
			" WITH (" + pick(t, "mode", configurations...).properties + ", 'flightlake.large-file-size-bytes' = '1')"})
		number := func() int { return rapid.IntRange(0, 9).Draw(t, "number") }
		for range 8 {
			var rows []string
			for range rapid.IntRange(1, 3).Draw(t, "rows") {
				rows = append(rows, fmt.Sprintf("(%d, 'longer than a truncated bound %d', %d)", number(), number(), number()%3))
			}
			values := "VALUES " + strings.Join(rows, ", ")
			statement := pick(t, "statement", "INSERT INTO t "+values, "INSERT OR IGNORE INTO t "+values, "INSERT OR IGNORE INTO t "+values, "INSERT OR REPLACE INTO t "+values,
				"INSERT INTO t "+values+" ON CONFLICT DO UPDATE SET v = v + excluded.v WHERE excluded.v > 0",
				fmt.Sprintf("UPDATE t SET a = %d, b = b[:-2] || %d WHERE v = %d", number(), number(), number()%3), fmt.Sprintf("DELETE FROM t WHERE a = %d", number()))
			if oneIn(t, "indexed", 4) {
				p.onLake(t, "CALL warm_table('t')")
			}
			_, want := p.oracle.ExecContext(t.Context(), statement)
			if _, err := laketest.Lines(p.lake.Query(t.Context(), statement)); want == nil {
				require.NoError(t, err, statement)
			} else {
				require.ErrorContains(t, err, "duplicate key", statement)
				refused++
			}
			p.agree(t, "FROM t")
		}
	})
	require.Positive(t, refused)
}

// Two servers share the table, so that the writers meet both in groups and at the catalog.
func TestOnlyOneOfManyWritersGetsEachKey(t *testing.T) {
	t.Parallel()
	const writers, keys = 6, 15
	l := newCrowdedLake(t, "CREATE TABLE t (id VARCHAR PRIMARY KEY, writer INT); CREATE TABLE counts (id INT PRIMARY KEY, n INT)")
	servers := []*engine.Engine{l.engine, l.faulty}
	var inserted atomic.Int64
	var all errgroup.Group
	for writer := range writers {
		session := servers[writer%2].NewSession()
		all.Go(func() error {
			defer session.Close()
			for key := range keys {
				result, err := session.Exec(t.Context(), "INSERT INTO t VALUES (md5(?), ?)", fmt.Sprint(key), writer)
				if inserted.Add(result.RowsInserted); err != nil && !errors.Is(err, engine.ErrAlreadyExists) {
					return err
				}
				if _, err := session.Exec(t.Context(), "INSERT INTO t VALUES (?, ?)", fmt.Sprint(key, " of ", writer), -1); err != nil {
					return fmt.Errorf("a key that nobody else has: %w", err)
				}
				if key%5 == 0 {
					if _, err := session.Exec(t.Context(), "INSERT INTO counts VALUES (?, 1) ON CONFLICT DO UPDATE SET n = n + 1", key); err != nil {
						return err
					}
				}
			}
			return nil
		})
	}
	require.NoError(t, all.Wait())
	require.EqualValues(t, keys, inserted.Load())
	require.Equal(t, []string{fmt.Sprintf("%d|%[1]d", keys+keys*writers)}, l.rows(l.b, "SELECT count(*), count(DISTINCT id) FROM t"))
	require.Equal(t, []string{"0|6", "5|6", "10|6"}, l.rows(l.b, "FROM counts ORDER BY id"))
}

func TestADuplicateKeyFailsOnlyItsOwnAppend(t *testing.T) {
	t.Parallel()
	l, ctx := newCrowdedLake(t, "CREATE TABLE t (id INT PRIMARY KEY)"), t.Context()
	streamed := func(s *engine.Session) (engine.Result, error) { return s.Exec(ctx, "INSERT INTO t VALUES (?)", 2) }
	_, errs := l.meet(func() {}, inSQL(ctx, "INSERT INTO t VALUES (1)"), streamed, inSQL(ctx, "INSERT INTO t VALUES (1)"), inSQL(ctx, "INSERT INTO t VALUES (3)"))
	require.ErrorContains(t, errs[2], "duplicate key (id) = (1) in table main.t")
	require.NoError(t, errors.Join(errs[0], errs[1], errs[3]))
	require.Equal(t, []string{"1", "2", "3"}, l.rows(l.b, "FROM t ORDER BY id"))
}

func TestRowsOfParametersUpsertInTurn(t *testing.T) {
	t.Parallel()
	session := laketest.Open(t, engine.Config{}).NewSession()
	defer session.Close()
	_, err := session.Exec(t.Context(), "CREATE TABLE t (id INT PRIMARY KEY, trail VARCHAR)")
	require.NoError(t, err)
	parameters := laketest.Stream(t, laketest.Schema("1", arrow.PrimitiveTypes.Int64, "2", arrow.BinaryTypes.String),
		`[{"1": 1, "2": "a"}, {"1": 2, "2": "x"}, {"1": 1, "2": "b"}]`, `[{"1": 1, "2": "c"}]`)
	returned, err := laketest.Lines(session.Query(t.Context(), "INSERT INTO t VALUES (?, ?) ON CONFLICT DO UPDATE SET trail = trail || excluded.trail RETURNING trail", parameters))
	require.NoError(t, err)
	require.ElementsMatch(t, []string{"a", "x", "ab", "abc"}, returned)
}

func TestReturningGivesMoreThanATicketHolds(t *testing.T) {
	t.Parallel()
	client := laketest.Dial(t, laketest.Start(t, engine.Config{}, flightsrv.Config{}).Address)
	client.Rows("CREATE TABLE t (id BIGINT, v VARCHAR)")
	returned := client.Rows("INSERT INTO t SELECT range, repeat('x', 1000) FROM range(6000) RETURNING id, v")
	require.Len(t, returned, 6000)
	require.True(t, strings.HasPrefix(returned[5999], "5999|x"))
	require.ErrorContains(t, client.Err("UPDATE t SET id = -1 RETURNING repeat(v, 25)"), "more than 128 MiB")
	require.Equal(t, []string{"0"}, client.Rows("SELECT min(id) FROM t"))
}

func TestExplainOfAWriteChangesNothing(t *testing.T) {
	t.Parallel()
	client := laketest.Dial(t, laketest.Start(t, engine.Config{}, flightsrv.Config{}).Address)
	client.Rows("CREATE TABLE t (PRIMARY KEY (id)) PARTITIONED BY (p) AS SELECT range AS id, range % 4 AS p FROM range(100)")
	for statement, want := range map[string]string{
		"UPDATE t SET id = id + 100 WHERE p = 1":                "files searched for rows to change: 1,",
		"DELETE FROM t WHERE p < 2":                             "files dropped unread: 2,",
		"WITH n AS (SELECT 200, 1) INSERT INTO t FROM n":        "new_rows|",
		"INSERT OR REPLACE INTO t VALUES (1, 9)":                "primary key: id",
		"APPLY CHANGES AS SCD1 INTO t USING (SELECT 1 id, 9 p)": "changed_rows|",
		"CREATE TABLE u AS FROM t":                              "table: main.u",
	} {
		require.Contains(t, strings.Join(client.Rows("EXPLAIN "+statement), "\n"), want, statement)
	}
	require.Equal(t, []string{"1|1"}, client.Rows(`SELECT count(*), (SELECT count(*) FROM information_schema.tables) FROM "t$snapshots"`))
	require.ErrorContains(t, client.Err("EXPLAIN ANALYZE DELETE FROM t"), "EXPLAIN ANALYZE of a write is not supported")
}
