package lease

import (
	"context"

	"github.com/flightlake/flightlake/internal/catalog"
)

// A lease is idle while the state of sync has nothing to run. Its holder then only reads the lease store, and the others
// cannot tell whether it is alive. One that has a reason to know marks the notice as asked. The holder answers with a
// renewal, and without an answer the notice expires like any other.

func (c Config) isIdle(syncState string) bool { return c.Idle != nil && c.Idle(syncState) }

// Ask has this server find out whether the holder of an idle lease is alive, and take the lease if it is not.
func (k *Keeper) Ask() { k.wondering.Store(true) }

// askIfWondering puts the question, if there is one, to the holder of an idle lease.
func (k *Keeper) askIfWondering(ctx context.Context, term int64, holder notice) error {
	if !k.wondering.Swap(false) {
		return nil
	}
	holder.Asked = true
	err := k.config.LeaseStore.Write(ctx, term, catalog.HolderSlot, holder.String())
	if err != nil {
		k.Ask()
	}
	return err
}

// renew rewrites the holder's notice, unless the lease is idle and nobody has asked.
func (k *Keeper) renew(term *Term) error {
	if k.config.isIdle(*term.lastSync.Load()) {
		ctx, cancel := context.WithTimeout(term.alive, k.config.Timeout)
		defer cancel()
		switch posted, err := k.config.LeaseStore.Read(ctx); {
		case err != nil:
			return err
		case posted.Term != term.Number:
			term.end(catalog.ErrFenced)
			return catalog.ErrFenced
		case posted.Holder == k.own.String():
			return nil
		}
	}
	k.own.Renewal++
	return term.write(catalog.HolderSlot, k.own.String())
}
