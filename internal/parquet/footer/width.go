package footer

import "math/bits"

const (
	// narrowRowBytes is a width up to which rows need no special care.
	narrowRowBytes = 1 << 10
	// In a row group of up to smallGroupBytes, headers alone can come to headerBytes for each row.
	smallGroupBytes = 256 << 10
	headerBytes     = 16 << 10
	// smallChunkBytes fit in any server's memory, so smaller chunks are not told apart.
	smallChunkBytes = 16 << 20
	// chunkRows is how many rows of a group DuckDB reads at once.
	chunkRows = 2048
)

// Width estimates how much memory a file's rows take, in the row group where they take most. The numbers
// are zero for narrow rows, and else rounded up to a power of two, so that like files share a layout.
type Width struct {
	// Row is the bytes of one row.
	Row int64
	// Chunk is the bytes of the pages that DuckDB holds at once.
	Chunk int64
}

// Width returns the width of the file's rows.
func (f *Footer) Width() Width {
	var most Width
	for _, group := range f.meta.RowGroups {
		rows := max(group.NumRows, 1)
		var row, stored int64
		for _, column := range group.Columns {
			meta := column.MetaData
			stored += meta.TotalUncompressedSize
			size := meta.TotalUncompressedSize / rows
			if meta.IsSetDictionaryPageOffset() && meta.IsSetStatistics() && meta.Statistics.GetDistinctCount() > 0 {
				// A dictionary stores once what many rows share. An index into it takes up to two bytes.
				size = max(size, (meta.TotalUncompressedSize-2*meta.NumValues)/meta.Statistics.GetDistinctCount())
			}
			row += max(size, f.entryBytes[firstPage(meta.GetDictionaryPageOffset(), meta.DataPageOffset)])
		}
		if row <= narrowRowBytes || row <= headerBytes && rows*row <= smallGroupBytes {
			continue
		}
		most.Row = max(most.Row, row)
		most.Chunk = max(most.Chunk, stored/rows*min(rows, chunkRows))
	}
	if most.Row == 0 {
		return Width{}
	}
	return Width{Row: roundUp(most.Row), Chunk: roundUp(max(most.Chunk, smallChunkBytes))}
}

// roundUp returns a power of two, from 1 to 4 GiB.
func roundUp(bytes int64) int64 { return 1 << bits.Len64(uint64(min(max(bytes, 1), 1<<32)-1)) }
