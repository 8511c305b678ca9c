package matview

import (
	"context"
	"sync"
	"time"

	"github.com/flightlake/flightlake/internal/catalog"
)

const (
	// maxRunning scheduled refreshes run at once, so that a long one does not hold up the rest.
	maxRunning = 4
	// maxRetryWait bounds the wait after a failure, which doubles each time.
	maxRetryWait = time.Minute
)

// nextRun is half the target lag after the last one, which leaves the other half for the refresh itself.
func (e *entry) nextRun() time.Time {
	wait := e.targetLag / 2
	if e.failures > 0 {
		wait = min(time.Second<<min(e.failures-1, 10), maxRetryWait)
	}
	return e.checkedAt.Add(wait)
}

// Schedule refreshes the views that have a target lag whenever they are stale, until its context ends.
func (r *Registry) Schedule(ctx context.Context, refresh func(context.Context, catalog.Ident) error) {
	var running sync.WaitGroup
	defer running.Wait()
	for ctx.Err() == nil {
		next, _ := r.search(ctx) // It is tried again, and the known views go on meanwhile.
		due, later := r.takeDue(next)
		for ident, e := range due {
			running.Go(func() { r.runScheduled(ctx, ident, e, refresh) })
		}
		select {
		case <-ctx.Done():
		case <-r.changed:
		case <-time.After(time.Until(later)):
		}
	}
}

// takeDue marks as running the views that are due, the longest overdue first. It also returns when the next is due, or else a given time.
func (r *Registry) takeDue(latest time.Time) (due map[catalog.Ident]*entry, later time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for due = map[catalog.Ident]*entry{}; ; {
		var first catalog.Ident
		running, at := 0, latest
		for ident, e := range r.entries {
			if e.running {
				running++
			} else if e.targetLag > 0 && e.nextRun().Before(at) {
				first, at = ident, e.nextRun()
			}
		}
		if running >= maxRunning {
			return due, latest
		}
		e := r.entries[first]
		if e == nil || at.After(time.Now()) {
			return due, at
		}
		due[first], e.running, e.checkedAt = e, true, time.Now()
	}
}

func (r *Registry) runScheduled(ctx context.Context, ident catalog.Ident, e *entry, refresh func(context.Context, catalog.Ident) error) {
	started := time.Now()
	stale, err := r.isStale(ctx, ident, e)
	if stale {
		err = refresh(ctx, ident)
	}
	if ctx.Err() == nil {
		r.Finished(ident, started, err)
	}
	r.mu.Lock()
	e.running = false
	r.mu.Unlock()
	r.wake()
}

// isStale needs only the catalog, so that an idle view costs no query.
func (r *Registry) isStale(ctx context.Context, ident catalog.Ident, e *entry) (bool, error) {
	state, err := r.lake.State(ctx, catalog.Current)
	if err != nil {
		return false, err
	}
	view, err := r.load(ctx, state, ident, e)
	if view == nil || view.TargetLag == 0 {
		return false, err
	}
	since, err := view.StaleSince(ctx, state)
	return !since.IsZero(), err
}
