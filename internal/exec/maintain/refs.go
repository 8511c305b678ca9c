package maintain

import (
	"cmp"
	"context"

	"github.com/apache/iceberg-go/table"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/exec/ddl"
	"github.com/flightlake/flightlake/internal/plan/resolve"
	"github.com/flightlake/flightlake/internal/table/commit"
)

func (r *Runner) rollback(ctx context.Context, args arguments) ([]any, error) {
	t, err := r.Writable(ctx, args.table)
	if err != nil {
		return nil, err
	}
	id := args.number("snapshot_id", 0)
	return r.moveBranch(ctx, t, id, func(t *catalog.Table) error { return checkHead(t, id) })
}

func (r *Runner) rollbackToTime(ctx context.Context, args arguments) ([]any, error) {
	t, err := r.Writable(ctx, args.table)
	if err != nil {
		return nil, err
	}
	if t.Branch() != table.MainBranch {
		return nil, fault.Unsupported.Errorf("table %s records only when main changed; for a branch, CALL rollback_to_snapshot", t.Ident)
	}
	then, err := resolve.AtTime(t, args.values["timestamp"])
	if err != nil {
		return nil, err
	}
	return r.moveBranch(ctx, t, then.HeadID(), func(t *catalog.Table) error { return checkHead(t, then.HeadID()) })
}

func (r *Runner) fastForward(ctx context.Context, args arguments) ([]any, error) {
	t, err := r.table(ctx, args)
	if err = cmp.Or(err, catalog.CheckNotMaterialized(t)); err != nil {
		return nil, err
	}
	branch := resolve.RefName(t, args.values["branch"])
	to, err := resolve.Ref(t, resolve.RefName(t, args.values["to"]), "")
	if err == nil && branch != table.MainBranch {
		_, err = resolve.Ref(t, branch, table.BranchRef)
	}
	if err != nil {
		return nil, err
	}
	return r.moveBranch(ctx, t.On(branch), to.SnapshotID, func(t *catalog.Table) error {
		if err := checkHead(t, to.SnapshotID); err != nil {
			return err
		}
		// Compactions since the fork changed no row, so nothing is lost with them.
		if last := commit.LastChange(t); last != 0 && !commit.Descends(t.At(t.Metadata.SnapshotByID(to.SnapshotID), t.Schema), last) {
			return fault.Invalid.Errorf("table %s: %s has commits that %s lacks, which a fast-forward would lose; write %[3]s again on a new branch of %[2]s",
				t.Ident, branch, args.values["to"])
		}
		return nil
	})
}

func checkHead(t *catalog.Table, id int64) error {
	snapshot, err := resolve.Snapshot(t, id)
	if err != nil {
		return err
	}
	return resolve.CheckFit(t, snapshot)
}

// moveBranch points the branch that a table is on at a snapshot, if check allows that at the commit too.
func (r *Runner) moveBranch(ctx context.Context, t *catalog.Table, id int64, check func(*catalog.Table) error) ([]any, error) {
	report := []any{nil, id}
	if head := t.Head(); head != nil {
		report[0] = head.SnapshotID
	}
	r.Txn.Edit(t.Ident, func(latest *catalog.Table) ([]table.Update, error) {
		return commit.MoveWithLedger(latest, t.Branch(), id), check(latest.On(t.Branch()))
	})
	if _, err := r.Txn.Load(ctx, t.Ident); err != nil {
		return nil, err
	}
	return report, ddl.CheckSnapshot(ctx, r.Planner, t, id)
}
