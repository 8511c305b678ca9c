package duckdb

// #include "api.h"
import "C"

import (
	"fmt"
	"sync/atomic"
	"unsafe"
)

const (
	tallyFunction = `"$tally"`
	// volatile is the property of a function that must be called for every row.
	volatile = 0x010001
)

// Tally counts the rows of a query, by class, as they pass into whatever reads it.
type Tally struct {
	id     uintptr
	counts [4]atomic.Int64
}

// NewTally returns one at zero, which lasts as long as the connection.
func (conn *Conn) NewTally() *Tally {
	t := new(Tally)
	t.id = conn.own(t)
	return t
}

// Around returns a query with the same rows. Class is an expression over them, from 0 to 3 and never NULL.
// Each column is made to depend on the counting, so that no filter can move across it. An OFFSET would
// do that too, but leave one thread to do the work.
func (t *Tally) Around(query, class string) string {
	return fmt.Sprintf(`SELECT CASE WHEN "$$seen" THEN COLUMNS(* EXCLUDE ("$$seen")) END FROM (SELECT *, %s(%d, CAST(%s AS BIGINT)) AS "$$seen" FROM (%s)) WHERE "$$seen"`,
		tallyFunction, t.id, class, query+"\n")
}

// Count returns how many rows of a class have passed.
func (t *Tally) Count(class int) int64 { return t.counts[class].Load() }

func (conn *Conn) registerTally() error {
	return conn.registerScalarFunction(tallyFunction, []string{"BIGINT", "BIGINT"}, "BOOLEAN", C.flightlakeTally, 0, volatile)
}

//export flightlakeTally
func flightlakeTally(call C.call_h, _ C.context_h, slot *C.error_h) {
	callback(slot, func(c *calls) {
		rows, arguments, _, output := scalarVectors(c, call, 2)
		if c.err != nil || rows == 0 {
			return
		}
		t := lookup[Tally](c, C.uintptr_t(integerAt(arguments[0], 0)))
		if c.err != nil {
			return
		}
		var counts [len(t.counts)]int64
		passes := unsafe.Slice((*byte)(output), rows)
		for i, class := range unsafe.Slice((*int64)(arguments[1].data), rows) {
			counts[class&3]++
			passes[i] = 1
		}
		for class, count := range counts {
			t.counts[class].Add(count)
		}
	})
}
