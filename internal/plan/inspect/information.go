package inspect

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/table/commit"
)

const (
	// InformationSchema is the schema of the SQL standard's descriptions.
	InformationSchema = "information_schema"
	// SystemSchema describes the server.
	SystemSchema = "sys"
	// SyncSchema has the procedures and tables for following PostgreSQL.
	SyncSchema = "sync"
)

var tableName = Texts("table_catalog", "table_schema", "table_name")

// descriptions have columns after those of tableName, and their rows for one table.
var descriptions = map[string]struct {
	columns []types.Column
	rows    func(*catalog.Table) [][]any
}{
	"tables": {Texts("table_type", "is_insertable_into", "table_comment"), describeTable},
	"views":  {Texts("view_definition", "is_updatable"), describeView},
	"columns": {slices.Concat(Texts("column_name"), integers("ordinal_position"), Texts("column_default", "is_nullable", "data_type"),
		integers("character_maximum_length", "numeric_precision", "numeric_scale"), Texts("column_comment")), describeColumns},
	"table_constraints": {Texts("constraint_catalog", "constraint_schema", "constraint_name", "constraint_type", "enforced"), describeKey},
	"key_column_usage":  {slices.Concat(Texts("constraint_catalog", "constraint_schema", "constraint_name", "column_name"), integers("ordinal_position")), describeKeyColumns},
}

// Information returns a table of information_schema, as a transaction sees the lake. Visible picks the schemas to describe.
func Information(txn *commit.Txn, visible func([]string) []string, name string) (*Table, error) {
	if name == "schemata" {
		return &Table{Texts("catalog_name", "schema_name"), func(ctx context.Context) (rows [][]any, err error) {
			schemas, err := txn.Schemas(ctx)
			for _, schema := range visible(schemas) {
				rows = append(rows, []any{catalog.Name, schema})
			}
			return rows, err
		}}, nil
	}
	if name == "routines" {
		return routines(txn, visible), nil
	}
	description, ok := descriptions[name]
	if !ok {
		return nil, fault.NotFound.Errorf("no table %s.%s; there are schemata, routines, %s", InformationSchema, name, strings.Join(slices.Sorted(maps.Keys(descriptions)), ", "))
	}
	return &Table{slices.Concat(tableName, description.columns), func(ctx context.Context) (rows [][]any, err error) {
		err = eachEntry(ctx, txn, visible, false, func(t *catalog.Table) {
			for _, row := range description.rows(t) {
				rows = append(rows, append([]any{catalog.Name, catalog.SchemaLabel(t.Ident.Schema), t.Ident.Name}, row...))
			}
		})
		return rows, err
	}}, nil
}

// eachEntry visits the tables and views of the visible schemas, or else the tables that store their macros.
func eachEntry(ctx context.Context, txn *commit.Txn, visible func([]string) []string, macros bool, visit func(*catalog.Table)) error {
	idents, err := catalog.Idents(ctx, txn, catalog.TempSchema)
	for _, ident := range idents {
		if len(visible([]string{ident.Schema})) == 0 || catalog.IsMacro(ident.Name) != macros {
			continue
		}
		t, err := txn.Load(ctx, ident)
		// One broken table must not hide the others. A query on it says what is wrong.
		if broken, ok := errors.AsType[*catalog.Unreadable](err); ok {
			t = &catalog.Table{Ident: broken.Entry.Ident, Schema: iceberg.NewSchema(0)}
		} else if err != nil {
			return err
		}
		if t != nil { // Or it has been dropped since the listing.
			visit(t)
		}
	}
	return err
}

// routines lists the macros.
func routines(txn *commit.Txn, visible func([]string) []string) *Table {
	columns := Texts("routine_catalog", "routine_schema", "routine_name", "routine_type", "routine_definition")
	return &Table{columns, func(ctx context.Context) (rows [][]any, err error) {
		err = eachEntry(ctx, txn, visible, true, func(t *catalog.Table) {
			name, isTable := catalog.MacroOf(t.Ident.Name)
			kind := map[bool]string{false: "MACRO", true: "TABLE MACRO"}[isTable]
			rows = append(rows, []any{catalog.Name, catalog.SchemaLabel(t.Ident.Schema), name, kind, OrNull(t.Properties()[catalog.MacroProperty])})
		})
		return rows, err
	}}
}

// YesOrNo spells a truth as the SQL standard does.
func YesOrNo(truth bool) string {
	if truth {
		return "YES"
	}
	return "NO"
}

func describeTable(t *catalog.Table) [][]any {
	kind := "BASE TABLE"
	if t.Noun() != "table" {
		kind = strings.ToUpper(t.Noun())
	} else if t.Ident.Schema == catalog.TempSchema {
		kind = "LOCAL TEMPORARY"
	}
	return [][]any{{kind, YesOrNo(t.Metadata != nil && !t.IsMaterialized()), OrNull(t.Properties()["comment"])}}
}

func describeView(t *catalog.Table) [][]any {
	if t.View == nil {
		return nil
	}
	sql, _ := ViewSQL(t)
	return [][]any{{sql, "NO"}}
}

func describeColumns(t *catalog.Table) (rows [][]any) {
	for i, field := range t.Schema.Fields() {
		sql, scale := types.Of(field.Type), any(nil)
		if sql.Kind == types.Decimal {
			scale = sql.Scale
		}
		rows = append(rows, []any{
			field.Name, i + 1, OrNull(types.DefaultText(field.WriteDefault, field.Type)), YesOrNo(!field.Required), types.Declared(field.Type),
			OrNull(sql.Width), OrNull(sql.Precision), scale, OrNull(field.Doc),
		})
	}
	return rows
}

func keyName(t *catalog.Table) []any {
	return []any{catalog.Name, catalog.SchemaLabel(t.Ident.Schema), t.Ident.Name + "_pkey"}
}

func describeKey(t *catalog.Table) [][]any {
	if len(t.Schema.IdentifierFieldIDs) == 0 {
		return nil
	}
	return [][]any{append(keyName(t), "PRIMARY KEY", "NO")}
}

func describeKeyColumns(t *catalog.Table) (rows [][]any) {
	for i, id := range t.Schema.IdentifierFieldIDs {
		rows = append(rows, append(keyName(t), t.PathTo(id).String(), i+1))
	}
	return rows
}
