package duckdb

// #include "api.h"
import "C"

import (
	"sync"
	"unsafe"

	"github.com/flightlake/flightlake/internal/base/types"
)

// ParseType resolves a type as SQL spells it.
func (conn *Conn) ParseType(text string) (types.SQL, error) {
	conn.used = true
	c := newCalls()
	handle := newType(c, conn.factory, text)
	defer C.duckdb_v2_logical_type_destroy(&handle)
	return readType(c, handle), c.done()
}

// newType returns a type that the caller destroys.
func newType(c *calls, factory C.factory_h, text string) C.type_h {
	var handle C.type_h
	c.check(C.duckdb_v2_factory_create_type_from_text(factory, c.str(text), &handle, c.slot()))
	return handle
}

// takeColumns reads a schema and destroys it.
func takeColumns(c *calls, schema C.schema_h) []types.Column {
	defer C.duckdb_v2_schema_destroy(&schema)
	var columns []types.Column
	eachField(c, schema, func(name C.str, t C.type_h) {
		columns = append(columns, types.Column{Name: goString(name), Type: readType(c, t)})
	})
	return columns
}

func eachField(c *calls, schema C.schema_h, visit func(name C.str, borrowed C.type_h)) {
	var count C.uint64_t
	c.check(C.duckdb_v2_schema_get_count(schema, &count, c.slot()))
	for i := range count {
		var name C.str
		var t C.type_h
		if c.check(C.duckdb_v2_schema_get_field(schema, i, &name, &t, c.slot())) {
			visit(name, t)
		}
	}
}

func readType(c *calls, handle C.type_h) types.SQL {
	var id C.int
	var length C.uint64_t
	c.check(C.duckdb_v2_logical_type_get_id(handle, &id, c.slot()))
	c.check(C.duckdb_v2_logical_type_to_text(handle, nil, 0, &length, c.slot()))
	text := make([]byte, length+1)
	c.check(C.duckdb_v2_logical_type_to_text(handle, (*C.char)(unsafe.Pointer(&text[0])), length+1, &length, c.slot()))
	t := types.SQL{Kind: types.Kind(id), Text: string(text[:length])}
	switch t.Kind {
	case types.Decimal:
		t.Precision, t.Scale = numberParam(c, handle, 0), numberParam(c, handle, 1)
	case types.List, types.Array:
		t.Fields = []types.Column{typeParam(c, handle, 0)}
		t.Fields[0].Name = "element"
	case types.Map:
		t.Fields = []types.Column{typeParam(c, handle, 0), typeParam(c, handle, 1)}
		t.Fields[0].Name, t.Fields[1].Name = "key", "value"
	case types.Struct, types.Tuple:
		var count C.uint64_t
		c.check(C.duckdb_v2_logical_type_get_param_count(handle, &count, c.slot()))
		for i := range count {
			if part := typeParam(c, handle, i); t.Kind == types.Struct {
				t.Fields = append(t.Fields, part)
			} else {
				t.Items = append(t.Items, part.Type)
			}
		}
	}
	return t
}

func numberParam(c *calls, handle C.type_h, index C.uint64_t) int {
	var name C.str
	var value C.value_h
	var number C.int64_t
	c.check(C.duckdb_v2_logical_type_get_param(handle, index, &name, &value, c.slot()))
	defer C.duckdb_v2_value_destroy(&value)
	c.check(C.duckdb_v2_value_get_bigint(value, &number, c.slot()))
	return int(number)
}

func typeParam(c *calls, handle C.type_h, index C.uint64_t) types.Column {
	var name C.str
	var value C.value_h
	var child C.type_h
	c.check(C.duckdb_v2_logical_type_get_param(handle, index, &name, &value, c.slot()))
	defer C.duckdb_v2_value_destroy(&value)
	c.check(C.duckdb_v2_value_get_type(value, &child, c.slot()))
	defer C.duckdb_v2_logical_type_destroy(&child)
	return types.Column{Name: goString(name), Type: readType(c, child)}
}

// parsedTypes keeps the types without parts, of which there are few. Parsing them would be the dearest part of a probe.
type parsedTypes struct{ byText sync.Map }

// parse returns a type that the caller destroys, unless it is kept.
func (p *parsedTypes) parse(c *calls, factory C.factory_h, t types.SQL) (_ C.type_h, kept bool) {
	if known, ok := p.byText.Load(t.Text); ok {
		return known.(C.type_h), true
	}
	parsed := newType(c, factory, t.Text)
	if c.err != nil || t.Fields != nil || t.Kind == types.Geometry {
		return parsed, false
	}
	_, raced := p.byText.LoadOrStore(t.Text, parsed)
	return parsed, !raced
}

func (p *parsedTypes) close() {
	for _, known := range p.byText.Range {
		t := known.(C.type_h)
		C.duckdb_v2_logical_type_destroy(&t)
	}
	p.byText.Clear()
}
