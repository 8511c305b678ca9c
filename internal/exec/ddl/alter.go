package ddl

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/apache/iceberg-go/table"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/plan"
	"github.com/flightlake/flightlake/internal/plan/resolve"
	"github.com/flightlake/flightlake/internal/sql/syntax"
	"github.com/flightlake/flightlake/internal/table/materialized"
)

// Alter carries out ALTER TABLE, ALTER VIEW and COMMENT ON.
func Alter(ctx context.Context, planner *plan.Planner, alter *syntax.Alter) error {
	t, action, err := resolveAltered(ctx, planner, alter)
	if err == nil {
		err = planner.Authorize(t.Ident.Schema)
	}
	if err != nil {
		return unlessMissing(err, alter.IfExists)
	}
	subject := fmt.Sprint(t.Noun(), " ", t.Ident)
	if err = alterResolved(ctx, planner, t, action); err != nil && !strings.HasPrefix(err.Error(), subject) {
		return fmt.Errorf("%s: %w", subject, err)
	}
	return err
}

// resolveAltered also splits the name in COMMENT ON COLUMN, after the longest start that names a table.
func resolveAltered(ctx context.Context, planner *plan.Planner, alter *syntax.Alter) (t *catalog.Table, _ any, err error) {
	if alter.Table != nil {
		t, err = planner.Resolve(ctx, alter.Table)
		return t, alter.Action, err
	}
	action := alter.Action.(syntax.AlterColumn)
	name, err := action.Column, fault.Invalid.Errorf("name the column with its table, as in t.%s", action.Column)
	for n := min(len(name)-1, 3); n > 0 && t == nil; n-- {
		t, err = planner.Resolve(ctx, name[:n])
		action.Column = name[n:]
	}
	return t, action, err
}

func alterResolved(ctx context.Context, planner *plan.Planner, t *catalog.Table, action any) (err error) {
	if rename, ok := action.(syntax.Rename); ok {
		return renameTable(ctx, planner, t, rename.To)
	}
	if t.View != nil {
		return alterView(planner, t, action)
	}
	if t.IsMaterialized() {
		if action, err = forMaterialized(action); err != nil {
			return err
		}
	}
	var updates []table.Update
	switch action := action.(type) {
	case syntax.AddColumn:
		updates, err = addColumn(ctx, planner, t, action)
	case syntax.DropColumn:
		updates, err = dropColumn(t, action)
	case syntax.AlterColumn:
		updates, err = alterColumn(ctx, planner, t, action)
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
		err = createRef(planner, t, action)
	case syntax.DropRef:
		action.Name = resolve.RefName(t, action.Name)
		dropRef(planner, t, action)
	}
	if err != nil {
		return err
	}
	if updates != nil {
		planner.Txn.Redefine(t.Ident, updates)
	}
	// Replaying now makes a refusal this statement's, and not the commit's.
	if _, err = planner.Txn.Load(ctx, t.Ident); err != nil && fault.KindOf(err) == "" {
		return fault.Invalid.Errorf("%w", err)
	}
	return err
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
