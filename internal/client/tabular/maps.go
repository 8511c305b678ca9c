package tabular

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/duckdb"
)

// restoreMaps returns the Arrow fields of DuckDB's columns with the metadata of their maps' keys and values, at any depth.
// Only that metadata tells a BOOLEAN from a byte or a UUID from a blob, and arrow-go drops it when it imports a map.
func restoreMaps(ctx context.Context, conn *duckdb.Conn, fields []arrow.Field, columns []types.Column) (_ []arrow.Field, err error) {
	for i := range fields {
		if nested, ok := fields[i].Type.(*arrow.StructType); columns[i].Type.Fields == nil || ok && nested.NumFields() != len(columns[i].Type.Fields) {
			continue // Only Arrow nests it, as it does a VARIANT.
		}
		var parts []arrow.Field
		switch nested := fields[i].Type.(type) {
		case *arrow.StructType:
			if parts, err = restoreMaps(ctx, conn, nested.Fields(), columns[i].Type.Fields); err == nil {
				fields[i].Type = arrow.StructOf(parts...)
			}
		case *arrow.ListType:
			if parts, err = restoreMaps(ctx, conn, nested.Fields(), columns[i].Type.Fields); err == nil {
				fields[i].Type = arrow.ListOfField(parts[0])
			}
		case *arrow.MapType:
			fields[i].Type, err = mapType(ctx, conn, columns[i].Type.Fields)
		}
		if err != nil {
			return nil, err
		}
	}
	return fields, nil
}

// mapType has DuckDB export a key and a value as plain columns, whose metadata is kept.
func mapType(ctx context.Context, conn *duckdb.Conn, entry []types.Column) (arrow.DataType, error) {
	rows, err := conn.Query(ctx, "SELECT NULL::"+entry[0].Type.Text+" AS key, NULL::"+entry[1].Type.Text+" AS value", nil)
	if err != nil {
		return nil, err
	}
	parts := rows.Schema().Fields()
	rows.Release()
	if parts, err = restoreMaps(ctx, conn, parts, entry); err != nil {
		return nil, err
	}
	parts[0].Nullable = false
	return arrow.MapOfFields(parts[0], parts[1]), nil
}
