package bind

import (
	"fmt"
	"strconv"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/parquet/footer"
	"github.com/flightlake/flightlake/internal/table/delta"
)

// deltaMetadata lets a snapshot of a Delta table pass for an Iceberg table, so that one code
// reads, fetches and guards both. Only planning, deletes and field ids tell them apart.
type deltaMetadata struct {
	table.Metadata
	snapshot *delta.Snapshot
	spec     iceberg.PartitionSpec
}

func (m *deltaMetadata) CurrentSchema() *iceberg.Schema { return m.snapshot.Schema }

func (m *deltaMetadata) PartitionSpecByID(int) *iceberg.PartitionSpec { return &m.spec }

// DeltaName is what errors and listings call a Delta table. It is Spark's name for one.
func DeltaName(location string) catalog.Ident {
	return catalog.Ident{Schema: "delta", Name: "`" + location + "`"}
}

// DeltaTable returns a snapshot as a table that can be scanned, or be a Target.
func DeltaTable(snapshot *delta.Snapshot) (*catalog.Table, error) {
	empty, err := table.NewMetadata(iceberg.NewSchema(0), iceberg.UnpartitionedSpec, table.UnsortedSortOrder, snapshot.Table.Location, nil)
	if err != nil {
		return nil, err
	}
	var bytes int64
	for _, file := range snapshot.Files {
		bytes += file.Size
	}
	t := &catalog.Table{
		Ident: DeltaName(snapshot.Table.Location), Metadata: &deltaMetadata{empty, snapshot, snapshot.Spec()}, Store: snapshot.Table.Store,
	}
	return t.At(&table.Snapshot{SnapshotID: snapshot.Version, Summary: &table.Summary{Properties: iceberg.Properties{
		"total-data-files": strconv.Itoa(len(snapshot.Files)), "total-files-size": fmt.Sprint(bytes),
	}}}, snapshot.Schema), nil
}

// deltaOf returns nil for an Iceberg table.
func deltaOf(t *catalog.Table) *delta.Snapshot {
	if m, ok := t.Metadata.(*deltaMetadata); ok {
		return m.snapshot
	}
	return nil
}

// identify returns a file's columns with the ids that a table knows them by.
func identify(t *catalog.Table, layout *footer.Layout) ([]footer.Column, error) {
	if snapshot := deltaOf(t); snapshot != nil {
		return snapshot.Identify(layout.Columns), nil
	}
	return layout.Identified(t.Metadata.NameMapping)
}
