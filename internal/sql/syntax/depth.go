package syntax

import (
	"strings"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/duckdb"
)

const (
	// maxChainTokens is far more than maxDepth operators or joins take, not counting what they have in brackets.
	maxChainTokens = 50 * maxDepth
	// maxParts bounds what DuckDB takes quadratic time for.
	maxParts = 50_000
)

var errTooDeep = fault.Exhausted.Errorf("the statement nests deeper than the limit of %d", maxDepth)

// checkStart is checkDepth for the start of a long text, whose millions of tokens would take seconds to list.
func checkStart(conn *duckdb.Conn, sql string) error {
	const startBytes = 256 << 10
	if len(sql) < 4*startBytes {
		return nil
	}
	tokens, _ := conn.Tokenize(strings.ToValidUTF8(sql[:startBytes], "")) // It may end within a string.
	return checkDepth(tokens)
}

// checkDepth refuses what plainly nests too deeply. DuckDB judges the rest exactly, but only once it
// has parsed all of it, which can take gigabytes.
func checkDepth(tokens []duckdb.Token) error {
	type level struct{ chain, cases, parts int }
	levels := []level{{}}
	for i, token := range tokens {
		top := &levels[len(levels)-1]
		top.chain++
		if token.Kind == duckdb.Keyword && is(token, "UNION", "EXCEPT", "INTERSECT", "JOIN") ||
			token.Text == "(" && i > 0 && is(tokens[i-1], "AS", "MATERIALIZED") {
			top.parts++
		}
		switch change := nesting(token); {
		case change > 0:
			levels = append(levels, level{})
		case change < 0 && len(levels) > 1:
			levels = levels[:len(levels)-1]
		case token.Kind == duckdb.Semicolon:
			*top = level{}
		case token.Text == ",":
			top.chain, top.cases = 0, 0
		case token.Kind != duckdb.Keyword || i > 0 && is(tokens[i-1], ".", "AS"):
		case is(token, "CASE"):
			top.cases++
		case is(token, "END"):
			top.cases--
		case is(token, "AND", "OR", "WHEN", "UNION"): // Their operands lie side by side.
			top.chain = 0
		}
		if len(levels) > maxDepth+1 || top.cases > maxDepth || top.chain > maxChainTokens {
			return errTooDeep
		} else if top.parts > maxParts {
			return fault.Exhausted.Errorf("a query can have at most %d set operations, joins and CTEs in a row", maxParts)
		}
	}
	return nil
}
