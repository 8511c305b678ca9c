package pgsync

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/stretchr/testify/require"
)

func TestLogThatHasNotArrivedKeepsItsAge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const seconds = 3 * maxSamples
		var clock logClock
		for end := range pglogrepl.LSN(seconds) {
			clock.note(end+1, 0)
			time.Sleep(time.Second)
		}
		require.Len(t, clock.samples, maxSamples)
		require.Equal(t, seconds*time.Second, clock.behind(0))
		require.Equal(t, (seconds-10)*time.Second, clock.behind(10))
		require.Positive(t, clock.behind(seconds-1))
		require.Zero(t, clock.behind(seconds))

		clock.ask()
		time.Sleep(5 * time.Second)
		require.Equal(t, 5*time.Second, clock.behind(seconds), "a server that does not answer")
	})
}
