package shell

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/peterh/liner"

	"github.com/flightlake/flightlake/internal/duckdb"
	"github.com/flightlake/flightlake/internal/sql/syntax"
)

// history keeps statements in a file, a line each. A shell works without it, so failures are not reported.
type history struct {
	file     string
	remember func(string)
}

func openHistory(file string, remember func(string)) history {
	content, _ := os.ReadFile(file)
	lines := slices.Collect(strings.Lines(string(content)))
	recent := lines[max(len(lines)-liner.HistoryLimit, 0):]
	for _, line := range recent {
		remember(strings.TrimSuffix(line, "\n"))
	}
	if len(lines) > 2*len(recent) {
		_ = os.WriteFile(file, []byte(strings.Join(recent, "")), 0o600)
	}
	return history{file, remember}
}

// add appends at once, so that shells which run side by side, or are killed, lose nothing.
func (h history) add(line string) {
	if strings.ContainsAny(line, "\r\n") { // Within a string, which one line cannot show.
		return
	}
	h.remember(line)
	if h.file == "" || syntax.MayHoldSecret(line) && strings.Contains(line, "'") {
		return
	}
	_ = os.MkdirAll(filepath.Dir(h.file), 0o700)
	if file, err := os.OpenFile(h.file, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600); err == nil {
		defer file.Close()
		fmt.Fprintln(file, line)
	}
}

// oneLine joins a statement's lines. It drops the comments, which would otherwise swallow what follows them.
func oneLine(sql string, tokens []duckdb.Token) string {
	var line strings.Builder
	for i, token := range tokens {
		if i > 0 && tokens[i-1].End() < token.Start {
			line.WriteByte(' ')
		}
		line.WriteString(sql[token.Start:token.End()])
	}
	return line.String()
}
