package activity

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

// historyLength is how many statements are remembered after their end.
const historyLength = 1000

// Registry has the statements of one engine. The zero value is ready to use.
type Registry struct {
	mu      sync.Mutex
	lastID  int64
	running map[int64]*Query
	history []Stats
}

// Start gives a statement its id, and keeps the means to cancel it.
func (r *Registry) Start(stats Stats, cancel context.CancelCauseFunc) *Query {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lastID++
	if r.running == nil {
		r.running = map[int64]*Query{}
	}
	stats.ID, stats.State, stats.Started = r.lastID, Queued, time.Now()
	r.running[stats.ID] = &Query{cancel: cancel, stats: stats, since: stats.Started}
	return r.running[stats.ID]
}

// End moves a statement into the history.
func (r *Registry) End(q *Query, err error) Stats {
	stats := q.Stats()
	stats.Err = err
	switch {
	case err == nil:
		stats.State = Finished
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		stats.State = Cancelled
	default:
		stats.State = Failed
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.running, stats.ID)
	if !stats.Background {
		r.history = append(r.history[max(len(r.history)+1-historyLength, 0):], stats)
	}
	return stats
}

// Running returns the statements in progress.
func (r *Registry) Running() []Stats {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.appendRunning(nil)
}

// All returns those and the history, in the order of their ids.
func (r *Registry) All() []Stats {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.appendRunning(slices.Clone(r.history))
}

func (r *Registry) appendRunning(all []Stats) []Stats {
	for _, q := range r.running {
		all = append(all, q.Stats())
	}
	slices.SortFunc(all, func(a, b Stats) int { return cmp.Compare(a.ID, b.ID) })
	return all
}

// Cancel stops a statement, if it is in progress and allowed returns true for its user.
func (r *Registry) Cancel(id int64, allowed func(user string) bool, cause error) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	q := r.running[id]
	if q == nil || !allowed(q.Stats().User) {
		return false
	}
	q.cancel(cause)
	return true
}

// Forget drops all texts, which may hold values that were just erased.
func (r *Registry) Forget() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i := range r.history {
		r.history[i].SQL, r.history[i].Err = "", nil
	}
	for _, q := range r.running {
		q.Update(func(s *Stats) { s.SQL = "" })
	}
}
