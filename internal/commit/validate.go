package commit

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/iceberg-go/table"

	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/fault"
	"github.com/flightlake/flightlake/scanplan"
)

// validate checks that steps decided on the pinned version of a table are still right for the
// latest one. It compares the two states and not the snapshots between them, so it also holds
// after a rollback or an expiry.
//
//   - Always: each file that the steps remove rows from is still live, with the same deletes.
//     Otherwise a delete would be lost, or a deleted row would come back.
//   - If serializable: every scan the transaction made would find the same files and deletes.
//
// An append that read nothing therefore conflicts only with columns that its files do not fit.
func (t *Txn) validate(ctx context.Context, ident catalog.Ident, pinned, latest *catalog.Table, steps []step) error {
	for _, s := range steps {
		if err := CheckUnused(latest, s.key); err != nil {
			return err
		}
	}
	if problem := checkDefinition(pinned, latest, steps); problem != "" {
		return conflict(problem, ident)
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
			return conflict("created or dropped the branch "+name+" of", ident)
		}
		if err := t.validateRows(ctx, before, after, changes); err != nil {
			return err
		}
	}
	return nil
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
	case has(func(s step) bool { return s.updates != nil }) && !sameLayouts(pinned.Metadata, latest.Metadata),
		latest.Metadata.Version() != pinned.Metadata.Version(),
		latest.Schema.ID != pinned.Schema.ID && has(func(s step) bool { return s.updates != nil || s.change != nil && !s.change.outlives(pinned, latest) }):
		return "changed the definition of"
	}
	return ""
}

// outlives reports whether a change is an append that could as well have come before the change of
// columns between two versions. That holds for ALTER TABLE, but not for a replacement of the table.
func (c *Change) outlives(pinned, latest *catalog.Table) bool {
	before, after := pinned.On(c.branch).Head(), latest.On(c.branch).Head()
	return !c.Fresh && len(c.Removed)+len(c.Marked) == 0 && before != nil && after != nil &&
		table.IsAncestorOf(after.SnapshotID, before.SnapshotID, latest.Metadata.SnapshotByID)
}

func (t *Txn) validateRows(ctx context.Context, pinned, latest *catalog.Table, changes []*Change) error {
	var touched []scanplan.File
	serializable := false
	for _, change := range changes {
		touched = slices.Concat(touched, change.Removed, change.Marked)
		serializable = serializable || change.Serializable || change.Fresh // That removes whatever was read.
	}
	if len(touched) > 0 {
		before, after, err := t.planBoth(ctx, pinned, latest, scanplan.Filter{})
		if err != nil {
			return err
		}
		for _, file := range touched {
			if before[file.Path] != after[file.Path] {
				return conflict("removed rows from the same file of", pinned.Ident)
			}
		}
	}
	reads := t.reads[branch{pinned.Ident, pinned.Branch()}]
	if !serializable || len(reads) == 0 || onlyCompacted(pinned, latest) {
		return nil
	}
	before, after, err := t.planBoth(ctx, pinned, latest, scanplan.Or(reads...))
	if err != nil {
		return err
	}
	for path, state := range after {
		if before[path] != state {
			return conflict("changed rows that this transaction could have read in", pinned.Ident)
		}
	}
	if len(before) != len(after) {
		return conflict("removed rows that this transaction could have read from", pinned.Ident)
	}
	return nil
}

// sameLayouts reports whether the ids that a redefinition chose are still free, and the columns
// that it found unused still are.
func sameLayouts(a, b table.Metadata) bool {
	return a.LastColumnID() == b.LastColumnID() && len(a.PartitionSpecs()) == len(b.PartitionSpecs()) && len(a.SortOrders()) == len(b.SortOrders()) &&
		a.DefaultPartitionSpec() == b.DefaultPartitionSpec() && a.DefaultSortOrder() == b.DefaultSortOrder()
}

// planBoth returns, for each version, its matching files by path, each with a text that is never
// empty and that identifies its deletes.
func (t *Txn) planBoth(ctx context.Context, pinned, latest *catalog.Table, filter scanplan.Filter) (before, after map[string]string, err error) {
	states := make([]map[string]string, 2)
	for i, state := range []*catalog.Table{pinned, latest} {
		plan, err := t.planner.Plan(ctx, state.Scan(filter))
		if err != nil {
			return nil, nil, err
		}
		states[i] = make(map[string]string, len(plan.Files))
		for _, file := range plan.Files {
			parts := []string{"live"}
			for _, deletes := range file.Deletes {
				parts = append(parts, fmt.Sprint(deletes.Path, "@", deletes.Offset))
			}
			slices.Sort(parts)
			states[i][file.Path] = strings.Join(parts, "\x00")
		}
	}
	return states[0], states[1], nil
}

// onlyCompacted reports whether latest descends from pinned by snapshots that changed no row.
func onlyCompacted(pinned, latest *catalog.Table) bool {
	base := pinned.Head()
	for snapshot := latest.Head(); snapshot != nil && base != nil; {
		if snapshot.SnapshotID == base.SnapshotID {
			return true
		}
		if snapshot.Summary == nil || snapshot.Summary.Operation != table.OpReplace || snapshot.ParentSnapshotID == nil {
			return false
		}
		snapshot = latest.Metadata.SnapshotByID(*snapshot.ParentSnapshotID)
	}
	return false
}
