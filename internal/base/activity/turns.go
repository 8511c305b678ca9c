package activity

import (
	"context"
	"slices"
	"sync"
	"time"
)

// Every streaming statement waits for its client now and then, and should not lose its turn for that.
// So a statement keeps a balance: waiting adds to it, and working takes workWeight times as much off.
// While it waits with a balance of pauseAfter or more, it is paused. That catches both a client that
// stops and one that trickles.
const (
	pauseAfter = 100 * time.Millisecond
	workWeight = 4
)

// turns are the slots that one statement holds.
type turns struct {
	mu      sync.Mutex
	held    []*Limit
	waiters int // Several threads can wait for one stream.
	paused  bool
	balance time.Duration
	since   time.Time // When it last began or ceased to wait.
	timer   *time.Timer
}

type turnsKey struct{}

// WithTurns returns the context for a statement, which ties Limit.Take to AwaitClient.
func WithTurns(ctx context.Context) context.Context {
	return context.WithValue(ctx, turnsKey{}, new(turns))
}

func turnsOf(ctx context.Context) *turns {
	if t, ok := ctx.Value(turnsKey{}).(*turns); ok {
		return t
	}
	return new(turns)
}

// Take is like Enter, but others may use the slot while the statement waits for its client.
func (l *Limit) Take(ctx context.Context) (release func(), err error) {
	if err := l.Enter(ctx); err != nil {
		return nil, err
	}
	t := turnsOf(ctx)
	t.whileRunning(func() { t.held = append(t.held, l) })
	return func() {
		t.whileRunning(func() {
			i := slices.Index(t.held, l)
			t.held = slices.Delete(t.held, i, i+1)
		})
		l.Leave()
	}, nil
}

// whileRunning changes which slots are held, so that the paused counts of their limits stay right.
func (t *turns) whileRunning(change func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	paused := t.paused
	t.setPaused(false)
	change()
	t.setPaused(paused)
}

// AwaitClient says that a statement waits for its client, until resume is called.
func AwaitClient(ctx context.Context) (resume func()) {
	t := turnsOf(ctx)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.waiters++
	if t.waiters > 1 {
		return t.resume
	}
	if t.timer != nil {
		t.balance = max(t.balance-workWeight*time.Since(t.since), 0)
	}
	t.since = time.Now()
	t.timer = time.AfterFunc(pauseAfter-t.balance, t.pauseIfDue)
	return t.resume
}

func (t *turns) pauseIfDue() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.waiters > 0 && t.balance+time.Since(t.since) >= pauseAfter {
		t.setPaused(true)
	}
}

func (t *turns) resume() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.waiters--
	if t.waiters > 0 {
		return
	}
	t.timer.Stop()
	t.balance = min(t.balance+time.Since(t.since), 2*pauseAfter)
	t.since = time.Now()
	t.setPaused(false)
}

func (t *turns) setPaused(paused bool) {
	if t.paused == paused {
		return
	}
	t.paused = paused
	for _, l := range t.held {
		if paused {
			l.pause()
		} else {
			l.resume()
		}
	}
}
