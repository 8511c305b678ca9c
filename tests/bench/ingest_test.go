package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/laketest"
)

const (
	lineitemRows   = 6_001_215
	createLineitem = "CREATE TABLE lineitem PARTITIONED BY (month(l_shipdate)) SORTED BY (l_orderkey) AS FROM input()"
)

// plainCopy has the options with which flightlake writes by default.
const plainCopy = "FORMAT parquet, COMPRESSION zstd, COMPRESSION_LEVEL 1"

// ingesting sends lineitem from the client's memory.
func (s *server) ingesting(statement string) contender {
	batches := load(s.b, tpchRows(s.b, "lineitem"))
	return contender{run: func(int) (time.Duration, answer) {
		s.Rows("DROP TABLE IF EXISTS lineitem PURGE")
		return timed(func() { require.EqualValues(s.b, lineitemRows, s.send(statement, batches)) }), s.contents("lineitem")
	}}
}

// copying is DuckDB writing lineitem from a table in its own memory.
func (s *server) copying(goal target, query, options string) contender {
	db, out := embedded(s.b, "CREATE TABLE lineitem AS "+tpchRows(s.b, "lineitem"), "SET preserve_insertion_order = false",
		"SET partitioned_write_flush_threshold = 1000000000"), filepath.Join(s.shared, "out")
	return contender{name: limit, target: goal, run: func(int) (time.Duration, answer) {
		require.NoError(s.b, os.RemoveAll(out))
		took := timed(func() {
			execute(s.b, db, fmt.Sprintf("COPY (%s) TO %s (%s, %s)", query, quote.Text(out), plainCopy, options))
		})
		return took, s.contents("read_parquet(" + quote.Text(out+"/**/*.parquet") + ", hive_partitioning = false)")
	}}
}

func BenchmarkPeersIngest(b *testing.B) {
	s, file := serve(b), tpchFile(b, "lineitem", 1)
	publish(b, race(b, "Ingest lineitem", 5, s.ingesting("CREATE TABLE lineitem AS FROM input()"), s.copying(target{}, "FROM lineitem", "FILE_SIZE_BYTES '512MiB'"),
		startPeer(b, spark, s.shared).writing(s, target{}, 1, "ingest", file), startPeer(b, pyIceberg, s.shared).writing(s, ahead, 0, "ingest", file)))
	// PyIceberg has written last.
	size, err := strconv.ParseFloat(s.Rows(`SELECT (SELECT sum(file_size_in_bytes) FROM "lineitem$files") / sum(file_size_in_bytes) FROM "theirs$files"`)[0], 64)
	require.NoError(b, err)
	require.LessOrEqual(b, size, 1.0, "the files are larger than PyIceberg's")
	b.ReportMetric(size, "size-ratio")
}

// BenchmarkPeersSortedIngest leaves out PyIceberg, which does not sort.
func BenchmarkPeersSortedIngest(b *testing.B) {
	s := serve(b)
	inSpark := startPeer(b, spark, s.shared).writing(s, target{}, 1, "ingest", tpchFile(b, "lineitem", 1), "PARTITIONED BY (month(l_shipdate))", "WRITE DISTRIBUTED BY PARTITION LOCALLY ORDERED BY l_orderkey")
	inSpark.name, inSpark.cold = firstInSpark, true
	publish(b, race(b, "Ingest by month, sorted", 5, s.ingesting(createLineitem),
		s.copying(target{atMost: 1.1}, "SELECT *, year(l_shipdate) * 12 + month(l_shipdate) AS m FROM lineitem", "PARTITION_BY (m), ORDER_BY (l_orderkey)"), inSpark))
}

// BenchmarkPeersInserts has 16 clients insert a row at a time into a new table. PyIceberg, which would
// only conflict with itself, has one writer; and as it slows down with each snapshot, it inserts fewer.
func BenchmarkPeersInserts(b *testing.B) {
	const clients, each, theirs = 16, 100, 100
	s := serve(b)
	var connections []*laketest.Client
	for range clients {
		connections = append(connections, laketest.Dial(b, s.Address))
	}
	ours := contender{run: func(int) (time.Duration, answer) {
		s.Rows("DROP TABLE IF EXISTS t PURGE; CREATE TABLE t (id BIGINT, note VARCHAR)")
		var group errgroup.Group
		took := timed(func() {
			for i, client := range connections {
				group.Go(func() (err error) {
					for n := 0; n < each && err == nil; n++ {
						_, err = client.ExecuteUpdate(b.Context(), fmt.Sprintf("INSERT INTO t VALUES (%d, 'some text')", i*each+n))
					}
					return err
				})
			}
			require.NoError(b, group.Wait())
		})
		require.Equal(b, []string{fmt.Sprint(clients*each, "|", clients*each)}, s.Rows("SELECT count(id), count(DISTINCT id) FROM t"))
		return took, s.contents(fmt.Sprintf("(FROM t WHERE id < %d)", theirs))
	}}
	publish(b, race(b, "One-row insert, 16 clients", 5, ours.per(clients*each), startPeer(b, pyIceberg, s.shared).writing(s, target{timesFaster: 10}, 0, "insert", theirs).per(theirs)))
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
