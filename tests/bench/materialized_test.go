package bench

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/cli/tpch"
)

const dailyRevenue = `SELECT o_orderdate AS day, c_mktsegment AS segment, sum(l_extendedprice * (1 - l_discount)) AS revenue, count(*) AS items
	FROM customer JOIN orders ON o_custkey = c_custkey JOIN lineitem ON l_orderkey = o_orderkey GROUP BY ALL`

// BenchmarkPeersRefresh refreshes two views of the same query, one of them always in full, after 0.1% of the orders
// have gone to another customer.
func BenchmarkPeersRefresh(b *testing.B) {
	s, tables := serve(b), []string{"customer", "orders", "lineitem"}
	for _, table := range tpch.Tables {
		if slices.Contains(tables, table.Name) {
			s.Rows(fmt.Sprintf("CREATE TABLE %s %s AS FROM %s", table.Name, table.Layout, quote.Text(tpchFile(b, table.Name, 10))))
		}
	}
	s.Rows("CREATE MATERIALIZED VIEW kept AS " + dailyRevenue + "; CREATE MATERIALIZED VIEW remade AS " + dailyRevenue)
	changes := 0
	raceAfter := func(s *server, work string, goal target, among string) {
		refreshing := func(view, how string) contender {
			return contender{leads: true, run: func(int) (time.Duration, answer) {
				var report []string
				took := timed(func() { report = s.Rows("REFRESH MATERIALIZED VIEW " + view + how) })
				require.NotContains(s.b, report[0], "none")
				return took, s.contents(view)
			}}
		}
		ours := refreshing("kept", "").after(func() {
			changes++
			s.Rows(fmt.Sprintf(`UPDATE orders SET o_custkey = o_custkey %% 1000 + 1
				WHERE o_orderkey IN (SELECT o_orderkey FROM orders WHERE %s ORDER BY hash(o_orderkey, %d) LIMIT %d)`, among, changes, sized(15, 15_000)))
		})
		publish(s.b, race(s.b, work, 3, ours, refreshing("remade", " FULL").as("flightlake, in full", goal)))
	}
	races := func(s *server, heat string) {
		raceAfter(s, "Refresh after a month's changes, "+heat, target{timesFaster: 20}, "o_orderdate > DATE '1998-07-02'")
		raceAfter(s, "Refresh after scattered changes, "+heat, target{atMost: 1.2}, "true")
	}
	b.Run("Cold", func(b *testing.B) { races(s.in(b).cold(), "cold") })
	b.Run("Warm", func(b *testing.B) {
		s.warm(tables...)
		races(s.in(b), "warm")
	})
}

// BenchmarkPeersChangeFeed reads the changes of one commit: an insert of 100 orders, or an update of 100 that lie together.
func BenchmarkPeersChangeFeed(b *testing.B) {
	s, orders := serve(b), tpchRows(b, "orders")
	lake := startPeer(b, duckLake, s.shared)
	s.Rows("CREATE TABLE small (PRIMARY KEY (o_orderkey)) AS " + orders)
	s.Rows(fmt.Sprintf("CREATE TABLE large (PRIMARY KEY (o_orderkey)) AS SELECT o.* REPLACE (o_orderkey + %d * n AS o_orderkey) FROM range(10) r(n), (%s) o ORDER BY o_orderkey", orderKeys(), orders))
	lake.do("load", "small", []string{tpchFile(b, "orders", 1)})
	for _, change := range [][2]string{
		{"an insert", "INSERT INTO $T SELECT * REPLACE (-o_orderkey AS o_orderkey) FROM $T WHERE $KEYS"},
		{"an update", "UPDATE $T SET o_totalprice = o_totalprice + 1 WHERE $KEYS"},
	} {
		work, write := change[0], change[1]
		statement := func(table string, round int) string {
			first := 3200 * (round + 1)
			return strings.NewReplacer("$T", table, "$KEYS", fmt.Sprintf("o_orderkey BETWEEN %d AND %d", first, first+387)).Replace(write)
		}
		ours := func(table string) contender {
			return contender{run: func(round int) (time.Duration, answer) {
				before := s.Rows(`SELECT snapshot_id FROM "` + table + `$refs"`)[0]
				s.Rows(statement(table, round))
				return s.ask(fmt.Sprintf("SELECT * EXCLUDE (__change_type), __change_type IN ('I', 'U') FROM table_changes('%s', after => %s)", table, before))
			}}
		}
		theirs := lake.asking(target{atMost: 1}, 0, "changes", func(round int) []any { return []any{"small", statement("small", round)} })
		results := race(b, "Changes of "+work, 9, ours("small"), theirs, ours("large").as("flightlake, ten times the rows", target{}))
		// The target is for the larger table's time over the smaller's.
		large := results[1]
		results[1] = result{work: large.work + ", ten times the rows", other: "flightlake, 1.5 million", ours: large.theirs, theirs: large.ours, target: target{atMost: 1.5}}
		b.Log(results[1].row())
		publish(b, results)
	}
}

// BenchmarkSyncToView is the time from a commit in PostgreSQL until a view shows it, with sync and the view each at one second.
func BenchmarkSyncToView(b *testing.B) {
	const interval, commits = time.Second, 30
	pg := startPostgres(b)
	s := serve(b, "--sync-conninfo", pg.url, "--sync-interval", interval.String())
	pg.sql("CREATE TABLE t %s; INSERT INTO t SELECT "+syncedRow+" FROM generate_series(1, 1000000) i", syncedColumns)
	s.Rows("CALL sync.add_table('t')")
	s.awaitSync("state <> 'SNAPSHOT'")
	s.Rows("CREATE MATERIALIZED VIEW daily WITH ('target_lag' = '1 second') AS SELECT placed::DATE AS day, max(id) AS last, sum(total) AS total FROM t GROUP BY 1")
	var seconds []float64
	for n := range commits {
		time.Sleep(time.Duration(n) * interval / commits) // So that commits fall at every point of both intervals.
		id := 1_000_001 + n
		pg.sql("INSERT INTO t SELECT "+syncedRow+" FROM (VALUES (%d)) v(i)", id)
		start := time.Now()
		for s.Rows("SELECT max(last) FROM daily")[0] != fmt.Sprint(id) {
			time.Sleep(10 * time.Millisecond)
		}
		seconds = append(seconds, time.Since(start).Seconds())
	}
	b.ReportMetric(median(seconds), "s-median")
	b.ReportMetric(slices.Max(seconds), "s-worst")
}
