package flightsrv

import (
	"context"
	"errors"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/flight/flightsql"
	"github.com/apache/arrow-go/v18/arrow/flight/flightsql/schema_ref"

	"github.com/flightlake/flightlake/engine"
)

const (
	tableType     = "TABLE"
	temporaryType = "LOCAL TEMPORARY"
	viewType      = "VIEW"
)

type chunks = <-chan flight.StreamChunk

// listingInfo answers GetFlightInfo for a listing, whose ticket is the command itself.
func (h *handler) listingInfo(descriptor *flight.FlightDescriptor, schema *arrow.Schema) (*flight.FlightInfo, error) {
	return &flight.FlightInfo{
		FlightDescriptor: descriptor, Schema: flight.SerializeSchema(schema, h.Alloc), TotalRecords: -1, TotalBytes: -1,
		Endpoint: []*flight.FlightEndpoint{{Ticket: &flight.Ticket{Ticket: descriptor.GetCmd()}}},
	}, nil
}

// listing sends rows of plain values, in which nil is NULL.
func (h *handler) listing(ctx context.Context, schema *arrow.Schema, rows ...[]any) (*arrow.Schema, chunks, error) {
	builder := array.NewRecordBuilder(h.Alloc, schema)
	defer builder.Release()
	for _, row := range rows {
		for i, field := range builder.Fields() {
			switch value := row[i].(type) {
			case string:
				field.(*array.StringBuilder).Append(value)
			case []byte:
				field.(*array.BinaryBuilder).Append(value)
			case int, int32:
				field.(*array.Int32Builder).Append(int32(reflect.ValueOf(value).Int()))
			case bool:
				field.(*array.BooleanBuilder).Append(value)
			case []string:
				field.(*array.ListBuilder).Append(true)
				field.(*array.ListBuilder).ValueBuilder().(*array.StringBuilder).AppendValues(value, nil)
			default:
				field.AppendNull()
			}
		}
	}
	batch := builder.NewRecordBatch()
	defer batch.Release()
	reader, err := array.NewRecordReader(schema, []arrow.RecordBatch{batch})
	if err != nil {
		return nil, nil, err
	}
	return h.send(ctx, reader, nil)
}

// like returns a test for a pattern with %, _ and \. An absent pattern matches everything.
func like(pattern *string) func(string) bool {
	if pattern == nil {
		return func(string) bool { return true }
	}
	var expr strings.Builder
	escaped := false
	for _, r := range *pattern {
		switch {
		case !escaped && r == '\\':
		case !escaped && r == '%':
			expr.WriteString(".*")
		case !escaped && r == '_':
			expr.WriteString(".")
		default:
			expr.WriteString(regexp.QuoteMeta(string(r)))
		}
		escaped = !escaped && r == '\\'
	}
	compiled, err := regexp.Compile("^(?s:" + expr.String() + ")$")
	// ADBC sends a table's name as it is, backslashes included.
	return func(name string) bool { return name == *pattern || err == nil && compiled.MatchString(name) }
}

func inCatalog(name *string) bool { return name == nil || checkCatalog(*name) == nil }

func (h *handler) GetFlightInfoCatalogs(_ context.Context, descriptor *flight.FlightDescriptor) (*flight.FlightInfo, error) {
	return h.listingInfo(descriptor, schema_ref.Catalogs)
}

func (h *handler) DoGetCatalogs(ctx context.Context) (*arrow.Schema, chunks, error) {
	return h.listing(ctx, schema_ref.Catalogs, []any{engine.CatalogName})
}

func (h *handler) GetFlightInfoTableTypes(_ context.Context, descriptor *flight.FlightDescriptor) (*flight.FlightInfo, error) {
	return h.listingInfo(descriptor, schema_ref.TableTypes)
}

func (h *handler) DoGetTableTypes(ctx context.Context) (*arrow.Schema, chunks, error) {
	return h.listing(ctx, schema_ref.TableTypes, []any{temporaryType}, []any{tableType}, []any{viewType})
}

func (h *handler) GetFlightInfoSchemas(_ context.Context, _ flightsql.GetDBSchemas, descriptor *flight.FlightDescriptor) (*flight.FlightInfo, error) {
	return h.listingInfo(descriptor, schema_ref.DBSchemas)
}

func (h *handler) DoGetDBSchemas(ctx context.Context, command flightsql.GetDBSchemas) (*arrow.Schema, chunks, error) {
	names, schemasErr := sessionOf(ctx).Schemas(ctx)
	tables, tablesErr := sessionOf(ctx).Tables(ctx)
	if err := errors.Join(schemasErr, tablesErr); err != nil {
		return nil, nil, err
	}
	if slices.ContainsFunc(tables, func(t engine.TableName) bool { return t.Temporary }) {
		names = slices.Compact(slices.Sorted(slices.Values(append(names, engine.TempSchema))))
	}
	var rows [][]any
	wanted := like(command.GetDBSchemaFilterPattern())
	for _, name := range names {
		if inCatalog(command.GetCatalog()) && wanted(name) {
			rows = append(rows, []any{engine.CatalogName, name})
		}
	}
	return h.listing(ctx, schema_ref.DBSchemas, rows...)
}

func tablesSchema(command flightsql.GetTables) *arrow.Schema {
	if command.GetIncludeSchema() {
		return schema_ref.TablesWithIncludedSchema
	}
	return schema_ref.Tables
}

func (h *handler) GetFlightInfoTables(_ context.Context, command flightsql.GetTables, descriptor *flight.FlightDescriptor) (*flight.FlightInfo, error) {
	return h.listingInfo(descriptor, tablesSchema(command))
}

func (h *handler) DoGetTables(ctx context.Context, command flightsql.GetTables) (*arrow.Schema, chunks, error) {
	tables, err := sessionOf(ctx).Tables(ctx)
	if err != nil {
		return nil, nil, err
	}
	current := sessionOf(ctx).CurrentSchema()
	// Asked for a table by its name alone, ADBC takes the first. That should be the one SQL would find.
	if command.GetDBSchemaFilterPattern() == nil && command.GetTableNameFilterPattern() != nil {
		rank := func(t engine.TableName) int {
			return slices.Index([]bool{t.Temporary, t.Schema == current, true}, true)
		}
		slices.SortStableFunc(tables, func(a, b engine.TableName) int { return rank(a) - rank(b) })
	}
	var rows [][]any
	schemaWanted, nameWanted := like(command.GetDBSchemaFilterPattern()), like(command.GetTableNameFilterPattern())
	for _, table := range tables {
		kind, kinds := tableType, command.GetTableTypes()
		if table.View {
			kind = viewType
		} else if table.Temporary {
			kind = temporaryType
		}
		if !inCatalog(command.GetCatalog()) || !schemaWanted(table.Schema) || !nameWanted(table.Name) ||
			len(kinds) > 0 && !slices.ContainsFunc(kinds, func(k string) bool { return strings.EqualFold(k, kind) }) {
			continue
		}
		var schema []byte
		if command.GetIncludeSchema() {
			// A table that cannot be read is listed without columns, so that it does not hide the others.
			if schema, err = h.tableSchema(ctx, table); errors.Is(err, engine.ErrNotFound) {
				continue // It was dropped just now.
			} else if err != nil && (ctx.Err() != nil || command.GetTableNameFilterPattern() != nil && *command.GetTableNameFilterPattern() == table.Name) {
				return nil, nil, err
			}
		}
		rows = append(rows, []any{engine.CatalogName, table.Schema, table.Name, kind, schema})
	}
	return h.listing(ctx, tablesSchema(command), rows...)
}

func (h *handler) tableSchema(ctx context.Context, table engine.TableName) ([]byte, error) {
	columns, err := sessionOf(ctx).Columns(ctx, table)
	fields := make([]arrow.Field, len(columns))
	for i, column := range columns {
		described := columnMetadata(column.Field.Type).CatalogName(engine.CatalogName).SchemaName(table.Schema).TableName(table.Name).TypeName(column.Type)
		if column.Comment != "" { // Only here: in a result, JDBC would show it in place of the column's name.
			described.Remarks(column.Comment)
		}
		fields[i] = column.Field
		fields[i].Metadata = described.Metadata()
	}
	return flight.SerializeSchema(arrow.NewSchema(fields, nil), h.Alloc), err
}

func (h *handler) GetFlightInfoPrimaryKeys(_ context.Context, _ flightsql.TableRef, descriptor *flight.FlightDescriptor) (*flight.FlightInfo, error) {
	return h.listingInfo(descriptor, schema_ref.PrimaryKeys)
}

func (h *handler) DoGetPrimaryKeys(ctx context.Context, ref flightsql.TableRef) (*arrow.Schema, chunks, error) {
	table := engine.TableName{Schema: sessionOf(ctx).CurrentSchema(), Name: ref.Table}
	if ref.DBSchema != nil {
		table.Schema = *ref.DBSchema
	}
	columns, err := sessionOf(ctx).Columns(ctx, table)
	if err != nil && !errors.Is(err, engine.ErrNotFound) && !errors.Is(err, engine.ErrDenied) {
		return nil, nil, err
	}
	slices.SortFunc(columns, func(a, b engine.Column) int { return a.KeyPosition - b.KeyPosition })
	var rows [][]any
	for _, column := range columns {
		if column.KeyPosition > 0 && inCatalog(ref.Catalog) {
			rows = append(rows, []any{engine.CatalogName, table.Schema, table.Name, column.Field.Name, int32(column.KeyPosition), nil})
		}
	}
	return h.listing(ctx, schema_ref.PrimaryKeys, rows...)
}

// Iceberg has no foreign keys, so the three ways to list them find none.

func (h *handler) GetFlightInfoExportedKeys(_ context.Context, _ flightsql.TableRef, descriptor *flight.FlightDescriptor) (*flight.FlightInfo, error) {
	return h.listingInfo(descriptor, schema_ref.ExportedKeys)
}

func (h *handler) DoGetExportedKeys(ctx context.Context, _ flightsql.TableRef) (*arrow.Schema, chunks, error) {
	return h.listing(ctx, schema_ref.ExportedKeys)
}

func (h *handler) GetFlightInfoImportedKeys(_ context.Context, _ flightsql.TableRef, descriptor *flight.FlightDescriptor) (*flight.FlightInfo, error) {
	return h.listingInfo(descriptor, schema_ref.ImportedKeys)
}

func (h *handler) DoGetImportedKeys(ctx context.Context, _ flightsql.TableRef) (*arrow.Schema, chunks, error) {
	return h.listing(ctx, schema_ref.ImportedKeys)
}

func (h *handler) GetFlightInfoCrossReference(_ context.Context, _ flightsql.CrossTableRef, descriptor *flight.FlightDescriptor) (*flight.FlightInfo, error) {
	return h.listingInfo(descriptor, schema_ref.CrossReference)
}

func (h *handler) DoGetCrossReference(ctx context.Context, _ flightsql.CrossTableRef) (*arrow.Schema, chunks, error) {
	return h.listing(ctx, schema_ref.CrossReference)
}
