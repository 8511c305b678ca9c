package flightsrv

import (
	"context"
	"errors"
	"io"
	"strings"

	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/flight/flightsql"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/internal/version"
)

const handshakeMethod = "/arrow.flight.protocol.FlightService/Handshake"

// service adds to arrow-go's Flight SQL server what that leaves to us, or gets wrong.
type service struct {
	flight.FlightServer
	sessions *sessions
}

// Handshake returns the token in a header, since Java's client ignores trailers after headers.
func (s *service) Handshake(stream flight.FlightService_HandshakeServer) error {
	token, err := s.sessions.login(stream.Context())
	if err != nil {
		return err
	}
	return stream.SendHeader(metadata.Pairs("authorization", "Bearer "+token))
}

func (s *service) DoAction(action *flight.Action, stream flight.FlightService_DoActionServer) error {
	if action.GetType() == flight.CloseSessionActionType {
		s.sessions.close(sessionOf(stream.Context()).key, nil)
	}
	return s.FlightServer.DoAction(action, stream)
}

func (s *service) DoPut(stream flight.FlightService_DoPutServer) error {
	first, err := stream.Recv()
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if first == nil {
		return status.Error(codes.InvalidArgument, "the upload is empty, and so does not even name a table; with ADBC, skip a table that has no rows, or send a RecordBatch of none")
	}
	if first.GetFlightDescriptor().GetType() != flight.DescriptorCMD {
		return status.Error(codes.InvalidArgument, "DoPut needs a Flight SQL command as its descriptor, such as ADBC's ingest sends")
	}
	return s.FlightServer.DoPut(&replayed{stream, first})
}

// replayed is an upload whose first message has been looked at.
type replayed struct {
	flight.FlightService_DoPutServer
	first *flight.FlightData
}

func (r *replayed) Recv() (*flight.FlightData, error) {
	if first := r.first; first != nil {
		r.first = nil
		return first, nil
	}
	return r.FlightService_DoPutServer.Recv()
}

// handler answers Flight SQL's commands. Its state is all in the caller's session.
type handler struct{ flightsql.BaseServer }

func newHandler() (*handler, error) {
	h := &handler{}
	h.Alloc = memory.DefaultAllocator
	var errs []error
	for id, value := range map[flightsql.SqlInfo]any{
		flightsql.SqlInfoFlightSqlServerName:                        "flightlake",
		flightsql.SqlInfoFlightSqlServerVersion:                     version.Of(version.Module),
		flightsql.SqlInfoFlightSqlServerArrowVersion:                version.Of("github.com/apache/arrow-go/v18"),
		flightsql.SqlInfoFlightSqlServerReadOnly:                    false,
		flightsql.SqlInfoFlightSqlServerSql:                         true,
		flightsql.SqlInfoFlightSqlServerSubstrait:                   false,
		flightsql.SqlInfoFlightSqlServerTransaction:                 int32(flightsql.SqlTransactionTransaction),
		flightsql.SqlInfoFlightSqlServerCancel:                      false,
		flightsql.SqlInfoFlightSqlServerBulkIngestion:               true,
		flightsql.SqlInfoFlightSqlServerIngestTransactionsSupported: true,
		flightsql.SqlInfoDDLCatalog:                                 false,
		flightsql.SqlInfoDDLSchema:                                  true,
		flightsql.SqlInfoDDLTable:                                   true,
		flightsql.SqlInfoIdentifierQuoteChar:                        `"`,
		flightsql.SqlInfoSearchStringEscape:                         `\`,
	} {
		errs = append(errs, h.RegisterSqlInfo(id, value))
	}
	return h, errors.Join(errs...)
}

func (h *handler) CloseSession(context.Context, *flight.CloseSessionRequest) (*flight.CloseSessionResult, error) {
	return &flight.CloseSessionResult{Status: flight.CloseSessionResultClosed}, nil // service.DoAction has closed it.
}

func (h *handler) GetSessionOptions(ctx context.Context, _ *flight.GetSessionOptionsRequest) (*flight.GetSessionOptionsResult, error) {
	options, err := flight.NewSessionOptionValues(map[string]any{"catalog": engine.CatalogName, "schema": sessionOf(ctx).CurrentSchema()})
	return &flight.GetSessionOptionsResult{SessionOptions: options}, err
}

func (h *handler) SetSessionOptions(ctx context.Context, request *flight.SetSessionOptionsRequest) (*flight.SetSessionOptionsResult, error) {
	for name, value := range request.GetSessionOptions() {
		var err error
		if name == "catalog" {
			err = checkCatalog(value.GetStringValue())
		} else {
			err = sessionOf(ctx).Set(ctx, name, value.GetStringValue())
		}
		if err != nil {
			return nil, err // The result has room only for a code, not for the reason.
		}
	}
	return &flight.SetSessionOptionsResult{}, nil
}

func checkCatalog(name string) error {
	if name != "" && !strings.EqualFold(name, engine.CatalogName) {
		return status.Errorf(codes.NotFound, "no catalog %s; the only one is %s", name, engine.CatalogName)
	}
	return nil
}
