package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"

	"github.com/alecthomas/kong"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/mattn/go-isatty"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/internal/duckdb"
	"github.com/flightlake/flightlake/internal/render"
	"github.com/flightlake/flightlake/internal/syntax"
)

type sqlCommand struct {
	URL     string `name:"url" placeholder:"grpc://HOST:PORT" help:"Server to use, with grpc+tls:// for TLS (default: grpc://${address}, unless --warehouse is given)."`
	Command string `short:"c" env:"-" xor:"script" placeholder:"SQL" help:"Run this SQL. Without it or a file, read standard input."`
	File    string `short:"f" env:"-" xor:"script" placeholder:"FILE" help:"Run the SQL in this file."`
	Format  string `default:"table" enum:"table,csv,json,markdown" help:"table, csv, json or markdown."`

	Login  login          `embed:""`
	Token  string         `group:"Access" help:"A JWT, in place of the name and password. Prefer the variable to the flag."`
	TLS    clientTLS      `embed:""`
	Engine engineSettings `embed:""`
}

// database runs statements, through a server or without one.
type database interface {
	query(ctx context.Context, sql string) (array.RecordReader, error)
	close() error
}

// Run runs each statement and prints its result, and stops at the first that fails.
func (c *sqlCommand) Run(ctx context.Context, std streams, command *kong.Context) (err error) {
	statements, err := c.statements(std.in)
	if err != nil {
		return err
	}
	db, err := c.connect(ctx, std, command)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, db.close()) }()
	open := false
	for _, statement := range statements {
		rows, err := db.query(ctx, statement.SQL)
		if err != nil {
			return err
		}
		err = render.Write(std.out, c.Format, rows)
		if rows.Release(); err != nil {
			return plainError(err)
		}
		if control, ok := statement.Node.(*syntax.Transaction); ok {
			open = control.Action == syntax.Begin
		}
	}
	if open {
		return errors.New("the script ended inside a transaction, which was rolled back; add COMMIT")
	}
	return nil
}

func (c *sqlCommand) statements(in io.Reader) (statements []syntax.Statement, err error) {
	script := []byte(c.Command)
	if c.File != "" {
		script, err = os.ReadFile(c.File)
	} else if c.Command == "" {
		if file, ok := in.(*os.File); ok && isatty.IsTerminal(file.Fd()) {
			return nil, errors.New("give the SQL with -c, -f, or through a pipe")
		}
		script, err = io.ReadAll(in)
	}
	if err != nil {
		return nil, err
	}
	// A file saved as UTF-16 says so in its first bytes.
	if script, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), script); err != nil {
		return nil, err
	}
	err = duckdb.With(duckdb.Config{}, func(conn *duckdb.Conn) error {
		statements, err = syntax.Parse(conn, string(script))
		return err
	})
	return statements, err
}

// connect prefers the server, unless only a warehouse is named, or only that on the command line.
func (c *sqlCommand) connect(ctx context.Context, std streams, command *kong.Context) (database, error) {
	direct := typed(command, "warehouse") || typed(command, "catalog")
	if typed(command, "url") && direct {
		return nil, errors.New("give --url or --warehouse, not both")
	}
	if c.Engine.Place == (place{}) || c.URL != "" && !direct {
		return c.dial(ctx, cmp.Or(c.URL, "grpc://"+defaultAddress))
	}
	lake, err := engine.Open(ctx, c.Engine.config(std.err))
	if err != nil {
		return nil, err
	}
	return embedded{lake, lake.NewSession()}, nil
}

type embedded struct {
	lake    *engine.Engine
	session *engine.Session
}

func (e embedded) query(ctx context.Context, sql string) (array.RecordReader, error) {
	return e.session.Query(ctx, sql)
}

func (e embedded) close() error { return e.lake.Close() }
