package datafile

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/duckdb"
)

// plan is how one request becomes files.
type plan struct {
	Request
	options
	schema *iceberg.Schema // Of the files: the table's stored columns and the request's extra ones.
	spec   iceberg.PartitionSpec
	// omitted are the columns of types that cannot be written. They must be NULL, which a file without them means.
	omitted []iceberg.NestedField
	// partition and order are SQL expressions, and partitionTypes the types of the former's values.
	partition, order []string
	partitionTypes   []iceberg.Type
}

func newPlan(request Request) (p *plan, err error) {
	p = &plan{Request: request, spec: request.Table.Metadata.PartitionSpec()}
	var fields []iceberg.NestedField
	for _, field := range append(request.Table.Schema.Fields(), request.Extra...) {
		switch {
		case types.IsUnsupported(field) && field.Required:
			return nil, fmt.Errorf("table %s: %w", request.Table.Ident, types.Unsupported(field))
		case types.IsUnsupported(field):
			p.omitted = append(p.omitted, field)
		case types.Of(field.Type).Kind != types.Null: // The unknown type is never stored.
			fields = append(fields, field)
		}
	}
	p.schema = iceberg.NewSchema(0, fields...)
	p.options, _ = newOptions(p.schema, request.Table.Metadata.Properties())
	source := func(id int) (types.Path, error) {
		if path := types.PathTo(fields, id); path != nil {
			return path, nil
		}
		return nil, fault.Invalid.Errorf("table %s is partitioned or sorted by field %d, which it no longer has", request.Table.Ident, id)
	}
	for _, field := range p.spec.Fields() {
		expr, result := "CAST(NULL AS VARCHAR)", iceberg.Type(nil)
		if !field.Transform.Equals(iceberg.VoidTransform{}) {
			path, err := source(field.SourceID())
			if err != nil {
				return nil, err
			}
			if expr, err = transformSQL(field.Transform, path); err != nil {
				return nil, err
			}
			result = field.Transform.ResultType(path.Field().Type)
			expr = types.Portable(expr, result)
		}
		p.partition, p.partitionTypes = append(p.partition, expr), append(p.partitionTypes, result)
	}
	for _, field := range request.Table.Metadata.SortOrder().Fields() {
		if request.Unsorted {
			break
		}
		path, err := source(field.SourceID())
		if err != nil {
			return nil, err
		}
		key, err := sortKey(field, path)
		if err != nil {
			return nil, err
		}
		p.order = append(p.order, key)
	}
	return p, nil
}

func sortKey(field table.SortField, path types.Path) (key string, err error) {
	if key = path.SQL(); !field.Transform.Equals(iceberg.IdentityTransform{}) {
		key, err = transformSQL(field.Transform, path)
	}
	if field.Direction == table.SortDESC {
		key += " DESC"
	}
	if field.NullOrder == table.NullsFirst {
		return key + " NULLS FIRST", err
	}
	return key + " NULLS LAST", err
}

// sorts reports whether DuckDB must gather all rows before it writes one.
func (p *plan) sorts() bool { return p.partition != nil && p.Sample == "" || p.order != nil }

// copy writes the files into dir, and returns each one's path and partition.
func (p *plan) copy(ctx context.Context, conn *duckdb.Conn, dir string) ([][]sql.NullString, error) {
	switch {
	case p.sorts() && conn.HasWideRows():
		return p.copyInParts(ctx, conn, dir)
	case !p.sorts() && conn.SuspectsWideRows() && slices.ContainsFunc(p.schema.Fields(), mayBeWide):
		return p.copyRows(ctx, conn, conn.InSmallChunks(p.Query), dir)
	}
	return p.copyRows(ctx, conn, p.Query, dir)
}

func mayBeWide(field iceberg.NestedField) bool {
	return duckdb.HasVariableWidth(types.Of(field.Type).Kind)
}

func (p *plan) copyRows(ctx context.Context, conn *duckdb.Conn, query, dir string) ([][]sql.NullString, error) {
	return conn.Varchars(ctx, p.copySQL(query, dir, min(p.rowGroupBytes, conn.RowGroupBytes())), p.Params)
}

// copySQL returns a query that writes the rows of another into dir, and yields each file's path and partition.
func (p *plan) copySQL(query, dir string, rowGroupBytes int64) string {
	var columns []string
	for _, field := range p.schema.Fields() {
		columns = append(columns, types.Check(quote.Name(field.Name), field)+" AS "+quote.Name(field.Name))
	}
	for _, field := range p.omitted {
		query = fmt.Sprintf("FROM (%s) WHERE CASE WHEN %s IS NULL THEN true ELSE error(%s) END", query, quote.Name(field.Name), quote.Text(types.Unsupported(field).Error()))
	}
	options := append([]string{
		"FORMAT parquet", "FIELD_IDS " + fieldIDs(p.schema.Fields(), false), "GEOPARQUET_VERSION 'none'",
		"FILENAME_PATTERN '{uuidv7}'", "RETURN_STATS", fmt.Sprint("ROW_GROUP_SIZE_BYTES ", rowGroupBytes),
	}, p.copyOptions...)
	results := []string{"filename"}
	var keys []string
	for i, expr := range p.partition {
		if p.Sample != "" {
			results = append(results, "(SELECT CAST("+expr+" AS VARCHAR) FROM ("+p.Sample+"))")
			continue
		}
		key := fmt.Sprint(types.Hidden, "partition", i)
		keys, columns = append(keys, key), append(columns, expr+" AS "+quote.Name(key))
		results = append(results, "partition_keys["+quote.Text(key)+"]")
	}
	if keys != nil {
		// Values stay out of the paths, where each engine would escape them in its own way.
		options = append(options, "PARTITION_BY ("+quote.Names(keys)+")", "WRITE_PARTITION_COLUMNS false", "HIVE_FILE_PATTERN false")
	}
	if p.order != nil {
		// An ORDER BY in the query itself would not survive the split into files.
		options = append(options, "ORDER_BY ("+strings.Join(p.order, ", ")+")")
	}
	return fmt.Sprintf(`WITH "$$files" AS (COPY (SELECT %s FROM (%s)) TO %s (%s)) SELECT %s FROM "$$files" WHERE count > 0 ORDER BY filename`,
		strings.Join(columns, ", "), query, quote.Text(dir), strings.Join(options, ", "), strings.Join(results, ", "))
}

// fieldIDs spells the ids of fields at every depth. Nested leaves the braces to the caller.
func fieldIDs(fields []iceberg.NestedField, nested bool) string {
	entries := make([]string, len(fields))
	for i, field := range fields {
		id := fmt.Sprint(field.ID)
		if parts := types.Children(field.Type); parts != nil {
			id = fmt.Sprintf("{__duckdb_field_id: %d, %s}", field.ID, fieldIDs(parts, true))
		}
		entries[i] = quote.Name(field.Name) + ": " + id
	}
	if nested {
		return strings.Join(entries, ", ")
	}
	return "{" + strings.Join(entries, ", ") + "}"
}
