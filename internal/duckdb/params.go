package duckdb

// #include "api.h"
import "C"

import (
	"context"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/types"
)

// Value is a parameter's value. It lives as long as the connection that made it.
type Value struct {
	handle C.value_h
	// kind is zero unless plainValue has made the value.
	kind types.Kind
}

// Plain returns the value as Expr.Value would have it, with its kind. That is zero unless the type is a common one.
func (v Value) Plain() (any, types.Kind) {
	if v.kind == 0 {
		return nil, 0
	}
	c := newCalls()
	value := readValue(c, v.handle, v.kind)
	if c.done() != nil {
		return nil, 0
	}
	return value, v.kind
}

// Params are values by parameter name: "1" for $1. A statement takes those that it mentions.
type Params map[string]Value

// Text makes a VARCHAR value.
func (conn *Conn) Text(text string) (Value, error) {
	c := newCalls()
	var handle C.value_h
	c.check(C.duckdb_v2_value_create_varchar(conn.factory, c.str(text), &handle, c.slot()))
	return conn.ownValue(handle), c.done()
}

// Values converts a batch of one row. Unless all its types are plain, DuckDB's own Arrow import does it, so every type works.
func (conn *Conn) Values(ctx context.Context, row arrow.RecordBatch) ([]Value, error) {
	if row.NumRows() != 1 {
		return nil, fault.Invalid.Errorf("expected one row of parameters, got %d", row.NumRows())
	}
	if slices.ContainsFunc(row.Columns(), needsImport) || slices.ContainsFunc(row.Schema().Fields(), arrow.Field.HasMetadata) { // That can name another type.
		return conn.importValues(ctx, row)
	}
	c, values := newCalls(), make([]Value, row.NumCols())
	for i, column := range row.Columns() {
		values[i] = conn.plainValue(c, column)
	}
	return values, c.done()
}

// needsImport reports whether plainValue cannot convert a column's first value.
func needsImport(column arrow.Array) bool {
	switch column := column.(type) {
	case *array.Null:
		return false
	case *array.String:
		return column.IsNull(0) || !utf8.ValidString(column.Value(0))
	case *array.Int64, *array.Int32, *array.Float64, *array.Boolean, *array.Date32:
		return column.IsNull(0)
	}
	return true
}

// plainValue gives what the import would, without the query that takes.
func (conn *Conn) plainValue(c *calls, column arrow.Array) Value {
	var handle C.value_h
	var kind types.Kind
	switch column := column.(type) {
	case *array.Null:
		t, kept := conn.db.types.parse(c, conn.factory, types.SQL{Kind: types.Null, Text: `"NULL"`})
		if !kept {
			defer C.duckdb_v2_logical_type_destroy(&t)
		}
		kind = types.Null
		c.check(C.duckdb_v2_value_create_null(conn.factory, t, &handle, c.slot()))
	case *array.String:
		kind = types.Varchar // The copy is in Go's memory, which alone can be pinned.
		c.check(C.duckdb_v2_value_create_varchar(conn.factory, c.str(strings.Clone(column.Value(0))), &handle, c.slot()))
	case *array.Int64:
		kind = types.BigInt
		c.check(C.duckdb_v2_value_create_bigint(conn.factory, C.int64_t(column.Value(0)), &handle, c.slot()))
	case *array.Int32:
		kind = types.Integer
		c.check(C.duckdb_v2_value_create_int(conn.factory, C.int32_t(column.Value(0)), &handle, c.slot()))
	case *array.Float64:
		kind = types.Double
		c.check(C.duckdb_v2_value_create_double(conn.factory, C.double(column.Value(0)), &handle, c.slot()))
	case *array.Boolean:
		kind = types.Boolean
		c.check(C.duckdb_v2_value_create_bool(conn.factory, C.bool(column.Value(0)), &handle, c.slot()))
	case *array.Date32:
		kind = types.Date
		c.check(C.duckdb_v2_value_create_date(conn.factory, C.int32_t(column.Value(0)), &handle, c.slot()))
	}
	value := conn.ownValue(handle)
	value.kind = kind
	return value
}

func (conn *Conn) importValues(ctx context.Context, row arrow.RecordBatch) ([]Value, error) {
	reader, err := array.NewRecordReader(row.Schema(), []arrow.RecordBatch{row})
	if err != nil {
		return nil, err
	}
	defer reader.Release()
	values := make([]Value, row.NumCols())
	err = conn.withResult(ctx, conn.NewStream(ctx, reader).Query(), nil, func(c *calls, result C.result_h) {
		var chunk C.chunk_h
		c.check(C.duckdb_v2_result_fetch_chunk(result, &chunk, c.slot()))
		defer C.duckdb_v2_data_chunk_destroy(&chunk)
		for i := range values {
			var vector C.vector_h
			var handle C.value_h
			c.check(C.duckdb_v2_data_chunk_get_vector(chunk, C.uint64_t(i), &vector, c.slot()))
			c.check(C.duckdb_v2_vector_get_value(vector, 0, &handle, c.slot()))
			values[i] = conn.ownValue(handle)
		}
	})
	return values, err
}

func (conn *Conn) ownValue(handle C.value_h) Value {
	value := Value{handle: handle}
	conn.cleanups = append(conn.cleanups, func() { C.duckdb_v2_value_destroy(&handle) })
	return value
}
