package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/alecthomas/kong"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/dustin/go-humanize/english"

	"github.com/flightlake/flightlake/internal/load"
	"github.com/flightlake/flightlake/internal/progress"
	"github.com/flightlake/flightlake/internal/render"
)

type runCommand struct {
	File   string            `arg:"" name:"flow" help:"The flow's YAML file."`
	Param  map[string]string `env:"-" short:"p" mapsep:"none" placeholder:"NAME=VALUE" help:"The value of a parameter. Repeatable."`
	Check  bool              `env:"-" help:"Check the flow against the lake, and run nothing."`
	DryRun bool              `env:"-" help:"Run the flow and count, and commit nothing."`
	Format string            `env:"-" default:"table" enum:"table,csv,json,markdown" help:"table, csv, json or markdown, for the steps' figures."`

	Connection connection `embed:""`
}

func (*runCommand) Help() string {
	return `The flow is checked before any step runs, and its tables are committed together or not at all.

Examples:

    flightlake run customers.yaml
    flightlake run nightly.yaml --param day=2026-03-01 --dry-run`
}

func (c *runCommand) Run(ctx context.Context, std streams, command *kong.Context) (err error) {
	text, err := os.ReadFile(c.File)
	if err != nil {
		return err
	}
	start := time.Now()
	lake, err := c.Connection.open(ctx, std, command)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, lake.Close()) }()
	var notes []string
	flow := &load.Flow{
		Path: c.File, Text: string(text), Parameters: c.Param, DryRun: c.DryRun, CheckOnly: c.Check, Stdin: std.in,
		Note: func(note string) { notes = append(notes, note) },
	}
	stop := progress.Show(ctx, std.err, func(ctx context.Context) (float64, string) { return flow.Progress(ctx, lake) })
	report, err := flow.Run(ctx, lake)
	stop()
	for _, note := range notes {
		fmt.Fprintln(std.err, "Note:", render.Printable(note))
	}
	if err != nil {
		return err
	}
	defer report.Release()
	if c.Format != "table" {
		return render.Write(std.out, c.Format, report)
	}
	report.Next() // The figures are one batch.
	return c.summarize(std.out, report.RecordBatch(), time.Since(start))
}

// summarize leaves out the columns that no step has filled, and those that a terminal has no room for.
func (c *runCommand) summarize(out io.Writer, figures arrow.RecordBatch, took time.Duration) error {
	if c.Check {
		_, err := fmt.Fprintf(out, "Checked %s, and found nothing wrong.\n", english.Plural(int(figures.NumRows()), "step", ""))
		return err
	}
	var fields []arrow.Field
	var columns []arrow.Array
	for i, column := range figures.Columns() {
		if field := figures.Schema().Field(i); column.NullN() < column.Len() && !slices.Contains([]string{"run_id", "inputs", "statement"}, field.Name) {
			fields, columns = append(fields, field), append(columns, column)
		}
	}
	shown := array.NewRecordBatch(arrow.NewSchema(fields, nil), columns, figures.NumRows())
	defer shown.Release()
	rows, err := array.NewRecordReader(shown.Schema(), []arrow.RecordBatch{shown})
	if err != nil {
		return err
	}
	defer rows.Release()
	if err := render.Write(out, c.Format, rows); err != nil {
		return err
	}
	outcome := map[bool]string{true: "Committed nothing of the dry", false: "Committed"}[c.DryRun]
	_, err = fmt.Fprintf(out, "%s run %s in %s.\n", outcome, render.Text(figures.Column(0), 0), progress.Duration(took))
	return err
}
