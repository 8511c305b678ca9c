package bench

import (
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/internal/base/quote"
)

func upserts() int { return sized(100, 10_000) }

// A change of a number shows without a reading of the stored texts. One of a text alone is the worst case.
const (
	newPrice   = "(o_totalprice + 1)::DECIMAL(15,2) AS o_totalprice"
	newComment = "'changed' AS o_comment"
)

// scatteredOrders returns a query that changes one order in 150.
func scatteredOrders(b *testing.B, change string) string {
	return fmt.Sprintf("SELECT * REPLACE (%s) %s ORDER BY hash(o_orderkey) LIMIT %d", change, tpchRows(b, "orders"), upserts())
}

// saved writes a query's rows to a file for the peers.
func (s *server) saved(query string) string {
	path := filepath.Join(s.b.TempDir(), "rows.parquet")
	execute(s.b, embedded(s.b), "COPY ("+query+") TO "+quote.Text(path))
	return path
}

const upsertOrders = "APPLY CHANGES AS SCD1 INTO orders USING input()"

// freshOrders makes the table anew. Without a mode for merges, it has the default properties.
func (s *server) freshOrders(mode string) {
	properties := ""
	if mode != "" {
		properties = "WITH ('write.merge.mode' = '" + mode + "')"
	}
	s.Rows(fmt.Sprintf("DROP TABLE IF EXISTS orders PURGE; CREATE TABLE orders (PRIMARY KEY (o_orderkey)) %s AS %s", properties, tpchRows(s.b, "orders")))
}

// upserting applies the changes to a fresh copy of orders.
func (s *server) upserting(mode, change string) contender {
	changes := load(s.b, scatteredOrders(s.b, change))
	return contender{run: func(int) (time.Duration, answer) {
		s.freshOrders(mode)
		return timed(func() { require.EqualValues(s.b, upserts(), s.send(upsertOrders, changes)) }), s.contents("orders")
	}}
}

// rewriting is a bare rewrite: DuckDB copying a file that already has a query's rows.
func (s *server) rewriting(goal target, query string) contender {
	from, to := quote.Text(filepath.Join(s.b.TempDir(), "from.parquet")), quote.Text(filepath.Join(s.shared, "to.parquet"))
	db := embedded(s.b, "SET preserve_insertion_order = false", "COPY ("+query+") TO "+from+" ("+plainCopy+")")
	return contender{name: limit, target: goal, run: func(int) (time.Duration, answer) {
		return timed(func() { execute(s.b, db, "COPY (FROM "+from+") TO "+to+" ("+plainCopy+")") }), s.contents(to)
	}}
}

// BenchmarkPeersUpsert changes a number or a text in scattered orders. PyIceberg and deltalake always rewrite.
func BenchmarkPeersUpsert(b *testing.B) {
	s, orders := serve(b), tpchFile(b, "orders", 1)
	cases := []struct {
		work, change  string
		beyondRewrite target
	}{{"Upsert", newPrice, target{timesFaster: 3}}, {"Upsert of texts", newComment, target{atMost: 1.15}}}
	theirs := func(p *peer, goal target, rounds int, change string, more ...any) contender {
		return p.writing(s, goal, rounds, "upsert", append([]any{orders, s.saved(scatteredOrders(b, change)), "o_orderkey"}, more...)...)
	}
	b.Run("Default", func(b *testing.B) {
		duck, delta, py := startPeer(b, duckLake, s.shared), startPeer(b, deltaLake, s.shared), startPeer(b, pyIceberg, s.shared)
		for _, c := range cases {
			publish(b, race(b, c.work, 3, s.upserting("", c.change),
				theirs(duck, twiceAsFast, 0, c.change), theirs(delta, twiceAsFast, 2, c.change), theirs(py, target{timesFaster: 25}, 2, c.change)))
		}
	})
	b.Run("CopyOnWrite", func(b *testing.B) {
		for _, c := range cases {
			changed := fmt.Sprintf("WITH changes AS (%s) %s ANTI JOIN changes USING (o_orderkey) UNION ALL FROM changes", scatteredOrders(b, c.change), tpchRows(b, "orders"))
			publish(b, race(b, c.work+", copy-on-write", 5, s.upserting("copy-on-write", c.change), s.in(b).rewriting(c.beyondRewrite, changed)))
		}
	})
	b.Run("Spark", func(b *testing.B) {
		jvm := startPeer(b, spark, s.shared)
		publish(b, race(b, "Upsert", 2, s.upserting("", newPrice), theirs(jvm, twiceAsFast, 0, newPrice, "merge-on-read")))
	})
	b.Run("StatedModes", func(b *testing.B) {
		py, jvm := startPeer(b, pyIceberg, s.shared), startPeer(b, spark, s.shared)
		for _, mode := range []string{"copy-on-write", "merge-on-read"} {
			publish(b, race(b, "Upsert, "+mode, 2, s.upserting(mode, newPrice), theirs(jvm, target{}, 0, newPrice, mode)))
		}
		publish(b, race(b, "Upsert, copy-on-write", 3, s.upserting("copy-on-write", newPrice), theirs(py, target{}, 0, newPrice)))
		for _, c := range cases {
			publish(b, race(b, c.work+", merge-on-read", 3, s.upserting("merge-on-read", c.change), theirs(py, target{timesFaster: 25}, 0, c.change)))
		}
	})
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
	arguments := []any{tpchFile(b, "orders", 1), s.saved(snapshot), "o_orderkey", before, now}
	publish(b, race(b, "SCD2 snapshot", 3, ours, startPeer(b, duckLake, s.shared).writing(s, twiceAsFast, 0, "scd2", arguments...),
		startPeer(b, spark, s.shared).writing(s, target{timesFaster: 10}, 2, "scd2", arguments...)))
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
