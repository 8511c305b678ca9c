package types

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"encoding/json"
	"regexp"
	"strings"

	"github.com/apache/iceberg-go"
)

// A foreign type is one that is not in Iceberg's spec. iceberg-go parses no metadata that has one, so while in memory it
// is a geometry whose coordinate system is foreignPrefix and the type's name in hexadecimal.
const foreignPrefix = "flightlake-foreign:"

var protectedType = regexp.MustCompile(`"geometry\(` + foreignPrefix + `([0-9a-f]*)\)"`)

// ProtectForeign returns the name under which a foreign type can be parsed.
func ProtectForeign(name string) string {
	return "geometry(" + foreignPrefix + hex.EncodeToString([]byte(name)) + ")"
}

// exposeForeign undoes ProtectForeign throughout a JSON text.
func exposeForeign(data []byte) []byte {
	if !bytes.Contains(data, []byte(foreignPrefix)) {
		return data
	}
	return protectedType.ReplaceAllFunc(data, func(match []byte) []byte {
		name, _ := hex.AppendDecode(nil, protectedType.FindSubmatch(match)[1]) // ProtectForeign wrote it.
		quoted, _ := json.Marshal(string(name))
		return quoted
	})
}

func foreignName(t iceberg.Type) (_ string, isForeign bool) {
	geometry, isGeometry := t.(iceberg.GeometryType)
	if !isGeometry {
		return "", false
	}
	digits, found := strings.CutPrefix(geometry.CRS(), foreignPrefix)
	if name, err := hex.DecodeString(digits); found && err == nil {
		return string(name), true
	}
	return "", false
}

// ForeignIn returns the name of a foreign type that a column has at any depth, or "".
func ForeignIn(field iceberg.NestedField) string {
	name, _ := foreignName(field.Type)
	for _, part := range Children(field.Type) {
		name = cmp.Or(name, ForeignIn(part))
	}
	return name
}
