package commit

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/apache/iceberg-go/table"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/table/constraint"
	"github.com/flightlake/flightlake/internal/table/deletes"
	"github.com/flightlake/flightlake/scanplan"
)

// A primary key is checked in two steps. A statement compares its new rows with each other, and with the table as its
// transaction sees it. The commit then compares them with only the files that other writers have committed since. Two
// writers therefore conflict only if they have really added the same key, whatever their isolation levels.
//
// A branch can also get rows without a Change: by a rollback, a fast-forward, or another engine's commit through the REST
// catalog. The commit cannot tell what a statement has seen of those, so it compares them with the whole table.

// NewRows are rows whose primary keys must differ from each other, and from those of some other rows of their table.
type NewRows struct {
	Table *catalog.Table
	// Files have the rows, and Filter wants at least all of them.
	Files  []scanplan.File
	Filter scanplan.Filter
	// Distinct says that they are known to differ from each other.
	Distinct bool
	// The other rows are in the table's files that IsOther picks, and in Pending, which the table does not list yet.
	IsOther func(scanplan.File) bool
	Pending []scanplan.File
	// Gone has, by path, rows of those files that are about to be deleted.
	Gone map[string]*deletes.Positions
}

func (t *Txn) enforcesKey(version *catalog.Table) bool {
	if t.CheckKeys == nil || version == nil || version.Metadata == nil {
		return false
	}
	_, enforced := constraint.PrimaryKey(version.Schema, version.Properties())
	return enforced
}

// checkKeys checks a draft, which has steps that were decided on the pinned version replayed on the latest.
func (t *Txn) checkKeys(ctx context.Context, pinned *catalog.Table, d *draft, steps []step) error {
	if d.base == nil || !t.enforcesKey(d.current) || slices.ContainsFunc(steps, func(s step) bool { return s.drop }) {
		return nil
	}
	changes := map[int64]*Change{}
	for _, s := range steps {
		if s.change != nil {
			changes[s.change.snapshotID] = s.change
		}
	}
	for name, ref := range d.current.Metadata.Refs() {
		if ref.SnapshotRefType != table.BranchRef {
			continue
		}
		latest, next := d.base.On(name), d.current.On(name)
		own, elsewhere := ownChanges(latest, next, changes)
		var err error
		switch {
		case elsewhere && latest.Head() == nil: // A new branch differs least from main.
			err = t.checkUnseenRows(ctx, d.base, next)
		case elsewhere:
			err = t.checkUnseenRows(ctx, latest, next)
		case pinned.On(name).HeadID() != latest.HeadID():
			err = t.checkAgainstNewer(ctx, pinned.On(name), latest, next, own)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// ownChanges returns the changes that lead from one head of a branch to the next. Elsewhere says that it takes more
// than those and compactions to get there.
func ownChanges(latest, next *catalog.Table, changes map[int64]*Change) (own []*Change, elsewhere bool) {
	line, descends := Since(latest.Head(), next)
	for _, snapshot := range line {
		if change := changes[snapshot.SnapshotID]; change != nil {
			own = append(own, change)
		} else if !KeepsRows(snapshot) {
			return nil, true
		}
	}
	return own, !descends
}

func (t *Txn) checkUnseenRows(ctx context.Context, before, after *catalog.Table) error {
	if before.HeadID() == after.HeadID() {
		return nil
	}
	old, all, err := t.planBoth(ctx, before, after, scanplan.Filter{})
	if err != nil {
		return err
	}
	files := old.lacking(all)
	if len(files) == 0 {
		return nil
	}
	isOther := func(file scanplan.File) bool { return !files.has(file.Path) }
	return t.CheckKeys(ctx, t, NewRows{Table: after, Files: slices.Collect(maps.Values(files)), IsOther: isOther})
}

// checkAgainstNewer compares the keys that some changes bring with the rows that latest has and pinned had not.
func (t *Txn) checkAgainstNewer(ctx context.Context, pinned, latest, next *catalog.Table, changes []*Change) error {
	var filters []scanplan.Filter
	added := map[string]bool{}
	for _, change := range changes {
		if change.NewKeys != nil {
			filters = append(filters, *change.NewKeys)
		}
		for _, file := range change.Added { // A later change may have moved the rows of an earlier one.
			added[file.FilePath()] = true
		}
	}
	if filters == nil {
		return nil
	}
	filter := scanplan.Or(filters...)
	seen, present, err := t.planBoth(ctx, pinned, latest, filter)
	if err != nil {
		return err
	}
	newer := seen.lacking(present)
	if len(newer) == 0 {
		return nil
	}
	plan, err := t.planner.Plan(ctx, next.Scan(filter))
	if err != nil {
		return err
	}
	// A file that is neither ours nor in latest comes from a compaction that the commit has done again, and may hold rows of both.
	if slices.ContainsFunc(plan.Files, func(file scanplan.File) bool { return !added[file.Path] && !present.has(file.Path) }) {
		return t.blameWriter(pinned, t.checkUnseenRows(ctx, latest, next))
	}
	return t.blameWriter(pinned, t.CheckKeys(ctx, t, NewRows{
		Table: next, Files: slices.DeleteFunc(plan.Files, func(file scanplan.File) bool { return !added[file.Path] }),
		Filter: filter, Distinct: true, IsOther: func(file scanplan.File) bool { return newer.has(file.Path) },
	}))
}

// blameWriter makes a duplicate key a conflict if the transaction has read the table. Run again, an upsert would find the row.
func (t *Txn) blameWriter(pinned *catalog.Table, err error) error {
	if errors.Is(err, fault.AlreadyExists) && len(t.Reads(pinned)) > 0 {
		return fault.Conflict.Errorf("another writer committed first: %s", err.Error())
	}
	return err
}

// lacking returns the files of another set that may have live rows which are not live in this one.
func (s fileSet) lacking(other fileSet) fileSet {
	files := fileSet{}
	for path, file := range other {
		if !s.has(path) || !file.HasDeletesOf(s[path]) {
			files[path] = file
		}
	}
	return files
}
