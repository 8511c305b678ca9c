package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/duckdb"
	"github.com/flightlake/flightlake/internal/exec/change"
	"github.com/flightlake/flightlake/internal/exec/ddl"
	"github.com/flightlake/flightlake/internal/exec/dml"
	"github.com/flightlake/flightlake/internal/exec/maintain"
	"github.com/flightlake/flightlake/internal/exec/query"
	"github.com/flightlake/flightlake/internal/plan"
	"github.com/flightlake/flightlake/internal/plan/bind"
	"github.com/flightlake/flightlake/internal/service/dataflow"
	"github.com/flightlake/flightlake/internal/service/pgsync"
	"github.com/flightlake/flightlake/internal/sql/syntax"
	"github.com/flightlake/flightlake/internal/table/commit"
)

// maxRuns bounds the runs of a statement that keeps losing to other processes.
const maxRuns = 50

// write is a statement that changes the lake, with what it was sent.
type write struct {
	*call
	node  any
	input *bind.Input
	sets  []duckdb.Params
	debug *change.Debug
	// streaming reads the input as it arrives, even for a statement that could meet a conflict.
	streaming bool
	// onSpark says that the statement came while the engine was Spark.
	onSpark bool
}

func (c *call) writeStatement(statement syntax.Statement, rows array.RecordReader) (outcome, error) {
	if err := c.admit(kindWrite, statement); err != nil {
		return outcome{}, err
	}
	if waiting, ok := rows.(interface{ Interrupt() }); ok {
		context.AfterFunc(c.ctx, waiting.Interrupt)
	}
	w := &write{call: c, node: statement.Node, onSpark: statement.OnSpark, sets: []duckdb.Params{nil}}
	if config := c.engine.config; config.DebugUploadPath != "" {
		w.debug = &change.Debug{Root: config.DebugUploadPath, Statement: statement.SQL, Tags: config.DebugUploadTags}
	}
	if err := w.receive(statement, rows); err != nil {
		return outcome{}, err
	}
	if err := c.startSQL(); err != nil {
		return outcome{}, err
	}
	run := w.commit
	switch {
	case dataflow.Handles(w.node):
		run = w.runFlow
	case w.onSpark && goesToSpark(w.node):
		run = w.runOnSpark
	}
	result, err := run()
	if repeated, ok := errors.AsType[*commit.Repeated](err); ok {
		return outcome{Result: Result{SnapshotID: repeated.SnapshotID}}, nil
	}
	if err != nil {
		return outcome{}, err
	}
	c.query.Update(func(stats *QueryStats) { stats.RowsChanged = result.RowsAffected() })
	return result, nil
}

// receive takes the rows that came with a statement as its input, or as its parameters.
func (w *write) receive(statement syntax.Statement, rows array.RecordReader) (err error) {
	streams := statement.Inputs > 0
	switch {
	case streams && len(statement.Params) > 0:
		return fault.Invalid.Errorf("a statement cannot have both input() and parameters")
	case streams && (rows == nil || rows.Schema().NumFields() == 0):
		return fault.Invalid.Errorf("the statement needs an Arrow stream with at least one column; with ADBC, send it by executemany")
	case len(statement.Params) > 0:
		order, err := parameterOrder(statement.Params, rows)
		if err != nil {
			return err
		}
		if batch := dml.Batch(w.node, order); batch != nil {
			w.node, streams = batch, true
		}
	}
	if streams {
		w.input, err = bind.NewInput(w.conn, w.conn.NewStream(w.ctx, rows))
		return err
	}
	w.sets, err = w.bindAll(statement.Params, rows)
	return err
}

// commit runs the statement in the session's transaction, or else in one of its own. In that case
// a conflict is no error: the statement runs again, holding the locks of the tables it writes.
func (w *write) commit() (result outcome, err error) {
	if w.txn != nil {
		err = w.inTransaction(func(txn *commit.Txn) (err error) {
			if result, err = w.run(txn, false); err != nil {
				return err
			}
			return txn.CheckCommittable(w.ctx)
		})
		return result, err
	}
	var contested []catalog.Ident
	for run := 1; ; run++ {
		result, contested, err = w.autocommit(contested)
		if _, repeated := errors.AsType[*commit.Repeated](err); repeated || !errors.Is(err, fault.Conflict) {
			return result, err
		}
		if run == maxRuns || !w.input.Repeatable() {
			return result, fmt.Errorf("nothing was written, and the statement can be sent again: %w", err)
		}
		// A new DuckDB transaction keeps the staged input, and moves now() on.
		for _, sql := range []string{"COMMIT", "BEGIN"} {
			if _, err := w.conn.Exec(w.ctx, sql, nil); err != nil {
				return result, err
			}
		}
	}
}

func (w *write) autocommit(exclusive []catalog.Ident) (result outcome, written []catalog.Ident, err error) {
	txn, err := w.engine.committer.Begin(w.ctx, w.catalog, exclusive...)
	if err != nil {
		return result, nil, err
	}
	defer txn.Rollback()
	// Whoever holds a table's lock cannot wait for another's commit to it.
	if result, err = w.run(txn, len(w.sets) == 1 && exclusive == nil); err != nil {
		return result, exclusive, txn.Explain(w.ctx, err)
	}
	written = txn.Written()
	return result, written, w.commitTxn(txn)
}

// run carries out the statement once for each set of parameters. If it may share a commit, it may also have made it.
func (w *write) run(txn *commit.Txn, mayShare bool) (total outcome, err error) {
	start := txn.Savepoint()
	for _, w.params = range w.sets {
		savepoint, runner := txn.Savepoint(), w.runner(txn, w.user)
		if mayShare {
			runner.Appends, runner.Commit = &w.engine.appends, func() error {
				if err := w.checkRights(txn, start); err != nil {
					return err
				}
				return w.commitTxn(txn)
			}
		}
		result, listed, err := w.dispatch(runner)
		if err != nil {
			return total, err
		}
		if err := runner.Planner.Unstage(w.ctx); err != nil {
			return total, err
		}
		if runner.DryRun { // It may have created or evolved its table.
			txn.RollbackTo(savepoint)
		}
		total.add(Result{result.Inserted, result.Updated, result.Deleted, result.SnapshotID})
		total.listed = append(total.listed, listed...)
	}
	return total, w.checkRights(txn, start)
}

func (w *write) runner(txn *commit.Txn, user User) *dml.Runner {
	defaults := w.settings.write
	options := change.Options{Isolation: defaults.IsolationLevel, Unsorted: defaults.SkipDataSorting, Debug: w.debug}
	writer := change.NewWriter(w.planner(txn, user, plan.Config{Input: w.input}), w.engine.files, options)
	return &dml.Runner{Writer: writer, OnEmptySource: defaults.OnEmptySource, Streaming: w.streaming}
}

// checkRights checks every table in the log again before the commit, in case a statement skipped its own check.
func (w *write) checkRights(txn *commit.Txn, savepoint int) error {
	for _, written := range txn.WrittenSince(savepoint) {
		if err := w.engine.shared.Gate.CheckChange(w.user, written.Schema, Writer); err != nil {
			return err
		}
	}
	return nil
}

func (w *write) dispatch(r *dml.Runner) (result change.Result, listed [][]any, err error) {
	ctx, config := w.ctx, w.engine.config
	maintainer := maintain.Runner{Writer: &r.Writer, DebugPath: config.DebugUploadPath, Erased: w.engine.forgetRows}
	if w.onSpark {
		maintainer.RewriteElsewhere = w.rewriteOnSpark
	}
	switch node := w.node.(type) {
	case *syntax.CreateSchema:
		err = ddl.CreateSchema(ctx, r.Planner, node)
	case *syntax.DropSchema:
		listed, err = ddl.DropSchema(ctx, r.Planner, node)
	case *syntax.DropTable:
		listed, err = ddl.DropTable(ctx, r.Planner, node)
	case *syntax.CreateView:
		err = ddl.CreateView(ctx, r.Planner, node)
	case *syntax.Alter:
		err = ddl.Alter(ctx, r.Planner, node)
	case *syntax.Procedure:
		if pgsync.Handles(node) {
			listed, err = w.callSync(r.Planner, node)
		} else {
			listed, err = maintainer.Call(ctx, node)
		}
	case *maintain.Upkeep:
		err = maintainer.Upkeep(ctx, node)
	case *syntax.Export:
		if node.Delta != nil {
			return w.exportDelta(r, node)
		}
		result.Inserted, err = query.Export(ctx, r.Planner, node)
		listed = [][]any{{result.Inserted}}
	case *syntax.CreateTable:
		result, err = r.CreateTable(ctx, node)
	case *syntax.Insert:
		result, err = r.Insert(ctx, node)
	case *syntax.Merge:
		result, err = r.Merge(ctx, node)
	case *syntax.Apply:
		result, err = r.Apply(ctx, node)
	case *dml.Ingest:
		result, err = r.Ingest(ctx, node)
	default:
		err = fmt.Errorf("no way to run a %T", node)
	}
	return result, listed, err
}
