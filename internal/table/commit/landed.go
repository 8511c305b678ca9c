package commit

import (
	"context"
	"maps"
	"reflect"
	"slices"

	"github.com/apache/iceberg-go/table"

	"github.com/flightlake/flightlake/internal/catalog"
)

// landed looks for proof that a commit whose reply was lost took place. A commit is atomic, so one
// of its tables is enough.
func (t *Txn) landed(ctx context.Context, changes catalog.Changes) bool {
	latest, err := t.Latest(ctx)
	return err == nil && slices.ContainsFunc(changes.Swaps, func(swap catalog.Swap) bool {
		if swap.Next == nil || swap.Next.Version != "" { // Another writer could have dropped or registered it as well.
			return false
		}
		found, err := latest.Load(ctx, swap.Ident)
		return err == nil && found != nil && provesSwap(found, swap)
	})
}

// provesSwap reports whether a table's current version has something that only this swap could have given it.
func provesSwap(found *catalog.Table, swap catalog.Swap) bool {
	if swap.Origin != nil && swap.Origin.Reserved { // The table existed before the commit, so that proves nothing.
		swap.Base = swap.Origin
	}
	switch {
	case found.UUID() != swap.Next.UUID():
		return false
	case swap.Base == nil || swap.Base.UUID() != found.UUID():
		return true
	case found.View != nil:
		return found.View.Equals(swap.Next.View)
	}
	base, next := swap.Base.Metadata, swap.Next.Metadata
	for _, snapshot := range next.Snapshots() {
		if base.SnapshotByID(snapshot.SnapshotID) == nil {
			return found.Metadata.SnapshotByID(snapshot.SnapshotID) != nil
		}
	}
	return sameDefinition(found.Metadata, next) && !sameDefinition(base, next)
}

// sameDefinition leaves out the times and logs, which a REST catalog sets itself.
func sameDefinition(a, b table.Metadata) bool {
	return sameLayout(a, b) && maps.Equal(a.Properties(), b.Properties()) && reflect.DeepEqual(maps.Collect(a.Refs()), maps.Collect(b.Refs())) &&
		len(a.Snapshots()) == len(b.Snapshots()) && !slices.ContainsFunc(a.Snapshots(), func(s table.Snapshot) bool { return b.SnapshotByID(s.SnapshotID) == nil })
}

// sameLayout reports whether new files of two versions would be alike, and in the same place.
func sameLayout(a, b table.Metadata) bool {
	specA, specB := a.PartitionSpec(), b.PartitionSpec()
	return a.Version() == b.Version() && a.Location() == b.Location() && a.CurrentSchema().Equals(b.CurrentSchema()) &&
		specA.Equals(specB) && a.SortOrder().Equals(b.SortOrder())
}
