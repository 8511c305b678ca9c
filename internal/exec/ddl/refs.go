package ddl

import (
	"github.com/apache/iceberg-go/table"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/plan"
	"github.com/flightlake/flightlake/internal/plan/resolve"
	"github.com/flightlake/flightlake/internal/sql/syntax"
	"github.com/flightlake/flightlake/internal/table/commit"
)

func refType(isTag bool) table.RefType {
	if isTag {
		return table.TagRef
	}
	return table.BranchRef
}

func unlessZero[T comparable](value T) *T {
	if value == *new(T) {
		return nil
	}
	return &value
}

func createRef(planner *plan.Planner, t *catalog.Table, create syntax.CreateRef) error {
	kind := refType(create.Tag)
	if _, exists := commit.Ref(t.Metadata, create.Name); exists && create.IfNotExists {
		return nil
	}
	if create.Name == "" || create.Name == table.MainBranch {
		return fault.Invalid.Errorf("a %s cannot have the name %q", kind, create.Name)
	}
	ref := table.SnapshotRef{
		SnapshotID: create.SnapshotID, SnapshotRefType: kind, MaxRefAgeMs: unlessZero(create.Retain.Milliseconds()),
		MaxSnapshotAgeMs: unlessZero(create.MaxSnapshotAge.Milliseconds()), MinSnapshotsToKeep: unlessZero(create.MinSnapshots),
	}
	planner.Txn.Edit(t.Ident, func(t *catalog.Table) ([]table.Update, error) {
		if old, exists := commit.Ref(t.Metadata, create.Name); exists && (!create.Replace || old.SnapshotRefType != kind) {
			return nil, fault.AlreadyExists.Errorf("the %s %s already exists", old.SnapshotRefType, create.Name)
		}
		return nil, nil
	})
	switch head := t.Head(); {
	case ref.SnapshotID != 0:
	case head != nil:
		ref.SnapshotID = head.SnapshotID
	case create.Tag:
		return fault.Invalid.Errorf("it has no snapshot to tag")
	default: // A ref needs a snapshot, so the branch of a new table starts with an empty one.
		ref.SnapshotID = planner.Txn.Apply(t.On(create.Name), commit.Change{Fresh: true})
	}
	planner.Txn.Edit(t.Ident, func(t *catalog.Table) ([]table.Update, error) {
		_, err := resolve.Snapshot(t, ref.SnapshotID)
		return []table.Update{catalog.SetRef(create.Name, ref)}, err
	})
	return nil
}

func dropRef(planner *plan.Planner, t *catalog.Table, drop syntax.DropRef) {
	planner.Txn.Edit(t.Ident, func(t *catalog.Table) ([]table.Update, error) {
		if drop.Name == table.MainBranch {
			return nil, fault.Invalid.Errorf("the branch %s cannot be dropped", drop.Name)
		}
		if _, err := resolve.Ref(t, drop.Name, refType(drop.Tag)); err != nil {
			return nil, unlessMissing(err, drop.IfExists)
		}
		return []table.Update{table.NewRemoveSnapshotRefUpdate(drop.Name)}, nil
	})
}
