// Package deltawrite writes the rows of a query to a Delta Lake table, as one commit.
//
// Prepare does all that can fail for the data's sake, and leaves files that no reader sees. Commit
// then only adds an entry to the log. A merge rewrites the files in which it changes a row.
package deltawrite

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/exec/dml"
	"github.com/flightlake/flightlake/internal/plan/bind"
	"github.com/flightlake/flightlake/internal/plan/source"
	"github.com/flightlake/flightlake/internal/sql/syntax"
	"github.com/flightlake/flightlake/internal/table/delta"
	"github.com/flightlake/flightlake/scanplan"
	"github.com/flightlake/flightlake/scd"
)

// Mode says what becomes of the rows that a table has.
type Mode string

const (
	// Create makes a table where there is none.
	Create Mode = "create"
	// Append keeps them.
	Append Mode = "append"
	// Overwrite removes them.
	Overwrite Mode = "overwrite"
	// Upsert replaces those whose keys the source has.
	Upsert Mode = "upsert"
	// CDC replaces or deletes those, as the source's __change_type says.
	CDC Mode = "cdc"
)

var effects = map[Mode]delta.Effect{
	Create: delta.AddsRows, Append: delta.AddsRows, Overwrite: delta.RemovesFiles, Upsert: delta.ChangesRows, CDC: delta.ChangesRows,
}

// Target is a table, and how to write to it.
type Target struct {
	// Path is a directory or an s3:// prefix, under an export path.
	Path string
	// Mode is Create if empty.
	Mode Mode
	// Keys, SequenceColumn and InOrder are for Upsert and CDC, and mean what they do for APPLY.
	Keys           []string
	SequenceColumn string
	InOrder        bool
	// PartitionBy lays out a table that the write creates, and must be true of one that exists.
	PartitionBy []string
	// Create lets the other modes make the table too.
	Create bool
	// EvolveSchema adds the source's new columns and struct fields.
	EvolveSchema bool
	// Exact refuses a value that its column would round.
	Exact bool
}

// Validate refuses what can be told to be wrong without the table.
func (t Target) Validate() error {
	effect, known := effects[cmp.Or(t.Mode, Create)]
	switch {
	case !known:
		return fault.Invalid.Errorf("the mode %q is not one of create, append, overwrite, upsert and cdc", t.Mode)
	case effect == delta.ChangesRows && len(t.Keys) == 0:
		return fault.Invalid.Errorf("the mode %s needs keys, the columns that identify a row", t.Mode)
	case effect != delta.ChangesRows && (len(t.Keys) > 0 || t.SequenceColumn != ""):
		return fault.Invalid.Errorf("keys and sequence_column are for the modes upsert and cdc, not %s", cmp.Or(t.Mode, Create))
	}
	return nil
}

// write is the work of one Prepare.
type write struct {
	*Pending
	Target
	runner  *dml.Runner
	source  *dml.Foreign
	removed []scanplan.File
}

// Prepare runs a query and stores the table's new data files. The query passes the gate like any
// other, and may read what names stand for. The caller must Commit or Abort the result, for which
// the runner's connection is no longer needed. After an error nothing is left.
func Prepare(ctx context.Context, r *dml.Runner, target Target, query syntax.UserSQL, names bind.Names) (_ *Pending, err error) {
	planner := r.Planner
	location, err := planner.Gate.CheckDeltaWrite(planner.User, target.Path)
	if err != nil {
		return nil, err
	}
	target.Mode = cmp.Or(target.Mode, Create)
	w := &write{Pending: &Pending{planner: planner, table: source.DeltaAt(planner.Statement, location)}, Target: target, runner: r}
	if err := target.Validate(); err != nil {
		return nil, w.about(err)
	}
	if w.source, err = r.Foreign(ctx, query, names, types.Rounding(!target.Exact)); err != nil {
		return nil, err
	}
	if err = w.open(ctx); err == nil {
		err = w.run(ctx)
	}
	if err != nil {
		w.Abort()
		return nil, w.about(err)
	}
	return w.Pending, nil
}

// checkVacant refuses a directory that holds others' directories, whose files a VACUUM would delete.
func (w *write) checkVacant() error {
	_, dirs, err := w.table.Store.Children(w.table.Location)
	if i := slices.IndexFunc(dirs, func(dir string) bool { return !strings.HasPrefix(dir, "_") && !strings.HasPrefix(dir, ".") }); i >= 0 {
		return fault.Invalid.Errorf("it is no table, but has the directory %s; give a new table a directory of its own", dirs[i])
	}
	return err
}

// open finds the base of the change, and the definition that the table is to have.
func (w *write) open(ctx context.Context) (err error) {
	c, columns := &w.change, w.source.Columns()
	hasChangeType := quote.Match(scd.ChangeTypeColumn, types.Names(columns)) >= 0
	switch {
	case w.Mode == CDC && !hasChangeType:
		return fault.Invalid.Errorf("the mode cdc needs the column %s in the source; without it, use the mode upsert", scd.ChangeTypeColumn)
	case w.Mode == Upsert && hasChangeType:
		return fault.Invalid.Errorf("the source has the column %s; use the mode cdc, or leave it out", scd.ChangeTypeColumn)
	case w.Mode == CDC:
		columns = slices.DeleteFunc(slices.Clone(columns), func(c types.Column) bool { return strings.EqualFold(c.Name, scd.ChangeTypeColumn) })
	}
	if c.Base = w.planner.DeltaReads()[w.table.Location]; c.Base != nil { // The source depends on the table.
		c.Read = &scanplan.Filter{}
	} else {
		c.Base, err = w.table.Open(ctx, delta.Latest)
	}
	switch {
	case errors.Is(err, delta.ErrNoTable) && (w.Create || w.Mode == Create):
		if err := w.checkVacant(); err != nil {
			return err
		}
		if c.Definition, err = delta.Define(columns, w.PartitionBy); err != nil {
			return err
		}
		c.Base = w.table.Empty(c.Definition)
	case err != nil:
		return err
	case w.Mode == Create:
		return fault.AlreadyExists.Errorf("it exists; to write to it, use the mode append, overwrite, upsert or cdc")
	}
	if has := c.Base.Metadata.PartitionColumns; len(w.PartitionBy) > 0 && !slices.EqualFunc(has, w.PartitionBy, strings.EqualFold) {
		return fault.Invalid.Errorf("it is partitioned by (%s), not (%s), and a write cannot change that", strings.Join(has, ", "), strings.Join(w.PartitionBy, ", "))
	}
	if err := c.Base.CheckWritable(effects[w.Mode]); err != nil {
		return err
	}
	c.Definition = c.Base.Definition
	if w.EvolveSchema {
		c.Definition, err = c.Base.Evolve(columns)
		return err
	}
	names := types.FieldNames(c.Definition.Schema.Fields())
	for _, column := range columns {
		if quote.Match(column.Name, names) < 0 && !strings.EqualFold(column.Name, w.SequenceColumn) {
			return fault.Invalid.Errorf("the source has the column %q, which the table lacks%s", column.Name,
				cmp.Or(fault.Suggest(column.Name, names), "; leave it out, or set evolve_schema"))
		}
	}
	return nil
}
