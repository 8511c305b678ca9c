package types

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/fault"
	"github.com/flightlake/flightlake/internal/quote"
)

// iceberg-go reads a default as a float64, and so would change a large BIGINT each time it wrote a
// table's metadata. While in memory, such a default is a string that starts with exact.
const exact = "\x00exact:"

var (
	largeDefault     = regexp.MustCompile(`([{,]\s*"(?:initial|write)-default"\s*:\s*)(-?\d{16,})(\s*[,}])`)
	protectedDefault = regexp.MustCompile(`(-default":)"\\u0000exact:(-?\d+)"`)
)

// ProtectDefaults prepares the JSON of a table's metadata for parsing.
func ProtectDefaults(data []byte) []byte {
	if !bytes.Contains(data, []byte(`-default"`)) {
		return data
	}
	for range 2 { // One match takes the comma that the next one needs.
		data = largeDefault.ReplaceAll(data, []byte(`$1"\u0000exact:$2"$3`))
	}
	return data
}

// ExposeDefaults is the inverse of ProtectDefaults.
func ExposeDefaults(data []byte) []byte {
	if !bytes.Contains(data, []byte(`\u0000exact:`)) {
		return data
	}
	return protectedDefault.ReplaceAll(data, []byte(`$1$2`))
}

// WithoutDefaults returns a copy of fields that has no defaults at any depth.
func WithoutDefaults(fields []iceberg.NestedField) []iceberg.NestedField {
	fields = slices.Clone(fields)
	for i, field := range fields {
		fields[i].InitialDefault, fields[i].WriteDefault = nil, nil
		if parts := Children(field.Type); parts != nil {
			fields[i].Type = WithChildren(field.Type, WithoutDefaults(parts))
		}
	}
	return fields
}

// DefaultOf returns a literal as a field's default, in the form that the metadata's JSON decodes to.
func DefaultOf(literal iceberg.Literal, t iceberg.Type) (any, error) {
	kind, text := Of(t).Kind, Text(literal, t)
	switch {
	case kind == Boolean:
		return literal.Any(), nil
	case kind.IsInteger() && len(strings.TrimPrefix(text, "-")) >= 16:
		return exact + text, nil
	case kind.IsInteger() || kind.IsFloat():
		number, err := strconv.ParseFloat(text, 64)
		if math.IsNaN(number) || math.IsInf(number, 0) {
			err = fault.Invalid.Errorf("Iceberg cannot store %s as a default", text)
		}
		return number, err
	case kind == Blob:
		return strings.ReplaceAll(text, `\x`, ""), nil
	case kind.IsZoned():
		text += ":00"
	}
	if kind.IsTimestamp() {
		text = strings.Replace(text, " ", "T", 1)
	}
	return text, nil
}

// DefaultText spells a field's default as an SQL constant, or returns "" if it has none.
func DefaultText(value any, t iceberg.Type) string {
	switch v := value.(type) {
	case nil:
		return ""
	case float64:
		return strconv.FormatFloat(v, 'f', -1, 64)
	case string:
		if digits, ok := strings.CutPrefix(v, exact); ok {
			return digits
		}
		if data, err := hex.DecodeString(v); err == nil && Of(t).Kind == Blob {
			v = Text(iceberg.BinaryLiteral(data), t)
		}
		return quote.Text(v)
	}
	return fmt.Sprint(value)
}

// Default returns the SQL for a field's default, given as decoded from the metadata's JSON.
func Default(value any, t iceberg.Type) (string, error) {
	switch v := value.(type) {
	case []byte:
		return Constant(iceberg.BinaryLiteral(v), t), nil
	case map[string]any:
		if fields := structFields(t); fields != nil && len(v) == 0 {
			return structDefault(fields, t)
		}
	case []any:
	default:
		return Cast(cmp.Or(DefaultText(value, t), "NULL"), Of(t)), nil
	}
	return "", fault.Unsupported.Errorf("a default of type %s is not supported", t)
}

// structDefault is for the default {}, which stands for the defaults of the struct's own fields.
func structDefault(fields []iceberg.NestedField, t iceberg.Type) (string, error) {
	return Rebuild("true", t, 0, func(i int, _ string) (string, error) { return Default(fields[i].InitialDefault, fields[i].Type) })
}
