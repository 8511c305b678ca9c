package lease_test

import (
	"context"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/service/lease"
)

type memoryStore struct {
	mu     sync.Mutex
	posted catalog.Posted
	writes int
}

func (b *memoryStore) Read(context.Context) (catalog.Posted, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.posted, nil
}

func (b *memoryStore) post(from, to int64, slot catalog.Slot, text string) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.posted.Term != from {
		return catalog.ErrFenced
	}
	b.posted.Term = to
	b.writes++
	if slot == catalog.SyncSlot {
		b.posted.Sync = text
	} else {
		b.posted.Holder = text
	}
	return nil
}

// writesIn counts those in the time to come.
func (b *memoryStore) writesIn(wait time.Duration) int {
	b.mu.Lock()
	before := b.writes
	b.mu.Unlock()
	time.Sleep(wait)
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.writes - before
}

func (b *memoryStore) Advance(_ context.Context, from int64, holder string) error {
	return b.post(from, from+1, catalog.HolderSlot, holder)
}

func (b *memoryStore) Write(_ context.Context, term int64, slot catalog.Slot, text string) error {
	return b.post(term, term, slot, text)
}

// waitBehind starts a server with a timeout of 10 s, and returns what tells its status after some more time.
func waitBehind(t *testing.T, notice string) func(time.Duration) lease.Status {
	keeper := lease.Start(lease.Config{
		LeaseStore: &memoryStore{posted: catalog.Posted{Term: 7, Holder: notice}}, Server: "new", Timeout: 10 * time.Second,
		Work: func(*lease.Term) func() { return func() {} }, Logger: slog.New(slog.DiscardHandler),
	})
	t.Cleanup(keeper.Close)
	return func(wait time.Duration) lease.Status {
		time.Sleep(wait)
		status, err := keeper.Status(t.Context())
		require.NoError(t, err)
		return status
	}
}

func TestANoticeOfVersion1StandsForItsOwnTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		after := waitBehind(t, `{"version":1,"server":"old","process":"P","key_id":"K","timeout_ms":60000,"renewal":3}`)
		require.Equal(t, lease.Status{Holder: "old", Term: 7}, after(59*time.Second))
		require.Equal(t, lease.Status{Holder: "new", Term: 8}, after(2*time.Second))
	})
}

func TestALaterVersionsLeaseIsNeverTaken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		status := waitBehind(t, `{"version":2,"server":"later"}`)(time.Hour)
		require.Equal(t, "later", status.Holder)
		require.ErrorContains(t, status.Trouble, "version 2, from a newer flightlake")
	})
}

// server keeps a lease that is idle while the state of sync is empty.
type server struct {
	*lease.Keeper
	catalog.LeaseStore
	dead atomic.Bool
	term atomic.Pointer[lease.Term]
}

func (s *server) Read(ctx context.Context) (catalog.Posted, error) {
	if s.dead.Load() {
		return catalog.Posted{}, net.ErrClosed
	}
	return s.LeaseStore.Read(ctx)
}

func (s *server) Write(ctx context.Context, term int64, slot catalog.Slot, text string) error {
	if s.dead.Load() {
		return net.ErrClosed
	}
	return s.LeaseStore.Write(ctx, term, slot, text)
}

func startServer(t *testing.T, store catalog.LeaseStore) *server {
	s := &server{LeaseStore: store}
	s.Keeper = lease.Start(lease.Config{
		LeaseStore: s, Timeout: 10 * time.Second, Idle: func(state string) bool { return state == "" }, Logger: slog.New(slog.DiscardHandler),
		Work: func(term *lease.Term) func() {
			s.term.Store(term)
			return func() { s.term.Store(nil) }
		},
	})
	t.Cleanup(s.Close)
	return s
}

func TestAnIdleLeaseIsRenewedOnlyOnRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &memoryStore{}
		a, b := startServer(t, store), startServer(t, store)
		time.Sleep(time.Minute)
		require.Zero(t, store.writesIn(time.Hour))
		b.Ask()
		require.Equal(t, 2, store.writesIn(time.Hour), "the question and its answer")
		require.EqualValues(t, 1, a.term.Load().Number)

		a.dead.Store(true)
		require.Zero(t, store.writesIn(time.Hour))
		b.Ask()
		time.Sleep(9 * time.Second)
		require.Nil(t, b.term.Load())
		time.Sleep(3 * time.Second)
		require.True(t, b.term.Load().Seized)

		b.dead.Store(true)
		restarted := startServer(t, store)
		time.Sleep(12 * time.Second)
		require.EqualValues(t, 3, restarted.term.Load().Number)
	})
}

func TestALeaseWithWorkMovesUnasked(t *testing.T) {
	for _, survives := range []time.Duration{0, time.Hour} { // The first dies before it has renewed once.
		synctest.Test(t, func(t *testing.T) {
			store := &memoryStore{}
			a, b := startServer(t, store), startServer(t, store)
			time.Sleep(time.Hour)
			require.NoError(t, a.term.Load().SaveSync("a group"))
			time.Sleep(survives)
			require.Nil(t, b.term.Load())
			a.dead.Store(true)
			time.Sleep(12 * time.Second)
			require.Equal(t, "a group", b.term.Load().Sync)
		})
	}
}
