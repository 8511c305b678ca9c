package engine

import (
	"context"
	"errors"
	"time"

	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/exec/dml"
	"github.com/flightlake/flightlake/internal/service/matview"
	"github.com/flightlake/flightlake/internal/sql/syntax"
	"github.com/flightlake/flightlake/internal/table/materialized"
)

// createMaterialized carries out CREATE MATERIALIZED VIEW.
func (w *write) createMaterialized(create *syntax.CreateView) (outcome, error) {
	chain, unlock, err := w.planChain(func(r *matview.Runner) (*matview.Chain, error) { return r.ChainBelow(w.ctx, create) })
	if err != nil {
		return outcome{}, err
	}
	defer unlock()
	for _, view := range chain.Views {
		if _, err := w.refreshOne(view, chain, ""); err != nil {
			return outcome{}, matview.Disclose(err, view, w.user)
		}
	}
	started := time.Now()
	made, err := w.onView(w.settings.timeZone, func(r *matview.Runner) (matview.Outcome, error) { return r.Create(w.ctx, create, chain) })
	if err == nil && made.Kind != "" { // A view that it replaces may have been failing.
		w.engine.views.Finished(made.View, started, nil)
	}
	return outcome{Result: Result{RowsInserted: made.Inserted, SnapshotID: made.SnapshotID}}, err
}

// refresh carries out REFRESH, for a user or for the scheduler.
func (w *write) refresh(refresh *syntax.Refresh, scheduled bool) (outcome, error) {
	chain, unlock, err := w.planChain(func(r *matview.Runner) (*matview.Chain, error) { return r.ChainTo(w.ctx, refresh.View, scheduled) })
	if err != nil {
		return outcome{}, err
	}
	defer unlock()
	var last matview.Outcome
	asker := w.user
	if scheduled { // The error is kept for the view's owner, who need not own those below it.
		asker = User{Name: chain.Views[len(chain.Views)-1].Owner}
	}
	for i, view := range chain.Views {
		started, isLast, whyFull := time.Now(), i == len(chain.Views)-1, ""
		if isLast && refresh.Full {
			whyFull = "FULL was asked for"
		}
		last, err = w.refreshOne(view, chain, whyFull)
		if w.ctx.Err() == nil && (!isLast || !scheduled) { // The scheduler records its own.
			w.engine.views.Finished(view.Ident, started, err)
		}
		if err != nil {
			return outcome{}, matview.Disclose(err, view, asker)
		}
	}
	return outcome{Result: resultOf(last.Result), listed: [][]any{last.Report()}}, nil
}

// planChain finds the views to refresh. Outside a transaction it waits for its turn at them, and then looks again.
func (w *write) planChain(plan func(*matview.Runner) (*matview.Chain, error)) (chain *matview.Chain, unlock func(), err error) {
	look := func() error {
		_, err := w.onView(w.settings.timeZone, func(r *matview.Runner) (_ matview.Outcome, err error) {
			chain, err = plan(r)
			return matview.Outcome{}, err
		})
		return err
	}
	if err := look(); err != nil || w.txn != nil || len(chain.Views) == 0 {
		return chain, func() {}, err
	}
	if unlock, err = w.engine.views.Lock(w.ctx, chain); err != nil {
		return nil, nil, err
	}
	if err := look(); err != nil {
		unlock()
		return nil, nil, err
	}
	return chain, unlock, nil
}

func (w *write) refreshOne(view *materialized.View, chain *matview.Chain, whyFull string) (matview.Outcome, error) {
	run := func(r *matview.Runner) (matview.Outcome, error) { return r.Refresh(w.ctx, view, chain, whyFull) }
	result, err := w.onView(view.TimeZone, run)
	if w.goCold(err) {
		result, err = w.onView(view.TimeZone, run)
	}
	if failed, mayGoInFull := errors.AsType[*matview.IncrementalError](err); mayGoInFull {
		whyFull = failed.Reason()
		result, err = w.onView(view.TimeZone, run)
	}
	w.engine.metrics.observeRefresh(result.Kind, err)
	return result, err
}

// onView runs one step of a statement on materialized views, in a time zone, as a statement of its own would run.
func (w *write) onView(zone string, run func(*matview.Runner) (matview.Outcome, error)) (result matview.Outcome, err error) {
	w.handler.write = func(w *write, r *dml.Runner) (_ outcome, err error) {
		// That drops what an earlier step or attempt has staged.
		if err := w.conn.Restart(w.ctx); err != nil {
			return outcome{}, err
		}
		if _, err := w.conn.Exec(w.ctx, "SET SESSION TimeZone = "+quote.Text(zone), nil); err != nil {
			return outcome{}, err
		}
		result, err = run(&matview.Runner{Writer: r.Writer, Logins: w.engine.logins})
		return outcome{}, err
	}
	_, err = w.commit()
	return result, err
}

// scheduledRefresh returns what the scheduler calls to refresh a view in a session.
func scheduledRefresh(session *Session) func(context.Context, catalog.Ident) error {
	return func(ctx context.Context, view catalog.Ident) error {
		return session.with(ctx, func(c *call) error {
			c.track(kindRefresh, "refresh of "+view.String())
			c.noEarlySubqueries = true
			if err := c.startSQL(); err != nil {
				return err
			}
			_, err := c.newWrite(handler{}).refresh(&syntax.Refresh{View: syntax.Name{catalog.Name, view.Schema, view.Name}}, true)
			return err
		})
	}
}
