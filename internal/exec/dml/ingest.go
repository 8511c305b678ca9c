package dml

import (
	"cmp"
	"context"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/exec/change"
	"github.com/flightlake/flightlake/internal/exec/ddl"
	"github.com/flightlake/flightlake/internal/plan/bind"
	"github.com/flightlake/flightlake/internal/plan/resolve"
	"github.com/flightlake/flightlake/internal/sql/syntax"
	"github.com/flightlake/flightlake/internal/table/commit"
	"github.com/flightlake/flightlake/scd"
)

// Ingest is a bulk load of the statement's stream, or of a query.
type Ingest struct {
	Table     syntax.Name
	Temporary bool
	// Create allows a table that does not exist. Append or Replace allows one that does.
	Create, Append, Replace bool
	Options                 scd.Options
	// Query takes the place of the stream, and may read what Names stand for.
	Query syntax.UserSQL
	Names bind.Names
	// ReplaceWhere has an append remove the rows that meet it.
	ReplaceWhere syntax.UserSQL
}

// Ingest returns the change set of a bulk load, or of a merge if the options say so.
func (r *Runner) Ingest(ctx context.Context, ingest *Ingest) (change.Set, error) {
	ident, table, err := r.ResolveIngest(ctx, ingest)
	if err != nil {
		return change.Set{}, err
	}
	if err := r.adopt(ingest.Options, table); err != nil {
		return change.Set{}, err
	}
	return r.ingest(ctx, ingest, ident, table)
}

// ResolveIngest returns the table of a load, which is nil if it is to be created.
func (r *Runner) ResolveIngest(ctx context.Context, ingest *Ingest) (catalog.Ident, *catalog.Table, error) {
	options := ingest.Options
	ident, table, err := r.Locate(ctx, ingest.Table, ingest.Temporary)
	if err == nil && (table != nil && table.Noun() != "table" || table == nil && resolve.HasSuffix(ident.Name) && !ingest.Replace) {
		table, err = r.Writable(ctx, ingest.Table)
	}
	switch err = cmp.Or(options.Validate(), err); {
	case err != nil:
	case options.Apply != "" && (!ingest.Append || ingest.ReplaceWhere != ""):
		err = fault.Invalid.Errorf("an ingest that merges needs the mode append or create_append")
	case table == nil && !ingest.Create && !options.Create:
		err = r.NoTable(ctx, ident)
	case table != nil && !ingest.Append && !ingest.Replace: // The same load, sent again, is no error.
		err = cmp.Or(commit.CheckUnused(table, options.IdempotencyKey),
			fault.AlreadyExists.Errorf("table %s already exists; to add to it, ingest in the mode append", ident))
	}
	return ident, table, err
}

func (r *Runner) ingest(ctx context.Context, ingest *Ingest, ident catalog.Ident, table *catalog.Table) (change.Set, error) {
	options := ingest.Options
	s, err := r.ingestSource(ctx, ingest, table)
	var layout *syntax.CreateTable
	if err == nil {
		layout, err = syntax.ParseLayout(r.Conn, options.PartitionedBy, options.SortedBy)
	}
	switch {
	case err != nil:
		return change.Set{}, err
	case options.Apply != "":
		return r.applyByKey(ctx, syntax.With{}, ident, table, s, options)
	case table == nil || ingest.Replace:
		return r.create(ctx, &ddl.Definition{CreateTable: layout, Ident: ident, Existing: table}, s)
	case options.EvolveSchema:
		if table, err = ddl.Accommodate(ctx, r.Planner, table, s.columns); err != nil {
			return change.Set{}, err
		}
	}
	if err := ddl.CheckLayout(table, layout); err != nil {
		return change.Set{}, err
	}
	if ingest.ReplaceWhere != "" {
		return r.replace(ctx, &syntax.Insert{Target: syntax.Target{Table: ingest.Table}, ReplaceWhere: ingest.ReplaceWhere}, table, s, types.Names(s.columns))
	}
	return r.append(ctx, table, s, types.Names(s.columns), false)
}

func (r *Runner) ingestSource(ctx context.Context, ingest *Ingest, table *catalog.Table) (*rowSource, error) {
	if ingest.Query != "" {
		s, err := r.querySource(ctx, syntax.With{}, ingest.Query, bind.Options{Names: ingest.Names})
		if err == nil {
			s.rounding = types.Exact
		}
		return s, err
	}
	// Whoever loses a race to define the table, or to replace its rows, must be able to run again.
	defines := table == nil && ingest.Append || ingest.Replace || ingest.Options.EvolveSchema
	replacesRows := table != nil && ingest.ReplaceWhere != ""
	return r.inputSource(ctx, ingest.Options.Apply != "" || replacesRows || hasIdentity(table) || defines && r.Planner.Input().Small())
}

// adopt puts a statement's own options over the session's. The table may not exist yet.
func (r *Runner) adopt(options scd.Options, table *catalog.Table) error {
	r.OnEmptySource = cmp.Or(options.OnEmptySource, r.OnEmptySource)
	r.Defaults = change.Options{
		Isolation: cmp.Or(options.IsolationLevel, r.Defaults.Isolation), Unsorted: r.Defaults.Unsorted || options.SkipDataSorting,
		Properties: options.SnapshotProperties, IdempotencyKey: options.IdempotencyKey, DryRun: options.DryRun,
	}
	return cmp.Or(commit.CheckProperties(options.SnapshotProperties), commit.CheckUnused(table, options.IdempotencyKey))
}
