package commit

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/parallel"
	"github.com/flightlake/flightlake/internal/catalog"
)

const (
	maxAttempts = 100
	maxBackoff  = 200 * time.Millisecond
)

// Written returns the tables that the transaction has changed.
func (t *Txn) Written() []catalog.Ident { return t.WrittenSince(0) }

// WrittenSince returns those that it has changed since a savepoint.
func (t *Txn) WrittenSince(savepoint int) []catalog.Ident {
	var idents []catalog.Ident
	seen := map[catalog.Ident]bool{}
	for _, s := range t.steps[min(savepoint, len(t.steps)):] {
		if s.ident.Name != "" && !seen[s.ident] {
			idents, seen[s.ident] = append(idents, s.ident), true
		}
	}
	return idents
}

// Changed reports whether a commit would have anything to do.
func (t *Txn) Changed() bool { return len(t.steps) > 0 }

// Commit makes all the steps durable or none of them, and ends the transaction. An error of the
// class fault.Conflict means that running the statements again may succeed.
func (t *Txn) Commit(ctx context.Context) error {
	defer t.Rollback()
	return t.TryCommit(ctx)
}

// TryCommit is Commit, but leaves the transaction open if it fails.
func (t *Txn) TryCommit(ctx context.Context) error {
	if !t.Changed() {
		return nil
	}
	if err := t.lock(ctx, t.Written()); err != nil {
		return err
	}
	t.awaitOtherServers(ctx)
	t.hold.update(func() { t.hold.running = true })
	t.recordReads()
	var refusal error
	for attempt := range maxAttempts {
		latest, err := t.Latest(ctx)
		if err != nil {
			return err
		}
		changes, err := t.rebase(ctx, latest)
		if err != nil {
			return t.Explain(ctx, err)
		}
		if changes.IsEmpty() {
			return t.finish(ctx, changes)
		}
		changes.Check = t.skewCheck(changes)
		switch err = t.catalog.Commit(ctx, changes); {
		case err == nil, t.mayHaveLanded(err) && t.landed(context.WithoutCancel(ctx), changes):
			return t.finish(ctx, changes)
		case errors.Is(err, fault.OutcomeUnknown):
			// It may yet land, so nothing may be deleted, nor committed a second time.
			t.log = log{}
			return fault.OutcomeUnknown.Errorf("the commit may or may not have happened; look before you repeat it: %w", err)
		case !errors.Is(err, catalog.ErrStale):
			return err
		}
		refusal = err
		if !parallel.Sleep(ctx, rand.N(min(time.Millisecond<<min(attempt, 10), maxBackoff))) {
			return context.Cause(ctx)
		}
	}
	return fault.Conflict.Errorf("other writers committed first %d times in a row: %s", maxAttempts, refusal.Error())
}

// mayHaveLanded reports whether a commit may have happened despite an error. That includes a conflict from a remote
// catalog, since a proxy may have sent the commit twice.
func (t *Txn) mayHaveLanded(err error) bool {
	return errors.Is(err, fault.OutcomeUnknown) || errors.Is(err, catalog.ErrStale) && !t.catalog.Abilities().Atomic
}

// CheckCommittable refuses the steps so far if the catalog could not commit them as one.
func (t *Txn) CheckCommittable(ctx context.Context) error {
	abilities := t.catalog.Abilities()
	if abilities.Atomic {
		return nil
	}
	changes, err := t.rebase(ctx, t.pinned)
	if err != nil {
		return err
	}
	return abilities.Check(changes)
}

// rebase replays the steps on a state of the catalog.
func (t *Txn) rebase(ctx context.Context, latest catalog.State) (catalog.Changes, error) {
	var changes catalog.Changes
	for _, ident := range t.Written() {
		swap, err := t.rebaseTable(ctx, latest, ident)
		if err != nil {
			return changes, err
		}
		if !catalog.SameVersion(swap.Base, swap.Next) {
			changes.Swaps = append(changes.Swaps, swap)
		}
	}
	return changes, t.rebaseSchemas(ctx, latest, &changes)
}

func (t *Txn) rebaseTable(ctx context.Context, latest catalog.State, ident catalog.Ident) (catalog.Swap, error) {
	swap := catalog.Swap{Ident: ident}
	pinned, err := t.loadPinned(ctx, ident)
	if err != nil {
		return swap, err
	}
	if swap.Base, err = t.load(ctx, latest, ident); err != nil {
		return swap, err
	}
	steps := t.stepsOf(ident)
	if err := t.checkYielding(swap.Base, steps); err != nil {
		return swap, err
	}
	var undos []*Change
	if !catalog.SameVersion(pinned, swap.Base) {
		if undos, err = t.validate(ctx, ident, pinned, swap.Base, steps); err != nil {
			return swap, err
		}
	}
	d := t.drafts[ident]
	if d == nil || !catalog.SameVersion(d.base, swap.Base) {
		t.discardDraft(ident)
		d = newDraft(swap.Base)
		t.drafts[ident] = d
	}
	if undos != nil && d.applied == 0 {
		err = t.replayAround(ctx, d, undos, steps)
	} else {
		err = d.catchUp(ctx, t.Committer, steps)
	}
	if err != nil {
		return swap, fmt.Errorf("commit to %s: %w", ident, err)
	}
	if err := t.checkKeys(ctx, pinned, d, steps); err != nil {
		return swap, err
	}
	swap.Origin, swap.Updates, swap.Purges = d.origin, d.updates, steps[len(steps)-1].afterCommit != nil
	swap.Next, err = d.next()
	if swap.Next != nil && swap.Next.Version == "" && !t.catalog.Abilities().WritesMetadata {
		err = t.checkMetadataPath(swap.Next)
	}
	return swap, err
}

// rebaseSchemas adds the net effect of the steps on schemas, and checks that it can still be had.
func (t *Txn) rebaseSchemas(ctx context.Context, latest catalog.State, changes *catalog.Changes) error {
	if !slices.ContainsFunc(t.steps, func(s step) bool { return s.ident.Name == "" || s.create != nil }) {
		return nil // A listing may cost a request.
	}
	pinned, pinnedErr := t.pinned.Schemas(ctx)
	wanted, wantedErr := t.Schemas(ctx)
	present, presentErr := latest.Schemas(ctx)
	if err := errors.Join(pinnedErr, wantedErr, presentErr); err != nil {
		return err
	}
	for _, schema := range wanted {
		if slices.Contains(pinned, schema) {
			continue
		}
		if slices.Contains(present, schema) {
			return fault.Conflict.Errorf("schema %s was created by another writer", schema)
		}
		changes.CreateSchemas = append(changes.CreateSchemas, schema)
	}
	for _, swap := range changes.Swaps {
		if schema := swap.Ident.Schema; slices.Contains(pinned, schema) && !slices.Contains(present, schema) {
			return fault.Conflict.Errorf("schema %s was dropped by another writer", schema)
		}
	}
	for _, schema := range pinned {
		if slices.Contains(wanted, schema) || !slices.Contains(present, schema) {
			continue
		}
		tables, err := latest.Tables(ctx, schema)
		if err != nil {
			return err
		}
		for _, name := range tables {
			if ident := (catalog.Ident{Schema: schema, Name: name}); len(t.stepsOf(ident)) == 0 {
				return fault.Conflict.Errorf("table %s was created by another writer", ident)
			}
		}
		changes.DropSchemas = append(changes.DropSchemas, schema)
	}
	return nil
}

// finish runs the actions that wait for the commit. Cancelling the context does not stop it.
func (t *Txn) finish(ctx context.Context, changes catalog.Changes) error {
	ctx = context.WithoutCancel(ctx)
	t.releaseAll() // What follows may wait for transactions that are queued for our locks.
	var errs []error
	for _, ident := range t.Written() {
		steps, kept := t.stepsOf(ident), 0
		for i, s := range steps {
			if s.drop && !s.moved {
				discardFiles(steps[kept:i])
			}
			if s.drop {
				kept = i
			}
			if s.afterCommit != nil {
				errs = append(errs, s.afterCommit(ctx))
			}
		}
	}
	for _, swap := range changes.Swaps {
		if t.Committed != nil && swap.Next != nil && swap.Next.View == nil {
			t.Committed(t, swap.Base, swap.Next)
		}
		if t.Dropped != nil && t.drops(swap, changes.Swaps) {
			t.Dropped(swap.Base, swap.Purges)
		}
	}
	t.log = log{}
	if err := errors.Join(errs...); err != nil {
		return fmt.Errorf("the change was committed, but some files that it freed remain: %s", err.Error())
	}
	return nil
}

// drops reports whether a swap's base is a table that leaves the catalog, and does not just take another name.
func (t *Txn) drops(swap catalog.Swap, all []catalog.Swap) bool {
	if swap.Base == nil || swap.Base.Metadata == nil || swap.Base.View != nil || swap.Ident.Schema == catalog.TempSchema {
		return false
	}
	keepsIt := func(other catalog.Swap) bool { return other.Next != nil && other.Next.UUID() == swap.Base.UUID() }
	return slices.ContainsFunc(t.stepsOf(swap.Ident), func(s step) bool { return s.drop }) && !slices.ContainsFunc(all, keepsIt)
}

// Rerun repeats a write that loses to another writer, as long as mayRepeat allows that after so many runs. A *Repeated
// is final. The error for the last conflict ends with advice, such as "the statement can be sent again".
func Rerun(advice string, mayRepeat func(runs int) bool, run func() error) error {
	for runs := 1; ; runs++ {
		err := run()
		if _, repeated := errors.AsType[*Repeated](err); repeated || !errors.Is(err, fault.Conflict) {
			return err
		}
		if !mayRepeat(runs) {
			return fmt.Errorf("nothing was written, and %s: %w", advice, err)
		}
	}
}
