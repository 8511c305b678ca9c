// Package metastore has the registries of Hive's kind: the Hive Metastore and AWS Glue.
//
// Both keep the location of a table's metadata among its parameters, and fold names to lower case.
// iceberg-go's clients for them are not used: they cannot swap to a file that we wrote, and do not
// tell a conflict from an outcome that is unknown.
package metastore

import (
	"cmp"
	"fmt"
	"maps"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/catalog"
)

const (
	typeKey     = "table_type"
	locationKey = "metadata_location"
	previousKey = "previous_metadata_location"
	tableType   = "ICEBERG"
	viewType    = "ICEBERG-VIEW"
	external    = "EXTERNAL_TABLE"
)

var errChanged = fault.Conflict.Errorf("the catalog has changed")

// kindOf reports whether parameters are those of something of Iceberg's, and if so of a view.
func kindOf(parameters map[string]string) (isView, isIceberg bool) {
	kind := strings.ReplaceAll(strings.ToUpper(parameters[typeKey]), "_", "-")
	return kind == viewType, (kind == viewType || kind == tableType) && parameters[locationKey] != ""
}

// locationOf returns "" for a name that the metastore has found only by folding it.
func locationOf(name, stored string, parameters map[string]string) (string, error) {
	if _, isIceberg := kindOf(parameters); !isIceberg {
		return "", fault.Unsupported.Errorf("the catalog's table %s is not an Iceberg table", stored)
	} else if name != stored {
		return "", nil
	}
	return parameters[locationKey], nil
}

// parametersFor keeps those that other programs have set.
func parametersFor(entry catalog.Entry, earlier map[string]string) map[string]string {
	parameters := map[string]string{}
	maps.Copy(parameters, earlier)
	parameters[typeKey], parameters[locationKey] = tableType, entry.To
	if entry.View != nil {
		parameters[typeKey] = viewType
	}
	if entry.From != "" {
		parameters[previousKey] = entry.From
	}
	return parameters
}

func shapeOf(entry catalog.Entry) (location string, fields []iceberg.NestedField) {
	if entry.View != nil {
		return entry.View.Location(), entry.View.CurrentSchema().Fields()
	}
	return entry.Table.Location(), entry.Table.CurrentSchema().Fields()
}

var hiveTypes = map[string]string{
	"boolean": "boolean", "int": "int", "long": "bigint", "float": "float", "double": "double", "date": "date", "binary": "binary",
	"timestamp": "timestamp", "timestamptz": "timestamp", "timestamp_ns": "timestamp", "timestamptz_ns": "timestamp",
}

// hiveType is for people who browse the metastore. Engines read the types from the metadata.
func hiveType(t iceberg.Type) string {
	switch t := t.(type) {
	case iceberg.DecimalType:
		return fmt.Sprintf("decimal(%d,%d)", t.Precision(), t.Scale())
	case iceberg.FixedType:
		return "binary"
	case *iceberg.ListType:
		return "array<" + hiveType(t.Element) + ">"
	case *iceberg.MapType:
		return "map<" + hiveType(t.KeyType) + "," + hiveType(t.ValueType) + ">"
	case *iceberg.StructType:
		var parts []string
		for _, field := range t.Fields() {
			parts = append(parts, types.PlainName(field.Name)+":"+hiveType(field.Type))
		}
		return "struct<" + strings.Join(parts, ",") + ">"
	}
	return cmp.Or(hiveTypes[t.String()], "string")
}
