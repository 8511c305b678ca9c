package syntax

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/duckdb"
)

// Limits on a text of SQL.
const (
	MaxBytes  = 16 << 20
	maxDepth  = 1000
	maxParams = 1 << 16
)

var queryWords = []string{"SELECT", "FROM", "WITH", "VALUES", "TABLE", "PIVOT", "UNPIVOT", "PIVOT_WIDER", "PIVOT_LONGER", "DESCRIBE", "SUMMARIZE"}

// Parse splits a script into its statements, and parses the shell of each.
func Parse(conn *duckdb.Conn, sql string) ([]Statement, error) { return ParseFor(conn, sql, false) }

// ParseFor is Parse for a session whose engine may be Spark. It follows the script's own SET engine.
func ParseFor(conn *duckdb.Conn, sql string, onSpark bool) ([]Statement, error) {
	switch {
	case len(sql) > MaxBytes:
		return nil, fault.Exhausted.Errorf("the SQL is %d bytes long, and the limit is 16 MiB; send data as an Arrow stream instead", len(sql))
	case !utf8.ValidString(sql) || strings.Contains(sql, "\x00"):
		return nil, fault.Invalid.Errorf("the SQL is not valid UTF-8, or contains a NUL character")
	}
	script, err := newScriptParser(conn, strings.TrimPrefix(sql, "\ufeff"), onSpark)
	if err != nil {
		return nil, err
	}
	var statements []Statement
	for !script.done() {
		p := script.before(";")
		script.accept(";")
		if p.done() {
			continue
		}
		read := (*parser).ownStatement
		if onSpark {
			read = (*parser).sparkStatement
		}
		statement, err := read(p)
		if err != nil {
			return nil, err
		}
		statements = append(statements, statement)
		if OnSparkAfter(statement, onSpark) != onSpark && !script.done() {
			rest, err := ParseFor(conn, script.sql[script.tokens[0].Start:], !onSpark)
			if err != nil {
				return nil, err
			}
			return append(statements, rest...), nil
		}
	}
	return statements, nil
}

func (p *parser) ownStatement() (statement Statement, err error) {
	text, shown := new(*p).text(""), p.shown()
	if p, err = numberParams(p); err != nil {
		return statement, err
	}
	if p, err = rewriteAsOf(p); err != nil {
		return statement, err
	}
	statement = Statement{SQL: text, Params: paramNames(p), Inputs: p.count("input ( )"), Shown: shown, ReadsSystem: p.count("sys .") > 0}
	statement.Selects = p.has(queryWords...)
	statement.Node = p.statement()
	p.expectEnd()
	return statement, p.err
}

func newParser(conn *duckdb.Conn, sql string) (*parser, error) {
	if err := checkStart(conn, sql); err != nil {
		return nil, err
	}
	tokens, err := conn.Tokenize(sql)
	if err != nil {
		return nil, err
	}
	if err := checkDepth(tokens); err != nil {
		return nil, err
	}
	// DuckDB's parser takes Unicode's spaces for plain ones, but its tokenizer takes them for letters.
	var plain []byte
	for _, token := range tokens {
		for i, r := range token.Text {
			if token.Kind == duckdb.String || token.Text[0] == '"' {
				break
			}
			if r == 0xA0 || 0x2000 <= r && r <= 0x200F || r == 0x202F || r == 0x205F || r == 0x2060 || r == 0x3000 || r == 0xFEFF {
				if plain == nil {
					plain = []byte(sql)
				}
				copy(plain[token.Start+i:], "   "[:utf8.RuneLen(r)])
			}
		}
	}
	if plain != nil {
		return newParser(conn, string(plain))
	}
	return &parser{&source{conn: conn, sql: sql}, tokens}, nil
}

// checkBrackets makes sure that no piece of the text can close a bracket of the SQL around it.
func checkBrackets(p *parser) error {
	var open []duckdb.Token
	for _, token := range p.tokens {
		switch nesting(token) {
		case 1:
			open = append(open, token)
		case -1:
			if len(open) == 0 || !slices.Contains([]string{"()", "[]", "{}"}, open[len(open)-1].Text+token.Text) {
				return fault.Invalid.Errorf("syntax error: unmatched %s at %s", token.Text, position(p.sql, token.Start))
			}
			open = open[:len(open)-1]
		}
	}
	if len(open) > 0 {
		return fault.Invalid.Errorf("syntax error: unmatched %s at %s", open[0].Text, position(p.sql, open[0].Start))
	}
	return nil
}

func (p *parser) statement() Node {
	if p.refuse(); p.err != nil {
		return nil
	}
	if node := p.macroStatement(); node != nil {
		return node
	}
	with := p.leadingWith()
	switch {
	case p.accept("INSERT"):
		return p.insert(with)
	case p.accept("APPLY"):
		return p.apply(with)
	case p.accept("UPDATE"):
		return p.update(with)
	case p.accept("DELETE"):
		return p.delete(with)
	case p.accept("MERGE"):
		return p.merge(with)
	case p.accept("TRUNCATE TABLE", "TRUNCATE"):
		return &Merge{Target: Target{Table: p.name()}, Verb: VerbDelete, Clauses: []Clause{{Verb: VerbDelete}}}
	case p.accept("CREATE"):
		return p.create()
	case p.accept("DROP"):
		return p.drop()
	case p.accept("UNDROP"):
		p.expect("TABLE")
		return &Undrop{p.name()}
	case p.accept("ALTER"):
		return p.alter()
	case p.accept("REFRESH"):
		p.expect(materializedView)
		return &Refresh{p.name(), p.accept("FULL")}
	case p.accept("COMMENT ON"):
		return p.comment()
	case p.accept("CALL"):
		return p.call()
	case p.accept("COPY"):
		return p.copy()
	case p.accept("BEGIN", "START TRANSACTION"):
		return p.transaction(Begin)
	case p.accept("COMMIT", "END"):
		return p.transaction(Commit)
	case p.accept("SAVEPOINT"):
		return &Savepoint{Begin, p.identifier()}
	case p.accept("RELEASE SAVEPOINT", "RELEASE"):
		return &Savepoint{Commit, p.identifier()}
	case p.accept("ROLLBACK TO SAVEPOINT", "ROLLBACK TO"):
		return &Savepoint{Rollback, p.identifier()}
	case p.accept("ROLLBACK", "ABORT"):
		return p.transaction(Rollback)
	case p.accept("USE"):
		return &Use{p.name()}
	case p.at("SET VARIABLE"), p.at("RESET VARIABLE"):
		return p.setVariable()
	case p.at("SET"), p.at("RESET"):
		return p.set()
	case p.accept("SHOW"):
		return p.show()
	case p.accept("EXPLAIN SCAN"):
		return &ExplainScan{p.query()}
	case p.accept("EXPLAIN SQL"):
		return &ExplainSQL{p.query()}
	case p.at("EXPLAIN"):
		return p.explain(p.oneOf("EXPLAIN ANALYZE", "EXPLAIN"))
	case p.accept("DESCRIBE", "DESC"):
		if len(p.tokens) > 1 && !is(p.tokens[1], ".") && p.atQuery() || len(p.tokens) > 0 && p.tokens[0].Kind == duckdb.String {
			return &Query{SQL: "DESCRIBE " + p.userSQL("a query")}
		}
		return &DescribeTable{p.name()}
	case p.atQuery():
		return &Query{SQL: p.query()}
	}
	p.unknownStatement()
	return nil
}

func (p *parser) unknownStatement() {
	if first := p.tokens[0]; first.Kind == duckdb.Keyword {
		p.unsupported("%s statements are not supported", strings.ToUpper(first.Text))
	}
	p.expected("a statement" + fault.Suggest(p.tokens[0].Text, append([]string{"INSERT", "UPDATE", "DELETE", "MERGE", "APPLY", "CREATE", "REFRESH", "EXPLAIN"}, queryWords...)))
}

func (p *parser) atQuery() bool { return !p.done() && (p.at("(") || is(p.tokens[0], queryWords...)) }

func (p *parser) atSubquery() bool {
	return p.at("(") && len(p.tokens) > 1 && is(p.tokens[1], queryWords...)
}

// callOf returns the first of some functions that is called outside subqueries, as it is spelled, or "".
func (p *parser) callOf(functions ...string) string {
	for rest := *p; !rest.done(); {
		switch {
		case len(rest.tokens) > 1 && is(rest.tokens[1], "(") && is(rest.tokens[0], functions...):
			return rest.tokens[0].Text
		case rest.atSubquery():
			rest.parenthesized()
		default:
			rest.take(1)
		}
	}
	return ""
}

func (p *parser) query() UserSQL {
	if !p.atQuery() {
		p.expected("a query")
	}
	return p.userSQL("a query")
}
