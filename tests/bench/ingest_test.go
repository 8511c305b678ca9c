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

const createLineitem = "CREATE TABLE lineitem PARTITIONED BY (month(l_shipdate)) SORTED BY (l_orderkey) AS FROM input()"

// plainCopy has the options with which flightlake writes by default.
const plainCopy = "FORMAT parquet, COMPRESSION zstd, COMPRESSION_LEVEL 1"

// ingesting sends lineitem from the client's memory.
func (s *server) ingesting(statement string) contender {
	batches := load(s.b, tpchRows(s.b, "lineitem"))
	return contender{run: func(int) (time.Duration, answer) {
		s.Rows("DROP TABLE IF EXISTS lineitem PURGE")
		return timed(func() { require.Equal(s.b, countRows(batches), s.send(statement, batches)) }), s.contents("lineitem")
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

// BenchmarkPeersIngest writes lineitem from the client's memory, without partitions.
func BenchmarkPeersIngest(b *testing.B) {
	s, file := serve(b), tpchFile(b, "lineitem", 1)
	ours := s.ingesting("CREATE TABLE lineitem AS FROM input()")
	b.Run("Spark", func(b *testing.B) {
		publish(b, race(b, "Ingest lineitem", 1, ours, startPeer(b, spark, s.shared).writing(s, target{}, 0, "ingest", file)))
	})
	b.Run("Embedded", func(b *testing.B) {
		s := s.in(b)
		writing := func(name string, goal target, rounds int) contender {
			return startPeer(b, name, s.shared).writing(s, goal, rounds, "ingest", file)
		}
		publish(b, race(b, "Ingest lineitem", 3, ours, s.copying(target{atMost: 1.2}, "FROM lineitem", "FILE_SIZE_BYTES '512MiB'"),
			writing(pyIceberg, target{atMost: 1.5}, 0), writing(duckLake, target{}, 1), writing(deltaLake, target{}, 1)))
		s.requireNoLargerThanPyIceberg()
	})
}

// requireNoLargerThanPyIceberg compares lineitem with the Iceberg table that a peer wrote last.
func (s *server) requireNoLargerThanPyIceberg() {
	b := s.b
	size, err := strconv.ParseFloat(s.Rows(`SELECT (SELECT sum(file_size_in_bytes) FROM "lineitem$files") / sum(file_size_in_bytes) FROM "theirs$files"`)[0], 64)
	require.NoError(b, err)
	require.LessOrEqual(b, size, 1.0, "the files are larger than PyIceberg's")
	b.ReportMetric(size, "size-ratio")
}

// BenchmarkPeersSortedIngest leaves out PyIceberg, which does not sort.
func BenchmarkPeersSortedIngest(b *testing.B) {
	const work = "Ingest by month, sorted"
	s := serve(b)
	ours := s.ingesting(createLineitem)
	b.Run("Embedded", func(b *testing.B) {
		const byMonth = "SELECT *, year(l_shipdate) * 12 + month(l_shipdate) AS m FROM lineitem"
		publish(b, race(b, work, 3, ours, s.in(b).copying(target{atMost: 1.1}, byMonth, "PARTITION_BY (m), ORDER_BY (l_orderkey)")))
	})
	b.Run("Spark", func(b *testing.B) {
		inSpark := startPeer(b, spark, s.shared).writing(s, target{}, 0, "ingest", tpchFile(b, "lineitem", 1),
			"PARTITIONED BY (month(l_shipdate))", "WRITE DISTRIBUTED BY PARTITION LOCALLY ORDERED BY l_orderkey")
		inSpark.name, inSpark.cold = firstInSpark, true
		publish(b, race(b, work, 1, ours, inSpark))
	})
}

// firstInserts is how many rows a peer inserts, one at a time. PyIceberg and deltalake slow down with each version.
const firstInserts = 100

// inserting has clients each insert that many rows into a new table. It answers with those of the first client.
func (s *server) inserting(clients int) contender {
	b, rows := s.b, clients*firstInserts
	var connections []*laketest.Client
	for range clients {
		connections = append(connections, laketest.Dial(b, s.Address))
	}
	return contender{run: func(int) (time.Duration, answer) {
		s.Rows("DROP TABLE IF EXISTS t PURGE; CREATE TABLE t (id BIGINT, note VARCHAR)")
		var group errgroup.Group
		took := timed(func() {
			for i, client := range connections {
				group.Go(func() (err error) {
					for n := 0; n < firstInserts && err == nil; n++ {
						_, err = client.ExecuteUpdate(b.Context(), fmt.Sprintf("INSERT INTO t VALUES (%d, 'some text')", i*firstInserts+n))
					}
					return err
				})
			}
			require.NoError(b, group.Wait())
		})
		require.Equal(b, []string{fmt.Sprint(rows, "|", rows)}, s.Rows("SELECT count(id), count(DISTINCT id) FROM t"))
		return took, s.contents(fmt.Sprintf("(FROM t WHERE id < %d)", firstInserts))
	}}.per(rows)
}

// BenchmarkPeersInserts inserts a row at a time. The peers, which would only conflict with themselves, always have one writer.
func BenchmarkPeersInserts(b *testing.B) {
	s := serve(b)
	theirs := func(b *testing.B, name string, goal target, rounds int) contender {
		return startPeer(b, name, s.shared).writing(s, goal, rounds, "insert", firstInserts).per(firstInserts)
	}
	b.Run("OneClient", func(b *testing.B) {
		publish(b, race(b, "One-row insert"+lessSelect, 5, s.lessRoundTrip(s.inserting(1)), theirs(b, duckLake, ahead, 0), theirs(b, deltaLake, target{}, 1)))
	})
	b.Run("ManyClients", func(b *testing.B) {
		publish(b, race(b, "One-row insert, 16 clients", 5, s.inserting(16), theirs(b, pyIceberg, target{timesFaster: 10}, 0)))
	})
}

// BenchmarkMemory ingests lineitem five times over, 30 million rows, and streams them back.
func BenchmarkMemory(b *testing.B) {
	s, batches := serve(b, "--memory-limit", "1GiB"), load(b, tpchRows(b, "lineitem"))
	ingest := timed(func() { require.Equal(b, 5*countRows(batches), s.send(createLineitem, slices.Repeat(batches, 5))) })
	stream := timed(func() { require.Equal(b, 5*countRows(batches), s.drain("FROM lineitem")) })
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(ingest.Seconds(), "ingest-s")
	b.ReportMetric(stream.Seconds(), "stream-s")
	b.ReportMetric(s.MiB("VmHWM"), "peak-MiB")
}
