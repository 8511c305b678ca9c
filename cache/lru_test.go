package cache_test

import (
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/cache"
)

func held(c *cache.LRU[int], keys ...string) (found []string) {
	for _, key := range keys {
		if _, ok := c.Get(key); ok {
			found = append(found, key)
		}
	}
	return found
}

func TestBytesBoundTheCache(t *testing.T) {
	c := cache.NewLRU[int](cache.Limits{MaxBytes: 10, MaxEntryBytes: 6})
	c.Add("a", 1, 4)
	c.Add("b", 2, 4)
	c.Add("b", 2, 5)
	c.Get("a")
	c.Add("too large", 3, 7)
	c.Add("c", 4, 4)
	require.Equal(t, cache.Stats{Entries: 2, Bytes: 8, Hits: 1, Evictions: 1}, c.Stats())
	require.Equal(t, []string{"a", "c"}, held(c, "a", "b", "c", "too large"))
	c.Remove("a")
	require.EqualValues(t, 4, c.Stats().Bytes)

	off := cache.NewLRU[int](cache.Limits{})
	off.Add("a", 1, 0)
	require.Empty(t, held(off, "a"))
}

func TestIdleEntriesExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := cache.NewLRU[int](cache.Limits{MaxBytes: 10, MaxIdle: time.Hour})
		c.Add("used", 1, 1)
		c.Add("idle", 2, 1)
		time.Sleep(40 * time.Minute)
		c.Get("used")
		time.Sleep(40 * time.Minute)
		require.Equal(t, []string{"used"}, held(c, "used", "idle"))
	})
}

func TestCallersShareALoad(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := cache.NewLRU[int](cache.Limits{MaxBytes: 10})
		failure := errors.New("failure")
		_, err := c.Load(t.Context(), "a", func() (int, int64, error) { return 0, 0, failure })
		require.ErrorIs(t, err, failure)

		var loads atomic.Int32
		var callers sync.WaitGroup
		for range 8 {
			callers.Go(func() {
				value, err := c.Load(t.Context(), "a", func() (int, int64, error) {
					time.Sleep(time.Second)
					return int(loads.Add(1)), 1, nil
				})
				assert.NoError(t, err)
				assert.Equal(t, 1, value)
			})
		}
		callers.Wait()
		require.EqualValues(t, 1, loads.Load())
	})
}
