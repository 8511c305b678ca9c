package duckdb

// #include "api.h"
import "C"

import (
	"encoding/binary"
	"errors"
	"unsafe"

	"github.com/twmb/murmur3"

	"github.com/flightlake/flightlake/internal/types"
)

// SQL functions that give the 32-bit Murmur3 hash of Iceberg's bucket transform.
const (
	// HashInteger hashes a BIGINT as eight little-endian bytes.
	HashInteger = `"$hash_integer"`
	// HashBytes hashes a BLOB.
	HashBytes = `"$hash_bytes"`
	// HashUnscaled hashes a HUGEINT as its shortest big-endian two's complement.
	HashUnscaled = `"$hash_unscaled"`
)

var hashes = []struct {
	name, argument string
	size           uintptr
	hash           func(value unsafe.Pointer) uint32
}{
	{HashInteger, "BIGINT", 8, hashInteger},
	{HashBytes, "BLOB", 16, hashBytes},
	{HashUnscaled, "HUGEINT", 16, hashUnscaled},
}

func hashInteger(value unsafe.Pointer) uint32 {
	var data [8]byte
	binary.LittleEndian.PutUint64(data[:], *(*uint64)(value))
	return murmur3.Sum32(data[:])
}

// hashBytes reads DuckDB's string: a length, then up to 12 bytes, or else a prefix and a pointer.
func hashBytes(value unsafe.Pointer) uint32 {
	length, data := *(*uint32)(value), unsafe.Add(value, 4)
	if length > 12 {
		data = *(*unsafe.Pointer)(unsafe.Add(value, 8))
	}
	return murmur3.Sum32(unsafe.Slice((*byte)(data), length))
}

func hashUnscaled(value unsafe.Pointer) uint32 {
	wide := (*C.hugeint)(value)
	var full [16]byte
	binary.BigEndian.PutUint64(full[:], uint64(wide.upper))
	binary.BigEndian.PutUint64(full[8:], uint64(wide.lower))
	return murmur3.Sum32(types.TrimSign(full[:]))
}

func (conn *Conn) registerHashes() error {
	var errs []error
	for i, hash := range hashes {
		c := newCalls()
		var function C.scalar_function_h
		var signature C.signature_h
		result := newType(c, conn.factory, "INTEGER")
		c.check(C.duckdb_v2_scalar_function_create(conn.factory, &function, c.slot()))
		c.check(C.duckdb_v2_scalar_function_set_name(function, c.str(hash.name[1:len(hash.name)-1]), c.slot()))
		c.check(C.duckdb_v2_scalar_function_get_signature(function, &signature, c.slot()))
		conn.addParameter(c, signature, hash.argument)
		c.check(C.duckdb_v2_function_signature_set_return_type(signature, result, c.slot()))
		c.check(C.duckdb_v2_scalar_function_set_user_data(function, &C.opaque{id: C.uintptr_t(i)}, c.slot()))
		c.check(C.duckdb_v2_scalar_function_set_exec_callback(function, C.flightlakeHash, c.slot()))
		c.check(C.duckdb_v2_connection_register_scalar_function(conn.handle, function, c.slot()))
		C.duckdb_v2_scalar_function_destroy(&function)
		C.duckdb_v2_logical_type_destroy(&result)
		errs = append(errs, c.done())
	}
	return errors.Join(errs...)
}

//export flightlakeHash
func flightlakeHash(call C.call_h, _ C.context_h, slot *C.error_h) {
	callback(slot, func(c *calls) {
		var which C.uintptr_t
		var rows C.uint64_t
		var argument, result C.vector_h
		var input C.vector_view
		var output unsafe.Pointer
		c.check(C.duckdb_v2_scalar_function_exec_get_user_data(call, &which, c.slot()))
		c.check(C.duckdb_v2_scalar_function_exec_get_row_count(call, &rows, c.slot()))
		c.check(C.duckdb_v2_scalar_function_exec_get_arg(call, 0, &argument, c.slot()))
		c.check(C.duckdb_v2_vector_flatten(argument, c.slot()))
		c.check(C.duckdb_v2_vector_get_view(argument, &input, c.slot()))
		c.check(C.duckdb_v2_scalar_function_exec_get_result(call, &result, c.slot()))
		c.check(C.duckdb_v2_vector_set_size(result, rows, c.slot())) // Else set_null does nothing.
		if !c.check(C.duckdb_v2_vector_get_data_mutable(result, &output, c.slot())) {
			return
		}
		hash, results := hashes[which], unsafe.Slice((*uint32)(output), rows)
		for row := range rows {
			if input.validity != nil && unsafe.Slice(input.validity, (rows+63)/64)[row/64]&(1<<(row%64)) == 0 {
				c.check(C.duckdb_v2_vector_set_null(result, row, c.slot()))
				continue
			}
			results[row] = hash.hash(unsafe.Add(input.data, uintptr(row)*hash.size))
		}
	})
}
