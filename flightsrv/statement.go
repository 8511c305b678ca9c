package flightsrv

import (
	"context"
	"math/rand/v2"
	"slices"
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
	if err == nil && slices.ContainsFunc(statements, func(statement *engine.Statement) bool { return !statement.IsQuery() }) {
		err = s.checkWrite(ctx, transaction)
	}
	return statements, err
}

func (s script) last() *engine.Statement { return s[len(s)-1] }

// each runs the statements as one text, which rolls back the transaction that it began if it fails.
func (s script) each(ctx context.Context, run func(i int, statement *engine.Statement) error) (*engine.ScriptTransaction, error) {
	if engine.LeavesTransactionOpen(s) && !bringsToken(ctx) {
		return nil, errUnrecognized
	}
	return sessionOf(ctx).RunScript(ctx, s, run)
}

// exec runs statements to their ends, and returns the sum of the rows they changed.
func (s script) exec(ctx context.Context, input array.RecordReader) (total int64, err error) {
	_, err = s.each(ctx, func(_ int, statement *engine.Statement) error {
		result, err := execute(ctx, statement, input)
		total += result.RowsAffected()
		return err
	})
	if err != nil {
		return 0, err
	}
	return total, nil
}

func execute(ctx context.Context, statement *engine.Statement, input array.RecordReader) (engine.Result, error) {
	if err := admit(ctx, statement); err != nil {
		return engine.Result{}, err
	}
	return statement.Exec(ctx, input)
}

// start answers GetFlightInfo. Python and R send every statement as a query, and may never fetch
// its result, or fetch it twice. So whatever writes runs here, once, and its ticket only holds the
// result. A query runs in DoGet, where a client can cancel it.
func (h *handler) start(ctx context.Context, s script, bound []byte, descriptor *flight.FlightDescriptor) (info *flight.FlightInfo, err error) {
	id := rand.Uint64()
	begun, err := s.each(ctx, func(i int, statement *engine.Statement) (err error) {
		if i < len(s)-1 {
			_, err = execute(ctx, statement, nil)
		} else {
			info, err = h.announce(ctx, s, id, bound, descriptor)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	if begun != nil && s.last().IsQuery() {
		sessionOf(ctx).unfinished.Store(&unfinishedScript{id, begun})
	}
	return info, nil
}

// announce returns the ticket for a text's last statement, which it runs unless that is a query.
func (h *handler) announce(ctx context.Context, s script, id uint64, bound []byte, descriptor *flight.FlightDescriptor) (*flight.FlightInfo, error) {
	info := &flight.FlightInfo{FlightDescriptor: descriptor, TotalRecords: -1, TotalBytes: -1, Ordered: true}
	t := ticket{id: id, query: s.last().SQL(), rows: bound}
	if !s.last().IsQuery() {
		rows, err := run(ctx, s.last(), bound)
		if err != nil {
			return nil, err
		}
		defer rows.Release()
		if t.rows, err = encodeRows(rows); err != nil {
			return nil, err
		}
		if len(t.rows) > maxTicketRows {
			sessionOf(ctx).results.keep(id, t.rows)
			t.rows = nil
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
		rows, err := sessionOf(ctx).results.of(t)
		if err != nil {
			return nil, nil, err
		}
		return h.send(ctx, rows, nil)
	}
	begun := sessionOf(ctx).takeUnfinished(t.id)
	schema, chunks, err := h.fetch(ctx, t)
	return schema, chunks, finishScript(ctx, begun, err)
}

// fetch runs a ticket's query, and sends its rows.
func (h *handler) fetch(ctx context.Context, t ticket) (*arrow.Schema, <-chan flight.StreamChunk, error) {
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
