package spark

import (
	"cmp"

	"github.com/flightlake/flightlake/scd"

	"context"
	"strings"

	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/duckdb"
)

// name and text are the only ways for a name or a value to enter Spark's SQL.
func name(parts ...string) string {
	quoted := make([]string, len(parts))
	for i, part := range parts {
		quoted[i] = "`" + strings.ReplaceAll(part, "`", "``") + "`"
	}
	return strings.Join(quoted, ".")
}

// textEscapes include the dollar, or Spark would expand ${…} in a value.
var textEscapes = strings.NewReplacer(`\`, `\\`, `'`, `\'`, "\x00", `\u0000`, "$", `\u0024`)

func text(value string) string { return "'" + textEscapes.Replace(value) + "'" }

// dialect returns Spark's, for a source with some columns. If it is asked for a type or a value that Spark cannot
// have, it sets failure, and the SQL must not run.
func dialect(ctx context.Context, conn *duckdb.Conn, source []types.Column, failure *error) scd.Dialect {
	checked := func(sql string, err error) string {
		*failure = cmp.Or(*failure, err)
		return sql
	}
	return scd.Dialect{
		Text: text, Error: "raise_error", Exclude: "EXCEPT",
		Name:     func(part string) string { return name(part) },
		Type:     func(t types.SQL) string { return checked(typeName(t)) },
		Constant: func(sql string) string { return checked(Literal(ctx, conn, sql, nil)) },
		ValueLike: func(value, column string) string {
			t := source[quote.Match(column, types.Names(source))].Type
			return "TRY_CAST(" + text(value) + " AS " + checked(typeName(t)) + ")"
		},
	}
}
