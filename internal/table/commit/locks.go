package commit

import (
	"context"
	"slices"
	"sync"

	"github.com/flightlake/flightlake/internal/catalog"
)

// locks make this process's commits to a table take turns, in order of arrival. They only save
// retries: the catalog's swap is what keeps commits correct.
type locks struct {
	mu     sync.Mutex
	tables map[catalog.Ident]*lock
}

type lock struct {
	turn  chan struct{}
	users int
}

func (l *locks) acquire(ctx context.Context, ident catalog.Ident) (release func(), err error) {
	l.mu.Lock()
	if l.tables == nil {
		l.tables = map[catalog.Ident]*lock{}
	}
	entry := l.tables[ident]
	if entry == nil {
		entry = &lock{turn: make(chan struct{}, 1)}
		l.tables[ident] = entry
	}
	entry.users++
	l.mu.Unlock()
	leave := func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if entry.users--; entry.users == 0 {
			delete(l.tables, ident)
		}
	}
	select {
	case entry.turn <- struct{}{}:
		return func() { <-entry.turn; leave() }, nil
	case <-ctx.Done():
		leave()
		return nil, context.Cause(ctx)
	}
}

// lock takes the tables' locks in one order for all, so that no two transactions wait on each other.
func (t *Txn) lock(ctx context.Context, idents []catalog.Ident) error {
	for _, ident := range slices.SortedFunc(slices.Values(idents), catalog.Ident.Compare) {
		if t.held[ident] != nil || ident.Schema == catalog.TempSchema {
			continue
		}
		release, err := t.locks.acquire(ctx, ident)
		if err != nil {
			return err
		}
		t.held[ident] = release
	}
	return nil
}

// awaitOtherServers waits for the catalog's commit lock, if it has one. It is released together with the table locks.
func (t *Txn) awaitOtherServers(ctx context.Context) {
	if await := t.catalog.Abilities().AwaitTurn; await != nil {
		t.held[catalog.Ident{}] = await(ctx, t.Written())
	}
}
