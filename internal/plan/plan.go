// Package plan takes a user's query through the phases that make it ready to run. Each phase is a package below this
// one, takes the value that the phase before it returned, and returns a new one.
//
//	text ──bind──▶ bind.Query ──analyze──▶ analyze.Request ──prune──▶ prune.FileSet ──scan──▶ SQL
//
// # Why pruning cannot change a result
//
// The text that runs is the bound query itself, so DuckDB applies every condition to every row that it is given.
// Planning only chooses which files stand behind each table's name. The result is therefore right as long as no
// file is left out that has a row which matters, and three steps see to that:
//
//  1. DuckDB pushes a filter down to a scan only if dropping the rows that fail it cannot change the result. So
//     it is DuckDB that minds outer joins, windows and volatile functions.
//  2. analyze translates each filter into one that wants at least the same rows. What it does not fully
//     understand becomes "all rows". A table that the plan scans twice wants the rows of both scans.
//  3. A source leaves a file out only if its metadata proves that the filter wants none of its rows. A missing
//     or doubtful statistic keeps the file.
//
// prune.Refine then leaves out files by what only the data tells. Each of its rules has its own argument.
//
// The query is optimized once to find the filters and again to run, in one DuckDB transaction, so now() and the
// parameters have the same values both times.
package plan

import (
	"cmp"
	"context"
	"slices"

	"github.com/flightlake/flightlake/internal/base/activity"
	"github.com/flightlake/flightlake/internal/plan/analyze"
	"github.com/flightlake/flightlake/internal/plan/bind"
	"github.com/flightlake/flightlake/internal/plan/env"
	"github.com/flightlake/flightlake/internal/plan/external"
	"github.com/flightlake/flightlake/internal/plan/prune"
	"github.com/flightlake/flightlake/internal/plan/resolve"
	"github.com/flightlake/flightlake/internal/plan/scan"
	"github.com/flightlake/flightlake/internal/plan/source"
	"github.com/flightlake/flightlake/internal/sql/syntax"
	"github.com/flightlake/flightlake/scanplan"
)

// smallScanBytes of Parquet become a few times as much in memory.
const smallScanBytes = 16 << 20

// Planner plans the queries of one run of one statement.
type Planner struct {
	resolve.Resolver
	*bind.Binder
	Scanner *scan.Scanner
	// External is for files that are no table's.
	External *external.Files

	config Config
	limits *prune.Limits
}

// Config is what a Planner must know of its statement.
type Config struct {
	// Input is what input() reads, if the statement came with a stream.
	Input *bind.Input
	// ReadOnly says that no commit depends on exactly which rows the statement could have read.
	ReadOnly bool
	// Describing says that the parameters' NULLs stand for values that are not yet known.
	Describing bool
}

// New returns the Planner for a statement.
func New(e *env.Statement, config Config) *Planner {
	p := &Planner{Resolver: resolve.New(e), External: external.NewFiles(e), config: config, limits: prune.NewLimits(e.Gate)}
	p.Binder = bind.NewBinder(e, laterPhases{p}, p.External, config.Input, config.Describing)
	p.Scanner = scan.NewScanner(e, p.Seen)
	return p
}

// Unlimited returns a Planner to which no limit on scans applies, for maintenance and sync.
func (p *Planner) Unlimited() *Planner {
	unlimited := New(p.Statement, p.config)
	unlimited.limits = nil
	return unlimited
}

// Input returns the statement's stream, or nil.
func (p *Planner) Input() *bind.Input { return p.config.Input }

// Purpose says what a query is planned for.
type Purpose int

const (
	// ForStatement is for a query whose SQL the server runs, or builds into other SQL.
	ForStatement Purpose = iota
	// ForClient is for one whose rows go to a client as they are. It may be answered from metadata, or in steps.
	ForClient
	// ForExplain is for one that DuckDB is to plan and not run. No limit applies, and no rows are downloaded.
	ForExplain
	// ForExplainScan stops once it is known which files ForClient would open.
	ForExplainScan
)

// Plan is a query that is ready to run.
type Plan struct {
	*bind.Query
	// Files has a set for each scan.
	Files []prune.FileSet
	// Steps, unless nil, give the SQL to run in the place of the query's.
	Steps *scan.Steps

	input *bind.Input
}

// Prepare binds a query and plans it ForStatement.
func (p *Planner) Prepare(ctx context.Context, sql syntax.UserSQL, options bind.Options) (*Plan, error) {
	q, err := p.Bind(ctx, sql, options)
	if err != nil {
		return nil, err
	}
	return p.Plan(ctx, q, ForStatement)
}

// Plan takes a bound query through the other phases.
func (p *Planner) Plan(ctx context.Context, q *bind.Query, purpose Purpose) (*Plan, error) {
	defer p.Activity.Enter(activity.Planning)()
	limits, mode := p.limits, scan.AllAtOnce
	switch purpose {
	case ForClient:
		mode = scan.MayStep
	case ForExplain, ForExplainScan:
		limits, mode = nil, scan.FootersOnly
	}

	sets, err := p.findFiles(ctx, q, !p.NoPruning && (purpose == ForExplainScan || p.worthProbing(q, limits)))
	if err == nil && purpose != ForExplain && !p.config.Describing {
		sets, err = prune.Refine(ctx, p.Statement, q, sets, reader{p.Scanner, limits})
	}
	if err == nil && (purpose == ForClient || purpose == ForExplainScan) {
		q, sets, err = p.Scanner.CountFromMetadata(ctx, q, sets, mode)
	}
	if err != nil {
		return nil, err
	}
	plan := &Plan{Query: q, Files: sets, input: p.Input()}
	if purpose == ForExplainScan {
		return plan, nil
	}
	if err := p.admit(sets, limits); err != nil {
		return nil, err
	}

	queries, steps, err := p.Scanner.Open(ctx, q, sets, mode)
	if err != nil {
		return nil, err
	}
	for i, query := range queries {
		sets[i].Relation.Define(query)
	}
	plan.Steps = steps
	if steps == nil && purpose != ForExplain {
		err = p.External.FetchColumns(ctx, q.SQL, q.Objects, p.where)
	}
	return plan, err
}

// TargetFilter returns the filter that a query puts on its first scan of bind.TargetName, which it must have.
// No file is opened.
func (p *Planner) TargetFilter(ctx context.Context, sql syntax.UserSQL, target *source.Target) (scanplan.Filter, error) {
	q, err := p.Bind(ctx, sql, bind.Options{Target: target})
	if err != nil {
		return scanplan.Filter{}, err
	}
	sets, err := p.findFiles(ctx, q, true)
	if err != nil {
		return scanplan.Filter{}, q.RestoreError(err)
	}
	return sets[slices.IndexFunc(sets, func(set prune.FileSet) bool { return set.Target == target })].Filter, nil
}

// findFiles analyzes and prunes. Without a probe, the query's conditions are ignored.
func (p *Planner) findFiles(ctx context.Context, q *bind.Query, probe bool) ([]prune.FileSet, error) {
	// Left empty during the probe, a listing would let the optimizer drop the scans that it is joined to.
	err := q.FillListings(ctx)
	requests := analyze.Unfiltered(q)
	if err == nil && probe {
		requests, err = analyze.Filters(ctx, p.Statement, q)
	}
	if err != nil {
		return nil, err
	}
	return prune.Files(ctx, p.Statement, q, requests)
}

// worthProbing is false where a probe, which takes a millisecond or more, could not pay. For tables of one file, it
// pays only if something else depends on the filter.
func (p *Planner) worthProbing(q *bind.Query, limits *prune.Limits) bool {
	if !q.Filtered || q.Target() != nil && q.Target().OnlyFilter {
		return false
	}
	return !p.config.ReadOnly || limits != nil || q.HidesInstants() || slices.ContainsFunc(q.Scans, func(s *bind.Scan) bool {
		version := s.Source.Version()
		return version != nil && version.Files != 1
	})
}

// admit checks file sets against the limits before any file is opened, and records that they are read.
func (p *Planner) admit(sets []prune.FileSet, limits *prune.Limits) error {
	for _, set := range sets {
		set.Source.NoteRead(set.Filter)
		if err := limits.Admit(set); err != nil {
			return err
		}
	}
	for _, set := range sets {
		name, bytes, version := set.Source.Name(), set.Bytes(), cmp.Or(set.Source.Version(), &source.Version{})
		p.Activity.AddScan(activity.Scan{
			Table: name.String(), Schema: name.Schema, Name: name.Name, BytesTotal: max(version.Bytes, bytes), BytesScanned: bytes,
			FilesTotal: int64(set.FilesTotal), FilesScanned: int64(len(set.Files)), FilesCounted: int64(len(set.Counted)),
			Read: marksOf(set.Files), Counted: marksOf(set.Counted),
		})
	}
	return nil
}

func marksOf(files []scanplan.File) (marks []activity.Mark) {
	for i := 0; i < len(files) && len(files) <= activity.MaxMarks; i++ {
		marks = append(marks, activity.MarkOf(files[i].Path))
	}
	return marks
}

// Small reports whether the query is known to read little. It may wait for the start of the statement's input.
func (plan *Plan) Small() bool {
	mayBeLarge := func(function string) bool { return function != "input" || !plan.input.Small() }
	return prune.Bytes(plan.Files) < smallScanBytes && !slices.ContainsFunc(plan.TableFunctions, mayBeLarge)
}

// AllowRewrites is analyze.AllowRewrites, for the last query of a statement.
func (plan *Plan) AllowRewrites(ctx context.Context) error {
	requests := make([]analyze.Request, len(plan.Files))
	for i, set := range plan.Files {
		requests[i] = set.Request
	}
	return analyze.AllowRewrites(ctx, plan.Query, requests)
}

func (p *Planner) where(ctx context.Context, rows, condition string) (string, error) {
	q, err := p.Bind(ctx, syntax.Sprintf("FROM %s WHERE %s", p.Define(rows), condition), bind.Options{})
	if err != nil {
		return "", err
	}
	return q.SQL, nil
}

// laterPhases is the bind.Planner.
type laterPhases struct{ planner *Planner }

func (l laterPhases) Open(ctx context.Context, q *bind.Query) error {
	_, err := l.planner.Plan(ctx, q, ForStatement)
	return err
}

func (l laterPhases) FieldsUsed(ctx context.Context, q *bind.Query, sql string) ([]map[int]bool, error) {
	usage, err := analyze.Columns(ctx, l.planner.Statement, q, sql)
	return usage.Fields, err
}
