package scanplan

import (
	"bytes"
	"fmt"
	"unsafe"

	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/types"
)

// The column of a position delete file that names the data file.
const deletedPathField = 2147483546

// decoded is a manifest list or a manifest, in the compact form that the cache keeps.
type decoded struct {
	// A manifest list has the manifests, and their summaries grouped by partition spec.
	manifests []iceberg.ManifestFile
	groups    []specGroup

	// A manifest has its live data files or delete files, and their statistics.
	files   []File
	deletes []DeleteFile
	stats   *statistics
}

type specGroup struct {
	partition []partitionField
	members   []int // Indexes into the manifests.
	stats     *statistics
}

func decodeList(scan Scan) (list *decoded, size int64, err error) {
	defer describeFailure(&err, "manifest list", scan.Snapshot.ManifestList)
	defer fault.Recover(&err)
	manifests, err := readList(scan)
	if err != nil {
		return nil, 0, err
	}
	list = &decoded{manifests: manifests}
	members := map[int32][]int{}
	for i, manifest := range manifests {
		members[manifest.PartitionSpecID()] = append(members[manifest.PartitionSpecID()], i)
		size += 512 + int64(len(manifest.FilePath()))
	}
	for specID, indexes := range members {
		group := specGroup{partitionFields(scan.Metadata.PartitionSpecByID(int(specID)), scan.Schema), indexes, newStatistics(len(indexes))}
		for i, index := range indexes {
			group.addSummaries(i, manifests[index].Partitions())
		}
		list.groups = append(list.groups, group)
		size += group.stats.bytes()
	}
	return list, size, nil
}

func (g specGroup) addSummaries(i int, summaries []iceberg.FieldSummary) {
	if len(summaries) != len(g.partition) {
		return
	}
	for j, field := range g.partition {
		if field.result == nil {
			continue
		}
		c, summary := g.stats.column(columnID{true, field.FieldID}, types.Of(field.result)), summaries[j]
		if !summary.ContainsNull {
			c.facts[i] |= noNulls
		}
		if summary.ContainsNaN != nil && !*summary.ContainsNaN {
			c.facts[i] |= noNaNs
		}
		// Missing bounds mean that there are no values. But iceberg-go omits an empty one, and DuckDB those of some types.
		omitted := isText(c.t) || c.t.Kind == types.Boolean || c.t.Kind == types.Time || c.t.Kind == types.TimestampTZNS
		if summary.LowerBound == nil && summary.UpperBound == nil && summary.ContainsNull && !omitted {
			c.facts[i] |= noValues
		}
		var lower, upper []byte
		if summary.LowerBound != nil {
			lower = *summary.LowerBound
		}
		if summary.UpperBound != nil {
			upper = *summary.UpperBound
		}
		if c.t.Kind == types.UUID {
			lower, upper = uuidBounds(lower, upper)
		}
		c.setBounds(i, lower, upper)
	}
}

func decodeManifest(scan Scan, file iceberg.ManifestFile, partition []partitionField) (manifest *decoded, size int64, err error) {
	var entries []iceberg.ManifestEntry
	for entry, err := range Entries(scan.IO, file, true) {
		if err != nil {
			return nil, 0, err
		}
		entries = append(entries, entry)
	}
	defer describeFailure(&err, "manifest", file.FilePath())
	defer fault.Recover(&err)
	manifest = &decoded{stats: newStatistics(len(entries))}
	manifest.stats.partition = partition
	metrics := newMetrics(scan.Schema)
	for i, entry := range entries {
		content, err := newContent(entry, file, partition)
		if err != nil {
			return nil, 0, err
		}
		manifest.stats.addPartition(i, entry.DataFile().Partition(), partition)
		if file.ManifestContent() == iceberg.ManifestContentDeletes {
			manifest.deletes = append(manifest.deletes, newDeleteFile(content, entry.DataFile()))
		} else {
			data := File{Content: content, FirstRowID: entry.DataFile().FirstRowID(), stats: manifest.stats, index: i}
			if order := entry.DataFile().SortOrderID(); order != nil {
				data.SortOrderID = *order
			}
			manifest.files = append(manifest.files, data)
			manifest.stats.addColumns(i, content.Rows, metrics.read(entry.DataFile()))
		}
		size += int64(unsafe.Sizeof(DeleteFile{})) + int64(len(content.Path)+32*len(partition))
	}
	return manifest, size + manifest.stats.bytes(), nil
}

func describeFailure(err *error, what, location string) {
	if *err != nil {
		*err = fmt.Errorf("read %s %s: %w", what, location, *err)
	}
}

func newContent(entry iceberg.ManifestEntry, manifest iceberg.ManifestFile, partition []partitionField) (Content, error) {
	file := entry.DataFile()
	content := Content{
		Path: file.FilePath(), Format: file.FileFormat(), Bytes: file.FileSizeBytes(), Rows: file.Count(),
		SequenceNumber: max(entry.SequenceNum(), 0), SpecID: int(manifest.PartitionSpecID()), Manifest: manifest.FilePath(),
	}
	values := file.Partition()
	for _, field := range partition {
		value, err := types.FromGo(values[field.FieldID])
		if err != nil {
			return content, err
		}
		content.Partition = append(content.Partition, types.PartitionValue(value, field.result))
	}
	return content, nil
}

func newDeleteFile(content Content, file iceberg.DataFile) DeleteFile {
	deletes := DeleteFile{Content: content}
	if file.ContentType() == iceberg.EntryContentEqDeletes {
		deletes.EqualityFields = append([]int{}, file.EqualityFieldIDs()...)
		return deletes
	}
	if path := file.ReferencedDataFile(); path != nil {
		deletes.DataFile = *path
	} else if lower := file.LowerBoundValues()[deletedPathField]; bytes.Equal(lower, file.UpperBoundValues()[deletedPathField]) {
		deletes.DataFile = string(lower)
	}
	if offset, length := file.ContentOffset(), file.ContentSizeInBytes(); offset != nil && length != nil {
		deletes.Offset, deletes.Length = *offset, *length
	}
	return deletes
}

func (s *statistics) addPartition(i int, values map[int]any, partition []partitionField) {
	for _, field := range partition {
		value, columnMetrics := values[field.FieldID]
		if !columnMetrics || field.result == nil {
			continue
		}
		c := s.column(columnID{true, field.FieldID}, types.Of(field.result))
		literal, _ := types.FromGo(value) // newContent has reported any error.
		if value == nil {
			c.facts[i] = noValues | noNaNs
		} else if k, ok := literalKey(literal, c.t); ok {
			c.setOnly(i, k)
		}
	}
}

func (s *statistics) addColumns(i int, rows int64, leaves []leafMetrics) {
	for _, leaf := range leaves {
		if leaf.nulls < 0 && leaf.lower == nil && leaf.upper == nil {
			continue
		}
		c := s.column(columnID{field: leaf.id}, leaf.t)
		c.setBounds(i, leaf.lower, leaf.upper)
		// Some writers do not count the rows in which a struct around the field is NULL.
		if leaf.nulls == 0 && leaf.values == rows {
			c.facts[i] |= noNulls
		}
		counted := leaf.nulls >= 0 && leaf.values >= 0
		if counted && leaf.nulls+max(leaf.nans, 0) == leaf.values {
			c.facts[i] |= noValues
		}
		if counted && leaf.nulls < leaf.values {
			c.facts[i] |= notAllNull
		}
		if leaf.nans == 0 || counted && leaf.nulls == leaf.values {
			c.facts[i] |= noNaNs
		}
	}
}
