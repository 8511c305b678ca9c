package commit

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/fault"
)

const (
	maxAttempts = 100
	maxBackoff  = 200 * time.Millisecond
)

// Written returns the tables that the transaction has changed.
func (t *Txn) Written() []catalog.Ident {
	var idents []catalog.Ident
	seen := map[catalog.Ident]bool{}
	for _, s := range t.steps {
		if s.ident.Name != "" && !seen[s.ident] {
			idents, seen[s.ident] = append(idents, s.ident), true
		}
	}
	return idents
}

// Commit makes all the steps durable or none of them, and ends the transaction. An error of the
// class fault.Conflict means that running the statements again may succeed.
func (t *Txn) Commit(ctx context.Context) error {
	defer t.Rollback()
	if len(t.steps) == 0 {
		return nil
	}
	if err := t.lock(ctx, t.Written()); err != nil {
		return err
	}
	for attempt := range maxAttempts {
		changes, err := t.rebase(ctx)
		if err != nil || changes.IsEmpty() {
			return err
		}
		switch err = t.catalog.Commit(ctx, changes); {
		case err == nil, errors.Is(err, fault.OutcomeUnknown) && t.landed(context.WithoutCancel(ctx), changes):
			return t.finish(changes)
		case errors.Is(err, fault.OutcomeUnknown):
			// It may yet land, so nothing may be deleted, nor committed a second time.
			t.steps = nil
			return fault.OutcomeUnknown.Errorf("the commit may or may not have happened; look before you repeat it: %w", err)
		case !errors.Is(err, catalog.ErrStale):
			return err
		}
		select {
		case <-time.After(rand.N(min(time.Millisecond<<min(attempt, 10), maxBackoff))):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return fault.Conflict.Errorf("other writers committed first %d times in a row", maxAttempts)
}

// rebase replays the steps on the latest state of the catalog.
func (t *Txn) rebase(ctx context.Context) (catalog.Changes, error) {
	latest, err := t.catalog.View(ctx)
	if err != nil {
		return catalog.Changes{}, err
	}
	var changes catalog.Changes
	for _, ident := range t.Written() {
		swap, err := t.rebaseTable(ctx, latest, ident)
		if err != nil {
			return changes, err
		}
		if swap.Base != nil || swap.Next != nil {
			changes.Swaps = append(changes.Swaps, swap)
		}
	}
	return changes, t.rebaseSchemas(ctx, latest, &changes)
}

func (t *Txn) rebaseTable(ctx context.Context, latest catalog.View, ident catalog.Ident) (catalog.Swap, error) {
	swap := catalog.Swap{Ident: ident}
	pinned, err := t.view.Load(ctx, ident)
	if err != nil {
		return swap, err
	}
	if swap.Base, err = latest.Load(ctx, ident); err != nil {
		return swap, err
	}
	steps := t.stepsOf(ident)
	if versionOf(pinned) != versionOf(swap.Base) {
		if err := t.validate(ctx, ident, pinned, swap.Base, steps); err != nil {
			return swap, err
		}
	}
	d := t.drafts[ident]
	if d == nil || versionOf(d.base) != versionOf(swap.Base) {
		if d != nil {
			d.discard()
		}
		d = newDraft(swap.Base)
		t.drafts[ident] = d
	}
	if err := d.catchUp(ctx, t.planner, steps); err != nil {
		return swap, fmt.Errorf("commit to %s: %w", ident, err)
	}
	swap.Next, err = d.next()
	return swap, err
}

func versionOf(t *catalog.Table) string {
	if t == nil {
		return ""
	}
	return t.Version
}

// rebaseSchemas adds the net effect of the steps on schemas, and checks that it can still be had.
func (t *Txn) rebaseSchemas(ctx context.Context, latest catalog.View, changes *catalog.Changes) error {
	pinned, pinnedErr := t.view.Schemas(ctx)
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

// landed looks for proof that a commit whose reply was lost took place. A commit is atomic, so one
// of its snapshots or new tables is enough.
func (t *Txn) landed(ctx context.Context, changes catalog.Changes) bool {
	latest, err := t.catalog.View(ctx)
	if err != nil {
		return false
	}
	for _, swap := range changes.Swaps {
		found, err := latest.Load(ctx, swap.Ident)
		if err != nil || found == nil {
			continue
		}
		for _, s := range t.stepsOf(swap.Ident) {
			if s.change != nil && found.Metadata.SnapshotByID(s.change.snapshotID) != nil ||
				s.create != nil && found.Metadata.TableUUID() == s.create.Metadata.TableUUID() {
				return true
			}
		}
	}
	return false
}

// finish deletes what a committed transaction has made obsolete.
func (t *Txn) finish(changes catalog.Changes) error {
	var errs []error
	for _, ident := range t.Written() {
		steps := t.stepsOf(ident)
		firstDrop, lastDrop := slices.IndexFunc(steps, func(s step) bool { return s.drop }), -1
		for i, s := range steps {
			if s.drop {
				lastDrop = i
			}
		}
		discardFiles(steps[:lastDrop+1])
		i := slices.IndexFunc(changes.Swaps, func(swap catalog.Swap) bool { return swap.Ident == ident })
		if firstDrop >= 0 && steps[firstDrop].purge && i >= 0 && changes.Swaps[i].Base != nil {
			if err := purge(changes.Swaps[i].Base); err != nil {
				errs = append(errs, fmt.Errorf("%s was dropped, but some of its files remain: %w", ident, err))
			}
		}
	}
	t.steps = nil
	return errors.Join(errs...)
}
