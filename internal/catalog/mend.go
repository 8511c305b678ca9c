package catalog

import (
	"bytes"
	"encoding/json"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/base/types"
)

// withJavasLeniency rewrites table metadata that Iceberg's Java reader accepts and iceberg-go refuses. Java takes
// keywords in any case, and passes over the members that it has no use for. What is no JSON is returned as it is.
func withJavasLeniency(data []byte) []byte {
	data = bytes.TrimPrefix(data, []byte("\uFEFF"))
	var metadata map[string]any
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if !json.Valid(data) || decoder.Decode(&metadata) != nil {
		return data
	}
	switch metadata["format-version"] {
	case json.Number("1"):
		delete(metadata, "last-sequence-number")
		fallthrough
	case json.Number("2"):
		delete(metadata, "next-row-id")
	}
	// Version 1 repeats the current schema and spec under these names, for older readers.
	for single, list := range map[string]string{"schema": "schemas", "partition-spec": "partition-specs"} {
		if len(ObjectsIn(metadata[list])) > 0 {
			delete(metadata, single)
		}
	}
	mendType(metadata["schema"])
	for _, schema := range ObjectsIn(metadata["schemas"]) {
		mendType(schema)
	}
	for _, specOrOrder := range append(ObjectsIn(metadata["partition-specs"]), ObjectsIn(metadata["sort-orders"])...) {
		for _, field := range ObjectsIn(specOrOrder["fields"]) {
			lowerCase(field, "direction", "null-order")
			if field["source-id"] != nil {
				delete(field, "source-ids")
			}
		}
	}
	refs, _ := metadata["refs"].(map[string]any)
	for _, ref := range refs {
		if ref, ok := ref.(map[string]any); ok {
			lowerCase(ref, "type")
		}
	}
	for _, snapshot := range ObjectsIn(metadata["snapshots"]) {
		if summary, _ := snapshot["summary"].(map[string]any); summary["operation"] == "" {
			delete(summary, "operation")
		}
	}
	mended, _ := json.Marshal(metadata) // It came from JSON.
	return mended
}

// mendType spells the primitive types within a nested type or a field in lower case, and without spaces.
// It protects those that are foreign.
func mendType(node any) {
	parent, _ := node.(map[string]any)
	for _, key := range []string{"type", "element", "key", "value"} {
		name, isName := parent[key].(string)
		switch lower := strings.ToLower(name); {
		case parent[key] == nil:
		case !isName:
			mendType(parent[key])
		case key == "type" && parent["name"] == nil: // It says which nested type this is.
			parent[key] = lower
		case isPrimitive(name): // Case matters in the name of a coordinate system.
		case isPrimitive(strings.Join(strings.Fields(lower), "")):
			parent[key] = strings.Join(strings.Fields(lower), "")
		default:
			parent[key] = types.ProtectForeign(name)
		}
	}
	for _, field := range ObjectsIn(parent["fields"]) {
		mendType(field)
	}
}

// isPrimitive reports whether iceberg-go knows a type by a name.
func isPrimitive(name string) bool {
	field, _ := json.Marshal(map[string]any{"id": 1, "name": "c", "required": false, "type": name})
	return json.Unmarshal(field, &iceberg.NestedField{}) == nil
}

func lowerCase(object map[string]any, keys ...string) {
	for _, key := range keys {
		if text, ok := object[key].(string); ok {
			object[key] = strings.ToLower(text)
		}
	}
}

// ObjectsIn returns the objects in a JSON array, and nothing for any other value.
func ObjectsIn(value any) (objects []map[string]any) {
	items, _ := value.([]any)
	for _, item := range items {
		if object, ok := item.(map[string]any); ok {
			objects = append(objects, object)
		}
	}
	return objects
}
