package client

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/flightsrv"
)

// Open starts an engine in this process.
func Open(ctx context.Context, config engine.Config) (Client, error) {
	lake, err := engine.Open(ctx, config)
	if err != nil {
		return nil, err
	}
	return embedded{lake.NewSession(), lake.Close}, nil
}

// Borrow uses a session that stays the caller's to close.
func Borrow(session *engine.Session) Client { return embedded{session, func() error { return nil }} }

type embedded struct {
	session *engine.Session
	close   func() error
}

func (e embedded) Query(ctx context.Context, sql string) (array.RecordReader, error) {
	rows, err := e.session.Query(ctx, sql)
	if err != nil {
		return nil, err
	}
	return rows, nil
}

func (e embedded) Ingest(ctx context.Context, ingest Ingest, rows array.RecordReader) (int64, error) {
	to := engine.Ingest{Schema: ingest.Schema, Table: ingest.Table, Temporary: ingest.Temporary, Mode: ingest.Mode}
	for name, value := range ingest.Options {
		if err := to.Options.Set(name, value); err != nil {
			return 0, err
		}
	}
	result, err := e.session.Ingest(ctx, to, rows)
	return result.RowsAffected(), err
}

func (e embedded) Progress(context.Context) (all []flightsrv.Progress, _ error) {
	for _, q := range e.session.Running() {
		all = append(all, flightsrv.Progress{State: q.State, Fraction: q.Progress, FilesScanned: q.FilesScanned, RowsReturned: q.RowsReturned})
	}
	return all, nil
}

func (e embedded) Interrupt(context.Context) error {
	e.session.Interrupt()
	return nil
}

func (e embedded) Close() error { return e.close() }
