package commit

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
)

const (
	// defaultMinToMerge is Iceberg's default for commit.manifest.min-count-to-merge.
	defaultMinToMerge = 100
	// entriesPerSort bounds the memory for regrouping, at a few kilobytes an entry.
	entriesPerSort = 25 * entriesPerManifest
)

// merge joins a snapshot's small manifests once there are many, so that planning does not slow down
// with every commit. Those that this snapshot wrote stay, for they record what it removed.
func (p *producer) merge(manifests []iceberg.ManifestFile) (merged []iceberg.ManifestFile, err error) {
	small := func(m iceberg.ManifestFile) bool {
		return p.change.Regroups || m.SnapshotID() != p.change.snapshotID && liveEntries(m) < entriesPerManifest/2
	}
	groups, count := map[kind][]iceberg.ManifestFile{}, 0
	for _, m := range slices.Backward(manifests) {
		k := kindOf(m)
		if small(m) {
			groups[k], count = append(groups[k], m), count+1
		}
	}
	properties := p.table.Metadata.Properties()
	due := properties.GetBool(table.ManifestMergeEnabledKey, true) &&
		count-len(groups)+1 >= max(properties.GetInt(table.ManifestMinMergeCountKey, defaultMinToMerge), 2)
	if !due && !p.change.Regroups {
		return manifests, nil
	}
	for _, m := range manifests {
		k := kindOf(m)
		if !small(m) {
			merged = append(merged, m)
		} else if m == groups[k][0] {
			joined, err := p.join(k, groups[k])
			if err != nil {
				return nil, err
			}
			merged = append(merged, joined...)
		}
	}
	return merged, nil
}

// join writes the live entries of manifests, given from old to new, into full ones, from new to old.
func (p *producer) join(k kind, manifests []iceberg.ManifestFile) (joined []iceberg.ManifestFile, err error) {
	var entries []iceberg.ManifestEntry
	for i, manifest := range manifests {
		if err := p.eachLive(manifest, func(entry iceberg.ManifestEntry) error {
			entries = append(entries, entry)
			return nil
		}); err != nil {
			return nil, err
		}
		if manifest.SnapshotID() == p.change.snapshotID {
			if err := p.table.Store.Remove(manifest.FilePath()); err != nil {
				return nil, err
			}
		}
		if len(entries) < entriesPerSort && i < len(manifests)-1 {
			continue
		}
		for chunk := range slices.Chunk(p.byPartition(k, entries), entriesPerManifest) {
			written, err := p.writeManifest(k.content, k.specID, func(w *iceberg.ManifestWriter) (err error) {
				for i := 0; i < len(chunk) && err == nil; i++ {
					err = w.Existing(chunk[i])
				}
				return err
			})
			if err != nil {
				return nil, err
			}
			joined = append(joined, written)
		}
		entries = nil
	}
	slices.Reverse(joined)
	return joined, nil
}

// byPartition orders entries so that each manifest gets a narrow range of partitions.
func (p *producer) byPartition(k kind, entries []iceberg.ManifestEntry) []iceberg.ManifestEntry {
	if len(entries) <= entriesPerManifest {
		return entries
	}
	spec, keys := p.table.Metadata.PartitionSpecByID(int(k.specID)), make(map[iceberg.ManifestEntry]string, len(entries))
	for _, entry := range entries {
		values := entry.DataFile().Partition()
		for _, field := range spec.Fields() {
			if value := reflect.ValueOf(values[field.FieldID]); value.CanInt() {
				keys[entry] += fmt.Sprintf("%016x", uint64(value.Int())^1<<63)
			} else {
				keys[entry] += fmt.Sprint(values[field.FieldID], "\x00")
			}
		}
	}
	slices.SortStableFunc(entries, func(a, b iceberg.ManifestEntry) int { return strings.Compare(keys[a], keys[b]) })
	return entries
}
