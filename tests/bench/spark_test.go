package bench

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"testing"
	"time"

	sparksql "github.com/apache/spark-connect-go/spark/sql"
	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/internal/laketest"
)

// serveWithSpark starts a server, and a Spark Connect server that has it as its catalog.
func serveWithSpark(b *testing.B) (s *server, url string) {
	b.Helper()
	require.NoError(b, installPeers())
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(b, err)
	require.NoError(b, listener.Close())
	url = "sc://" + listener.Addr().String()
	s = serve(b, "--spark-url", url)
	command := exec.Command(laketest.Tools("venv/bin/python"), "../interop/services.py", fmt.Sprint(listener.Addr().(*net.TCPAddr).Port), b.TempDir(), s.HTTP)
	command.Stderr = os.Stderr
	alive, inErr := command.StdinPipe()
	ready, outErr := command.StdoutPipe()
	require.NoError(b, errors.Join(inErr, outErr, command.Start()))
	b.Cleanup(func() { require.NoError(b, errors.Join(alive.Close(), command.Wait())) })
	require.True(b, bufio.NewScanner(ready).Scan(), "Spark did not start")
	return s, url
}

// BenchmarkSparkPassThrough races a query through flightlake with the same from Spark's own Go client.
func BenchmarkSparkPassThrough(b *testing.B) {
	s, url := serveWithSpark(b)
	s.Rows("CREATE TABLE t AS SELECT range AS id, range % 1000 AS g FROM range(20000000); SET engine = 'spark'")
	direct, err := sparksql.NewSessionBuilder().Remote(url).Build(b.Context())
	require.NoError(b, err)
	require.NoError(b, direct.Config().Set(b.Context(), "spark.sql.catalog.lake.cache-enabled", "false"))
	for _, work := range [][2]string{
		{"one row", "SELECT 1 AS one"},
		{"aggregate", "SELECT g, sum(id) FROM lake.main.t GROUP BY g"},
		{"1 GB", "SELECT id, repeat('x', 188) AS text FROM range(0, 5000000, 1, 50)"},
	} {
		counted := func(run func() int64) func(int) (time.Duration, answer) {
			return func(int) (time.Duration, answer) {
				var rows int64
				return timed(func() { rows = run() }), answer{{rows: rows}}
			}
		}
		race(b, work[0], 21, contender{run: counted(func() int64 { return s.drain(work[1]) })},
			contender{name: "direct", target: target{atMost: 1.1}, run: counted(func() int64 {
				frame, err := direct.Sql(b.Context(), work[1])
				require.NoError(b, err)
				table, err := frame.ToArrow(b.Context())
				require.NoError(b, err)
				defer (*table).Release()
				return (*table).NumRows()
			})})
		b.Logf("the server's peak is %.0f MiB", s.MiB("VmHWM"))
	}
}
