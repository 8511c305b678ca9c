package pgsync

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pglogrepl"

	"github.com/flightlake/flightlake/internal/base/parallel"
)

const (
	// answerTimeout is how long PostgreSQL may take to say where its log ends, before the group counts as cut off.
	answerTimeout = 30 * time.Second
	// maxSamples bounds the memory of a stream that stays behind for days.
	maxSamples = 4096
)

// logClock records when PostgreSQL's log was first seen to reach each position. That gives the age of log which has not
// arrived yet, and which the stream therefore cannot date.
type logClock struct {
	mu sync.Mutex
	// end is the latest position that the server is known to have.
	end pglogrepl.LSN
	// samples rise in both position and time.
	samples []logSample
	// asked is when the unanswered query for the log's end was sent, or zero.
	asked time.Time
}

type logSample struct {
	end pglogrepl.LSN
	at  time.Time
}

func (c *logClock) ask() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.asked = time.Now()
}

// note records the end of the log, and drops the samples that the stream has passed.
func (c *logClock) note(end, received pglogrepl.LSN) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.end, c.asked = end, time.Time{}
	c.samples = slices.DeleteFunc(c.samples, func(s logSample) bool { return s.end <= received || s.end > end })
	switch n := len(c.samples); {
	case n == maxSamples: // The last then stands for all later log, which makes that seem older than it is.
		c.samples[n-1].end = end
	case end > received && (n == 0 || end > c.samples[n-1].end):
		c.samples = append(c.samples, logSample{end, time.Now()})
	}
}

func (c *logClock) logEnd() pglogrepl.LSN {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.end
}

// behind returns the age of the oldest log beyond a position. A server that does not answer may have written since it was asked.
func (c *logClock) behind(received pglogrepl.LSN) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	if i := slices.IndexFunc(c.samples, func(s logSample) bool { return s.end > received }); i >= 0 {
		return time.Since(c.samples[i].at)
	}
	if !c.asked.IsZero() && time.Since(c.asked) > statusInterval {
		return time.Since(c.asked)
	}
	return 0
}

// measure asks for the end of the log over a connection other than the stream's, which may be the one that hangs.
func (r *run) measure() error {
	for parallel.Sleep(r.ctx, statusInterval) {
		ctx, cancel := context.WithTimeout(r.ctx, answerTimeout)
		r.clock.ask()
		end, err := r.pg.logEnd(ctx)
		cancel()
		if err != nil {
			return fmt.Errorf("ask PostgreSQL where its log ends: %w", err)
		}
		r.clock.note(end, r.position())
	}
	return context.Cause(r.ctx)
}

// lag is the age of the oldest log that the follower has not dealt with, whether or not that has arrived.
func (f *follower) lag() time.Duration {
	lag := f.run.clock.behind(f.run.position())
	if waiting := f.feed.waiting(); waiting.from != 0 {
		// The time of the commit is by PostgreSQL's clock, which may be ahead of ours.
		lag = max(lag, time.Since(waiting.committed), time.Since(waiting.arrived))
	}
	return lag
}

// stalledSince returns the last time at which a source that is not being followed was up to date. If this service
// has never followed it, that is the time of the first call.
func (s *Service) stalledSince(source source) time.Time {
	since, _ := s.stalled.LoadOrStore(source.label(), time.Now())
	return since.(time.Time)
}
