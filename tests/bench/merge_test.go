package bench

import (
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/internal/base/quote"
)

const upserts = 10_000

// A change of a number shows without a reading of the stored texts. One of a text alone is the worst case.
const (
	newPrice   = "(o_totalprice + 1)::DECIMAL(15,2) AS o_totalprice"
	newComment = "'changed' AS o_comment"
)

// scatteredOrders returns a query that changes one order in 150.
func scatteredOrders(b *testing.B, change string) string {
	return fmt.Sprintf("SELECT * REPLACE (%s) %s ORDER BY hash(o_orderkey) LIMIT %d", change, tpchRows(b, "orders"), upserts)
}

// saved writes a query's rows to a file for the peers.
func (s *server) saved(query string) string {
	path := filepath.Join(s.b.TempDir(), "rows.parquet")
	execute(s.b, embedded(s.b), "COPY ("+query+") TO "+quote.Text(path))
	return path
}

// upserting applies the changes to a fresh copy of orders.
func (s *server) upserting(mode, change string) contender {
	changes := load(s.b, scatteredOrders(s.b, change))
	return contender{run: func(int) (time.Duration, answer) {
		s.Rows(fmt.Sprintf("DROP TABLE IF EXISTS orders PURGE; CREATE TABLE orders (PRIMARY KEY (o_orderkey)) WITH ('write.merge.mode' = '%s') AS %s", mode, tpchRows(s.b, "orders")))
		return timed(func() {
			require.EqualValues(s.b, upserts, s.send("APPLY CHANGES AS SCD1 INTO orders USING input()", changes))
		}), s.contents("orders")
	}}
}

// BenchmarkPeersUpsert has for its limit DuckDB copying a file that already has the changes. PyIceberg always rewrites.
func BenchmarkPeersUpsert(b *testing.B) {
	s, orders := serve(b), tpchFile(b, "orders", 1)
	changes, from, to := s.saved(scatteredOrders(b, newPrice)), quote.Text(filepath.Join(s.shared, "from.parquet")), quote.Text(filepath.Join(s.shared, "to.parquet"))
	db := embedded(b, "SET preserve_insertion_order = false")
	rewriting := func(changes string) contender {
		execute(b, db, fmt.Sprintf("COPY (FROM %s ANTI JOIN %s USING (o_orderkey) UNION ALL FROM %[2]s) TO %s (%s)", quote.Text(orders), quote.Text(changes), from, plainCopy))
		return contender{name: limit, target: target{atMost: 1.15}, run: func(int) (time.Duration, answer) {
			return timed(func() { execute(b, db, "COPY (FROM "+from+") TO "+to+" ("+plainCopy+")") }), s.contents(to)
		}}
	}
	py, jvm := startPeer(b, pyIceberg, s.shared), startPeer(b, spark, s.shared)
	inPython := func(goal target, changes string) contender {
		return py.writing(s, goal, 3, "upsert", orders, changes, "o_orderkey")
	}
	inSpark := func(mode string) contender {
		return jvm.writing(s, target{}, 2, "upsert", orders, changes, "o_orderkey", mode)
	}
	publish(b, race(b, "Upsert, copy-on-write", 7, s.upserting("copy-on-write", newPrice), rewriting(changes), inPython(target{}, changes), inSpark("copy-on-write")))
	publish(b, race(b, "Upsert, merge-on-read", 3, s.upserting("merge-on-read", newPrice), inPython(target{timesFaster: 25}, changes), inSpark("merge-on-read")))
	texts := s.saved(scatteredOrders(b, newComment))
	publish(b, race(b, "Upsert of texts, copy-on-write", 7, s.upserting("copy-on-write", newComment), rewriting(texts)))
	publish(b, race(b, "Upsert of texts, merge-on-read", 3, s.upserting("merge-on-read", newComment), inPython(target{timesFaster: 25}, texts)))
}

// BenchmarkPeersSCD2 applies a snapshot of orders in which one row in a hundred has changed.
func BenchmarkPeersSCD2(b *testing.B) {
	const before, now = "2025-01-01 00:00:00", "2025-02-01 00:00:00"
	const apply = "APPLY SNAPSHOT AS SCD2 INTO dim USING %s WITH (keys = ['o_orderkey'], create = true, effective_at = '%s')"
	s, snapshot := serve(b), "SELECT * REPLACE (if(hash(o_orderkey) % 100 = 0, 'changed', o_comment) AS o_comment) "+tpchRows(b, "orders")
	batches := load(b, snapshot)
	ours := contender{run: func(int) (time.Duration, answer) {
		s.Rows("DROP TABLE IF EXISTS dim PURGE; " + fmt.Sprintf(apply, "("+tpchRows(b, "orders")+")", before))
		return timed(func() { s.send(fmt.Sprintf(apply, "input()", now), batches) }), s.contents("dim")
	}}
	publish(b, race(b, "SCD2 snapshot", 3, ours, startPeer(b, spark, s.shared).writing(s, target{timesFaster: 5}, 0, "scd2", tpchFile(b, "orders", 1), s.saved(snapshot), "o_orderkey", before, now)))
}

// BenchmarkSCD2Memory applies two snapshots of 15 million orders. Of the first one's rows, the
// second changes 5%, lacks 1%, and adds as many.
func BenchmarkSCD2Memory(b *testing.B) {
	orders := "(SELECT * EXCLUDE (range) REPLACE (o_orderkey * 10 + range AS o_orderkey) FROM (" + tpchRows(b, "orders") + "), range(10))"
	changed := "(SELECT * REPLACE (if(hash(o_orderkey) % 100 = 99, -o_orderkey, o_orderkey) AS o_orderkey, " +
		"if(hash(o_orderkey) % 100 < 5, 'changed', o_comment) AS o_comment) FROM " + orders + ")"
	s := serve(b, "--memory-limit", "1GiB")
	apply := func(source string) time.Duration {
		return timed(func() {
			b.Log(s.Rows("APPLY SNAPSHOT AS SCD2 INTO dim USING (FROM " + source + ") WITH (keys = ['o_orderkey'], create = true)"))
		})
	}
	first, second := apply(orders), apply(changed)
	require.Equal(b, []string{"15000000"}, s.Rows("SELECT count(*) FROM dim WHERE effective_end IS NULL"))
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(first.Seconds(), "first-s")
	b.ReportMetric(second.Seconds(), "second-s")
	b.ReportMetric(s.MiB("VmHWM"), "peak-MiB")
}
