package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/internal/quote"
)

const (
	lineitemRows   = 6_001_215
	createLineitem = "CREATE TABLE lineitem PARTITIONED BY (month(l_shipdate)) SORTED BY (l_orderkey) AS FROM input()"
)

// BenchmarkIngestSorted sends lineitem from a client's memory. The baseline is DuckDB copying a
// table in its own memory to the same partitioned, sorted files, which it does not sync.
func BenchmarkIngestSorted(b *testing.B) {
	source := tpchRows(b, "lineitem")
	s, batches, out := serve(b), load(b, source), filepath.Join(b.TempDir(), "out")
	db := embedded(b, "CREATE TABLE lineitem AS "+source, "SET preserve_insertion_order = false", "SET partitioned_write_flush_threshold = 1000000000")
	compare(b, 5, func() time.Duration {
		s.Rows("DROP TABLE IF EXISTS lineitem PURGE")
		return timed(func() { require.EqualValues(b, lineitemRows, s.send(createLineitem, batches)) })
	}, func() time.Duration {
		require.NoError(b, os.RemoveAll(out))
		return timed(func() {
			execute(b, db, fmt.Sprintf(`COPY (SELECT *, year(l_shipdate) * 12 + month(l_shipdate) AS m FROM lineitem) TO %s
				(FORMAT parquet, COMPRESSION zstd, PARTITION_BY (m), ORDER_BY (l_orderkey))`, quote.Text(out)))
		})
	})
}

// BenchmarkMemory ingests lineitem five times over, 30 million rows, and streams them back.
func BenchmarkMemory(b *testing.B) {
	s, batches := serve(b, "--memory-limit", "1GiB"), load(b, tpchRows(b, "lineitem"))
	ingest := timed(func() { require.EqualValues(b, 5*lineitemRows, s.send(createLineitem, slices.Repeat(batches, 5))) })
	stream := timed(func() { require.EqualValues(b, 5*lineitemRows, s.drain("FROM lineitem")) })
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(ingest.Seconds(), "ingest-s")
	b.ReportMetric(stream.Seconds(), "stream-s")
	b.ReportMetric(s.MiB("VmHWM"), "peak-MiB")
}
