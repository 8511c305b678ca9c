// Package flow builds in Go what flightlake run reads from a YAML file: a graph of named steps,
// whose loads are one commit. docs/flows.md describes the steps and their options.
package flow

import (
	"context"
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/internal/client"
	"github.com/flightlake/flightlake/internal/client/load"
	"github.com/flightlake/flightlake/s3io"
)

// Flow is a graph of steps, which name each other and tables.
type Flow struct {
	Name string
	// Parameters have their defaults, or nil for one that each run must give.
	Parameters map[string]any
	Steps      []Step
}

// Step is a query, a transform or a load. It never changes: With returns a copy.
type Step struct {
	name   string
	fields []field
}

type field struct {
	key   string
	value any
}

// Query is a step that runs SQL on the lake, on the server's files and on other steps.
func Query(name, sql string) Step { return Step{name: name}.With("query", sql) }

// File is a step that reads this process's files, or objects in S3, as flightlake load does.
func File(name string, paths ...string) Step { return Step{name: name}.With("file", paths) }

// Postgres is a step that runs SQL on a PostgreSQL server.
func Postgres(name, conninfo, sql string) Step { return Query(name, sql).With("postgres", conninfo) }

// Transform is a step that applies a function, such as compare or validate, to steps or tables.
// For joins, the one input is its expression.
func Transform(name, function string, inputs ...string) Step {
	if len(inputs) == 1 {
		return Step{name: name}.With(function, inputs[0])
	}
	return Step{name: name}.With(function, inputs)
}

// Address is a step that validates postal addresses. Lines are columns or expressions of its input.
func Address(name, input string, lines ...string) Step {
	return Transform(name, "address", input).With("lines", lines)
}

// Mode says what a load does with the rows that its table has.
type Mode string

// The modes. A Delta table takes all but SCD2 and History.
const (
	Create    Mode = "create"
	Append    Mode = "append"
	Overwrite Mode = "overwrite"
	Upsert    Mode = "upsert"
	CDC       Mode = "cdc"
	SCD2      Mode = "scd2"
	History   Mode = "history"
)

// Load is a step that writes its input to a table of the lake.
func Load(name, input, table string, mode Mode) Step {
	return Transform(name, "load", input).With("into", table).With("mode", mode)
}

// LoadDelta is a step that writes its input to a Delta Lake table.
func LoadDelta(name, input, path string, mode Mode) Step {
	return Transform(name, "load", input).With("delta", path).With("mode", mode)
}

// With sets an option, by the key that it has in a file. The entries of a map are taken in the order of their names.
func (s Step) With(key string, value any) Step {
	s.fields = append(slices.DeleteFunc(slices.Clone(s.fields), func(f field) bool { return f.key == key }), field{key, value})
	return s
}

// YAML returns the flow as a file would have it, to which the lines in errors refer. Any client can run it with CALL run_flow(?).
func (f Flow) YAML() (string, error) {
	var steps ordered
	for _, step := range f.Steps {
		steps = append(steps, field{step.name, ordered(step.fields)})
	}
	text, err := marshal(ordered{{"name", f.Name}, {"parameters", f.Parameters}, {"steps", steps}})
	return string(text), err
}

func marshal(value any) (text []byte, err error) {
	defer func() { // The library panics on a value such as a function.
		if p := recover(); p != nil {
			err = fmt.Errorf("%w: an option of the flow: %v", engine.ErrInvalid, p)
		}
	}()
	return yaml.Marshal(value)
}

type ordered []field

// MarshalYAML keeps the order, which is that in which steps run.
func (o ordered) MarshalYAML() (any, error) {
	mapping := &yaml.Node{Kind: yaml.MappingNode}
	for _, f := range o {
		value := new(yaml.Node)
		if err := value.Encode(f.value); err != nil {
			return nil, err
		}
		mapping.Content = append(mapping.Content, &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: f.key}, value)
	}
	return mapping, nil
}

// Options are those of one run.
type Options struct {
	Parameters map[string]string
	// DryRun runs and counts, and CheckOnly only checks. Neither commits.
	DryRun, CheckOnly bool
	// S3 says how a File step reaches s3:// paths. The zero value goes by the AWS environment.
	S3 s3io.Config
}

// Report is what a run did.
type Report struct {
	// RunID is its id in sys.flow_runs.
	RunID string
	// Steps has, by a step's name, those of its figures in sys.flow_runs that apply to it, such as rows_out.
	Steps map[string]map[string]int64
	// Notes say what was assumed about files.
	Notes []string
}

// Run checks the flow and runs it, in a transaction of its own.
func (f Flow) Run(ctx context.Context, session *engine.Session, options Options) (report Report, _ error) {
	text, err := f.YAML()
	if err != nil {
		return report, err
	}
	run := &load.Flow{Text: text, Parameters: options.Parameters, DryRun: options.DryRun, CheckOnly: options.CheckOnly, S3: options.S3}
	rows, err := run.Run(ctx, client.Borrow(session))
	report.Notes = run.Notes
	if err != nil {
		return report, err
	}
	defer rows.Release()
	steps, err := load.ReadReport(rows)
	report.Steps = map[string]map[string]int64{}
	for _, step := range steps {
		report.RunID, report.Steps[step.Name] = step.RunID, step.Figures
	}
	return report, err
}
