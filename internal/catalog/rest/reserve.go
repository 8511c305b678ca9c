package rest

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/google/uuid"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/catalog/restwire"
)

// reservation is an empty table that was created ahead of its commit, in a catalog that cannot stage one, such as
// S3 Tables. Only a table that exists has a location there, and credentials for it.
//
// This process treats the table as absent, so its transaction runs as with any catalog. The commit is then an update
// of the empty table, and a rollback drops it. Other processes do see it. Once one of them changes it, the reservation
// is over: the table stays, and the transaction fails as if it had been created by another writer.
type reservation struct {
	empty *catalog.Table
	// inDoubt says that a commit to the table may yet land, so that it must not be dropped.
	inDoubt atomic.Bool
}

func (r *rest) reserve(ctx context.Context, ident catalog.Ident, request restwire.CreateTable) (catalog.Place, error) {
	// An answer that is cut off would leave a table that nobody drops.
	detached, cancel := context.WithTimeout(context.WithoutCancel(ctx), catalog.CommitPatience)
	defer cancel()
	created, err := r.create(detached, ident.Schema, request)
	if errors.Is(err, fault.OutcomeUnknown) {
		return catalog.Place{}, fault.OutcomeUnknown.Errorf("the table may or may not have been created, with no rows: %w", err)
	} else if err != nil {
		return catalog.Place{}, err
	}
	empty, err := r.open(detached, ident, "table", created)
	if err != nil {
		return catalog.Place{}, err
	}
	held := &reservation{empty: empty}
	r.reserved.Store(ident, held)
	draft := &catalog.Table{Ident: ident, Metadata: empty.Metadata, Schema: empty.Schema, Store: empty.Store, Reserved: true}
	return catalog.Place{Reserved: draft, Release: func() { r.release(context.WithoutCancel(ctx), held) }}, nil
}

func (r *rest) reservationOf(ident catalog.Ident) *reservation {
	found, _ := r.reserved.Load(ident)
	held, _ := found.(*reservation)
	return held
}

// isReserved reports whether a table that was just loaded is still as it was reserved. If not, it ends the reservation.
func (r *rest) isReserved(t *catalog.Table) bool {
	held := r.reservationOf(t.Ident)
	if held != nil && !catalog.SameVersion(held.empty, t) {
		r.reserved.CompareAndDelete(t.Ident, held)
		return false
	}
	return held != nil
}

// commitReserved makes the changes that a transaction has for a table that it reserved.
func (r *rest) commitReserved(ctx context.Context, swap catalog.Swap) (err error) {
	held := r.reservationOf(swap.Ident)
	if held == nil || held.empty.UUID() != swap.Origin.UUID() {
		return fault.Conflict.Errorf("the new table %s was renamed or changed before its commit, and this catalog cannot stage a table", swap.Ident)
	}
	swap.Base = held.empty
	if len(swap.Updates) > 0 {
		err = r.change(ctx, http.MethodPost, r.path(swap.Ident, "table"), commitOf(swap))
	}
	if errors.Is(err, fault.OutcomeUnknown) {
		held.inDoubt.Store(true)
	} else if err == nil {
		r.reserved.CompareAndDelete(swap.Ident, held)
	}
	return err
}

// release drops a reserved table, unless it has been committed or changed. On an error it stays, empty.
func (r *rest) release(ctx context.Context, held *reservation) {
	ident := held.empty.Ident
	defer r.reserved.CompareAndDelete(ident, held)
	if r.reservationOf(ident) != held || held.inDoubt.Load() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, catalog.CommitPatience)
	defer cancel()
	now, err := r.fetch(ctx, ident)
	if err == nil && catalog.SameVersion(held.empty, now) && r.dropUnlessChanged(ctx, now) && !now.IsInTableBucket() {
		_ = now.Store.Remove(now.Version) // At worst an orphan stays.
		catalog.RemoveEmptyDirectories(now.Store, now.Location())
	}
}

// dropUnlessChanged reports whether it has dropped a table. The protocol has no condition for a drop, so the table is
// first renamed out of other writers' reach, and looked at once more. Where the catalog renames nothing, it is just dropped.
func (r *rest) dropUnlessChanged(ctx context.Context, t *catalog.Table) bool {
	aside := *t
	aside.Ident.Name = "flightlake_rolled_back_" + strings.ReplaceAll(uuid.NewString(), "-", "")
	renameErr := r.Rename(ctx, t, aside.Ident)
	if renameErr != nil && !errors.Is(renameErr, fault.OutcomeUnknown) {
		now, err := r.fetch(ctx, t.Ident)
		return err == nil && catalog.SameVersion(t, now) && r.drop(ctx, t, true) == nil
	}
	if now, err := r.fetch(ctx, aside.Ident); err == nil && catalog.SameVersion(t, now) && r.drop(ctx, now, true) == nil {
		return true
	}
	_ = r.Rename(ctx, &aside, t.Ident) // At worst it stays under the other name.
	return false
}
