package storage

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"io"
	"io/fs"
	"strings"

	iceio "github.com/apache/iceberg-go/io"

	"github.com/flightlake/flightlake/internal/base/fault"
)

// An Avro file's header and each of its blocks end with the same 16 bytes, the sync marker, which its writer
// is free to choose. Ours is markerTag, then the CRC-32C of all the rest of the file. So the checksum costs no
// space, no reader minds it, and a writer that copies the records chooses a marker of its own.
const (
	avroMagic  = "Obj\x01"
	markerTag  = "\xf1\x9eFLCRC32C\x8a\x01"
	markerSize = 16
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func isAvro(location string) bool { return strings.HasSuffix(location, ".avro") }

// splitAvro returns a file's last 16 bytes, and the pieces between their occurrences. Both are nil unless it is Avro.
func splitAvro(data []byte) (marker []byte, pieces [][]byte) {
	if !bytes.HasPrefix(data, []byte(avroMagic)) || len(data) < len(avroMagic)+markerSize {
		return nil, nil
	}
	marker = data[len(data)-markerSize:]
	return marker, bytes.Split(data, marker)
}

func markerFor(pieces [][]byte) []byte {
	var sum uint32
	for _, piece := range pieces {
		sum = crc32.Update(sum, castagnoli, piece)
	}
	return binary.LittleEndian.AppendUint32([]byte(markerTag), sum)
}

// sealAvro returns an Avro file with its checksum. Anything else is returned as it is.
func sealAvro(data []byte) []byte {
	_, pieces := splitAvro(data)
	if pieces == nil {
		return data
	}
	return bytes.Join(pieces, markerFor(pieces))
}

// CheckAvro compares an Avro file with its checksum, and reports whether it has one.
func CheckAvro(data []byte) (sealed bool, err error) {
	marker, pieces := splitAvro(data)
	if pieces == nil || !bytes.HasPrefix(marker, []byte(markerTag)) {
		return false, nil // If the file's end is damaged, its reader will find that the last marker is not the header's.
	}
	if !bytes.Equal(marker, markerFor(pieces)) {
		return true, fault.Damaged.Errorf("it is damaged or cut short: it does not match its checksum")
	}
	return true, nil
}

// avroFile is an Avro file that has been read whole, and checked.
type avroFile struct {
	*bytes.Reader
	info   fs.FileInfo
	sealed bool
}

func readAvro(file iceio.File, size int64) (*avroFile, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	data := make([]byte, size)
	if _, err := io.ReadFull(file, data); err != nil {
		return nil, err
	}
	sealed, err := CheckAvro(data)
	return &avroFile{bytes.NewReader(data), info, sealed}, err
}

func (f *avroFile) Stat() (fs.FileInfo, error) { return f.info, nil }

func (f *avroFile) Close() error { return nil }

// MatchedChecksum tells a reader that it need not look for signs of damage itself.
func (f *avroFile) MatchedChecksum() bool { return f.sealed }
