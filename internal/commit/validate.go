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
// An append that read nothing therefore conflicts only with a change of columns.
func (t *Txn) validate(ctx context.Context, ident catalog.Ident, pinned, latest *catalog.Table, steps []step) error {
	conflict := func(what string) error { return fault.Conflict.Errorf("another writer has %s table %s", what, ident) }
	switch {
	case pinned == nil:
		return conflict("created")
	case latest == nil || latest.Metadata.TableUUID() != pinned.Metadata.TableUUID():
		return conflict("dropped")
	case latest.Schema.ID != pinned.Schema.ID || latest.Metadata.Version() != pinned.Metadata.Version():
		return conflict("changed the definition of")
	}
	var touched []scanplan.File
	serializable := false
	for _, s := range steps {
		if s.updates != nil && !sameLayouts(pinned.Metadata, latest.Metadata) {
			return conflict("changed the definition of")
		}
		if s.change != nil {
			if err := CheckUnused(latest, s.change.IdempotencyKey); err != nil {
				return err
			}
			touched = slices.Concat(touched, s.change.Removed, s.change.Marked)
			serializable = serializable || s.change.Serializable
		}
	}
	if len(touched) > 0 {
		before, after, err := t.planBoth(ctx, pinned, latest, scanplan.Filter{})
		if err != nil {
			return err
		}
		for _, file := range touched {
			if before[file.Path] != after[file.Path] {
				return conflict("changed the same rows of")
			}
		}
	}
	if !serializable || len(t.reads[ident]) == 0 || onlyCompacted(pinned.Metadata, latest.Metadata) {
		return nil
	}
	before, after, err := t.planBoth(ctx, pinned, latest, scanplan.Or(t.reads[ident]...))
	if err != nil {
		return err
	}
	for path, state := range after {
		if before[path] != state {
			return conflict("changed rows that this transaction could have read in")
		}
	}
	if len(before) != len(after) {
		return conflict("removed rows that this transaction could have read from")
	}
	return nil
}

// sameLayouts reports whether the ids that a redefinition chose are still free.
func sameLayouts(a, b table.Metadata) bool {
	return a.LastColumnID() == b.LastColumnID() && len(a.PartitionSpecs()) == len(b.PartitionSpecs()) &&
		len(a.SortOrders()) == len(b.SortOrders())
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
func onlyCompacted(pinned, latest table.Metadata) bool {
	base := pinned.CurrentSnapshot()
	for snapshot := latest.CurrentSnapshot(); snapshot != nil && base != nil; {
		if snapshot.SnapshotID == base.SnapshotID {
			return true
		}
		if snapshot.Summary == nil || snapshot.Summary.Operation != table.OpReplace || snapshot.ParentSnapshotID == nil {
			return false
		}
		snapshot = latest.SnapshotByID(*snapshot.ParentSnapshotID)
	}
	return false
}
