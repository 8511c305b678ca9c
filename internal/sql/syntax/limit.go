package syntax

import "github.com/flightlake/flightlake/internal/duckdb"

// CutLimit splits a query that ends in a LIMIT or an OFFSET, each a number or a parameter. Any other is returned whole.
func CutLimit(conn *duckdb.Conn, sql string) (body, limit, offset string, err error) {
	p, err := newParser(conn, sql)
	if err != nil {
		return "", "", "", err
	}
	p.before("LIMIT", "OFFSET")
	if p.done() {
		return sql, "", "", nil
	}
	body = sql[:p.tokens[0].Start]
	values := map[string]string{"LIMIT": "NULL", "OFFSET": "0"}
	for !p.done() {
		switch word := p.oneOf("LIMIT", "OFFSET"); {
		case word != "" && !p.done() && p.tokens[0].Kind == duckdb.Number:
			values[word] = p.take(1).text("a number")
		case word != "" && !p.done() && paramAt(p.tokens, 0) != "":
			values[word] = p.take(2).text("a parameter")
		default:
			return sql, "", "", nil
		}
	}
	return body, values["LIMIT"], values["OFFSET"], p.err
}
