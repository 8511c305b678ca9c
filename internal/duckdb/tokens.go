package duckdb

// #include "api.h"
import "C"

import (
	"errors"
	"slices"

	"github.com/flightlake/flightlake/internal/base/fault"
)

// ErrUnclosed is the one error of Tokenize that more text could mend.
var ErrUnclosed = errors.New("a quote or comment is not closed")

// TokenKind is a lexical class. A name that is also a keyword counts as a keyword.
type TokenKind int

// The classes, by the library's numbers.
const (
	Keyword    TokenKind = 1
	Identifier TokenKind = 2
	String     TokenKind = 3
	Number     TokenKind = 4
	Operator   TokenKind = 5
	comment    TokenKind = 6
	Semicolon  TokenKind = 7
	endOfInput TokenKind = 8
)

// Token is a piece of SQL text.
type Token struct {
	Kind TokenKind
	// Start is the offset in bytes.
	Start int
	Text  string
}

// End returns the offset just after the token.
func (t Token) End() int { return t.Start + len(t.Text) }

// Tokenize splits SQL as DuckDB's parser will, leaving out comments.
func (conn *Conn) Tokenize(sql string) ([]Token, error) {
	c := newCalls()
	var iterator C.tokens_h
	c.check(C.duckdb_v2_tokenize_sql(conn.handle, c.str(sql), &iterator, c.slot()))
	defer C.duckdb_v2_token_iterator_destroy(&iterator)
	var tokens []Token
	var last Token
	var kind C.int
	var start, length C.uint64_t
	for c.check(C.duckdb_v2_token_iterator_next(iterator, &kind, &start, &length, c.slot())) && TokenKind(kind) != endOfInput {
		last = Token{TokenKind(kind), int(start), sql[start : start+length]}
		if last.Kind != comment {
			tokens = append(tokens, last)
		}
	}
	var unterminated C.bool
	c.check(C.duckdb_v2_token_iterator_ends_unterminated(iterator, &unterminated, c.slot()))
	if lineComment := last.Kind == comment && last.Text[0] == '-'; bool(unterminated) && !lineComment {
		c.fail(fault.Invalid.Errorf("syntax error: %w, near %.40q", ErrUnclosed, last.Text))
	}
	// After a $ that starts no parameter the library loses a character, which may be a bracket.
	for i, token := range tokens {
		if token.Text == "$" && (i+1 == len(tokens) || tokens[i+1].Start != token.End() || !slices.Contains([]TokenKind{Keyword, Identifier, Number}, tokens[i+1].Kind)) {
			c.fail(fault.Invalid.Errorf(`syntax error at or near "$": expected the name or number of a parameter`))
		}
	}
	return tokens, c.done()
}
