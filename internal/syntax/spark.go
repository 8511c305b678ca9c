package syntax

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/flightlake/flightlake/internal/duckdb"
	"github.com/flightlake/flightlake/internal/fault"
)

// Spark is a statement in Spark's SQL, which passes through unparsed.
type Spark struct {
	SQL string
	// Reads says that it changes nothing.
	Reads bool
	// Marks are the offsets of its parameters, each a question mark.
	Marks []int
}

// OnSparkAfter reports whether the engine is Spark once a statement has run.
func OnSparkAfter(statement Statement, before bool) bool {
	if set, ok := statement.Node.(*Set); ok && strings.EqualFold(set.Name, "engine") {
		return strings.EqualFold(set.Value, "spark")
	}
	return before
}

// sparkLexeme matches a comment, a raw string, a string, a quoted name, a word, or a dollar.
var sparkLexeme = regexp.MustCompile(`(?s)--[^\n]*|/\*.*?\*/|[rR]'[^']*'|[rR]"[^"]*"|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|` + "`[^`]*`" + `|\w+|\$`)

// maskSpark returns a text of the same length, in which DuckDB's tokenizer finds the tokens that Spark would in the original.
func maskSpark(sql string) string {
	return sparkLexeme.ReplaceAllStringFunc(sql, func(lexeme string) string {
		switch last := lexeme[len(lexeme)-1]; {
		case lexeme == "$":
			return "_"
		case lexeme[0] == '`':
			return `"` + strings.ReplaceAll(lexeme[1:len(lexeme)-1], `"`, "_") + `"`
		case lexeme[0] != '-' && (last == '\'' || last == '"'):
			return "'" + strings.NewReplacer("'", "_", `\`, "_").Replace(lexeme[1:len(lexeme)-1]) + "'"
		}
		return lexeme
	})
}

func newScriptParser(conn *duckdb.Conn, sql string, onSpark bool) (*parser, error) {
	if !onSpark {
		return newFragmentParser(conn, sql)
	}
	tokens, err := conn.Tokenize(maskSpark(sql))
	p := &parser{&source{conn: conn, sql: sql}, tokens}
	if err == nil {
		err = checkBrackets(p)
	}
	return p, err
}

// sessionSettings are those that SET changes here, and not in Spark.
var sessionSettings = []string{"engine", "schema", "timezone", "time", "file_pruning", "track_progress", "isolation_level", "on_empty_source", "skip_data_sorting"}

// staysHere reports whether a statement is about the session or the server, or calls a procedure of ours.
func (p *parser) staysHere() bool {
	rest := *p
	switch {
	case rest.accept("SET SESSION", "SET", "RESET"):
		return !rest.done() && is(rest.tokens[0], sessionSettings...)
	case rest.accept("CALL"):
		return len(rest.tokens) > 1 && (is(rest.tokens[1], "(") || is(rest.tokens[0], "sync", "sys"))
	}
	return is(p.tokens[0], "USE", "BEGIN", "START", "COMMIT", "ROLLBACK", "SAVEPOINT", "RELEASE") ||
		p.atQuery() && p.count("FROM sys .")+p.count("FROM sync .")+p.count("FROM information_schema .") > 0
}

// sparkStatement reads one of a script whose tokens are masked.
func (p *parser) sparkStatement() (statement Statement, err error) {
	text := new(*p).text("")
	if p.staysHere() {
		if p.at("USE") {
			text = maskSpark(text)
		}
		if p, err = newParser(p.conn, text); err == nil {
			statement, err = p.ownStatement()
		}
		statement.OnSpark = true
		return statement, err
	}
	statement = Statement{SQL: text, Shown: p.shown(), OnSpark: true}
	passed := &Spark{SQL: text}
	for _, token := range p.tokens {
		if token.Text == "?" {
			passed.Marks = append(passed.Marks, token.Start-p.tokens[0].Start)
			statement.Params = append(statement.Params, strconv.Itoa(len(passed.Marks)))
		}
	}
	if len(passed.Marks) > maxParams {
		return statement, fault.Exhausted.Errorf("a statement can have at most %d parameters", maxParams)
	}
	if rest := *p; rest.leadingWith().CTEs != nil && rest.at("APPLY") || p.at("APPLY") && passed.Marks != nil {
		return statement, fault.Unsupported.Errorf("on Spark, APPLY takes no parameters, and a WITH clause only within its query")
	}
	if statement.Inputs = p.count("input ( )"); p.accept("APPLY") {
		apply := p.apply(With{})
		if p.expectEnd(); statement.Inputs > 0 && !strings.EqualFold(apply.Query, "FROM input()") {
			p.unsupported("on Spark, a stream can only be applied as it is: write USING input()")
		}
		statement.Node = apply
		return statement, p.err
	}
	if statement.Inputs > 0 {
		return statement, fault.Unsupported.Errorf("on Spark, only APPLY takes input(); to append a stream, ingest it")
	}
	outside := *p
	passed.Reads = (p.at("(") || is(p.tokens[0], "SHOW", "DESC", "EXPLAIN") || slices.ContainsFunc(queryWords, p.at)) &&
		(!is(p.tokens[0], "WITH", "FROM") || len(outside.before("INSERT", "MERGE", "UPDATE", "DELETE").tokens) == len(p.tokens))
	statement.Node = passed
	return statement, nil
}
