// Package complete suggests the rest of a word of SQL, for the shell and the console.
package complete

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/render"
	"github.com/flightlake/flightlake/internal/duckdb"
	"github.com/flightlake/flightlake/internal/exec/maintain"
	"github.com/flightlake/flightlake/internal/sql/syntax"
)

var (
	// lastWord has the name that is being typed, and the one before its dot.
	lastWord     = regexp.MustCompile(`(?:([\pL\pN_]+|"[^"]+")\.)?([\pL\pN_]*|"[^"]*)$`)
	plainName    = regexp.MustCompile(`^[\pL_][\pL\pN_]*$`)
	beforeTables = []string{"FROM", "JOIN", "INTO", "UPDATE", "TABLE", "VIEW", "DESCRIBE", "SUMMARIZE", "TRUNCATE", "USING", "USE", "OVERWRITE"}
	ownKeywords  = []string{"apply", "changes", "snapshot", "scd1", "scd2", "history", "overwrite", "purge", "branch", "tag", "scan", "refresh", "materialized"}
)

// Completer completes for one session. Set its exported fields.
type Completer struct {
	// Parser is a DuckDB that has no data.
	Parser *duckdb.Conn
	// Ask runs a query in the session. It returns no rows if that fails or is slow.
	Ask func(ctx context.Context, sql string) [][]string

	answers map[string][][]string
	vocabulary
}

// Forget drops what the session has answered, which a statement may have changed.
func (c *Completer) Forget() { c.answers = nil }

func (c *Completer) ask(ctx context.Context, sql string) (names []string) {
	if c.answers == nil {
		c.answers = map[string][][]string{}
	}
	if _, known := c.answers[sql]; !known {
		c.answers[sql] = c.Ask(ctx, sql)
	}
	for _, row := range c.answers[sql] {
		names = append(names, row[0])
	}
	return names
}

type vocabulary struct {
	keywords, functions []string
	reserved            map[string]bool
}

// learned is shared by the process, since DuckDB is slow to list its functions.
var learned struct {
	sync.Mutex
	vocabulary
}

func learnWords(ctx context.Context, parser *duckdb.Conn) vocabulary {
	learned.Lock()
	defer learned.Unlock()
	if learned.reserved != nil {
		return learned.vocabulary
	}
	v := vocabulary{keywords: slices.Clone(ownKeywords), reserved: map[string]bool{}}
	rows, err := parser.Strings(ctx, `SELECT keyword_name, keyword_category FROM duckdb_keywords()
		UNION SELECT function_name, 'function' FROM duckdb_functions() WHERE regexp_full_match(function_name, '[a-z]\w+')`, nil)
	for _, row := range rows {
		if word, category := row[0].String, row[1].String; category == "function" {
			v.functions = append(v.functions, word+"(")
		} else {
			v.keywords, v.reserved[word] = append(v.keywords, word), v.reserved[word] || category == "reserved"
		}
	}
	if err == nil {
		learned.vocabulary = v
	}
	return v
}

// Word returns the start of a word that is typed before the cursor, and in order the texts that may take its place.
// Head and tail are a script's text before and after the cursor. Within a string, both results are empty.
func (c *Completer) Word(ctx context.Context, head, tail string) (word string, choices []string) {
	line := head[strings.LastIndex(head, "\n")+1:]
	found := lastWord.FindStringSubmatch(line)
	if strings.Count(line, `"`)%2 == 0 && strings.HasPrefix(found[2], `"`) { // That quote closes a name.
		found = lastWord.FindStringSubmatch(line[strings.LastIndex(line, `"`)+1:])
	}
	qualifier, word := strings.Trim(found[1], `"`), found[2]
	before, inString := c.Parser.Tokenize(strings.TrimSuffix(head, found[0]))
	if inString != nil {
		return "", nil
	}
	previous := ""
	if len(before) > 0 {
		previous = strings.ToUpper(before[len(before)-1].Text)
	}
	c.vocabulary = learnWords(ctx, c.Parser)
	switch {
	case previous == "CALL":
		for _, name := range WithPrefix(append(maintain.Procedures(), "kill_query", "run_flow"), word) {
			choices = append(choices, name+"(")
		}
	case slices.Contains(beforeTables, previous):
		choices = c.tables(ctx, qualifier, word)
		if len(choices) == 0 && qualifier == "" && (previous == "FROM" || previous == "JOIN") { // It must not make a table's name take more keys.
			choices = WithPrefix([]string{syntax.TableChanges + "("}, word)
		}
	default:
		after, _ := c.Parser.Tokenize(tail) // The tokens up to an open quote will do.
		choices = c.spell(c.columns(ctx, statementAround(before, after)), word, "")
		if qualifier == "" && word != "" {
			choices = append(choices, c.words(word)...)
		}
	}
	slices.Sort(choices)
	return word, slices.Compact(choices)
}

// statementAround returns the tokens between the semicolons that are nearest to the cursor.
func statementAround(before, after []duckdb.Token) []duckdb.Token {
	start, end := len(before), 0
	for start > 0 && before[start-1].Kind != duckdb.Semicolon {
		start--
	}
	for end < len(after) && after[end].Kind != duckdb.Semicolon {
		end++
	}
	return slices.Concat(before[start:], after[:end])
}

// words returns the keywords and functions that start as typed. If the user typed capitals and a keyword matches, it
// returns only keywords, in capitals.
func (c *Completer) words(typed string) []string {
	words := WithPrefix(c.keywords, typed)
	if typed == strings.ToLower(typed) || words == nil {
		return append(words, WithPrefix(c.functions, typed)...)
	}
	for i, word := range words {
		words[i] = strings.ToUpper(word)
	}
	return words
}

func (c *Completer) tables(ctx context.Context, schema, typed string) []string {
	const tables = "SELECT table_name FROM information_schema.tables WHERE "
	switch {
	case strings.EqualFold(schema, "sys"):
		return WithPrefix([]string{"caches", "deletions", "flow_runs", "lease", "materialized_views", "queries", "sessions"}, typed)
	case strings.EqualFold(schema, "sync"):
		return WithPrefix([]string{"groups", "status", "tables"}, typed)
	case schema != "":
		return c.spell(c.ask(ctx, tables+"lower(table_schema) = lower("+quote.Text(schema)+")"), typed, "")
	}
	return append(c.spell(c.ask(ctx, tables+"table_schema = current_schema() OR table_type = 'LOCAL TEMPORARY'"), typed, ""),
		c.spell(append(c.ask(ctx, "SELECT schema_name FROM information_schema.schemata"), "sys"), typed, ".")...)
}

// columns returns those of the tables that a statement names.
func (c *Completer) columns(ctx context.Context, tokens []duckdb.Token) (names []string) {
	for i := 1; i < len(tokens); i++ {
		if !slices.Contains(beforeTables, strings.ToUpper(tokens[i-1].Text)) {
			continue
		}
		text := tokens[i].Text
		for j := i; j+2 < len(tokens) && tokens[j+1].Text == "."; j += 2 {
			text += "." + tokens[j+2].Text
		}
		if table, err := syntax.ParseName(c.Parser, text); err == nil {
			names = append(names, c.ask(ctx, "DESCRIBE "+table.SQL())...)
		}
	}
	return names
}

// spell returns the names that start as typed, in quotes where they need them.
func (c *Completer) spell(names []string, typed, suffix string) []string {
	bare, quoted := strings.CutPrefix(typed, `"`)
	names = WithPrefix(names, bare)
	for i, name := range names {
		if quoted || !plainName.MatchString(name) || c.reserved[strings.ToLower(name)] {
			name = quote.Name(name)
		}
		names[i] = name + suffix
	}
	return slices.DeleteFunc(names, func(name string) bool { return render.Printable(name) != name })
}

// WithPrefix returns the words that start with a prefix, in any case.
func WithPrefix(words []string, prefix string) (found []string) {
	for _, word := range words {
		if strings.HasPrefix(strings.ToLower(word), strings.ToLower(prefix)) {
			found = append(found, word)
		}
	}
	return found
}
