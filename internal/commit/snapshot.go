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

	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/fault"
	"github.com/flightlake/flightlake/scanplan"
)

// Change is the content of one snapshot.
type Change struct {
	// Added are new data files and delete files.
	Added []iceberg.DataFile
	// Removed data files leave the table, with the delete files that apply to them alone.
	Removed []scanplan.File
	// Marked data files get new delete files, which replace those that applied to them alone.
	Marked []scanplan.File
	// Fresh starts from an empty table instead of the current snapshot.
	Fresh bool
	// Serializable makes the commit depend on all that the transaction read of the table.
	Serializable bool
	// Properties go into the snapshot's summary.
	Properties map[string]string
	// IdempotencyKey goes there too. The commit fails with a Repeated if a snapshot already has it.
	IdempotencyKey string

	snapshotID int64
	store      catalog.Store
}

func newSnapshotID() int64 { return 1 + rand.Int64N(math.MaxInt64) }

// producer writes the manifests and the manifest list for one change to one version of a table.
type producer struct {
	planner *scanplan.Planner
	table   *catalog.Table
	change  *Change
	written *[]writtenFile
	summary summary
}

// fileKey identifies a manifest entry. One Puffin file holds many deletion vectors.
type fileKey struct {
	path   string
	offset int64
}

// produce returns the updates that add the snapshot and move the main branch to it.
func (p *producer) produce(ctx context.Context) ([]table.Update, error) {
	metadata := p.table.Metadata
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
	parent := metadata.CurrentSnapshot()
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
	snapshot.Summary = p.summary.build(parent, p.change.Properties)
	if key := p.change.IdempotencyKey; key != "" {
		snapshot.Summary.Properties[idempotencyProperty] = key
	}
	if err := p.writeList(snapshot, manifests); err != nil {
		return nil, err
	}
	return []table.Update{table.NewAddSnapshotUpdate(snapshot), moveBranch(metadata, snapshot.SnapshotID)}, nil
}

// moveBranch keeps the branch's retention settings, which a plain update would clear.
func moveBranch(metadata table.Metadata, snapshotID int64) table.Update {
	maxRefAge, maxSnapshotAge, minSnapshots := int64(-1), int64(-1), -1
	ref := metadata.Ref()
	if ref.MaxRefAgeMs != nil {
		maxRefAge = *ref.MaxRefAgeMs
	}
	if ref.MaxSnapshotAgeMs != nil {
		maxSnapshotAge = *ref.MaxSnapshotAgeMs
	}
	if ref.MinSnapshotsToKeep != nil {
		minSnapshots = *ref.MinSnapshotsToKeep
	}
	return table.NewSetSnapshotRefUpdate(table.MainBranch, snapshotID, table.BranchRef, maxRefAge, maxSnapshotAge, minSnapshots)
}

// carryOver returns the parent's manifests, rewriting only those that list a removed file.
func (p *producer) carryOver(ctx context.Context) ([]iceberg.ManifestFile, error) {
	manifests, err := p.planner.Manifests(p.table.Scan(scanplan.Filter{}))
	if err != nil {
		return nil, err
	}
	manifests = slices.DeleteFunc(manifests, func(m iceberg.ManifestFile) bool { return !m.HasAddedFiles() && !m.HasExistingFiles() })
	removals, err := p.locateRemovals(ctx, manifests)
	if err != nil {
		return nil, err
	}
	for i, manifest := range manifests {
		if removed := removals[manifest.FilePath()]; removed != nil {
			if manifests[i], err = p.rewrite(manifest, removed); err != nil {
				return nil, err
			}
		}
	}
	return manifests, nil
}

// locateRemovals groups the entries to remove by the manifest that lists them. Planning told us
// that manifest, unless a commit has since moved the entry to another.
func (p *producer) locateRemovals(ctx context.Context, manifests []iceberg.ManifestFile) (map[string]map[fileKey]bool, error) {
	removed, marked := p.change.Removed, p.change.Marked
	removals := groupRemovals(removed, marked)
	listed := 0
	for _, manifest := range manifests {
		if removals[manifest.FilePath()] != nil {
			listed++
		}
	}
	if listed == len(removals) {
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
	return groupRemovals(removed, marked), nil
}

func groupRemovals(removed, marked []scanplan.File) map[string]map[fileKey]bool {
	removals := map[string]map[fileKey]bool{}
	add := func(file scanplan.Content, offset int64) {
		if removals[file.Manifest] == nil {
			removals[file.Manifest] = map[fileKey]bool{}
		}
		removals[file.Manifest][fileKey{file.Path, offset}] = true
	}
	for _, file := range removed {
		add(file.Content, 0)
	}
	for _, file := range slices.Concat(removed, marked) {
		for _, deletes := range file.Deletes {
			if deletes.DataFile != "" {
				add(deletes.Content, deletes.Offset)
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
	snapshot.ManifestList = catalog.MetadataLocation(p.table, fmt.Sprintf("snap-%d-%s.avro", snapshot.SnapshotID, uuid.New()))
	return p.store(snapshot.ManifestList, out.Bytes())
}

func (p *producer) store(location string, data []byte) error {
	*p.written = append(*p.written, writtenFile{p.table.Store, location})
	return p.table.Store.WriteFile(location, data)
}
