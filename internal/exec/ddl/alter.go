package ddl

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/iceberg-go/table"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/plan"
	"github.com/flightlake/flightlake/internal/plan/resolve"
	"github.com/flightlake/flightlake/internal/sql/syntax"
	"github.com/flightlake/flightlake/internal/table/commit"
	"github.com/flightlake/flightlake/internal/table/constraint"
	"github.com/flightlake/flightlake/internal/table/materialized"
)

// Fill gives a column its default in every row of a table's branch.
type Fill func(ctx context.Context, t *catalog.Table, column string) error

// Alter carries out ALTER TABLE, ALTER VIEW and COMMENT ON.
func Alter(ctx context.Context, planner *plan.Planner, alter *syntax.Alter, fill Fill) error {
	t, actions, err := resolveAltered(ctx, planner, alter)
	if err == nil {
		err = planner.Authorize(t.Ident.Schema)
	}
	if err != nil {
		return unlessMissing(err, alter.IfExists)
	}
	subject := fmt.Sprint(t.Noun(), " ", t.Ident)
	if rename, ok := actions[0].(syntax.Rename); ok {
		err = renameTable(ctx, planner, t, rename.To)
	} else {
		err = (&alteration{planner, t, fill}).run(ctx, actions...)
	}
	if err != nil && !strings.Contains(err.Error(), subject) {
		return fmt.Errorf("%s: %w", subject, err)
	}
	return err
}

// resolveAltered also splits the name in COMMENT ON COLUMN, after the longest start that names a table.
func resolveAltered(ctx context.Context, planner *plan.Planner, alter *syntax.Alter) (t *catalog.Table, _ []any, err error) {
	if alter.Table != nil {
		t, err = planner.Resolve(ctx, alter.Table)
		return t, alter.Actions, err
	}
	action := alter.Actions[0].(syntax.AlterColumn)
	name, err := action.Column, fault.Invalid.Errorf("name the column with its table, as in t.%s", action.Column)
	for n := min(len(name)-1, 3); n > 0 && t == nil; n-- {
		t, err = planner.Resolve(ctx, name[:n])
		action.Column = name[n:]
	}
	return t, []any{action}, err
}

// alteration is one ALTER. Its table is as the actions so far have left it.
type alteration struct {
	planner *plan.Planner
	table   *catalog.Table
	fill    Fill
}

func (a *alteration) run(ctx context.Context, actions ...any) (err error) {
	for _, action := range actions {
		if a.table.IsMaterialized() {
			if action, err = forMaterialized(action); err != nil {
				return err
			}
		}
		if a.table.View != nil {
			err = cmp.Or(alterView(a.planner, a.table, action), a.redefine(ctx, nil))
		} else {
			err = a.act(ctx, action)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (a *alteration) act(ctx context.Context, action any) (err error) {
	planner, t := a.planner, a.table
	var updates []table.Update
	switch action := action.(type) {
	case syntax.AddColumn:
		return a.addColumn(ctx, action)
	case syntax.DropColumn:
		return a.redraft(ctx, func(d *draft) ([]table.Update, error) { return nil, d.dropColumn(t, action) })
	case syntax.AlterColumn:
		return a.redraft(ctx, func(d *draft) ([]table.Update, error) { return d.alterColumn(ctx, t, action) })
	case syntax.Constraints:
		return a.redraft(ctx, func(d *draft) ([]table.Update, error) { return nil, d.addConstraints(ctx, action) })
	case syntax.DropConstraint:
		return a.redraft(ctx, func(d *draft) ([]table.Update, error) { return nil, d.dropConstraint(action) })
	case syntax.SetPartitioning:
		updates, err = setPartitioning(t, action.Terms)
	case syntax.SetSorting:
		var order table.SortOrder
		order, err = sortOrder(t.Schema, action.Terms)
		updates = []table.Update{table.NewAddSortOrderUpdate(&order), table.NewSetDefaultSortOrderUpdate(catalog.JustAdded)}
	case syntax.SetProperties:
		if err = cmp.Or(PermitProperties(planner, t, action), permitPaths(ctx, planner, t.Ident, t.Properties(), action.Set)); err == nil {
			updates, err = setProperties(t, action)
		}
	case syntax.CreateRef:
		action.Name = resolve.RefName(t, action.Name)
		err = cmp.Or(CheckSnapshot(ctx, planner, t, branchStart(t, action)), createRef(planner, t, action))
	case syntax.DropRef:
		action.Name = resolve.RefName(t, action.Name)
		dropRef(planner, t, action)
	}
	if err != nil {
		return err
	}
	if err := a.redefine(ctx, updates); err != nil || !reshapes(t, a.table) {
		return err
	}
	return checkNewRules(ctx, planner, t, a.table)
}

// branchStart returns the snapshot at which a new branch starts, or 0 for a tag, whose rows nobody can publish or add to.
func branchStart(t *catalog.Table, create syntax.CreateRef) int64 {
	if create.Tag {
		return 0
	}
	return cmp.Or(create.SnapshotID, t.HeadID())
}

// redefine adds updates to the transaction, and replays its steps. That makes a refusal this statement's, and not the commit's.
func (a *alteration) redefine(ctx context.Context, updates []table.Update) error {
	if updates != nil {
		a.planner.Txn.Redefine(a.table.Ident, updates)
	}
	t, err := a.planner.Txn.Load(ctx, a.table.Ident)
	if err == nil {
		a.table = t
	} else if fault.KindOf(err) == "" {
		return fault.Invalid.Errorf("%w", err)
	}
	return err
}

// redraft changes the table's columns or constraints, and checks that its conditions and its rows still fit them.
func (a *alteration) redraft(ctx context.Context, edit func(*draft) (following []table.Update, _ error)) error {
	before := a.table
	d, err := draftOf(a.planner, before)
	if err != nil {
		return err
	}
	following, err := edit(d)
	if err != nil {
		return err
	}
	updates, err := d.updates(before)
	if err == nil {
		err = a.redefine(ctx, append(updates, following...))
	}
	if err != nil {
		return err
	}
	sameSchema := before.Schema.ID == a.table.Schema.ID
	if !sameSchema {
		for _, check := range d.rules.Within(a.table.Schema).Checks {
			if err := d.rebindCheck(ctx, check); err != nil {
				return err
			}
		}
	}
	if err := checkNewRules(ctx, a.planner, before, a.table); err != nil {
		return err
	}
	// A REST catalog cannot make a commit depend on properties, but it can on a branch's head. So an empty snapshot keeps
	// out the commits that are on their way, and have not seen the new rules.
	overREST := a.planner.Txn.Catalog().Abilities().WritesMetadata && before.Ident.Schema != catalog.TempSchema
	if overREST && sameSchema && constraint.Differ(before, a.table) {
		a.planner.Txn.Apply(a.table.On(table.MainBranch), commit.Change{})
		return a.redefine(ctx, nil)
	}
	return nil
}

// addColumn adds the field, fills it, and only then makes it NOT NULL and adds its constraints.
func (a *alteration) addColumn(ctx context.Context, add syntax.AddColumn) error {
	var added *addition
	err := a.redraft(ctx, func(d *draft) (_ []table.Update, err error) {
		added, err = d.addColumn(ctx, a.table, add)
		return nil, err
	})
	if err != nil || added == nil {
		return err
	}
	if added.fill {
		a.planner.Txn.RowsChecked(a.table.Ident)
		for _, branch := range branches(a.table) {
			if err := cmp.Or(a.fill(ctx, a.table.On(branch.Branch()), add.Column.Name), a.redefine(ctx, nil)); err != nil {
				return err
			}
		}
	}
	if added.notNull {
		if err := a.act(ctx, syntax.AlterColumn{Column: append(slices.Clip(add.Parent), add.Column.Name), SetNotNull: true}); err != nil {
			return err
		}
	}
	return a.act(ctx, add.Constraints)
}

// forMaterialized returns a change as a materialized view takes it. It refuses one that would set the view apart from its query.
func forMaterialized(action any) (any, error) {
	switch action := action.(type) {
	case syntax.SetProperties:
		change := syntax.SetProperties{Set: materialized.WithCanonicalNames(action.Set)}
		for _, name := range action.Reset {
			change.Reset = append(change.Reset, materialized.Canonical(name))
		}
		_, err := materialized.TargetLag(change.Set)
		return change, err
	case syntax.AlterColumn:
		if action.Comment != nil {
			return action, nil
		}
	case syntax.CreateRef:
		if action.Tag {
			return action, nil
		}
		return nil, fault.Invalid.Errorf("only a refresh writes it, so it takes tags but no branches")
	case syntax.SetPartitioning, syntax.SetSorting, syntax.DropRef:
		return action, nil
	}
	return nil, fault.Invalid.Errorf("its columns are those of its query; to change them, CREATE OR REPLACE it")
}

func renameTable(ctx context.Context, planner *plan.Planner, t *catalog.Table, name syntax.Name) error {
	temporary, within := t.Ident.Schema == catalog.TempSchema, planner.Resolver
	if !temporary {
		within = within.InSchema(t.Ident.Schema)
	}
	ident, existing, err := within.Locate(ctx, name, temporary)
	ident.Name = name[len(name)-1]
	switch {
	case err != nil:
		return err
	case existing != nil && (existing.Ident != t.Ident || ident == t.Ident): // Only the letter case may be the table's own.
		return fault.AlreadyExists.Errorf("%s %s already exists", existing.Noun(), existing.Ident)
	case !temporary && ident.Schema == catalog.TempSchema:
		return fault.Invalid.Errorf("it cannot become temporary")
	case ident.Schema != t.Ident.Schema && t.IsMaterialized(): // Its owner has chosen who may read it.
		return fault.Invalid.Errorf("it cannot move to another schema; create it there")
	}
	if err := CheckName(ident.Name); err != nil {
		return err
	}
	return planner.Txn.Rename(ctx, t.Ident, ident)
}

func setPartitioning(t *catalog.Table, terms []syntax.Term) ([]table.Update, error) {
	if t.Metadata.Version() == 1 {
		return nil, fault.Unsupported.Errorf("format version 1 cannot replace a partition spec; first SET ('format-version' = '2')")
	}
	spec, err := partitionSpec(t.Schema, terms, t.Metadata)
	return []table.Update{table.NewAddPartitionSpecUpdate(&spec, false), table.NewSetDefaultSpecUpdate(catalog.JustAdded)}, err
}
