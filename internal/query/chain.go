package query

import (
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/flightlake/flightlake/internal/fault"
)

// Chain returns the rows of several results in turn. Next starts one once the last is released, and
// returns nil after the end, but not the first time.
func Chain(next func() (array.RecordReader, error)) (array.RecordReader, error) {
	first, err := next()
	if err != nil {
		return nil, err
	}
	c := &chain{next: next, current: first, schema: first.Schema()}
	c.references.Store(1)
	return c, nil
}

type chain struct {
	next       func() (array.RecordReader, error)
	current    array.RecordReader // Nil after the end.
	schema     *arrow.Schema
	err        error
	references atomic.Int64
}

func (c *chain) Next() bool {
	for c.current != nil && !c.current.Next() {
		c.err = c.advance()
	}
	return c.current != nil
}

func (c *chain) advance() (err error) {
	defer fault.Recover(&err)
	err = c.current.Err()
	if c.stop(); err != nil {
		return err
	}
	following, err := c.next()
	if err != nil || following == nil {
		return err
	}
	if c.current = following; !following.Schema().Equal(c.schema) {
		c.stop()
		return fault.Invalid.Errorf("the query's columns differ from one row of parameters to the next; cast the parameters")
	}
	return nil
}

func (c *chain) stop() {
	if c.current != nil {
		c.current.Release()
		c.current = nil
	}
}

func (c *chain) RecordBatch() arrow.RecordBatch {
	if c.current == nil {
		return nil
	}
	return c.current.RecordBatch()
}

func (c *chain) Record() arrow.RecordBatch { return c.RecordBatch() }
func (c *chain) Schema() *arrow.Schema     { return c.schema }
func (c *chain) Err() error                { return c.err }
func (c *chain) Retain()                   { c.references.Add(1) }

func (c *chain) Release() {
	if c.references.Add(-1) == 0 {
		c.stop()
	}
}
