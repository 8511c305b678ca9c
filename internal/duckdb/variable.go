package duckdb

// #include "api.h"
import "C"

import (
	"context"
	"runtime"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/quote"
)

// Variable is a value that outlives the connection which computed it. It never changes, and any connection may use it.
type Variable struct {
	handle C.value_h
	// Bytes is the length of its text.
	Bytes int64
}

// Evaluate runs a query that has one row of one column, and keeps the value with its exact type.
// The value's text may have at most maxBytes.
func (conn *Conn) Evaluate(ctx context.Context, query string, params Params, maxBytes int64) (*Variable, error) {
	var handle, length C.value_h
	var bytes C.int64_t
	sql := "SELECT coalesce(strlen(CAST(v AS VARCHAR)), 0), v FROM (" + query + ") AS given(v) LIMIT 2"
	err := conn.withResult(ctx, sql, params, func(c *calls, result C.result_h) {
		var chunk C.chunk_h
		var vector C.vector_h
		var rows C.uint64_t
		c.check(C.duckdb_v2_result_fetch_chunk(result, &chunk, c.slot()))
		defer C.duckdb_v2_data_chunk_destroy(&chunk)
		if chunk == nil || !c.check(C.duckdb_v2_data_chunk_get_size(chunk, &rows, c.slot())) || rows != 1 {
			c.fail(fault.Invalid.Errorf("expected a single value"))
			return
		}
		c.check(C.duckdb_v2_data_chunk_get_vector(chunk, 0, &vector, c.slot()))
		c.check(C.duckdb_v2_vector_get_value(vector, 0, &length, c.slot()))
		defer C.duckdb_v2_value_destroy(&length)
		if c.check(C.duckdb_v2_value_get_bigint(length, &bytes, c.slot())) && int64(bytes) > maxBytes {
			c.fail(fault.Exhausted.Errorf("the value has %d bytes as text, and the limit is %d; keep it in a temporary table", bytes, maxBytes))
			return
		}
		c.check(C.duckdb_v2_data_chunk_get_vector(chunk, 1, &vector, c.slot()))
		c.check(C.duckdb_v2_vector_get_value(vector, 0, &handle, c.slot()))
	})
	// Statements that began before a RESET may still use the value, so the collector frees it.
	variable := &Variable{handle, int64(bytes)}
	runtime.AddCleanup(variable, func(handle C.value_h) { C.duckdb_v2_value_destroy(&handle) }, handle)
	if err != nil {
		return nil, err
	}
	return variable, nil
}

// SetVariable gives getvariable a value on this connection. DuckDB binds that as a constant.
func (conn *Conn) SetVariable(ctx context.Context, name string, variable *Variable) error {
	defer runtime.KeepAlive(variable)
	_, err := conn.Exec(ctx, "SET VARIABLE "+quote.Name(name)+" = $1", Params{"1": {handle: variable.handle}})
	return err
}
