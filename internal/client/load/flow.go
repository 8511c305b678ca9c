package load

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/client"
	"github.com/flightlake/flightlake/internal/client/tabular"
	"github.com/flightlake/flightlake/internal/exec/query"
	"github.com/flightlake/flightlake/internal/service/dataflow"
	"github.com/flightlake/flightlake/internal/storage"
	"github.com/flightlake/flightlake/s3io"
)

// Flow is one run of a flow. The rows of its file steps go ahead of it, into temporary tables.
type Flow struct {
	// Path is that of the flow's file, beside which its own files are looked for. It may be "".
	Path, Text        string
	Parameters        map[string]string
	DryRun, CheckOnly bool
	Stdin             io.Reader
	// S3 says how the files at s3:// paths are reached.
	S3 s3io.Config
	// Sandbox, if set, has the only files that may be read, each under its path as the flow spells it.
	Sandbox *tabular.Sandbox
	// Notes say what Run assumed about the files, also if it failed.
	Notes []string

	sending atomic.Pointer[Job]
}

// Run returns a row for each step, which the caller releases.
func (f *Flow) Run(ctx context.Context, lake client.Client) (report array.RecordReader, err error) {
	parsed, err := dataflow.Parse(f.Path, f.Text, f.Parameters)
	if err != nil {
		return nil, f.recordFailure(ctx, lake, nil, err)
	}
	inputs := map[string]string{}
	defer func() {
		for _, table := range inputs {
			_, _ = client.Texts(context.WithoutCancel(ctx), lake, "DROP TABLE "+table+" PURGE") // The session's end drops it too.
		}
	}()
	for _, step := range parsed.Steps {
		if step.File == nil {
			continue
		}
		job := f.jobFor(step.File)
		job.BoundFor = step.Tables()
		f.sending.Store(job)
		outcome, err := job.Run(ctx, lake)
		f.sending.Store(nil)
		for _, note := range outcome.Notes {
			f.Notes = append(f.Notes, step.Name+": "+asKeys(note))
		}
		if err != nil {
			why := asKeys(strings.TrimPrefix(err.Error(), "nothing was loaded: "))
			return nil, f.recordFailure(ctx, lake, map[string]string{step.Name: why}, step.Blame(cmp.Or(fault.KindOf(err), fault.Invalid).Errorf("%s", why)))
		}
		inputs[step.Name] = "temp." + job.Table
	}
	err = client.Write(ctx, lake, func(ctx context.Context) (err error) {
		report, err = query.Buffered(lake.Query(ctx, f.call("inputs", inputs)))
		return err
	})
	return report, err
}

// call returns the statement that runs the flow, with an argument about its file steps.
func (f *Flow) call(argument string, bySteps map[string]string) string {
	return fmt.Sprintf("CALL %s(%s, parameters => %s, %s => %s, dry_run => %v, check_only => %v, file_name => %s)",
		dataflow.Procedure, quote.Text(f.Text), jsonText(f.Parameters), argument, jsonText(bySteps), f.DryRun, f.CheckOnly, quote.Text(f.Path))
}

// recordFailure returns an error that has stopped a run before the lake was called. It first makes a call that fails
// in the same way, so that sys.flow_runs has the run.
func (f *Flow) recordFailure(ctx context.Context, lake client.Client, failedInputs map[string]string, err error) error {
	if !f.CheckOnly {
		_, _ = client.Texts(ctx, lake, f.call("failed_inputs", failedInputs)) // The caller's error says more.
	}
	return err
}

// flagName also matches a quoted value, so that nothing within that is taken for a flag.
var flagName = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|(^|[ (])--([a-z-]+)(?: ([^\s=]+)=([A-Z]+|'[^']*'))?`)

// asKeys respells the flags that a reader's advice names as the keys of a file step.
func asKeys(advice string) string {
	return flagName.ReplaceAllStringFunc(advice, func(flag string) string {
		parts := flagName.FindStringSubmatch(flag)
		key := cmp.Or(map[string]string{"type": "types", "input-format": "format"}[parts[2]], strings.ReplaceAll(parts[2], "-", "_"))
		switch {
		case key == "":
			return flag
		case parts[3] != "":
			return fmt.Sprintf("%s%s: {%s: %s}", parts[1], key, parts[3], parts[4])
		case key == "no_header":
			return parts[1] + "header: false"
		}
		return parts[1] + key + ":"
	})
}

func jsonText(texts map[string]string) string {
	text, _ := json.Marshal(texts) // Strings always have a form.
	return quote.Text(string(text))
}

func (f *Flow) jobFor(file *dataflow.File) *Job {
	job := &Job{
		Table: "flow_input_" + strings.ToLower(rand.Text()), Temporary: true, Mode: engine.Create, Stdin: f.Stdin, Types: file.Types,
		Reading: tabular.Options{
			Format: file.Format, Encoding: file.Encoding, Separator: file.Separator, Quotes: file.Quotes, NoQuotes: file.NoQuotes, Backslashes: file.Backslashes,
			Skip: file.Skip, SkipFooter: file.SkipFooter, Header: file.Header, Columns: file.Columns, KeepNames: file.KeepNames, PadShortRows: file.PadShortRows,
			Trim: file.Trim, Null: file.Null, Decimal: file.Decimal, DateOrder: file.DateOrder, RowsAt: file.RowsAt, Sheet: file.Sheet,
		},
	}
	job.Reading.S3, job.Reading.Sandbox = f.S3, f.Sandbox
	for _, path := range file.Paths {
		if f.Sandbox == nil && path != "-" && !filepath.IsAbs(path) && !storage.IsRemote(path) {
			path = filepath.Join(filepath.Dir(f.Path), path)
		}
		job.Paths = append(job.Paths, path)
	}
	return job
}

// Progress may be asked while Run runs.
func (f *Flow) Progress(ctx context.Context, lake client.Client) (fraction float64, text string) {
	if job := f.sending.Load(); job != nil {
		return job.Progress(ctx, lake)
	}
	return 0, "running the flow"
}

// StepReport is a row of a run's result.
type StepReport struct {
	RunID, Name, Target, Note string
	// Inputs are the steps that it reads.
	Inputs []string
	// Figures are by their columns' names, less those that are NULL.
	Figures map[string]int64
}

// ReadReport reads what Run returns.
func ReadReport(rows array.RecordReader) (steps []StepReport, _ error) {
	for rows.Next() {
		batch := rows.RecordBatch()
		for row := range int(batch.NumRows()) {
			texts, figures := map[string]string{}, map[string]int64{}
			for i, column := range batch.Columns() {
				if numbers, ok := column.(*array.Int64); ok && column.IsValid(row) {
					figures[batch.ColumnName(i)] = numbers.Value(row)
				} else if column.IsValid(row) {
					texts[batch.ColumnName(i)] = strings.Clone(column.ValueStr(row))
				}
			}
			step := StepReport{RunID: texts["run_id"], Name: texts["step"], Target: texts["target"], Note: texts["note"], Figures: figures}
			if err := json.Unmarshal([]byte(texts["inputs"]), &step.Inputs); err != nil {
				return nil, fmt.Errorf("the inputs of step %s: %w", step.Name, err)
			}
			steps = append(steps, step)
		}
	}
	return steps, rows.Err()
}
