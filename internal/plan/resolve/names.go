package resolve

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/auth"
	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/sql/syntax"
)

// FindSchema resolves a schema's name. It returns "" if there is no such schema.
func (r Resolver) FindSchema(ctx context.Context, name syntax.Name) (string, error) {
	plain, err := schemaName(name)
	if err != nil {
		return "", err
	}
	schemas, err := r.Schemas(ctx)
	if i := quote.Match(plain, schemas); i >= 0 {
		return schemas[i], nil
	}
	return "", err
}

// schemaName returns a schema's name without the catalog's.
func schemaName(name syntax.Name) (string, error) {
	if len(name) > 2 || len(name) == 2 && !strings.EqualFold(name[0], catalog.Name) {
		return "", fault.NotFound.Errorf("no catalog %s; the only one is %s", name[:len(name)-1], catalog.Name)
	}
	return name[len(name)-1], nil
}

// ResolveSchema is FindSchema for a schema that must exist.
func (r Resolver) ResolveSchema(ctx context.Context, name syntax.Name) (string, error) {
	schema, err := r.FindSchema(ctx, name)
	if schema == "" && err == nil {
		// Whether or not it exists, which is not this user's to know.
		if err := r.User.RequireIn(name[len(name)-1], auth.Reader); err != nil {
			return "", err
		}
		schemas, _ := r.Schemas(ctx)
		err = fault.NotFound.Errorf("no schema %s%s", name, fault.Suggest(name[len(name)-1], schemas))
	}
	return schema, err
}

// searchPath returns the schemas in which a table's name may be found. New tables go into the last.
func (r Resolver) searchPath(ctx context.Context, name syntax.Name) ([]string, error) {
	qualifier := name[:len(name)-1]
	switch spelled := strings.ToLower(qualifier.String()); {
	case len(qualifier) == 0:
		current, err := r.ResolveSchema(ctx, syntax.Name{r.current})
		if r.inStoredView {
			return []string{current}, err
		}
		return []string{catalog.TempSchema, current}, err
	case spelled == catalog.TempName+"."+catalog.DefaultSchema:
		return []string{catalog.TempSchema}, nil
	case spelled == catalog.TempName || spelled == catalog.Name:
		// A schema of that name, which another engine may have made, goes first.
		if schema, err := r.FindSchema(ctx, qualifier); schema != "" || err != nil {
			return []string{schema}, err
		}
		if spelled == catalog.TempName {
			return []string{catalog.TempSchema}, nil
		}
		qualifier = syntax.Name{r.current}
	}
	schema, err := r.ResolveSchema(ctx, qualifier)
	return []string{schema}, err
}

// Locate resolves a table's name for a statement that may create or replace it, and returns the table if it
// exists. Unlike Resolve it sees temporary tables only if asked, and then no others.
func (r Resolver) Locate(ctx context.Context, name syntax.Name, temporary bool) (catalog.Ident, *catalog.Table, error) {
	schema, err := r.destination(ctx, name, temporary)
	if err != nil {
		return catalog.Ident{}, nil, err
	}
	ident, table, err := r.load(ctx, schema, name[len(name)-1])
	if catalog.IsMacro(strings.ToLower(ident.Name)) && (table == nil || table.Properties()[catalog.MacroProperty] != "") {
		return ident, nil, fault.Invalid.Errorf("the name %s is reserved for a macro", ident.Name)
	}
	return ident, table, err
}

// destination returns the schema in which a statement creates a name, if the user may do that.
func (r Resolver) destination(ctx context.Context, name syntax.Name, temporary bool) (string, error) {
	path, err := r.searchPath(ctx, name)
	if err != nil {
		return "", err
	}
	if temporary && path[0] != catalog.TempSchema {
		return "", fault.Invalid.Errorf("a temporary table has no schema; write %s, not %s", name[len(name)-1], name)
	}
	if temporary {
		path = path[:1]
	}
	return path[len(path)-1], r.Authorize(path[len(path)-1])
}

// load returns no table if there is none. One that is listed may still be missing, since most
// catalogs pin the listing and the table at different times.
func (r Resolver) load(ctx context.Context, schema, name string) (catalog.Ident, *catalog.Table, error) {
	ident := catalog.Ident{Schema: schema, Name: name}
	if table, err := r.Txn.Load(ctx, ident); table != nil || err != nil {
		return ident, table, err
	}
	names, err := r.Txn.Tables(ctx, schema)
	if i := quote.Match(name, names); i >= 0 {
		listed := catalog.Ident{Schema: schema, Name: names[i]}
		if table, err := r.Txn.Load(ctx, listed); table != nil || err != nil {
			return listed, table, err
		}
	}
	return ident, nil, err
}

// Resolve finds a table or a view. If there is none, the error is of the class fault.NotFound.
func (r Resolver) Resolve(ctx context.Context, name syntax.Name) (*catalog.Table, error) {
	path, err := r.searchPath(ctx, name)
	if err != nil {
		return nil, fmt.Errorf("table %s: %w", name, err)
	}
	missing := catalog.Ident{Schema: path[len(path)-1], Name: name[len(name)-1]}
	if len(name) == 1 {
		path = append(path, r.laterSchemas()...)
	}
	for _, schema := range path {
		if _, table, err := r.load(ctx, schema, missing.Name); table != nil || err != nil {
			return table, err
		}
	}
	return nil, r.NoTable(ctx, missing)
}

// ResolveTable is Resolve for what cannot be done to a view.
func (r Resolver) ResolveTable(ctx context.Context, name syntax.Name) (*catalog.Table, error) {
	table, err := r.Resolve(ctx, name)
	if err == nil && table.View != nil {
		return nil, fault.Invalid.Errorf("%s is a view, and this needs a table", table.Ident)
	}
	return table, err
}

// NoTable returns the error for a missing table. It suggests the nearest name, looking in the
// table's own schema first.
func (r Resolver) NoTable(ctx context.Context, ident catalog.Ident) error {
	schemas, _ := r.Schemas(ctx)
	for _, schema := range slices.Concat([]string{ident.Schema, catalog.TempSchema}, schemas) {
		names, _ := catalog.WithoutMacros(r.Txn.Tables(ctx, schema))
		if schema == ident.Schema && quote.Match(ident.Name, names) >= 0 { // It is only listed.
			continue
		}
		if nearest := fault.Nearest(ident.Name, names); nearest != "" {
			return fault.NotFound.Errorf("no table %s; did you mean %s?", ident, catalog.Ident{Schema: schema, Name: nearest})
		}
	}
	return fault.NotFound.Errorf("no table %s", ident)
}
