package query

import (
	"context"
	"slices"

	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/plan/bind"
	"github.com/flightlake/flightlake/internal/plan/inspect"
	"github.com/flightlake/flightlake/internal/sql/syntax"
)

func list(ctx context.Context, scope *bind.Scope, statement any) (inspect.Listing, error) {
	switch statement := statement.(type) {
	case *syntax.ExplainScan:
		return explainScan(ctx, scope, statement.SQL)
	case *syntax.ExplainSQL:
		q, err := scope.Bind(ctx, statement.SQL)
		if err != nil {
			return inspect.Listing{}, err
		}
		return inspect.Listing{Columns: sqlColumns, Rows: [][]any{{q.Expanded}}}, nil
	case *syntax.ShowTables:
		return showTables(ctx, scope, statement)
	case *syntax.DescribeTable:
		return describeTable(ctx, scope, statement.Table)
	case *syntax.ShowCreate:
		table, err := scope.Resolve(ctx, statement.Table)
		if err != nil {
			return inspect.Listing{}, err
		}
		return inspect.Listing{Columns: sqlColumns, Rows: [][]any{{inspect.Definition(table)}}}, nil
	}
	return showSchemas(ctx, scope)
}

func showSchemas(ctx context.Context, scope *bind.Scope) (inspect.Listing, error) {
	listing := inspect.Listing{Columns: inspect.Texts("name")}
	schemas, err := scope.Schemas(ctx)
	for _, schema := range schemas {
		listing.Rows = append(listing.Rows, []any{schema})
	}
	return listing, err
}

var sqlColumns = inspect.Texts("sql")

var scanColumns = slices.Concat(inspect.Texts("table_name"), inspect.Numbers("snapshot_id"), inspect.Texts("filter"),
	inspect.Numbers("manifests_total", "manifests_read", "files_total", "files_scanned", "bytes_scanned"))

func explainScan(ctx context.Context, scope *bind.Scope, sql string) (inspect.Listing, error) {
	listing := inspect.Listing{Columns: scanColumns}
	q, err := scope.Bind(ctx, sql)
	if err != nil {
		return listing, err
	}
	scope.Explaining = true
	if err := q.PruneForClient(ctx); err != nil {
		return listing, q.RestoreError(err)
	}
	for _, scan := range q.Scans {
		var snapshotID any
		if snapshot := scan.Table.Head(); snapshot != nil {
			snapshotID = snapshot.SnapshotID
		}
		plan := scan.Plan
		listing.Rows = append(listing.Rows, []any{
			scan.Table.Ident.String(), snapshotID, scan.Filter.Describe(scan.Table.Schema),
			plan.ManifestsTotal, plan.ManifestsRead, plan.FilesTotal, len(plan.Files), plan.Bytes(),
		})
	}
	return listing, nil
}

func showTables(ctx context.Context, scope *bind.Scope, show *syntax.ShowTables) (listing inspect.Listing, err error) {
	listing.Columns = inspect.Texts("name")
	schemas := scope.Visible([]string{scope.Schema, catalog.TempSchema})
	if show.All {
		listing.Columns = inspect.Texts("schema", "name")
		schemas, err = scope.Schemas(ctx)
		schemas = append(schemas, catalog.TempSchema)
	} else if show.Schema != nil {
		schemas = make([]string, 1)
		schemas[0], err = scope.ResolveSchema(ctx, show.Schema)
	}
	list := scope.Txn.Tables
	if show.OnlyViews {
		list = scope.Txn.Views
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
func describeTable(ctx context.Context, scope *bind.Scope, name syntax.Name) (inspect.Listing, error) {
	listing := inspect.Listing{Columns: inspect.Texts("column_name", "column_type", "null", "key", "default", "extra")}
	source, err := scope.Source(ctx, name)
	if err != nil {
		return listing, err
	}
	if source.Table == nil || source.Table.View != nil {
		columns, err := ColumnsOf(ctx, scope, name)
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
func ColumnsOf(ctx context.Context, scope *bind.Scope, name syntax.Name) ([]types.Column, error) {
	q, err := scope.Bind(ctx, "FROM "+name.SQL())
	if err != nil {
		return nil, err
	}
	return scope.Conn.Columns(ctx, q.SQL, nil)
}
