// Package activity keeps account of the statements that run and have run, and limits how many run at once.
package activity

import (
	"context"
	"sync"
	"time"
)

// The states of a statement. The first four are its phases.
const (
	Queued     = "queued"
	Planning   = "planning"
	Running    = "running"
	Committing = "committing"
	Finished   = "finished"
	Failed     = "failed"
	Cancelled  = "cancelled"
)

// Stats describe one run of a statement.
type Stats struct {
	ID, SessionID int64
	User          string
	// Kind is "query" or "write". SQL is the start of the text, with what looks like a secret hidden.
	Kind, SQL string
	State     string
	Started   time.Time
	// The time in each phase. That of a query's run includes waiting for its client to read.
	Queued, Planning, Running, Committing time.Duration
	// The totals are of the tables read, and the rest of what pruning left of them.
	FilesTotal, FilesScanned, BytesTotal, BytesScanned int64
	RowsReturned, RowsChanged                          int64
	// Progress estimates, from 0 to 1, how much of the current step is done. It is 0 without the setting track_progress.
	Progress float64
	Err      error
	// Background says that the console runs it for one of its own views. It is forgotten when it ends.
	Background bool

	scans *[]Scan // By pointer, so that Stats stay comparable.
}

// InProgress reports whether the statement has yet to end.
func (s Stats) InProgress() bool {
	return s.State != Finished && s.State != Failed && s.State != Cancelled
}

// Duration returns the time in all phases.
func (s Stats) Duration() time.Duration { return s.Queued + s.Planning + s.Running + s.Committing }

// Query is a statement in progress. Its methods are safe for concurrent use, and do nothing on nil.
type Query struct {
	cancel context.CancelCauseFunc

	mu    sync.Mutex
	stats Stats
	since time.Time
	gauge func() float64
	marks int
}

// Gauge sets the function that reports Progress. Once Gauge returns, the previous function is not called again.
func (q *Query) Gauge(gauge func() float64) { q.Update(func(*Stats) { q.gauge = gauge }) }

// Update changes the counts.
func (q *Query) Update(change func(*Stats)) {
	if q != nil {
		q.mu.Lock()
		defer q.mu.Unlock()
		change(&q.stats)
	}
}

// Enter starts a phase, and returns a function that goes back to the one before.
func (q *Query) Enter(phase string) (back func()) {
	var before string
	q.Update(func(s *Stats) {
		q.account()
		before, s.State = s.State, phase
	})
	return func() { q.Enter(before) }
}

// Stats returns the counts so far.
func (q *Query) Stats() (stats Stats) {
	q.Update(func(s *Stats) {
		q.account()
		stats = *s
		if q.gauge != nil {
			stats.Progress = q.gauge()
		}
	})
	return stats
}

func (q *Query) account() {
	s, now := &q.stats, time.Now()
	spent := now.Sub(q.since)
	q.since = now
	switch s.State {
	case Queued:
		s.Queued += spent
	case Planning:
		s.Planning += spent
	case Running:
		s.Running += spent
	case Committing:
		s.Committing += spent
	}
}
