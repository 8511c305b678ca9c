package query

import (
	"bytes"
	"context"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/plan"
	"github.com/flightlake/flightlake/internal/plan/bind"
	"github.com/flightlake/flightlake/internal/sql/syntax"
)

const maxCollectedBytes = 128 << 20

// Collected is the result of RETURNING. It is held in memory, because it is computed before the commit, which an error in
// it must prevent, and is read afterwards. The zero value is ready to use.
type Collected struct {
	stream bytes.Buffer
	writer *ipc.Writer
	rows   int64
}

// Begin takes the result's columns from the clause's query over no rows. Only its first call does anything.
func (c *Collected) Begin(ctx context.Context, planner *plan.Planner, overNone syntax.UserSQL) error {
	if c.writer != nil {
		return nil
	}
	err := c.Add(ctx, planner, overNone)
	if err == nil && c.rows > 0 {
		return fault.Invalid.Errorf("RETURNING cannot have an aggregate: it gives a row for each row that is changed")
	}
	return err
}

// Add runs a query, and keeps its rows. All queries must have the same columns.
func (c *Collected) Add(ctx context.Context, planner *plan.Planner, sql syntax.UserSQL) error {
	q, err := planner.Bind(ctx, sql, bind.Options{})
	if err != nil {
		return err
	}
	exact, err := arrowProjection(ctx, planner, q)
	if err != nil {
		return q.RestoreError(err)
	}
	planned, err := planner.Plan(ctx, q, plan.ForStatement)
	if err != nil {
		return q.RestoreError(err)
	}
	rows, err := planner.Conn.QueryBounded(ctx, exact.over(planned.SQL), planner.Params, true)
	if err != nil {
		return q.RestoreError(err)
	}
	defer rows.Release()
	rows.Rename(planned.ColumnName)
	if c.writer == nil {
		c.writer = ipc.NewWriter(&c.stream, ipc.WithSchema(rows.Schema()))
	}
	for rows.Next() {
		if err := c.writer.Write(rows.RecordBatch()); err != nil {
			return fault.Invalid.Errorf("RETURNING must give the same types for all rows of parameters; cast its parameters: %w", err)
		}
		if c.rows += rows.RecordBatch().NumRows(); c.stream.Len() > maxCollectedBytes {
			return fault.Exhausted.Errorf("RETURNING gives more than 128 MiB, so nothing was written; return fewer columns, or query table_changes afterwards")
		}
	}
	if err := rows.Err(); err != nil {
		return q.RestoreError(err)
	}
	return nil
}

// Reader returns the rows of all the queries since Begin.
func (c *Collected) Reader() (array.RecordReader, error) {
	if err := c.writer.Close(); err != nil {
		return nil, err
	}
	return ipc.NewReader(&c.stream)
}
