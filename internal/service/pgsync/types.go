package pgsync

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"
)

const (
	text = "VARCHAR"
	list = "[]"
)

var lakeTypes = map[uint32]string{
	pgtype.BoolOID: "BOOLEAN", pgtype.Int2OID: "INTEGER", pgtype.Int4OID: "INTEGER", pgtype.Int8OID: "BIGINT", pgtype.OIDOID: "BIGINT",
	pgtype.Float4OID: "FLOAT", pgtype.Float8OID: "DOUBLE", pgtype.DateOID: "DATE", pgtype.TimeOID: "TIME",
	pgtype.TimestampOID: "TIMESTAMP", pgtype.TimestamptzOID: "TIMESTAMPTZ", pgtype.UUIDOID: "UUID", pgtype.ByteaOID: "BLOB",
}

// lakeType keeps PostgreSQL's own text wherever no other type holds every value.
func lakeType(base uint32, modifier, dimensions int32) string {
	t := cmp.Or(lakeTypes[base], text)
	if precision, scale := (modifier-4)>>16, (modifier-4)&0x7ff; base == pgtype.NumericOID && modifier >= 4 && scale <= precision && precision <= 38 {
		t = fmt.Sprintf("DECIMAL(%d,%d)", precision, scale)
	}
	switch dimensions {
	case 0:
		return t
	case 1:
		return t + list
	}
	return text
}

// convert returns the SQL that turns PostgreSQL's text, or for an array the JSON of its texts, into a lake type.
func convert(value, to string) string {
	if element, isList := strings.CutSuffix(to, list); isList {
		return fmt.Sprintf(`list_transform(from_json(%s, '["VARCHAR"]'), lambda item: %s)`, value, convert("item", element))
	}
	switch {
	case to == text:
		return value
	case to == "BLOB":
		return "unhex(substr(" + value + ", 3))"
	case to == "TIME":
		return fmt.Sprintf("CAST(CASE WHEN %s = '24:00:00' THEN '23:59:59.999999' ELSE %[1]s END AS TIME)", value)
	case to == "DATE", to == "TIMESTAMP":
		// Iceberg has no infinity, and DuckDB wants its mark for BC after the date.
		return fmt.Sprintf(`CAST(CASE WHEN %s = 'infinity' THEN '9999-12-31 23:59:59.999999' WHEN %[1]s = '-infinity' THEN '0001-01-01' `+
			`WHEN ends_with(%[1]s, 'C') THEN regexp_replace(%[1]s, '^(\S+)(.*) BC$', '\1 (BC)\2') ELSE %[1]s END AS %[2]s)`, value, to)
	case to == "TIMESTAMPTZ": // A plain cast would consult the calendar for each value.
		return "make_timestamptz(epoch_us(" + convert(value, "TIMESTAMP") + "))"
	case strings.HasPrefix(to, "DECIMAL"):
		value = "nullif(" + value + ", 'NaN')"
	}
	return "CAST(" + value + " AS " + to + ")"
}
