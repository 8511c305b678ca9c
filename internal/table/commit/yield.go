package commit

import (
	"context"
	"maps"
	"reflect"
	"slices"

	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/catalog"
)

// claim is something that an open transaction needs upkeep to leave alone: a data file that it removes rows from or,
// with an empty path, a whole table.
type claim struct {
	table uuid.UUID
	path  string
}

func (t *Txn) claim(target *catalog.Table, paths ...string) {
	t.hold.update(func() {
		for _, path := range paths {
			t.hold.claims[claim{target.UUID(), path}] = true
		}
	})
}

// Claimed returns the paths of a table's files that other transactions of this process remove rows from. It has "" if
// one of them needs the table to stay just as it is.
func (t *Txn) Claimed(target *catalog.Table) map[string]bool {
	paths := map[string]bool{}
	t.hold.update(func() {
		for h := range t.holds.open {
			for c := range h.claims {
				if h != t.hold && c.table == target.UUID() {
					paths[c.path] = true
				}
			}
		}
	})
	return paths
}

// Yield gives other open transactions of this process priority: if this commit would make one of them conflict, it
// fails with a conflict itself.
func (t *Txn) Yield() { t.yields = true }

func (t *Txn) checkYielding(latest *catalog.Table, steps []step) error {
	if !t.yields || latest == nil {
		return nil
	}
	claimed := t.Claimed(latest)
	inTheWay := claimed[""]
	for _, s := range steps {
		if s.change != nil {
			inTheWay = inTheWay || slices.ContainsFunc(s.change.touched(), func(path string) bool { return claimed[path] })
		}
	}
	if inTheWay {
		return fault.Conflict.Errorf("an open transaction is changing table %s", latest.Ident)
	}
	return nil
}

// Reserve is for a statement that conflicts with any other change to a table. It has upkeep leave the table alone
// from now on, and moves the transaction past what upkeep has done to it since the start, which changed no row.
func (t *Txn) Reserve(ctx context.Context, ident catalog.Ident) error {
	pinned, err := t.loadPinned(ctx, ident)
	if err != nil || pinned == nil || pinned.Metadata == nil || ident.Schema == catalog.TempSchema {
		return err
	}
	t.claim(pinned, "")
	if len(t.held) == 0 { // Wait for a commit of upkeep's that is past its check. With other locks held, that could deadlock.
		release, err := t.locks.acquire(ctx, ident)
		if err != nil {
			return err
		}
		release()
	}
	latest, _ := t.loadLatest(ctx, ident) // If the catalog fails, so will the commit.
	if latest == nil || latest.Metadata == nil || catalog.SameVersion(pinned, latest) || !differByUpkeep(pinned, latest) {
		return nil
	}
	if undos, err := t.validate(ctx, ident, pinned, latest, t.stepsOf(ident)); undos == nil && err == nil { // The steps so far fit it too.
		t.pinned = repinned{t.pinned, latest}
		t.discardDraft(ident)
	}
	return nil
}

// differByUpkeep reports whether nothing but compaction of the main branch and expiry leads from one version to another.
func differByUpkeep(before, after *catalog.Table) bool {
	otherRefs := func(t *catalog.Table) map[string]table.SnapshotRef {
		refs := maps.Collect(t.Metadata.Refs())
		delete(refs, table.MainBranch)
		return refs
	}
	return before.UUID() == after.UUID() && sameLayout(before.Metadata, after.Metadata) && maps.Equal(before.Properties(), after.Properties()) &&
		reflect.DeepEqual(otherRefs(before), otherRefs(after)) && OnlyCompacted(before.Head(), after)
}

// repinned is a state with a later version of one table.
type repinned struct {
	catalog.State
	table *catalog.Table
}

func (r repinned) Load(ctx context.Context, ident catalog.Ident) (*catalog.Table, error) {
	if ident == r.table.Ident {
		return r.table, nil
	}
	return r.State.Load(ctx, ident)
}
