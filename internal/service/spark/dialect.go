package spark

import (
	"context"
	"slices"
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

func (d dialect) translate(ctx context.Context, sql string) (string, error) {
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
		case token == "CAST" && tokens[i+2].Text[0] == '\'' && slices.Contains([]string{"BLOB", "UUID"}, tokens[i+4].Text): // Spark would take the text as it is.
			token, err = Literal(ctx, d.conn, sql[tokens[i].Start:tokens[i+5].Start+1], nil)
			i += 5
		case token == "AS" && strings.HasSuffix(inner.word, "CAST"):
			end := closing(tokens, i)
			token, err = d.castType(sql[tokens[i+1].Start:tokens[end].Start])
			token, i = "AS "+token, end-1
		}
		out = append(out, token)
		if err != nil {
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
