package engine

import (
	"errors"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/exec/dml"
	"github.com/flightlake/flightlake/internal/plan"
	"github.com/flightlake/flightlake/internal/service/dataflow"
	"github.com/flightlake/flightlake/internal/sql/syntax"
	"github.com/flightlake/flightlake/internal/table/commit"
)

// maxFlowRuns is lower than a statement's, since each run reads all the flow's sources again.
const maxFlowRuns = 5

// runFlow carries out CALL run_flow in a transaction of its own, which it runs again after a conflict.
func (w *write) runFlow(call *syntax.Procedure) (result outcome, err error) {
	if err := w.checkCommitsAlone("a flow"); err != nil {
		return result, err
	}
	if len(w.sets) != 1 {
		return result, fault.Invalid.Errorf("%s takes one set of parameters", dataflow.Procedure)
	}
	var run *dataflow.Run
	w.txn, w.params = nil, w.sets[0]
	if err := w.read(func(planner *plan.Planner) (err error) {
		run, err = dataflow.Start(w.ctx, dataflow.Config{History: w.engine.flowRuns, Addresses: w.engine.addresses}, planner, call)
		return err
	}); err != nil {
		return result, err
	}
	w.params = nil
	var contested []catalog.Ident
	err = commit.Rerun("the flow can be run again", func(runs int) bool { return runs < maxFlowRuns }, func() (err error) {
		contested, err = w.commitFlow(run, contested)
		return err
	})
	result.listed, err = run.End(w.ctx, err)
	result.RowsInserted, result.RowsUpdated, result.RowsDeleted = run.Changed()
	return result, err
}

func (w *write) commitFlow(run *dataflow.Run, exclusive []catalog.Ident) (written []catalog.Ident, err error) {
	defer fault.Recover(&err)
	txn, err := w.engine.committer.Begin(w.ctx, w.catalog, exclusive...)
	if err != nil {
		return nil, err
	}
	defer txn.Rollback()
	if wanted, err := run.Compute(w.ctx, func() *dml.Runner { return w.runner(txn, w.user) }); !wanted {
		return exclusive, err
	}
	if err := w.checkRights(txn, 0); err != nil {
		return nil, err
	}
	written = txn.Written()
	err = w.commitTxn(txn)
	if _, repeated := errors.AsType[*commit.Repeated](err); repeated { // Another run came first. The next passes over that load alone.
		err = fault.Conflict.Errorf("%s", err.Error())
	}
	return written, err
}
