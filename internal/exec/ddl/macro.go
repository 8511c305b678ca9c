package ddl

import (
	"context"
	"fmt"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/plan"
	"github.com/flightlake/flightlake/internal/sql/syntax"
)

// macroColumns are those of the empty table that stores a macro. Some catalogs refuse a table without any.
var macroColumns = []types.Column{{Name: "unused", Type: types.Of(iceberg.Int32Type{})}}

// CreateMacro carries out CREATE MACRO.
func CreateMacro(ctx context.Context, planner *plan.Planner, create *syntax.CreateMacro) error {
	ident, existing, err := planner.LocateMacro(ctx, create.Name, create.Table, create.Temporary)
	switch {
	case err != nil || existing != nil && create.IfNotExists:
		return err
	case existing != nil && !create.Replace:
		return fault.AlreadyExists.Errorf("%s already exists", ident.Describe())
	case existing != nil && !storesMacro(existing):
		return fault.AlreadyExists.Errorf("the %s %s has the name under which the macro would be stored; rename it", existing.Noun(), ident)
	}
	if err := planner.CheckMacro(ctx, ident, create.Macro); err != nil {
		return fmt.Errorf("%s: %w", ident.Describe(), err)
	}
	properties := iceberg.Properties{catalog.MacroProperty: create.Definition}
	if existing != nil {
		planner.Txn.Redefine(ident, []table.Update{table.NewSetPropertiesUpdate(properties)})
		return nil
	}
	d := &Definition{CreateTable: &syntax.CreateTable{Columns: macroColumns, Properties: properties}, Ident: ident, Inferred: true}
	_, err = d.Define(ctx, planner)
	return err
}

// storesMacro is false for a table that only has such a name, and whose rows must not go with a macro.
func storesMacro(t *catalog.Table) bool {
	return t.Properties()[catalog.MacroProperty] != "" && t.Metadata != nil && t.Head() == nil
}

// DropMacro carries out DROP MACRO.
func DropMacro(ctx context.Context, planner *plan.Planner, drop *syntax.DropMacro) error {
	stored, err := planner.FindMacro(ctx, drop.Name, drop.Table)
	if stored == nil && err == nil && !drop.Table {
		stored, err = planner.FindMacro(ctx, drop.Name, true)
	}
	if err != nil {
		return err
	}
	if stored == nil {
		return unlessMissing(fault.NotFound.Errorf("no macro %s", drop.Name), drop.IfExists)
	}
	if err := planner.Authorize(stored.Ident.Schema); err != nil {
		return err
	}
	if !storesMacro(stored) {
		return fault.Invalid.Errorf("the %s %s has the macro's name, but more than a macro in it; drop it by that name", stored.Noun(), stored.Ident)
	}
	return Purge(ctx, planner, stored)
}
