package activity

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/flightlake/flightlake/internal/base/fault"
)

// spareSlots is how many holders a limit lets in beyond its size, in the place of paused ones, even
// when HasMemory says no. A few short statements can so get past slow clients.
const spareSlots = 4

// evictionGap is the time that an evicted holder gets to free its memory, before another is evicted.
const evictionGap = 100 * time.Millisecond

// Limit lets a number of holders run at once. The others wait in order of arrival, up to a timeout.
//
// A holder that waits for its client is paused, and does not count. It goes on without queueing again,
// because it may have a lock that the running ones need. So for a while more than the number can run.
type Limit struct {
	// HasMemory, unless nil, reports whether there is room for one more holder beside the paused ones,
	// which keep their memory. Set it before the first use.
	HasMemory func() bool
	// IsFull, unless nil, reports whether even a small holder would run out of memory. It is asked while
	// most holders are paused, and then keeps everyone out. Set it before the first use.
	IsFull func() bool

	size    int
	timeout time.Duration
	refusal error

	mu              sync.Mutex
	holders, paused int
	queue           []chan struct{} // Closing one lets its waiter in.
	lastEviction    time.Time
}

// NewLimit returns a limit whose refusal names a setting.
func NewLimit(setting string, size int, timeout time.Duration) *Limit {
	return &Limit{size: size, timeout: timeout, refusal: fault.Exhausted.Errorf(
		"the server is at its limit of %s = %d, and no place came free within queue_timeout = %s; try again later", setting, size, timeout)}
}

// NewQueue returns a limit without a timeout.
func NewQueue(size int) *Limit { return &Limit{size: size} }

// TryEnter takes a slot if one is free now.
func (l *Limit) TryEnter() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.queue) > 0 || !l.hasSlot() {
		return false
	}
	l.holders++
	return true
}

// Enter waits for a slot.
func (l *Limit) Enter(ctx context.Context) error {
	if l.TryEnter() {
		return nil
	}
	if l.refusal != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, l.timeout, l.refusal)
		defer cancel()
	}
	admitted := make(chan struct{})
	l.update(func() { l.queue = append(l.queue, admitted) })
	select {
	case <-admitted:
		return nil
	case <-ctx.Done():
	}
	l.update(func() {
		if i := slices.Index(l.queue, admitted); i >= 0 {
			l.queue = slices.Delete(l.queue, i, i+1)
		} else { // It was let in at the same moment.
			l.holders--
		}
	})
	return context.Cause(ctx)
}

// Leave frees a slot.
func (l *Limit) Leave() { l.update(func() { l.holders-- }) }

// Waiting returns the length of the queue.
func (l *Limit) Waiting() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.queue)
}

// ShouldEvict reports whether the caller, a holder with a slow client, must end to free memory for a waiter. An overdue
// holder must end whenever paused holders block a waiter, and any other only if memory is full. Holders are evicted one
// at a time, so that no more end than needed.
func (l *Limit) ShouldEvict(overdue bool) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.heldUpByPaused() || time.Since(l.lastEviction) < evictionGap {
		return false
	}
	l.admit() // Memory may have come free.
	if !l.heldUpByPaused() || !overdue && !l.filledByPaused() {
		return false
	}
	l.lastEviction = time.Now()
	return true
}

func (l *Limit) heldUpByPaused() bool { return len(l.queue) > 0 && l.holders-l.paused < l.size }

// filledByPaused blames the paused holders only if they outnumber the running ones, whose memory comes free by itself.
func (l *Limit) filledByPaused() bool {
	return l.paused > l.holders-l.paused && l.IsFull != nil && l.IsFull()
}

func (l *Limit) pause() { l.update(func() { l.paused++ }) }

// resume counts a paused holder as running again. It admits no waiter, and so does not check memory.
func (l *Limit) resume() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.paused--
}

// update changes the counts, and then lets in those who now fit.
func (l *Limit) update(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
	l.admit()
}

func (l *Limit) admit() {
	for len(l.queue) > 0 && l.hasSlot() {
		l.holders++
		close(l.queue[0])
		l.queue = l.queue[1:]
	}
}

func (l *Limit) hasSlot() bool {
	if l.holders-l.paused >= l.size || l.filledByPaused() {
		return false
	}
	return l.holders < l.size+spareSlots || l.HasMemory == nil || l.HasMemory()
}
