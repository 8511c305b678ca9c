// Package footer reads what a Parquet file says about itself: the layout of its columns, and the
// statistics that go into a manifest.
package footer

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"

	"github.com/apache/arrow-go/v18/parquet/metadata"

	"github.com/flightlake/flightlake/internal/fault"
)

const (
	magic       = "PAR1"
	trailerSize = 8 // The footer's length, then the magic.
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
	var trailer [trailerSize]byte
	_, err = file.ReadAt(trailer[:], info.Size()-trailerSize)
	length := int64(binary.LittleEndian.Uint32(trailer[:]))
	switch {
	case string(trailer[4:]) == "PARE":
		return nil, fault.Unsupported.Errorf("it is encrypted")
	case err != nil || string(trailer[4:]) != magic || length > info.Size()-trailerSize:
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

// Rows returns the number of rows.
func (f *Footer) Rows() int64 { return f.meta.NumRows }

// SplitOffsets returns where each row group starts.
func (f *Footer) SplitOffsets() []int64 {
	var offsets []int64
	for _, group := range f.meta.RowGroups {
		first := group.Columns[0].MetaData
		offset := first.DataPageOffset
		if dictionary := first.GetDictionaryPageOffset(); dictionary > 0 {
			offset = min(offset, dictionary)
		}
		offsets = append(offsets, offset)
	}
	return offsets
}
