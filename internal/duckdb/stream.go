package duckdb

// #include "api.h"
import "C"

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/cdata"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/types"
)

const (
	chunkRows        = 2048 // DuckDB's vector size.
	noOrderGuarantee = 0
	anyThreadCount   = 1 << 10
)

// Stream lets SQL read an Arrow reader as a table, once. Column i is named by types.Numbered(i),
// because Arrow allows names that SQL does not.
type Stream struct {
	conn   *Conn
	id     uintptr
	schema *arrow.Schema
	feed   *feed

	mu      sync.Mutex
	started bool
	threads []*streamThread
}

// streamThread is one of DuckDB's threads, working through a batch of its own.
type streamThread struct {
	stream   *Stream
	importer C.importer_h
	chunk    C.chunk_h // The output refers to it until the next call.
}

// NewStream wraps reader, which is not read until a statement needs its rows. Closing the
// connection waits for a read in progress, and leaves the reader to its owner.
func (conn *Conn) NewStream(ctx context.Context, reader array.RecordReader) *Stream {
	stream := &Stream{conn: conn, schema: reader.Schema(), feed: newFeed(ctx, conn, reader)}
	stream.id = conn.own(stream)
	conn.cleanups = append(conn.cleanups, stream.close)
	return stream
}

// Query returns the SQL that reads the stream.
func (s *Stream) Query() string { return fmt.Sprintf(`FROM "$stream"(%d)`, s.id) }

// Short starts reading, and reports whether the whole stream is small enough to hold in memory.
func (s *Stream) Short() bool { return s.feed.start() }

// Columns returns the stream's columns under their Arrow names.
func (s *Stream) Columns() ([]types.Column, error) {
	columns, _, err := s.conn.Describe(s.Query())
	if err != nil {
		return nil, s.blameColumn(err)
	}
	for i, field := range s.schema.Fields() {
		columns[i].Name, columns[i].NotNull = field.Name, !field.Nullable
		noteWidths(&columns[i].Type, field.Type)
	}
	return columns, nil
}

// blameColumn finds the column whose type DuckDB refused, since its error does not say.
func (s *Stream) blameColumn(cause error) error {
	for _, field := range s.schema.Fields() {
		alone := &Stream{conn: s.conn, schema: arrow.NewSchema([]arrow.Field{field}, nil)}
		alone.id = s.conn.own(alone)
		if _, _, err := s.conn.Describe(alone.Query()); err != nil {
			return fault.Unsupported.Errorf("column %q: the Arrow type %s is not supported; cast it to another before sending", field.Name, field.Type)
		}
	}
	return cause
}

// noteWidths restores the widths of fixed-size binaries, which DuckDB takes as plain BLOBs.
func noteWidths(t *types.SQL, from arrow.DataType) {
	switch from := from.(type) {
	case *arrow.FixedSizeBinaryType:
		t.Width = from.ByteWidth
	case *arrow.MapType:
		noteWidths(&t.Fields[0].Type, from.KeyType())
		noteWidths(&t.Fields[1].Type, from.ItemType())
	case arrow.NestedType:
		if parts := from.Fields(); len(parts) == len(t.Fields) {
			for i, part := range parts {
				noteWidths(&t.Fields[i].Type, part.Type)
			}
		}
	}
}

func (s *Stream) close() {
	s.feed.close()
	for _, thread := range s.threads {
		chunk, importer := thread.chunk, thread.importer
		C.duckdb_v2_data_chunk_destroy(&chunk)
		C.duckdb_v2_arrow_importer_destroy(&importer)
	}
}

// newImporter returns an importer that the caller destroys.
func (s *Stream) newImporter(c *calls, context C.context_h) C.importer_h {
	fields := s.schema.Fields()
	for i := range fields {
		fields[i].Name = types.Numbered(i)
	}
	var schema cdata.CArrowSchema
	cdata.ExportArrowSchema(arrow.NewSchema(fields, nil), &schema)
	defer cdata.ReleaseCArrowSchema(&schema)
	var importer C.importer_h
	c.check(C.duckdb_v2_arrow_importer_create(context, unsafe.Pointer(&schema), chunkRows, &importer, c.slot()))
	return importer
}

func (conn *Conn) registerStream() error {
	return conn.registerTableFunction("$stream", C.flightlakeStreamBind, C.flightlakeStreamExec, func(c *calls, f C.table_function_h) {
		c.check(C.duckdb_v2_table_function_set_init_global_callback(f, C.flightlakeStreamStart, c.slot()))
		c.check(C.duckdb_v2_table_function_set_init_local_callback(f, C.flightlakeStreamStartThread, c.slot()))
	})
}

//export flightlakeStreamBind
func flightlakeStreamBind(call, result C.call_h, context C.context_h, slot *C.error_h) {
	callback(slot, func(c *calls) {
		stream := boundObject[Stream](c, call)
		if c.err != nil {
			return
		}
		importer := stream.newImporter(c, context)
		defer C.duckdb_v2_arrow_importer_destroy(&importer)
		var schema C.schema_h
		c.check(C.duckdb_v2_arrow_importer_get_schema(importer, &schema, c.slot()))
		defer C.duckdb_v2_schema_destroy(&schema)
		eachField(c, schema, func(name C.str, t C.type_h) {
			c.check(C.duckdb_v2_table_function_bind_add_result_column(result, &name, t, c.slot()))
		})
		c.check(C.duckdb_v2_table_function_bind_set_order_preservation(result, noOrderGuarantee, c.slot()))
		c.check(C.duckdb_v2_function_bind_set_bind_data(call, &C.opaque{id: C.uintptr_t(stream.id)}, c.slot()))
	})
}

//export flightlakeStreamStart
func flightlakeStreamStart(call C.call_h, _ C.context_h, slot *C.error_h) {
	callback(slot, func(c *calls) {
		var id C.uintptr_t
		c.check(C.duckdb_v2_table_function_init_global_get_bind_data(call, &id, c.slot()))
		stream := lookup[Stream](c, id)
		if c.err != nil {
			return
		}
		stream.mu.Lock()
		again := stream.started
		stream.started = true
		stream.mu.Unlock()
		if again {
			// A second scan would see no rows, or some of them, and nobody would notice.
			c.fail(errors.New("an Arrow stream can be read only once"))
			return
		}
		threads := C.uint64_t(anyThreadCount)
		if stream.Short() {
			threads = 1 // A short stream gains nothing from more, and so keeps its order.
		}
		c.check(C.duckdb_v2_table_function_init_global_set_max_threads(call, threads, c.slot()))
	})
}

//export flightlakeStreamStartThread
func flightlakeStreamStartThread(call C.call_h, context C.context_h, slot *C.error_h) {
	callback(slot, func(c *calls) {
		var id C.uintptr_t
		c.check(C.duckdb_v2_table_function_init_local_get_bind_data(call, &id, c.slot()))
		stream := lookup[Stream](c, id)
		if c.err != nil {
			return
		}
		stream.mu.Lock()
		defer stream.mu.Unlock()
		thread := &streamThread{stream: stream, importer: stream.newImporter(c, context)}
		stream.threads = append(stream.threads, thread)
		state := C.opaque{id: C.uintptr_t(stream.conn.own(thread))}
		c.check(C.duckdb_v2_table_function_init_local_set_local_state(call, &state, c.slot()))
	})
}

//export flightlakeStreamExec
func flightlakeStreamExec(call C.call_h, _ C.context_h, slot *C.error_h) {
	callback(slot, func(c *calls) {
		var id C.uintptr_t
		var output C.chunk_h
		c.check(C.duckdb_v2_table_function_exec_get_local_state(call, &id, c.slot()))
		c.check(C.duckdb_v2_table_function_exec_get_output_chunk(call, &output, c.slot()))
		thread := lookup[streamThread](c, id)
		if c.err != nil || !thread.advance(c) {
			return
		}
		var rows C.uint64_t
		var from, to C.vector_h
		c.check(C.duckdb_v2_data_chunk_get_size(thread.chunk, &rows, c.slot()))
		for i := range C.uint64_t(thread.stream.schema.NumFields()) {
			c.check(C.duckdb_v2_data_chunk_get_vector(thread.chunk, i, &from, c.slot()))
			c.check(C.duckdb_v2_data_chunk_get_vector(output, i, &to, c.slot()))
			if thread.stream.schema.Field(int(i)).Type.ID() == arrow.STRUCT {
				c.check(C.duckdb_v2_vector_flatten(from, c.slot())) // A dictionary within one cannot be resized.
			}
			c.check(C.duckdb_v2_vector_reference(to, from, c.slot()))
			c.check(C.duckdb_v2_vector_set_size(to, rows, c.slot()))
		}
	})
}

// advance moves to the next chunk, and reports whether there is one.
func (t *streamThread) advance(c *calls) bool {
	chunk := t.chunk
	C.duckdb_v2_data_chunk_destroy(&chunk)
	t.chunk = nil
	for c.check(C.duckdb_v2_arrow_importer_next_chunk(t.importer, &chunk, c.slot())) && chunk == nil {
		batch, err := t.stream.feed.next()
		if err != nil {
			t.stream.conn.noteFailure(err)
			c.fail(err)
		}
		if batch == nil {
			return false
		}
		// The export keeps the batch's buffers alive, and Go's collector does not move them.
		var exported cdata.CArrowArray
		cdata.ExportArrowRecordBatch(batch, &exported, nil)
		batch.Release()
		c.check(C.duckdb_v2_arrow_importer_append(t.importer, unsafe.Pointer(&exported), true, true, c.slot()))
		cdata.ReleaseCArrowArray(&exported) // Does nothing if the importer took it.
	}
	t.chunk = chunk
	return c.err == nil
}
