// Package load sends the client's files to the lake: to a table, as one commit, or to a flow.
package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/dustin/go-humanize"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/render"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/client"
	"github.com/flightlake/flightlake/internal/client/tabular"
	"github.com/flightlake/flightlake/internal/duckdb"
	"github.com/flightlake/flightlake/internal/sql/syntax"
	"github.com/flightlake/flightlake/scd"
)

// Job is one load.
type Job struct {
	// Table is a name as SQL spells it.
	Table     string
	Paths     []string
	Stdin     io.Reader
	Mode      engine.IngestMode
	Temporary bool
	// Options are an ingest's.
	Options map[string]string
	Reading tabular.Options
	// Types are SQL's, by column.
	Types map[string]string
	// BoundFor are tables, which need not exist, that the rows may go on to.
	BoundFor []string
	// SharedSession says that the session runs other statements meanwhile, so the load must begin no transaction in it.
	SharedSession bool

	meter tabular.Meter
}

// Outcome is what a load did. One that failed may still have Notes.
type Outcome struct {
	Files                 int
	RowsRead, RowsChanged int64
	Created               bool
	// Columns are a new table's, each with its type.
	Columns []string
	// Notes say what was assumed about the files.
	Notes []string
	// Advice is that which some of the Notes end in.
	Advice map[string]*tabular.Advice
	// Schema is empty for the session's own.
	Schema, Table string
}

// Run loads the files. After an error nothing has changed, unless it is of the class fault.OutcomeUnknown.
func (j *Job) Run(ctx context.Context, lake client.Client) (outcome Outcome, err error) {
	to, err := j.findTarget(ctx, lake)
	if err != nil {
		return outcome, err
	}
	files, err := tabular.Open(ctx, j.Paths, j.Stdin, to.reading, &j.meter)
	if err != nil {
		return outcome, err
	}
	defer files.Close()
	err = files.Read(ctx, func(rows *tabular.Rows) error {
		changed, err := to.send(ctx, lake, rows, j.SharedSession)
		outcome = Outcome{Files: files.Count(), RowsRead: rows.Count(), RowsChanged: changed, Created: !to.exists}
		if err == nil && !to.exists {
			outcome.Columns = j.columns(ctx, lake, rows.Schema())
		}
		return err
	})
	outcome.Notes, outcome.Advice = files.Notes(), files.NoteAdvice()
	outcome.Schema, outcome.Table = to.ingest.Schema, to.ingest.Table
	switch {
	case err == nil, errors.Is(err, fault.OutcomeUnknown):
		return outcome, err
	case ctx.Err() != nil:
		err = fault.Cancelled.Errorf("it was cancelled")
	}
	return outcome, fmt.Errorf("nothing was loaded: %w", err)
}

// columns lists the new table's columns as the lake has them, since it widens some types. After a dry run there is no
// table, so it lists the files' types.
func (j *Job) columns(ctx context.Context, lake client.Client, sent *arrow.Schema) (columns []string) {
	described, err := client.Texts(ctx, lake, "DESCRIBE "+j.Table)
	for _, row := range described {
		columns = append(columns, row[0]+" "+strings.ToLower(row[1]))
	}
	for i := 0; err != nil && i < sent.NumFields(); i++ {
		columns = append(columns, sent.Field(i).Name+" "+render.TypeName(sent.Field(i).Type))
	}
	return columns
}

// Progress may be asked while Run runs.
func (j *Job) Progress(ctx context.Context, lake client.Client) (fraction float64, text string) {
	phase, fraction, rows := j.meter.Read()
	if rows > 0 {
		phase += ", " + humanize.Comma(rows) + " rows"
	}
	if fraction < 1 {
		return fraction, phase
	}
	running, _ := lake.Progress(ctx) // Without it, the time still shows.
	for _, p := range running {
		phase = "writing " + humanize.Comma(rows) + " rows: " + p.State
	}
	return 0, phase
}

// target is the table, as it was before the load.
type target struct {
	ingest                     client.Ingest
	reading                    tabular.Options
	exists, needsSchema, trial bool
}

const onEmptySource = "on_empty_source"

func (j *Job) findTarget(ctx context.Context, lake client.Client) (to *target, err error) {
	given := maps.Clone(j.Options)
	// As an option this is only for a merge. An overwrite goes by the session's setting.
	if choice, ok := given[onEmptySource]; ok && j.Mode == engine.Overwrite {
		delete(given, onEmptySource)
		if _, err := client.Texts(ctx, lake, "SET "+onEmptySource+" = "+quote.Text(choice)); err != nil {
			return nil, err
		}
	}
	var options scd.Options
	for name, value := range given {
		err = cmp.Or(err, options.Set(name, value))
	}
	if err := cmp.Or(err, options.Validate()); err != nil {
		return nil, err
	}
	to = &target{ingest: client.Ingest{Mode: j.Mode, Temporary: j.Temporary, Options: given}, reading: j.Reading, trial: options.DryRun}
	return to, duckdb.With(duckdb.Config{}, func(parser *duckdb.Conn) error {
		name, err := syntax.ParseName(parser, j.Table)
		if err != nil {
			return err
		}
		if len(name) > 2 && strings.EqualFold(name[0], engine.CatalogName) {
			name = name[1:]
		}
		to.ingest.Table = name[len(name)-1]
		if len(name) > 2 {
			return fault.Invalid.Errorf("%s is not a table's name, such as trips or sales.orders", j.Table)
		} else if len(name) == 2 {
			to.ingest.Schema = name[0]
		}
		for _, column := range slices.Sorted(maps.Keys(j.Types)) {
			t, err := parser.ParseType(j.Types[column])
			if err != nil {
				return fmt.Errorf("--type %s: %w", column, err)
			}
			to.reading.Types = append(to.reading.Types, types.Column{Name: column, Type: t})
		}
		for _, table := range j.BoundFor {
			if name, err := syntax.ParseName(parser, table); err == nil { // Whoever writes to it reports any trouble.
				columns, _ := describe(ctx, lake, parser, name, false)
				to.reading.Likely = append(to.reading.Likely, slices.DeleteFunc(columns, func(c types.Column) bool { return quote.Match(c.Name, types.Names(to.reading.Likely)) >= 0 })...)
			}
		}
		columns, err := describe(ctx, lake, parser, name, options.Apply == "") // A merge's deletes need only their keys.
		if errors.Is(err, fault.NotFound) {
			return to.checkNew(ctx, lake, name)
		}
		to.exists, to.reading.Table = err == nil, columns
		return err
	})
}

func describe(ctx context.Context, lake client.Client, parser *duckdb.Conn, table syntax.Name, withNotNull bool) (columns []types.Column, _ error) {
	described, err := client.Texts(ctx, lake, "DESCRIBE "+table.SQL())
	for _, row := range described {
		t, unknown := parser.ParseType(row[1])
		if unknown != nil { // The lake then converts the text.
			t = types.SQL{Kind: types.Varchar}
		}
		columns = append(columns, types.Column{Name: row[0], Type: t, NotNull: row[2] == "NO" && withNotNull})
	}
	return columns, err
}

func (to *target) checkNew(ctx context.Context, lake client.Client, name syntax.Name) error {
	// In "load a.csv b.csv" the table name is missing. Do not create a schema named a.
	if len(name) == 2 && to.reading.Sandbox == nil {
		if _, err := os.Stat(name.String()); err == nil {
			return fault.Invalid.Errorf("%s is a file; name the table first: flightlake load TABLE %[1]s", name)
		}
	}
	if to.ingest.Schema == "" {
		return nil
	}
	found, err := client.Texts(ctx, lake, "SELECT 1 FROM information_schema.schemata WHERE lower(schema_name) = lower("+quote.Text(to.ingest.Schema)+")")
	to.needsSchema = len(found) == 0
	return err
}

// send makes a schema that is missing in the same commit as the table. In a shared session that takes a commit of its own.
func (to *target) send(ctx context.Context, lake client.Client, rows *tabular.Rows, shared bool) (changed int64, err error) {
	run := func(sql string) func(context.Context) error {
		return func(ctx context.Context) error {
			_, err := client.Texts(ctx, lake, sql)
			return err
		}
	}
	if to.needsSchema {
		schema := quote.Name(to.ingest.Schema)
		begin, undo := "BEGIN; CREATE SCHEMA IF NOT EXISTS "+schema, "ROLLBACK"
		if shared {
			begin, undo = "CREATE SCHEMA IF NOT EXISTS "+schema, "DROP SCHEMA "+schema
		}
		defer func() {
			if err != nil || to.trial {
				_ = run(undo)(context.WithoutCancel(ctx)) // The session's end rolls back too, and a schema that is in use must stay.
			}
		}()
		if err := run(begin)(ctx); err != nil {
			return 0, err
		}
	}
	err = client.Write(ctx, lake, func(ctx context.Context) (err error) {
		changed, err = lake.Ingest(ctx, to.ingest, rows)
		return err
	})
	if err != nil && rows.Err() != nil { // The lake only passes it on, and cannot have committed.
		return 0, rows.Err()
	}
	if err == nil && to.needsSchema && !to.trial && !shared {
		err = client.Write(ctx, lake, run("COMMIT"))
	}
	return changed, err
}
