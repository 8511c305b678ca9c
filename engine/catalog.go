package engine

import (
	"cmp"
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/exec/query"
	"github.com/flightlake/flightlake/internal/plan"
	"github.com/flightlake/flightlake/internal/sql/syntax"
)

// TempSchema is the schema of a session's temporary tables.
const TempSchema = catalog.TempName

// TableName names a table.
type TableName struct {
	Schema, Name string
	Temporary    bool
	// View is set by Session.Tables, and need not be for Session.Columns.
	View bool
}

// Column describes a column of a table.
type Column struct {
	// Field has the type in which queries deliver the column, and is nullable unless that is NOT NULL.
	Field arrow.Field
	// Type is the type as SQL spells it.
	Type    string
	Comment string
	// KeyPosition counts from 1 in the primary key, and is zero for other columns.
	KeyPosition int
}

func (s *Session) look(ctx context.Context, run func(*call, *plan.Planner) error) error {
	return s.with(ctx, func(c *call) error {
		return c.read(func(planner *plan.Planner) error { return run(c, planner) })
	})
}

// Schemas lists, in order, the lake's schemas that the user can see.
func (s *Session) Schemas(ctx context.Context) (names []string, err error) {
	err = s.look(ctx, func(c *call, planner *plan.Planner) error {
		names, err = planner.Schemas(c.ctx)
		return err
	})
	return names, err
}

// Tables lists the lake's tables and views in order, and then the session's temporary ones.
func (s *Session) Tables(ctx context.Context) (tables []TableName, err error) {
	err = s.look(ctx, func(c *call, planner *plan.Planner) error {
		schemas, err := planner.Schemas(c.ctx)
		if err != nil {
			return err
		}
		for _, schema := range append(schemas, catalog.TempSchema) {
			names, namesErr := catalog.WithoutMacros(planner.Txn.Tables(c.ctx, schema))
			views, viewsErr := planner.Txn.Views(c.ctx, schema)
			if err := cmp.Or(namesErr, viewsErr); err != nil {
				return err
			}
			for _, name := range names {
				_, isView := slices.BinarySearch(views, name)
				tables = append(tables, TableName{catalog.SchemaLabel(schema), name, schema == catalog.TempSchema, isView})
			}
		}
		return nil
	})
	return tables, err
}

// MaterializedViews lists, in order, those of the lake's Tables that are materialized views. It has the ones in
// sys.materialized_views, so another server's may take a while to appear.
func (s *Session) MaterializedViews(ctx context.Context) (views []TableName, _ error) {
	statuses, err := s.engine.views.Statuses(ctx)
	for _, view := range statuses {
		if s.user.RoleIn(view.Ident.Schema) >= Reader {
			views = append(views, TableName{Schema: catalog.SchemaLabel(view.Ident.Schema), Name: view.Ident.Name})
		}
	}
	return views, err
}

func (t TableName) parts() syntax.Name {
	switch {
	case t.Temporary:
		return syntax.Name{TempSchema, catalog.DefaultSchema, t.Name}
	case t.Schema == "":
		return syntax.Name{t.Name}
	}
	return syntax.Name{t.Schema, t.Name}
}

// TableVersion returns a text that changes with each commit to a table or view. It reads no manifest.
func (s *Session) TableVersion(ctx context.Context, table TableName) (version string, err error) {
	err = s.look(ctx, func(c *call, planner *plan.Planner) error {
		t, err := planner.Resolve(c.ctx, table.parts())
		if err == nil {
			version = t.UUID().String() + " " + t.Written()
		}
		return err
	})
	return version, err
}

// Columns describes a table. An empty schema means the current one.
func (s *Session) Columns(ctx context.Context, table TableName) (columns []Column, err error) {
	name := table.parts()
	err = s.look(ctx, func(c *call, planner *plan.Planner) error {
		t, err := planner.Resolve(c.ctx, name)
		if err != nil {
			return err
		}
		fields := t.Schema.Fields()
		declared := types.Columns(fields)
		if t.View != nil {
			// A view that is broken still lists, with the columns that it was made with.
			if now, err := query.ColumnsOf(c.ctx, planner, name); err == nil {
				declared = now
			}
		}
		for i, column := range declared {
			if column.Type.Kind == types.Unresolved { // A query refuses it by name.
				declared[i].Type = types.SQL{Text: "BLOB"}
			}
		}
		if err := c.applySettings(); err != nil { // The time zone is part of a type.
			return err
		}
		schema, err := query.ArrowSchema(c.ctx, planner, declared)
		if err != nil {
			return err
		}
		for i, field := range fields {
			column := Column{schema.Field(i), types.Declared(field.Type), field.Doc, slices.Index(t.Schema.IdentifierFieldIDs, field.ID) + 1}
			column.Field.Nullable = !field.Required
			if t.View != nil {
				column.Type = declared[i].Type.Text
			}
			columns = append(columns, column)
		}
		return nil
	})
	return columns, err
}
