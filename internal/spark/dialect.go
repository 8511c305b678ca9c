package spark

import (
	"fmt"
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/duckdb"
	"github.com/flightlake/flightlake/internal/fault"
	"github.com/flightlake/flightlake/internal/quote"
	"github.com/flightlake/flightlake/internal/types"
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
		if parts[i] = inner; t.Kind == types.Struct {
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

// Literal spells a parameter's value, given as DuckDB's text of it, or in hexadecimal for a BLOB.
func Literal(t types.SQL, value string) (string, error) {
	target, err := typeName(t)
	switch {
	case t.Fields != nil:
		return "", fault.Unsupported.Errorf("on Spark, a parameter cannot be a %s", t.Text)
	case t.Kind == types.Blob:
		return "X" + text(value), nil
	case t.Kind == types.Varchar:
		return text(value), nil
	}
	return "CAST(" + text(value) + " AS " + target + ")", err
}

// dialect respells the SQL of package scd, which is the one definition of a merge, token by token.
type dialect struct {
	conn *duckdb.Conn
	// verbatim has Spark's own SQL, by the quoted name that stands for it.
	verbatim map[string]string
	// columns are the source's.
	columns []types.Column
}

var words = map[string]string{"error": "raise_error", "EXCLUDE": "EXCEPT", "MATERIALIZED": ""}

func unquoted(token duckdb.Token) string {
	mark := token.Text[:1]
	return strings.ReplaceAll(token.Text[1:len(token.Text)-1], mark+mark, mark)
}

func (d dialect) translate(sql string) (string, error) {
	tokens, err := d.conn.Tokenize(sql)
	if err != nil {
		return "", err
	}
	var out []string
	// open has the word before each bracket that is yet to close, and whether a SELECT has begun in it.
	type bracket struct {
		word    string
		selects bool
	}
	open := []bracket{{}}
	for i := 0; i < len(tokens); i++ {
		token, inner := tokens[i].Text, &open[len(open)-1]
		switch word, respelled := words[token]; {
		case d.verbatim[token] != "":
			token = d.verbatim[token]
		case token[0] == '"':
			token = name(unquoted(tokens[i]))
		case token[0] == '\'':
			token = text(unquoted(tokens[i]))
		case respelled:
			token = word
		case token == "(":
			open = append(open, bracket{word: tokens[max(i-1, 0)].Text})
		case token == ")":
			open = open[:len(open)-1]
		case token == "SELECT" || token == "UNION":
			inner.selects = token == "SELECT"
		case token == "FROM" && !inner.selects && (i == 0 || tokens[i-1].Text != "DISTINCT"):
			token, inner.selects = "SELECT * FROM", true
		case token == "try": // try(cast_to_type('value', "column"))
			column := d.columns[quote.Match(unquoted(tokens[i+6]), types.Names(d.columns))]
			token, err = typeName(column.Type)
			token, i = "TRY_CAST("+text(unquoted(tokens[i+4]))+" AS "+token+")", i+8
		case token == "AS" && strings.HasSuffix(inner.word, "CAST"):
			end := closing(tokens, i)
			token, err = d.castType(sql[tokens[i+1].Start:tokens[end].Start])
			token, i = "AS "+token, end-1
		}
		if out = append(out, token); err != nil {
			return "", err
		}
	}
	return strings.Join(out, " "), nil
}

// closing finds the parenthesis that ends the one in which a token stands.
func closing(tokens []duckdb.Token, from int) int {
	depth := 0
	return from + slices.IndexFunc(tokens[from:], func(t duckdb.Token) bool {
		depth += map[string]int{"(": 1, ")": -1}[t.Text]
		return depth < 0
	})
}

func (d dialect) castType(written string) (string, error) {
	t, err := d.conn.ParseType(written)
	if err != nil {
		return "", err
	}
	return typeName(t)
}
