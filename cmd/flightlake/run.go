package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/alecthomas/kong"
	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/flightlake/flightlake/internal/base/render"
	"github.com/flightlake/flightlake/internal/client/charset"
	"github.com/flightlake/flightlake/internal/client/load"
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
	content, err := os.ReadFile(c.File)
	if err != nil {
		return err
	}
	text, notes, err := charset.Decode(c.File, content)
	if err != nil {
		return err
	}
	std.printNotes(notes)
	start := time.Now()
	lake, err := c.Connection.open(ctx, std, command)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, lake.Close()) }()
	flow := &load.Flow{Path: c.File, Text: text, Parameters: c.Param, DryRun: c.DryRun, CheckOnly: c.Check, Stdin: std.in, S3: c.Connection.s3Config()}
	stop := render.ShowProgress(ctx, std.err, func(ctx context.Context) (float64, string) { return flow.Progress(ctx, lake) })
	report, err := flow.Run(ctx, lake)
	stop()
	std.printNotes(flow.Notes)
	if err != nil {
		return err
	}
	defer report.Release()
	if c.Format != "table" {
		return render.Write(std.out, c.Format, report)
	}
	steps, err := load.ReadReport(report)
	if err != nil {
		return err
	}
	return c.summarize(std.out, steps, time.Since(start))
}

func (c *runCommand) summarize(out io.Writer, steps []load.StepReport, took time.Duration) error {
	if c.Check {
		checked := slices.DeleteFunc(slices.Clone(steps), func(step load.StepReport) bool { return step.Note != "" })
		_, err := fmt.Fprintf(out, "Checked %s, and found nothing wrong.\n", english.Plural(len(checked), "step", ""))
		for _, step := range steps {
			if step.Note != "" {
				fmt.Fprintf(out, "Step %s is %s, since columns depend on rows.\n", render.Printable(step.Name), step.Note)
			}
		}
		return err
	}
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "step\trows in\trows out\ttime\t")
	for _, step := range steps {
		// spell lists figures with their labels, if the step has them.
		spell := func(namesAndLabels ...string) string {
			var parts []string
			for pair := range slices.Chunk(namesAndLabels, 2) {
				if n, has := step.Figures[pair[0]]; has {
					parts = append(parts, humanize.Comma(n)+pair[1])
				}
			}
			return strings.Join(parts, ", ")
		}
		outcome := cmp.Or(spell("rows_inserted", " inserted", "rows_updated", " updated", "rows_deleted", " deleted"), spell("pass", " PASS", "warn", " WARN", "fail", " FAIL"))
		if step.Target != "" {
			outcome += " → " + render.Printable(step.Target)
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", render.Printable(step.Name), spell("rows_in", ""), spell("rows_out", ""),
			render.Duration(time.Duration(step.Figures["ms"])*time.Millisecond), outcome)
	}
	_ = table.Flush() // A builder cannot fail.
	for line := range strings.Lines(text.String()) {
		fmt.Fprintln(out, strings.TrimRight(line, " \n"))
	}
	outcome := "Committed"
	if c.DryRun {
		outcome = "Committed nothing of the dry"
	}
	_, err := fmt.Fprintf(out, "%s run %s in %s.\n", outcome, steps[0].RunID, render.Duration(took))
	return err
}
