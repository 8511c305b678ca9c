package syntax

import (
	"fmt"
	"strings"
)

// UserSQL is SQL that a user wrote, or that holds any, and that has not passed the gate. A duckdb.Conn runs only
// strings, so the compiler keeps it from DuckDB: the way there is bind.Binder.Bind, which returns the gated text.
//
// Convert it to a string only for a parser, or for somewhere other than DuckDB.
type UserSQL string

// Sprintf is fmt.Sprintf for SQL that has yet to pass the gate.
func Sprintf(format string, args ...any) UserSQL { return UserSQL(fmt.Sprintf(format, args...)) }

// Join is strings.Join for SQL that has yet to pass the gate.
func Join(parts []UserSQL, separator string) UserSQL {
	texts := make([]string, len(parts))
	for i, part := range parts {
		texts[i] = string(part)
	}
	return UserSQL(strings.Join(texts, separator))
}

// userSQL is text, for a part of a statement.
func (p *parser) userSQL(what string) UserSQL { return UserSQL(p.text(what)) }
