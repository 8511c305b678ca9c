package duckdb

// #include "api.h"
import "C"

import (
	"errors"
	"fmt"
	"math/bits"
	"unsafe"
)

const (
	maskFunction    = `"$keep"`
	rowMaskFunction = `"$keep_rows"`
)

// masks has, for each file of a scan, a bit for each row that is set if the row is live.
type masks [][]byte

// Keep returns a condition, for a read_parquet over as many files as there are masks, that drops
// the rows whose bit is clear. Testing a bit costs far less than an anti join on the positions.
// With inScan, which is for a single file, DuckDB tests it as it reads.
func (conn *Conn) Keep(byFile [][]byte, inScan bool) string {
	id := conn.own(new(masks(byFile)))
	file := "CAST(file_index AS BIGINT)"
	if inScan {
		file = "0" // Only a condition on one column goes into the scan.
	}
	return fmt.Sprintf("%s(%d, %s, file_row_number)", maskFunction, id, file)
}

// rowMask has a bit for each row from a number on.
type rowMask struct {
	first int64
	bits  []byte
}

// KeepRows returns a condition on a BIGINT column that numbers rows. It holds for those whose bit is set in a mask
// that starts at first, and for none outside the mask.
func (conn *Conn) KeepRows(column string, first int64, mask []byte) string {
	return fmt.Sprintf("%s(%d, %s)", rowMaskFunction, conn.own(&rowMask{first, mask}), column)
}

func (conn *Conn) registerMask() error {
	return errors.Join(
		conn.registerScalarFunction(maskFunction, []string{"BIGINT", "BIGINT", "BIGINT"}, "BOOLEAN", C.flightlakeKeep, 0),
		conn.registerScalarFunction(rowMaskFunction, []string{"BIGINT", "BIGINT"}, "BOOLEAN", C.flightlakeKeepRows, 0, infallible),
	)
}

//export flightlakeKeepRows
func flightlakeKeepRows(call C.call_h, _ C.context_h, slot *C.error_h) {
	callback(slot, func(c *calls) {
		rows, arguments, _, output := scalarVectors(c, call, 2)
		if c.err != nil || rows == 0 {
			return
		}
		mask := lookup[rowMask](c, C.uintptr_t(integerAt(arguments[0], 0)))
		if c.err != nil {
			return
		}
		numbers, keep := unsafe.Slice((*int64)(arguments[1].data), rows), unsafe.Slice((*byte)(output), rows)
		if numbers[0] >= mask.first && numbers[rows-1]-numbers[0] == int64(rows-1) && isRun(numbers) && expand(mask.bits, numbers[0]-mask.first, keep) == nil {
			return
		}
		for i, number := range numbers {
			keep[i] = 0
			if bit := uint64(number - mask.first); bit>>3 < uint64(len(mask.bits)) {
				keep[i] = mask.bits[bit>>3] >> (bit & 7) & 1
			}
		}
	})
}

//export flightlakeKeep
func flightlakeKeep(call C.call_h, _ C.context_h, slot *C.error_h) {
	callback(slot, func(c *calls) {
		rows, arguments, _, output := scalarVectors(c, call, 3)
		if c.err != nil || rows == 0 {
			return
		}
		byFile := lookup[masks](c, C.uintptr_t(integerAt(arguments[0], 0)))
		if c.err != nil {
			return
		}
		positions, keep := unsafe.Slice((*int64)(arguments[2].data), rows), unsafe.Slice((*byte)(output), rows)
		// A scan hands over rows of one file in rising order, and as a rule with none left out.
		last := len(positions) - 1
		if file := integerAt(arguments[1], 0); file == integerAt(arguments[1], last) && isRun(positions) {
			c.fail(expand((*byFile)[file], positions[0], keep))
			return
		}
		for i, position := range positions {
			c.fail(expand((*byFile)[integerAt(arguments[1], i)], position, keep[i:i+1]))
		}
	})
}

func integerAt(view C.vector_view, row int) int64 {
	if view.selection != nil {
		row = int(unsafe.Slice(view.selection, row+1)[row])
	}
	return unsafe.Slice((*int64)(view.data), row+1)[row]
}

func isRun(positions []int64) bool {
	var differences int64
	for i, position := range positions {
		differences |= position - int64(i) - positions[0]
	}
	return differences == 0
}

var errShortMask = errors.New("a data file has more rows than its manifest says")

// expand writes a mask's bits from a position on as bytes. Most are set, so it fills and then clears.
func expand(mask []byte, first int64, keep []byte) error {
	end := first + int64(len(keep))
	if (end-1)>>3 >= int64(len(mask)) {
		return errShortMask
	}
	for filled := copy(keep, "\x01"); filled < len(keep); {
		filled += copy(keep[filled:], keep[:filled])
	}
	for i := first >> 3; i<<3 < end; i++ {
		for unset := ^mask[i]; unset != 0; unset &= unset - 1 {
			if position := i<<3 + int64(bits.TrailingZeros8(unset)); first <= position && position < end {
				keep[position-first] = 0
			}
		}
	}
	return nil
}
