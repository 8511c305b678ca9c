package materialized

import (
	"context"
	"slices"
	"time"

	"github.com/apache/iceberg-go/table"

	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/table/commit"
)

// StaleSince returns the time of the first change that a view does not reflect, or the zero time if it reflects all.
// It goes by metadata alone. A view whose result Varies is stale from its last refresh on.
func (v *View) StaleSince(ctx context.Context, lake catalog.State) (time.Time, error) {
	var times []int64
	if v.Varies != "" || v.WasWritten() {
		times = append(times, v.RefreshedAt)
	}
	for _, source := range v.Sources {
		t, err := lake.Load(ctx, source.Ident())
		switch {
		case err != nil:
			return time.Time{}, err
		case t == nil || t.UUID() != source.UUID || SourceOf(t).Definition != source.Definition:
			times = append(times, max(v.RefreshedAt, lastUpdate(t)))
		case t.View == nil && !SameRows(t, source.Snapshot, t.HeadID()):
			times = append(times, firstChange(t, source.Snapshot, v.RefreshedAt))
		}
	}
	if times == nil {
		return time.Time{}, nil
	}
	return time.UnixMilli(slices.Min(times)), nil
}

// WasWritten reports whether anything but a refresh has changed the view's rows, as another engine or an erasure can.
func (v *View) WasWritten() bool { return commit.LastChange(v.Table) != v.Snapshot }

// SameRows reports whether two snapshots of a table are one, or are known to differ only by compactions.
func SameRows(t *catalog.Table, a, b int64) bool {
	if a == b {
		return a != Uncommitted
	}
	first, second := t.Metadata.SnapshotByID(a), t.Metadata.SnapshotByID(b)
	return first != nil && second != nil && (commit.OnlyCompacted(first, t.At(second, t.Schema)) || commit.OnlyCompacted(second, t.At(first, t.Schema)))
}

func lastUpdate(t *catalog.Table) int64 {
	switch {
	case t == nil:
		return 0
	case t.View != nil:
		return t.View.CurrentVersion().TimestampMS
	}
	return t.Metadata.LastUpdatedMillis()
}

// firstChange returns when a table's rows first changed after a snapshot, which was read at a time.
func firstChange(t *catalog.Table, id, readAt int64) int64 {
	line, _ := commit.Since(t.Metadata.SnapshotByID(id), t)
	if i := slices.IndexFunc(line, func(s *table.Snapshot) bool { return !commit.KeepsRows(s) }); i >= 0 && (id == 0 || line[0].ParentSnapshotID != nil) {
		return line[i].TimestampMs
	}
	for entry := range t.Metadata.SnapshotLogs() { // It has been rolled back or replaced.
		if entry.TimestampMs > readAt {
			return entry.TimestampMs
		}
	}
	return readAt
}
