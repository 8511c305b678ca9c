package external

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/sql/syntax"
)

// textCall is a call of a function that reads CSV or JSON. It has passed the gate. The values of its options are SQL.
type textCall struct {
	name    string
	paths   []string
	options []syntax.Option
}

// guessesTypes reports whether a table function reads text files, and guesses what is in them.
func guessesTypes(function string) bool {
	return slices.Contains([]string{"read_csv", "read_json", "read_ndjson"}, strings.TrimSuffix(function, "_auto"))
}

var withOrdinality = regexp.MustCompile(`^(?i)\s*with\s+ordinality\b`)

// GuardText replaces each call that reads CSV or JSON by one in which no guess of DuckDB's changes a value or skips a row.
func (r *Rewriter) GuardText(ctx context.Context, sql string, tree *syntax.Tree) (edits []syntax.Edit, _ error) {
	for _, call := range tree.Calls {
		if !guessesTypes(call.Name) {
			continue
		}
		if len(call.Arguments) == 0 {
			return nil, call.ErrUnreadable()
		}
		settled, checked, err := r.settle(ctx, textCall{call.Name, call.Paths, call.Arguments[1:]})
		if err != nil {
			return nil, err
		}
		text := settled.sql()
		switch {
		case checked == "":
		case tree.Mentions.Names["filename"] && !settled.has("filename"), withOrdinality.MatchString(sql[call.End:]):
			// Only a call has the hidden column filename, or can be numbered. So it stays, and its values are checked beforehand.
			if _, err := r.Conn.Strings(ctx, "SELECT count(COLUMNS(*)) FROM ("+checked+")", nil); err != nil {
				return nil, err
			}
		default:
			relation := r.Conn.NewRelation(call.Name)
			relation.Define(checked)
			text = relation.Name()
		}
		edits = append(edits, syntax.Edit{Start: call.Start, End: call.End, Text: text})
	}
	return edits, nil
}

// settle returns a call with safe options. If that could still change values, it also returns a query that gives its rows or fails.
func (f *Files) settle(ctx context.Context, call textCall) (settled textCall, checked string, err error) {
	if strings.HasPrefix(call.name, "read_csv") {
		return f.settleCSV(ctx, call)
	}
	settled, err = f.settleJSON(ctx, call)
	return settled, "", err
}

func (c textCall) sql() string {
	paths := make([]string, len(c.paths))
	for i, path := range c.paths {
		paths[i] = quote.Text(path)
	}
	return syntax.ReaderCall(c.name, paths, c.options)
}

// globEscaper keeps a file's name from being taken for a pattern.
var globEscaper = strings.NewReplacer("*", "[*]", "?", "[?]", "[", "[[]")

// on returns the same call for other files.
func (c textCall) on(files ...string) textCall {
	c.paths = nil
	for _, file := range files {
		c.paths = append(c.paths, globEscaper.Replace(file))
	}
	return c
}

// value returns that of an option, or "".
func (c textCall) value(name string) string {
	if i := slices.IndexFunc(c.options, func(o syntax.Option) bool { return o.Name == name }); i >= 0 {
		return c.options[i].Value
	}
	return ""
}

func (c textCall) has(names ...string) bool { return len(c.only(names...).options) > 0 }

func (c textCall) only(names ...string) textCall {
	c.options = slices.DeleteFunc(slices.Clone(c.options), func(o syntax.Option) bool { return !slices.Contains(names, o.Name) })
	return c
}

func (c textCall) with(name, value string) textCall {
	c.options = slices.DeleteFunc(slices.Clone(c.options), func(o syntax.Option) bool { return o.Name == name })
	c.options = append(c.options, syntax.Option{Name: name, Value: value})
	return c
}

func (c textCall) withDefault(name, value string) textCall {
	if c.has(name) {
		return c
	}
	return c.with(name, value)
}

// isOff reports whether a call sets an option to false.
func (f *Files) isOff(ctx context.Context, call textCall, option string) (bool, error) {
	if !call.has(option) {
		return false, nil
	}
	rows, err := f.Conn.Strings(ctx, "SELECT 1 WHERE NOT ("+call.value(option)+")::BOOLEAN", nil)
	return len(rows) > 0, err
}

func (f *Files) columnsOf(ctx context.Context, call textCall) (columns []types.Column, _ error) {
	rows, err := f.Conn.Strings(ctx, "DESCRIBE FROM "+call.sql(), nil)
	for _, row := range rows {
		t, err := f.Conn.ParseType(row[1].String)
		if err != nil {
			return nil, err
		}
		columns = append(columns, types.Column{Name: row[0].String, Type: t})
	}
	return columns, err
}

// keepsDigits returns the condition that a DOUBLE gives back the digits of the text that it was cast from.
func keepsDigits(text, double string) string {
	digits := func(number string) string {
		return `trim(regexp_replace(` + number + `, '[eE].*|\D', '', 'g'), '0')`
	}
	written := digits(text)
	return fmt.Sprintf(`CASE WHEN %[1]s::VARCHAR = %[2]s THEN true ELSE %[3]s IN (%[4]s, %[5]s) END`,
		double, text, written, digits(double+"::VARCHAR"), digits("printf('%.' || least(greatest(strlen("+written+"), 1) - 1, 99) || 'e', "+double+")"))
}
