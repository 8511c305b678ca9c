package bind

import (
	"context"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/sql/gate"
	"github.com/flightlake/flightlake/internal/sql/syntax"
)

const getVariable = "getvariable"

// defineVariables gives the connection those of the session, if a query reads any. DuckDB puts each value in the place of
// its call, so it prunes as a constant does, and no text or cached tree has it.
func (b *binding) defineVariables(ctx context.Context, tree *syntax.Tree) error {
	switch {
	case !slices.Contains(tree.Functions, getVariable):
		return nil
	case b.Intercept != nil:
		return fault.Invalid.Errorf("it cannot call getvariable, since no session's variables reach a refresh; keep the value in a macro or a table")
	case b.hasVariables:
		return nil
	}
	for name, value := range b.Variables {
		if err := b.Conn.SetVariable(ctx, name, value); err != nil {
			return err
		}
	}
	b.hasVariables = true
	return nil
}

// defineSearchPath makes current_schemas and current_setting tell of the session's path, and not of DuckDB's own.
// A macro has one type, so current_setting then gives every setting as text.
func (b *binding) defineSearchPath(ctx context.Context) error {
	path := slices.Concat([]string{b.Schema}, b.Visible(b.SearchPath))
	texts, names := make([]string, len(path)), slices.Clone(path)
	for i, schema := range path {
		if texts[i] = quote.Text(schema); !bareName.MatchString(schema) {
			names[i] = quote.Name(schema)
		}
	}
	for _, macro := range []string{
		"current_schemas(implicit) AS [" + strings.Join(texts, ", ") + "]",
		"current_setting(name) AS CASE lower(name) WHEN 'schema' THEN " + texts[0] +
			" WHEN 'search_path' THEN " + quote.Text(strings.Join(names, ",")) + " ELSE CAST(system.main.current_setting(name) AS VARCHAR) END",
	} {
		if _, err := b.Conn.Exec(ctx, "CREATE OR REPLACE TEMP MACRO "+macro, nil); err != nil {
			return err
		}
	}
	return nil
}

var bareName = regexp.MustCompile(`^[a-z_][a-z0-9_]*$`)

// filesInVariable returns a call such as read_csv(getvariable('files')), if the query has one.
func filesInVariable(tree *syntax.Tree) (call syntax.Call, found bool) {
	i := slices.IndexFunc(tree.Calls, func(call syntax.Call) bool {
		return gate.ReadsFiles(call.Name) && call.Paths == nil && len(call.Arguments) > 0 && call.Arguments[0].Name == "" &&
			strings.HasPrefix(strings.ToLower(call.Arguments[0].Value), getVariable+"(")
	})
	if i < 0 {
		return call, false
	}
	return tree.Calls[i], true
}

// listFiles writes out the files of such a call, as the gate needs them.
func (b *binding) listFiles(ctx context.Context, sql string, call syntax.Call) (string, error) {
	values, err := b.values(ctx, syntax.Sprintf("CAST(to_json((%s)) AS VARCHAR)", call.Arguments[0].Value))
	if err != nil {
		return "", err
	}
	text := values[0].String
	if !strings.HasPrefix(text, "[") {
		text = "[" + text + "]"
	}
	var paths []string
	if json.Unmarshal([]byte(text), &paths) != nil || len(paths) == 0 || slices.Contains(paths, "") {
		return "", fault.Invalid.Errorf("%s needs its files as a string or a list of strings, which %s is not", call.Name, call.Arguments[0].Value)
	}
	for i, path := range paths {
		paths[i] = quote.Text(path)
	}
	return syntax.Splice(sql, []syntax.Edit{{Start: call.Start, End: call.End, Text: syntax.ReaderCall(call.Name, paths, call.Options())}}), nil
}
