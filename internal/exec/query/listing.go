package query

import (
	"context"
	"slices"

	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/plan"
	"github.com/flightlake/flightlake/internal/plan/bind"
	"github.com/flightlake/flightlake/internal/plan/inspect"
	"github.com/flightlake/flightlake/internal/sql/syntax"
)

func list(ctx context.Context, planner *plan.Planner, statement any) (inspect.Listing, error) {
	switch statement := statement.(type) {
	case *syntax.ExplainScan:
		return explainScan(ctx, planner, statement.SQL)
	case *syntax.ExplainSQL:
		q, err := planner.Bind(ctx, statement.SQL, bind.Options{})
		if err != nil {
			return inspect.Listing{}, err
		}
		return inspect.Listing{Columns: sqlColumns, Rows: [][]any{{q.Expanded}}}, nil
	case *syntax.ShowTables:
		return showTables(ctx, planner, statement)
	case *syntax.DescribeTable:
		return describeTable(ctx, planner, statement.Table)
	case *syntax.ShowCreate:
		table, err := planner.Resolve(ctx, statement.Table)
		if err != nil {
			return inspect.Listing{}, err
		}
		return inspect.Listing{Columns: sqlColumns, Rows: [][]any{{inspect.Definition(table)}}}, nil
	}
	return showSchemas(ctx, planner)
}

func showSchemas(ctx context.Context, planner *plan.Planner) (inspect.Listing, error) {
	listing := inspect.Listing{Columns: inspect.Texts("name")}
	schemas, err := planner.Schemas(ctx)
	for _, schema := range schemas {
		listing.Rows = append(listing.Rows, []any{schema})
	}
	return listing, err
}

var sqlColumns = inspect.Texts("sql")

var scanColumns = slices.Concat(inspect.Texts("table_name"), inspect.Numbers("snapshot_id"), inspect.Texts("filter"),
	inspect.Numbers("manifests_total", "manifests_read", "files_total", "files_scanned", "bytes_scanned"))

func explainScan(ctx context.Context, planner *plan.Planner, sql string) (inspect.Listing, error) {
	listing := inspect.Listing{Columns: scanColumns}
	q, err := planner.Bind(ctx, sql, bind.Options{})
	if err != nil {
		return listing, err
	}
	planned, err := planner.Plan(ctx, q, plan.ForExplainScan)
	if err != nil {
		return listing, q.RestoreError(err)
	}
	for _, set := range planned.Files {
		var snapshotID any
		if version := set.Source.Version(); version != nil {
			snapshotID = version.ID
		}
		listing.Rows = append(listing.Rows, []any{
			set.Source.Name().String(), snapshotID, set.Filter.Describe(set.Source.Schema()),
			set.ManifestsTotal, set.ManifestsRead, set.FilesTotal, len(set.Files), set.Bytes(),
		})
	}
	return listing, nil
}

func showTables(ctx context.Context, planner *plan.Planner, show *syntax.ShowTables) (listing inspect.Listing, err error) {
	listing.Columns = inspect.Texts("name")
	schemas := planner.Visible([]string{planner.Schema, catalog.TempSchema})
	if show.All {
		listing.Columns = inspect.Texts("schema", "name")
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
		names, err = list(ctx, schemas[i])
		for _, name := range names {
			row := []any{catalog.SchemaLabel(schemas[i]), name}
			listing.Rows = append(listing.Rows, row[len(row)-len(listing.Columns):])
		}
	}
	return listing, err
}

// describeTable has the columns of DuckDB's own DESCRIBE. A comment goes under extra.
func describeTable(ctx context.Context, planner *plan.Planner, name syntax.Name) (inspect.Listing, error) {
	listing := inspect.Listing{Columns: inspect.Texts("column_name", "column_type", "null", "key", "default", "extra")}
	source, err := planner.Lookup(ctx, name)
	if err != nil {
		return listing, err
	}
	if source.Table == nil || source.Table.View != nil {
		columns, err := ColumnsOf(ctx, planner, name)
		for _, column := range columns {
			listing.Rows = append(listing.Rows, []any{column.Name, column.Type.Text, "YES", nil, nil, nil})
		}
		return listing, err
	}
	schema := source.Table.Schema
	for _, field := range schema.Fields() {
		row := []any{
			field.Name, types.Declared(field.Type), inspect.YesOrNo(!field.Required), nil,
			inspect.OrNull(types.DefaultText(field.WriteDefault, field.Type)), inspect.OrNull(field.Doc),
		}
		if slices.Contains(schema.IdentifierFieldIDs, field.ID) {
			row[3] = "PRI"
		}
		listing.Rows = append(listing.Rows, row)
	}
	return listing, nil
}

// ColumnsOf returns the columns that a query on a name has now. Those of a view follow its tables.
func ColumnsOf(ctx context.Context, planner *plan.Planner, name syntax.Name) ([]types.Column, error) {
	q, err := planner.Bind(ctx, "FROM "+name.SQL(), bind.Options{})
	if err != nil {
		return nil, err
	}
	return planner.Conn.Columns(ctx, q.SQL, nil)
}
