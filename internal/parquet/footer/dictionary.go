package footer

import (
	"encoding/binary"
	"io"

	"github.com/apache/arrow-go/v18/parquet"
)

// smallDictionaryBytes is a size up to which a chunk of rows fits in memory, even if each has the whole dictionary.
const smallDictionaryBytes = smallChunkBytes / chunkRows

// measureDictionaries fills in entryBytes. A dictionary's size alone says little, since it may hold
// one long text or thousands of short ones. The header of its page says how many.
func (f *Footer) measureDictionaries(file io.ReaderAt) {
	f.entryBytes = map[int64]int64{}
	for _, group := range f.meta.RowGroups {
		for _, column := range group.Columns {
			meta := column.MetaData
			kind := parquet.Type(meta.Type)
			canBeLong := kind == parquet.Types.ByteArray || kind == parquet.Types.FixedLenByteArray
			counted := meta.IsSetStatistics() && meta.Statistics.GetDistinctCount() > 0
			if !canBeLong || counted || meta.TotalUncompressedSize <= smallDictionaryBytes {
				continue
			}
			start := firstPage(meta.GetDictionaryPageOffset(), meta.DataPageOffset)
			if size, entries := readDictionaryHeader(file, start); entries > 0 {
				f.entryBytes[start] = size / entries
			} else if start < meta.DataPageOffset {
				// Of a remote file only the footer may be here yet. Guess an entry for every two bytes of indexes.
				indexBytes := meta.TotalCompressedSize - (meta.DataPageOffset - start)
				f.entryBytes[start] = meta.TotalUncompressedSize / max(indexBytes/2, 1)
			}
		}
	}
}

// firstPage returns where a chunk starts. Some writers give a dictionary no offset of its own.
func firstPage(dictionaryOffset, dataOffset int64) int64 {
	if dictionaryOffset > 0 {
		return min(dictionaryOffset, dataOffset)
	}
	return dataOffset
}

// readDictionaryHeader returns the uncompressed size and the number of entries of the dictionary page
// at an offset, or zeros if there is none. The Parquet library would read and decompress the whole page.
//
// In Thrift's compact encoding the header starts with these integers, each after a byte that marks it:
// the page's type, its two sizes, perhaps a checksum, and then, first in a struct, the number of entries.
func readDictionaryHeader(file io.ReaderAt, offset int64) (size, entries int64) {
	const integerMark, structType, dictionaryPage = 0x15, 0x0c, 2
	var buffer [32]byte
	length, _ := file.ReadAt(buffer[:], offset) // Too few bytes make no header.
	rest := buffer[:length]
	integers := func() (values []int64) {
		for len(rest) > 0 && rest[0] == integerMark {
			value, used := binary.Varint(rest[1:])
			if used <= 0 {
				break
			}
			values = append(values, value)
			rest = rest[1+used:]
		}
		return values
	}
	page := integers()
	if len(page) < 3 || page[0] != dictionaryPage || len(rest) == 0 || rest[0]&0x0f != structType {
		return 0, 0
	}
	rest = rest[1:]
	dictionary := integers()
	if len(dictionary) == 0 {
		return 0, 0
	}
	return page[1], dictionary[0]
}
