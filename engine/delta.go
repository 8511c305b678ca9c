package engine

import (
	"cmp"
	"errors"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/exec/deltawrite"
	"github.com/flightlake/flightlake/internal/exec/dml"
	"github.com/flightlake/flightlake/internal/plan/inspect"
	"github.com/flightlake/flightlake/internal/sql/syntax"
)

var deltaColumns = inspect.Numbers("rows_inserted", "rows_updated", "rows_deleted", "version")

// exportDelta carries out COPY … (FORMAT delta).
func (w *write) exportDelta(r *dml.Runner, export *syntax.Export) (outcome, error) {
	if len(w.sets) > 1 { // After a conflict, the sets that were committed would run again.
		return outcome{}, fault.Unsupported.Errorf("COPY to a Delta table takes one set of parameters; send many rows through input()")
	}
	if err := w.checkCommitsAlone("COPY to a Delta table"); err != nil {
		return outcome{}, err
	}
	o := export.Delta
	pending, err := deltawrite.Prepare(w.ctx, r, deltawrite.Target{
		Path: export.Path, Mode: deltawrite.Mode(o.Mode), Keys: o.Keys, SequenceColumn: o.SequenceColumn, PartitionBy: o.PartitionBy,
		Create: true, InOrder: o.InOrder, EvolveSchema: o.EvolveSchema,
	}, export.Query, nil)
	if err == nil {
		err = pending.Commit(w.ctx)
	}
	if errors.Is(err, fault.Conflict) { // The statement may run again on this connection.
		err = cmp.Or(r.Planner.Unstage(w.ctx), err)
	}
	if err != nil {
		return outcome{}, err
	}
	row := []any{pending.Inserted, pending.Updated, pending.Deleted, nil}
	if pending.Version != nil {
		row[3] = *pending.Version
	}
	return outcome{Result: resultOf(pending.Result), listed: [][]any{row}}, nil
}
