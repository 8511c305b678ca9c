package duckdb

// #include "api.h"
import "C"

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/types"
)

// Conn is a connection, with its own temporary tables, time zone and transaction. It runs one
// statement at a time, and is not safe for concurrent use.
type Conn struct {
	// Log, if set, gets each statement at debug level.
	Log func(sql string)
	// RestorePaths, if set, rewrites the text of errors, for files that users know by other names than DuckDB does.
	RestorePaths func(text string) string

	db        *DB
	handle    C.connection_h
	factory   C.factory_h
	id        uintptr
	relations []*Relation
	deferral  deferral
	// used is set once the connection has been given any SQL but to tokenize.
	used bool

	padded      map[string]bool // By the name of a staged table.
	suspect     atomic.Bool
	wideBytes   atomic.Int64
	chunksApart bool

	mu      sync.Mutex // Callbacks reach these fields from DuckDB's threads.
	owned   []uintptr
	failure error

	cleanups []func()
}

// Connect opens a connection.
func (db *DB) Connect() (*Conn, error) {
	select {
	case spare := <-db.spares:
		conn := &Conn{db: db, handle: spare.handle, factory: spare.factory, id: spare.id, owned: []uintptr{spare.id}, padded: map[string]bool{}}
		objects.Store(conn.id, conn)
		return conn, nil
	default:
	}
	c := newCalls()
	var handle C.connection_h
	var factory C.factory_h
	c.check(C.duckdb_v2_connection_create(db.instance, &handle, c.slot()))
	c.check(C.duckdb_v2_connection_get_factory(handle, &factory, c.slot()))
	conn := &Conn{db: db, handle: handle, factory: factory, padded: map[string]bool{}}
	conn.id = conn.own(conn)
	conn.registerResolver(c)
	if err := c.done(); err != nil {
		conn.used = true
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// Close frees the connection with its streams, probes and parameters. Release its Rows first.
func (conn *Conn) Close() {
	for _, cleanup := range conn.cleanups {
		cleanup()
	}
	handle, keep := conn.handle, conn.db != nil && !conn.used
	if !keep {
		C.duckdb_v2_connection_destroy(&handle)
	}
	for _, id := range conn.owned {
		objects.Delete(id)
	}
	if keep {
		select {
		case conn.db.spares <- spareConn{handle, conn.factory, conn.id}:
		default:
			C.duckdb_v2_connection_destroy(&handle)
		}
	}
	*conn = Conn{}
}

// maxSpares bounds the unused connections that a DB keeps.
const maxSpares = 16

// spareConn is DuckDB's side of a connection that was closed unused, as after splitting a text into statements.
// It can carry nothing over to its next user: only SQL makes temporary objects, settings, a transaction or a
// random seed, and it has parsed none. Relations, values and the rest are the Conn's, which is made anew.
type spareConn struct {
	handle  C.connection_h
	factory C.factory_h
	id      uintptr
}

// own registers an object for as long as the connection lives.
func (conn *Conn) own(object any) uintptr {
	conn.mu.Lock()
	defer conn.mu.Unlock()
	id := register(object)
	conn.owned = append(conn.owned, id)
	return id
}

// Exec runs a statement to its end, and returns the number of rows it changed.
func (conn *Conn) Exec(ctx context.Context, sql string, params Params) (int64, error) {
	var changed C.uint64_t
	err := conn.withResult(ctx, sql, params, func(c *calls, result C.result_h) {
		c.check(C.duckdb_v2_result_drain(result, &changed, c.slot()))
	})
	return int64(changed), err
}

// Columns returns the columns of a query with these parameters, without reading a row.
func (conn *Conn) Columns(ctx context.Context, query string, params Params) ([]types.Column, error) {
	if len(params) == 0 { // Binding is then enough.
		columns, _, err := conn.Describe("FROM (" + query + ")")
		if err != nil || columns[0].Type.Kind != types.Unresolved {
			return columns, conn.cause(ctx, err)
		}
	}
	var columns []types.Column
	err := conn.withResult(ctx, "FROM ("+query+") LIMIT 0", params, func(c *calls, result C.result_h) {
		var schema C.schema_h
		c.check(C.duckdb_v2_result_get_schema(result, &schema, c.slot()))
		columns = takeColumns(c, schema)
	})
	return columns, err
}

// Describe returns a statement's columns and parameters without running it. Where a parameter's
// type cannot be inferred, the columns are a single one of the kind Unresolved.
func (conn *Conn) Describe(sql string) (columns, params []types.Column, err error) {
	c := newCalls()
	statement := conn.parse(c, sql)
	defer C.duckdb_v2_sql_statement_destroy(&statement)
	var columnSchema, paramSchema C.schema_h
	if c.err == nil && c.check(C.duckdb_v2_statement_bind(conn.handle, statement, &columnSchema, &paramSchema, c.slot())) {
		columns, params = takeColumns(c, columnSchema), takeColumns(c, paramSchema)
	}
	return columns, params, conn.RestoreError(c.done())
}

func (conn *Conn) withResult(ctx context.Context, sql string, params Params, use func(*calls, C.result_h)) error {
	defer conn.interruptOn(ctx)()
	c := newCalls()
	conn.execute(ctx, c, sql, params, func(statement C.statement_h, names *C.str, values *C.value_h, count C.uint64_t) {
		var result C.result_h
		if c.check(C.duckdb_v2_statement_execute(conn.handle, statement, names, values, count, &result, c.slot())) {
			defer C.duckdb_v2_result_destroy(&result)
			use(c, result)
		}
	})
	return conn.cause(ctx, c.done())
}

// execute parses sql, and calls start with the parameters that it names.
func (conn *Conn) execute(ctx context.Context, c *calls, sql string, params Params, start func(C.statement_h, *C.str, *C.value_h, C.uint64_t)) {
	c.fail(ctx.Err())
	c.fail(conn.beginIfDeferred(ctx))
	conn.keepChunksApart(ctx)
	if conn.Log != nil {
		conn.Log(sql)
	}
	statement := conn.parse(c, sql)
	defer C.duckdb_v2_sql_statement_destroy(&statement)
	var count C.uint64_t
	c.check(C.duckdb_v2_sql_statement_get_parameter_count(statement, &count, c.slot()))
	names, values := make([]C.str, count), make([]C.value_h, count)
	for i := range count {
		c.check(C.duckdb_v2_sql_statement_get_parameter_name(statement, i, &names[i], c.slot()))
		value, ok := params[goString(names[i])]
		if !ok {
			c.fail(fault.Invalid.Errorf("no value was bound to the parameter $%s", goString(names[i])))
		}
		values[i] = value.handle
	}
	if c.err == nil {
		start(statement, unsafe.SliceData(names), unsafe.SliceData(values), count)
	}
}

// parse returns the one statement in sql, which the caller destroys.
func (conn *Conn) parse(c *calls, sql string) C.statement_h {
	if strings.Contains(sql, "\x00") {
		c.fail(fault.Invalid.Errorf("the statement contains a NUL character"))
	}
	if c.err != nil {
		return nil
	}
	conn.used = true
	text := C.CString(sql)
	defer C.free(unsafe.Pointer(text))
	var statements C.statements_h
	var first, second C.statement_h
	c.check(C.duckdb_v2_parse_sql(conn.handle, text, false, &statements, c.slot()))
	c.check(C.duckdb_v2_statement_iterator_next(statements, &first, c.slot()))
	c.check(C.duckdb_v2_statement_iterator_next(statements, &second, c.slot()))
	if first == nil || second != nil {
		c.fail(fault.Invalid.Errorf("expected exactly one statement"))
	}
	C.duckdb_v2_sql_statement_destroy(&second)
	C.duckdb_v2_statement_iterator_destroy(&statements)
	return first
}

// interruptOn interrupts the connection once ctx ends, until the returned function is called.
func (conn *Conn) interruptOn(ctx context.Context) (stop func()) {
	conn.used = true // An interrupt may stay pending.
	finished, exited := make(chan struct{}), make(chan struct{})
	stopWatching := context.AfterFunc(ctx, func() {
		defer close(exited)
		// An interrupt is lost if it arrives before the statement has started, so repeat it.
		for {
			C.duckdb_v2_connection_interrupt(conn.handle, nil)
			select {
			case <-finished:
				return
			case <-time.After(5 * time.Millisecond):
			}
		}
	})
	return func() {
		if !stopWatching() {
			close(finished)
			<-exited
		}
	}
}

// noteFailure keeps the error of a callback, which comes back from DuckDB as bare text.
func (conn *Conn) noteFailure(err error) {
	conn.mu.Lock()
	defer conn.mu.Unlock()
	if conn.failure == nil {
		conn.failure = err
	}
}

// cause returns the error that lies behind a statement's failure.
func (conn *Conn) cause(ctx context.Context, err error) error {
	conn.mu.Lock()
	defer conn.mu.Unlock()
	failure := conn.failure
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case failure != nil:
		err = failure
	}
	conn.failure = nil
	return conn.RestoreError(err)
}

// Restore applies RestorePaths to a text, if it is set.
func (conn *Conn) Restore(text string) string {
	if conn.RestorePaths == nil {
		return text
	}
	return conn.RestorePaths(text)
}

// RestoreError applies RestorePaths to an error, and keeps its class.
func (conn *Conn) RestoreError(err error) error {
	if err == nil || conn.RestorePaths == nil {
		return err
	}
	text := conn.RestorePaths(err.Error())
	if text == err.Error() {
		return err
	} else if kind := fault.KindOf(err); kind != "" {
		return kind.Errorf("%s", text)
	}
	return errors.New(text)
}
