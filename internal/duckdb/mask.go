package duckdb

// #include "api.h"
import "C"

import (
	"errors"
	"fmt"
	"unsafe"
)

const maskFunction = `"$keep"`

// masks has, for each file of a scan, a bit for each row that is set if the row is live. A nil
// mask keeps all rows.
type masks [][]byte

// Keep returns a condition, for a read_parquet over as many files as there are masks, that drops
// the rows whose bit is clear. Testing a bit costs far less than an anti join on the positions.
func (conn *Conn) Keep(byFile [][]byte) string {
	id := conn.own(new(masks(byFile)))
	return fmt.Sprintf("%s(%d, CAST(file_index AS BIGINT), file_row_number)", maskFunction, id)
}

func (conn *Conn) registerMask() error {
	return conn.registerScalarFunction(maskFunction, []string{"BIGINT", "BIGINT", "BIGINT"}, "BOOLEAN", C.flightlakeKeep, 0)
}

//export flightlakeKeep
func flightlakeKeep(call C.call_h, _ C.context_h, slot *C.error_h) {
	callback(slot, func(c *calls) {
		rows, arguments, _, output := scalarVectors(c, call, 3)
		if c.err != nil || rows == 0 {
			return
		}
		byFile := lookup[masks](c, C.uintptr_t(*(*int64)(arguments[0].data)))
		if c.err != nil {
			return
		}
		files, positions := unsafe.Slice((*int64)(arguments[1].data), rows), unsafe.Slice((*int64)(arguments[2].data), rows)
		keep := unsafe.Slice((*bool)(output), rows)
		for i, position := range positions {
			mask := (*byFile)[files[i]]
			if mask != nil && position>>3 >= int64(len(mask)) {
				c.fail(errors.New("a data file has more rows than its manifest says"))
				return
			}
			keep[i] = mask == nil || mask[position>>3]&(1<<(position&7)) != 0
		}
	})
}
