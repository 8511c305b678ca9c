package inspect

import (
	"context"
	"hash/fnv"
	"slices"

	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/table/commit"
)

func booleans(names ...string) []types.Column { return Columns("BOOLEAN", names...) }

var (
	databaseColumns = slices.Concat(Texts("database_name"), Numbers("database_oid"), Texts("schema_name"))
	tagsColumn      = Columns("MAP(VARCHAR, VARCHAR)", "tags")

	duckSchemaColumns = slices.Concat(Numbers("oid"), databaseColumns, Texts("comment"), tagsColumn, booleans("internal"),
		Texts("sql", "parent_schema"), Numbers("parent_schema_oid"))

	// duckFunctions have the columns that follow those of entryColumns, and their rows for one table or view.
	duckFunctions = map[string]struct {
		noun    string
		columns []types.Column
		rows    func(*catalog.Table) [][]any
	}{
		"duckdb_tables": {"table", slices.Concat(Texts("comment"), tagsColumn, booleans("internal", "temporary", "has_primary_key"),
			Numbers("estimated_size", "column_count", "index_count", "check_constraint_count"), Texts("sql")), duckTable},
		"duckdb_views": {"view", slices.Concat(Texts("comment"), tagsColumn, booleans("internal", "temporary"),
			Numbers("column_count"), Texts("sql"), booleans("is_bound")), duckView},
		"duckdb_columns": {"table", slices.Concat(Texts("column_name"), integers("column_index"), Texts("comment"), booleans("internal"),
			Texts("column_default"), booleans("is_nullable"), Texts("data_type"), Numbers("data_type_id"),
			integers("character_maximum_length", "numeric_precision", "numeric_precision_radix", "numeric_scale"),
			tagsColumn, booleans("is_generated"), Texts("generation_expression")), duckColumns},
	}
)

// DuckDBFunction returns the rows of duckdb_tables() or one of its kin, as a transaction sees the lake. It returns nil
// for any other name. Visible is as for Information.
func DuckDBFunction(txn *commit.Txn, visible func([]string) []string, name string) *Table {
	if name == "duckdb_schemas" {
		return &Table{duckSchemaColumns, func(ctx context.Context) (rows [][]any, _ error) {
			schemas, err := txn.Schemas(ctx)
			for _, schema := range visible(schemas) {
				rows = append(rows, []any{
					oid(schema), catalog.Name, oid(), schema, nil, map[string]string{}, schema == catalog.DefaultSchema, nil, nil, nil,
				})
			}
			return rows, err
		}}
	}
	function, known := duckFunctions[name]
	if !known {
		return nil
	}
	columns := slices.Concat(entryColumns(function.noun), function.columns)
	return &Table{columns, func(ctx context.Context) (rows [][]any, err error) {
		err = eachEntry(ctx, txn, visible, false, func(t *catalog.Table) {
			schema, name := t.Ident.Schema, t.Ident.Name
			entry := []any{catalog.Name, oid(), catalog.SchemaLabel(schema), oid(schema), name, oid(schema, name)}
			for _, row := range function.rows(t) {
				rows = append(rows, slices.Concat(entry, row))
			}
		})
		return rows, err
	}}
}

func entryColumns(noun string) []types.Column {
	return slices.Concat(databaseColumns, Numbers("schema_oid"), Texts(noun+"_name"), Numbers(noun+"_oid"))
}

// oid numbers an object by its name, so that all servers agree. It has 53 bits, which a client's double holds exactly.
func oid(name ...string) int64 {
	hash := fnv.New64a()
	for _, part := range name {
		hash.Write([]byte(part + "\x00"))
	}
	return int64(hash.Sum64() >> 11)
}

// entryHead returns the values of comment, tags, internal and temporary.
func entryHead(t *catalog.Table) []any {
	return []any{OrNull(t.Properties()["comment"]), map[string]string{}, false, t.Ident.Schema == catalog.TempSchema}
}

func duckTable(t *catalog.Table) [][]any {
	if t.View != nil {
		return nil
	}
	var rows, sql any // Unknown for a table whose metadata cannot be read.
	if t.Metadata != nil {
		rows, sql = t.EstimatedRows(), Definition(t)
	}
	return [][]any{append(entryHead(t), len(t.Schema.IdentifierFieldIDs) > 0, rows, t.Schema.NumFields(), 0, len(Rules(t).Checks), sql)}
}

func duckView(t *catalog.Table) [][]any {
	if t.View == nil {
		return nil
	}
	return [][]any{append(entryHead(t), t.Schema.NumFields(), Definition(t), true)}
}

// binaryDigits are the precisions of the numbers that are not decimal.
var binaryDigits = map[types.Kind]int{types.Integer: 32, types.BigInt: 64, types.Float: 24, types.Double: 53}

// duckColumns rearranges the rows of information_schema.columns.
func duckColumns(t *catalog.Table) (rows [][]any) {
	names := types.Names(descriptions["columns"].columns)
	for i, row := range describeColumns(t) {
		value := func(name string) any { return row[slices.Index(names, name)] }
		kind := types.Of(t.Schema.Field(i).Type).Kind
		var precision, radix, scale any
		if digits, isBinary := binaryDigits[kind]; isBinary {
			precision, radix, scale = digits, 2, 0
		} else if kind == types.Decimal {
			precision, radix, scale = value("numeric_precision"), 10, value("numeric_scale")
		}
		rows = append(rows, []any{
			value("column_name"), i + 1, value("column_comment"), false, value("column_default"), value("is_nullable") == "YES",
			value("data_type"), OrNull(max(kind, 0)), value("character_maximum_length"), precision, radix, scale,
			map[string]string{}, false, nil,
		})
	}
	return rows
}
