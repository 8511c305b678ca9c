package bench

import (
	"bytes"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/internal/laketest"
	"github.com/flightlake/flightlake/internal/parquet/footer"
)

// cost is the time that some work took, on the clock and on the processors.
type cost struct{ wall, cpu time.Duration }

func costOf(b *testing.B, work func()) cost {
	used := func() time.Duration {
		var usage syscall.Rusage
		require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	start, before := time.Now(), used()
	work()
	return cost{time.Since(start), used() - before}
}

func medianCost(costs []cost) cost {
	var walls, cpus []time.Duration
	for _, c := range costs {
		walls, cpus = append(walls, c.wall), append(cpus, c.cpu)
	}
	slices.Sort(walls)
	slices.Sort(cpus)
	return cost{walls[len(walls)/2], cpus[len(cpus)/2]}
}

func reportOverhead(b *testing.B, name string, with, without []cost) {
	more, less := medianCost(with), medianCost(without)
	b.ReportMetric(float64(less.cpu.Microseconds())/1000, name+"-cpu-ms")
	b.ReportMetric(100*float64(more.cpu-less.cpu)/float64(less.cpu), name+"-cpu-%more")
	b.ReportMetric(100*float64(more.wall-less.wall)/float64(less.wall), name+"-wall-%more")
}

// hideChecksums renames them in a warehouse's files, which are otherwise the same to the byte.
func hideChecksums(b *testing.B, dir string) {
	for _, path := range laketest.Files(b, dir, ".parquet") {
		data, err := os.ReadFile(path)
		require.NoError(b, err)
		data = bytes.ReplaceAll(data, []byte("flightlake.crc32c"), []byte("someone.elses.key"))
		require.NoError(b, os.WriteFile(path, bytes.ReplaceAll(data, []byte("FLCRC32C"), []byte("UNSEALED")), 0o666))
		f, err := footer.Read(path)
		require.NoError(b, err)
		require.False(b, f.HasChecksums())
	}
}

func inSession(b *testing.B, dir string, use func(run func(sql string) cost)) {
	lake, err := engine.Open(b.Context(), engine.Config{Warehouse: dir, AllowPaths: []string{laketest.Tools("tpch")}})
	require.NoError(b, err)
	defer func() { require.NoError(b, lake.Close()) }()
	session := lake.NewSession()
	require.NoError(b, session.Set(b.Context(), "hot_cache", "false"))
	use(func(sql string) cost {
		return costOf(b, func() {
			rows, err := session.Query(b.Context(), sql)
			require.NoError(b, err)
			defer rows.Release()
			for rows.Next() {
				require.NotNil(b, rows.RecordBatch())
			}
			require.NoError(b, rows.Err())
		})
	})
}

// BenchmarkChecksums measures what they add to writing TPC-H's lineitem, and to queries of it: cold, in an engine
// that has read nothing, and warm. The files are in the operating system's cache, where the share is at its largest.
func BenchmarkChecksums(b *testing.B) {
	create := "CREATE TABLE lineitem AS " + tpchRows(b, "lineitem")
	sealed, plain := b.TempDir(), b.TempDir()
	var ingest cost
	for _, dir := range []string{sealed, plain} {
		inSession(b, dir, func(run func(string) cost) { ingest = run(create) })
	}
	hideChecksums(b, plain)

	b.Run("ingest", func(b *testing.B) {
		var without []cost
		for b.Loop() {
			dir := b.TempDir()
			require.NoError(b, os.CopyFS(dir, os.DirFS(plain)))
			files := laketest.Files(b, dir, ".parquet")
			sealing := costOf(b, func() {
				for _, path := range files {
					_, err := footer.Seal(path)
					require.NoError(b, err)
				}
			})
			without = append(without, cost{ingest.wall - sealing.wall, ingest.cpu - sealing.cpu})
		}
		reportOverhead(b, "ingest", []cost{ingest}, without)
	})
	for _, query := range []struct{ name, sql string }{
		{"all columns", "FROM lineitem"},
		{"Q1", `SELECT l_returnflag, l_linestatus, sum(l_quantity), sum(l_extendedprice * (1 - l_discount) * (1 + l_tax)), avg(l_discount), count(*)
			FROM lineitem WHERE l_shipdate <= DATE '1998-09-02' GROUP BY ALL`},
		{"one column", "SELECT sum(l_extendedprice) FROM lineitem"},
		{"one order", "FROM lineitem WHERE l_orderkey = 3000000"},
		{"first rows", "FROM lineitem LIMIT 10"},
	} {
		b.Run(query.name, func(b *testing.B) {
			cold, warm := map[string][]cost{}, map[string][]cost{}
			for b.Loop() {
				for _, dir := range []string{sealed, plain} {
					inSession(b, dir, func(run func(string) cost) {
						run("SELECT count(*) FROM lineitem") // It reads only the metadata.
						cold[dir] = append(cold[dir], run(query.sql))
						warm[dir] = append(warm[dir], run(query.sql))
					})
				}
			}
			reportOverhead(b, "cold", cold[sealed], cold[plain])
			reportOverhead(b, "warm", warm[sealed], warm[plain])
		})
	}
}
