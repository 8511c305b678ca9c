package delta

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/apache/iceberg-go/table/dv"
	"github.com/google/uuid"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/parallel"
	"github.com/flightlake/flightlake/scanplan"
)

const (
	z85 = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"
	// uuidCharacters is the length of a UUID in Z85.
	uuidCharacters = 20
	// frameBytes are the length before a vector in a file, and the checksum after it.
	frameBytes = 8
)

// vector says where a deletion vector is. Within its frame it has the same bytes as one of Iceberg's.
type vector struct {
	StorageType    string `json:"storageType"`
	PathOrInlineDv string `json:"pathOrInlineDv"`
	Offset         *int32 `json:"offset,omitempty"`
	SizeInBytes    int32  `json:"sizeInBytes"`
	Cardinality    int64  `json:"cardinality"`
}

func (v *vector) id() string {
	switch {
	case v == nil:
		return ""
	case v.Offset == nil:
		return v.StorageType + v.PathOrInlineDv
	}
	return fmt.Sprint(v.StorageType, v.PathOrInlineDv, "@", *v.Offset)
}

// DeletedRows returns how many of the file's rows a deletion vector has taken away.
func (a *Add) DeletedRows() int64 {
	if a.DeletionVector == nil {
		return 0
	}
	return a.DeletionVector.Cardinality
}

// Deleted returns, by location, the deleted positions of those planned files that have any.
func (s *Snapshot) Deleted(ctx context.Context, planned []scanplan.File) (map[string]*dv.RoaringPositionBitmap, error) {
	marked := slices.DeleteFunc(s.Find(planned), func(file *File) bool { return file.DeletionVector == nil })
	var mu sync.Mutex
	deleted := map[string]*dv.RoaringPositionBitmap{}
	return deleted, parallel.Within(ctx, parallel.Requests, marked, func(ctx context.Context, _ int, file *File) error {
		var positions *dv.RoaringPositionBitmap
		framed, err := s.Table.readVector(ctx, file.DeletionVector)
		if err == nil {
			positions, err = dv.DeserializeDV(framed, file.DeletedRows())
		}
		if err == nil && file.Rows() < 0 {
			err = errors.New("the log lacks the file's numRecords")
		}
		if err != nil {
			return fmt.Errorf("the deletion vector of %s: %w", file.Path, err)
		}
		mu.Lock()
		defer mu.Unlock()
		deleted[file.Location] = positions
		return nil
	})
}

func (t Table) readVector(ctx context.Context, v *vector) (_ []byte, err error) {
	var location string
	text := v.PathOrInlineDv
	switch v.StorageType {
	case "i":
		data := decodeZ85(text)
		data = data[:min(max(int(v.SizeInBytes), 0), len(data))]
		framed := append(binary.BigEndian.AppendUint32(nil, uint32(len(data))), data...)
		return binary.BigEndian.AppendUint32(framed, crc32.ChecksumIEEE(data)), nil
	case "u":
		var id uuid.UUID
		cut := max(len(text)-uuidCharacters, 0)
		id, err = uuid.FromBytes(decodeZ85(text[cut:]))
		location = t.Location + "/" + path.Join(text[:cut], "deletion_vector_"+id.String()+".bin")
	case "p":
		location, err = locate(t.Location, text)
	default:
		err = fault.Unsupported.Errorf("its storage type %q is not supported", v.StorageType)
	}
	if err == nil {
		err = t.Permit(location)
	}
	if err != nil {
		return nil, err
	}
	file, err := t.Store.Until(ctx).Open(location)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var offset int64
	if v.Offset != nil {
		offset = int64(*v.Offset)
	}
	return io.ReadAll(io.NewSectionReader(file, offset, int64(max(v.SizeInBytes, 0))+frameBytes))
}

// decodeZ85 returns nil for a text that is not Z85.
func decodeZ85(text string) (data []byte) {
	var word uint32
	for i := range len(text) {
		digit := strings.IndexByte(z85, text[i])
		if digit < 0 {
			return nil
		}
		word = word*85 + uint32(digit)
		if i%5 == 4 {
			data, word = binary.BigEndian.AppendUint32(data, word), 0
		}
	}
	return data
}
