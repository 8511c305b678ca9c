package bench

import (
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/internal/laketest"
	"github.com/flightlake/flightlake/internal/quote"
)

const upserts = 10_000

// scatteredOrders returns a query that changes one order in 150.
func scatteredOrders(b *testing.B) string {
	return fmt.Sprintf("SELECT * REPLACE ((o_totalprice + 1)::DECIMAL(15,2) AS o_totalprice) %s ORDER BY hash(o_orderkey) LIMIT %d", tpchRows(b, "orders"), upserts)
}

// upsert returns a function that times the changes on a fresh copy of orders.
func upsert(b *testing.B, s *server, mode string) func() time.Duration {
	changes := load(b, scatteredOrders(b))
	return func() time.Duration {
		s.Rows(fmt.Sprintf("DROP TABLE IF EXISTS orders PURGE; CREATE TABLE orders (PRIMARY KEY (o_orderkey)) WITH ('write.merge.mode' = '%s') AS %s", mode, tpchRows(b, "orders")))
		return timed(func() {
			require.EqualValues(b, upserts, s.send("APPLY CHANGES AS SCD1 INTO orders USING input()", changes))
		})
	}
}

// BenchmarkUpsertCopyOnWrite has for its baseline DuckDB copying the table's file, with no changes and no sync.
func BenchmarkUpsertCopyOnWrite(b *testing.B) {
	s, dir := serve(b), b.TempDir()
	db, from, to := embedded(b, "SET preserve_insertion_order = false"), quote.Text(filepath.Join(dir, "from.parquet")), quote.Text(filepath.Join(dir, "to.parquet"))
	execute(b, db, "COPY ("+tpchRows(b, "orders")+") TO "+from+" (COMPRESSION zstd)")
	compare(b, 9, upsert(b, s, "copy-on-write"), func() time.Duration {
		return timed(func() { execute(b, db, "COPY (FROM "+from+") TO "+to+" (COMPRESSION zstd)") })
	})
}

// BenchmarkUpsertMergeOnRead has PyIceberg's upsert for its baseline.
func BenchmarkUpsertMergeOnRead(b *testing.B) {
	s, changes := serve(b), filepath.Join(b.TempDir(), "changes.parquet")
	execute(b, embedded(b), "COPY ("+scatteredOrders(b)+") TO "+quote.Text(changes))
	compare(b, 5, upsert(b, s, "merge-on-read"), pyiceberg(b, "upsert", laketest.Tools("tpch/orders.parquet"), changes, "o_orderkey"))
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
