package address

import (
	"context"
	"sync"
	"time"

	"github.com/flightlake/flightlake/internal/base/parallel"
)

// pace spaces requests evenly, in order of arrival. It books no times ahead, so a caller that is
// cancelled leaves no gap, and a hold also stops those that already wait.
type pace struct {
	interval time.Duration
	// turn is held by the caller that goes next.
	turn chan struct{}

	mu   sync.Mutex
	next time.Time
}

func newPace(rate float64) *pace {
	return &pace{interval: time.Duration(float64(time.Second) / rate), turn: make(chan struct{}, 1)}
}

// wait returns when a request may be sent.
func (p *pace) wait(ctx context.Context) error {
	select {
	case p.turn <- struct{}{}:
		defer func() { <-p.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	for left := p.left(); left > 0; left = p.left() {
		if !parallel.Sleep(ctx, left) {
			return ctx.Err()
		}
	}
	p.hold(p.interval)
	return nil
}

func (p *pace) left() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	return time.Until(p.next)
}

// hold lets no request go for a time.
func (p *pace) hold(d time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if until := time.Now().Add(d); until.After(p.next) {
		p.next = until
	}
}
