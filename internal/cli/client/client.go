// Package client is how the commands reach a lake: as one session of a server, or of an engine of their own.
package client

import (
	"context"
	"errors"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/flightsrv"
	"github.com/flightlake/flightlake/internal/base/render"
)

// Client is a session. Its errors have the classes of package fault.
type Client interface {
	Query(ctx context.Context, sql string) (array.RecordReader, error)
	// Ingest returns the number of rows changed. If rows fail, nothing is written.
	Ingest(ctx context.Context, ingest Ingest, rows array.RecordReader) (int64, error)
	// Progress and Interrupt are for the statements in progress, and so come from another goroutine.
	Progress(ctx context.Context) ([]flightsrv.Progress, error)
	Interrupt(ctx context.Context) error
	Close() error
}

// Ingest describes a bulk load.
type Ingest struct {
	Schema, Table string
	Temporary     bool
	Mode          engine.IngestMode
	Options       map[string]string
}

// errLost is for a connection that broke during a call.
var errLost = errors.New("the connection to the server was lost")

// Texts runs a statement, and returns all its rows as text.
func Texts(ctx context.Context, c Client, sql string) ([][]string, error) {
	rows, err := c.Query(ctx, sql)
	if err != nil {
		return nil, err
	}
	defer rows.Release()
	return render.Cells(rows)
}
