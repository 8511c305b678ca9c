package query

import (
	"context"
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/plan"
	"github.com/flightlake/flightlake/internal/plan/bind"
	"github.com/flightlake/flightlake/internal/plan/inspect"
	"github.com/flightlake/flightlake/internal/sql/syntax"
)

// The columns of the statements whose rows the server makes itself.
var (
	NameColumns = inspect.Texts("name")
	SQLColumns  = inspect.Texts("sql")
	ScanColumns = slices.Concat(inspect.Texts("table_name"), inspect.Numbers("snapshot_id"), inspect.Texts("filter"),
		inspect.Numbers("manifests_total", "manifests_read", "files_total", "files_scanned", "bytes_scanned", "files_hot"))
	// DescribeColumns are those of DuckDB's own DESCRIBE. A comment goes under extra.
	DescribeColumns = inspect.Texts("column_name", "column_type", "null", "key", "default", "extra")
)

// ExplainSQL returns the row of EXPLAIN SQL.
func ExplainSQL(ctx context.Context, planner *plan.Planner, explain *syntax.ExplainSQL) ([][]any, error) {
	q, err := planner.Bind(ctx, explain.SQL, bind.Options{})
	if err != nil {
		return nil, err
	}
	return [][]any{{q.Expanded}}, nil
}

// ExplainScan returns a row for each scan of a query.
func ExplainScan(ctx context.Context, planner *plan.Planner, explain *syntax.ExplainScan) (rows [][]any, _ error) {
	q, err := planner.Bind(ctx, explain.SQL, bind.Options{})
	if err != nil {
		return nil, err
	}
	planned, err := planner.Plan(ctx, q, plan.ForExplainScan)
	if err != nil {
		return nil, q.RestoreError(err)
	}
	for _, set := range planned.Files {
		var snapshotID any
		if version := set.Source.Version(); version != nil {
			snapshotID = version.ID
		}
		_, cold := planner.Scanner.Split(ctx, set)
		rows = append(rows, []any{
			set.Source.Name().String(), snapshotID, set.Filter.Describe(set.Source.Schema()),
			set.ManifestsTotal, set.ManifestsRead, set.FilesTotal, len(set.Files), set.Bytes(), len(set.Files) - len(cold),
		})
	}
	return rows, nil
}

// ShowCreate returns the statement that defines a table or view.
func ShowCreate(ctx context.Context, planner *plan.Planner, show *syntax.ShowCreate) ([][]any, error) {
	table, err := planner.Resolve(ctx, show.Table)
	if err != nil {
		return nil, err
	}
	return [][]any{{inspect.Definition(table)}}, nil
}

// ShowSchemas returns a row for each schema.
func ShowSchemas(ctx context.Context, planner *plan.Planner, _ *syntax.ShowSchemas) (rows [][]any, _ error) {
	schemas, err := planner.Schemas(ctx)
	for _, schema := range schemas {
		rows = append(rows, []any{schema})
	}
	return rows, err
}

// TableColumns returns the columns of ShowTables.
func TableColumns(show *syntax.ShowTables) []types.Column {
	if show.All {
		return inspect.Texts("schema", "name")
	}
	return NameColumns
}

// ShowTables returns a row for each table or view.
func ShowTables(ctx context.Context, planner *plan.Planner, show *syntax.ShowTables) (rows [][]any, err error) {
	schemas := planner.Visible(slices.Concat([]string{planner.Schema}, planner.SearchPath, []string{catalog.TempSchema}))
	if show.All {
		schemas, err = planner.Schemas(ctx)
		schemas = append(schemas, catalog.TempSchema)
	} else if show.Schema != nil {
		schemas = make([]string, 1)
		schemas[0], err = planner.ResolveSchema(ctx, show.Schema)
	}
	list := planner.Txn.Tables
	if show.OnlyViews {
		list = planner.Txn.Views
	}
	for i := 0; i < len(schemas) && err == nil; i++ {
		var names []string
		names, err = catalog.WithoutMacros(list(ctx, schemas[i]))
		for _, name := range names {
			row := []any{catalog.SchemaLabel(schemas[i]), name}
			rows = append(rows, row[len(row)-len(TableColumns(show)):])
		}
	}
	return rows, err
}

// DescribeTable returns a row for each column.
func DescribeTable(ctx context.Context, planner *plan.Planner, describe *syntax.DescribeTable) (rows [][]any, _ error) {
	entry, err := planner.Lookup(ctx, describe.Table)
	if err != nil {
		return nil, err
	}
	if entry.Table == nil || entry.Table.View != nil {
		columns, err := ColumnsOf(ctx, planner, describe.Table)
		for _, column := range columns {
			rows = append(rows, []any{column.Name, column.Type.Text, "YES", nil, nil, nil})
		}
		return rows, err
	}
	schema, rules := entry.Table.Schema, inspect.Rules(entry.Table)
	for _, field := range schema.Fields() {
		row := []any{
			field.Name, rules.Type(field), inspect.YesOrNo(!field.Required), nil,
			inspect.OrNull(rules.Default(field)), inspect.OrNull(strings.Join(rules.Remarks(schema, field), " ")),
		}
		if slices.Contains(schema.IdentifierFieldIDs, field.ID) {
			row[3] = "PRI"
		}
		rows = append(rows, row)
	}
	return rows, nil
}

// ColumnsOf returns the columns that a query on a name has now. Those of a view follow its tables.
func ColumnsOf(ctx context.Context, planner *plan.Planner, name syntax.Name) ([]types.Column, error) {
	q, err := planner.Bind(ctx, name.Rows(), bind.Options{})
	if err != nil {
		return nil, err
	}
	return planner.Conn.Columns(ctx, q.SQL, nil)
}
