// Package matview creates materialized views and keeps them fresh.
//
// A view is a plain table whose properties record its query, and the snapshots of its sources that the rows reflect
// (package materialized). A refresh runs in these steps:
//
//	sources.go   bind the query, and choose for each source a snapshot that agrees with the other views that it reads
//	keys.go      choose the view's keys: columns whose values a changed row determines
//	touched.go   follow the sources' changes through the query, to the values of the keys that they touch
//	slice.go     run the query for just those values, and write how its rows differ from the stored ones
//
// The last step runs the user's own query, whatever its aggregates are. So the result is right as long as no touched
// value is missed, and touched.go has the argument for that. Whenever a step is in doubt, the view is computed in full.
package matview

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/flightlake/flightlake/internal/auth"
	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/exec/change"
	"github.com/flightlake/flightlake/internal/exec/ddl"
	"github.com/flightlake/flightlake/internal/plan"
	"github.com/flightlake/flightlake/internal/plan/bind"
	"github.com/flightlake/flightlake/internal/plan/inspect"
	"github.com/flightlake/flightlake/internal/sql/syntax"
	"github.com/flightlake/flightlake/internal/table/commit"
	"github.com/flightlake/flightlake/internal/table/materialized"
)

// The kinds of refresh. None has committed nothing.
const (
	None        = "none"
	Incremental = "incremental"
	Full        = "full"
)

// Runner carries out one attempt at one statement on a view. Its Writer has the rights of the caller.
type Runner struct {
	change.Writer
	Logins *auth.Authenticator
}

// Outcome is what a refresh has done. Reason says why it was Full.
type Outcome struct {
	change.Result
	View         catalog.Ident
	Kind, Reason string
}

// ReportColumns are those of Report.
var ReportColumns = slices.Concat(inspect.Texts("refresh", "reason"), inspect.Numbers("rows_inserted", "rows_deleted"))

// Report returns the row that REFRESH gives.
func (o Outcome) Report() []any {
	return []any{o.Kind, inspect.OrNull(o.Reason), o.Inserted, o.Deleted}
}

// refresh is one attempt to bring one view up to date. Its Writer has the rights of the view's owner.
type refresh struct {
	change.Writer
	view    *materialized.View
	sources *sources
	// query is the view's, bound to those sources, and columns are its own.
	query   *bind.Query
	columns []types.Column
	started time.Time
	// changedView names a plain view or a macro that the query uses, and that is not as the owner saw it.
	changedView string
}

// Create carries out CREATE MATERIALIZED VIEW, once the views in a chain have been refreshed.
func (r *Runner) Create(ctx context.Context, create *syntax.CreateView, chain *Chain) (_ Outcome, err error) {
	d, err := ddl.Locate(ctx, r.Planner, create.Head)
	if d == nil {
		return Outcome{}, err
	}
	defer func() { err = about(d.Ident, err) }()
	view, err := r.define(ctx, d, create)
	if err != nil {
		return Outcome{}, err
	}
	f := r.newRefresh(view, r.User, chain)
	f.RightsIn = f.notePlainView
	if err := f.bind(ctx); err != nil {
		return Outcome{}, err
	}
	for _, column := range f.columns {
		view.Types = append(view.Types, column.Type.Text)
	}
	view.Grant = r.Logins.Grant(r.User, grantSubject(view)...)
	r.Txn.Redefine(d.Ident, []table.Update{table.NewSetPropertiesUpdate(iceberg.Properties{materialized.DefinitionProperty: materialized.Encode(view.Definition)})})
	return f.overwrite(ctx, "it was created")
}

// define makes the table for a view.
func (r *Runner) define(ctx context.Context, d *ddl.Definition, create *syntax.CreateView) (*materialized.View, error) {
	if d.Ident.Schema == catalog.TempSchema {
		return nil, fault.Unsupported.Errorf("it cannot be temporary")
	}
	d.Properties = materialized.WithCanonicalNames(d.Properties)
	stored, columns, err := ddl.DescribeView(ctx, r.Planner, d.Ident, create)
	if _, badLag := materialized.TargetLag(d.Properties); err != nil || badLag != nil {
		return nil, cmp.Or(err, badLag)
	}
	d.Columns, d.Inferred, d.Materialized = columns, true, true
	t, err := d.Define(ctx, r.Planner)
	if err != nil {
		return nil, err
	}
	if _, stated := d.Properties[materialized.LagProperty]; !stated && d.Existing != nil {
		r.Txn.Redefine(d.Ident, []table.Update{table.NewRemovePropertiesUpdate([]string{materialized.LagProperty})})
	}
	return &materialized.View{Table: t, Definition: materialized.Definition{
		SQL: string(stored.SQL), Schema: stored.Schema, SearchPath: stored.SearchPath, TimeZone: r.TimeZone,
		SourceColumns: stored.SourceColumns, Columns: stored.Columns, Owner: r.User.Name,
	}}, nil
}

// Refresh brings one of a chain's views up to date. The connection must be in the view's time zone. Unless whyFull is
// empty, it recomputes all rows. An error may be an *IncrementalError.
func (r *Runner) Refresh(ctx context.Context, planned *materialized.View, chain *Chain, whyFull string) (_ Outcome, err error) {
	defer func() { err = about(planned.Ident, err) }()
	t, err := r.Txn.Load(ctx, planned.Ident)
	if err != nil {
		return Outcome{}, err
	}
	if t == nil || t.Properties()[materialized.DefinitionProperty] != planned.Properties()[materialized.DefinitionProperty] {
		return Outcome{}, fault.NotFound.Errorf("it has just been dropped or replaced")
	}
	view, err := materialized.Read(t)
	if err != nil {
		return Outcome{}, err
	}
	if view.RefreshedAt != planned.RefreshedAt { // Another server came first, perhaps with later snapshots than the chain's.
		chain = &Chain{}
	}
	owner, err := r.ownerOf(view)
	if err != nil {
		return Outcome{}, err
	}
	f := r.newRefresh(view, owner, chain)
	if !r.Logins.IsOpen() {
		f.RightsIn = f.rightsIn
	}
	f.Writer = change.NewWriter(f.Planner.Unlimited(), f.Files, nil)
	if err := cmp.Or(f.Authorize(view.Ident.Schema), f.bind(ctx)); err != nil {
		return Outcome{}, f.blameSources(ctx, err)
	}
	if err := f.checkTypes(); err != nil {
		return Outcome{}, f.blameSources(ctx, err)
	}
	return f.run(ctx, whyFull)
}

func about(view catalog.Ident, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("materialized view %s: %w", view, err)
}

func (r *Runner) newRefresh(view *materialized.View, owner auth.User, chain *Chain) *refresh {
	f := &refresh{view: view, sources: newSources(r.Txn, view.Table, chain), started: time.Now()}
	e := *r.Statement
	e.User, e.TimeZone = owner, view.TimeZone
	e.Intercept = f.sources.read
	e.System = func(name catalog.Ident) (*inspect.Table, error) {
		return nil, fault.Invalid.Errorf("it cannot read %s, which differs from one server and session to another", name)
	}
	f.Writer = change.NewWriter(plan.New(&e, plan.Config{}), r.Files, nil)
	return f
}

// run takes the cheapest way that is sure to be right.
func (f *refresh) run(ctx context.Context, whyFull string) (Outcome, error) {
	if whyFull == "" && f.view.WasWritten() {
		whyFull = "something other than a refresh has written to it"
	}
	unchanged := f.sources.areSame(f.view.Sources)
	switch whyFull = cmp.Or(whyFull, f.sources.whyIncomparable(f.view.Sources)); {
	case whyFull != "":
	case f.sources.varies == "" && unchanged:
		return Outcome{Kind: None}, nil
	case unchanged: // The rows often are too, and then nothing is committed.
		result, err := f.replaceSlice(ctx, nil)
		if err != nil || result.SnapshotID == 0 {
			return Outcome{Kind: None}, err
		}
		return f.record(Outcome{Result: result, Kind: Full, Reason: f.sources.varies}), nil
	case f.sources.varies != "":
		whyFull = f.sources.varies
	default:
		result, reason, err := f.increment(ctx)
		if err != nil {
			return Outcome{}, incrementalError(ctx, err)
		} else if whyFull = reason; reason == "" {
			return f.record(Outcome{Result: result, Kind: Incremental}), nil
		}
	}
	return f.overwrite(ctx, whyFull)
}

// IncrementalError is one that a full refresh need not meet. Following a change evaluates parts of the query for rows
// that the whole would leave out first, and may need more memory.
type IncrementalError struct{ error }

func (e *IncrementalError) Unwrap() error { return e.error }

// Reason says why the view is then refreshed in full. The error itself may show rows that its readers are not to see.
func (e *IncrementalError) Reason() string {
	if strings.Contains(e.Error(), reasonEqualValues) {
		return reasonEqualValues
	}
	return "following the changes failed"
}

func incrementalError(ctx context.Context, err error) error {
	if ctx.Err() != nil || fault.KindOf(err) == fault.Conflict {
		return err
	}
	return &IncrementalError{err}
}

// overwrite replaces all rows.
func (f *refresh) overwrite(ctx context.Context, reason string) (Outcome, error) {
	rows, err := f.Planner.Prepare(ctx, "FROM "+syntax.UserSQL(quote.Name(resultName)), bind.Options{Names: f.names})
	if err != nil {
		return Outcome{}, err
	}
	result, err := f.Write(ctx, change.Set{Table: f.view.Table, Append: rows.SQL, Small: rows.Small(), Fresh: true, Refreshes: true})
	if err != nil {
		return Outcome{}, rows.RestoreError(err)
	}
	result.Deleted = f.view.EstimatedRows()
	return f.record(Outcome{Result: result, Kind: Full, Reason: reason}), nil
}

// record adds to the commit what the rows now reflect.
func (f *refresh) record(o Outcome) Outcome {
	state := materialized.Encode(materialized.State{
		Sources: f.sources.all(), Varies: f.sources.varies, Snapshot: cmp.Or(o.SnapshotID, commit.LastChange(f.view.Table)),
		RefreshedAt: max(f.started.UnixMilli(), f.view.RefreshedAt+1), Kind: o.Kind, Reason: o.Reason,
	})
	before := f.view.Properties()[materialized.StateProperty]
	f.Txn.Edit(f.view.Ident, func(latest *catalog.Table) ([]table.Update, error) {
		if latest.Properties()[materialized.StateProperty] != before {
			return nil, fault.Conflict.Errorf("another writer has refreshed or replaced the view")
		}
		return []table.Update{table.NewSetPropertiesUpdate(iceberg.Properties{materialized.StateProperty: state})}, nil
	})
	o.View = f.view.Ident
	return o
}
