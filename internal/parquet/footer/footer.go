// Package footer reads what a Parquet file says about itself: the layout of its columns, where their
// bytes are, and the statistics that go into a manifest. It also adds checksums to a file, and checks them.
package footer

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"os"

	"github.com/apache/arrow-go/v18/parquet/metadata"

	"github.com/flightlake/flightlake/cache"
	"github.com/flightlake/flightlake/internal/base/fault"
)

const (
	magic          = "PAR1"
	encryptedMagic = "PARE"
	trailerSize    = 8 // The footer's length, then the magic.
)

// Footer is a Parquet file's metadata.
type Footer struct {
	Bytes int64
	// tail is the footer with its trailer, and with the bytes before it where a seal would be.
	tail          Part
	encodedLength int64
	meta          *metadata.FileMetaData
	// entryBytes is the average size of an entry in the large dictionaries whose statistics do not tell it, by the chunk's offset.
	entryBytes map[int64]int64
}

// Read reads the footer of a local file.
func Read(path string) (*Footer, error) { return ReadCopy(path, path) }

// ReadCopy is Read for a local copy, whose errors name the original.
func ReadCopy(path, original string) (f *Footer, err error) {
	file, size, err := open(path)
	if err == nil {
		defer file.Close()
		f, err = parse(file, size)
	}
	if err != nil {
		return nil, fmt.Errorf("read the Parquet file %s: %w", original, err)
	}
	return f, nil
}

// parse reads a file's footer, and compares it with its checksum if it has one.
func parse(file io.ReaderAt, size int64) (*Footer, error) {
	length, mark, err := readTrailer(file, size)
	switch {
	case err != nil:
		return nil, err
	case mark == encryptedMagic:
		return nil, fault.Unsupported.Errorf("it is encrypted")
	case mark != magic || length > size-trailerSize:
		return nil, fault.Damaged.Errorf("it is cut short, or is not Parquet")
	}
	f := &Footer{Bytes: size, tail: Part{Range: tailRange(size, length)}, encodedLength: length}
	tail := make([]byte, f.tail.Length)
	if _, err := file.ReadAt(tail, f.tail.Offset); err != nil {
		return nil, err
	}
	start := f.tail.Length - trailerSize - length
	encoded := tail[start : start+length]
	hasMagic := start == sealSize && string(tail[4:start]) == sealMagic
	matches := start == sealSize && binary.LittleEndian.Uint32(tail) == crc32.Checksum(encoded, castagnoli)
	if hasMagic && !matches {
		return nil, fault.Damaged.Errorf("it is damaged: its footer does not match its checksum")
	}
	if f.meta, err = decode(encoded); err != nil {
		return nil, fault.Malformed(fmt.Errorf("its footer: %w", err))
	}
	if hasMagic {
		f.tail.sum, f.tail.hasSum = crc32.Checksum(tail, castagnoli), true
	} else if matches && f.HasChecksums() {
		return nil, fault.Damaged.Errorf("it is damaged: the mark of its footer's checksum has changed")
	}
	f.measureDictionaries(file)
	return f, nil
}

func decode(encoded []byte) (meta *metadata.FileMetaData, err error) {
	defer func() {
		if p := recover(); p != nil { // The library trusts a schema to be well formed.
			err = fmt.Errorf("%v", p)
		}
	}()
	if meta, err = metadata.NewFileMetaData(encoded, nil); err != nil {
		return nil, err
	}
	if meta.IsSetEncryptionAlgorithm() {
		return nil, fault.Unsupported.Errorf("it is encrypted")
	}
	meta.NumRows = 0 // Some writers leave it at zero. Readers go by the row groups.
	for _, group := range meta.RowGroups {
		meta.NumRows += group.NumRows
		described := 0
		for _, chunk := range group.Columns {
			if chunk.IsSetMetaData() {
				described++
			}
		}
		if described == 0 || described != len(group.Columns) || described != meta.Schema.NumColumns() {
			return nil, fault.Damaged.Errorf("a row group does not describe each column")
		}
	}
	return meta, nil
}

// readTrailer returns the footer's length and the magic, which is "" if the file is too short for one.
func readTrailer(file io.ReaderAt, size int64) (length int64, mark string, err error) {
	if size < trailerSize {
		return 0, "", nil
	}
	var trailer [trailerSize]byte
	_, err = file.ReadAt(trailer[:], size-trailerSize)
	return int64(binary.LittleEndian.Uint32(trailer[:])), string(trailer[4:]), err
}

// tailRange returns where a footer of some length lies, with its trailer and its seal.
func tailRange(size, length int64) cache.Range {
	length = min(sealSize+length+trailerSize, size)
	return cache.Range{Offset: size - length, Length: length}
}

// Sealed reports whether the footer has a checksum, which means that flightlake wrote the file.
func (f *Footer) Sealed() bool { return f.tail.hasSum }

// HasChecksums reports whether the footer or any column chunk has one.
func (f *Footer) HasChecksums() bool {
	if f.Sealed() {
		return true
	}
	for _, group := range f.meta.RowGroups {
		for _, chunk := range group.Columns {
			if metadata.KeyValueMetadata(chunk.MetaData.KeyValueMetadata).FindValue(checksumKey) != nil {
				return true
			}
		}
	}
	return false
}

// GuessLength returns a length that a file's footer and trailer are unlikely to exceed.
func GuessLength(leaves int, rows int64) int64 {
	const rowsPerGroup = 120 << 10
	return 2<<10 + int64(leaves)*(100+240*(1+rows/rowsPerGroup))
}

// Locate returns the range of a local file's footer and trailer, reading only the trailer.
func Locate(path string, size int64) (cache.Range, error) {
	file, err := os.Open(path)
	if err != nil {
		return cache.Range{}, err
	}
	defer file.Close()
	length, mark, err := readTrailer(file, size)
	if mark != magic { // Read says what is wrong.
		length = 0
	}
	return tailRange(size, length), err
}

// Rows returns the number of rows.
func (f *Footer) Rows() int64 { return f.meta.NumRows }
