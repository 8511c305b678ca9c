package activity_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/internal/base/activity"
	"github.com/flightlake/flightlake/internal/base/fault"
)

// hold takes a slot for a new statement, until the test ends.
func hold(t *testing.T, limit *activity.Limit) context.Context {
	t.Helper()
	ctx := activity.WithTurns(t.Context())
	release, err := limit.Take(ctx)
	require.NoError(t, err)
	t.Cleanup(release)
	return ctx
}

func TestOnlyAClientThatIsMostlyAbsentCostsItsTurn(t *testing.T) {
	for name, c := range map[string]struct {
		wait, work time.Duration
		yields     bool
	}{
		"stopped":   {time.Hour, time.Millisecond, true},
		"trickling": {20 * time.Millisecond, time.Millisecond, true},
		"brisk":     {20 * time.Millisecond, 10 * time.Millisecond, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			limit := activity.NewLimit("max_queries", 1, time.Minute)
			ctx := hold(t, limit)
			yielded := false
			for range 20 {
				resume := activity.AwaitClient(ctx)
				time.Sleep(c.wait)
				synctest.Wait()
				if limit.TryEnter() {
					yielded = true
					limit.Leave()
				}
				resume()
				require.False(t, limit.TryEnter(), "a statement at work has its turn")
				time.Sleep(c.work)
			}
			require.Equal(t, c.yields, yielded, name)
		})
	}
}

func TestPausedStatementsAreBoundedByMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limit, hasMemory := activity.NewLimit("max_queries", 1, time.Minute), true
		limit.HasMemory = func() bool { return hasMemory }
		for range 20 {
			defer activity.AwaitClient(hold(t, limit))()
		}
		hasMemory = false
		refused := make(chan error)
		go func() { refused <- limit.Enter(t.Context()) }()
		time.Sleep(time.Second)
		require.False(t, limit.ShouldEvict(false))
		require.True(t, limit.ShouldEvict(true))
		require.ErrorIs(t, <-refused, fault.Exhausted)
		require.Zero(t, limit.Waiting())
	})
}

func TestPausedStatementsThatFillMemoryAreEvictedOneAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limit, full := activity.NewLimit("max_queries", 16, time.Minute), true
		limit.IsFull = func() bool { return full }
		defer activity.AwaitClient(hold(t, limit))()
		time.Sleep(time.Second)
		require.False(t, limit.ShouldEvict(true), "nobody waits")

		entered := make(chan error)
		go func() { entered <- limit.Enter(t.Context()) }()
		synctest.Wait()
		require.True(t, limit.ShouldEvict(false))
		require.False(t, limit.ShouldEvict(true), "the first has yet to free its memory")

		full = false
		time.Sleep(time.Second)
		require.False(t, limit.ShouldEvict(true))
		require.NoError(t, <-entered)

		full = true
		require.True(t, limit.TryEnter(), "the running statement may be the one that fills memory")
	})
}

func TestAPausedStatementYieldsEveryTurnAndNeverQueuesAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		statements, sorts := activity.NewQueue(1), activity.NewQueue(1)
		slow := hold(t, statements)
		release, err := sorts.Take(slow)
		require.NoError(t, err)
		resume := activity.AwaitClient(slow)
		hold(t, statements)
		require.NoError(t, sorts.Enter(t.Context()))
		release() // While it is paused.
		resume()
		require.False(t, sorts.TryEnter())
		sorts.Leave()
		require.True(t, sorts.TryEnter())
		require.False(t, statements.TryEnter())
	})
}
