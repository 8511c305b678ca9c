package main

import (
	"cmp"
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/flightlake/flightlake/internal/base/parallel"
	"github.com/flightlake/flightlake/internal/base/process"
	"github.com/flightlake/flightlake/internal/base/render"
	"github.com/flightlake/flightlake/internal/cli/shell"
	"github.com/flightlake/flightlake/internal/client"
	"github.com/flightlake/flightlake/internal/duckdb"
)

type sqlCommand struct {
	Command     []string `short:"c" env:"-" sep:"none" xor:"script" placeholder:"SQL" help:"Run this SQL. Repeatable."`
	File        string   `short:"f" env:"-" xor:"script" placeholder:"FILE" help:"Run the SQL in this file."`
	Format      string   `default:"table" enum:"${formats}" help:"One of ${formats}."`
	MaxRows     uint16   `default:"40" placeholder:"N" help:"Rows of a table that a terminal shows; 0 shows all, at their full width (default: 40)."`
	Timing      *bool    `negatable:"" help:"Print each statement's time (default: on a terminal)."`
	HistoryFile string   `placeholder:"FILE" help:"Where the shell keeps its history (default: ~/.local/state/flightlake/history)."`

	Connection connection `embed:""`
}

func (*sqlCommand) Help() string {
	return `Without -c or -f it is a shell at a terminal, and otherwise reads standard input. A script stops at its first error.

Examples:

    flightlake sql
    flightlake sql --warehouse ./warehouse
    flightlake sql -c "FROM tpch.orders LIMIT 5"
    flightlake sql --url grpc://lake:32010 --user ana -f nightly.sql
    echo "FROM tpch.nation" | flightlake sql --format csv > nation.csv`
}

func (c *sqlCommand) Run(ctx context.Context, std streams, command *kong.Context) error {
	return duckdb.With(duckdb.Config{}, func(parser *duckdb.Conn) (err error) {
		s := &shell.Shell{
			Connect: func(ctx context.Context) (client.Client, error) { return c.Connection.open(ctx, std, command) },
			Parser:  parser, Out: std.out, Err: std.err, Format: c.Format, MaxRows: int(c.MaxRows),
			Timing: *cmp.Or(c.Timing, new(render.TerminalWidth(std.out) > 0 && render.TerminalWidth(std.err) > 0)),
		}
		defer func() { err = cmp.Or(err, s.Close()) }()
		name, script := c.File, []byte(strings.Join(c.Command, "\n;\n"))
		switch {
		case c.Command != nil || typed(command, "command"):
		case c.File != "" && c.File != "-":
			script, err = os.ReadFile(c.File)
		case std.interactive() && render.TerminalWidth(std.out) > 0:
			place := cmp.Or(c.Connection.server(command), c.Connection.Engine.Place.Warehouse, "its catalog")
			return s.Converse(ctx, "flightlake "+process.Version()+" on "+place, c.historyFile())
		default:
			name = "stdin"
			script, err = parallel.UnlessCancelled(ctx, func() ([]byte, error) { return io.ReadAll(std.in) })
		}
		if err != nil {
			return err
		}
		return s.RunScript(ctx, name, script)
	})
}

func (c *sqlCommand) historyFile() string {
	state := os.Getenv("XDG_STATE_HOME")
	if home, err := os.UserHomeDir(); state == "" && err == nil {
		state = filepath.Join(home, ".local", "state")
	}
	if c.HistoryFile != "" || state == "" {
		return c.HistoryFile
	}
	return filepath.Join(state, "flightlake", "history")
}
