package lease_test

import (
	"context"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/lease"
)

type memoryBoard struct {
	mu     sync.Mutex
	posted catalog.Posted
}

func (b *memoryBoard) Read(context.Context) (catalog.Posted, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.posted, nil
}

func (b *memoryBoard) post(from, to int64, holder string) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.posted.Term != from {
		return catalog.ErrFenced
	}
	b.posted.Term, b.posted.Holder = to, holder
	return nil
}

func (b *memoryBoard) Advance(_ context.Context, from int64, holder string) error {
	return b.post(from, from+1, holder)
}

func (b *memoryBoard) Write(_ context.Context, term int64, _ catalog.Slot, holder string) error {
	return b.post(term, term, holder)
}

// waitBehind starts a server with a timeout of 10 s, and returns what tells its status after some more time.
func waitBehind(t *testing.T, notice string) func(time.Duration) lease.Status {
	keeper := lease.Start(lease.Config{
		Board: &memoryBoard{posted: catalog.Posted{Term: 7, Holder: notice}}, Server: "new", Timeout: 10 * time.Second,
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
