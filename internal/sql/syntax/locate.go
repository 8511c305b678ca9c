package syntax

import (
	"context"
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/flightlake/flightlake/internal/duckdb"
)

// Span is a range of bytes in a text.
type Span struct{ Start, End int }

// Split returns where a script's statements lie, without their semicolons and the comments around them.
func Split(conn *duckdb.Conn, script string, onSpark bool) ([]Span, error) {
	if onSpark {
		script = maskSpark(script)
	}
	tokens, err := conn.Tokenize(script)
	var spans []Span
	for len(tokens) > 0 {
		n := slices.IndexFunc(tokens, func(t duckdb.Token) bool { return t.Kind == duckdb.Semicolon })
		if n < 0 {
			n = len(tokens)
		}
		if n > 0 {
			spans = append(spans, Span{tokens[0].Start, tokens[n-1].End()})
		}
		tokens = tokens[min(n+1, len(tokens)):]
	}
	return spans, err
}

var (
	statedPlace = regexp.MustCompile(` at (line \d+, column \d+)$`)
	nearToken   = regexp.MustCompile(`^syntax error(?: at or|: a quote or comment is not closed,) near "(.*?)"(?::|$)`)
	// namedThing finds what a message says is wrong, which its first line names before anything that it suggests.
	namedThing = regexp.MustCompile(`"([^"]+)"|'(\w+)\(|('[^']+')|with name (\S+) does not|(?:^no|: no|unknown) (?:table|view|schema|setting|procedure|option) ([^\s;]+)`)
)

// Locate finds the place in a statement that an error's message is about. It returns the message too, less any
// position of its own. The server cannot say where, since DuckDB runs a text that differs from the user's.
func Locate(ctx context.Context, conn *duckdb.Conn, sql, message string) (_ Span, _ string, found bool) {
	tokens, _ := conn.Tokenize(sql) // An open quote still ends the list.
	first, _, _ := strings.Cut(message, "\n")
	var matches []duckdb.Token
	where := func(keep func(duckdb.Token) bool) {
		matches = slices.DeleteFunc(slices.Clone(tokens), func(t duckdb.Token) bool { return !keep(t) })
	}
	if stated := statedPlace.FindStringSubmatch(message); stated != nil {
		where(func(t duckdb.Token) bool { return nesting(t) != 0 })
		if i := slices.IndexFunc(matches[:min(len(matches), 10_000)], func(t duckdb.Token) bool { return position(sql, t.Start) == stated[1] }); i >= 0 {
			return Span{matches[i].Start, matches[i].End()}, strings.TrimSuffix(message, stated[0]), true
		}
		return Span{}, message, false
	}
	switch near, named := nearToken.FindStringSubmatch(first), namedThing.FindStringSubmatch(first); {
	case strings.HasSuffix(first, "found nothing more"), strings.Contains(first, "is not closed"), strings.HasSuffix(first, "at end of input"):
		matches = tokens[max(len(tokens)-1, 0):]
	case near != nil:
		where(func(t duckdb.Token) bool { return t.Text == near[1] || strconv.Quote(t.Text) == `"`+near[1]+`"` })
		if len(matches) > 1 {
			start := parserPosition(ctx, conn, sql, tokens, first)
			where(func(t duckdb.Token) bool { return t.Start == start })
		}
	case named != nil:
		name := strings.Join(named[1:], "")
		last := name[strings.LastIndex(name, ".")+1:]
		where(func(t duckdb.Token) bool {
			return t.Text == name || isWord(t) && (strings.EqualFold(unquote(t), name) || strings.EqualFold(unquote(t), last))
		})
	}
	if len(matches) == 0 {
		return Span{}, message, false
	}
	return Span{matches[0].Start, matches[0].End()}, message, true
}

// parserPosition has DuckDB parse the statement, and then each query in it, until that fails with the message.
func parserPosition(ctx context.Context, conn *duckdb.Conn, sql string, tokens []duckdb.Token, message string) int {
	const maxTries = 8
	for i, tries := 0, 0; i < len(tokens) && tries < maxTries; i++ {
		if i > 0 && !is(tokens[i], queryWords...) {
			continue
		}
		tries++
		text, err := conn.Text(sql[tokens[i].Start:])
		if err != nil {
			break
		}
		rows, err := conn.Varchars(ctx, "SELECT json_serialize_sql($1)::VARCHAR", duckdb.Params{"1": text})
		var failure struct {
			Message  string `json:"error_message"`
			Position int    `json:"position,string"`
		}
		if err == nil && json.Unmarshal([]byte(rows[0][0].String), &failure) == nil && failure.Message == message {
			return tokens[i].Start + failure.Position
		}
	}
	return -1
}
