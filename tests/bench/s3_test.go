package bench

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/internal/laketest"
)

const s3Latency = 30 * time.Millisecond

// distant is a store that adds latency to each request, and a catalog for servers on it.
type distant struct {
	*laketest.S3
	flags []string
}

func newDistant(b *testing.B) distant {
	d := distant{S3: laketest.StartS3(b, s3Latency)}
	d.flags = []string{"--warehouse", "s3://lake/ours", "--catalog", "sqlite:" + filepath.Join(b.TempDir(), "catalog.db")}
	properties := d.Properties()
	for key, value := range properties {
		d.flags = append(d.flags, "--catalog-property", key+"="+value)
	}
	properties["warehouse"] = "s3://lake/theirs"
	text, err := json.Marshal(properties)
	require.NoError(b, err)
	b.Setenv("PEER_PROPERTIES", string(text))
	return d
}

// serve starts a server with empty caches, and returns a session that reads Parquet.
func (d distant) serve(b *testing.B) *server {
	return serve(b, append(d.flags, "--data-dir", b.TempDir())...).cold()
}

// BenchmarkS3WarmTPCH runs the 22 queries on S3, with the cache that their own first run has filled, and on a local disk.
func BenchmarkS3WarmTPCH(b *testing.B) {
	d, local := newDistant(b), serve(b).cold()
	loadTPCH(d.serve(b), 1)
	s, queries := d.serve(b), loadTPCH(local, 1).queries
	runAll := func(s *server) func() time.Duration {
		return func() time.Duration {
			return timed(func() {
				for _, query := range queries {
					s.drain(query)
				}
			})
		}
	}
	cold := runAll(s)()
	d.Requests()
	compare(b, 7, runAll(s), runAll(local))
	requests, _ := d.Requests()
	require.Empty(b, requests)
	b.ReportMetric(cold.Seconds(), "cold-s")
}

// BenchmarkS3Cold reads lineitem, by month, on a server that has just started.
func BenchmarkS3Cold(b *testing.B) {
	d := newDistant(b)
	writer := d.serve(b)
	writer.Rows("CREATE TABLE lineitem PARTITIONED BY (month(l_shipdate)) SORTED BY (l_orderkey) AS " + tpchRows(b, "lineitem"))
	metadata := d.Keys(".metadata.json")[0]
	cold := func(b *testing.B, query string) (took time.Duration, moved int64) {
		s := d.serve(b)
		defer s.Kill()
		d.Requests()
		took = timed(func() { s.drain(query) })
		_, moved = d.Requests()
		return took, moved
	}
	b.Run("Bytes", func(b *testing.B) {
		for name, columns := range map[string][2]string{"wide": {"l_extendedprice", "l_discount"}, "narrow": {"l_quantity", "l_returnflag"}} {
			var ids []string
			for _, column := range columns {
				ids = append(ids, "column_sizes["+writer.Rows("SELECT ordinal_position FROM information_schema.columns WHERE column_name = '" + column + "'")[0]+"]")
			}
			needed, err := strconv.ParseFloat(writer.Rows(`SELECT sum(` + strings.Join(ids, " + ") + `) FROM "lineitem$files"`)[0], 64)
			require.NoError(b, err)
			_, moved := cold(b, fmt.Sprintf("SELECT sum(%s) FROM lineitem GROUP BY %s", columns[0], columns[1]))
			b.ReportMetric(float64(moved)/needed, name+"-ratio")
		}
		took, moved := cold(b, "FROM lineitem LIMIT 100")
		b.ReportMetric(float64(moved)/(1<<20), "limit-MiB")
		b.ReportMetric(float64(took.Milliseconds()), "limit-ms")
		b.ReportMetric(0, "ns/op")
	})
	for name, columns := range map[string][]string{"TwoColumns": {"l_extendedprice", "l_discount"}, "AllColumns": {"*"}} {
		b.Run(name, func(b *testing.B) {
			compare(b, 5, func() time.Duration {
				took, _ := cold(b, "SELECT "+strings.Join(columns, ", ")+" FROM lineitem")
				return took
			}, pyiceberg(b, "scan", "s3://lake/"+metadata, columns))
		})
	}
}

// BenchmarkS3ReadParquet sums two columns of lineitem, as one file that is no table's, on a server that has just started.
func BenchmarkS3ReadParquet(b *testing.B) {
	d := newDistant(b)
	d.flags = append(d.flags, "--allow-path", "s3://lake/landed")
	data, err := os.ReadFile(tpchFile(b, "lineitem", 1))
	require.NoError(b, err)
	d.Put("landed/lineitem.parquet", data)
	const file = "('s3://lake/landed/lineitem.parquet')"
	var moved int64
	ours := contender{run: func(round int) (time.Duration, answer) {
		s := d.serve(b)
		defer s.Kill()
		d.Requests()
		took, sums := s.asking("SELECT sum(l_extendedprice), sum(l_discount) FROM read_parquet" + file).run(round)
		_, moved = d.Requests()
		return took, sums
	}}
	arguments := always("lake/landed/lineitem.parquet", []string{"l_extendedprice", "l_discount"})
	pyArrow := startPeer(b, pyIceberg, b.TempDir()).asking(target{atMost: 1}, 5, "read_parquet", arguments)
	pyArrow.name = "PyArrow"
	race(b, b.Name(), 5, ours, pyArrow)
	sizes := d.serve(b).Rows("SELECT sum(total_compressed_size) FROM parquet_metadata" + file + " WHERE path_in_schema IN ('l_extendedprice', 'l_discount')")
	needed, err := strconv.ParseFloat(sizes[0], 64)
	require.NoError(b, err)
	b.ReportMetric(float64(moved)/needed, "bytes-ratio")
}

// BenchmarkS3Ingest sends lineitem from a client's memory into a new table without partitions.
func BenchmarkS3Ingest(b *testing.B) {
	s, batches := newDistant(b).serve(b), load(b, tpchRows(b, "lineitem"))
	compare(b, 3, func() time.Duration {
		s.Rows("DROP TABLE IF EXISTS lineitem PURGE")
		return timed(func() { require.Equal(b, countRows(batches), s.send("CREATE TABLE lineitem AS FROM input()", batches)) })
	}, pyiceberg(b, "ingest", tpchFile(b, "lineitem", 1)))
}
