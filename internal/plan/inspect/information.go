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
	"github.com/flightlake/flightlake/internal/table/constraint"
)

const (
	// InformationSchema is the schema of the SQL standard's descriptions.
	InformationSchema = "information_schema"
	// SystemSchema describes the server.
	SystemSchema = "sys"
	// SyncSchema has the procedures and tables for following PostgreSQL.
	SyncSchema = "sync"
)

var (
	tableName      = Texts("table_catalog", "table_schema", "table_name")
	constraintName = Texts("constraint_catalog", "constraint_schema", "constraint_name")
)

// descriptions have columns after those of tableName, and their rows for one table.
var descriptions = map[string]struct {
	columns []types.Column
	rows    func(*catalog.Table) [][]any
}{
	"tables": {Texts("table_type", "is_insertable_into", "table_comment"), describeTable},
	"views":  {Texts("view_definition", "is_updatable"), describeView},
	"columns": {slices.Concat(Texts("column_name"), integers("ordinal_position"), Texts("column_default", "is_nullable", "data_type"),
		integers("character_maximum_length", "numeric_precision", "numeric_scale"),
		Texts("column_comment", "is_identity", "identity_generation"), Numbers("identity_start", "identity_increment")), describeColumns},
	"table_constraints": {slices.Concat(constraintName, Texts("constraint_type", "enforced")), describeConstraints},
	"check_constraints": {slices.Concat(constraintName, Texts("check_clause")), describeChecks},
	"key_column_usage":  {slices.Concat(constraintName, Texts("column_name"), integers("ordinal_position")), describeKeyColumns},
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
	rules := Rules(t)
	for i, field := range t.Schema.Fields() {
		sql, scale := types.Of(field.Type), any(nil)
		if sql.Kind == types.Decimal {
			scale = sql.Scale
		}
		numbering := []any{"NO", nil, nil, nil}
		if identity := rules.Columns[field.ID].Identity; identity != nil {
			numbering = []any{"YES", identity.Generated(), identity.Start, identity.Increment}
		}
		rows = append(rows, append([]any{
			field.Name, i + 1, OrNull(rules.Default(field)), YesOrNo(!field.Required), rules.Type(field),
			OrNull(sql.Width), OrNull(sql.Precision), scale, OrNull(field.Doc),
		}, numbering...))
	}
	return rows
}

// constraintRow returns the values of constraintName, followed by others.
func constraintRow(t *catalog.Table, name string, others ...any) []any {
	return append([]any{catalog.Name, catalog.SchemaLabel(t.Ident.Schema), name}, others...)
}

func describeConstraints(t *catalog.Table) (rows [][]any) {
	rules := Rules(t)
	if key, enforced := primaryKey(t); key != nil {
		rows = append(rows, constraintRow(t, rules.KeyNameIn(t.Ident.Name), "PRIMARY KEY", YesOrNo(enforced)))
	}
	for _, check := range rules.Checks {
		rows = append(rows, constraintRow(t, check.Name, "CHECK", "YES"))
	}
	return rows
}

func describeChecks(t *catalog.Table) (rows [][]any) {
	for _, check := range Rules(t).Checks {
		rows = append(rows, constraintRow(t, check.Name, check.SQL(t.Schema)))
	}
	return rows
}

func describeKeyColumns(t *catalog.Table) (rows [][]any) {
	key, _ := primaryKey(t)
	for i, field := range key {
		rows = append(rows, constraintRow(t, Rules(t).KeyNameIn(t.Ident.Name), t.PathTo(field.ID).String(), i+1))
	}
	return rows
}

func primaryKey(t *catalog.Table) (fields []iceberg.NestedField, enforced bool) {
	if t.Metadata == nil {
		return nil, false
	}
	return constraint.PrimaryKey(t.Schema, t.Metadata.Properties())
}
