package duckdb

// #include "api.h"
import "C"

import (
	"context"
	"errors"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/flightlake/flightlake/internal/base/fault"
)

// calls makes a sequence of C calls and keeps the first error. The library refuses null handles,
// so the calls after a failed one fail in turn and do no harm.
type calls struct {
	details *C.error_h // Allocated apart: cgo refuses a pointer into memory with Go pointers.
	err     error
	pinned  runtime.Pinner
}

func newCalls() *calls { return &calls{details: new(C.error_h)} }

// slot is the last argument of a call.
func (c *calls) slot() *C.error_h { return c.details }

// check takes a call's result, and reports whether all calls so far have succeeded.
func (c *calls) check(code C.int) bool {
	if code != 0 && c.err == nil {
		var text C.str
		C.duckdb_v2_error_info_get_text(*c.details, &text)
		c.err = newError(int(code), goString(text))
	}
	return c.err == nil
}

// fail records an error of our own.
func (c *calls) fail(err error) {
	if c.err == nil {
		c.err = err
	}
}

// str lends a string to C until done.
func (c *calls) str(s string) *C.str {
	if s == "" {
		return &C.str{}
	}
	data := unsafe.StringData(s)
	c.pinned.Pin(data)
	return &C.str{ptr: (*C.char)(unsafe.Pointer(data)), len: C.uint64_t(len(s))}
}

// done ends the sequence and returns its first error.
func (c *calls) done() error {
	c.pinned.Unpin()
	if *c.details != nil {
		C.duckdb_v2_error_info_destroy(c.details)
	}
	return c.err
}

func goString(s C.str) string {
	return strings.Clone(unsafe.String((*byte)(unsafe.Pointer(s.ptr)), s.len))
}

// The library's error codes that get a class of their own.
const (
	codeInvalidInput   = 2001
	codeOutOfMemory    = 3002
	codeNotImplemented = 5009
	codePermission     = 7003
	codeInterrupted    = 8003
)

// hiddenCandidates matches the columns of generated SQL in a list of suggestions.
var hiddenCandidates = regexp.MustCompile(`, "\$\$\w+"|"\$\$\w+", |\s*Candidate bindings: "\$\$\w+"(?:, "\$\$\w+")*(?m:$)`)

func newError(code int, text string) error {
	// The excerpt after the message would show generated SQL.
	text, _, _ = strings.Cut(text, "\n\nLINE ")
	text = hiddenCandidates.ReplaceAllString(text, "")
	text, _, _ = strings.Cut(text, "\n\nStack Trace")
	text, _, tooDeep := strings.Cut(text, ` Use "SET max_expression_depth`)
	text = strings.TrimPrefix(strings.TrimPrefix(text, "Invalid Input Error: "), "Not implemented Error: ")
	text = withOwnAdvice(text)
	switch family := code / 1000; {
	case code == codeInterrupted:
		return context.Canceled
	case code == codeOutOfMemory:
		// What follows the first line is advice about settings that users cannot change.
		text, _, _ = strings.Cut(text, "\n")
		return fault.Exhausted.Errorf("%s; raise memory_limit or temp_limit, or lower threads", text)
	case tooDeep:
		return fault.Exhausted.Errorf("%s", text)
	case code == codePermission:
		return fault.Denied.Errorf("%s", text)
	case code == codeNotImplemented || needsExtension(text) || strings.Contains(text, arrowLambda):
		return fault.Unsupported.Errorf("%s", text)
	case family == 2 || family == 4 || family == 5 || family == 6 || family == 7:
		return fault.Invalid.Errorf("%s", text)
	}
	return errors.New(text)
}

// callback runs the body of a callback from C, and hands its error or panic to DuckDB.
func callback(slot *C.error_h, body func(*calls)) {
	c := newCalls()
	func() {
		defer fault.Recover(&c.err)
		body(c)
	}()
	if c.err != nil {
		C.duckdb_v2_error_info_set_code(*slot, codeInvalidInput)
		C.duckdb_v2_error_info_set_text(*slot, c.str(c.err.Error()))
	}
	_ = c.done() // DuckDB has it.
}

// Go objects are known to C, and to SQL, by number. Unlike a cgo.Handle, a stale number is harmless.
var (
	objects      sync.Map
	lastObjectID atomic.Uintptr
)

func register(object any) uintptr {
	id := lastObjectID.Add(1)
	objects.Store(id, object)
	return id
}

// lookup returns a registered object. If there is none it fails the sequence and returns nil.
func lookup[T any](c *calls, id C.uintptr_t) *T {
	stored, _ := objects.Load(uintptr(id))
	object, ok := stored.(*T)
	if !ok {
		c.fail(errors.New("the statement refers to an object that was closed"))
	}
	return object
}
