package bench

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/dustin/go-humanize"
	"github.com/stretchr/testify/require"
)

var smallUpserts = flag.Int("upserts", 10_000, "how many small upserts BenchmarkPeersManyUpserts makes")

// orderKeys is the range of the keys of orders, of which TPC-H uses 8 in each 32.
func orderKeys() int { return sized(60_000, 6_000_000) }

func randomOrder(random *rand.Rand) int { return 32*random.IntN(orderKeys()/32) + 1 + random.IntN(7) }

// lessSelect ends the name of a work that is timed by lessRoundTrip.
const lessSelect = ", less `SELECT 1`"

// lessRoundTrip takes off a contender's time that of the quickest of some SELECT 1, which an embedded engine does not pay.
func (s *server) lessRoundTrip(c contender) contender {
	whole := c.run
	c.run = func(round int) (time.Duration, answer) {
		trips := make([]time.Duration, 5)
		for i := range trips {
			trips[i], _ = s.ask("SELECT 1")
		}
		took, a := whole(round)
		require.Greater(s.b, took, slices.Min(trips))
		return took - slices.Min(trips), a
	}
	return c
}

// changing runs a statement on orders in each round, which must change some number of rows.
func (s *server) changing(rows int, statement func(round int) string) contender {
	return contender{run: func(round int) (time.Duration, answer) {
		sql := statement(round)
		return timed(func() {
			count, err := s.ExecuteUpdate(s.b.Context(), sql)
			require.NoError(s.b, err)
			require.EqualValues(s.b, rows, count, sql)
		}), s.contents("orders")
	}}
}

// after has a contender do something before each of its turns, outside its time.
func (c contender) after(setup func()) contender {
	run := c.run
	c.run = func(round int) (time.Duration, answer) {
		setup()
		return run(round)
	}
	return c
}

// BenchmarkPeersChange updates and deletes rows of orders, which is one file.
func BenchmarkPeersChange(b *testing.B) {
	const price, higher = "o_totalprice", "o_totalprice + 1"
	s := serve(b)
	lake, delta := startPeer(b, duckLake, s.shared), startPeer(b, deltaLake, s.shared)
	reload := func(p *peer) func() { return func() { p.do("load", "t", []string{tpchFile(b, "orders", 1)}) } }
	// someOrders is a condition for scattered orders, others in each round.
	someOrders := func(count, round int) string {
		var keys []string
		for _, block := range rand.New(rand.NewPCG(1, 1)).Perm(orderKeys() / 32)[round*count:][:count] {
			keys = append(keys, fmt.Sprint(32*block+1))
		}
		if count == 1 {
			return "o_orderkey = " + keys[0]
		}
		return "o_orderkey IN (" + strings.Join(keys, ", ") + ")"
	}
	// raceFew has each engine change one table round after round.
	raceFew := func(b *testing.B, work string, rows int, statement, method string, arguments ...any) {
		s.freshOrders("")
		reload(lake)()
		reload(delta)()
		ours := s.changing(rows, func(round int) string { return statement + " WHERE " + someOrders(rows, round) })
		theirs := func(round int) []any { return append(arguments, someOrders(rows, round)) }
		publish(b, race(b, work+lessSelect, 7, s.lessRoundTrip(ours), lake.changing(s, twiceAsFast, 0, method, theirs), delta.changing(s, target{}, 1, method, theirs)))
	}
	const update = "UPDATE orders SET " + price + " = " + higher
	b.Run("UpdateOne", func(b *testing.B) { raceFew(b, "Update one row", 1, update, "update", price, higher) })
	b.Run("DeleteTen", func(b *testing.B) { raceFew(b, "Delete ten rows", 10, "DELETE FROM orders", "delete") })
	b.Run("UpdateAll", func(b *testing.B) {
		theirs := func(p *peer) contender {
			return p.writing(s, target{}, 1, "update", price, higher, "true").after(reload(p))
		}
		ours := s.changing(orderKeys()/4, func(int) string { return update }).after(func() { s.freshOrders("") })
		publish(b, race(b, "Update one column in all rows", 3, ours,
			s.in(b).rewriting(target{timesFaster: 3}, "SELECT * REPLACE ("+newPrice+") "+tpchRows(b, "orders")), theirs(lake), theirs(delta)))
	})
}

// BenchmarkPeersLargeUpsert changes 1,000 random orders among 50 million, and among 1.5 million. The larger table is
// copies of the smaller with higher keys, and each change goes to a random copy.
func BenchmarkPeersLargeUpsert(b *testing.B) {
	s, orders := serve(b), tpchRows(b, "orders")
	upserting := func(table string, rows int) contender {
		s.Rows(fmt.Sprintf("CREATE TABLE %s (PRIMARY KEY (o_orderkey)) AS %s", table, orders))
		mark := 0 // All of TPC-H's orders have a shipping priority of 0.
		wholeCopies := 4 * rows / orderKeys()
		var more []string
		for n := 1; n*orderKeys() < 4*rows; n++ {
			more = append(more, fmt.Sprintf("(SELECT * REPLACE (o_orderkey + %d AS o_orderkey) %s LIMIT %d)", n*orderKeys(), orders, rows-n*orderKeys()/4))
		}
		if len(more) > 0 {
			s.Rows("INSERT INTO " + table + " " + strings.Join(more, " UNION ALL "))
		}
		return contender{run: func(int) (time.Duration, answer) {
			mark++
			changes := load(b, fmt.Sprintf(`SELECT * REPLACE (o_orderkey + %d * (hash(o_custkey) %% %d)::BIGINT AS o_orderkey, %d AS o_shippriority)
				%s ORDER BY hash(o_orderkey, %[3]d) LIMIT 1000`, orderKeys(), wholeCopies, mark, orders))
			took := timed(func() {
				require.EqualValues(b, 1000, s.send("APPLY CHANGES AS SCD1 INTO "+table+" USING input()", changes))
			})
			require.Equal(b, []string{fmt.Sprint(rows)}, s.Rows("SELECT count(*) FROM "+table))
			return took, s.contents(fmt.Sprintf("(SELECT o_orderkey %% %d, o_totalprice FROM %s WHERE o_shippriority = %d)", orderKeys(), table, mark))
		}}
	}
	large, small := upserting("large", sized(50_000, 50_000_000)), upserting("small", orderKeys()/4).as("flightlake, 1.5 million", target{atMost: 3})
	publish(b, race(b, "Upsert 1,000 keys into 50 million", 5, large, small))
	s.warm("large", "small")
	publish(b, race(b, "Upsert 1,000 keys into 50 million, warm", 5, large, small))
}

// BenchmarkPeersManyUpserts changes ten scattered orders at a time, and then compares the table with a fresh one of the
// same rows. Upkeep gets no time to catch up.
func BenchmarkPeersManyUpserts(b *testing.B) {
	const each, mostDisk = 10, 8 << 30
	s, count := serve(b), sized(20, *smallUpserts)
	changes := fmt.Sprintf("SELECT * REPLACE (%s) %s ORDER BY hash(o_orderkey) LIMIT %d", newPrice, tpchRows(b, "orders"), count*each)
	s.Rows(fmt.Sprintf("CREATE TABLE fresh (PRIMARY KEY (o_orderkey)) AS WITH changes AS (%s) FROM (%s ANTI JOIN changes USING (o_orderkey) UNION ALL FROM changes) ORDER BY o_orderkey",
		changes, tpchRows(b, "orders")))
	s.freshOrders("")
	var took time.Duration
	for _, batch := range load(b, changes) {
		for row := int64(0); row < batch.NumRows(); row += each {
			few, start := batch.NewSlice(row, min(row+each, batch.NumRows())), time.Now()
			require.Equal(b, few.NumRows(), s.send(upsertOrders, []arrow.RecordBatch{few}))
			took += time.Since(start)
			few.Release()
			if row%(100*each) == 0 { // If each upsert rewrote the file, they would fill the disk.
				require.Less(b, diskUse(b, s.warehouse), int64(mostDisk), "the table has outgrown its data")
			}
		}
	}
	work, freshBytes := fmt.Sprint("After ", humanize.Comma(int64(count)), " upserts"), diskUse(b, s.directory("fresh", "data"))
	publishSize(b, work+", data", diskUse(b, s.directory("orders", "data")), "A fresh table's data", freshBytes, 3)
	publishSize(b, work+", metadata", diskUse(b, s.directory("orders", "metadata")), "A fresh table's data", freshBytes, 0)
	const scan = "SELECT o_orderstatus, o_orderpriority, count(*), sum(o_totalprice), max(o_comment) FROM %s GROUP BY ALL"
	raceScan := func(s *server, work string) {
		publish(b, race(b, work, 5, s.asking(fmt.Sprintf(scan, "orders")), s.asking(fmt.Sprintf(scan, "fresh")).as("flightlake, fresh table", target{atMost: 1.3})))
	}
	raceScan(s.cold(), work+", a cold scan")
	raceScan(s, work+", a scan")
	s.contents("fresh").require(b, s.contents("orders"), "the table after the upserts")
	b.ReportMetric(1000*took.Seconds()/float64(count), "ms/upsert")
}
