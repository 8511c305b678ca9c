package matview

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/flightlake/flightlake/internal/base/parallel"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/table/materialized"
)

// A search loads every table. It is made at most this often, and takes at most this share of the time.
const (
	minSearchInterval = 5 * time.Second
	// minRemoteInterval is for a catalog that takes a request for each table.
	minRemoteInterval = time.Minute
	searchShare       = 100
)

// Registry knows which tables of a lake are materialized views, and how their refreshes in this process have gone. It
// learns of this process's views as they are committed, and of others by searching the catalog now and then.
type Registry struct {
	lake catalog.Catalog
	// maxSearchInterval bounds the time until another server's view is found.
	maxSearchInterval time.Duration
	// changed wakes the scheduler.
	changed chan struct{}

	mu         sync.Mutex
	entries    map[catalog.Ident]*entry
	searching  sync.Mutex
	nextSearch time.Time
}

// entry is what this process knows of one view.
type entry struct {
	id        uuid.UUID
	targetLag time.Duration
	// turn is held while the view is refreshed.
	turn chan struct{}
	// freshAt is the start of the last refresh that succeeded. failures counts those since, of which err is the last.
	freshAt  time.Time
	failures int
	err      error
	// checkedAt is when the scheduler last started on the view, and running says that it has not finished.
	checkedAt time.Time
	running   bool
}

// NewRegistry returns one that has yet to search.
func NewRegistry(lake catalog.Catalog, maxSearchInterval time.Duration) *Registry {
	return &Registry{lake: lake, maxSearchInterval: maxSearchInterval, changed: make(chan struct{}, 1), entries: map[catalog.Ident]*entry{}}
}

// Note takes in a version of a table, which may be a view.
func (r *Registry) Note(t *catalog.Table) {
	if !t.IsMaterialized() {
		return
	}
	lag, _ := materialized.TargetLag(t.Properties()) // A view with a bad one has none.
	r.mu.Lock()
	defer r.mu.Unlock()
	e := r.entries[t.Ident]
	if e == nil || e.id != t.UUID() {
		e = &entry{id: t.UUID(), turn: make(chan struct{}, 1)}
		r.entries[t.Ident] = e
	}
	if e.targetLag != lag {
		e.targetLag = lag
		r.wake()
	}
}

func (r *Registry) wake() {
	select {
	case r.changed <- struct{}{}:
	default:
	}
}

// update calls a function with a view's entry, if it has one.
func (r *Registry) update(ident catalog.Ident, change func(*entry)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if e := r.entries[ident]; e != nil {
		change(e)
	}
}

// known returns the entries. A state of the catalog that is taken afterwards has each view that is not gone.
func (r *Registry) known() map[catalog.Ident]*entry {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.entries)
}

// HasScheduled reports whether any view is known to have a target lag.
func (r *Registry) HasScheduled() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.ContainsFunc(slices.Collect(maps.Values(r.entries)), func(e *entry) bool { return e.targetLag > 0 })
}

// Watch searches whenever that is due, until its context ends.
func (r *Registry) Watch(ctx context.Context) {
	for next := time.Now(); parallel.Sleep(ctx, time.Until(next)); {
		next, _ = r.search(ctx) // It is tried again.
	}
}

// search looks through the catalog if that is due, and returns when it is due next.
func (r *Registry) search(ctx context.Context) (next time.Time, _ error) {
	r.searching.Lock()
	defer r.searching.Unlock()
	start := time.Now()
	if start.Before(r.nextSearch) {
		return r.nextSearch, nil
	}
	known := r.known()
	state, err := r.lake.State(ctx, catalog.Current)
	if err != nil {
		return start.Add(minSearchInterval), err
	}
	idents, err := catalog.Idents(ctx, state)
	if err != nil {
		return start.Add(minSearchInterval), err
	}
	for _, ident := range idents {
		if t, _ := state.Load(ctx, ident); t != nil { // A query on an unreadable table says what is wrong with it.
			r.Note(t)
		}
	}
	for ident, e := range known {
		_, _ = r.load(ctx, state, ident, e) // To forget it if it is gone.
	}
	interval := max(minRemoteInterval, searchShare*time.Since(start))
	if r.lake.Abilities().Atomic {
		interval = max(minSearchInterval, searchShare*time.Since(start))
	}
	if ctx.Err() == nil {
		r.nextSearch = time.Now().Add(min(interval, r.maxSearchInterval))
	}
	return r.nextSearch, ctx.Err()
}

// load returns a view as a state has it, or nil if it is gone. It is then forgotten.
func (r *Registry) load(ctx context.Context, state catalog.State, ident catalog.Ident, known *entry) (*materialized.View, error) {
	t, err := state.Load(ctx, ident)
	if err != nil {
		return nil, err
	}
	if t != nil && t.IsMaterialized() {
		r.Note(t)
		return materialized.Read(t)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.entries[ident] == known {
		delete(r.entries, ident)
	}
	return nil, nil
}

// views returns all that can be read, in the order of their names, and the state that they are from.
func (r *Registry) views(ctx context.Context) (views []*materialized.View, state catalog.State, err error) {
	if _, err := r.search(ctx); err != nil {
		return nil, nil, err
	}
	entries := r.known()
	if len(entries) == 0 {
		return nil, nil, nil
	}
	if state, err = r.lake.State(ctx, catalog.Current); err != nil {
		return nil, nil, err
	}
	for _, ident := range slices.SortedFunc(maps.Keys(entries), catalog.Ident.Compare) {
		if view, _ := r.load(ctx, state, ident, entries[ident]); view != nil { // One broken view must not hide the others.
			views = append(views, view)
		}
	}
	return views, state, ctx.Err()
}

// Reflected returns the ids of the snapshots of a table from which the views' next refreshes start.
func (r *Registry) Reflected(ctx context.Context, t *catalog.Table) (ids []int64, _ error) {
	views, _, err := r.views(ctx)
	for _, view := range views {
		if source := find(view.Sources, t.UUID()); source != nil && !source.Indirect {
			ids = append(ids, source.Snapshot)
		}
	}
	return ids, err
}

// Lock waits until no other refresh in this process has any of a chain's views, and keeps them until unlock is called.
// Two that overlapped would do the same work, and could leave its views with different snapshots of one table.
func (r *Registry) Lock(ctx context.Context, chain *Chain) (unlock func(), _ error) {
	for _, view := range chain.Views {
		r.Note(view.Table)
	}
	var held []chan struct{}
	unlock = func() {
		for _, turn := range held {
			<-turn
		}
	}
	for _, ident := range chain.Idents() {
		turn := make(chan struct{}, 1)
		r.update(ident, func(e *entry) { turn = e.turn })
		select {
		case turn <- struct{}{}:
			held = append(held, turn)
		case <-ctx.Done():
			unlock()
			return nil, context.Cause(ctx)
		}
	}
	return unlock, nil
}

// Finished records how a refresh of a view has gone, which started at a time.
func (r *Registry) Finished(view catalog.Ident, started time.Time, err error) {
	r.update(view, func(e *entry) {
		if e.err = err; err != nil {
			e.failures++
		} else {
			e.freshAt, e.failures = started, 0
		}
	})
	r.wake()
}
