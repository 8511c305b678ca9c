package duckdb

import (
	"regexp"
	"strings"
)

const arrowLambda = "a lambda with an arrow is not supported"

// advice replaces what DuckDB's messages tell users to do, where that is a statement which flightlake refuses.
// Each pattern reaches to the end of the advice. The last takes any other line that names a setting.
var advice = []struct {
	pattern *regexp.Regexp
	remedy  string
}{
	{regexp.MustCompile(`(?s)Deprecated lambda arrow \(->\) detected\..*`), arrowLambda + "; write lambda x: x + 1, or lambda x, i: x + i"},
	{regexp.MustCompile(`(?s)\s*Use "SET scalar_subquery_error_on_multiple_rows.*`), " Add LIMIT 1, or use an aggregate such as any_value."},
	{regexp.MustCompile(`(?s)\s*\* SET order_by_non_integer_literal.*`), " Leave it out, or put a column's name in double quotes."},
	{regexp.MustCompile(`, or SET error_on_division_by_zero.*`), "."},
	{regexp.MustCompile(`(?s)\s*Use SET table_function_identifier_conversion.*`), " Put the text in single quotes."},
	{regexp.MustCompile(`(?s)\s*(?:Please try installing and loading the \w+ extension|Consider explicitly "INSTALL|You can try "INSTALL|: run .INSTALL).*`),
		" The server loads extensions at its start, from its setting extensions. SQL can then call their scalar and aggregate functions."},
	{regexp.MustCompile(`\s*(?:Use "?|\* |The file can be read without its page index: |DuckDB may still be able [^\n]*')SET [a-z]+_\w+ ?=[^\n]*`), ""},
}

// withOwnAdvice applies advice to a message.
func withOwnAdvice(text string) string {
	for _, a := range advice {
		text = a.pattern.ReplaceAllLiteralString(text, a.remedy)
	}
	return text
}

// needsExtension reports whether a message is about something that only an extension has.
func needsExtension(text string) bool {
	return strings.HasPrefix(text, "Catalog Error") && strings.Contains(text, "is not in the catalog, but it exists in the")
}
