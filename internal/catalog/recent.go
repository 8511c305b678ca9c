package catalog

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/flightlake/flightlake/cache"
)

// Cached lets queries use, for a time, what a catalog said about some schemas and tables, and its list of schemas.
type Cached struct {
	Lake
	names  []string
	expiry time.Duration

	mu      sync.Mutex
	entries map[question]remembered // Replaced when a commit makes them doubtful, so that no slow reader brings back an old one.
	stats   cache.Stats
}

type question struct {
	kind  string
	ident Ident
}

type remembered struct {
	value any
	asked time.Time
}

// WithCache caches what is named as schema, as schema.table, or by *.
func WithCache(lake Lake, names []string, expiry time.Duration) *Cached {
	return &Cached{Lake: lake, names: names, expiry: expiry, entries: map[question]remembered{}}
}

func (c *Cached) covers(ident Ident) bool {
	return slices.ContainsFunc(c.names, func(name string) bool {
		return name == "*" || ident.Schema == "" || strings.EqualFold(name, ident.Schema) || strings.EqualFold(name, ident.String())
	})
}

// Stats describes the cache. It does not count bytes, which are those of the metadata.
func (c *Cached) Stats() cache.Stats {
	c.mu.Lock()
	defer c.mu.Unlock()
	stats := c.stats
	stats.Entries = int64(len(c.entries))
	return stats
}

// Commit implements Catalog. This server's own commits show at once.
func (c *Cached) Commit(ctx context.Context, changes Changes) error {
	err := c.Lake.Commit(ctx, changes)
	if len(changes.CreateSchemas)+len(changes.DropSchemas) > 0 || slices.ContainsFunc(changes.Swaps, func(s Swap) bool { return c.covers(s.Ident) }) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.entries = map[question]remembered{}
	}
	return err
}

// State implements Catalog.
func (c *Cached) State(ctx context.Context, age Age) (State, error) {
	if age == Current || len(c.names) == 0 {
		return c.Lake.State(ctx, age)
	}
	return &recentState{cache: c}, nil
}

type recentState struct {
	cache   *Cached
	current answers[struct{}, State]
}

func recall[V any](ctx context.Context, s *recentState, q question, ask func(State) (V, error)) (value V, err error) {
	c, covered := s.cache, s.cache.covers(q.ident)
	c.mu.Lock()
	entries := c.entries
	entry, known := entries[q]
	if known = known && time.Since(entry.asked) < c.expiry; known {
		c.stats.Hits++
	} else if covered {
		c.stats.Misses++
	}
	c.mu.Unlock()
	if known {
		return entry.value.(V), nil
	}
	asked := time.Now()
	// What is to be remembered cannot come from a state older than the entries.
	open := func() (State, error) { return c.Lake.State(ctx, Current) }
	var state State
	if covered {
		state, err = open()
	} else {
		state, err = s.current.get(struct{}{}, open)
	}
	if err != nil {
		return value, err
	}
	if value, err = ask(state); err == nil && covered {
		c.mu.Lock()
		defer c.mu.Unlock()
		for old, entry := range entries {
			if time.Since(entry.asked) >= c.expiry {
				delete(entries, old)
				c.stats.Evictions++
			}
		}
		entries[q] = remembered{value, asked}
	}
	return value, err
}

func (s *recentState) Schemas(ctx context.Context) ([]string, error) {
	names, err := recall(ctx, s, question{kind: "schemas"}, func(state State) ([]string, error) { return state.Schemas(ctx) })
	return slices.Clone(names), err
}

func (s *recentState) Tables(ctx context.Context, schema string) ([]string, error) {
	names, err := recall(ctx, s, question{"tables", Ident{Schema: schema}}, func(state State) ([]string, error) { return state.Tables(ctx, schema) })
	return slices.Clone(names), err
}

func (s *recentState) Views(ctx context.Context, schema string) ([]string, error) {
	names, err := recall(ctx, s, question{"views", Ident{Schema: schema}}, func(state State) ([]string, error) { return state.Views(ctx, schema) })
	return slices.Clone(names), err
}

func (s *recentState) Load(ctx context.Context, ident Ident) (*Table, error) {
	return recall(ctx, s, question{"table", ident}, func(state State) (*Table, error) { return state.Load(ctx, ident) })
}
