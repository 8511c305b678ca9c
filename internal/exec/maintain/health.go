package maintain

import (
	"context"
	"errors"
	"slices"
	"sort"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/exec/ddl"
	"github.com/flightlake/flightlake/internal/plan"
	"github.com/flightlake/flightlake/internal/plan/inspect"
	"github.com/flightlake/flightlake/internal/plan/source"
	"github.com/flightlake/flightlake/internal/table/cleanup"
	"github.com/flightlake/flightlake/internal/table/deletes"
	"github.com/flightlake/flightlake/scanplan"
)

// UpkeepRecord is what this process's upkeep has done for a table. Times are in Iceberg's milliseconds, and zero for never.
type UpkeepRecord struct {
	CheckedAt int64
	// Job is the last one that committed, which it did at ChangedAt.
	Job       Job
	ChangedAt int64
	// Err is why a job of the last check failed.
	Err error
}

// Health makes the metadata tables that take more than a table's metadata: its deletes, the hot cache and upkeep.
type Health struct {
	Planner *plan.Planner
	Table   *catalog.Table
	Needed  Needed
	Upkeep  UpkeepRecord
}

type fileHealth struct {
	scanplan.File
	liveRows int64
	isHot    bool
}

// files reads the deletes as a scan does. Their counts in the metadata would not do: deletes can overlap, can be for files
// that are gone, and, if by equality, can match any number of rows.
func (h Health) files(ctx context.Context) ([]fileHealth, error) {
	src := source.Iceberg{Env: h.Planner.Statement, Table: h.Table}
	planned, err := src.Plan(ctx, scanplan.Filter{})
	if err != nil {
		return nil, err
	}
	deleted, err := h.Planner.Scanner.Deleted(ctx, src, planned.Files)
	if err != nil {
		return nil, err
	}
	parts, _ := src.Env.Hot.Split(ctx, src.Hot(), planned.Files)
	isHot := map[string]bool{}
	for _, part := range parts {
		for _, file := range part.Files {
			isHot[file.Path] = true
		}
	}
	files := make([]fileHealth, len(planned.Files))
	for i, file := range planned.Files {
		files[i] = fileHealth{file, deletes.LiveRows(planned.Files[i:i+1], deleted), isHot[file.Path]}
	}
	return files, nil
}

// ByFile is t$file_health, which has a row for each data file.
func (h Health) ByFile() *inspect.Table {
	columns := slices.Concat(texts("file_path"), numbers("file_size_in_bytes", "live_rows", "deleted_rows"), inspect.Columns("BOOLEAN", "is_hot"))
	return &inspect.Table{Columns: columns, Rows: func(ctx context.Context) (rows [][]any, _ error) {
		files, err := h.files(ctx)
		for _, f := range files {
			rows = append(rows, []any{f.Path, f.Bytes, f.liveRows, f.Rows - f.liveRows, f.isHot})
		}
		return rows, err
	}}
}

// Summary is t$health, which has one row.
func (h Health) Summary() *inspect.Table {
	instant := func(name string) []types.Column { return inspect.Columns("TIMESTAMPTZ", name) }
	sections := []struct {
		columns []types.Column
		values  func(context.Context) ([]any, error)
	}{
		{numbers("live_rows", "deleted_rows", "data_files", "data_bytes", "hot_files", "hot_bytes"), h.dataTotals},
		{numbers("delete_files", "delete_bytes"), h.deleteTotals},
		{numbers("snapshots", "history_bytes"), h.history},
		{slices.Concat(numbers("max_snapshot_age_ms", "min_snapshots_to_keep"), instant("next_expiry_at")), h.expiry},
		{slices.Concat(texts("upkeep"), instant("upkeep_checked_at"), instant("last_upkeep_at"), texts("last_upkeep", "upkeep_error")), h.upkeep},
	}
	summary := &inspect.Table{Rows: func(ctx context.Context) ([][]any, error) {
		var row []any
		for _, section := range sections {
			values, err := section.values(ctx)
			if err != nil {
				return nil, err
			}
			row = append(row, values...)
		}
		return [][]any{row}, nil
	}}
	for _, section := range sections {
		summary.Columns = append(summary.Columns, section.columns...)
	}
	return summary
}

func (h Health) dataTotals(ctx context.Context) ([]any, error) {
	files, err := h.files(ctx)
	var live, stored, bytes, hotFiles, hotBytes int64
	for _, f := range files {
		live, stored, bytes = live+f.liveRows, stored+f.Rows, bytes+f.Bytes
		if f.isHot {
			hotFiles, hotBytes = hotFiles+1, hotBytes+f.Bytes
		}
	}
	return []any{live, stored - live, len(files), bytes, hotFiles, hotBytes}, err
}

// deleteTotals includes the delete files that no longer apply to any data file. A file with several vectors counts once.
func (h Health) deleteTotals(ctx context.Context) ([]any, error) {
	planner, scan, files := h.Planner.Txn.Planner(), h.Table.Scan(scanplan.Filter{}), cleanup.Files{}
	manifests, err := planner.Manifests(ctx, scan)
	for _, manifest := range manifests {
		if manifest.ManifestContent() != iceberg.ManifestContentDeletes {
			continue
		}
		contents, err := planner.Contents(ctx, scan, manifest)
		if err != nil {
			return nil, err
		}
		for _, content := range contents {
			files[content.Path] = content.Bytes
		}
	}
	return []any{len(files), files.Bytes()}, err
}

// history adds up the files that only other snapshots than the current one need. That is unknown if one is damaged.
func (h Health) history(ctx context.Context) ([]any, error) {
	planner, all := h.Planner.Txn.Planner(), h.Table.Metadata.Snapshots()
	files, err := cleanup.Reach(ctx, planner, h.Table, all)
	if errors.Is(err, fault.Damaged) {
		return []any{len(all), nil}, nil
	}
	if head := h.Table.Head(); head != nil && err == nil {
		var current cleanup.Files
		current, err = cleanup.Reach(ctx, planner, h.Table, []table.Snapshot{*head})
		for location := range current {
			delete(files, location)
		}
	}
	return []any{len(all), files.Bytes()}, err
}

// expiry finds when a snapshot is next due to expire if nothing more is written, by trying the retention at later times.
func (h Health) expiry(ctx context.Context) (_ []any, err error) {
	const horizon = 100 * 365 * 24 * time.Hour
	k := retentionOf(h.Table)
	row := []any{k.now - k.cutoff, k.minSnapshots, nil}
	if level, _ := ddl.Upkeep(h.Table.Properties()); level != ddl.UpkeepFull || !cleanup.MayDelete(h.Table) {
		return row, nil
	}
	if k.needed, err = h.Needed(ctx, h.Table); err != nil {
		return nil, err
	}
	isDueAfter := func(ms int) bool {
		later := k
		later.now, later.cutoff = k.now+int64(ms), k.cutoff+int64(ms)
		snapshots, _ := later.expired(h.Table)
		return len(snapshots) > 0
	}
	if limit := int(horizon.Milliseconds()); isDueAfter(limit) {
		row[2] = inspect.Instant(k.now + int64(sort.Search(limit, isDueAfter)))
	}
	return row, nil
}

func (h Health) upkeep(context.Context) ([]any, error) {
	level, _ := ddl.Upkeep(h.Table.Properties()) // Upkeep takes a wrong value for off too.
	row := []any{level, nil, nil, nil, nil}
	if h.Upkeep.CheckedAt != 0 {
		row[1] = inspect.Instant(h.Upkeep.CheckedAt)
	}
	if h.Upkeep.ChangedAt != 0 {
		row[2], row[3] = inspect.Instant(h.Upkeep.ChangedAt), map[Job]string{Compact: "compaction", Expire: "expiry"}[h.Upkeep.Job]
	}
	if h.Upkeep.Err != nil {
		row[4] = h.Upkeep.Err.Error()
	}
	return row, nil
}
