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
	"github.com/flightlake/flightlake/internal/cli/tpch"
	"github.com/flightlake/flightlake/internal/duckdb"
)

var ahead = target{atMost: 1}

// loadTPCH makes the tables, and returns the queries.
func loadTPCH(b *testing.B, s *server, scale int) []string {
	for _, table := range tpch.Tables {
		s.Rows(fmt.Sprintf("CREATE TABLE %s %s AS FROM %s", table.Name, table.Layout, quote.Text(tpchFile(b, table.Name, scale))))
	}
	queries := s.Rows("SELECT query FROM tpch_queries() ORDER BY query_nr")
	require.Len(b, queries, 22)
	return queries
}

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

// raceTPCH has the slow peers take part in a few rounds. With warm false, nobody gets a round to warm up.
func raceTPCH(b *testing.B, scale, rounds, slowRounds int, warm bool) {
	s := serve(b)
	queries := loadTPCH(b, s, scale)
	var tables []string
	for _, table := range tpch.Tables {
		tables = append(tables, table.Name)
	}
	all := []contender{
		s.asking(queries...),
		s.embeddedOn(target{atMost: 1.05}, tables, queries...),
		s.reading(duckDBIceberg, tables...).asking(ahead, 3, "query", always(queries)),
		s.reading(pyIceberg, tables...).asking(ahead, slowRounds, "query", always(queries)),
		s.reading(spark, tables...).asking(target{timesFaster: 5}, slowRounds, "query", always(queries)),
	}
	for i := range all {
		all[i].cold = !warm
		if !warm && all[i].name == spark {
			all[i].name = firstInSpark
		}
	}
	publish(b, race(b, fmt.Sprint("TPC-H, SF", scale), rounds, all[0], all[1:]...))
}

func BenchmarkPeersTPCH1(b *testing.B)  { raceTPCH(b, 1, 7, 2, true) }
func BenchmarkPeersTPCH10(b *testing.B) { raceTPCH(b, 10, 3, 1, false) }

// BenchmarkPeersLookup finds orders by key, other ones in each round. DuckDB is told which file has each.
func BenchmarkPeersLookup(b *testing.B) {
	const keysPerFile, lookups = 600, 20
	s, db := serve(b), embedded(b)
	s.Rows(fmt.Sprintf("CREATE TABLE orders PARTITIONED BY (truncate(%d, o_orderkey)) AS %s WHERE o_orderkey < 6000000", keysPerFile, tpchRows(b, "orders")))
	files := s.Rows(`SELECT file_path FROM "orders$files" ORDER BY partition`)
	require.Len(b, files, 10_000)
	keys := func(round int) (keys []int) {
		for random := rand.New(rand.NewPCG(1, uint64(round))); len(keys) < lookups; {
			keys = append(keys, 32*random.IntN(6_000_000/32)+1+random.IntN(7)) // TPC-H uses 8 keys of each 32.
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

// per reports the time of one of the n things that a round does.
func (c contender) per(n int) contender {
	whole := c.run
	c.run = func(round int) (time.Duration, answer) {
		took, a := whole(round)
		return took / time.Duration(n), a
	}
	return c
}

// BenchmarkPeersScan counts and streams lineitem, which is partitioned by month.
func BenchmarkPeersScan(b *testing.B) {
	s, tables := serve(b), []string{"lineitem"}
	s.Rows(strings.Replace(createLineitem, "FROM input()", tpchRows(b, "lineitem"), 1))
	iceberg, py, jvm := s.reading(duckDBIceberg, tables...), s.reading(pyIceberg, tables...), s.reading(spark, tables...)

	for _, count := range [][2]string{
		{"`count(*)`", "SELECT count(*) FROM lineitem"},
		{"`count(*)` by month", "SELECT year(l_shipdate), month(l_shipdate), count(*) FROM lineitem GROUP BY 1, 2"},
	} {
		query := []string{count[1]}
		inPython := py.asking(target{}, 3, "query", always(query))
		if !strings.Contains(count[1], "GROUP") {
			inPython = py.asking(target{}, 3, "count", always("lineitem"))
		}
		publish(b, race(b, count[0], 9, s.asking(query...), s.embeddedOn(target{}, tables, query...),
			iceberg.asking(target{}, 0, "query", always(query)), inPython, jvm.asking(target{}, 0, "query", always(query))))
		require.Equal(b, []string{"0"}, s.Rows("SELECT max(files_scanned) FROM sys.queries WHERE sql = "+quote.Text(count[1])))
	}

	inSpark := jvm.asking(target{}, 1, "stream", always("lineitem"))
	inSpark.name, inSpark.cold = firstInSpark, true
	require.NoError(b, duckdb.With(duckdb.Config{AllowedDirs: []string{s.warehouse}}, func(conn *duckdb.Conn) error {
		publish(b, race(b, "Stream lineitem", 7,
			streaming(b, "", target{}, func() (array.RecordReader, error) { return s.Query(b.Context(), "FROM lineitem") }),
			streaming(b, limit, target{atMost: 1.25}, func() (array.RecordReader, error) {
				return conn.Query(b.Context(), "FROM read_parquet("+s.dataFiles("lineitem")+")", nil)
			}),
			iceberg.asking(target{}, 3, "stream", always("lineitem")), py.asking(target{}, 3, "stream", always("lineitem")), inSpark))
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
