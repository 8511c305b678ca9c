package spark

import (
	"context"
	"errors"
	"io"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/google/uuid"
	"google.golang.org/grpc"

	"github.com/flightlake/flightlake/internal/exec/query"
)

// execution is a statement in progress. Each of its responses with rows is an Arrow stream of its own.
type execution struct {
	*Session
	ctx       context.Context
	stream    grpc.ClientStream
	operation string
	finished  bool
}

func (s *Session) execute(ctx context.Context, relation object) (_ array.RecordReader, err error) {
	ctx, cancel := context.WithCancel(ctx)
	e := &execution{Session: s, ctx: ctx, operation: uuid.NewString()}
	stop := sync.OnceFunc(func() {
		cancel()
		if e.stream != nil && !e.finished {
			s.tidy("Interrupt", object{"interrupt_type": "INTERRUPT_TYPE_OPERATION_ID", "operation_id": e.operation})
		}
	})
	defer func() {
		if err != nil {
			stop()
		}
	}()
	if e.stream, err = s.client.open(ctx, "ExecutePlan", s.inSession(object{"operation_id": e.operation, "plan": object{"root": relation}})); err != nil {
		return nil, s.client.classify(ctx, err)
	}
	first := true
	rows, err := query.Chain(0, func(int64) (array.RecordReader, error) {
		part, err := e.next()
		if part == nil && err == nil && first {
			return array.NewRecordReader(arrow.NewSchema(nil, nil), nil)
		}
		first = false
		return part, err
	})
	if err != nil {
		return nil, err
	}
	return &result{RecordReader: rows, stop: stop}, nil
}

// next returns nil after the last.
func (e *execution) next() (array.RecordReader, error) {
	var response batches
	for !e.finished && response.rows == nil {
		if err := e.stream.RecvMsg(&response); errors.Is(err, io.EOF) {
			e.finished = true
		} else if err != nil {
			e.finished = e.ctx.Err() == nil
			return nil, e.client.classify(e.ctx, err)
		}
	}
	return response.rows, nil
}

// result stops its statement when it is released, which its one owner does once.
type result struct {
	array.RecordReader
	stop func()
}

func (r *result) Release() {
	r.RecordReader.Release()
	r.stop()
}
