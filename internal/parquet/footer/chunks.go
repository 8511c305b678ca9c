package footer

import (
	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/flightlake/flightlake/cache"
)

// Chunks says where in a file each column's bytes are, and what their checksums are.
type Chunks struct {
	Layout *Layout
	Footer Part
	Groups []RowGroup

	hasChecksums bool
}

// RowGroup has, for each column of the layout, its pages, and its bloom filters and page indexes.
type RowGroup struct {
	Rows, Bytes    int64
	Pages, Indexes [][]Part
}

// appendParts adds the parts that a column needs, given whether its rows in this group are read.
func (g RowGroup) appendParts(parts []Part, column int, isRead, allIndexes bool) []Part {
	if isRead {
		parts = append(parts, g.Pages[column]...)
	}
	if isRead || allIndexes {
		parts = append(parts, g.Indexes[column]...)
	}
	return parts
}

// Ranges returns the bytes that a reading needs, the footer among them.
func (c *Chunks) Ranges(r Reading) []cache.Range {
	parts := []Part{c.Footer}
	for n, group := range c.Groups {
		for _, column := range r.Columns {
			parts = group.appendParts(parts, column, r.First <= n && n < r.Last, r.AllIndexes)
		}
	}
	ranges := make([]cache.Range, len(parts))
	for i, part := range parts {
		ranges[i] = part.Range
	}
	return ranges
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
	c := &Chunks{Layout: layout, Footer: f.tail, hasChecksums: f.HasChecksums()}
	var owners []int
	for i := range f.meta.Schema.Root().NumFields() {
		for range countLeaves(f.meta.Schema.Root().Field(i)) {
			owners = append(owners, i)
		}
	}
	for n, stored := range f.meta.RowGroups {
		group := RowGroup{Rows: stored.NumRows, Pages: make([][]Part, len(layout.Columns)), Indexes: make([][]Part, len(layout.Columns))}
		for leaf, chunk := range stored.Columns[:min(len(stored.Columns), len(owners))] {
			group.Bytes += chunk.MetaData.TotalCompressedSize
			for kind, part := range f.chunkParts(n, leaf) {
				to := group.Indexes
				if kind == pagesPart {
					to = group.Pages
				}
				if part.Length > 0 {
					to[owners[leaf]] = append(to[owners[leaf]], part)
				}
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
