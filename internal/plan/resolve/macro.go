package resolve

import (
	"context"
	"fmt"
	"slices"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/sql/syntax"
)

// FindMacro returns the table that stores a macro, or nil if the user can see no such macro.
// A name without a schema is also looked for in main, as in DuckDB.
func (r Resolver) FindMacro(ctx context.Context, name syntax.Name, isTable bool) (*catalog.Table, error) {
	path, err := r.searchPath(ctx, name)
	if kind := fault.KindOf(err); kind == fault.NotFound || kind == fault.Denied { // What comes before the dot may be a column.
		path = []string{catalog.TempSchema}
		if len(name) > 1 || r.inStoredView {
			path = nil
		}
	} else if err != nil {
		return nil, err
	}
	if len(name) == 1 {
		path = slices.Concat(path, r.laterSchemas(catalog.DefaultSchema))
	}
	for _, schema := range slices.Compact(path) {
		ident := catalog.Ident{Schema: schema, Name: catalog.MacroEntry(name[len(name)-1], isTable)}
		if stored, err := r.Txn.Load(ctx, ident); stored != nil || err != nil {
			return stored, err
		}
	}
	return nil, nil
}

// LocateMacro is Locate for a macro.
func (r Resolver) LocateMacro(ctx context.Context, name syntax.Name, isTable, temporary bool) (catalog.Ident, *catalog.Table, error) {
	schema, err := r.destination(ctx, name, temporary)
	if err != nil {
		return catalog.Ident{}, nil, fmt.Errorf("macro %s: %w", name, err)
	}
	ident := catalog.Ident{Schema: schema, Name: catalog.MacroEntry(name[len(name)-1], isTable)}
	stored, err := r.Txn.Load(ctx, ident)
	return ident, stored, err
}

// Preferring returns a Resolver that looks for a name in a schema first, and then where this one does.
func (r Resolver) Preferring(schema string) Resolver {
	if schema != catalog.TempSchema {
		r.current, r.further = schema, slices.Concat([]string{r.current}, r.further)
	}
	return r
}
