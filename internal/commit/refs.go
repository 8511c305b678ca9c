package commit

import (
	"maps"

	"github.com/apache/iceberg-go/table"
)

// Ref returns a table's branch or tag of a name.
func Ref(metadata table.Metadata, name string) (table.SnapshotRef, bool) {
	ref, ok := maps.Collect(metadata.Refs())[name]
	return ref, ok
}

// SetRef returns the update that gives a ref a name.
func SetRef(name string, ref table.SnapshotRef) table.Update {
	return table.NewSetSnapshotRefUpdate(name, ref.SnapshotID, ref.SnapshotRefType,
		orUnset(ref.MaxRefAgeMs), orUnset(ref.MaxSnapshotAgeMs), orUnset(ref.MinSnapshotsToKeep))
}

func orUnset[T int | int64](setting *T) T {
	if setting == nil {
		return -1
	}
	return *setting
}

// MoveBranch points a branch at a snapshot. It keeps the retention settings, which a plain update would clear.
func MoveBranch(metadata table.Metadata, name string, snapshotID int64) table.Update {
	ref, _ := Ref(metadata, name)
	ref.SnapshotID, ref.SnapshotRefType = snapshotID, table.BranchRef
	return SetRef(name, ref)
}
