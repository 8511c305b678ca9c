package commit

import (
	"maps"

	"github.com/apache/iceberg-go/table"

	"github.com/flightlake/flightlake/internal/catalog"
)

// Ref returns a table's branch or tag of a name.
func Ref(metadata table.Metadata, name string) (table.SnapshotRef, bool) {
	ref, ok := maps.Collect(metadata.Refs())[name]
	return ref, ok
}

// MoveBranch points a branch at a snapshot. It keeps the retention settings, which a plain update would clear.
func MoveBranch(metadata table.Metadata, name string, snapshotID int64) table.Update {
	ref, _ := Ref(metadata, name)
	ref.SnapshotID, ref.SnapshotRefType = snapshotID, table.BranchRef
	return catalog.SetRef(name, ref)
}
