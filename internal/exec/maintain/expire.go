package maintain

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/apache/iceberg-go/table"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/exec/ddl"
	"github.com/flightlake/flightlake/internal/table/cleanup"
	"github.com/flightlake/flightlake/internal/table/commit"
)

const (
	// The defaults of Iceberg's history.expire.* properties.
	defaultSnapshotAge  = 5 * 24 * time.Hour
	defaultMinSnapshots = 1
	// defaultOrphanAge is longer than any write of another process should take.
	defaultOrphanAge = 72 * time.Hour
)

// retention says which snapshots to keep, where a ref does not. Times are in Iceberg's milliseconds.
type retention struct {
	now, cutoff, maxRefAge int64
	minSnapshots           int
	// needed are kept whatever their age.
	needed []int64
}

// Needed returns the ids of those of a table's snapshots from which materialized views go on.
type Needed func(context.Context, *catalog.Table) ([]int64, error)

func retentionOf(t *catalog.Table) retention {
	properties, now := t.Properties(), time.Now().UnixMilli()
	return retention{
		now: now, cutoff: now - properties.GetInt64(ddl.MaxSnapshotAgeProperty, defaultSnapshotAge.Milliseconds()),
		maxRefAge:    properties.GetInt64("history.expire.max-ref-age-ms", math.MaxInt64),
		minSnapshots: properties.GetInt(ddl.MinSnapshotsProperty, defaultMinSnapshots),
	}
}

// expired follows the retention policy in Iceberg's spec.
func (k retention) expired(t *catalog.Table) (snapshots []int64, refs []string) {
	all, byID := t.Metadata.Snapshots(), map[int64]*table.Snapshot{}
	for i := range all {
		byID[all[i].SnapshotID] = &all[i]
	}
	kept, onBranch := map[int64]bool{}, map[int64]bool{}
	for name, ref := range t.Metadata.Refs() {
		if name != table.MainBranch && k.now-byID[ref.SnapshotID].TimestampMs > *cmp.Or(ref.MaxRefAgeMs, &k.maxRefAge) {
			refs = append(refs, name)
			continue
		}
		kept[ref.SnapshotID] = true
		if name != table.MainBranch {
			for _, id := range commit.LedgerLine(t.At(byID[ref.SnapshotID], t.Schema)) {
				kept[id] = true
			}
		}
		if ref.SnapshotRefType != table.BranchRef {
			continue
		}
		cutoff, keeping := k.cutoff, true
		if ref.MaxSnapshotAgeMs != nil {
			cutoff = k.now - *ref.MaxSnapshotAgeMs
		}
		for i, s := range table.AncestorsOf(ref.SnapshotID, func(id int64) *table.Snapshot { return byID[id] }) {
			keeping = keeping && (i < *cmp.Or(ref.MinSnapshotsToKeep, &k.minSnapshots) || s.TimestampMs >= cutoff)
			kept[s.SnapshotID], onBranch[s.SnapshotID] = kept[s.SnapshotID] || keeping, true
		}
	}
	for _, s := range all {
		if !kept[s.SnapshotID] && !slices.Contains(k.needed, s.SnapshotID) && (onBranch[s.SnapshotID] || s.TimestampMs < k.cutoff) {
			snapshots = append(snapshots, s.SnapshotID)
		}
	}
	return snapshots, refs
}

func (r *Runner) expireSnapshots(ctx context.Context, args arguments) ([]any, error) {
	t, err := r.table(ctx, args)
	if err != nil {
		return nil, err
	}
	k := retentionOf(t)
	if args.values["older_than"] != "" {
		k.cutoff = args.instant("older_than", time.Time{}).Add(time.Millisecond - 1).UnixMilli()
		if ddl.HasDefaultMinimum(t.Properties()) {
			k.minSnapshots = defaultMinSnapshots
		}
	}
	if k.minSnapshots = int(args.number("retain_last", int64(k.minSnapshots))); k.minSnapshots < 1 && args.values["retain_last"] != "" {
		return nil, fault.Invalid.Errorf("retain_last must be at least 1")
	}
	area, err := cleanup.Claim(ctx, r.Txn, t)
	if err == nil {
		k.needed, err = r.Needed(ctx, t)
	}
	if err != nil {
		return nil, err
	}
	snapshots, refs := k.expired(t)
	files, err := area.Freed(ctx, t, snapshots)
	if err != nil {
		return nil, err
	}
	// The report goes out after the commit, which fills it in anew; but in a transaction it goes out before.
	report := append([]any{len(snapshots), len(refs)}, deletionCounts(files, r.DryRun)...)
	r.expireBy(k, t, area, func(final []any) { copy(report, final) })
	return report, nil
}

// deletionCounts returns files_deleted, bytes_deleted and files_pending.
func deletionCounts(files cleanup.Files, deleted bool) []any {
	if deleted {
		return []any{len(files), files.Bytes(), 0}
	}
	return []any{0, 0, len(files)}
}

// expireBy expires what a retention does not keep, and after the commit tells what it did.
func (r *Runner) expireBy(k retention, t *catalog.Table, area *cleanup.Area, report func([]any)) {
	var snapshots []int64
	var refs []string
	r.expire(t, area, func(latest *catalog.Table) ([]int64, []string, error) {
		snapshots, refs = k.expired(latest)
		return snapshots, refs, nil
	}, func(files cleanup.Files) error {
		deleted, err := area.DeleteAfterReaders(files)
		report(append([]any{len(snapshots), len(refs)}, deletionCounts(files, deleted)...))
		return err
	})
}

// expire removes the snapshots and refs that choose picks from the version that is committed to, so
// that a tag made in the meantime keeps its snapshot. Afterwards it has the files that this freed deleted.
func (r *Runner) expire(t *catalog.Table, area *cleanup.Area, choose func(*catalog.Table) ([]int64, []string, error), remove func(cleanup.Files) error) {
	var snapshots []int64
	r.Txn.Edit(t.Ident, func(latest *catalog.Table) (updates []table.Update, err error) {
		var refs []string
		t = latest
		if snapshots, refs, err = choose(latest); err != nil {
			return nil, err
		}
		for _, name := range refs {
			updates = append(updates, table.NewRemoveSnapshotRefUpdate(name))
		}
		if snapshots != nil {
			updates = append(updates, commit.MarkUndoneKeys(latest, snapshots)...)
			updates = append(updates, table.NewRemoveSnapshotsUpdate(snapshots, false))
		}
		return updates, nil
	})
	r.Txn.AfterCommit(t.Ident, func(ctx context.Context) error {
		files, err := area.Freed(ctx, t, snapshots)
		if err != nil {
			return err
		}
		return remove(files)
	})
}

func (r *Runner) removeOrphanFiles(ctx context.Context, args arguments) ([]any, error) {
	t, area, err := r.claim(ctx, args)
	if err != nil {
		return nil, err
	}
	orphans, _, err := area.Orphans(ctx, args.instant("older_than", time.Now().Add(-defaultOrphanAge)))
	if err != nil {
		return nil, err
	}
	report := func(deleted bool) []any {
		return slices.Insert(deletionCounts(orphans, deleted), 2, any(sorted(orphans)))
	}
	row := report(r.DryRun)
	r.Txn.AfterCommit(t.Ident, func(context.Context) error {
		deleted, err := area.DeleteAfterReaders(orphans) // An older query may still be reading what another process has expired.
		copy(row, report(deleted))
		return err
	})
	return row, nil
}
