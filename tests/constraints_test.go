package tests

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"pgregory.net/rapid"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/flightsrv"
	"github.com/flightlake/flightlake/internal/laketest"
	"github.com/flightlake/flightlake/scd"
)

// A statement must fail on the lake exactly if it fails on DuckDB's own table with the same rules, and leave the same rows.
func TestConstraintsAgreeWithDuckDB(t *testing.T) {
	t.Parallel()
	p := newPair(t, laketest.Dial(t, laketest.Start(t, engine.Config{}, flightsrv.Config{}).Address))
	refused := 0
	rapid.Check(t, func(t *rapid.T) {
		create := "CREATE OR REPLACE TABLE t (s STRUCT(x INT), a INT DEFAULT " + pick(t, "default", "2", "length('abc')", "NULL") +
			", b INT DEFAULT 1 + 3, e ENUM('0', '1', '2', '3') DEFAULT '1', j JSON, CHECK (" +
			pick(t, "check", "a <= b", "a > 0", "s.x <> b", "coalesce(a, b) IS NOT NULL") + "))"
		p.run(t, mirrored{lake: "DROP TABLE IF EXISTS t PURGE"}, mirrored{oracle: create, lake: create +
			" WITH (" + pick(t, "mode", configurations...).properties + ", 'flightlake.large-file-size-bytes' = '1')"})
		value := func() string { return pick(t, "value", "0", "1", "2", "3", "4", "NULL") }
		orDefault := func() string { return pick(t, "given", value(), value(), "DEFAULT") }
		for range 10 {
			statement := pick(t, "statement",
				fmt.Sprintf("INSERT INTO t (a, b) VALUES (%s, %s), (%s, %s)", orDefault(), orDefault(), orDefault(), orDefault()),
				fmt.Sprintf("INSERT INTO t (s, e) SELECT {x: %s}, %s::VARCHAR", value(), value()),
				fmt.Sprintf("INSERT INTO t (j) VALUES (%s)", pick(t, "json", `'{"k": 1}'`, `'{k'`, `'1'`, `{k: [1, 2]}`, `'text'`, `1.5`, `true`)),
				fmt.Sprintf("UPDATE t SET %s = %s", pick(t, "column", "a", "b"), orDefault()),
				fmt.Sprintf("UPDATE t SET b = b - 1, e = %s::VARCHAR || left(e::VARCHAR, 0) WHERE a = %s", value(), value()),
				fmt.Sprintf("MERGE INTO t USING (SELECT %s::INT AS n) u ON b = n WHEN MATCHED THEN UPDATE SET a = %s "+
					"WHEN NOT MATCHED THEN INSERT (b) VALUES (n)", value(), orDefault()),
				"DELETE FROM t WHERE a IS NULL",
				"ALTER TABLE t ALTER a "+pick(t, "action", "SET NOT NULL", "DROP NOT NULL", "DROP DEFAULT", "SET DEFAULT abs("+value()+")"))
			_, want := p.oracle.ExecContext(t.Context(), statement)
			if _, err := laketest.Lines(p.lake.Query(t.Context(), statement)); want == nil {
				require.NoError(t, err, statement)
			} else {
				require.ErrorContains(t, err, "InvalidArgument", "%s: DuckDB says %v", statement, want)
				refused++
			}
			p.agree(t, "SELECT s, a, b, e::VARCHAR, j::VARCHAR FROM t")
		}
	})
	require.Positive(t, refused)
}

// Each rule fits the first row of this table, and each write breaks it.
const ruledTable = "CREATE OR REPLACE TABLE t (id INT, v VARCHAR); INSERT INTO t VALUES (1, '1')"

var rulesAndBreaches = []struct{ rule, write, refusal string }{
	{"ADD PRIMARY KEY (id)", "INSERT INTO t VALUES (1, '2')", "duplicate key (id) = (1)"},
	{"ADD CHECK (id < 5)", "INSERT INTO t VALUES (7, '2')", "fails for (id) = (7)"},
	{"ADD CHECK (id < 5)", "UPDATE t SET id = 7", "fails for (id) = (7)"},
	{"ALTER v SET NOT NULL", "INSERT INTO t VALUES (2, NULL)", "a row has NULL in it"},
	{"ALTER v TYPE JSON", "INSERT INTO t VALUES (2, '{')", "does not fit JSON"},
	{"ALTER v TYPE ENUM('1')", "INSERT INTO t VALUES (2, '2')", "does not fit ENUM('1')"},
}

func TestOfARuleAndAWriteThatOverlapTheSecondConflicts(t *testing.T) {
	t.Parallel()
	l := newFaultyLake(t)
	for _, c := range rulesAndBreaches {
		alter := "ALTER TABLE t " + c.rule
		for _, order := range [][2]string{{alter, c.write}, {c.write, alter}} {
			l.rows(l.b, ruledTable)
			slow := l.faulty.NewSession()
			l.rows(slow, "BEGIN; "+order[0])
			l.rows(l.b, order[1])
			require.ErrorIs(t, l.err(slow, "COMMIT"), engine.ErrConflict, order)
			require.ErrorContains(t, l.err(slow, order[0]), c.refusal)
			require.NoError(t, slow.Close())
		}
	}
}

func TestAStatementRunsAgainUnderARuleThatCameMeanwhile(t *testing.T) {
	t.Parallel()
	l := newCrowdedLake(t, ruledTable)
	for _, c := range rulesAndBreaches {
		l.rows(l.b, ruledTable)
		_, errs := l.meet(func() { l.rows(l.b, "ALTER TABLE t "+c.rule) }, inSQL(t.Context(), c.write))
		require.ErrorContains(t, errs[0], c.refusal)
		require.Equal(t, []string{"1|1"}, l.rows(l.b, "FROM t"))
	}
}

func TestAColumnThatIsFilledMissesNoRowOfAnotherWriter(t *testing.T) {
	t.Parallel()
	l := newCrowdedLake(t, ruledTable)
	const add, insert = "ALTER TABLE t ADD %s INT DEFAULT length('abc')", "INSERT INTO t (id) VALUES (2)"
	for _, order := range [][2]string{{fmt.Sprintf(add, "x"), insert}, {insert, fmt.Sprintf(add, "y")}} {
		_, errs := l.meet(func() { l.rows(l.b, order[1]) }, inSQL(t.Context(), order[0]))
		require.NoError(t, errs[0])
	}
	require.Equal(t, []string{"3|3|3"}, l.rows(l.b, "SELECT count(*), count(x), count(y) FROM t"))
}

func TestARowThatBreaksACheckFailsOnlyItsOwnAppend(t *testing.T) {
	t.Parallel()
	l, ctx := newCrowdedLake(t, "CREATE TABLE t (id INT CHECK (id > 0))"), t.Context()
	_, errs := l.meet(func() {}, inSQL(ctx, "INSERT INTO t VALUES (1)"), inSQL(ctx, "INSERT INTO t VALUES (2)"),
		inSQL(ctx, "INSERT INTO t VALUES (0)"), inSQL(ctx, "INSERT INTO t VALUES (3)"))
	require.ErrorContains(t, errs[2], "fails for (id) = (0)")
	require.Equal(t, []error{nil, nil, errs[2], nil}, errs)
	require.Equal(t, []string{"1", "2", "3"}, l.rows(l.b, "FROM t ORDER BY id"))
}

func TestWritersOnTwoServersNeverShareANumber(t *testing.T) {
	t.Parallel()
	const writers, rounds = 4, 6
	l := newCrowdedLake(t, "CREATE TABLE t (id INT GENERATED ALWAYS AS IDENTITY, writer BIGINT)")
	var all errgroup.Group
	for writer := range writers {
		session := []*engine.Engine{l.engine, l.faulty}[writer%2].NewSession()
		all.Go(func() error {
			defer session.Close()
			for range rounds {
				if _, err := session.Exec(t.Context(), "INSERT INTO t (writer) VALUES (?)", writer); err != nil {
					return err
				}
				rows := laketest.Stream(t, laketest.Schema("writer", arrow.PrimitiveTypes.Int64), `[{"writer": -1}]`, `[{"writer": -2}]`)
				if _, err := session.Ingest(t.Context(), engine.Ingest{Table: "t"}, rows); err != nil {
					return err
				}
			}
			return nil
		})
	}
	require.NoError(t, all.Wait())
	require.Equal(t, []string{fmt.Sprintf("%d|%[1]d|%[1]d", 3*writers*rounds)}, l.rows(l.b, "SELECT count(*), count(DISTINCT id), max(id) FROM t"))
}

func TestStreamsGetDefaultsAndMeetTheRules(t *testing.T) {
	t.Parallel()
	l, ctx := newFaultyLake(t), t.Context()
	merging := scd.Options{Apply: scd.Changes, As: scd.SCD1, Keys: []string{"k"}, Columns: []string{"j"}}
	ingest := func(how engine.Ingest) func(rows string) error {
		return func(rows string) error {
			how.Table = "t"
			_, err := l.b.Ingest(ctx, how, laketest.Stream(t, laketest.Schema("k", arrow.PrimitiveTypes.Int64, "j", arrow.BinaryTypes.String), rows))
			return err
		}
	}
	asParameters := func(rows string) error {
		rows = strings.NewReplacer(`"k"`, `"1"`, `"j"`, `"2"`).Replace(rows)
		parameters := laketest.Stream(t, laketest.Schema("1", arrow.PrimitiveTypes.Int64, "2", arrow.BinaryTypes.String), rows)
		_, err := l.b.Exec(ctx, "INSERT INTO t (n, k, j) VALUES (DEFAULT, ?, ?)", parameters)
		return err
	}
	for way, write := range map[string]func(string) error{
		"append": ingest(engine.Ingest{}), "merge": ingest(engine.Ingest{Options: merging}), "parameters": asParameters,
	} {
		l.rows(l.b, "CREATE OR REPLACE TABLE t (n INT GENERATED ALWAYS AS IDENTITY, k INT CHECK (k > 0), j JSON, u UUID DEFAULT uuid())")
		require.ErrorContains(t, write(`[{"k": 1, "j": "1"}, {"k": 0, "j": "1"}]`), "fails for (k) = (0)", way)
		require.ErrorContains(t, write(`[{"k": 1, "j": "1"}, {"k": 2, "j": "{"}]`), "does not fit JSON", way)
		require.NoError(t, write(`[{"k": 1, "j": "1"}, {"k": 2, "j": "[]"}]`), way)
		require.Equal(t, []string{"1|2|2"}, l.rows(l.b, "SELECT min(n), max(n), count(DISTINCT u) FROM t"), way)
	}
}

func TestReturningShowsTheDefaultsThatWereStored(t *testing.T) {
	t.Parallel()
	l := newFaultyLake(t)
	l.rows(l.b, `CREATE TABLE t (k INT PRIMARY KEY, id INT GENERATED ALWAYS AS IDENTITY, u UUID DEFAULT uuid(),
		r DOUBLE DEFAULT random() CHECK (r >= 0), j JSON DEFAULT {r: random()}) PARTITIONED BY (bucket(2, k))`)
	for i, write := range []string{
		"INSERT INTO t (k) VALUES (0)",
		"INSERT INTO t (k, id, u) VALUES (1, DEFAULT, DEFAULT), (2, DEFAULT, uuid())",
		"INSERT INTO t (k) FROM range(3, 5000)",
		"INSERT INTO t (k) REPLACE USING (k) FROM range(3)",
		"INSERT INTO t (k) FROM range(4998, 5002) ON CONFLICT DO UPDATE SET u = excluded.u, r = DEFAULT",
		"UPDATE t SET id = DEFAULT, u = DEFAULT, j = DEFAULT",
		"MERGE INTO t USING range(5000, 5004) ON k = range WHEN MATCHED THEN UPDATE SET r = DEFAULT WHEN NOT MATCHED THEN INSERT (k) VALUES (range)",
	} {
		l.rows(l.b, fmt.Sprint("CREATE TEMP TABLE before", i, " AS FROM t"))
		returned := l.rows(l.b, write+" RETURNING *")
		require.NotEmpty(t, returned, write)
		stored := l.rows(l.b, fmt.Sprint("FROM t EXCEPT FROM before", i))
		require.Equal(t, slices.Sorted(slices.Values(stored)), slices.Sorted(slices.Values(returned)), write)
	}
	require.Equal(t, []string{"5004|5004"}, l.rows(l.b, "SELECT count(DISTINCT id), count(DISTINCT u) FROM t"))
}

// If the check and the write each evaluated the default, half of the rows that pass would break the rule.
func TestACheckSeesTheVolatileDefaultThatIsStored(t *testing.T) {
	t.Parallel()
	l := newFaultyLake(t)
	l.rows(l.b, "CREATE TABLE t (k INT, r DOUBLE DEFAULT random() CHECK (r < 0.5))")
	for range 20 {
		for _, write := range []string{"INSERT INTO t (k) VALUES (1)", "MERGE INTO t USING (SELECT 1) ON false WHEN NOT MATCHED THEN INSERT (k) VALUES (2)"} {
			if err := l.err(l.b, write); err != nil {
				require.ErrorContains(t, err, "t_r_check")
			}
		}
	}
	require.Equal(t, []string{"true"}, l.rows(l.b, "SELECT max(r) < 0.5 FROM t"))
}
