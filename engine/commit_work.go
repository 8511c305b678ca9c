package engine

import (
	"context"

	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/exec/change"
	"github.com/flightlake/flightlake/internal/exec/keys"
	"github.com/flightlake/flightlake/internal/plan"
	"github.com/flightlake/flightlake/internal/table/commit"
	"github.com/flightlake/flightlake/internal/table/dropped"
	"github.com/flightlake/flightlake/scanplan"
)

// forCommit runs the work on rows that a commit asks for. It takes a connection of its own, since the statements have ended.
func (e *Engine) forCommit(ctx context.Context, txn *commit.Txn, work func(context.Context, *plan.Planner) error) error {
	session := e.internalSession()
	defer session.Close()
	return session.with(ctx, func(c *call) error {
		c.unguarded = true
		if err := c.startSQL(); err != nil {
			return err
		}
		return work(c.ctx, c.planner(txn, c.user, plan.Config{}))
	})
}

// compactForCommit is commit.Config.Compact.
func (e *Engine) compactForCommit(ctx context.Context, txn *commit.Txn, target *catalog.Table, files []scanplan.File) (redone commit.Change, err error) {
	err = e.forCommit(ctx, txn, func(ctx context.Context, planner *plan.Planner) (err error) {
		writer := change.NewWriter(planner, e.files, nil)
		redone, err = writer.Compacted(ctx, target, files)
		return err
	})
	return redone, err
}

// checkKeysForCommit is commit.Config.CheckKeys.
func (e *Engine) checkKeysForCommit(ctx context.Context, txn *commit.Txn, rows commit.NewRows) error {
	return e.forCommit(ctx, txn, func(ctx context.Context, planner *plan.Planner) error {
		_, err := keys.Check(ctx, planner, rows)
		return err
	})
}

// dropped is commit.Config.Dropped. The drop stands even if it cannot be recorded.
func (e *Engine) dropped(t *catalog.Table, purged bool) {
	log := dropped.Log{Store: e.shared.Store, Warehouse: e.shared.Gate.Warehouse}
	if purged {
		_ = log.Remove(t) // UNDROP passes over a record whose table is gone.
	} else if err := log.Add(t); err != nil {
		e.config.Logger.Warn("UNDROP will not find a dropped table; use register_table", "table", t.Ident.String(), "metadata", t.Version, "error", err)
	}
}
