package catalog

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"slices"
	"strconv"

	"github.com/apache/iceberg-go/table"
	"github.com/apache/iceberg-go/view"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/storage"
)

// ReadFile returns the content of a file, unpacked if it is gzipped.
func ReadFile(store storage.Store, location string) ([]byte, error) {
	file, err := store.Open(location)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(file)
	if err = errors.Join(err, file.Close()); err != nil || !bytes.HasPrefix(data, []byte("\x1f\x8b")) {
		return data, err
	}
	unpacked, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil, fault.Malformed(err)
	}
	data, err = io.ReadAll(unpacked)
	return data, fault.Malformed(err)
}

func decode(data []byte) (_ *Table, size int64, err error) {
	defer fault.Recover(&err)
	data, size = types.ProtectDefaults(data), decodedPerByte*int64(len(data))
	metadata, err := table.ParseMetadataBytes(data)
	if err != nil && bytes.Contains(data, []byte(`"view-uuid"`)) {
		defined, err := view.ParseMetadataBytes(data)
		if err != nil {
			return nil, 0, err
		}
		return &Table{View: defined, Schema: defined.CurrentSchema()}, size, nil
	}
	if err != nil {
		metadata, err = table.ParseMetadataBytes(withJavasLeniency(withSignedIDs(data)))
	}
	if err != nil {
		return nil, 0, cmp.Or(unknownType(data), err)
	}
	return &Table{Metadata: metadata, Schema: metadata.CurrentSchema()}, size, nil
}

var (
	longID    = regexp.MustCompile(`snapshot-id"\s*:\s*\d{19,20}`)
	fieldType = regexp.MustCompile(`"(?:type|element|key|value)"\s*:\s*("[^"\\]*")`)
)

// withSignedIDs mends the snapshot ids of a writer that took them to be unsigned.
func withSignedIDs(data []byte) []byte {
	return longID.ReplaceAllFunc(data, func(match []byte) []byte {
		key := bytes.TrimRight(match, "0123456789")
		id, err := strconv.ParseUint(string(match[len(key):]), 10, 64)
		if err != nil {
			return match
		}
		return strconv.AppendInt(slices.Clip(key), int64(id), 10)
	})
}

// unknownType names the type that iceberg-go only says it does not know, if there is one.
func unknownType(data []byte) error {
	var metadata struct{ Schema, Schemas json.RawMessage }
	_ = json.Unmarshal(data, &metadata) // If it is no JSON, nothing is found below.
	for _, match := range fieldType.FindAllSubmatch(append(metadata.Schema, metadata.Schemas...), -1) {
		if name := string(bytes.Trim(match[1], `"`)); !slices.Contains([]string{"struct", "list", "map"}, name) && !isPrimitive(name) {
			return fault.Unsupported.Errorf("it has the type %s, which is not supported", match[1])
		}
	}
	return nil
}
