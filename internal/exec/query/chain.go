package query

import (
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/flightlake/flightlake/internal/base/fault"
)

// Chain returns the rows of several results in turn, less the first skip. Next starts one once the last
// is released, and is told how many rows there have been. It returns nil after the end, but not the first time.
func Chain(skip int64, next func(seen int64) (array.RecordReader, error)) (array.RecordReader, error) {
	first, err := next(0)
	if err != nil {
		return nil, err
	}
	c := &chain{next: next, skip: skip, current: first, schema: first.Schema()}
	c.references.Store(1)
	return c, nil
}

type chain struct {
	next       func(seen int64) (array.RecordReader, error)
	skip, seen int64
	current    array.RecordReader // Nil after the end.
	batch      arrow.RecordBatch
	schema     *arrow.Schema
	err        error
	references atomic.Int64
}

func (c *chain) Next() bool {
	c.dropBatch()
	for c.current != nil && c.batch == nil {
		if !c.current.Next() {
			c.err = c.advance()
			continue
		}
		batch, unwanted := c.current.RecordBatch(), max(c.skip-c.seen, 0)
		c.seen += batch.NumRows()
		if unwanted == 0 {
			batch.Retain()
			c.batch = batch
		} else if unwanted < batch.NumRows() {
			c.batch = batch.NewSlice(unwanted, batch.NumRows())
		}
	}
	return c.batch != nil
}

func (c *chain) dropBatch() {
	if c.batch != nil {
		c.batch.Release()
		c.batch = nil
	}
}

func (c *chain) advance() (err error) {
	defer fault.Recover(&err)
	err = c.current.Err()
	c.stop()
	if err != nil {
		return err
	}
	following, err := c.next(c.seen)
	if err != nil || following == nil {
		return err
	}
	c.current = following
	if !following.Schema().Equal(c.schema) {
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

func (c *chain) RecordBatch() arrow.RecordBatch { return c.batch }
func (c *chain) Record() arrow.RecordBatch      { return c.batch }
func (c *chain) Schema() *arrow.Schema          { return c.schema }
func (c *chain) Err() error                     { return c.err }
func (c *chain) Retain()                        { c.references.Add(1) }

func (c *chain) Release() {
	if c.references.Add(-1) == 0 {
		c.dropBatch()
		c.stop()
	}
}

// Buffered reads and releases a small result, and returns its rows, which then need no connection.
func Buffered(rows array.RecordReader, err error) (array.RecordReader, error) {
	if err != nil {
		return nil, err
	}
	defer rows.Release()
	var batches []arrow.RecordBatch
	for rows.Next() {
		batch := rows.RecordBatch()
		batch.Retain()
		defer batch.Release()
		batches = append(batches, batch)
	}
	if rows.Err() != nil {
		return nil, rows.Err()
	}
	return array.NewRecordReader(rows.Schema(), batches)
}
