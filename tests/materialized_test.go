package tests

import (
	"database/sql"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/internal/laketest"
)

// smallWorld makes random statements on the tables t0, t1 and t2. They and every query have the columns a, b and c.
// The values are few enough for joins to match, and many enough for a change to touch only some groups.
type smallWorld struct{ *rand.Rand }

const worldTables = 3

func (w smallWorld) choose(options ...string) string { return options[w.IntN(len(options))] }
func (w smallWorld) table() string                   { return fmt.Sprint("t", w.IntN(worldTables)) }
func (w smallWorld) column() string                  { return w.choose("a", "b", "c") }

func (w smallWorld) value() string {
	if w.IntN(12) == 0 {
		return "NULL"
	}
	return fmt.Sprint(w.IntN(12))
}

func (w smallWorld) rows(n int) string {
	rows := make([]string, n)
	for i := range rows {
		rows[i] = fmt.Sprintf("(%s, %s, %s)", w.value(), w.value(), w.value())
	}
	return "VALUES " + strings.Join(rows, ", ")
}

func (w smallWorld) write(table string) string {
	where := fmt.Sprintf(" WHERE %s IS NOT DISTINCT FROM %s", w.column(), w.value())
	return w.choose(
		"INSERT INTO "+table+" "+w.rows(1), "INSERT INTO "+table+" "+w.rows(3), "INSERT INTO "+table+" FROM "+table+where,
		"DELETE FROM "+table+where, "UPDATE "+table+" SET "+w.column()+" = "+w.value()+where, "UPDATE "+table+" SET c = (c + 1) % 12"+where)
}

func (w smallWorld) condition(qualifier string) string {
	column := qualifier + w.column()
	return w.choose(column+" > 2", column+" % 3 <> 1", column+" IS NULL OR "+qualifier+w.column()+" < 9", column+" IS NOT NULL", column+" IS DISTINCT FROM "+qualifier+w.column())
}

// query returns one whose result does not depend on the order of rows. It may read some further relations.
func (w smallWorld) query(depth int, further []string) string {
	input := func() string {
		if len(further) > 0 && w.IntN(3) == 0 {
			return w.choose(further...)
		} else if depth == 0 || w.IntN(3) == 0 {
			return w.table()
		}
		return "(" + w.query(depth-1, further) + ")"
	}
	aggregate := w.choose("count(*)", "sum(c)", "min(c)", "quantile_disc(c, 0.5)", "count(DISTINCT b)", "list_sort(list(c))[2]")
	switch w.IntN(12) {
	case 0:
		return fmt.Sprintf("SELECT * FROM %s WHERE %s", input(), w.condition(""))
	case 1:
		return fmt.Sprintf(w.choose(
			"SELECT b AS a, coalesce(a, 0) %% 5 AS b, c FROM %s", "SELECT * REPLACE (a + b AS c) FROM %s", "SELECT x // 2 AS a, a + 1 AS b, z AS c FROM %s AS r(x, y, z)",
			"SELECT r.* EXCLUDE (c), NULL::INT AS c FROM %s r", "SELECT ({'x': a}).x AS a, list_transform([b], lambda v: v + 1)[1] AS b, c FROM %s"), input())
	case 2:
		return fmt.Sprintf(w.choose("FROM %s UNION ALL FROM %s", "FROM %s UNION FROM %s", "FROM %s UNION ALL BY NAME SELECT b AS c, a FROM %s",
			"SELECT a, NULL AS b, c FROM %s UNION ALL SELECT 1, b, c FROM %s"), input(), input())
	case 3:
		return fmt.Sprintf(w.choose("SELECT DISTINCT a, b %% 3 AS b, 0 AS c FROM %s", "SELECT DISTINCT ON (a) * FROM %s ORDER BY a, b, c",
			"SELECT DISTINCT ON (b) a AS b, b AS a, c FROM %s r ORDER BY r.a, r.b, c"), input())
	case 4, 5:
		return fmt.Sprintf(w.choose("SELECT a, b, %s AS c FROM %s GROUP BY ALL", "SELECT a %% 7 AS a, max(b) AS b, %s AS c FROM %s GROUP BY 1",
			"SELECT a, 1 AS b, %s AS c FROM %s GROUP BY a, b HAVING count(*) = 1", "SELECT %s AS a, b, min(a) AS c FROM %s GROUP BY b"), aggregate, input())
	case 6:
		return fmt.Sprintf(w.choose("SELECT a, b, sum(c) OVER (PARTITION BY a) AS c FROM %s", "FROM %s QUALIFY row_number() OVER (PARTITION BY b ORDER BY a, c) = 1",
			"SELECT a, rank() OVER (PARTITION BY a, b ORDER BY c) AS b, count(*) OVER w AS c FROM %s WINDOW w AS (PARTITION BY a)",
			"SELECT a %% 4 AS a, b, max(c) OVER (PARTITION BY a %% 4) AS c FROM %s"), input())
	case 7:
		return fmt.Sprintf("WITH w(c, b, a) AS (FROM %s) SELECT l.a, r.b, l.c FROM w l, w r WHERE l.a = r.c", input())
	case 8:
		if w.IntN(4) == 0 {
			return fmt.Sprintf("SELECT b AS a, a AS b, c FROM (SELECT b, a FROM %s) NATURAL LEFT JOIN (SELECT a, c FROM %s, (SELECT count(*) FROM %s WHERE a = 1))", input(), input(), input())
		}
		return fmt.Sprintf("SELECT a, l.b, r.c FROM %s l %s JOIN %s r USING (a)", input(), w.choose("", "LEFT", "RIGHT"), input())
	}
	on := func(l, r string) string {
		return fmt.Sprintf(" ON %s.%s = %s.%s", l, w.column(), r, w.column()) + w.choose("", "", " AND ("+w.condition(l+".")+")", " AND ("+w.condition(r+".")+")")
	}
	kind, sides := func() string { return w.choose(" JOIN ", " LEFT JOIN ", " LEFT JOIN ", " RIGHT JOIN ") }, []string{"l.", "r.", "m."}
	from := input() + " l"
	switch w.IntN(4) {
	case 0:
		from += kind() + input() + " r" + on("l", "r") + kind() + input() + " m" + on(w.choose("l", "r"), "m")
	case 1:
		from += kind() + "(" + input() + " r" + kind() + input() + " m" + on("r", "m") + ")" + on("l", w.choose("r", "m"))
	default:
		from, sides = from+kind()+input()+" r"+on("l", "r"), sides[:2]
	}
	item := func() string { return w.choose(sides...) + w.column() }
	return fmt.Sprintf("SELECT %s AS a, coalesce(%s, -1) AS b, %s AS c FROM %s", item(), item(), item(), from) +
		w.choose("", "", " WHERE "+item()+" IS NULL", " WHERE "+w.condition(w.choose(sides...)))
}

// worldLayouts cover the write modes, for the tables and the views alike.
var worldLayouts = []string{
	"WITH ('format-version' = '2')", "WITH ('format-version' = '2', " + mergeOnRead + ")", "WITH ('format-version' = '3', " + mergeOnRead + ")",
	"PARTITIONED BY (truncate(4, a)) WITH ('format-version' = '3')",
}

const worldRows = "SELECT concat_ws('|', a IS NULL, a, b IS NULL, b, c IS NULL, c) AS line FROM %s ORDER BY line"

func runOnOracle(t *testing.T, oracle *sql.DB, statement string) {
	_, err := oracle.ExecContext(t.Context(), statement)
	require.NoError(t, err, statement)
}

func TestMaterializedViewsAgreeWithDuckDB(t *testing.T) {
	for i := range sized(2, 40) {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			t.Parallel()
			w := smallWorld{rand.New(rand.NewPCG(*seed, uint64(i)))}
			session, oracle := laketest.Open(t, engine.Config{Threads: 1}).NewSession(), openOracle(t)
			onBoth := func(statement string) {
				askSession(t, session, statement)
				runOnOracle(t, oracle, statement)
			}
			for n := range worldTables {
				askSession(t, session, fmt.Sprintf("CREATE TABLE t%d (a INT, b INT, c INT) %s", n, w.choose(worldLayouts...)))
				runOnOracle(t, oracle, fmt.Sprintf("CREATE TABLE t%d (a INT, b INT, c INT)", n))
				onBoth(fmt.Sprintf("INSERT INTO t%d %s", n, w.rows(14)))
			}
			onBoth("CREATE VIEW plain AS " + w.query(0, nil))
			queries, views := map[string]string{}, []string{"plain"}
			for n := range 12 {
				view, query := fmt.Sprint("v", n), w.query(n%3, views[:min(len(views), 3)])
				askSession(t, session, fmt.Sprintf("CREATE MATERIALIZED VIEW %s %s AS %s", view, w.choose(worldLayouts[:3]...), query))
				runOnOracle(t, oracle, "CREATE VIEW "+view+" AS "+query)
				queries[view], views = query, append(views, view)
			}
			kinds := map[string]int{}
			for range sized(5, 12) {
				var writes []string
				for range 1 + w.IntN(3) {
					writes = append(writes, w.write(w.table()))
					onBoth(writes[len(writes)-1])
				}
				if w.IntN(3) == 0 {
					askSession(t, session, "CALL rewrite_data_files('"+w.choose(w.table(), w.choose(views[1:]...))+"')")
				}
				for _, n := range w.Perm(len(views) - 1) {
					view := views[1+n]
					report := strings.Split(askSession(t, session, "REFRESH MATERIALIZED VIEW "+view)[0], "|")
					kinds[report[0]]++
					about := fmt.Sprintf("%s = %s\nafter %q, by the refresh %q", view, queries[view], writes, report)
					require.Contains(t, []string{"NULL", "no column of the result tells which of its rows a change touches"}, report[1], about)
					rows := fmt.Sprintf(worldRows, view)
					require.Equal(t, askOracle(t, oracle, rows), askSession(t, session, rows), about)
				}
			}
			t.Log(kinds)
			require.Greater(t, kinds["incremental"], kinds["full"])
		})
	}
}
