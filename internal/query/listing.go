package query

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/bind"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/quote"
	"github.com/flightlake/flightlake/internal/syntax"
	"github.com/flightlake/flightlake/internal/types"
)

// Listing is a small result that the server makes itself. A nil value is NULL, and any other is
// printed and cast to its column's type.
type Listing struct {
	Columns []types.Column
	Rows    [][]any
}

// Columns returns columns of one type.
func Columns(typeName string, names ...string) []types.Column {
	columns := make([]types.Column, len(names))
	for i, name := range names {
		columns[i] = types.Column{Name: name, Type: types.SQL{Text: typeName}}
	}
	return columns
}

// SQL returns a query for the listing.
func (l Listing) SQL() string {
	if len(l.Rows) == 0 {
		return bind.NoRows(l.Columns)
	}
	rows := make([]string, len(l.Rows))
	for n, row := range l.Rows {
		items := make([]string, len(row))
		for i, value := range row {
			text := "NULL"
			if value != nil {
				text = quote.Text(fmt.Sprint(value))
			}
			items[i] = types.Cast(text, l.Columns[i].Type)
		}
		rows[n] = "(" + strings.Join(items, ", ") + ")"
	}
	return fmt.Sprintf("FROM (VALUES %s) AS listing(%s)", strings.Join(rows, ", "), quote.Names(types.Names(l.Columns)))
}

func list(ctx context.Context, scope *bind.Scope, statement any) (Listing, error) {
	switch statement := statement.(type) {
	case *syntax.ExplainScan:
		return explainScan(ctx, scope, statement.SQL)
	case *syntax.ShowTables:
		return showTables(ctx, scope, statement)
	case *syntax.DescribeTable:
		return describeTable(ctx, scope, statement.Table)
	}
	listing := Listing{Columns: Columns("VARCHAR", "name")}
	schemas, err := scope.Txn.Schemas(ctx)
	for _, schema := range schemas {
		listing.Rows = append(listing.Rows, []any{schema})
	}
	return listing, err
}

var scanColumns = slices.Concat(Columns("VARCHAR", "table_name"), Columns("BIGINT", "snapshot_id"), Columns("VARCHAR", "filter"),
	Columns("BIGINT", "manifests_total", "manifests_read", "files_total", "files_scanned", "bytes_scanned"))

func explainScan(ctx context.Context, scope *bind.Scope, sql string) (Listing, error) {
	listing := Listing{Columns: scanColumns}
	q, err := scope.Bind(ctx, sql)
	if err != nil {
		return listing, err
	}
	if err := q.Prune(ctx); err != nil {
		return listing, restore(q, err)
	}
	for _, scan := range q.Scans {
		var snapshotID any
		if snapshot := scan.Table.Metadata.CurrentSnapshot(); snapshot != nil {
			snapshotID = snapshot.SnapshotID
		}
		plan := scan.Plan
		listing.Rows = append(listing.Rows, []any{
			scan.Table.Ident, snapshotID, scan.Filter.Describe(scan.Table.Schema),
			plan.ManifestsTotal, plan.ManifestsRead, plan.FilesTotal, len(plan.Files), plan.Bytes(),
		})
	}
	return listing, nil
}

func showTables(ctx context.Context, scope *bind.Scope, show *syntax.ShowTables) (listing Listing, err error) {
	listing.Columns = Columns("VARCHAR", "name")
	schemas := []string{scope.Schema, catalog.TempSchema}
	if show.All {
		listing.Columns = Columns("VARCHAR", "schema", "name")
		schemas, err = scope.Txn.Schemas(ctx)
		schemas = append(schemas, catalog.TempSchema)
	} else if show.Schema != nil {
		schemas = schemas[:1]
		schemas[0], err = scope.ResolveSchema(ctx, show.Schema)
	}
	for i := 0; i < len(schemas) && err == nil; i++ {
		var names []string
		names, err = scope.Txn.Tables(ctx, schemas[i])
		for _, name := range names {
			row := []any{catalog.SchemaLabel(schemas[i]), name}
			listing.Rows = append(listing.Rows, row[len(row)-len(listing.Columns):])
		}
	}
	return listing, err
}

// describeTable has the columns of DuckDB's own DESCRIBE.
func describeTable(ctx context.Context, scope *bind.Scope, name syntax.Name) (Listing, error) {
	listing := Listing{Columns: Columns("VARCHAR", "column_name", "column_type", "null", "key", "default", "extra")}
	table, err := scope.Resolve(ctx, name)
	if err != nil {
		return listing, err
	}
	for _, field := range table.Schema.Fields() {
		row := []any{field.Name, types.Declared(field.Type), "YES", nil, field.WriteDefault, nil}
		if field.Required {
			row[2] = "NO"
		}
		if slices.Contains(table.Schema.IdentifierFieldIDs, field.ID) {
			row[3] = "PRI"
		}
		listing.Rows = append(listing.Rows, row)
	}
	return listing, nil
}
