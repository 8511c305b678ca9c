package mergerule

import (
	"strings"

	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
)

// Dialect has what engines spell differently in the SQL of a merge. All else must be SQL that each of them takes.
type Dialect struct {
	// Name quotes a name, with the same mark at each end, and Text a string.
	Name, Text func(string) string
	Type       func(types.SQL) string
	// Constant spells the value of a constant that is given in DuckDB's SQL.
	Constant func(sql string) string
	// ValueLike converts a text to the type of one of the source's columns, or to NULL if it cannot.
	ValueLike func(text, column string) string
	// Error is the function that fails with a message, Exclude the word in SELECT * EXCLUDE (a), and Materialized
	// the word, if there is one, that has a CTE evaluated once.
	Error, Exclude, Materialized string
}

// DuckDB is the server's own dialect.
var DuckDB = Dialect{
	Name: quote.Name, Text: quote.Text, Error: "error", Exclude: "EXCLUDE", Materialized: "MATERIALIZED",
	Type:     func(t types.SQL) string { return t.Text },
	Constant: func(sql string) string { return sql },
	ValueLike: func(text, column string) string {
		return "try(cast_to_type(" + quote.Text(text) + ", " + quote.Name(column) + "))"
	},
}

// Names quotes a list of names.
func (d Dialect) Names(names []string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = d.Name(name)
	}
	return strings.Join(quoted, ", ")
}

// Cast converts an expression to a type.
func (d Dialect) Cast(expr string, t types.SQL) string {
	return "CAST(" + expr + " AS " + d.Type(t) + ")"
}

// AsText converts an expression to a string.
func (d Dialect) AsText(expr string) string {
	return d.Cast(expr, types.SQL{Kind: types.Varchar, Text: "VARCHAR"})
}

// Value converts the text of an option to a type.
func (d Dialect) Value(text string, t types.SQL) string {
	if t.Kind == types.Blob || t.Kind == types.UUID { // Another engine would take the text's bytes as they are.
		return d.Constant(types.Cast(quote.Text(text), t))
	}
	return d.Cast(d.Text(text), t)
}

// Fail raises an error. The message is SQL.
func (d Dialect) Fail(message string) string { return d.Error + "(" + message + ")" }
