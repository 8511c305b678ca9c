package external

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
)

// settleJSON has types guessed from all rows of all files.
// Past its sample DuckDB rounds fractions and drops keys, and no check of the values could notice a key.
func (f *Files) settleJSON(ctx context.Context, call textCall) (textCall, error) {
	if call.has("columns") {
		return call, nil
	}
	call = call.withDefault("sample_size", "-1").withDefault("maximum_sample_files", "-1")
	columns, err := f.columnsOf(ctx, call)
	if err != nil {
		return call, err
	}
	return call.withColumns(columns), f.checkJSONValues(ctx, call, columns)
}

// madeUpName matches the names that DuckDB gives to a key that differs from another only in case, and to a row that is no object.
var madeUpName = regexp.MustCompile(`_\d+\b|^json `)

// withColumns states the guessed columns, so that DuckDB does not sample the files again each time that it binds the query.
// It leaves a call alone if the columns may not be the files' keys, or if another option bears on them.
func (c textCall) withColumns(columns []types.Column) textCall {
	plain := c.only("sample_size", "maximum_sample_files", "format", "compression", "maximum_object_size", "hive_partitioning")
	var stated []string
	for _, column := range columns {
		if madeUpName.MatchString(column.Name+" "+column.Type.Text) || len(plain.options) < len(c.options) {
			return c
		}
		stated = append(stated, quote.Text(column.Name)+": "+quote.Text(column.Type.Text))
	}
	return c.with("columns", "{"+strings.Join(stated, ", ")+"}")
}

// lossyType matches, in a type's text, the guesses that may not hold all the values which led to them.
var lossyType = regexp.MustCompile(`\b(DOUBLE|DATE|TIMESTAMP|TIMESTAMP WITH TIME ZONE)([,)\[]|$)`)

// checkJSONValues reads the values of those types as text, and refuses one that would change.
func (f *Files) checkJSONValues(ctx context.Context, call textCall, columns []types.Column) error {
	var asText, checks []string
	for _, column := range columns {
		if check := call.changedValue(quote.Name(column.Name), column.Type); check != "" {
			asText = append(asText, quote.Text(column.Name)+": "+quote.Text(lossyType.ReplaceAllString(column.Type.Text, "VARCHAR$2")))
			checks = append(checks, fmt.Sprintf(`'"' || %s || %s`, check, quote.Text(`" in column `+column.Name)))
		}
	}
	if checks == nil {
		return nil
	}
	call = call.only("format", "records", "compression", "maximum_object_size", "ignore_errors").with("columns", "{"+strings.Join(asText, ", ")+"}")
	rows, err := f.Conn.Strings(ctx, "FROM (SELECT coalesce("+strings.Join(checks, ", ")+") AS found FROM "+call.sql()+") WHERE found IS NOT NULL LIMIT 1", nil)
	if err == nil && len(rows) > 0 {
		err = fault.Invalid.Errorf("read_json: %s could change in the type that was guessed; state the types with columns = {…}, or the form of dates with dateformat", rows[0][0].String)
	}
	return err
}

// changedValue returns an expression for a text within a value that its guessed type could change, or "" if there can be none.
func (c textCall) changedValue(value string, t types.SQL) string {
	switch t.Kind {
	case types.Double:
		return "CASE WHEN NOT (" + fitsGuess(t, value, "TRY_CAST("+value+" AS DOUBLE)") + ") THEN " + value + " END"
	case types.Date, types.Timestamp, types.TimestampTZ: // DuckDB takes 01-02-03 for a date, in an order of its own choice.
		if !c.has("dateformat", "date_format", "timestampformat", "timestamp_format") {
			return "CASE WHEN " + value + " NOT LIKE '____-%' OR " + value + " LIKE '__-%' OR " + pastMicroseconds(value) + " THEN " + value + " END"
		}
	case types.Struct:
		var checks []string
		for _, field := range t.Fields {
			checks = append(checks, c.changedValue("struct_extract("+value+", "+quote.Text(field.Name)+")", field.Type))
		}
		if checks = slices.DeleteFunc(checks, func(check string) bool { return check == "" }); len(checks) > 0 {
			return "coalesce(" + strings.Join(checks, ", ") + ")"
		}
	case types.List, types.Map:
		if t.Kind == types.Map {
			value = "map_values(" + value + ")"
		}
		if check := c.changedValue("item", t.Fields[len(t.Fields)-1].Type); check != "" {
			return "list_min(list_transform(" + value + ", lambda item: " + check + "))"
		}
	}
	return ""
}
