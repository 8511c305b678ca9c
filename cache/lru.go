// Package cache keeps immutable values in bounded memory, and copies of immutable files on a bounded
// disk. It knows nothing of what it holds.
package cache

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"golang.org/x/sync/singleflight"

	"github.com/flightlake/flightlake/internal/base/parallel"
)

// Limits bound a cache. The zero value keeps nothing.
type Limits struct {
	// MaxBytes bounds all entries together.
	MaxBytes int64
	// MaxEntryBytes keeps larger values out. Zero means MaxBytes.
	MaxEntryBytes int64
	// MaxIdle drops an entry that has not been used for this long. Zero means never.
	MaxIdle time.Duration
}

// Stats count what a cache holds and has done.
type Stats struct {
	Entries, Bytes          int64
	Hits, Misses, Evictions int64
}

// LRU is a cache that drops its least recently used values first. It is safe for concurrent use.
type LRU[V any] struct {
	limits Limits
	loads  singleflight.Group

	mu      sync.Mutex
	entries *simplelru.LRU[string, *entry[V]]
	stats   Stats
}

type entry[V any] struct {
	value    V
	bytes    int64
	lastUsed time.Time
}

// NewLRU returns an empty cache.
func NewLRU[V any](limits Limits) *LRU[V] {
	if limits.MaxEntryBytes == 0 || limits.MaxEntryBytes > limits.MaxBytes {
		limits.MaxEntryBytes = limits.MaxBytes
	}
	c := &LRU[V]{limits: limits}
	// The only error is for a size below one. Bytes bound the cache, not the count.
	c.entries, _ = simplelru.NewLRU(math.MaxInt, func(_ string, e *entry[V]) { c.stats.Bytes -= e.bytes })
	return c
}

// Get returns the value for key, if the cache has it.
func (c *LRU[V]) Get(key string) (value V, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	c.trim(now)
	e, ok := c.entries.Get(key)
	if !ok {
		return value, false
	}
	c.stats.Hits++
	e.lastUsed = now
	return e.value, true
}

// Load returns the value for key, calling load for it and its size if the cache lacks it.
// Concurrent callers share one call, which goes on if their contexts end. An error is not kept.
func (c *LRU[V]) Load(ctx context.Context, key string, load func() (V, int64, error)) (V, error) {
	if value, ok := c.Get(key); ok {
		return value, nil
	}
	return parallel.UnlessCancelled(ctx, func() (V, error) { return c.loadOnce(key, load) })
}

func (c *LRU[V]) loadOnce(key string, load func() (V, int64, error)) (V, error) {
	shared, err, _ := c.loads.Do(key, func() (any, error) {
		if value, ok := c.Get(key); ok {
			return value, nil
		}
		c.mu.Lock()
		c.stats.Misses++
		c.mu.Unlock()
		value, bytes, err := load()
		if err == nil {
			c.Add(key, value, bytes)
		}
		return value, err
	})
	value, _ := shared.(V)
	return value, err
}

// Add stores a value of the given size.
func (c *LRU[V]) Add(key string, value V, bytes int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries.Remove(key)
	if c.limits.MaxBytes == 0 || bytes > c.limits.MaxEntryBytes {
		return
	}
	now := time.Now()
	c.entries.Add(key, &entry[V]{value, bytes, now})
	c.stats.Bytes += bytes
	c.trim(now)
}

// Remove drops the value for key.
func (c *LRU[V]) Remove(key string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries.Remove(key)
}

// Clear drops all values.
func (c *LRU[V]) Clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries.Purge()
}

// Stats returns the current counts.
func (c *LRU[V]) Stats() Stats {
	c.mu.Lock()
	defer c.mu.Unlock()
	stats := c.stats
	stats.Entries = int64(c.entries.Len())
	return stats
}

func (c *LRU[V]) trim(now time.Time) {
	for {
		_, oldest, ok := c.entries.GetOldest()
		if !ok {
			return
		}
		expired := c.limits.MaxIdle > 0 && now.Sub(oldest.lastUsed) > c.limits.MaxIdle
		if !expired && c.stats.Bytes <= c.limits.MaxBytes {
			return
		}
		c.entries.RemoveOldest()
		c.stats.Evictions++
	}
}
