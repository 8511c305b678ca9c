package duckdb

// #include "api.h"
import "C"

import (
	"errors"
	"fmt"
	"sync/atomic"
	"unsafe"

	"github.com/flightlake/flightlake/internal/base/types"
)

const (
	padFunction = `"$pad"`
	// fillerColumn is 0 in a real row, and 1 in a filler.
	fillerColumn = `"` + types.Hidden + `filler"`

	// slotBytes is how much a padded query's rows take on average at most, fillers included.
	slotBytes = 512
	// runBytes of wide rows stay together, with their fillers after them.
	runBytes = 1 << 20
)

// padding makes DuckDB's counts of rows stand for bytes.
//
// DuckDB cuts its work by rows: a chunk has 2,048 and an Arrow batch batchRows, however wide they are.
// Within a query that is often harmless, because the rows of a chunk only point to their texts. But
// whatever ends the query (an Arrow result, a table, a Parquet writer) copies the chunk whole, and 2,048
// rows of 400 KB are 800 MB. No setting changes that.
//
// So wide rows are followed by fillers: rows of NULLs, one for each slotBytes. With 400 KB a row:
//
//	row 1, row 2, row 3, 2,341 fillers, row 4, row 5, row 6, 2,341 fillers, …
//
// Any 2,048 of those hold about a megabyte. The fillers are dropped after the cut has been made. They
// come from an unnest, which keeps the order of the rows and the number of threads. Narrow rows get none.
type padding struct {
	conn    *Conn
	id      uintptr
	fillers atomic.Int64
}

func (conn *Conn) newPadding() *padding {
	p := &padding{conn: conn}
	p.id = conn.own(p)
	return p
}

// marks returns an expression for a list with a 0 for the row itself, and a 1 for each filler after it.
func (p *padding) marks() string { return fmt.Sprintf("%s(%d, %s)", padFunction, p.id, RowWidth) }

// around returns a query's rows with their fillers, and fillerColumn as the last column.
func (p *padding) around(query string) string {
	return fmt.Sprintf("SELECT CASE WHEN %[1]s = 0 THEN COLUMNS(* EXCLUDE (%[1]s)) END, %[1]s FROM (SELECT *, unnest(%[2]s) AS %[1]s FROM (%[3]s\n))",
		fillerColumn, p.marks(), query)
}

// InSmallChunks returns a query with the same rows, in chunks of a few megabytes at most.
func (conn *Conn) InSmallChunks(query string) string {
	// A filter gathers short chunks into full ones again, unless a list passes through it. Hence the test that never holds.
	const marks = `"` + types.Hidden + `marks"`
	return fmt.Sprintf("SELECT * EXCLUDE (%[1]s, %[2]s) FROM (SELECT *, unnest(%[2]s) AS %[1]s FROM (SELECT *, %[3]s AS %[2]s FROM (%[4]s\n))) WHERE %[1]s = 0 OR %[2]s IS NULL",
		fillerColumn, marks, conn.newPadding().marks(), query)
}

func (conn *Conn) registerPadding() error {
	return errors.Join(
		conn.registerScalarFunction(widthFunction, []string{anyType}, "BIGINT", C.flightlakeWidth, 0, volatile),
		conn.registerScalarFunction(padFunction, []string{"BIGINT", "BIGINT"}, "TINYINT[]", C.flightlakePad, 0, volatile),
	)
}

//export flightlakePad
func flightlakePad(call C.call_h, _ C.context_h, slot *C.error_h) {
	callback(slot, func(c *calls) {
		rows, arguments, result, output := scalarVectors(c, call, 2)
		if c.err != nil || rows == 0 {
			return
		}
		p := lookup[padding](c, C.uintptr_t(integerAt(arguments[0], 0)))
		if c.err != nil {
			return
		}
		longest := p.place(unsafe.Slice((*int64)(arguments[1].data), rows), unsafe.Slice((*storedList)(output), rows))
		// Each list is the start of the same elements: 0, 1, 1, …
		var elements C.vector_h
		var data unsafe.Pointer
		c.check(C.duckdb_v2_vector_get_child(result, 0, &elements, c.slot()))
		c.check(C.duckdb_v2_vector_set_size(elements, C.uint64_t(longest), c.slot()))
		if c.check(C.duckdb_v2_vector_get_data_mutable(elements, &data, c.slot())) {
			marks := unsafe.Slice((*byte)(data), longest)
			for i := range marks {
				marks[i] = byte(min(i, 1))
			}
		}
	})
}

// place sets the length of each row's list of marks, and returns the greatest.
func (p *padding) place(widths []int64, lists []storedList) (longest int64) {
	var total, excess, allFillers int64
	for i, width := range widths {
		total += width
		excess += width - slotBytes
		lists[i] = storedList{length: 1}
		if excess >= runBytes || excess > 0 && i == len(widths)-1 {
			fillers := min(excess/slotBytes, batchRows) // That many end any batch.
			lists[i].length += uint64(fillers)
			longest = max(longest, fillers)
			allFillers += fillers
			excess = 0
		}
	}
	if allFillers > 0 {
		p.fillers.Add(allFillers)
		p.conn.NoteRows(int64(len(widths)), total)
	}
	return longest + 1
}
