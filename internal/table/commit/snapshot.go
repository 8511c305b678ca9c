package commit

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/storage"
	"github.com/flightlake/flightlake/scanplan"
)

// Change is the content of one snapshot.
type Change struct {
	// Added are new data files and delete files.
	Added []iceberg.DataFile
	// Removed data files leave the table, with the delete files that apply to them alone.
	Removed []scanplan.File
	// Marked data files get new delete files, which replace those of their Deletes that applied to them alone.
	Marked []scanplan.File
	// Fresh starts from an empty table instead of the current snapshot.
	Fresh bool
	// Adopted says that the added files are somebody else's, and stay if the change is undone.
	Adopted bool
	// KeepsRows says that the table has the same rows afterwards.
	KeepsRows bool
	// Folds also removes the delete files that are left with nothing to apply to.
	Folds bool
	// Regroups writes all manifests anew, as few as can be, and with no statistics of removed files.
	Regroups bool
	// Serializable makes the commit depend on all that the transaction read of the table.
	Serializable bool
	// NewKeys, unless nil, wants every row that has a primary key which the change brings into the table.
	NewKeys *scanplan.Filter
	// Properties go into the snapshot's summary.
	Properties map[string]string
	// IdempotencyKey goes there too.
	IdempotencyKey string
	// Ledger is nil if the change neither reads nor writes the table's ledger, which then stays as it is.
	Ledger *LedgerChange

	snapshotID int64
	store      storage.Store
	branch     string
	// reads is the value of readsProperty.
	reads string
	// restored are files that the table had before, with the manifests that listed them by location.
	restored     fileSet
	restoredFrom map[string]iceberg.ManifestFile
}

// on gives the change a new snapshot id, and the store and branch of its target.
func (c *Change) on(target *catalog.Table) *Change {
	c.snapshotID, c.store, c.branch = newSnapshotID(), target.Store, target.Branch()
	return c
}

// touched returns the paths of the data files that the change removes rows from.
func (c *Change) touched() (paths []string) {
	for _, file := range slices.Concat(c.Removed, c.Marked) {
		paths = append(paths, file.Path)
	}
	return paths
}

func newSnapshotID() int64 { return 1 + rand.Int64N(math.MaxInt64) }

// producer writes the manifests and the manifest list for one change to one version of a table.
type producer struct {
	planner *scanplan.Planner
	table   *catalog.Table
	change  *Change
	written *[]writtenFile
	summary summary
	// erased are the entries of the data files that a change which Regroups has removed.
	erased []iceberg.ManifestEntry
	// unstored are finished files, by location, that wait to be stored together.
	unstored map[string][]byte
}

// fileKey identifies a manifest entry. One Puffin file holds many deletion vectors.
type fileKey struct {
	path   string
	offset int64
}

func keyOf(file iceberg.DataFile) fileKey {
	key := fileKey{path: file.FilePath()}
	if offset := file.ContentOffset(); offset != nil {
		key.offset = *offset
	}
	return key
}

// produce returns the updates that add the snapshot and move the change's branch to it.
func (p *producer) produce(ctx context.Context, base *catalog.Table) ([]table.Update, error) {
	p.table = base.On(p.change.branch)
	metadata := base.Metadata
	snapshot := &table.Snapshot{
		SnapshotID:  p.change.snapshotID,
		TimestampMs: max(time.Now().UnixMilli(), metadata.LastUpdatedMillis()),
		SchemaID:    new(p.table.Schema.ID),
	}
	if metadata.Version() > 1 {
		snapshot.SequenceNumber = metadata.LastSequenceNumber() + 1
	}
	manifests, err := p.writeAdded()
	if err != nil {
		return nil, err
	}
	restored, err := p.restore(ctx)
	if err != nil {
		return nil, err
	}
	manifests = append(manifests, restored...)
	parent := p.table.Head()
	if parent == nil || p.change.Fresh {
		parent = nil
	} else {
		snapshot.ParentSnapshotID = &parent.SnapshotID
		kept, err := p.carryOver(ctx)
		if err != nil {
			return nil, err
		}
		manifests = append(manifests, kept...)
	}
	snapshot.Summary = p.summary.build(parent, p.change.ownSummary())
	if p.change.KeepsRows {
		snapshot.Summary.Operation = table.OpReplace
	}
	updates, err := p.listLedger(snapshot)
	if err != nil {
		return nil, err
	}
	if err := p.writeList(snapshot, manifests); err != nil {
		return nil, err
	}
	return append(updates, table.NewAddSnapshotUpdate(snapshot), MoveBranch(metadata, p.change.branch, snapshot.SnapshotID)), nil
}

// carryOver returns the parent's manifests, rewriting only those that list a removed file.
func (p *producer) carryOver(ctx context.Context) ([]iceberg.ManifestFile, error) {
	manifests, err := p.planner.Manifests(ctx, p.table.Scan(scanplan.Filter{}))
	if err != nil {
		return nil, err
	}
	manifests = slices.DeleteFunc(manifests, func(m iceberg.ManifestFile) bool { return !m.HasAddedFiles() && !m.HasExistingFiles() })
	removals, err := p.locateRemovals(ctx, manifests)
	if err != nil {
		return nil, err
	}
	// The manifests that lose every entry only record that, so those of a kind can share one. A compaction has many.
	var kept []iceberg.ManifestFile
	emptied := map[kind][]iceberg.ManifestFile{}
	for _, manifest := range manifests {
		switch removed := len(removals[manifest.FilePath()]); {
		case removed == 0:
			kept = append(kept, manifest)
		case removed == liveEntries(manifest) && removed <= maxSharedEntries:
			emptied[kindOf(manifest)] = append(emptied[kindOf(manifest)], manifest)
		default:
			rewritten, err := p.rewrite(removals, manifest)
			if err != nil {
				return nil, err
			}
			kept = append(kept, rewritten)
		}
	}
	for _, all := range emptied {
		for some := range slices.Chunk(all, entriesPerManifest/maxSharedEntries) {
			rewritten, err := p.rewrite(removals, some...)
			if err != nil {
				return nil, err
			}
			kept = append(kept, rewritten)
		}
	}
	if kept, err = p.merge(kept); err != nil {
		return nil, err
	}
	erased, err := p.writeErased()
	return append(kept, erased...), err
}

// locateRemovals groups the entries to remove by the manifest that lists them. Planning told us
// that manifest, unless a commit has since moved the entry to another.
func (p *producer) locateRemovals(ctx context.Context, manifests []iceberg.ManifestFile) (entrySet, error) {
	removed, marked := p.change.Removed, p.change.Marked
	removals := groupRemovals(removed, marked)
	listed := 0
	for _, manifest := range manifests {
		if removals[manifest.FilePath()] != nil {
			listed++
		}
	}
	if listed == len(removals) && !p.change.Folds {
		return removals, nil
	}
	plan, err := p.planner.Plan(ctx, p.table.Scan(scanplan.Filter{}))
	if err != nil {
		return nil, err
	}
	live := make(map[string]scanplan.File, len(plan.Files))
	for _, file := range plan.Files {
		live[file.Path] = file
	}
	removed, marked = slices.Clone(removed), slices.Clone(marked)
	for _, files := range [][]scanplan.File{removed, marked} {
		for i, file := range files {
			var ok bool
			if files[i], ok = live[file.Path]; !ok {
				return nil, fault.Conflict.Errorf("another writer has removed %s", file.Path)
			}
		}
	}
	for i, file := range p.change.Marked { // The delete files that it does not list stay.
		marked[i].Deletes = slices.DeleteFunc(slices.Clone(marked[i].Deletes), func(live scanplan.DeleteFile) bool {
			return !slices.ContainsFunc(file.Deletes, func(d scanplan.DeleteFile) bool { return d.Path == live.Path && d.Offset == live.Offset })
		})
	}
	removals = groupRemovals(removed, marked)
	if p.change.Folds {
		for _, deletes := range Dangling(plan, removed) {
			removals.add(deletes.Content, deletes.Offset)
		}
	}
	return removals, nil
}

// Dangling returns the delete files of a whole table's plan that apply to nothing once some files are gone.
func Dangling(plan *scanplan.Plan, removed []scanplan.File) []scanplan.DeleteFile {
	gone, needed := map[string]bool{}, map[fileKey]bool{}
	for _, file := range removed {
		gone[file.Path] = true
	}
	for _, file := range plan.Files {
		for _, deletes := range file.Deletes {
			key := fileKey{deletes.Path, deletes.Offset}
			needed[key] = needed[key] || !gone[file.Path]
		}
	}
	return slices.DeleteFunc(slices.Clone(plan.Deletes), func(d scanplan.DeleteFile) bool { return needed[fileKey{d.Path, d.Offset}] })
}

// entrySet has manifest entries, by the location of the manifest that lists them.
type entrySet map[string]map[fileKey]bool

func (r entrySet) add(file scanplan.Content, offset int64) {
	if r[file.Manifest] == nil {
		r[file.Manifest] = map[fileKey]bool{}
	}
	r[file.Manifest][fileKey{file.Path, offset}] = true
}

func groupRemovals(removed, marked []scanplan.File) entrySet {
	removals := entrySet{}
	for _, file := range removed {
		removals.add(file.Content, 0)
	}
	for _, file := range slices.Concat(removed, marked) {
		for _, deletes := range file.Deletes {
			if deletes.DataFile != "" {
				removals.add(deletes.Content, deletes.Offset)
			}
		}
	}
	return removals
}

func (p *producer) writeList(snapshot *table.Snapshot, manifests []iceberg.ManifestFile) (err error) {
	var out bytes.Buffer
	var list *iceberg.ManifestListWriter
	metadata := p.table.Metadata
	switch metadata.Version() {
	case 1:
		list, err = iceberg.NewManifestListWriterV1(&out, snapshot.SnapshotID, snapshot.ParentSnapshotID)
	case 2:
		list, err = iceberg.NewManifestListWriterV2(&out, snapshot.SnapshotID, snapshot.SequenceNumber, snapshot.ParentSnapshotID)
	default:
		list, err = iceberg.NewManifestListWriterV3(&out, snapshot.SnapshotID, snapshot.SequenceNumber, metadata.NextRowID(), snapshot.ParentSnapshotID)
	}
	if err != nil {
		return err
	}
	if err := errors.Join(list.AddManifests(manifests), list.Close()); err != nil {
		return err
	}
	if metadata.Version() >= 3 {
		snapshot.FirstRowID, snapshot.AddedRows = new(metadata.NextRowID()), new(*list.NextRowID()-metadata.NextRowID())
	}
	snapshot.ManifestList = catalog.ManifestLocation(p.table, fmt.Sprintf("snap-%d-%s.avro", snapshot.SnapshotID, uuid.New()))
	return errors.Join(p.store(snapshot.ManifestList, out.Bytes()), p.flush())
}

// maxUnstored bounds the memory for a snapshot that has many new manifests.
const maxUnstored = 16

// store puts off writing a file until flush, so that a small commit waits once for its manifests and their list.
func (p *producer) store(location string, data []byte) error {
	p.unstored[location] = data
	if len(p.unstored) < maxUnstored {
		return nil
	}
	return p.flush()
}

func (p *producer) flush() error {
	if len(p.unstored) == 0 {
		return nil
	}
	defer clear(p.unstored)
	for location := range p.unstored {
		*p.written = append(*p.written, writtenFile{p.table.Store, location})
	}
	return p.table.Store.WriteFiles(p.unstored)
}
