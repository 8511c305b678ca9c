package shell

import (
	"context"
	"regexp"
	"slices"
	"strings"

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

// completer suggests the rest of a word. It asks the lake only when Tab is pressed.
type completer struct {
	shell *Shell
	// answers are kept until the next statement.
	answers             map[string][][]string
	keywords, functions []string
	reserved            map[string]bool
}

func (c *completer) forget() { c.answers = map[string][][]string{} }

func (c *completer) ask(ctx context.Context, sql string) (names []string) {
	if _, known := c.answers[sql]; !known {
		c.answers[sql] = c.shell.ask(ctx, sql)
	}
	for _, row := range c.answers[sql] {
		names = append(names, row[0])
	}
	return names
}

func (c *completer) learnWords(ctx context.Context) {
	if c.reserved != nil {
		return
	}
	c.keywords, c.reserved = slices.Clone(ownKeywords), map[string]bool{}
	rows, _ := c.shell.Parser.Strings(ctx, `SELECT keyword_name, keyword_category FROM duckdb_keywords()
		UNION SELECT function_name, 'function' FROM duckdb_functions() WHERE regexp_full_match(function_name, '[a-z]\w+')`, nil)
	for _, row := range rows {
		if word, category := row[0].String, row[1].String; category == "function" {
			c.functions = append(c.functions, word+"(")
		} else {
			c.keywords, c.reserved[word] = append(c.keywords, word), c.reserved[word] || category == "reserved"
		}
	}
}

// complete is for a line that follows the earlier ones of a statement, with the cursor at a count of characters.
func (c *completer) complete(ctx context.Context, earlier, line string, at int) (head string, choices []string, tail string) {
	head, tail = string([]rune(line)[:at]), string([]rune(line)[at:])
	if strings.TrimSpace(head) == "" { // An indent, most likely pasted.
		return head, []string{"    "}, tail
	}
	if earlier == "" && head[0] == '.' && !strings.Contains(head, " ") {
		return "", withPrefix(commands, head), tail
	}
	found := lastWord.FindStringSubmatch(head)
	if strings.Count(head, `"`)%2 == 0 && strings.HasPrefix(found[2], `"`) { // That quote closes a name.
		found = lastWord.FindStringSubmatch(head[strings.LastIndex(head, `"`)+1:])
	}
	qualifier, word := strings.Trim(found[1], `"`), found[2]
	before, inString := c.shell.Parser.Tokenize(earlier + strings.TrimSuffix(head, found[0]))
	if inString != nil {
		return head, nil, tail
	}
	previous := ""
	if len(before) > 0 {
		previous = strings.ToUpper(before[len(before)-1].Text)
	}
	c.learnWords(ctx)
	switch {
	case previous == "CALL":
		for _, name := range withPrefix(append(maintain.Procedures(), "kill_query", "run_flow"), word) {
			choices = append(choices, name+"(")
		}
	case slices.Contains(beforeTables, previous) || earlier == "" && strings.HasPrefix(head, ".schema "):
		choices = c.tables(ctx, qualifier, word)
		if len(choices) == 0 && qualifier == "" && (previous == "FROM" || previous == "JOIN") { // It must not make a table's name take more keys.
			choices = withPrefix([]string{syntax.TableChanges + "("}, word)
		}
	default:
		after, _ := c.shell.Parser.Tokenize(tail) // The tokens up to an open quote will do.
		choices = c.spell(c.columns(ctx, append(before, after...)), word, "")
		if qualifier == "" && word != "" {
			choices = append(choices, c.words(word)...)
		}
	}
	slices.Sort(choices)
	if word != "" && !slices.ContainsFunc(choices, func(choice string) bool { return !strings.EqualFold(choice, word) }) {
		return head, []string{" "}, tail // With nothing to add, the tab may be a pasted one.
	}
	return strings.TrimSuffix(head, word), slices.Compact(choices), tail
}

// words returns the keywords and functions that start as typed. If the user typed capitals and a keyword matches, it
// returns only keywords, in capitals.
func (c *completer) words(typed string) []string {
	words := withPrefix(c.keywords, typed)
	if typed == strings.ToLower(typed) || words == nil {
		return append(words, withPrefix(c.functions, typed)...)
	}
	for i, word := range words {
		words[i] = strings.ToUpper(word)
	}
	return words
}

func (c *completer) tables(ctx context.Context, schema, typed string) []string {
	const tables = "SELECT table_name FROM information_schema.tables WHERE "
	switch {
	case strings.EqualFold(schema, "sys"):
		return withPrefix([]string{"caches", "deletions", "flow_runs", "lease", "materialized_views", "queries", "sessions"}, typed)
	case strings.EqualFold(schema, "sync"):
		return withPrefix([]string{"groups", "status", "tables"}, typed)
	case schema != "":
		return c.spell(c.ask(ctx, tables+"lower(table_schema) = lower("+quote.Text(schema)+")"), typed, "")
	}
	return append(c.spell(c.ask(ctx, tables+"table_schema = current_schema() OR table_type = 'LOCAL TEMPORARY'"), typed, ""),
		c.spell(append(c.ask(ctx, "SELECT schema_name FROM information_schema.schemata"), "sys"), typed, ".")...)
}

// columns returns those of the tables that a statement names.
func (c *completer) columns(ctx context.Context, tokens []duckdb.Token) (names []string) {
	for i := 1; i < len(tokens); i++ {
		if !slices.Contains(beforeTables, strings.ToUpper(tokens[i-1].Text)) {
			continue
		}
		text := tokens[i].Text
		for j := i; j+2 < len(tokens) && tokens[j+1].Text == "."; j += 2 {
			text += "." + tokens[j+2].Text
		}
		if table, err := syntax.ParseName(c.shell.Parser, text); err == nil {
			names = append(names, c.ask(ctx, "DESCRIBE "+table.SQL())...)
		}
	}
	return names
}

// spell returns the names that start as typed, in quotes where they need them.
func (c *completer) spell(names []string, typed, suffix string) []string {
	bare, quoted := strings.CutPrefix(typed, `"`)
	names = withPrefix(names, bare)
	for i, name := range names {
		if quoted || !plainName.MatchString(name) || c.reserved[strings.ToLower(name)] {
			name = quote.Name(name)
		}
		names[i] = name + suffix
	}
	return slices.DeleteFunc(names, func(name string) bool { return render.Printable(name) != name })
}

func withPrefix(words []string, prefix string) (found []string) {
	for _, word := range words {
		if strings.HasPrefix(strings.ToLower(word), strings.ToLower(prefix)) {
			found = append(found, word)
		}
	}
	return found
}
