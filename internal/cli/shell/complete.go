package shell

import (
	"context"
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/client/complete"
)

// completer answers the Tab key. It asks the lake only then.
type completer struct{ complete.Completer }

func newCompleter(s *Shell) *completer {
	return &completer{complete.Completer{Parser: s.Parser, Ask: s.ask}}
}

// complete is for a line that follows the earlier ones of a statement, with the cursor at a count of characters.
func (c *completer) complete(ctx context.Context, earlier, line string, at int) (head string, choices []string, tail string) {
	head, tail = string([]rune(line)[:at]), string([]rune(line)[at:])
	if strings.TrimSpace(head) == "" { // An indent, most likely pasted.
		return head, []string{"    "}, tail
	}
	if earlier == "" && head[0] == '.' && !strings.Contains(head, " ") {
		return "", complete.WithPrefix(commands, head), tail
	}
	sql := earlier + head
	if table, is := strings.CutPrefix(sql, ".schema "); is {
		sql = "DESCRIBE " + table
	}
	word, choices := c.Word(ctx, sql, tail)
	if word != "" && !slices.ContainsFunc(choices, func(choice string) bool { return !strings.EqualFold(choice, word) }) {
		return head, []string{" "}, tail // With nothing to add, the tab may be a pasted one.
	}
	return strings.TrimSuffix(head, word), choices, tail
}
