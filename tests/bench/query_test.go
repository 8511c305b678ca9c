package bench

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/duckdb"
)

var ahead = target{atMost: 1}

func (s *server) asking(queries ...string) contender {
	return contender{run: func(int) (time.Duration, answer) { return s.ask(queries...) }}
}

// embeddedOn is DuckDB as a contender, with a view of each table's files.
func (s *server) embeddedOn(goal target, tables []string, queries ...string) contender {
	db := embedded(s.b)
	for _, table := range tables {
		execute(s.b, db, fmt.Sprintf("CREATE VIEW %s AS FROM read_parquet(%s)", table, s.dataFiles(table)))
	}
	return contender{name: limit, target: goal, run: func(int) (time.Duration, answer) { return askEmbedded(s.b, db, queries...) }}
}

// BenchmarkPeersLookup finds orders by key, other ones in each round. DuckDB is told which file has each.
func BenchmarkPeersLookup(b *testing.B) {
	const keysPerFile, lookups = 600, 20
	s, db := serve(b).cold(), embedded(b)
	s.Rows(fmt.Sprintf("CREATE TABLE orders PARTITIONED BY (truncate(%d, o_orderkey)) AS %s WHERE o_orderkey < %d", keysPerFile, tpchRows(b, "orders"), orderKeys()))
	files := s.Rows(`SELECT file_path FROM "orders$files" ORDER BY partition`)
	require.Len(b, files, orderKeys()/keysPerFile)
	keys := func(round int) (keys []int) {
		for random := rand.New(rand.NewPCG(1, uint64(round))); len(keys) < lookups; {
			keys = append(keys, randomOrder(random))
		}
		return keys
	}
	queries := func(round int, from func(key int) string) (queries []string) {
		for _, key := range keys(round) {
			queries = append(queries, fmt.Sprintf("SELECT * FROM %s WHERE o_orderkey = %d", from(key), key))
		}
		return queries
	}
	all := []contender{
		{run: func(round int) (time.Duration, answer) {
			return s.ask(queries(round, func(int) string { return "orders" })...)
		}},
		{name: limit, target: target{within: 3 * time.Millisecond}, run: func(round int) (time.Duration, answer) {
			return askEmbedded(b, db, queries(round, func(key int) string { return quote.Text(files[key/keysPerFile]) })...)
		}},
	}
	for _, name := range []string{duckDBIceberg, pyIceberg, spark} {
		all = append(all, s.reading(name, "orders").asking(target{timesFaster: 20}, 3, "lookup", func(round int) []any { return []any{"orders", "o_orderkey", keys(round)} }))
	}
	for i := range all {
		all[i] = all[i].per(lookups)
	}
	publish(b, race(b, "Lookup in 10,000 files", 15, all[0], all[1:]...))
}

// BenchmarkPeersScan counts and streams lineitem, which is partitioned by month.
func BenchmarkPeersScan(b *testing.B) {
	s := serve(b)
	s.Rows(strings.Replace(createLineitem, "FROM input()", tpchRows(b, "lineitem"), 1))
	b.Run("Cold", func(b *testing.B) {
		s := s.in(b).cold()
		iceberg, py, jvm := s.reading(duckDBIceberg, "lineitem"), s.reading(pyIceberg, "lineitem"), s.reading(spark, "lineitem")
		s.raceCounts(iceberg, py, jvm)
		inSpark := jvm.asking(target{}, 1, "stream", always("lineitem"))
		inSpark.name, inSpark.cold = firstInSpark, true
		s.raceStream("Stream lineitem, cold", iceberg.asking(target{}, 3, "stream", always("lineitem")), py.asking(target{}, 3, "stream", always("lineitem")), inSpark)
	})
	b.Run("Warm", func(b *testing.B) {
		s := s.in(b)
		s.warm("lineitem")
		s.raceStream("Stream lineitem, warm")
	})
}

func (s *server) raceCounts(iceberg, py, jvm *peer) {
	for _, count := range [][2]string{
		{"`count(*)`", "SELECT count(*) FROM lineitem"},
		{"`count(*)` by month", "SELECT year(l_shipdate), month(l_shipdate), count(*) FROM lineitem GROUP BY 1, 2"},
	} {
		query := []string{count[1]}
		inPython := py.asking(target{}, 3, "query", always(query))
		if !strings.Contains(count[1], "GROUP") {
			inPython = py.asking(target{}, 3, "count", always("lineitem"))
		}
		publish(s.b, race(s.b, count[0], 9, s.asking(query...), s.embeddedOn(target{}, []string{"lineitem"}, query...),
			iceberg.asking(target{}, 0, "query", always(query)), inPython, jvm.asking(target{}, 0, "query", always(query))))
		require.Equal(s.b, []string{"0"}, s.Rows("SELECT max(files_scanned) FROM sys.queries WHERE sql = "+quote.Text(count[1])))
	}
}

// raceStream reads all of lineitem beside DuckDB on its files, and beside any peers.
func (s *server) raceStream(work string, peers ...contender) {
	b := s.b
	require.NoError(b, duckdb.With(duckdb.Config{AllowedDirs: []string{s.warehouse}}, func(conn *duckdb.Conn) error {
		ours := streaming(b, "", target{}, func() (array.RecordReader, error) { return s.Query(b.Context(), "FROM lineitem") })
		plain := streaming(b, limit, target{atMost: 1.25}, func() (array.RecordReader, error) {
			return conn.Query(b.Context(), "FROM read_parquet("+s.dataFiles("lineitem")+")", nil)
		})
		publish(b, race(b, work, 7, ours, append([]contender{plain}, peers...)...))
		return nil
	}))
}

// streaming reads Arrow batches, and answers with their rows and the sum of their first column.
func streaming(b *testing.B, name string, goal target, start func() (array.RecordReader, error)) contender {
	return contender{name: name, target: goal, run: func(int) (time.Duration, answer) {
		var count, sum int64
		took := timed(func() {
			rows, err := start()
			require.NoError(b, err)
			defer rows.Release()
			for rows.Next() {
				for _, key := range rows.RecordBatch().Column(0).(*array.Int64).Int64Values() {
					count, sum = count+1, sum+key
				}
			}
			require.NoError(b, rows.Err())
		})
		return took, answer{digestOf([][]string{{strconv.FormatInt(count, 10), strconv.FormatInt(sum, 10)}})}
	}}
}
