package duckdb

// #include "api.h"
import "C"

import "unsafe"

const positionalParameter = 0

// registerTableFunction adds a function whose one argument is the number of a registered object.
func (conn *Conn) registerTableFunction(name string, bind, exec unsafe.Pointer, more func(*calls, C.table_function_h)) error {
	c := newCalls()
	var function C.table_function_h
	var signature C.signature_h
	c.check(C.duckdb_v2_table_function_create(conn.factory, &function, c.slot()))
	defer C.duckdb_v2_table_function_destroy(&function)
	c.check(C.duckdb_v2_table_function_set_name(function, c.str(name), c.slot()))
	c.check(C.duckdb_v2_table_function_get_signature(function, &signature, c.slot()))
	conn.addParameter(c, signature, "BIGINT")
	c.check(C.duckdb_v2_table_function_set_bind_callback(function, bind, c.slot()))
	c.check(C.duckdb_v2_table_function_set_exec_callback(function, exec, c.slot()))
	more(c, function)
	c.check(C.duckdb_v2_connection_register_table_function(conn.handle, function, c.slot()))
	return c.done()
}

func (conn *Conn) addParameter(c *calls, signature C.signature_h, typeName string) {
	t := newType(c, conn.factory, typeName)
	defer C.duckdb_v2_logical_type_destroy(&t)
	c.check(C.duckdb_v2_function_signature_add_parameter(signature, c.str("argument"), t, nil, positionalParameter, c.slot()))
}

// boundObject returns the object that the argument of a table function names.
func boundObject[T any](c *calls, call C.call_h) *T {
	var argument C.value_h
	var id C.int64_t
	c.check(C.duckdb_v2_function_bind_get_arg_value(call, 0, &argument, c.slot()))
	defer C.duckdb_v2_value_destroy(&argument)
	c.check(C.duckdb_v2_value_get_bigint(argument, &id, c.slot()))
	return lookup[T](c, C.uintptr_t(id))
}
