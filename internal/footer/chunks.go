package footer

import (
	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/flightlake/flightlake/cache"
)

// Chunks says where in a file each column's bytes are.
type Chunks struct {
	Layout *Layout
	Footer cache.Range
	Groups []RowGroup
}

// RowGroup has, for each column of the layout, the ranges of its pages, and those of its bloom filters and page indexes.
type RowGroup struct {
	Rows, Bytes    int64
	Pages, Indexes [][]cache.Range
}

// chunkStart returns the offset of a column chunk's first page, given those of its data and its dictionary. Zero means none.
func chunkStart(data, dictionary int64) int64 {
	if dictionary > 0 && (dictionary < data || data == 0) {
		return dictionary
	}
	return data
}

// SplitOffsets returns where each row group starts.
func (f *Footer) SplitOffsets() (offsets []int64) {
	for _, group := range f.meta.RowGroups {
		first := group.Columns[0].MetaData
		offsets = append(offsets, chunkStart(first.DataPageOffset, first.GetDictionaryPageOffset()))
	}
	return offsets
}

func (f *Footer) chunks(layout *Layout) *Chunks {
	c := &Chunks{Layout: layout, Footer: cache.Range{Offset: f.Bytes - f.length, Length: f.length}}
	var owners []int
	for i := range f.meta.Schema.Root().NumFields() {
		for range countLeaves(f.meta.Schema.Root().Field(i)) {
			owners = append(owners, i)
		}
	}
	for _, stored := range f.meta.RowGroups {
		group := RowGroup{Rows: stored.NumRows, Pages: make([][]cache.Range, len(layout.Columns)), Indexes: make([][]cache.Range, len(layout.Columns))}
		for leaf, chunk := range stored.Columns[:min(len(stored.Columns), len(owners))] {
			add := func(to [][]cache.Range, offset, length int64) {
				if length = min(length, f.Bytes-offset); offset > 0 && length > 0 {
					to[owners[leaf]] = append(to[owners[leaf]], cache.Range{Offset: offset, Length: length})
				}
			}
			meta := chunk.MetaData
			add(group.Pages, chunkStart(meta.DataPageOffset, meta.GetDictionaryPageOffset()), meta.TotalCompressedSize)
			add(group.Indexes, chunk.GetColumnIndexOffset(), int64(chunk.GetColumnIndexLength()))
			add(group.Indexes, chunk.GetOffsetIndexOffset(), int64(chunk.GetOffsetIndexLength()))
			if group.Bytes += meta.TotalCompressedSize; meta.IsSetBloomFilterLength() {
				add(group.Indexes, meta.GetBloomFilterOffset(), int64(meta.GetBloomFilterLength()))
			} else { // Older writers do not say where a filter ends.
				add(group.Indexes, meta.GetBloomFilterOffset(), f.Bytes)
			}
		}
		c.Groups = append(c.Groups, group)
	}
	return c
}

func countLeaves(node schema.Node) (count int) {
	group, nested := node.(*schema.GroupNode)
	if !nested {
		return 1
	}
	for i := range group.NumFields() {
		count += countLeaves(group.Field(i))
	}
	return count
}
