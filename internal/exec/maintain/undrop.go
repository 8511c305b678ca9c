package maintain

import (
	"context"
	"errors"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/exec/ddl"
	"github.com/flightlake/flightlake/internal/plan"
	"github.com/flightlake/flightlake/internal/sql/syntax"
	"github.com/flightlake/flightlake/internal/table/cleanup"
	"github.com/flightlake/flightlake/internal/table/dropped"
)

// Undrop brings back the table that was last dropped under a name. Unlike register_table it needs no admin, since
// the table returns to the schema that it was in.
func Undrop(ctx context.Context, planner *plan.Planner, undrop *syntax.Undrop) error {
	d, err := ddl.Locate(ctx, planner, &syntax.CreateTable{Table: undrop.Table})
	if errors.Is(err, fault.AlreadyExists) {
		return fault.AlreadyExists.Errorf("%s exists; rename it, and then run UNDROP", undrop.Table)
	} else if err != nil {
		return err
	}
	if planner.Txn.HasDropped(d.Ident) { // That drop is not on record yet, so an older table would come back.
		return fault.Invalid.Errorf("table %s was dropped in this transaction; ROLLBACK to keep it, or COMMIT and then run UNDROP", d.Ident)
	}
	candidates, err := dropped.Log{Store: planner.Store, Warehouse: planner.Gate.Warehouse}.Named(d.Ident)
	if err != nil {
		return err
	}
	for _, metadata := range candidates {
		if still, err := isStillDropped(ctx, planner, d.Ident, metadata); err != nil {
			return err
		} else if still {
			_, err = register(ctx, planner, d.Ident, metadata)
			return err
		}
	}
	return fault.NotFound.Errorf("no table %s is known to have been dropped with its files kept; if you have its location, call register_table", d.Ident)
}

func isStillDropped(ctx context.Context, planner *plan.Planner, ident catalog.Ident, metadata string) (bool, error) {
	if !planner.Gate.Reaches(metadata) {
		return false, nil
	}
	if exists, err := planner.Store.IsFile(metadata); !exists || err != nil {
		return false, err
	}
	t, err := catalog.Read(ctx, planner.Store, ident, metadata)
	if err != nil {
		return false, err
	}
	live, err := cleanup.Others(ctx, planner.Txn.Glance(), t)
	_, isBack := live[cleanup.Resolve(t.Location())]
	return !isBack, err
}
