package ddl

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/apache/iceberg-go/view"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/plan"
	"github.com/flightlake/flightlake/internal/plan/bind"
	"github.com/flightlake/flightlake/internal/plan/inspect"
	"github.com/flightlake/flightlake/internal/sql/syntax"
)

// CreateView carries out CREATE VIEW. A replaced view keeps its earlier versions.
func CreateView(ctx context.Context, planner *plan.Planner, create *syntax.CreateView) error {
	d, err := Locate(ctx, planner, create.Head)
	if d == nil {
		return err
	}
	if err := defineView(ctx, planner, d, create); err != nil {
		return fmt.Errorf("view %s: %w", d.Ident, err)
	}
	return nil
}

func defineView(ctx context.Context, planner *plan.Planner, d *Definition, create *syntax.CreateView) error {
	if d.Existing != nil && d.Existing.View == nil {
		return fault.Invalid.Errorf("it is a %s, which a view cannot replace", d.Existing.Noun())
	}
	stored, columns, err := DescribeView(ctx, planner, d.Ident, create)
	if err != nil {
		return err
	}
	schema, err := viewSchema(columns)
	if err != nil {
		return err
	}
	summary := view.VersionSummary{"engine-name": "flightlake", bind.SourceColumnsKey: stored.SourceColumns}
	if len(stored.SearchPath) > 0 {
		path, _ := json.Marshal(stored.SearchPath) // Texts always encode.
		summary[bind.SearchPathKey] = string(path)
	}
	version, err := view.NewVersion(1, schema.ID, []view.Representation{view.NewRepresentation(string(stored.SQL), inspect.Dialect)}, table.Identifier{stored.Schema},
		view.WithVersionSummary(summary))
	if err != nil {
		return err
	}
	if d.Existing != nil {
		return setVersion(planner, d.Existing, version, schema)
	}
	place, err := planner.Txn.Catalog().Place(ctx, d.Ident, nil)
	if err != nil {
		return err
	}
	metadata, err := view.NewMetadata(version, schema, place.Location, nil)
	if err == nil {
		planner.Txn.Create(&catalog.Table{Ident: d.Ident, View: metadata, Schema: schema, Store: place.Store})
	}
	return err
}

func setVersion(planner *plan.Planner, t *catalog.Table, version *view.Version, schema *iceberg.Schema) error {
	return ReviseView(planner, t, func(b *view.MetadataBuilder) {
		if earlier := sameVersion(t.View, *version, schema); earlier != nil {
			b.SetCurrentVersionID(earlier.VersionID)
		} else {
			b.SetCurrentVersion(version, schema)
		}
	})
}

// sameVersion finds one that a view has had before, which iceberg-go would add a second time under its old id.
func sameVersion(metadata view.Metadata, version view.Version, schema *iceberg.Schema) *view.Version {
	for _, earlier := range metadata.Versions() {
		version.SchemaID = earlier.SchemaID
		if earlier.Equals(&version) && metadata.SchemasByID()[earlier.SchemaID].Equals(schema) {
			return earlier
		}
	}
	return nil
}

// DescribeView checks the query of a new view. It returns what to store, and the columns as a table would have them.
func DescribeView(ctx context.Context, planner *plan.Planner, ident catalog.Ident, create *syntax.CreateView) (*bind.StoredView, []types.Column, error) {
	q, stored, err := planner.BindView(ctx, ident, create.Query)
	if err = cmp.Or(CheckName(ident.Name), err); err != nil {
		return nil, nil, err
	}
	columns, err := planner.Conn.Columns(ctx, q.SQL, nil)
	if err != nil {
		return nil, nil, q.RestoreError(err)
	}
	if len(create.Columns) > len(columns) {
		return nil, nil, fault.Invalid.Errorf("it names %d columns, but its query has %d", len(create.Columns), len(columns))
	}
	names := types.Names(columns)
	if columns, err = q.StoredColumns(columns); err != nil {
		return nil, nil, err
	}
	for i, column := range columns {
		columns[i].Name = q.Restore(column.Name)
		if i < len(create.Columns) {
			columns[i].Name = create.Columns[i]
		}
	}
	stored.Columns = types.Names(columns)
	if stored.SQL, err = withLastingNames(q, create.Query, ident, names, stored.Columns); err == nil {
		stored.SourceColumns, err = q.SourceColumns()
	}
	return stored, columns, err
}

// withLastingNames returns a view's query with the wanted names in the place of those that DuckDB gave its columns.
func withLastingNames(q *bind.Query, sql syntax.UserSQL, ident catalog.Ident, names, wanted []string) (syntax.UserSQL, error) {
	switch {
	case slices.Equal(names, wanted):
		return sql, nil
	case !q.Tree.Starred:
		return syntax.Sprintf("SELECT * FROM (%s) AS %s(%s)", sql, quote.Name(ident.Name), quote.Names(wanted)), nil
	}
	items := make([]string, len(names)) // For other engines, positions would shift when a table gains a column.
	for i, name := range names {
		if q.Restore(name) != name {
			return "", fault.Invalid.Errorf("give column %d of its query a name with AS", i+1)
		}
		items[i] = quote.Name(name) + " AS " + quote.Name(wanted[i])
	}
	return syntax.Sprintf("SELECT %s FROM (%s)", strings.Join(items, ", "), sql), nil
}

// viewSchema is for other engines to read. Queries have the types that the view's SQL gives.
func viewSchema(columns []types.Column) (*iceberg.Schema, error) {
	for i, column := range columns {
		if _, err := (&types.SchemaBuilder{Inferred: true}).Field(types.Column{Name: "c", Type: column.Type}); err != nil {
			columns[i].Type = types.Of(iceberg.StringType{})
		}
	}
	fields, err := (&types.SchemaBuilder{Inferred: true}).Fields(columns)
	return iceberg.NewSchema(0, fields...), err
}

func alterView(planner *plan.Planner, t *catalog.Table, action any) error {
	if column, ok := action.(syntax.AlterColumn); ok && column.Comment != nil && len(column.Column) == 1 {
		return commentOnViewColumn(planner, t, column.Column[0], *column.Comment)
	}
	properties, ok := action.(syntax.SetProperties)
	if !ok {
		return fault.Invalid.Errorf("a view can only be renamed, or given properties or a comment; to change its columns, CREATE OR REPLACE it")
	}
	return ReviseView(planner, t, func(b *view.MetadataBuilder) { b.SetProperties(properties.Set).RemoveProperties(properties.Reset) })
}

// commentOnViewColumn makes a version with the same query, since the comment is part of a version's schema.
func commentOnViewColumn(planner *plan.Planner, t *catalog.Table, column, comment string) error {
	columns := slices.Clone(t.Schema.Fields())
	i, err := find(columns, column)
	if err != nil || columns[i].Doc == comment {
		return err
	}
	columns[i].Doc = comment
	version := t.View.CurrentVersion().Clone()
	version.TimestampMS, version.Summary = time.Now().UnixMilli(), bind.LastingSummary(t)
	return setVersion(planner, t, version, iceberg.NewSchema(0, columns...))
}

// ReviseView puts a view's next version in its place.
func ReviseView(planner *plan.Planner, t *catalog.Table, revise func(*view.MetadataBuilder)) error {
	builder, err := view.MetadataBuilderFromBase(t.View)
	if err != nil {
		return err
	}
	revise(builder)
	built, err := builder.Build()
	if err != nil {
		return fault.Invalid.Errorf("%w", err)
	}
	planner.Txn.Drop(t.Ident)
	planner.Txn.Create(&catalog.Table{Ident: t.Ident, View: built.Metadata, Schema: built.CurrentSchema(), Store: t.Store})
	return nil
}
