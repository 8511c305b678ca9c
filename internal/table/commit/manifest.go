package commit

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/scanplan"
)

// entriesPerManifest bounds the work of removing one file, and the size of a decoded manifest.
const entriesPerManifest = 2000

// maxSharedEntries is the most that a manifest can have and still be copied together with others.
const maxSharedEntries = 20

// kind is what the files of one manifest have in common.
type kind struct {
	content iceberg.ManifestContent
	specID  int32
}

func kindOf(m iceberg.ManifestFile) kind { return kind{m.ManifestContent(), m.PartitionSpecID()} }

// writeAdded lists the new files.
func (p *producer) writeAdded() ([]iceberg.ManifestFile, error) {
	var kinds []kind
	groups := map[kind][]iceberg.DataFile{}
	for _, file := range p.change.Added {
		k := kind{iceberg.ManifestContentDeletes, file.SpecID()}
		if file.ContentType() == iceberg.EntryContentData {
			k.content = iceberg.ManifestContentData
		}
		if groups[k] == nil {
			kinds = append(kinds, k)
		}
		groups[k] = append(groups[k], file)
	}
	var manifests []iceberg.ManifestFile
	for _, k := range kinds {
		for files := range slices.Chunk(groups[k], entriesPerManifest) {
			manifest, err := p.writeManifest(k.content, k.specID, func(w *iceberg.ManifestWriter) error {
				for _, file := range files {
					p.summary.count(file, added)
					if err := w.Add(iceberg.NewManifestEntry(iceberg.EntryStatusADDED, &p.change.snapshotID, nil, nil, file)); err != nil {
						return err
					}
				}
				return nil
			})
			if err != nil {
				return nil, err
			}
			manifests = append(manifests, manifest)
		}
	}
	slices.Reverse(manifests) // Readers take the list to run from new to old.
	return manifests, nil
}

func liveEntries(m iceberg.ManifestFile) int { return int(m.AddedDataFiles() + m.ExistingDataFiles()) }

// eachLive visits a manifest's live entries.
func (p *producer) eachLive(manifest iceberg.ManifestFile, visit func(iceberg.ManifestEntry) error) error {
	if p.unstored[manifest.FilePath()] != nil {
		if err := p.flush(); err != nil {
			return err
		}
	}
	for entry, err := range scanplan.Entries(p.table.Store, manifest, true) {
		if err != nil {
			return err
		}
		if err := visit(entry); err != nil {
			return err
		}
	}
	return nil
}

// rewrite copies manifests of one kind into one, marking some of their entries as deleted.
func (p *producer) rewrite(removals entrySet, manifests ...iceberg.ManifestFile) (iceberg.ManifestFile, error) {
	return p.writeManifest(manifests[0].ManifestContent(), manifests[0].PartitionSpecID(), func(w *iceberg.ManifestWriter) error {
		for _, manifest := range manifests {
			keys, found := removals[manifest.FilePath()], 0
			err := p.eachLive(manifest, func(entry iceberg.ManifestEntry) error {
				if !keys[keyOf(entry.DataFile())] {
					return w.Existing(entry)
				}
				found++
				p.summary.count(entry.DataFile(), removed)
				if p.change.Regroups && entry.DataFile().ContentType() == iceberg.EntryContentData {
					p.erased = append(p.erased, entry)
				}
				return w.Delete(entry)
			})
			if err != nil {
				return err
			} else if found < len(keys) {
				return fault.Conflict.Errorf("a file to remove is not live in %s", manifest.FilePath())
			}
		}
		return nil
	})
}

// writeErased lists the data files that a regrouping has removed, without their statistics. By such entries Iceberg's
// Java library finds that a file which it is about to change is gone.
func (p *producer) writeErased() (manifests []iceberg.ManifestFile, err error) {
	bySpec := map[int32][]iceberg.ManifestEntry{}
	for _, entry := range p.erased {
		bySpec[entry.DataFile().SpecID()] = append(bySpec[entry.DataFile().SpecID()], entry)
	}
	for specID, all := range bySpec {
		spec := withAvroNames(p.table.Metadata.PartitionSpecByID(int(specID)))
		for entries := range slices.Chunk(all, entriesPerManifest) {
			manifest, err := p.writeManifest(iceberg.ManifestContentData, specID, func(w *iceberg.ManifestWriter) error {
				for _, entry := range entries {
					file := entry.DataFile()
					bare, err := iceberg.NewDataFileBuilder(spec, file.ContentType(), file.FilePath(), file.FileFormat(), file.Partition(), nil, nil, file.Count(), file.FileSizeBytes())
					if err != nil {
						return err
					}
					if err := w.Delete(iceberg.NewManifestEntry(iceberg.EntryStatusDELETED, &p.change.snapshotID, new(entry.SequenceNum()), entry.FileSequenceNum(), bare.Build())); err != nil {
						return err
					}
				}
				return nil
			})
			if err != nil {
				return nil, err
			}
			manifests = append(manifests, manifest)
		}
	}
	return manifests, nil
}

// ListsOnlyErased reports whether one of a snapshot's manifests is from writeErased.
func ListsOnlyErased(snapshot *table.Snapshot, manifest iceberg.ManifestFile) bool {
	return snapshot.Summary != nil && snapshot.Summary.Properties[erasureProperty] == "true" &&
		manifest.SnapshotID() == snapshot.SnapshotID && liveEntries(manifest) == 0
}

func (p *producer) writeManifest(content iceberg.ManifestContent, specID int32, fill func(*iceberg.ManifestWriter) error) (iceberg.ManifestFile, error) {
	spec := p.table.Metadata.PartitionSpecByID(int(specID))
	if spec == nil {
		return nil, fmt.Errorf("the table has no partition spec %d", specID)
	}
	var out bytes.Buffer
	schema := p.headerSchema(spec)
	w, err := iceberg.NewManifestWriter(p.table.Metadata.Version(), &out, withAvroNames(spec), schema,
		p.change.snapshotID, iceberg.WithManifestWriterContent(content))
	if err != nil {
		return nil, err
	}
	if err := fill(w); err != nil {
		return nil, err
	}
	if err := w.Close(); err != nil {
		return nil, err
	}
	location := catalog.ManifestLocation(p.table, uuid.NewString()+"-m0.avro")
	manifest, err := w.ToManifestFile(location, int64(out.Len()), iceberg.WithManifestFileContent(content))
	if err != nil {
		return nil, err
	}
	return withSafeSummaries(manifest, spec.PartitionType(schema).Fields()), p.store(location, out.Bytes())
}

// headerSchema returns the schema for a manifest of a spec. An old spec's source columns may have
// been dropped, and without their types iceberg-go would write their partition values as NULL.
func (p *producer) headerSchema(spec *iceberg.PartitionSpec) *iceberg.Schema {
	fields := types.WithoutDefaults(p.table.Schema.Fields())
	for _, partition := range spec.Fields() {
		if id := partition.SourceID(); types.PathTo(fields, id) == nil {
			if path := p.table.PathTo(id); path != nil {
				fields = append(fields, iceberg.NestedField{ID: id, Name: fmt.Sprint(types.Hidden, id), Type: path.Field().Type})
			}
		}
	}
	return iceberg.NewSchemaWithIdentifiers(p.table.Schema.ID, p.table.Schema.IdentifierFieldIDs, fields...)
}

// withAvroNames renames the partition fields, made by other engines, that iceberg-go would put
// into an Avro schema as they are. Readers go by field id.
func withAvroNames(spec *iceberg.PartitionSpec) iceberg.PartitionSpec {
	var fields []iceberg.PartitionField
	for _, field := range spec.Fields() {
		if plain := types.PlainName(field.Name); plain != field.Name {
			field.Name = fmt.Sprintf("%s_%d", plain, field.FieldID)
		}
		fields = append(fields, field)
	}
	return iceberg.NewPartitionSpecID(spec.ID(), fields...)
}

// withSafeSummaries keeps other engines from skipping a manifest that has their rows. They do so if a bound is NULL, so
// an empty one must not be written as that, and UUID bounds that would mislead Java can go only with all the summaries.
func withSafeSummaries(m iceberg.ManifestFile, partition []iceberg.NestedField) iceberg.ManifestFile {
	built := iceberg.NewManifestFile(m.Version(), m.FilePath(), m.Length(), m.PartitionSpecID(), m.SnapshotID()).
		Content(m.ManifestContent()).SequenceNum(m.SequenceNum(), m.MinSequenceNum()).
		AddedFiles(m.AddedDataFiles()).ExistingFiles(m.ExistingDataFiles()).DeletedFiles(m.DeletedDataFiles()).
		AddedRows(m.AddedRows()).ExistingRows(m.ExistingRows()).DeletedRows(m.DeletedRows())
	summaries := m.Partitions()
	for i, summary := range summaries {
		if _, isUUID := partition[i].Type.(iceberg.UUIDType); isUUID && summary.LowerBound != nil && summary.UpperBound != nil &&
			types.JavaMisordersUUIDs(*summary.LowerBound, *summary.UpperBound) {
			return built.Build()
		}
		for _, bound := range []*[]byte{summary.LowerBound, summary.UpperBound} {
			if bound != nil && *bound == nil {
				*bound = []byte{}
			}
		}
	}
	return built.Partitions(summaries).Build()
}
