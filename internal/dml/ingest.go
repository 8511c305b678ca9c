package dml

import (
	"cmp"
	"context"

	"github.com/flightlake/flightlake/internal/bind"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/change"
	"github.com/flightlake/flightlake/internal/commit"
	"github.com/flightlake/flightlake/internal/ddl"
	"github.com/flightlake/flightlake/internal/fault"
	"github.com/flightlake/flightlake/internal/syntax"
	"github.com/flightlake/flightlake/internal/types"
	"github.com/flightlake/flightlake/scd"
)

// Ingest is a bulk load of the statement's stream.
type Ingest struct {
	Table     syntax.Name
	Temporary bool
	// Create allows a table that does not exist. Append or Replace allows one that does.
	Create, Append, Replace bool
	Options                 scd.Options
}

// Ingest carries out a bulk load, or a merge if the options say so.
func (r *Runner) Ingest(ctx context.Context, ingest *Ingest) (change.Result, error) {
	options := ingest.Options
	ident, table, err := r.Locate(ctx, ingest.Table, ingest.Temporary)
	if err == nil && (table != nil && table.View != nil || table == nil && bind.HasSuffix(ident.Name) && !ingest.Replace) {
		table, err = r.Writable(ctx, ingest.Table)
	}
	if err = cmp.Or(options.Validate(), err); err != nil {
		return change.Result{}, err
	}
	switch {
	case options.Apply != "" && !ingest.Append:
		return change.Result{}, fault.Invalid.Errorf("an ingest that merges needs the mode append or create_append")
	case table == nil && !ingest.Create && !options.Create:
		return change.Result{}, r.NoTable(ctx, ident)
	case table != nil && !ingest.Append && !ingest.Replace:
		return change.Result{}, fault.AlreadyExists.Errorf("table %s already exists; to add to it, ingest in the mode append", ident)
	}
	if err := r.useOptions(options, table); err != nil {
		return change.Result{}, err
	}
	// Whoever loses a race to define the table must be able to run again.
	defines := table == nil && ingest.Append || ingest.Replace || options.EvolveSchema
	s, err := r.inputSource(ctx, options.Apply != "" || defines && r.Input.Small())
	switch {
	case err != nil:
		return change.Result{}, err
	case options.Apply != "":
		return r.applyByKey(ctx, syntax.With{}, ident, table, s, options)
	case table == nil || ingest.Replace:
		return r.create(ctx, &ddl.Definition{CreateTable: &syntax.CreateTable{}, Ident: ident, Existing: table}, s)
	case options.EvolveSchema:
		if table, err = ddl.Accommodate(ctx, r.Scope, table, s.columns); err != nil {
			return change.Result{}, err
		}
	}
	return r.append(ctx, table, s, types.Names(s.columns), false)
}

// useOptions adopts the options that apply to any write. The table may not exist yet.
func (r *Runner) useOptions(options scd.Options, table *catalog.Table) error {
	r.Isolation = cmp.Or(options.IsolationLevel, r.Isolation)
	r.OnEmptySource = cmp.Or(options.OnEmptySource, r.OnEmptySource)
	r.Unsorted = r.Unsorted || options.SkipDataSorting
	r.Properties, r.IdempotencyKey, r.DryRun = options.SnapshotProperties, options.IdempotencyKey, options.DryRun
	if err := commit.CheckProperties(r.Properties); err != nil || table == nil {
		return err
	}
	return commit.CheckUnused(table, r.IdempotencyKey)
}
