package ddl

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/apache/iceberg-go/table"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/exec/query"
	"github.com/flightlake/flightlake/internal/plan"
	"github.com/flightlake/flightlake/internal/plan/inspect"
	"github.com/flightlake/flightlake/internal/sql/syntax"
)

// copyLike takes into the definition that of the table which its LIKE names. What the statement says itself goes first.
func (d *Definition) copyLike(ctx context.Context, planner *plan.Planner) error {
	model, err := definitionOf(ctx, planner, d.Like.Table)
	if err != nil {
		return err
	}
	d.Columns = slices.Insert(slices.Clone(d.Columns), d.Like.At, model.Columns...)
	d.Options = slices.Insert(slices.Clone(d.Options), d.Like.At, model.Options...)
	d.PrimaryKey, d.Checks = cmp.Or(d.PrimaryKey, model.PrimaryKey), slices.Concat(model.Checks, d.Checks)
	if d.PartitionedBy == nil {
		d.PartitionedBy = model.PartitionedBy
	}
	if d.SortedBy == nil {
		d.SortedBy = model.SortedBy
	}
	properties := map[string]string{}
	for name, value := range model.Properties { // The others are about the model's own files, rows and history.
		if strings.HasPrefix(name, "write.") && !slices.Contains(catalog.PathProperties, name) && !strings.HasSuffix(name, ".impl") {
			properties[name] = value
		}
	}
	if version := model.Properties[table.PropertyFormatVersion]; version == "3" {
		properties[table.PropertyFormatVersion] = version
	}
	maps.Copy(properties, d.Properties)
	d.Properties, d.Like = properties, nil
	return nil
}

// definitionOf reads back what SHOW CREATE TABLE gives. Of anything but a table it takes only the columns.
func definitionOf(ctx context.Context, planner *plan.Planner, name syntax.Name) (*syntax.CreateTable, error) {
	entry, err := planner.Lookup(ctx, name)
	if err != nil {
		return nil, err
	}
	if t := entry.Table; t == nil || t.Noun() != "table" {
		columns, err := query.ColumnsOf(ctx, planner, name)
		return &syntax.CreateTable{Columns: columns, Options: make([]syntax.ColumnOptions, len(columns))}, err
	}
	statements, err := syntax.Parse(planner.Conn, inspect.Definition(entry.Table))
	if err != nil {
		return nil, err
	}
	create, ok := statements[0].Node.(*syntax.CreateTable)
	if !ok || len(statements) > 1 {
		return nil, fault.Invalid.Errorf("the stored definition of table %s is damaged", entry.Table.Ident)
	}
	return create, nil
}
