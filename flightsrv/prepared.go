package flightsrv

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/flight/flightsql"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/flightlake/flightlake/engine"
)

const maxPrepared = 10_000

type prepared struct {
	script script
	// bound are the rows of parameters last sent, as an Arrow IPC stream.
	bound []byte
	// narrow has the parameters' own types, if the client was told wider ones.
	narrow *arrow.Schema
}

func (h *handler) CreatePreparedStatement(ctx context.Context, request flightsql.ActionCreatePreparedStatementRequest) (result flightsql.ActionCreatePreparedStatementResult, err error) {
	s, err := parse(ctx, request.GetTransactionId(), request.GetQuery())
	if err != nil {
		return result, err
	}
	if result.DatasetSchema, result.ParameterSchema, err = describeFor(ctx, s); err != nil {
		return result, err
	}
	p := &prepared{script: s}
	if calledBy(ctx, jdbc) {
		p.narrow, result.ParameterSchema = result.ParameterSchema, widened(result.ParameterSchema)
	}
	session := sessionOf(ctx)
	session.mu.Lock()
	defer session.mu.Unlock()
	if len(session.prepared) >= maxPrepared {
		return result, status.Errorf(codes.ResourceExhausted, "a session can have at most %d prepared statements; close some", maxPrepared)
	}
	handle := rand.Text()
	session.prepared[handle] = p
	result.Handle = []byte(handle)
	// Told that a statement is an update, ADBC would not fetch its row of counts.
	if !calledBy(ctx, adbc) {
		result.IsUpdate = new(!s.last().ReturnsRows())
	}
	return result, nil
}

// describeFor returns the schemas that the calling client can work with.
func describeFor(ctx context.Context, s script) (columns, parameters *arrow.Schema, err error) {
	if parameters, err = parameterSchema(ctx, s.last()); err != nil {
		return nil, nil, err
	}
	if !s.last().ReturnsRows() {
		return arrow.NewSchema(nil, nil), parameters, nil // JDBC takes any column to mean a query.
	}
	columns, err = s.last().Describe(ctx)
	// It may yet bind, once its parameters have values or the script's earlier statements have run.
	if errors.Is(err, engine.ErrInvalid) && len(s.last().Parameters()) > 0 || err != nil && len(s) > 1 {
		columns, err = nil, nil
		if calledBy(ctx, jdbc) { // It takes the real columns from the stream.
			columns = arrow.NewSchema([]arrow.Field{{Name: "unknown", Type: arrow.Null, Nullable: true}}, nil)
		}
	}
	return resultSchema(ctx, columns), parameters, err
}

// lookup returns a copy of a prepared statement, after applying change to it if that is not nil.
func lookup(ctx context.Context, handle []byte, change func(*prepared)) (prepared, error) {
	s := sessionOf(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.prepared[string(handle)]
	if p == nil {
		return prepared{}, status.Error(codes.NotFound, "the session has no such prepared statement: it was closed, or the connection was lost or now leads to another server")
	}
	if change != nil {
		change(p)
	}
	return *p, nil
}

func (h *handler) ClosePreparedStatement(ctx context.Context, request flightsql.ActionClosePreparedStatementRequest) error {
	s := sessionOf(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.prepared, string(request.GetPreparedStatementHandle()))
	return nil
}

func (h *handler) DoPutPreparedStatementQuery(ctx context.Context, command flightsql.PreparedStatementQuery, reader flight.MessageReader, _ flight.MetadataWriter) (_ []byte, err error) {
	p, err := lookup(ctx, command.GetPreparedStatementHandle(), nil)
	if err != nil {
		return nil, err
	}
	var bound []byte
	rows, err := p.parameters(ctx, reader)
	if rows != nil {
		bound, err = encodeRows(rows)
	}
	// After a failure, the earlier values must not stay in force.
	_, lookupErr := lookup(ctx, command.GetPreparedStatementHandle(), func(p *prepared) { p.bound = bound })
	return command.GetPreparedStatementHandle(), cmp.Or(lookupErr, err)
}

func (h *handler) GetFlightInfoPreparedStatement(ctx context.Context, command flightsql.PreparedStatementQuery, descriptor *flight.FlightDescriptor) (*flight.FlightInfo, error) {
	p, err := lookup(ctx, command.GetPreparedStatementHandle(), nil)
	if err != nil {
		return nil, err
	}
	return h.start(ctx, p.script, p.bound, descriptor)
}

func (h *handler) GetSchemaPreparedStatement(ctx context.Context, command flightsql.PreparedStatementQuery, _ *flight.FlightDescriptor) (*flight.SchemaResult, error) {
	p, err := lookup(ctx, command.GetPreparedStatementHandle(), nil)
	if err != nil {
		return nil, err
	}
	return h.schemaOf(ctx, p.script)
}

func (h *handler) DoPutPreparedStatementUpdate(ctx context.Context, command flightsql.PreparedStatementUpdate, reader flight.MessageReader) (int64, error) {
	p, err := lookup(ctx, command.GetPreparedStatementHandle(), nil)
	if err != nil {
		return 0, err
	}
	rows, err := p.parameters(ctx, reader)
	if err != nil {
		return 0, err
	}
	return p.script.exec(ctx, rows)
}
