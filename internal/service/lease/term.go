package lease

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/flightlake/flightlake/internal/catalog"
)

// Term is one server's time with the lease.
type Term struct {
	// Number is what catalog.Fenced takes.
	Number int64
	// Seized says that the last holder did not give the lease up, and so may still have connections open.
	Seized bool
	// Sync is the state of sync as the last holder left it.
	Sync string

	store catalog.LeaseStore
	// identity is the lease store's, as it was when the term began.
	identity string
	timeout  time.Duration
	alive    context.Context
	end      context.CancelCauseFunc
	stop     func()
	// lastSync is the state of sync as the lease store has it.
	lastSync atomic.Pointer[string]
}

// SaveSync replaces the state of sync. A failure on a catalog's lease store ends the term: the write might yet land on top
// of a later one, and only a new term rules that out.
func (t *Term) SaveSync(state string) error {
	err := t.write(catalog.SyncSlot, state)
	if err == nil {
		t.lastSync.Store(&state)
		return nil
	}
	err = fmt.Errorf("store the state of sync: %w", err)
	if _, local := t.store.(*lockStore); !local {
		t.end(err)
	}
	return err
}

func (t *Term) write(slot catalog.Slot, text string) error {
	if t.alive.Err() != nil {
		return catalog.ErrFenced
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.alive), t.timeout) // One that is cut short could land after the lease is freed.
	defer cancel()
	err := t.store.Write(ctx, t.Number, slot, text)
	if errors.Is(err, catalog.ErrFenced) {
		t.end(err)
	}
	return err
}
