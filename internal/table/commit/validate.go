package commit

import (
	"context"
	"maps"
	"slices"

	"github.com/apache/iceberg-go/table"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/scanplan"
)

// validate checks that steps decided on the pinned version of a table are still right for the
// latest one. Unless there was a compaction, it compares the two states and not the snapshots
// between them, so it also holds after a rollback or an expiry.
//
//   - Always: each file that the steps remove rows from is still live, with the same deletes.
//     Otherwise a delete would be lost, or a deleted row would come back. If such a file has only been
//     compacted, it returns the changes that bring it back: see undoCompactions.
//   - If serializable: every scan the transaction made would find the same rows.
//
// An append that read nothing therefore conflicts only with columns that its files do not fit, and with new constraints.
func (t *Txn) validate(ctx context.Context, ident catalog.Ident, pinned, latest *catalog.Table, steps []step) (undos []*Change, err error) {
	for _, s := range steps {
		if repeated, _, err := findUse(latest, s.key); err != nil {
			return nil, err
		} else if repeated != nil {
			return nil, repeated
		}
	}
	if problem := checkDefinition(pinned, latest, steps); problem != "" {
		return nil, conflict(problem, ident)
	}
	byBranch := map[string][]*Change{}
	for _, s := range steps {
		if s.drop {
			break
		}
		if s.change != nil {
			byBranch[s.change.branch] = append(byBranch[s.change.branch], s.change)
		}
	}
	for name, changes := range byBranch {
		before, after := pinned.On(name), latest.On(name)
		if name != table.MainBranch && (before.Head() == nil) != (after.Head() == nil) {
			return nil, conflict("created or dropped the branch "+name+" of", ident)
		} else if name != table.MainBranch && before.Head() == nil {
			continue // The transaction has made the branch, so nobody else can have changed it.
		}
		undo, err := t.validateRemovals(ctx, before, after, changes)
		if err == nil {
			err = t.validateReads(ctx, before, after, changes)
		}
		if err != nil {
			return nil, err
		}
		if undo != nil {
			undos = append(undos, undo.on(after))
		}
	}
	return undos, nil
}

func conflict(what string, ident catalog.Ident) error {
	return fault.Conflict.Errorf("another writer has %s table %s", what, ident)
}

func checkDefinition(pinned, latest *catalog.Table, steps []step) (problem string) {
	has := func(test func(step) bool) bool { return slices.ContainsFunc(steps, test) }
	switch {
	case pinned == nil:
		return "created"
	case latest == nil || latest.UUID() != pinned.UUID():
		return "dropped"
	case pinned.Metadata == nil || has(func(s step) bool { return s.moved }):
		return "changed"
	case has(func(s step) bool { return s.updates != nil }) && !sameIDs(pinned.Metadata, latest.Metadata),
		latest.Metadata.Version() != pinned.Metadata.Version(),
		latest.Schema.ID != pinned.Schema.ID && has(func(s step) bool {
			return s.updates != nil || s.change != nil && !s.change.survivesAlter(pinned, latest)
		}):
		return "changed the definition of"
	}
	return checkConstraints(pinned, latest, steps)
}

// survivesAlter reports whether a change is an append that could as well have come before the change of
// columns between two versions. That holds for ALTER TABLE, but not for a replacement of the table.
func (c *Change) survivesAlter(pinned, latest *catalog.Table) bool {
	before, after := pinned.On(c.branch).Head(), latest.On(c.branch).Head()
	return !c.Fresh && len(c.Removed)+len(c.Marked) == 0 && before != nil && after != nil &&
		table.IsAncestorOf(after.SnapshotID, before.SnapshotID, latest.Metadata.SnapshotByID)
}

func (t *Txn) validateRemovals(ctx context.Context, pinned, latest *catalog.Table, changes []*Change) (undo *Change, err error) {
	var touched []string
	for _, change := range changes {
		touched = append(touched, change.touched()...)
	}
	if len(touched) == 0 {
		return nil, nil
	}
	before, after, err := t.planBoth(ctx, pinned, latest, scanplan.Filter{})
	if err != nil {
		return nil, err
	}
	changed := fileSet{}
	for _, path := range touched {
		if !before.agrees(after, path) {
			changed[path] = before[path]
		}
	}
	if len(changed) == 0 {
		return nil, nil
	}
	if t.interactive && t.Compact != nil { // A statement on its own is simply run again.
		if undo, err = t.undoCompactions(ctx, pinned, latest, changed, after); undo != nil || err != nil {
			return undo, err
		}
	}
	return nil, conflict("removed rows from the same file of", pinned.Ident)
}

func (t *Txn) validateReads(ctx context.Context, pinned, latest *catalog.Table, changes []*Change) error {
	reads := t.Reads(pinned)
	// A fresh start removes whatever was read.
	if len(reads) == 0 || !slices.ContainsFunc(changes, func(c *Change) bool { return c.Serializable || c.Fresh }) {
		return nil
	}
	if unchanged, err := t.readsUnchanged(ctx, pinned, latest, scanplan.Or(reads...)); unchanged || err != nil {
		return err
	}
	return conflict("changed rows that this transaction could have read in", pinned.Ident)
}

// sameIDs reports whether the ids that a redefinition chose are still free, and the columns
// that it found unused still are.
func sameIDs(a, b table.Metadata) bool {
	return a.LastColumnID() == b.LastColumnID() && len(a.PartitionSpecs()) == len(b.PartitionSpecs()) && len(a.SortOrders()) == len(b.SortOrders()) &&
		a.DefaultPartitionSpec() == b.DefaultPartitionSpec() && a.DefaultSortOrder() == b.DefaultSortOrder()
}

// fileSet has data files by path.
type fileSet map[string]scanplan.File

func (s fileSet) has(path string) bool {
	_, found := s[path]
	return found
}

// agrees reports whether two sets both lack a file, or both have it with the same deletes.
func (s fileSet) agrees(other fileSet, path string) bool {
	deletesOf := func(set fileSet) map[fileKey]bool {
		keys := map[fileKey]bool{}
		for _, deletes := range set[path].Deletes {
			keys[fileKey{deletes.Path, deletes.Offset}] = true
		}
		return keys
	}
	return s.has(path) == other.has(path) && maps.Equal(deletesOf(s), deletesOf(other))
}

func (s fileSet) equals(other fileSet) bool {
	for path := range s {
		if !s.agrees(other, path) {
			return false
		}
	}
	return len(s) == len(other)
}

// planBoth returns the files that a filter leaves of each of two versions.
func (t *Txn) planBoth(ctx context.Context, first, second *catalog.Table, filter scanplan.Filter) (before, after fileSet, err error) {
	var sets [2]fileSet
	for i, version := range []*catalog.Table{first, second} {
		plan, err := t.planner.Plan(ctx, version.Scan(filter))
		if err != nil {
			return nil, nil, err
		}
		sets[i] = make(fileSet, len(plan.Files))
		for _, file := range plan.Files {
			sets[i][file.Path] = file
		}
	}
	return sets[0], sets[1], nil
}
