package render

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
)

var typeNames = map[arrow.Type]string{
	arrow.BOOL: "boolean", arrow.INT8: "tinyint", arrow.INT16: "smallint", arrow.INT32: "integer", arrow.INT64: "bigint",
	arrow.UINT8: "utinyint", arrow.UINT16: "usmallint", arrow.UINT32: "uinteger", arrow.UINT64: "ubigint",
	arrow.FLOAT32: "float", arrow.FLOAT64: "double", arrow.STRING: "varchar", arrow.LARGE_STRING: "varchar", arrow.STRING_VIEW: "varchar",
	arrow.BINARY: "blob", arrow.DATE32: "date", arrow.TIME64: "time", arrow.INTERVAL_MONTH_DAY_NANO: "interval", arrow.DICTIONARY: "enum",
}

// TypeName spells an Arrow type as SQL would.
func TypeName(t arrow.DataType) string {
	switch t := t.(type) {
	case arrow.DecimalType:
		return fmt.Sprintf("decimal(%d,%d)", t.GetPrecision(), t.GetScale())
	case *arrow.TimestampType:
		name := "timestamp"
		if t.TimeZone != "" {
			name += "tz"
		}
		if t.Unit != arrow.Microsecond {
			name += "_" + t.Unit.String()
		}
		return name
	case *arrow.StructType:
		return "struct(" + join(0, t.NumFields(), func(i int) string { return t.Field(i).Name + " " + TypeName(t.Field(i).Type) }) + ")"
	case *arrow.MapType:
		return "map(" + TypeName(t.KeyType()) + ", " + TypeName(t.ItemType()) + ")"
	case arrow.ListLikeType:
		return TypeName(t.Elem()) + "[]"
	case arrow.ExtensionType:
		return strings.TrimPrefix(t.ExtensionName(), "arrow.")
	}
	return cmp.Or(typeNames[t.ID()], t.Name())
}

// IsNumber reports whether a type's values are numbers.
func IsNumber(t arrow.DataType) bool {
	return arrow.IsInteger(t.ID()) || arrow.IsFloating(t.ID()) || arrow.IsDecimal(t.ID())
}
