package flightsrv

import (
	"context"
	"math/rand/v2"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/flight/flightsql"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/flightlake/flightlake/engine"
)

// script is the statements of one text of SQL. It has at least one.
type script []*engine.Statement

func parse(ctx context.Context, transaction []byte, sql string) (script, error) {
	s, err := joined(ctx, transaction)
	if err != nil {
		return nil, err
	}
	statements, err := s.Parse(ctx, sql)
	if err == nil && len(statements) == 0 {
		err = status.Error(codes.InvalidArgument, "there is no statement to run")
	}
	return statements, err
}

func (s script) last() *engine.Statement { return s[len(s)-1] }

// exec runs statements to their ends, and returns the sum of the rows they changed.
func (s script) exec(ctx context.Context, input array.RecordReader) (total int64, err error) {
	for _, statement := range s {
		if err := admit(ctx, statement); err != nil {
			return 0, err
		}
		result, err := statement.Exec(ctx, input)
		if err != nil {
			return 0, err
		}
		total += result.RowsAffected()
	}
	return total, nil
}

// start answers GetFlightInfo. Python and R send every statement as a query, and may never fetch
// its result, or fetch it twice. So whatever writes runs here, once, and its ticket only holds the
// result. A query runs in DoGet, where a client can cancel it.
func (h *handler) start(ctx context.Context, s script, bound []byte, descriptor *flight.FlightDescriptor) (*flight.FlightInfo, error) {
	if _, err := s[:len(s)-1].exec(ctx, nil); err != nil {
		return nil, err
	}
	info := &flight.FlightInfo{FlightDescriptor: descriptor, TotalRecords: -1, TotalBytes: -1, Ordered: true}
	t := ticket{id: rand.Uint64(), query: s.last().SQL(), rows: bound}
	if !s.last().IsQuery() {
		rows, err := run(ctx, s.last(), bound)
		if err != nil {
			return nil, err
		}
		defer rows.Release()
		if t.rows, err = encodeRows(rows); err != nil {
			return nil, err
		}
		t.query, info.TotalRecords, info.Schema = "", rows.Result().RowsAffected(), flight.SerializeSchema(rows.Schema(), h.Alloc)
	} else if len(bound) == 0 && !calledBy(ctx, adbc) && !calledBy(ctx, jdbc) {
		// These two have asked when they prepared, and ADBC fails if a table changes before DoGet.
		described, err := h.schemaOf(ctx, s)
		if err != nil {
			return nil, err
		}
		info.Schema = described.GetSchema()
	}
	handle, err := flightsql.CreateStatementQueryTicket(t.encode(sessionOf(ctx)))
	info.Endpoint = []*flight.FlightEndpoint{{Ticket: &flight.Ticket{Ticket: handle}}}
	return info, err
}

// admit joins the session's transaction, and keeps a write from running on a cursor that was set up to rehearse.
func admit(ctx context.Context, statement *engine.Statement) error {
	if dry, _ := strconv.ParseBool(lastHeader(ctx, headerPrefix+"dry-run")); dry && !statement.IsQuery() {
		return status.Error(codes.InvalidArgument, "the header "+headerPrefix+"dry-run applies only to an ingest; in SQL, give APPLY the option dry_run")
	}
	_, err := joined(ctx, nil)
	return err
}

func run(ctx context.Context, statement *engine.Statement, bound []byte) (*engine.Rows, error) {
	if err := admit(ctx, statement); err != nil {
		return nil, err
	}
	if len(bound) == 0 {
		return statement.Query(ctx, nil)
	}
	input, err := decodeRows(bound)
	if err != nil {
		return nil, err
	}
	defer input.Release()
	return statement.Query(ctx, input)
}

func (h *handler) schemaOf(ctx context.Context, s script) (*flight.SchemaResult, error) {
	columns, err := s.last().Describe(ctx)
	if err != nil {
		return nil, err
	}
	return &flight.SchemaResult{Schema: flight.SerializeSchema(resultSchema(ctx, columns), h.Alloc)}, nil
}

func (h *handler) GetFlightInfoStatement(ctx context.Context, command flightsql.StatementQuery, descriptor *flight.FlightDescriptor) (*flight.FlightInfo, error) {
	s, err := parse(ctx, command.GetTransactionId(), command.GetQuery())
	if err != nil {
		return nil, err
	}
	return h.start(ctx, s, nil, descriptor)
}

func (h *handler) GetSchemaStatement(ctx context.Context, command flightsql.StatementQuery, _ *flight.FlightDescriptor) (*flight.SchemaResult, error) {
	s, err := parse(ctx, command.GetTransactionId(), command.GetQuery())
	if err != nil {
		return nil, err
	}
	return h.schemaOf(ctx, s)
}

func (h *handler) DoPutCommandStatementUpdate(ctx context.Context, command flightsql.StatementUpdate) (int64, error) {
	s, err := parse(ctx, command.GetTransactionId(), command.GetQuery())
	if err != nil {
		return 0, err
	}
	return s.exec(ctx, nil)
}

func (h *handler) DoGetStatement(ctx context.Context, handle flightsql.StatementQueryTicket) (*arrow.Schema, <-chan flight.StreamChunk, error) {
	ctx, t, err := h.sessions.redeem(ctx, handle.GetStatementHandle())
	if err != nil {
		return nil, nil, err
	}
	if t.query == "" {
		rows, err := decodeRows(t.rows)
		if err != nil {
			return nil, nil, err
		}
		return h.send(ctx, rows, nil)
	}
	s, err := parse(ctx, nil, t.query)
	if err != nil {
		return nil, nil, err
	}
	ctx, ended := sessionOf(ctx).fetches.start(ctx, t.id)
	rows, err := run(ctx, s.last(), t.rows)
	if err != nil {
		ended(err)
		return nil, nil, err
	}
	return h.send(ctx, rows, ended)
}
