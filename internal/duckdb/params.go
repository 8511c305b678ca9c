package duckdb

// #include "api.h"
import "C"

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/flightlake/flightlake/internal/base/fault"
)

// Value is a parameter's value. It lives as long as the connection that made it.
type Value struct{ handle C.value_h }

// Params are values by parameter name: "1" for $1. A statement takes those that it mentions.
type Params map[string]Value

// Text makes a VARCHAR value.
func (conn *Conn) Text(text string) (Value, error) {
	c := newCalls()
	var handle C.value_h
	c.check(C.duckdb_v2_value_create_varchar(conn.factory, c.str(text), &handle, c.slot()))
	return conn.ownValue(handle), c.done()
}

// Values converts a batch of one row. DuckDB's own Arrow import does it, so every type works.
func (conn *Conn) Values(ctx context.Context, row arrow.RecordBatch) ([]Value, error) {
	if row.NumRows() != 1 {
		return nil, fault.Invalid.Errorf("expected one row of parameters, got %d", row.NumRows())
	}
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
	value := Value{handle}
	conn.cleanups = append(conn.cleanups, func() { C.duckdb_v2_value_destroy(&handle) })
	return value
}
