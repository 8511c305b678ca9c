package inspect

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/table/commit"
	"github.com/flightlake/flightlake/scanplan"
)

// metadata makes the metadata tables of one table. Their columns are Spark's.
type metadata struct {
	*catalog.Table
	planner *scanplan.Planner
}

var metadataTables = map[string]func(metadata) *Table{
	"snapshots": metadata.snapshots, "history": metadata.history, "refs": metadata.refs, "properties": metadata.properties,
	"manifests": metadata.manifests, "files": metadata.files, "partitions": metadata.partitions,
}

// MetadataTables returns the suffixes that Metadata takes.
func MetadataTables() []string { return slices.Sorted(maps.Keys(metadataTables)) }

// Metadata returns one of a table's metadata tables.
func Metadata(planner *scanplan.Planner, t *catalog.Table, name string) *Table {
	return metadataTables[name](metadata{t, planner})
}

func instants(names ...string) []types.Column { return Columns("TIMESTAMPTZ", names...) }
func integers(names ...string) []types.Column { return Columns("INTEGER", names...) }

func (m metadata) snapshots() *Table {
	columns := slices.Concat(instants("committed_at"), Numbers("snapshot_id", "parent_id"), Texts("operation", "manifest_list"), Columns("MAP(VARCHAR, VARCHAR)", "summary"))
	return &Table{columns, func(context.Context) (rows [][]any, _ error) {
		for _, s := range m.Metadata.Snapshots() {
			summary := cmp.Or(s.Summary, &table.Summary{})
			rows = append(rows, []any{Instant(s.TimestampMs), s.SnapshotID, s.ParentSnapshotID, OrNull(summary.Operation), OrNull(s.ManifestList), summary.Properties})
		}
		return rows, nil
	}}
}

func (m metadata) history() *Table {
	columns := slices.Concat(instants("made_current_at"), Numbers("snapshot_id", "parent_id"), Columns("BOOLEAN", "is_current_ancestor"))
	return &Table{columns, func(context.Context) (rows [][]any, _ error) {
		ancestors := map[int64]bool{}
		if head := m.Head(); head != nil {
			for _, s := range table.AncestorsOf(head.SnapshotID, m.Metadata.SnapshotByID) {
				ancestors[s.SnapshotID] = true
			}
		}
		for entry := range m.Metadata.SnapshotLogs() {
			parent := cmp.Or(m.Metadata.SnapshotByID(entry.SnapshotID), &table.Snapshot{}).ParentSnapshotID
			rows = append(rows, []any{Instant(entry.TimestampMs), entry.SnapshotID, parent, ancestors[entry.SnapshotID]})
		}
		return rows, nil
	}}
}

func (m metadata) refs() *Table {
	columns := slices.Concat(Texts("name", "type"), Numbers("snapshot_id", "max_reference_age_in_ms"), integers("min_snapshots_to_keep"), Numbers("max_snapshot_age_in_ms"))
	return &Table{columns, func(context.Context) (rows [][]any, _ error) {
		refs := maps.Collect(m.Metadata.Refs())
		for _, name := range slices.Sorted(maps.Keys(refs)) {
			ref := refs[name]
			rows = append(rows, []any{name, strings.ToUpper(string(ref.SnapshotRefType)), ref.SnapshotID, ref.MaxRefAgeMs, ref.MinSnapshotsToKeep, ref.MaxSnapshotAgeMs})
		}
		return rows, nil
	}}
}

func (m metadata) properties() *Table {
	return &Table{Texts("key", "value"), func(context.Context) (rows [][]any, _ error) {
		properties := allProperties(m.Table)
		for _, key := range slices.Sorted(maps.Keys(properties)) {
			rows = append(rows, []any{key, properties[key]})
		}
		return rows, nil
	}}
}

// allProperties leaves out the remembered idempotency keys and the list of ledger files, which are no part of a definition.
func allProperties(t *catalog.Table) iceberg.Properties {
	properties := t.Properties()
	maps.DeleteFunc(properties, func(name, _ string) bool {
		return strings.HasPrefix(name, commit.UsedKeyPrefix) || name == commit.LedgerProperty
	})
	properties[table.PropertyFormatVersion] = strconv.Itoa(t.Metadata.Version())
	return properties
}

func (m metadata) manifests() *Table {
	columns := slices.Concat(integers("content"), Texts("path"), Numbers("length"), integers("partition_spec_id"), Numbers("added_snapshot_id"),
		integers("added_data_files_count", "existing_data_files_count", "deleted_data_files_count",
			"added_delete_files_count", "existing_delete_files_count", "deleted_delete_files_count"),
		Columns("STRUCT(contains_null BOOLEAN, contains_nan BOOLEAN, lower_bound VARCHAR, upper_bound VARCHAR)[]", "partition_summaries"))
	return &Table{columns, func(ctx context.Context) (rows [][]any, _ error) {
		manifests, err := m.planner.Manifests(ctx, m.Scan(scanplan.Filter{}))
		for _, f := range manifests {
			counts := []any{0, 0, 0, 0, 0, 0}
			copy(counts[3*f.ManifestContent():], []any{f.AddedDataFiles(), f.ExistingDataFiles(), f.DeletedDataFiles()})
			rows = append(rows, slices.Concat([]any{f.ManifestContent(), f.FilePath(), f.Length(), f.PartitionSpecID(), f.SnapshotID()}, counts, []any{m.summaries(f)}))
		}
		return rows, err
	}}
}

func (m metadata) summaries(manifest iceberg.ManifestFile) []map[string]any {
	spec, summaries := m.Metadata.PartitionSpecByID(int(manifest.PartitionSpecID())), []map[string]any{}
	for i, summary := range manifest.Partitions() {
		bound := func(data *[]byte) any {
			if data == nil || spec == nil || i >= spec.NumFields() {
				return nil
			}
			return boundText(*data, m.partitionType(spec.Field(i)))
		}
		summaries = append(summaries, map[string]any{
			"contains_null": summary.ContainsNull, "contains_nan": summary.ContainsNaN, "lower_bound": bound(summary.LowerBound), "upper_bound": bound(summary.UpperBound),
		})
	}
	return summaries
}

func boundText(data []byte, t iceberg.Type) any {
	if literal := types.FromBound(data, t); literal != nil {
		return types.Text(literal, t)
	}
	return nil
}
