package shell

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"
	"unicode"

	"github.com/peterh/liner"
	"github.com/rivo/uniseg"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/parallel"
	"github.com/flightlake/flightlake/internal/base/render"
	"github.com/flightlake/flightlake/internal/client"
	"github.com/flightlake/flightlake/internal/duckdb"
)

// conversation is an interactive shell on the terminal.
type conversation struct {
	*Shell
	editor  *liner.State
	history history
	names   *completer
	schema  string
	// typed has the lines of a statement that has yet to end.
	typed string
}

// Converse reads statements from the terminal until the user leaves. Ctrl-C cancels only the statement, so ctx is not heeded once it has connected.
func (s *Shell) Converse(ctx context.Context, greeting, historyFile string) error {
	if err := s.connect(ctx); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.WithoutCancel(ctx), syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	// Between two statements Ctrl-C must do nothing.
	ignored := make(chan os.Signal, 1)
	signal.Notify(ignored, os.Interrupt)
	defer signal.Stop(ignored)

	c := &conversation{Shell: s, editor: liner.NewLiner(), names: newCompleter(s)}
	defer c.editor.Close()
	c.editor.SetCtrlCAborts(true)
	c.editor.SetMultiLineMode(true)
	c.editor.SetTabCompletionStyle(liner.TabPrints)
	c.editor.SetWordCompleter(func(line string, at int) (string, []string, string) { return c.names.complete(ctx, c.typed, line, at) })
	c.history = openHistory(historyFile, c.editor.AppendHistory)
	c.refresh(ctx)
	fmt.Fprintf(s.Out, "%s\nEnd a statement with a semicolon. Type .help for more, and Ctrl-D to leave.\n", greeting)
	for {
		prompt := c.prompt()
		line, err := parallel.UnlessCancelled(ctx, func() (string, error) { return c.editor.Prompt(prompt) })
		if err == nil {
			err = c.answer(ctx, line)
		}
		switch {
		case errors.Is(err, liner.ErrPromptAborted):
			c.typed = ""
		case errors.Is(err, io.EOF):
			fmt.Fprintln(s.Out)
			if s.inTransaction {
				fmt.Fprintln(s.Err, "The open transaction was rolled back.")
			}
			return nil
		case err != nil:
			return err
		}
	}
}

func (c *conversation) prompt() string {
	prompt := "lake." + render.Cut(c.schema, 24)
	if c.schema == "" || strings.ContainsFunc(prompt, func(r rune) bool { return !unicode.IsPrint(r) }) {
		prompt = "lake"
	}
	if c.inTransaction || c.lostTransaction {
		prompt += "*"
	}
	if c.typed != "" {
		return strings.Repeat(" ", uniseg.StringWidth(prompt)-1) + "…> "
	}
	return prompt + "> "
}

// answer handles a typed line: it runs a command, or a statement once that is complete. It returns io.EOF to exit.
func (c *conversation) answer(ctx context.Context, line string) error {
	running, stop := signal.NotifyContext(ctx, os.Interrupt)
	defer stop()
	var err error
	if command := strings.TrimSpace(line); c.typed == "" && isCommand(command) {
		c.history.add(command)
		if err = c.command(running, command); errors.Is(err, errLeave) {
			return io.EOF
		}
	} else {
		sql := c.typed + line + "\n"
		tokens, slip := c.Parser.Tokenize(sql)
		if errors.Is(slip, duckdb.ErrUnclosed) || slip == nil && len(tokens) > 0 && tokens[len(tokens)-1].Kind != duckdb.Semicolon {
			c.typed = sql
			return nil
		}
		c.typed = ""
		if len(tokens) == 0 && slip == nil {
			return nil
		}
		c.history.add(oneLine(sql, tokens))
		err = c.run(running, script{sql: sql})
	}
	if err != nil {
		fmt.Fprintln(c.Err, "Error:", render.PrintableText(err.Error()))
	}
	// The statement is not sent again, since it may rely on what the session had.
	if errors.Is(err, fault.Unidentified) {
		c.dropSession()
		fmt.Fprintln(c.Err, "The next statement starts a new session, without this one's settings, temporary tables or transaction.")
	}
	c.refresh(ctx)
	return nil
}

// refresh learns what a statement may have changed.
func (c *conversation) refresh(ctx context.Context) {
	c.names.Forget()
	if c.schemaKnown {
		return
	}
	c.schema = ""
	if c.client != nil {
		if rows := c.ask(ctx, "SELECT current_schema()"); len(rows) == 1 {
			c.schema, c.schemaKnown = rows[0][0], true
		}
	}
}

// ask runs a query of the shell's own, and returns no rows if that fails or is slow.
func (s *Shell) ask(ctx context.Context, sql string) [][]string {
	if s.client == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	rows, _ := client.Texts(ctx, s.client, sql)
	return rows
}
