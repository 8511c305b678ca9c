package auth

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestFailedLoginsAreSlowed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // The clock here is simulated.
		throttle := newThrottle()
		attempt := func(host, name string, right bool) time.Duration {
			start := time.Now()
			err := throttle.try(t.Context(), host, name, func() bool { return right })
			require.Equal(t, right, err == nil)
			return time.Since(start)
		}
		var waits []float64
		for range 9 {
			waits = append(waits, attempt("a", "ada", false).Seconds())
		}
		require.Equal(t, []float64{0, 0, 0, 0.5, 1, 2, 4, 8, 8}, waits)
		require.Zero(t, attempt("b", "ada", true)+attempt("a", "bo", true), "others are not slowed")
		require.Equal(t, maxDelay, attempt("a", "ada", true), "the right guess is no quicker")
		require.Zero(t, attempt("a", "ada", true))
	})
}

func TestAHashIsSlowAndSalted(t *testing.T) {
	first, err := Hash("pw")
	require.NoError(t, err)
	second, err := Hash("pw")
	require.NoError(t, err)
	require.Regexp(t, `^\$2a\$12\$`, first)
	require.NotEqual(t, first, second)
	_, err = New([]Account{{User: User{Name: "ada", Role: Reader}, Hash: "pw"}}, nil)
	require.ErrorContains(t, err, "flightlake passwd")
}
