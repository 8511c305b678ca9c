package commit

import (
	"context"
	"maps"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/scanplan"
)

// A transaction removes rows by file and position, so its steps cannot be replayed on a table in which those files have
// been compacted into others. But a compaction changes no row, and must not be what makes a user's transaction fail.
// So the commit takes it back, in three parts that become visible together:
//
//  1. A snapshot that removes what the compaction wrote, and restores what it read. The rows stay the same, provided
//     that nobody has changed the compaction's output since; otherwise there is a true conflict.
//  2. The transaction's own steps, unchanged.
//  3. A compaction of the restored files that are still live. Iceberg's Java library deletes the files that a snapshot
//     removed when that expires, without looking whether a later one has them again, so the head must not.

// undoCompactions returns the first of those parts for some files of pinned, given with their deletes there.
// It returns nil if anything but compaction has happened to them.
func (t *Txn) undoCompactions(ctx context.Context, pinned, latest *catalog.Table, wanted, live fileSet) (*Change, error) {
	line, _ := Since(pinned.Head(), latest)
	if pinned.Head() == nil {
		return nil, nil
	}
	undo := &Change{KeepsRows: true, restored: fileSet{}, restoredFrom: map[string]iceberg.ManifestFile{}}
	outputs, parent := fileSet{}, pinned.Head()
	for _, s := range line {
		before, after := latest.At(parent, latest.Schema), latest.At(s, latest.Schema)
		parent = s
		if !KeepsRows(s) {
			continue
		}
		read, written, err := t.compactedBetween(ctx, before, after, func(path string) bool { return wanted.has(path) || outputs.has(path) })
		if err != nil {
			return nil, err
		}
		if len(read) > 0 && latest.Metadata.SnapshotByID(before.Head().SnapshotID) == nil {
			return nil, tooOld(pinned.Ident) // Nothing keeps those files any more. They may be about to be deleted.
		}
		for path, file := range read {
			if !outputs.has(path) {
				undo.restored[path] = file
			} else if !outputs.agrees(read, path) {
				return nil, nil
			}
			delete(outputs, path)
		}
		maps.Copy(outputs, written)
		manifests, err := t.planner.Manifests(ctx, before.Scan(scanplan.Filter{}))
		if err != nil {
			return nil, err
		}
		for _, manifest := range manifests {
			undo.restoredFrom[manifest.FilePath()] = manifest
		}
	}
	for path := range wanted {
		if !wanted.agrees(undo.restored, path) {
			return nil, nil
		}
	}
	for path := range outputs {
		if !outputs.agrees(live, path) {
			return nil, nil
		}
		undo.Removed = append(undo.Removed, live[path])
	}
	return undo, nil
}

// compactedBetween returns the files that a compaction read and wrote in the partitions where it read a wanted one.
func (t *Txn) compactedBetween(ctx context.Context, before, after *catalog.Table, isWanted func(path string) bool) (read, written fileSet, err error) {
	if read, written, err = t.planBoth(ctx, before, after, scanplan.Filter{}); err != nil {
		return nil, nil, err
	}
	partitionOf := func(file scanplan.File) string { return types.PartitionKey(file.SpecID, file.Partition) }
	partitions, specs := map[string]bool{}, map[int]bool{}
	for path, file := range read {
		if written.has(path) {
			delete(read, path)
			delete(written, path)
			continue
		}
		specs[file.SpecID] = true
		if isWanted(path) {
			partitions[partitionOf(file)] = true
		}
	}
	for _, file := range written {
		specs[file.SpecID] = true
	}
	if len(specs) > 1 && len(partitions) > 0 { // Rows may have moved from any partition to any other.
		return read, written, nil
	}
	elsewhere := func(_ string, file scanplan.File) bool { return !partitions[partitionOf(file)] }
	maps.DeleteFunc(read, elsewhere)
	maps.DeleteFunc(written, elsewhere)
	return read, written, nil
}

// replayAround brings a new draft up to date with steps, between the undoing of compactions and their doing again.
func (t *Txn) replayAround(ctx context.Context, d *draft, undos []*Change, own []step) error {
	var steps []step
	for _, undo := range undos {
		steps = append(steps, step{change: undo})
	}
	steps = append(steps, own...)
	for _, undo := range undos {
		if err := d.catchUp(ctx, t.Committer, steps); err != nil {
			return err
		}
		if d.current == nil || d.current.UUID() != d.base.UUID() {
			return nil // The transaction has dropped the table.
		}
		target := d.current.On(undo.branch)
		plan, err := t.planner.Plan(ctx, target.Scan(scanplan.Filter{}))
		if err != nil {
			return err
		}
		files := slices.DeleteFunc(plan.Files, func(file scanplan.File) bool { return !undo.restored.has(file.Path) })
		if len(files) == 0 || target.Head() == nil {
			continue
		}
		redo, err := t.Compact(ctx, t, target, files)
		if err != nil {
			return err
		}
		for _, file := range redo.Added {
			d.written = append(d.written, writtenFile{target.Store, file.FilePath()})
		}
		steps = append(steps, step{change: redo.on(target)})
	}
	return d.catchUp(ctx, t.Committer, steps)
}

// restore lists the change's restored files again, and those of their delete files that have gone, under their old sequence numbers.
func (p *producer) restore(ctx context.Context) (manifests []iceberg.ManifestFile, err error) {
	if len(p.change.restored) == 0 {
		return nil, nil
	}
	plan, err := p.planner.Plan(ctx, p.table.Scan(scanplan.Filter{}))
	if err != nil {
		return nil, err
	}
	listed, entries := map[fileKey]bool{}, entrySet{}
	for _, deletes := range plan.Deletes {
		listed[fileKey{deletes.Path, deletes.Offset}] = true
	}
	for _, file := range p.change.restored {
		entries.add(file.Content, 0)
		for _, deletes := range file.Deletes {
			if key := (fileKey{deletes.Path, deletes.Offset}); !listed[key] {
				listed[key] = true
				entries.add(deletes.Content, deletes.Offset)
			}
		}
	}
	for location, keys := range entries {
		source := p.change.restoredFrom[location]
		manifest, err := p.writeManifest(source.ManifestContent(), source.PartitionSpecID(), func(w *iceberg.ManifestWriter) error {
			return p.eachLive(source, func(entry iceberg.ManifestEntry) error {
				if !keys[keyOf(entry.DataFile())] {
					return nil
				}
				p.summary.count(entry.DataFile(), added)
				return w.Existing(entry)
			})
		})
		if err != nil {
			return nil, err
		}
		manifests = append(manifests, manifest)
	}
	return manifests, nil
}

// readsUnchanged reports whether the scans with a filter would find the same rows in latest as in pinned.
func (t *Txn) readsUnchanged(ctx context.Context, pinned, latest *catalog.Table, filter scanplan.Filter) (bool, error) {
	same := func(from, to *catalog.Table) (bool, error) {
		before, after, err := t.planBoth(ctx, from, to, filter)
		return err == nil && before.equals(after), err
	}
	line, _ := Since(pinned.Head(), latest)
	if !slices.ContainsFunc(line, KeepsRows) {
		return same(pinned, latest)
	}
	// A compaction changes every file and no row, so compare only the two ends of each run of other snapshots.
	at := func(s *table.Snapshot) *catalog.Table { return latest.At(s, latest.Schema) }
	from := pinned
	for i, s := range line {
		if KeepsRows(s) {
			from = at(s)
		} else if i+1 == len(line) || KeepsRows(line[i+1]) {
			if unchanged, err := same(from, at(s)); !unchanged {
				return false, err
			}
		}
	}
	return true, nil
}
