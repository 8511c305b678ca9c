package spark

import (
	"context"
	"fmt"
	"strings"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/duckdb"
)

var typeNames = map[types.Kind]string{
	types.Null: "VOID", types.Boolean: "BOOLEAN", types.TinyInt: "TINYINT", types.SmallInt: "SMALLINT", types.Integer: "INT", types.BigInt: "BIGINT",
	types.UTinyInt: "SMALLINT", types.USmallInt: "INT", types.UInteger: "BIGINT", types.UBigInt: "DECIMAL(20,0)", types.HugeInt: "DECIMAL(38,0)",
	types.Float: "FLOAT", types.Double: "DOUBLE", types.Varchar: "STRING", types.UUID: "STRING", types.Enum: "STRING", types.Blob: "BINARY", types.Date: "DATE",
	types.Timestamp: "TIMESTAMP_NTZ", types.TimestampS: "TIMESTAMP_NTZ", types.TimestampMS: "TIMESTAMP_NTZ", types.TimestampTZ: "TIMESTAMP",
}

func typeName(t types.SQL) (string, error) {
	parts := make([]string, len(t.Fields))
	for i, field := range t.Fields {
		inner, err := typeName(field.Type)
		if err != nil {
			return "", err
		}
		parts[i] = inner
		if t.Kind == types.Struct {
			parts[i] = name(field.Name) + ": " + inner
		}
	}
	switch nested := map[types.Kind]string{types.Struct: "STRUCT", types.List: "ARRAY", types.Map: "MAP"}[t.Kind]; {
	case nested != "":
		return nested + "<" + strings.Join(parts, ", ") + ">", nil
	case t.Kind == types.Decimal:
		return fmt.Sprintf("DECIMAL(%d,%d)", t.Precision, t.Scale), nil
	case typeNames[t.Kind] == "":
		return "", fault.Unsupported.Errorf("Spark has no type for %s", t.Text)
	}
	return typeNames[t.Kind], nil
}

// castsAlike reports whether Spark's cast between two simple types gives DuckDB's value, where both give one.
func castsAlike(from, to types.Kind) bool {
	isNumber := func(k types.Kind) bool {
		return k.IsInteger() || k.IsFloat() || k == types.Decimal || k == types.Boolean
	}
	isInstant := func(k types.Kind) bool { return k.IsTimestamp() || k == types.Date }
	switch {
	case from == to || from == types.Null:
		return true
	case from == types.Varchar:
		return isNumber(to) || isInstant(to) || to == types.UUID
	case to == types.Varchar:
		return isNumber(from) && !from.IsFloat() || isInstant(from) && !from.IsZoned() || from == types.UUID
	}
	return isNumber(from) && isNumber(to) || isInstant(from) && isInstant(to)
}

// convert gives a value of a column another type as an assignment in DuckDB would: it rounds, matches a
// struct's fields by name, and names the column if the value does not fit.
func convert(column, value string, from, to types.SQL, depth int) (string, error) {
	target, err := typeName(to)
	item, given := fmt.Sprint("item", depth), value
	switch {
	case err != nil || from.Text == to.Text:
		return value, err
	case from.Kind == types.Struct && to.Kind == types.Struct:
		var items []string
		for _, field := range from.Fields {
			if quote.Match(field.Name, types.Names(to.Fields)) < 0 {
				return "", fault.Invalid.Errorf("the table has no field %q", field.Name)
			}
		}
		for _, field := range to.Fields {
			inner := "NULL"
			if i := quote.Match(field.Name, types.Names(from.Fields)); i >= 0 {
				if inner, err = convert(column+"."+field.Name, value+"."+name(from.Fields[i].Name), from.Fields[i].Type, field.Type, depth); err != nil {
					return "", err
				}
			}
			items = append(items, text(field.Name), inner)
		}
		value = fmt.Sprintf("CASE WHEN %s IS NOT NULL THEN named_struct(%s) END", value, strings.Join(items, ", "))
	case from.Kind == to.Kind && to.Fields != nil:
		last := len(to.Fields) - 1
		inner, err := convert(column, item, from.Fields[last].Type, to.Fields[last].Type, depth+1)
		if err != nil {
			return "", err
		}
		value = fmt.Sprintf([]string{"transform(%s, %s -> %s)", "transform_values(%s, (key, %s) -> %s)"}[last], value, item, inner)
	case !castsAlike(from.Kind, to.Kind):
		return "", fault.Unsupported.Errorf("Spark would turn %s into %s otherwise than DuckDB does; cast it in the source's query", from.Text, to.Text)
	case to.Kind == types.UUID && from.Kind == types.Varchar: // Spark compares the texts, so they must be spelled as it reads the stored ones.
		digits := "nullif(regexp_extract(translate(lower(" + value + "), '-{}', ''), '^[0-9a-f]{32}$', 0), '')"
		value = "regexp_replace(" + digits + ", '(.{8})(.{4})(.{4})(.{4})', " + text("$1-$2-$3-$4-") + ")"
	case from.Kind.IsFloat() && to.Kind == types.Decimal && to.Scale <= 9: // Spark rounds a number's shortest text, not its value.
		value = fmt.Sprintf("round(%s * 1e%d) / 1e%[2]d", value, to.Scale)
	case from.Kind == types.Decimal && to.Kind.IsInteger():
		value = "round(" + value + ")"
	case from.Kind.IsFloat() && to.Kind.IsInteger():
		value = "bround(" + value + ")"
	}
	if to.Fields != nil || from.Kind == types.Null {
		return "CAST(" + value + " AS " + target + ")", nil
	}
	return fmt.Sprintf("CASE WHEN %s IS NOT NULL THEN coalesce(TRY_CAST(%s AS %s), raise_error(%s || CAST(%[1]s AS STRING) || %[5]s)) END",
		given, value, target, text(fmt.Sprintf("column %q: the value ", column)), text(" does not fit "+to.Text)), nil
}

// Literal spells for Spark the value of one of DuckDB's constants or parameters.
func Literal(ctx context.Context, conn *duckdb.Conn, value string, params duckdb.Params) (string, error) {
	columns, err := conn.Columns(ctx, "SELECT "+value, params)
	if err != nil {
		return "", err
	}
	t := columns[0].Type
	if t.Kind == types.Blob {
		value = "hex(" + value + ")"
	}
	rows, err := conn.Strings(ctx, "SELECT "+value, params)
	if err != nil || !rows[0][0].Valid {
		return "NULL", err
	}
	value = text(rows[0][0].String)
	switch {
	case t.Fields != nil:
		return "", fault.Unsupported.Errorf("on Spark, a parameter cannot be a %s", t.Text)
	case t.Kind == types.Blob:
		return "X" + value, nil
	case t.Kind == types.Varchar:
		return value, nil
	}
	target, err := typeName(t)
	return "CAST(" + value + " AS " + target + ")", err
}
