// Package shell runs SQL for a person or a script, and prints the results.
package shell

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/flightlake/flightlake/internal/base/render"
	"github.com/flightlake/flightlake/internal/client"
	"github.com/flightlake/flightlake/internal/client/charset"
	"github.com/flightlake/flightlake/internal/duckdb"
	"github.com/flightlake/flightlake/internal/sql/syntax"
)

// Shell is one session. Set its exported fields, and Close it when done.
type Shell struct {
	// Connect is called for the first statement, and again if a person's session has ended.
	Connect func(context.Context) (client.Client, error)
	// Parser is a DuckDB that has no data.
	Parser   *duckdb.Conn
	Out, Err io.Writer
	Format   string
	// MaxRows is how many rows of a table a terminal shows. With 0 it shows all, and all their columns.
	MaxRows int
	// Timing adds each statement's time to Err.
	Timing bool

	client        client.Client
	inTransaction bool
	// lostTransaction says that a transaction has ended with its session, and that the user has yet to end it too.
	lostTransaction bool
	// schemaKnown is false after whatever may have changed the current schema.
	schemaKnown bool
	// onSpark follows SET engine, which decides how statements are split.
	onSpark bool
}

// Close ends the session, and so rolls back an open transaction.
func (s *Shell) Close() error {
	if s.client == nil {
		return nil
	}
	defer func() { s.client, s.inTransaction, s.schemaKnown, s.onSpark = nil, false, false, false }()
	return s.client.Close()
}

func (s *Shell) connect(ctx context.Context) (err error) {
	if s.client != nil {
		return nil
	}
	if s.client, err = s.Connect(ctx); err == nil && render.ShowsProgress(s.Err) {
		_, _ = client.Texts(ctx, s.client, "SET track_progress = true") // An older server shows less.
	}
	return err
}

// RunScript runs statements up to the first that fails. Errors give its name, if it has one, with the line.
func (s *Shell) RunScript(ctx context.Context, name string, content []byte) error {
	err := s.runFile(ctx, name, content)
	if err == nil && s.inTransaction {
		return errors.New("the script ended inside a transaction, which was rolled back; add COMMIT")
	}
	return err
}

func (s *Shell) runFile(ctx context.Context, name string, content []byte) error {
	text, notes, err := charset.Decode(cmp.Or(name, "the script"), content)
	if err != nil {
		return err
	}
	for _, note := range notes {
		fmt.Fprintln(s.Err, "Note:", render.Printable(note))
	}
	return s.run(ctx, script{name, text})
}

// run parses all statements before it runs any, so that a syntax error in the last does not leave the others done.
func (s *Shell) run(ctx context.Context, text script) error {
	spans, err := syntax.Split(s.Parser, text.sql, s.onSpark)
	if err != nil {
		return s.point(ctx, err, text, syntax.Span{End: len(text.sql)}, false)
	}
	parsed := make([][]syntax.Statement, len(spans)) // Odd spaces can make none of a span.
	onSpark := s.onSpark
	for i, span := range spans {
		if parsed[i], err = syntax.ParseFor(s.Parser, text.sql[span.Start:span.End], onSpark); err != nil {
			if strings.HasPrefix(text.sql[span.Start:], ".") {
				err = fmt.Errorf("%w; commands with a dot are for a terminal, and a script has flags such as --format", err)
			}
			return s.point(ctx, err, text, span, len(spans) > 1)
		}
		for _, statement := range parsed[i] {
			onSpark = syntax.OnSparkAfter(statement, onSpark)
		}
	}
	if err := s.connect(ctx); err != nil {
		return err
	}
	began := false // Whether the open transaction is this text's.
	for i, span := range spans {
		for _, statement := range parsed[i] {
			if err := s.execute(ctx, statement); err != nil {
				if began && s.inTransaction {
					s.rollBack(ctx)
				}
				return s.point(ctx, err, text, span, len(spans) > 1)
			}
			if _, is := statement.Node.(*syntax.Transaction); is {
				began = s.inTransaction
			}
			s.onSpark = syntax.OnSparkAfter(statement, s.onSpark)
		}
	}
	return nil
}

func (s *Shell) execute(ctx context.Context, statement syntax.Statement) (err error) {
	if s.lostTransaction {
		return s.endLostTransaction(statement)
	}
	start, stop := time.Now(), render.ShowProgress(ctx, s.Err, s.progress)
	defer stop()
	out, caption := s.Out, ""
	if render.TerminalWidth(out) > 0 {
		out = afterWiping{out, stop}
	}
	run := func(ctx context.Context) error {
		rows, err := s.client.Query(ctx, statement.SQL)
		if err != nil {
			return err
		}
		defer rows.Release()
		caption, err = s.print(out, rows)
		return err
	}
	if statement.IsQuery() {
		if err = run(ctx); err != nil && ctx.Err() != nil {
			return errCancelled
		}
	} else {
		err = client.Write(ctx, s.client, run)
	}
	switch node := statement.Node.(type) {
	case *syntax.Transaction: // A COMMIT that fails ends it too.
		if err != nil && node.Action != syntax.Begin && ctx.Err() != nil {
			_ = s.sendRollback(ctx) // The statement may never have been sent. If it was, this finds no transaction.
		}
		s.inTransaction = node.Action == syntax.Begin && (err == nil || s.inTransaction)
	case *syntax.Use, *syntax.Set:
		s.schemaKnown = false
	default:
	}
	stop()
	if err == nil {
		s.report(caption, time.Since(start))
	}
	return err
}

func (s *Shell) print(out io.Writer, rows array.RecordReader) (caption string, err error) {
	if width := render.TerminalWidth(s.Out); width > 0 && s.Format == "table" && s.MaxRows > 0 {
		return render.Fit(out, rows, width, s.MaxRows)
	}
	if s.Format == "table" && rows.Schema().HasField("explain_value") { // A plan is a drawing of many lines.
		_, err := render.Fit(out, rows, math.MaxInt16, math.MaxInt16)
		return "", err
	}
	return "", render.Write(out, s.Format, rows)
}

func (s *Shell) report(caption string, took time.Duration) {
	switch {
	case s.Timing && caption != "":
		fmt.Fprintln(s.Err, caption, "in", render.Duration(took))
	case s.Timing:
		fmt.Fprintln(s.Err, "Done in", render.Duration(took))
	case caption != "":
		fmt.Fprintln(s.Out, caption)
	}
}

func (s *Shell) progress(ctx context.Context) (fraction float64, text string) {
	running, _ := s.client.Progress(ctx) // Without it, the time still shows.
	for _, p := range running {
		parts := []string{p.State}
		if p.FilesScanned > 0 {
			parts = append(parts, english.Plural(int(p.FilesScanned), "file", ""))
		}
		if p.RowsReturned > 0 {
			parts = append(parts, humanize.Comma(p.RowsReturned)+" rows")
		}
		fraction, text = p.Fraction, strings.Join(parts, ", ")
	}
	return fraction, text
}

// afterWiping is a terminal on which results take the place of the progress line.
type afterWiping struct {
	io.Writer
	wipe func()
}

func (w afterWiping) Write(data []byte) (int, error) {
	w.wipe()
	return w.Writer.Write(data)
}
