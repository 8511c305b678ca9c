package flightsrv

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/internal/fault"
)

// maxBatchBytes is well within the 4 MiB that a gRPC client accepts by default.
const maxBatchBytes = 2 << 20

// outgoing is a download that we write ourselves. arrow-go would copy each batch once more, and
// never free the one that it was writing when the client left.
type outgoing struct {
	flight.FlightService_DoGetServer
}

type outgoingKey struct{}

// errSent keeps arrow-go from writing to a download that is complete.
var errSent = errors.New("the result has been sent")

func (out outgoing) Context() context.Context {
	return context.WithValue(out.FlightService_DoGetServer.Context(), outgoingKey{}, out)
}

func (outgoing) Start() error                               { return nil }
func (outgoing) Close() error                               { return nil }
func (out outgoing) WritePayload(payload ipc.Payload) error { return out.SendMsg(payload) }

// write takes and releases all chunks, also after an error.
func (out outgoing) write(schema *arrow.Schema, chunks <-chan flight.StreamChunk, stop func()) (err error) {
	defer func() {
		stop()
		for chunk := range chunks {
			if chunk.Data != nil {
				chunk.Data.Release()
			}
		}
	}()
	writer := ipc.NewWriterWithPayloadWriter(out, ipc.WithSchema(schema))
	defer func() { err = cmp.Or(err, writer.Close()) }()
	for chunk := range chunks {
		if err = chunk.Err; err == nil {
			err = writer.Write(chunk.Data)
			chunk.Data.Release()
		}
		if err != nil {
			break
		}
	}
	return err
}

// send streams rows, which it releases. The channel has no buffer, so a slow client slows the query.
// At the end it calls ended, if that is not nil, with what went wrong.
func (h *handler) send(ctx context.Context, rows array.RecordReader, ended func(error)) (*arrow.Schema, <-chan flight.StreamChunk, error) {
	// Some clients notice an error only if it comes before the schema.
	if ended == nil {
		ended = func(error) {}
	}
	more := rows.Next()
	if err := rows.Err(); err != nil {
		ended(err)
		rows.Release()
		return nil, nil, err
	}
	sending, stop := context.WithCancel(ctx)
	s := &sender{ctx: sending, rows: rows, patience: h.patience, chunks: make(chan flight.StreamChunk), schema: resultSchema(ctx, rows.Schema())}
	if running, ok := rows.(*engine.Rows); ok {
		s.cancelled = running.Done()
	}
	// The call drains the channel before it returns, which makes it this goroutine's owner.
	go func() {
		defer close(s.chunks)
		// The query is freed first, because a client that has stalled may never take the error.
		err := s.sendAll(more)
		ended(err)
		if rows.Release(); err != nil {
			s.chunks <- flight.StreamChunk{Err: err}
		}
	}()
	return nil, nil, cmp.Or(ctx.Value(outgoingKey{}).(outgoing).write(s.schema, s.chunks, stop), errSent)
}

type sender struct {
	ctx       context.Context
	rows      array.RecordReader
	schema    *arrow.Schema
	cancelled <-chan struct{}
	patience  patience
	chunks    chan flight.StreamChunk
}

func (s *sender) sendAll(more bool) (err error) {
	defer fault.Recover(&err)
	for ; more && s.ctx.Err() == nil; more = err == nil && s.rows.Next() {
		var batch arrow.RecordBatch
		if batch, err = conform(s.ctx, s.rows.RecordBatch(), s.schema); err == nil {
			err = s.split(batch, 0, batch.NumRows())
			batch.Release()
		}
	}
	if err = cmp.Or(err, s.rows.Err()); more { // Nobody takes the rest.
		s.rows.Next() // A cancelled query now tells why.
		return cmp.Or(err, s.rows.Err(), context.Cause(s.ctx))
	}
	return err
}

// split sends some rows of a batch, halving them until each part is small enough or a single row.
func (s *sender) split(batch arrow.RecordBatch, from, to int64) error {
	var size int64
	for _, column := range batch.Columns() {
		size += bytesOf(column, from, to)
	}
	if middle := (from + to) / 2; size > maxBatchBytes && middle > from {
		if err := s.split(batch, from, middle); err != nil {
			return err
		}
		return s.split(batch, middle, to)
	}
	part, sent := batch.NewSlice(from, to), false
	err := s.patience.await(func(alarm <-chan time.Time) bool {
		select {
		case s.chunks <- flight.StreamChunk{Data: part}:
			sent = true
		case <-s.cancelled:
		case <-alarm:
			return false
		}
		return true
	})
	if sent {
		return nil
	}
	if part.Release(); err == nil {
		s.rows.Next() // A cancelled query now tells why.
		return cmp.Or(s.rows.Err(), context.Canceled)
	}
	return err
}

// bytesOf estimates what some rows of a column take on the wire.
func bytesOf(column arrow.Array, from, to int64) int64 {
	const offsetBytes = 4
	rows := to - from
	if rows == 0 {
		return 0
	}
	switch column := column.(type) {
	case array.BinaryLike:
		start := func(row int64) int64 {
			if row == int64(column.Len()) {
				return column.ValueOffset64(0) + int64(len(column.ValueBytes()))
			}
			return column.ValueOffset64(int(row))
		}
		return rows*offsetBytes + start(to) - start(from)
	case array.ListLike:
		first, _ := column.ValueOffsets(int(from))
		_, last := column.ValueOffsets(int(to - 1))
		return rows*offsetBytes + bytesOf(column.ListValues(), first, last)
	case array.ExtensionArray:
		return bytesOf(column.Storage(), from, to)
	case *array.SparseUnion:
		return fieldBytes(column.NumFields(), column.Field, from, to)
	case *array.Struct:
		return fieldBytes(column.NumField(), column.Field, from, to)
	}
	if fixed, ok := column.DataType().(arrow.FixedWidthDataType); ok {
		return rows * int64(fixed.BitWidth()) / 8
	}
	return rows
}

func fieldBytes(count int, field func(int) arrow.Array, from, to int64) (size int64) {
	for i := range count {
		size += bytesOf(field(i), from, to)
	}
	return size
}
