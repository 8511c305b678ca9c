package scanplan

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"strconv"

	"github.com/apache/iceberg-go"
	iceio "github.com/apache/iceberg-go/io"

	"github.com/flightlake/flightlake/cache"
)

// Writers test their manifests against Iceberg's Java reader, which finds each field by its id and takes nothing else
// from the Avro header. iceberg-go finds fields by name, and refuses a header that disagrees with the manifest list.
// So it is given each file behind a header that says what Java would assume. The records are not touched.

const (
	avroMagic      = "Obj\x01"
	maxHeaderBytes = 64 << 20
)

// header is the metadata at the start of an Avro file.
type header map[string][]byte

// fixListHeader removes the version from a manifest list's header, so that it is inferred from the fields.
func fixListHeader(h header) { delete(h, "format-version") }

// fixManifestHeader makes a manifest's header agree with its entry in the manifest list.
func fixManifestHeader(manifest iceberg.ManifestFile) func(header) {
	return func(h header) {
		h["content"] = []byte(manifest.ManifestContent().String())
		if version, err := strconv.Atoi(string(h["format-version"])); err != nil || version < 1 || version > manifest.Version() {
			h["format-version"] = strconv.AppendInt(nil, int64(manifest.Version()), 10)
		}
	}
}

// fixedFile can only be read from start to end, which is all that iceberg-go does.
type fixedFile struct {
	iceio.File
	content io.Reader
}

func (f fixedFile) Read(p []byte) (int, error) { return f.content.Read(p) }

func withMendedHeader(file iceio.File, fixHeader func(header)) (iceio.File, error) {
	rest := bufio.NewReader(file)
	h, err := readHeader(rest)
	if errors.Is(err, io.EOF) {
		return nil, io.ErrUnexpectedEOF
	} else if err != nil {
		return nil, err
	}
	h["avro.schema"] = withSpecNames(h["avro.schema"])
	fixHeader(h)
	return fixedFile{file, io.MultiReader(bytes.NewReader(h.encode()), rest)}, nil
}

// readHeader stops before the sync marker. An Avro map is a series of blocks, the last of which is empty.
func readHeader(in *bufio.Reader) (header, error) {
	magic := make([]byte, len(avroMagic))
	if _, err := io.ReadFull(in, magic); err != nil {
		return nil, err
	} else if string(magic) != avroMagic {
		return nil, errors.New("it is not an Avro file")
	}
	h := header{}
	for {
		count, err := binary.ReadVarint(in)
		if count < 0 && err == nil { // The block's size in bytes follows.
			count = -count
			_, err = binary.ReadVarint(in)
		}
		if count == 0 || err != nil {
			return h, err
		}
		for range count {
			key, err := readBytes(in)
			if err == nil {
				h[string(key)], err = readBytes(in)
			}
			if err != nil {
				return nil, err
			}
		}
	}
}

func readBytes(in *bufio.Reader) ([]byte, error) {
	size, err := binary.ReadVarint(in)
	if err != nil {
		return nil, err
	} else if size < 0 || size > maxHeaderBytes {
		return nil, errors.New("an entry of its header has a negative length, or one above the limit of 64 MiB")
	}
	data := make([]byte, size)
	_, err = io.ReadFull(in, data)
	return data, err
}

func (h header) encode() []byte {
	out := binary.AppendVarint([]byte(avroMagic), int64(len(h)))
	for key, value := range h {
		out = append(binary.AppendVarint(out, int64(len(key))), key...)
		out = append(binary.AppendVarint(out, int64(len(value))), value...)
	}
	return append(out, 0)
}

// specNames are the fields of manifests and manifest lists, by the ids that Iceberg's spec gives them.
var specNames = map[json.Number]string{
	"0": "status", "1": "snapshot_id", "2": "data_file", "3": "sequence_number", "4": "file_sequence_number",

	"100": "file_path", "101": "file_format", "102": "partition", "103": "record_count", "104": "file_size_in_bytes",
	"108": "column_sizes", "109": "value_counts", "110": "null_value_counts", "125": "lower_bounds", "128": "upper_bounds",
	"131": "key_metadata", "132": "split_offsets", "134": "content", "135": "equality_ids", "137": "nan_value_counts",
	"140": "sort_order_id", "142": "first_row_id", "143": "referenced_data_file", "144": "content_offset",
	"145": "content_size_in_bytes",

	"500": "manifest_path", "501": "manifest_length", "502": "partition_spec_id", "503": "added_snapshot_id",
	"504": "added_files_count", "505": "existing_files_count", "506": "deleted_files_count", "507": "partitions",
	"509": "contains_null", "510": "lower_bound", "511": "upper_bound", "512": "added_rows_count",
	"513": "existing_rows_count", "514": "deleted_rows_count", "515": "sequence_number", "516": "min_sequence_number",
	"517": "content", "518": "contains_nan", "519": "key_metadata", "520": "first_row_id",
}

// renamedSchemas saves parsing the schema that most of a table's manifests share.
var renamedSchemas = cache.NewLRU[[]byte](cache.Limits{MaxBytes: 1 << 20})

// withSpecNames returns an Avro schema in which the fields have the names that go with their ids.
func withSpecNames(schema []byte) []byte {
	if renamed, known := renamedSchemas.Get(string(schema)); known {
		return renamed
	}
	var root any
	decoder, renamed := json.NewDecoder(bytes.NewReader(schema)), schema
	decoder.UseNumber()
	// iceberg-go reports a schema that does not parse.
	if decoder.Decode(&root) == nil && renameFields(root) {
		renamed, _ = json.Marshal(root) // It came from JSON.
	}
	renamedSchemas.Add(string(schema), renamed, int64(len(schema)+len(renamed)))
	return renamed
}

func renameFields(node any) (changed bool) {
	switch node := node.(type) {
	case []any:
		for _, child := range node {
			changed = renameFields(child) || changed
		}
	case map[string]any:
		id, _ := node["field-id"].(json.Number)
		if name, known := specNames[id]; known && node["name"] != name {
			node["name"], changed = name, true
		}
		if node["name"] != "partition" { // Its fields are the table's own.
			changed = renameFields([]any{node["type"], node["fields"], node["items"]}) || changed
		}
	}
	return changed
}
