package bench

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/metadata"

	"github.com/flightlake/flightlake/internal/laketest"
)

const accounts = 100_000

// mixedStatement is a lookup, an aggregate, an append or an update, in the shares 70, 10, 15 and 5.
func mixedStatement(random *rand.Rand) (sql string, appends bool) {
	id := random.IntN(accounts)
	switch kind := random.IntN(100); {
	case kind < 70:
		return fmt.Sprintf("FROM accounts WHERE id = %d", id), false
	case kind < 80:
		return "SELECT branch, sum(balance) FROM accounts GROUP BY ALL", false
	case kind < 95:
		return fmt.Sprintf("INSERT INTO events SELECT %d, now() FROM range(10)", id), true
	}
	return fmt.Sprintf("UPDATE accounts SET balance = balance + 1 WHERE id = %d", id), false
}

// mix runs some clients for a time on new tables, and returns the statements that finished in a second.
func (s *server) mix(clients int, duration time.Duration) float64 {
	s.Rows(fmt.Sprintf(`DROP TABLE IF EXISTS accounts; DROP TABLE IF EXISTS events; CREATE TABLE events (account BIGINT, seen TIMESTAMPTZ);
		CREATE TABLE accounts PARTITIONED BY (bucket(8, id)) AS SELECT range AS id, range %% 50 AS branch, 0::BIGINT AS balance FROM range(%d)`, accounts))
	var group errgroup.Group
	var done, appended atomic.Int64
	start := time.Now()
	for i := range clients {
		client, random := laketest.Dial(s.b, s.Address), rand.New(rand.NewPCG(1, uint64(i)))
		group.Go(func() error {
			for time.Since(start) < duration {
				sql, appends := mixedStatement(random)
				if err := client.Err(sql); err != nil {
					return fmt.Errorf("%s: %w", sql, err)
				}
				done.Add(1)
				if appends {
					appended.Add(10)
				}
			}
			return client.Close()
		})
	}
	require.NoError(s.b, group.Wait())
	rate := float64(done.Load()) / time.Since(start).Seconds()
	require.Equal(s.b, []string{strconv.FormatInt(appended.Load(), 10)}, s.Rows("SELECT count(*) FROM events"))
	return rate
}

// BenchmarkLoad mixes reads and writes from 64 clients for two minutes, and from fewer for as long.
// All get the same time, since a table's metadata grows with its commits.
func BenchmarkLoad(b *testing.B) {
	s := serve(b)
	var best, rate float64
	for _, clients := range []int{1, 4, 16, 64} {
		rate = s.mix(clients, 2*time.Minute)
		best = max(best, rate)
		b.ReportMetric(rate, fmt.Sprintf("per-s-at-%d", clients))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(rate/best, "of-best")
	b.ReportMetric(s.MiB("VmHWM"), "peak-MiB")
}

// BenchmarkPeersLoad runs the mix from 16 clients, on a new server each time, beside the earlier program.
// Its time for a statement is the inverse of throughput. The two finish different statements, so mix checks each by itself.
func BenchmarkPeersLoad(b *testing.B) {
	requireEarlier(b)
	mixing := func(start starter) contender {
		return contender{cold: true, run: func(int) (time.Duration, answer) {
			s := start(b)
			defer s.Kill()
			return time.Duration(float64(time.Second) / s.mix(16, sized(time.Second, 10*time.Second))), nil
		}}
	}
	publish(b, race(b, "Mixed load, 16 clients", 2, mixing(serve), mixing(serveEarlier).as(earlier, target{timesFaster: 4})))
}

// BenchmarkLogin runs SELECT 1 a thousand times with credentials, and on a server that needs none.
func BenchmarkLogin(b *testing.B) {
	open, guarded := serve(b), serve(b, "--password", "secret")
	loggedIn, err := guarded.Client.Client.Client.AuthenticateBasicToken(b.Context(), "admin", "secret")
	require.NoError(b, err)
	headers, _ := metadata.FromOutgoingContext(loggedIn)
	selects := func(client *laketest.Client) func() time.Duration {
		return func() time.Duration {
			return timed(func() {
				for range 1000 {
					client.Rows("SELECT 1")
				}
			})
		}
	}
	b.Run("Token", func(b *testing.B) {
		compare(b, 7, selects(laketest.Dial(b, guarded.Address, laketest.Authorized(headers.Get("authorization")[0]))), selects(open.Client))
	})
	b.Run("PasswordOnEachCall", func(b *testing.B) {
		compare(b, 7, selects(laketest.DialAs(b, guarded.Address, "admin", "secret")), selects(open.Client))
	})
}
