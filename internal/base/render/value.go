package render

import (
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/base/types"
)

// null is how Text spells a NULL.
const null = "NULL"

// Text spells a value much as DuckDB would.
func Text(column arrow.Array, row int) string {
	if IsNull(column, row) {
		return null
	}
	switch column := column.(type) {
	case *array.Binary:
		return escapeBytes(column.Value(row))
	case *array.Decimal128:
		return decimalText(column, row)
	case *array.Float32:
		return floatText(float64(column.Value(row)), 32)
	case *array.Float64:
		return floatText(column.Value(row), 64)
	case *array.Date32:
		if days := int64(column.Value(row)); max(days, -days) == math.MaxInt32 {
			return infinity(days)
		}
	case *array.Time64:
		return clockText(time.Duration(column.Value(row)) * column.DataType().(*arrow.Time64Type).Unit.Multiplier())
	case *array.Timestamp:
		return timestampText(column.Value(row), column.DataType().(*arrow.TimestampType))
	case *array.MonthDayNanoInterval:
		return intervalText(column.Value(row))
	case *array.Dictionary:
		return Text(column.Dictionary(), column.GetValueIndex(row))
	case array.ExtensionArray:
		return Text(column.Storage(), row)
	case *array.Struct:
		return "{" + join(0, column.NumField(), func(i int) string {
			return column.DataType().(*arrow.StructType).Field(i).Name + ": " + itemText(column.Field(i), row)
		}) + "}"
	case *array.Map:
		return "{" + joinItems(column, row, func(i int) string { return itemText(column.Keys(), i) + "=" + itemText(column.Items(), i) }) + "}"
	case array.ListLike:
		return "[" + joinItems(column, row, func(i int) string { return itemText(column.ListValues(), i) }) + "]"
	}
	return strings.Clone(column.ValueStr(row))
}

// itemText quotes a text that could be taken for NULL, or for the marks around it.
func itemText(column arrow.Array, row int) string {
	text := Text(column, row)
	if _, isText := column.(*array.String); isText && !column.IsNull(row) &&
		(text == "" || strings.EqualFold(text, null) || text != strings.TrimSpace(text) || strings.ContainsAny(text, `,='"[]{}`)) {
		return "'" + strings.NewReplacer(`\`, `\\`, "'", `\'`).Replace(text) + "'"
	}
	return text
}

// clockText can have 24 hours or more.
func clockText(d time.Duration) string {
	if d < 0 {
		return "-" + clockText(-max(d, -math.MaxInt64))
	}
	return fmt.Sprintf("%02d", int64(d/time.Hour)) + time.Time{}.Add(d%time.Hour).Format(":04:05.999999999")
}

func intervalText(v arrow.MonthDayNanoInterval) string {
	var parts []string
	for i, count := range []int32{v.Months / 12, v.Months % 12, v.Days} {
		unit := []string{"year", "month", "day"}[i]
		if count == 1 || count == -1 {
			parts = append(parts, fmt.Sprint(count, " ", unit))
		} else if count != 0 {
			parts = append(parts, fmt.Sprint(count, " ", unit, "s"))
		}
	}
	if v.Nanoseconds != 0 || parts == nil {
		parts = append(parts, clockText(time.Duration(v.Nanoseconds)))
	}
	return strings.Join(parts, " ")
}

// IsNull is column.IsNull, but right about the null type too.
func IsNull(column arrow.Array, row int) bool {
	return column.IsNull(row) || column.DataType().ID() == arrow.NULL
}

func join(from, to int, item func(int) string) string {
	var items []string
	for i := from; i < to; i++ {
		items = append(items, item(i))
	}
	return strings.Join(items, ", ")
}

func joinItems(list array.ListLike, row int, item func(int) string) string {
	from, to := list.ValueOffsets(row)
	return join(int(from), int(to), item)
}

func escapeBytes(data []byte) string {
	var text strings.Builder
	for _, b := range data {
		if b < ' ' || b > '~' || b == '\\' {
			fmt.Fprintf(&text, `\x%02X`, b)
		} else {
			text.WriteByte(b)
		}
	}
	return text.String()
}

func decimalText(column *array.Decimal128, row int) string {
	return types.Text(iceberg.DecimalLiteral{Val: column.Value(row), Scale: int(column.DataType().(*arrow.Decimal128Type).Scale)}, iceberg.UnknownType{})
}

func floatText(f float64, bits int) string {
	if magnitude := math.Abs(f); f != 0 && (magnitude < 1e-5 || magnitude >= 1e16) {
		return strconv.FormatFloat(f, 'g', -1, bits)
	}
	return strconv.FormatFloat(f, 'f', -1, bits)
}

// infinity spells the dates and timestamps that DuckDB sends as the largest numbers.
func infinity(sign int64) string {
	if sign < 0 {
		return "-infinity"
	}
	return "infinity"
}

func timestampText(value arrow.Timestamp, t *arrow.TimestampType) string {
	const layout = "2006-01-02 15:04:05.999999999"
	if max(value, -value) == math.MaxInt64 {
		return infinity(int64(value))
	}
	instant := value.ToTime(t.Unit)
	if t.TimeZone == "" {
		return instant.Format(layout)
	}
	if zone, err := t.GetZone(); err == nil {
		instant = instant.In(zone)
	}
	return strings.TrimSuffix(instant.Format(layout+"-07:00"), ":00")
}

// jsonText spells a value as JSON. Numbers keep all their digits.
func jsonText(column arrow.Array, row int) string {
	if IsNull(column, row) {
		return "null"
	}
	switch column := column.(type) {
	case *array.Struct:
		keys := jsonKeys(column.DataType().(*arrow.StructType).Fields())
		return "{" + join(0, len(keys), func(i int) string { return keys[i] + ": " + jsonText(column.Field(i), row) }) + "}"
	case *array.Map:
		return "{" + joinItems(column, row, func(i int) string { return jsonString(Text(column.Keys(), i)) + ": " + jsonText(column.Items(), i) }) + "}"
	case array.ListLike:
		return "[" + joinItems(column, row, func(i int) string { return jsonText(column.ListValues(), i) }) + "]"
	}
	text := Text(column, row)
	if (IsNumber(column.DataType()) || column.DataType().ID() == arrow.BOOL) && json.Valid([]byte(text)) { // NaN is not.
		return text
	}
	return jsonString(text)
}

// jsonKeys quotes the names of fields. Since readers keep only one value of a key, a name that comes again gets the
// first suffix of _1, _2 and so on that gives no other field's name.
func jsonKeys(fields []arrow.Field) []string {
	taken := make(map[string]bool, len(fields))
	for _, field := range fields {
		taken[field.Name] = true
	}
	keys, lastSuffix := make([]string, len(fields)), make(map[string]int, len(fields))
	for i, field := range fields {
		key := field.Name
		suffix, repeated := lastSuffix[key]
		for repeated && taken[key] {
			suffix++
			key = field.Name + "_" + strconv.Itoa(suffix)
		}
		keys[i], taken[key], lastSuffix[field.Name] = jsonString(key), true, suffix
	}
	return keys
}

func jsonString(text string) string {
	quoted, _ := json.Marshal(text) // A string cannot fail.
	return string(quoted)
}
