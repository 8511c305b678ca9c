package commit

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/process"
	"github.com/flightlake/flightlake/internal/base/types"
)

const engineName = "flightlake"

var engineVersion = process.Version()

type direction int

const (
	added direction = iota
	removed
)

// counter names one count in a summary: when added, when removed, and its running total if it has one.
type counter [3]string

// The names are those that Iceberg's Java library, and so Spark, writes.
var (
	dataFiles       = counter{"added-data-files", "deleted-data-files", "total-data-files"}
	records         = counter{"added-records", "deleted-records", "total-records"}
	filesSize       = counter{"added-files-size", "removed-files-size", "total-files-size"}
	deleteFiles     = counter{"added-delete-files", "removed-delete-files", "total-delete-files"}
	positionDeletes = counter{"added-position-deletes", "removed-position-deletes", "total-position-deletes"}
	equalityDeletes = counter{"added-equality-deletes", "removed-equality-deletes", "total-equality-deletes"}
	positionFiles   = counter{"added-position-delete-files", "removed-position-delete-files"}
	equalityFiles   = counter{"added-equality-delete-files", "removed-equality-delete-files"}
	vectors         = counter{"added-dvs", "removed-dvs"}
)

// summary counts the files that a snapshot adds and removes.
type summary struct {
	counts     map[string]int64
	partitions map[string]bool
}

func partitionKey(file iceberg.DataFile) string {
	stored := file.Partition()
	values := make([]iceberg.Literal, len(stored))
	for i, id := range slices.Sorted(maps.Keys(stored)) {
		values[i], _ = types.FromGo(stored[id]) // A manifest can hold no other kind of value.
	}
	return types.PartitionKey(int(file.SpecID()), values)
}

func (s *summary) count(file iceberg.DataFile, d direction) {
	if s.counts == nil {
		s.counts, s.partitions = map[string]int64{}, map[string]bool{}
	}
	s.partitions[partitionKey(file)] = true
	size := file.FileSizeBytes()
	files, rows := positionFiles, positionDeletes
	switch {
	case file.ContentType() == iceberg.EntryContentData:
		files, rows = dataFiles, records
	case file.ContentType() == iceberg.EntryContentEqDeletes:
		files, rows = equalityFiles, equalityDeletes
	case file.ContentSizeInBytes() != nil:
		files, size = vectors, *file.ContentSizeInBytes()
	}
	if files != dataFiles {
		s.counts[deleteFiles[d]]++
	}
	s.counts[files[d]]++
	s.counts[rows[d]] += file.Count()
	s.counts[filesSize[d]] += size
}

func (s *summary) operation() table.Operation {
	switch {
	case s.counts[dataFiles[removed]] == 0 && s.counts[deleteFiles[added]] == 0:
		return table.OpAppend
	case s.counts[dataFiles[added]] == 0:
		return table.OpDelete
	}
	return table.OpOverwrite
}

func (s *summary) build(parent *table.Snapshot, extra map[string]string) *table.Summary {
	properties := iceberg.Properties{}
	maps.Copy(properties, extra)
	properties["engine-name"], properties["engine-version"] = engineName, engineVersion
	properties["changed-partition-count"] = strconv.Itoa(len(s.partitions))
	for name, count := range s.counts {
		if count > 0 {
			properties[name] = strconv.FormatInt(count, 10)
		}
	}
	for _, c := range []counter{dataFiles, records, filesSize, deleteFiles, positionDeletes, equalityDeletes} {
		if total, known := parentTotal(parent, c[2]); known {
			properties[c[2]] = strconv.FormatInt(total+s.counts[c[added]]-s.counts[c[removed]], 10)
		}
	}
	return &table.Summary{Operation: s.operation(), Properties: properties}
}

func parentTotal(parent *table.Snapshot, name string) (total int64, known bool) {
	if parent == nil || parent.Summary == nil {
		return 0, parent == nil
	}
	total, err := strconv.ParseInt(parent.Summary.Properties[name], 10, 64)
	return total, err == nil
}

// erasureProperty marks a snapshot whose entries for removed files have no statistics.
const erasureProperty = "flightlake.erasure"

// ownSummary returns what a change adds to its snapshot's summary.
func (c *Change) ownSummary() map[string]string {
	summary := map[string]string{}
	maps.Copy(summary, c.Properties)
	if c.IdempotencyKey != "" {
		summary[idempotencyProperty] = c.IdempotencyKey
	}
	if c.Regroups && !c.KeepsRows {
		summary[erasureProperty] = "true"
	}
	if c.reads != "" {
		summary[readsProperty] = c.reads
	}
	return summary
}

// CheckProperties refuses names that would pass for the counts in a snapshot's summary.
func CheckProperties(properties map[string]string) error {
	for name := range properties {
		prefix, _, dashed := strings.Cut(name, "-")
		if slices.Contains([]string{"operation", idempotencyProperty, readsProperty, erasureProperty, LedgerProperty}, name) ||
			dashed && slices.Contains([]string{"added", "deleted", "removed", "total"}, prefix) {
			return fault.Invalid.Errorf("snapshot_properties: the name %s is reserved", name)
		}
	}
	return nil
}
