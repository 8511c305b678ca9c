package commit

import (
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/table/constraint"
)

// Every row of a table meets its constraints, because of two checks: a write checks its rows against the constraints that it
// saw, and an ALTER checks a constraint against the rows that it saw. When the two overlap, neither has seen the other, so
// whichever commits second conflicts.

// RowsChecked has the transaction conflict with any change that another makes to a table's rows, on any branch.
func (t *Txn) RowsChecked(ident catalog.Ident) {
	t.add(step{ident: ident, usedRules: true, checkedRows: true})
}

// RulesUsed has it conflict with a change to the table's constraints, as a step that adds rows does by itself.
func (t *Txn) RulesUsed(ident catalog.Ident) { t.add(step{ident: ident, usedRules: true}) }

func checkConstraints(pinned, latest *catalog.Table, steps []step) (problem string) {
	reliesOnRules := func(s step) bool {
		return s.updates != nil || s.usedRules || s.change != nil && !s.change.KeepsRows && len(s.change.Added) > 0
	}
	switch {
	case !slices.ContainsFunc(steps, reliesOnRules):
	case constraint.Differ(pinned, latest), pinned.Schema.ID != latest.Schema.ID && requiresMore(pinned.Schema, latest.Schema.Fields()):
		return "changed the constraints of"
	case slices.ContainsFunc(steps, func(s step) bool { return s.checkedRows }) && !sameRows(pinned, latest):
		return "changed rows that this transaction had checked in"
	}
	return ""
}

// requiresMore reports whether a row that was written with a schema could have NULL in a field that now refuses it.
func requiresMore(before *iceberg.Schema, fields []iceberg.NestedField) bool {
	return slices.ContainsFunc(fields, func(field iceberg.NestedField) bool {
		old, existed := before.FindFieldByID(field.ID)
		if !existed {
			return field.Required && field.InitialDefault == nil
		}
		return field.Required && !old.Required || requiresMore(before, types.Children(field.Type))
	})
}

// sameRows reports whether each branch has at most been compacted.
func sameRows(pinned, latest *catalog.Table) bool {
	for name, ref := range latest.Metadata.Refs() {
		if ref.SnapshotRefType != table.BranchRef {
			continue
		}
		before := pinned.On(name)
		if before.HeadID() != ref.SnapshotID && (before.Head() == nil || !OnlyCompacted(before.Head(), latest.On(name))) {
			return false
		}
	}
	return true
}
