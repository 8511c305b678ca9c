package ddl

import (
	"context"
	"fmt"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/plan"
)

// Accommodate adds the columns and struct fields that a table lacks, and widens the types that
// Iceberg can widen without rewriting a file. Whatever else differs is left for a cast to decide.
func Accommodate(ctx context.Context, planner *plan.Planner, t *catalog.Table, columns []types.Column) (*catalog.Table, error) {
	builder := builderFor(t)
	builder.Inferred = true
	fields, err := accommodate(builder, t.Schema.Fields(), columns)
	if err != nil {
		return nil, fmt.Errorf("table %s: %w", t.Ident, err)
	}
	updates, err := newSchema(t, iceberg.NewSchemaWithIdentifiers(0, t.Schema.IdentifierFieldIDs, fields...))
	if err != nil || updates == nil {
		return t, err
	}
	planner.Txn.Redefine(t.Ident, updates)
	evolved, err := planner.Txn.Load(ctx, t.Ident)
	if err != nil {
		return nil, err
	}
	return evolved.On(t.Branch()), nil
}

func accommodate(builder *types.SchemaBuilder, fields []iceberg.NestedField, columns []types.Column) (_ []iceberg.NestedField, err error) {
	fields = slices.Clone(fields)
	for _, column := range columns {
		if i := quote.Match(column.Name, types.FieldNames(fields)); i >= 0 {
			if fields[i].Type, err = widen(builder, fields[i].Type, column.Type); err != nil {
				return nil, err
			}
			continue
		}
		column.NotNull = false // The rows already there have no value for it.
		added, err := builder.Field(column)
		if err != nil {
			return nil, err
		}
		fields = append(fields, added)
	}
	return fields, nil
}

func widen(builder *types.SchemaBuilder, t iceberg.Type, to types.SQL) (_ iceberg.Type, err error) {
	from := types.Of(t)
	switch {
	case from.Kind == types.Integer && (to.Kind == types.BigInt || to.Kind == types.UInteger):
		return iceberg.Int64Type{}, nil
	case from.Kind == types.Float && to.Kind == types.Double:
		return iceberg.Float64Type{}, nil
	case from.Kind != to.Kind:
		return t, nil
	}
	switch t := t.(type) {
	case iceberg.DecimalType: // The scale cannot change, but the digits before the point can.
		return iceberg.DecimalTypeOf(min(max(from.Precision, to.Precision-to.Scale+from.Scale), 38), from.Scale), nil
	case *iceberg.StructType:
		fields, err := accommodate(builder, t.FieldList, to.Fields)
		return &iceberg.StructType{FieldList: fields}, err
	case *iceberg.ListType:
		wider := *t
		wider.Element, err = widen(builder, t.Element, to.Fields[0].Type)
		return &wider, err
	case *iceberg.MapType:
		wider := *t
		wider.ValueType, err = widen(builder, t.ValueType, to.Fields[1].Type)
		return &wider, err
	}
	return t, nil
}
