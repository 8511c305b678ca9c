package duckdb

// #include "api.h"
import "C"

import (
	"context"
	"fmt"
	"math"
	"strconv"
	"sync"
	"unsafe"

	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
)

const (
	// TruncateFunction is the name that a call from Truncator.Call has in an Expr. Its last two operands are the unit and the instant.
	TruncateFunction = "$truncate"
	// infallible is the property of a function that raises no error.
	infallible = 0x010200
)

// Truncator stands in for date_trunc of a TIMESTAMPTZ in a query that is only probed.
//
// The optimizer knows nothing about it but that it cannot fail. So it rewrites no condition on it, and moves
// each one down to the probe, which it would not do for date_trunc. It is evaluated only to fold constants,
// which it does slowly, by asking date_trunc on a connection of its own.
type Truncator struct {
	id   uintptr
	db   *DB
	zone string

	mu   sync.Mutex
	conn *Conn
}

// NewTruncator returns one for a time zone, which lasts as long as the connection.
func (conn *Conn) NewTruncator(zone string) *Truncator {
	t := &Truncator{db: conn.db, zone: zone}
	t.id = conn.own(t)
	conn.cleanups = append(conn.cleanups, func() {
		if t.conn != nil {
			t.conn.Close()
		}
	})
	return t
}

// Call returns the SQL that truncates an instant to a unit.
func (t *Truncator) Call(unit, instant string) string {
	return fmt.Sprintf("%s(%d, %s, %s)", quote.Name(TruncateFunction), t.id, unit, instant)
}

func (conn *Conn) registerTruncate() error {
	parameters := []string{"BIGINT", "VARCHAR", "TIMESTAMPTZ"}
	return conn.registerScalarFunction(TruncateFunction, parameters, "TIMESTAMPTZ", C.flightlakeTruncate, 0, infallible)
}

func (t *Truncator) truncate(unit string, micros int64) (_ int64, err error) {
	if micros == math.MaxInt64 || micros == -math.MaxInt64 { // Infinity stays as it is.
		return micros, nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	ctx := context.Background()
	if t.conn == nil {
		if t.conn, err = t.db.Connect(); err != nil {
			return 0, err
		}
		if _, err := t.conn.Exec(ctx, "SET SESSION TimeZone = "+quote.Text(t.zone), nil); err != nil {
			t.conn.Close()
			t.conn = nil
			return 0, err
		}
	}
	sql := fmt.Sprintf("SELECT epoch_us(date_trunc(%s, make_timestamptz(%d)))", quote.Text(unit), micros)
	rows, err := t.conn.Strings(ctx, sql, nil)
	if err != nil {
		return 0, err
	}
	return strconv.ParseInt(rows[0][0].String, 10, 64)
}

//export flightlakeTruncate
func flightlakeTruncate(call C.call_h, _ C.context_h, slot *C.error_h) {
	callback(slot, func(c *calls) {
		rows, arguments, result, output := scalarVectors(c, call, 3)
		var units, instants C.vector_h
		c.check(C.duckdb_v2_scalar_function_exec_get_arg(call, 1, &units, c.slot()))
		c.check(C.duckdb_v2_scalar_function_exec_get_arg(call, 2, &instants, c.slot()))
		for i := C.uint64_t(0); i < rows && c.err == nil; i++ {
			t := lookup[Truncator](c, C.uintptr_t(integerAt(arguments[0], int(i))))
			unit, hasUnit := valueAt(c, units, i, types.Varchar).(string)
			if !hasUnit || valueAt(c, instants, i, types.TimestampTZ) == nil {
				c.check(C.duckdb_v2_vector_set_null(result, i, c.slot()))
			} else if c.err == nil {
				unsafe.Slice((*int64)(output), rows)[i], c.err = t.truncate(unit, integerAt(arguments[2], int(i)))
			}
		}
	})
}

// valueAt returns a row of a vector in the form of Expr.Value.
func valueAt(c *calls, vector C.vector_h, row C.uint64_t, kind types.Kind) any {
	var value C.value_h
	c.check(C.duckdb_v2_vector_get_value(vector, row, &value, c.slot()))
	defer C.duckdb_v2_value_destroy(&value)
	return readValue(c, value, kind)
}
