package duckdb

// #include "api.h"
import "C"

import (
	"encoding/binary"
	"math/big"
	"reflect"

	"github.com/flightlake/flightlake/internal/base/types"
)

// ExprKind is the operation at a node of a filter.
type ExprKind int

// The operations, by the library's numbers. Others occur too.
const (
	Cast         ExprKind = 12
	Not          ExprKind = 13
	IsNull       ExprKind = 14
	IsNotNull    ExprKind = 15
	Equal        ExprKind = 25
	NotEqual     ExprKind = 26
	Less         ExprKind = 27
	Greater      ExprKind = 28
	LessEqual    ExprKind = 29
	GreaterEqual ExprKind = 30
	In           ExprKind = 35
	NotIn        ExprKind = 36
	Distinct     ExprKind = 37
	Between      ExprKind = 38 // It does not tell whether its ends are included.
	NotDistinct  ExprKind = 40
	And          ExprKind = 50
	Or           ExprKind = 51
	Constant     ExprKind = 75
	Function     ExprKind = 141
	Column       ExprKind = 228
)

// unread stands for an operation with more than maxOperands.
const unread ExprKind = -1

// maxOperands bounds the IN lists that are read. The library gathers all operands to hand
// out one, so reading them takes quadratic time: beyond this, more than pruning is likely to save.
const maxOperands = 1 << 14

// Expr is a node of a filter that reached a Probe.
type Expr struct {
	Kind     ExprKind
	Type     types.SQL
	Children []*Expr
	// Function is the name, for a function.
	Function string
	// Column is the index among the probe's columns, for a column.
	Column int
	// Value is, for a constant, nil for NULL; a bool; a float64; a string of the bytes of a
	// VARCHAR, BLOB or UUID; a *big.Int of the stored number of an integer, decimal, date, time or
	// timestamp; or Opaque.
	Value any
}

// Opaque stands for a constant of a type that no pruning uses.
type Opaque struct{}

func (e *Expr) equals(other *Expr) bool { return reflect.DeepEqual(e, other) }

func readExpr(c *calls, call C.call_h, handle C.expression_h) *Expr {
	var kind C.int
	var t C.type_h
	var count C.uint64_t
	c.check(C.duckdb_v2_expression_get_type(handle, &kind, c.slot()))
	c.check(C.duckdb_v2_expression_get_return_type(handle, &t, c.slot()))
	defer C.duckdb_v2_logical_type_destroy(&t)
	expr := &Expr{Kind: ExprKind(kind), Type: readType(c, t)}
	switch expr.Kind {
	case Column:
		var index, column C.uint64_t
		c.check(C.duckdb_v2_expression_column_ref_get_index(handle, &index, c.slot()))
		c.check(C.duckdb_v2_table_function_filter_pushdown_get_column_index(call, index, &column, c.slot()))
		expr.Column = int(column)
	case Constant:
		var value C.value_h
		c.check(C.duckdb_v2_expression_constant_get_value(handle, &value, c.slot()))
		defer C.duckdb_v2_value_destroy(&value)
		expr.Value = readValue(c, value, expr.Type.Kind)
	case Function:
		var name C.str
		c.check(C.duckdb_v2_expression_function_get_name(handle, &name, c.slot()))
		expr.Function = goString(name)
	}
	c.check(C.duckdb_v2_expression_get_child_count(handle, &count, c.slot()))
	if count > maxOperands {
		return &Expr{Kind: unread, Type: expr.Type}
	}
	for i := range count {
		var child C.expression_h
		if c.check(C.duckdb_v2_expression_get_child(handle, i, &child, c.slot())) {
			expr.Children = append(expr.Children, readExpr(c, call, child))
		}
	}
	return expr
}

func readValue(c *calls, value C.value_h, kind types.Kind) any {
	var null, truth C.bool
	c.check(C.duckdb_v2_value_is_null(value, &null, c.slot()))
	if null {
		return nil
	}
	var text C.str
	var wide C.hugeint
	switch {
	case kind == types.Boolean:
		c.check(C.duckdb_v2_value_get_bool(value, &truth, c.slot()))
		return bool(truth)
	case kind.IsFloat():
		var number C.double
		c.check(C.duckdb_v2_value_get_double(value, &number, c.slot()))
		return float64(number)
	case kind == types.Varchar:
		c.check(C.duckdb_v2_value_get_varchar(value, &text, c.slot()))
		return goString(text)
	case kind == types.Blob:
		c.check(C.duckdb_v2_value_get_blob(value, &text, c.slot()))
		return goString(text)
	case kind == types.UUID:
		c.check(C.duckdb_v2_value_get_uuid(value, &wide, c.slot()))
		// DuckDB flips the top bit, so that a UUID sorts as a signed number.
		return string(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, uint64(wide.upper)^1<<63), uint64(wide.lower)))
	case kind == types.Decimal:
		var precision, scale C.uint8_t
		c.check(C.duckdb_v2_value_get_decimal(value, &wide, &precision, &scale, c.slot()))
		return bigInt(wide)
	case kind.IsInteger() && kind != types.UHugeInt:
		c.check(C.duckdb_v2_value_get_hugeint(value, &wide, c.slot()))
		return bigInt(wide)
	}
	return readTemporal(c, value, kind)
}

func readTemporal(c *calls, value C.value_h, kind types.Kind) any {
	var number C.int64_t
	switch kind {
	case types.Date:
		var days C.int32_t
		c.check(C.duckdb_v2_value_get_date(value, &days, c.slot()))
		number = C.int64_t(days)
	case types.Time:
		c.check(C.duckdb_v2_value_get_time(value, &number, c.slot()))
	case types.Timestamp:
		c.check(C.duckdb_v2_value_get_timestamp(value, &number, c.slot()))
	case types.TimestampNS:
		c.check(C.duckdb_v2_value_get_timestamp_ns(value, &number, c.slot()))
	case types.TimestampTZ:
		c.check(C.duckdb_v2_value_get_timestamp_tz(value, &number, c.slot()))
	case types.TimestampTZNS:
		c.check(C.duckdb_v2_value_get_timestamp_tz_ns(value, &number, c.slot()))
	default:
		return Opaque{}
	}
	return big.NewInt(int64(number))
}

func bigInt(wide C.hugeint) *big.Int {
	n := big.NewInt(int64(wide.upper))
	return n.Lsh(n, 64).Add(n, new(big.Int).SetUint64(uint64(wide.lower)))
}
