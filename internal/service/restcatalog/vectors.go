package restcatalog

import (
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/scanplan"
)

// checkVectors refuses a snapshot that keeps a data file but not its deletion vector, which would bring deleted rows back.
// DuckDB 1.5 makes one when it replaces a vector: it drops all the others in the same Puffin file, and Spark puts many in one.
func (c *call) checkVectors(t *catalog.Table, snapshot *table.Snapshot) error {
	if t.Metadata.Version() < 3 || snapshot.ParentSnapshotID == nil || snapshot.Summary != nil && snapshot.Summary.Operation == table.OpAppend {
		return nil
	}
	parent := t.Metadata.SnapshotByID(*snapshot.ParentSnapshotID)
	if parent == nil {
		return nil
	}
	before, err := c.Txn.Planner().Plan(c.ctx, t.At(parent, t.Schema).Scan(scanplan.Filter{}))
	if err != nil {
		return err
	}
	hadVector := map[string]bool{}
	for _, file := range before.Deletes {
		if isVector(file) {
			hadVector[file.DataFile] = true
		}
	}
	if len(hadVector) == 0 {
		return nil
	}
	after, err := c.Txn.Planner().Plan(c.ctx, t.At(snapshot, t.Schema).Scan(scanplan.Filter{}))
	if err != nil {
		return unreadable(err)
	}
	for _, file := range after.Files {
		if hadVector[file.Path] && !slices.ContainsFunc(file.Deletes, isVector) {
			return fault.Invalid.Errorf("the new snapshot loses the deletion vector of %s, so deleted rows would come back. DuckDB does that "+
				"to vectors that share a file. Run flightlake's rewrite_data_files on the table, and try again", file.Path)
		}
	}
	return nil
}

func isVector(file scanplan.DeleteFile) bool { return file.Format == iceberg.PuffinFile }
