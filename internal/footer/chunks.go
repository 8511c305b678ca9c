package footer

import (
	"encoding/binary"
	"os"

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

// GuessLength returns a length that the end of a file is unlikely to exceed, from its footer on.
func GuessLength(leaves int, rows int64) int64 {
	const rowsPerGroup = 120 << 10
	return 2<<10 + int64(leaves)*(100+200*(1+rows/rowsPerGroup))
}

// Locate returns the range of a local file's footer and trailer, reading only the trailer.
func Locate(path string, size int64) (cache.Range, error) {
	file, err := os.Open(path)
	if err != nil {
		return cache.Range{}, err
	}
	defer file.Close()
	var trailer [trailerSize]byte
	length := int64(trailerSize)
	if _, err := file.ReadAt(trailer[:], size-trailerSize); err == nil && string(trailer[4:]) == magic { // Else Read says what is wrong.
		length += int64(binary.LittleEndian.Uint32(trailer[:]))
	}
	return cache.Range{Offset: max(size-length, 0), Length: min(length, size)}, nil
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
			start := meta.DataPageOffset
			if dictionary := meta.GetDictionaryPageOffset(); dictionary > 0 && (dictionary < start || start == 0) {
				start = dictionary
			}
			add(group.Pages, start, meta.TotalCompressedSize)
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

// Chunks returns those of the file at a location, calling read for its footer unless they are known.
func (l *Layouts) Chunks(location string, read func() (*Footer, error)) (*Chunks, error) {
	if known, ok := l.chunks.Get(location); ok { // Not Load, which would fail all callers if the first is cancelled.
		return known, nil
	}
	f, err := read()
	if err != nil {
		return nil, err
	}
	c := f.chunks(l.Add(location, f))
	l.chunks.Add(location, c, int64(200+len(location)+len(c.Groups)*(50+100*f.meta.Schema.NumColumns())))
	return c, nil
}
