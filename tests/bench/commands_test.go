package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/laketest"
)

// BenchmarkLoadCSV runs flightlake load on a gigabyte of lineitem. DuckDB turns the same file into Parquet, compressed
// as flightlake does it, and as it does by default.
func BenchmarkLoadCSV(b *testing.B) {
	const rows = 8_000_000
	s := serve(b)
	file, out := filepath.Join(s.shared, "lineitem.csv"), quote.Text(filepath.Join(s.shared, "out.parquet"))
	db := embedded(b, fmt.Sprintf("COPY (%s UNION ALL %[1]s LIMIT %d) TO %s", tpchRows(b, "lineitem"), rows, quote.Text(file)))
	var clientMiB float64
	ours := contender{run: func(int) (time.Duration, answer) {
		s.Rows("DROP TABLE IF EXISTS lineitem PURGE")
		command := exec.Command(laketest.Binary(b), "load", "--url", s.Address, "lineitem", file)
		took := timed(func() {
			require.NoError(b, command.Start())
			defer watchPeak(command.Process.Pid, &clientMiB)()
			require.NoError(b, command.Wait())
		})
		return took, s.contents("lineitem")
	}}
	copying := func(name, options string, goal target) contender {
		return contender{name: name, target: goal, run: func(int) (time.Duration, answer) {
			return timed(func() {
				execute(b, db, fmt.Sprintf("COPY (FROM read_csv(%s)) TO %s (%s)", quote.Text(file), out, options))
			}), s.contents(out)
		}}
	}
	race(b, "Load CSV", 3, ours, copying("zstd", plainCopy, target{atMost: 1.3}), copying("Snappy", "FORMAT parquet", target{atMost: 1.3}))
	info, err := os.Stat(file)
	require.NoError(b, err)
	b.ReportMetric(float64(info.Size())/1e9, "file-GB")
	b.ReportMetric(clientMiB, "client-peak-MiB")
	b.ReportMetric(s.MiB("VmHWM"), "server-peak-MiB")
}

// watchPeak raises a figure to a process's peak memory, until stop. The usage at its exit would include its parent's.
func watchPeak(pid int, mib *float64) (stop func()) {
	done := make(chan struct{})
	var watching sync.WaitGroup
	watching.Go(func() {
		for {
			status, _ := os.ReadFile(fmt.Sprint("/proc/", pid, "/status")) // It may just have ended.
			var kib float64
			if _, rest, found := strings.Cut(string(status), "VmHWM:"); found {
				_, _ = fmt.Sscan(rest, &kib)
			}
			select {
			case <-done:
				return
			case <-time.After(100 * time.Millisecond):
				*mib = max(*mib, kib/1024)
			}
		}
	})
	return func() {
		close(done)
		watching.Wait()
	}
}

// BenchmarkStart is the time from starting the binary on a new warehouse to the answer of a first query.
func BenchmarkStart(b *testing.B) {
	laketest.Binary(b)
	var seconds []float64
	for range 9 {
		var s *server
		seconds = append(seconds, timed(func() {
			s = serve(b)
			s.Rows("SELECT 1")
		}).Seconds())
		s.Kill()
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(seconds), "median-s")
	b.ReportMetric(slices.Max(seconds), "worst-s")
}
