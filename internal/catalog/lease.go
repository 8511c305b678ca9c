package catalog

import (
	"context"

	"github.com/flightlake/flightlake/internal/base/fault"
)

// ErrFenced is from a write that did not happen because its term of the lease was over.
var ErrFenced = fault.Unavailable.Errorf("this server has lost the lease to another, and nothing was changed; sys.lease names the holder")

// Slot names one of the texts on a LeaseStore.
type Slot string

// The slots.
const (
	HolderSlot Slot = "holder"
	SyncSlot   Slot = "sync"
)

// Posted is what a LeaseStore had at one moment. The zero value is that of a new one.
type Posted struct {
	Term         int64
	Holder, Sync string
	// Identity is the same for all servers of a catalog, and differs in a copy of it.
	Identity string
}

// LeaseStore is where the servers of a catalog keep their lease. Its term only ever rises, and every write names the term
// that it is for. Any error but ErrFenced leaves open whether the write happened.
type LeaseStore interface {
	Read(ctx context.Context) (Posted, error)
	// Advance starts the term after from, with a holder.
	Advance(ctx context.Context, from int64, holder string) error
	Write(ctx context.Context, term int64, slot Slot, text string) error
}

// LeaseStoreOf returns nil for a catalog that has none.
func LeaseStoreOf(lake Lake) LeaseStore {
	var kind any = lake
	if c, ok := lake.(*external); ok {
		kind = c.service
	}
	store, _ := kind.(LeaseStore)
	return store
}

// Fenced returns a catalog whose commits fail with ErrFenced once its LeaseStore is past a term.
func Fenced(c Catalog, term int64) Catalog { return fenced{c, term} }

type fenced struct {
	Catalog
	term int64
}

func (f fenced) Commit(ctx context.Context, changes Changes) error {
	changes.Term = f.term
	return f.Catalog.Commit(ctx, changes)
}
