package joins

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/flightlake/flightlake/internal/base/fault"
)

// scanner reads an expression on demand, since only the parser knows whether a parenthesis opens SQL.
// Between calls, it stands past any spaces and comments.
type scanner struct {
	source
	at int
	// err is the first error. With it the scanner goes to the end of the text, which ends every loop.
	err error
}

const letter = `A-Za-z_\x{80}-\x{10FFFF}`

var (
	word      = regexp.MustCompile(`^[` + letter + `][` + letter + `0-9$]*`)
	dollarTag = regexp.MustCompile(`^\$(?:[` + letter + `][` + letter + `0-9]*)?\$`)
	// symbols has the longer ones first.
	symbols = []string{"%%", "%>", "->", "%", "+", "-", "^", "*", "&", "/", "~", "|", "(", ")", ",", "."}
)

func (s *scanner) rest() string { return string(s.source[s.at:]) }

func (s *scanner) stop(kind fault.Kind, at int, format string, args ...any) {
	if s.err == nil {
		s.err = s.fail(kind, at, format, args...)
	}
	s.at = len(s.source)
}

func (s *scanner) expected(what string) {
	found := "nothing more"
	if rest := s.rest(); rest != "" {
		found = fmt.Sprintf("%.40q", rest[:max(len(word.FindString(rest)), len(s.symbol()), 1)])
	}
	s.stop(fault.Invalid, s.at, "expected %s, found %s", what, found)
}

// advance passes n bytes, and then spaces and comments.
func (s *scanner) advance(n int) {
	s.at = min(s.at+n, len(s.source))
	for more := true; more; more = s.comment() {
		s.at = len(s.source) - len(strings.TrimLeft(s.rest(), " \t\r\n\f\v"))
	}
}

// comment passes a comment, if one comes next.
func (s *scanner) comment() bool {
	rest := s.rest()
	if strings.HasPrefix(rest, "--") {
		if end := strings.IndexAny(rest, "\r\n"); end >= 0 {
			rest = rest[:end]
		}
		s.at += len(rest)
		return true
	}
	if !strings.HasPrefix(rest, "/*") {
		return false
	}
	for i, depth := 0, 0; i+1 < len(rest); i++ {
		switch rest[i : i+2] {
		case "/*":
			depth, i = depth+1, i+1
		case "*/":
			if depth, i = depth-1, i+1; depth == 0 {
				s.at += i + 1
				return true
			}
		}
	}
	s.stop(fault.Invalid, s.at, "this comment is not closed")
	return false
}

// symbol returns the operator or punctuation that comes next, or "".
func (s *scanner) symbol() string {
	for _, symbol := range symbols {
		if strings.HasPrefix(s.rest(), symbol) {
			return symbol
		}
	}
	return ""
}

func (s *scanner) accept(symbol string) bool {
	if s.symbol() != symbol {
		return false
	}
	s.advance(len(symbol))
	return true
}

// quoted passes a string or a quoted name, and returns what is between its quotes.
func (s *scanner) quoted(backslashes bool) string {
	rest := s.rest()
	mark := rest[:1]
	for i := 1; i < len(rest); i++ {
		switch {
		case backslashes && rest[i] == '\\', strings.HasPrefix(rest[i:], mark+mark):
			i++
		case rest[i] == mark[0]:
			s.at += i + 1
			return strings.ReplaceAll(rest[1:i], mark+mark, mark)
		}
	}
	s.stop(fault.Invalid, s.at, "this quote is not closed")
	return ""
}

// name reads a word, or a name in either kind of quotes.
func (s *scanner) name(what string) string {
	at, name := s.at, word.FindString(s.rest())
	switch {
	case name != "":
		s.at += len(name)
	case strings.HasPrefix(s.rest(), `"`), strings.HasPrefix(s.rest(), "'"):
		name = s.quoted(false)
	}
	if name == "" {
		s.at = at
		s.expected(what)
	}
	if len(name) > maxNameBytes {
		s.stop(fault.Exhausted, at, "a name can have at most %d bytes", maxNameBytes)
	}
	s.advance(0)
	return name
}

// sql reads SQL in parentheses, and returns it with them. It follows DuckDB's rules for strings, names
// and comments, so that DuckDB finds the same closing parenthesis.
func (s *scanner) sql() string {
	start := s.at
	if !s.accept("(") {
		s.expected("a SQL predicate in parentheses")
	} else if s.symbol() == ")" {
		s.expected("SQL")
	}
	for depth := 1; s.rest() != ""; s.advance(0) {
		rest := s.rest()
		switch rest[0] {
		case '(':
			depth++
			s.at++
		case ')':
			s.at++
			if depth--; depth == 0 {
				text := string(s.source[start:s.at])
				s.advance(0)
				return text
			}
		case '\'', '"':
			s.quoted(false)
		case ';':
			s.expected(`")"`)
		case '$', '?':
			s.dollarString()
		default:
			name := word.FindString(rest)
			s.at += max(len(name), 1)
			if strings.EqualFold(name, "e") && strings.HasPrefix(s.rest(), "'") {
				s.quoted(true)
			}
		}
	}
	s.stop(fault.Invalid, start, "this parenthesis is not closed")
	return ""
}

// dollarString passes $tag$…$tag$. What else starts like that, or with ?, is a parameter.
func (s *scanner) dollarString() {
	tag := dollarTag.FindString(s.rest())
	if tag == "" {
		s.stop(fault.Invalid, s.at, "the expression cannot hold a parameter; put that in a WHERE outside joins()")
	} else if length := strings.Index(s.rest()[len(tag):], tag); length < 0 {
		s.stop(fault.Invalid, s.at, "this quote is not closed")
	} else {
		s.at += length + 2*len(tag)
	}
}
