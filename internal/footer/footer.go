// Package footer reads what a Parquet file says about itself: the layout of its columns, where their
// bytes are, and the statistics that go into a manifest.
package footer

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"

	"github.com/apache/arrow-go/v18/parquet/metadata"

	"github.com/flightlake/flightlake/cache"
	"github.com/flightlake/flightlake/internal/fault"
)

const (
	magic          = "PAR1"
	encryptedMagic = "PARE"
	trailerSize    = 8 // The footer's length, then the magic.
)

// Footer is a Parquet file's metadata.
type Footer struct {
	Bytes  int64
	length int64 // With the trailer.
	meta   *metadata.FileMetaData
}

// Read reads the footer of a local file.
func Read(path string) (*Footer, error) { return ReadCopy(path, path) }

// ReadCopy is Read for a local copy, whose errors name the original.
func ReadCopy(path, original string) (_ *Footer, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("read the Parquet file %s: %w", original, err)
		}
	}()
	defer fault.Recover(&err)
	file, err := os.Open(path)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	length, mark := readTrailer(file, info.Size())
	switch {
	case mark == encryptedMagic:
		return nil, fault.Unsupported.Errorf("it is encrypted")
	case mark != magic || length > info.Size()-trailerSize:
		return nil, errors.New("it is cut short, or is not Parquet")
	}
	data := make([]byte, length)
	if _, err := file.ReadAt(data, info.Size()-trailerSize-length); err != nil {
		return nil, err
	}
	meta, err := metadata.NewFileMetaData(data, nil)
	if err != nil {
		return nil, err
	}
	if meta.IsSetEncryptionAlgorithm() {
		return nil, fault.Unsupported.Errorf("it is encrypted")
	}
	for _, group := range meta.RowGroups {
		described := 0
		for _, chunk := range group.Columns {
			if chunk.IsSetMetaData() {
				described++
			}
		}
		if described == 0 || described != len(group.Columns) || described != meta.Schema.NumColumns() {
			return nil, errors.New("its footer is damaged: a row group does not describe each column")
		}
	}
	return &Footer{Bytes: info.Size(), length: length + trailerSize, meta: meta}, nil
}

// readTrailer returns the footer's length and the magic, which is "" if it cannot be read.
func readTrailer(file *os.File, size int64) (length int64, mark string) {
	var trailer [trailerSize]byte
	if _, err := file.ReadAt(trailer[:], size-trailerSize); err != nil {
		return 0, ""
	}
	return int64(binary.LittleEndian.Uint32(trailer[:])), string(trailer[4:])
}

// GuessLength returns a length that a file's footer and trailer are unlikely to exceed.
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
	length := int64(trailerSize)
	if stated, mark := readTrailer(file, size); mark == magic { // Else Read says what is wrong.
		length += stated
	}
	return cache.Range{Offset: max(size-length, 0), Length: min(length, size)}, nil
}

// Rows returns the number of rows.
func (f *Footer) Rows() int64 { return f.meta.NumRows }
