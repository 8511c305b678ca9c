package types

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/quote"
)

// iceberg-go reads a default as a float64, and so would change a large BIGINT each time it wrote a
// table's metadata. While in memory, such a default is a string that starts with exact.
const exact = "\x00exact:"

var (
	defaultKey = regexp.MustCompile(`[{,]\s*"(?:initial|write)-default"\s*:\s*`)
	// jsonScalar matches each string and each number of a JSON value.
	jsonScalar      = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|-?\d[\d.eE+-]*`)
	largeInteger    = regexp.MustCompile(`^-?\d{16,}$`)
	protectedNumber = regexp.MustCompile(`^"\\u0000exact:(-?\d+)"$`)
)

// ProtectDefaults prepares the JSON of a table's metadata for parsing.
func ProtectDefaults(data []byte) []byte {
	if !bytes.Contains(data, []byte(`-default"`)) {
		return data
	}
	return editDefaults(data, func(scalar []byte) []byte { return largeInteger.ReplaceAll(scalar, []byte(`"\u0000exact:$0"`)) })
}

// Expose prepares the JSON of a table's metadata for others. It is the inverse of ProtectDefaults and ProtectForeign.
func Expose(data []byte) []byte {
	if data = exposeForeign(data); !bytes.Contains(data, []byte(`\u0000exact:`)) {
		return data
	}
	return editDefaults(data, func(scalar []byte) []byte { return protectedNumber.ReplaceAll(scalar, []byte(`$1`)) })
}

// editDefaults replaces the strings and numbers in each default, at any depth.
func editDefaults(data []byte, edit func(scalar []byte) []byte) []byte {
	edited, done := make([]byte, 0, len(data)), 0
	for _, key := range defaultKey.FindAllIndex(data, -1) {
		var value json.RawMessage
		if key[1] < done || json.NewDecoder(bytes.NewReader(data[key[1]:])).Decode(&value) != nil {
			continue
		}
		edited = append(append(edited, data[done:key[1]]...), jsonScalar.ReplaceAllFunc(value, edit)...)
		done = key[1] + len(value)
	}
	return append(edited, data[done:]...)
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
	case []any, map[string]any:
		if text, err := Default(v, t); err == nil {
			return text
		}
	}
	return fmt.Sprint(value)
}

// Default returns the SQL for a field's default, given as decoded from the metadata's JSON.
func Default(value any, t iceberg.Type) (string, error) {
	switch v := value.(type) {
	case []byte:
		return Constant(iceberg.BinaryLiteral(v), t), nil
	case map[string]any:
		if fields := structFields(t); fields != nil {
			return structDefault(v, fields, t)
		} else if Of(t).Kind == Map {
			parts := Children(t)
			keys, keysErr := listDefault(v["keys"], parts[0].Type)
			values, valuesErr := listDefault(v["values"], parts[1].Type)
			return Cast("map("+keys+", "+values+")", Of(t)), cmp.Or(keysErr, valuesErr)
		}
	case []any:
		if Of(t).Kind == List {
			list, err := listDefault(v, Children(t)[0].Type)
			return Cast(list, Of(t)), err
		}
	default:
		return Cast(cmp.Or(DefaultText(value, t), "NULL"), Of(t)), nil
	}
	return "", fault.Invalid.Errorf("the default %v is not of the type %s", value, t)
}

func listDefault(value any, element iceberg.Type) (_ string, err error) {
	items, ok := value.([]any)
	if !ok {
		return "", fault.Invalid.Errorf("a map's default must have lists of keys and values")
	}
	texts := make([]string, len(items))
	for i, item := range items {
		if texts[i], err = Default(item, element); err != nil {
			return "", err
		}
	}
	return "[" + strings.Join(texts, ", ") + "]", nil
}

// structDefault takes values by field id. A field that has none, as all in the default {}, takes its own default.
func structDefault(values map[string]any, fields []iceberg.NestedField, t iceberg.Type) (string, error) {
	return Rebuild("true", t, 0, func(i int, _ string) (string, error) {
		value, found := values[strconv.Itoa(fields[i].ID)]
		if !found {
			value = fields[i].InitialDefault
		}
		return Default(value, fields[i].Type)
	})
}
