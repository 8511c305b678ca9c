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
)

// service adds to arrow-go's Flight SQL server what that leaves to us, or gets wrong.
type service struct {
	flight.FlightServer
	sessions *sessions
	patience patience
}

// Handshake returns the token in a header, since Java's client ignores trailers after headers.
func (s *service) Handshake(stream flight.FlightService_HandshakeServer) error {
	token, err := s.sessions.login(stream.Context())
	if err != nil {
		return err
	}
	return stream.SendHeader(metadata.Pairs("authorization", "Bearer "+token))
}

// endedKey is for the error of a call whose session has ended.
type endedKey struct{}

func (s *service) DoAction(action *flight.Action, stream flight.FlightService_DoActionServer) error {
	// ADBC cannot let go of a cursor if closing its statement fails.
	if err, ended := stream.Context().Value(endedKey{}).(error); ended && action.GetType() == flightsql.ClosePreparedStatementActionType {
		return nil
	} else if ended {
		return err
	}
	switch action.GetType() {
	case ProgressAction:
		return sendProgress(stream)
	case InterruptAction:
		sessionOf(stream.Context()).Interrupt()
		return nil
	case flight.CloseSessionActionType:
		s.sessions.close(sessionOf(stream.Context()))
	}
	return s.FlightServer.DoAction(action, stream)
}

func (s *service) ListActions(_ *flight.Empty, stream flight.FlightService_ListActionsServer) error {
	for _, action := range []string{
		flightsql.CreatePreparedStatementActionType, flightsql.ClosePreparedStatementActionType,
		flightsql.BeginTransactionActionType, flightsql.EndTransactionActionType, flightsql.BeginSavepointActionType, flightsql.EndSavepointActionType,
		flight.CancelFlightInfoActionType, flightsql.CancelQueryActionType, flight.RenewFlightEndpointActionType,
		flight.SetSessionOptionsActionType, flight.GetSessionOptionsActionType, flight.CloseSessionActionType,
		ProgressAction, InterruptAction,
	} {
		if err := stream.Send(&flight.ActionType{Type: action}); err != nil {
			return err
		}
	}
	return nil
}

// PollFlightInfo has the whole answer at once, since GetFlightInfo does not wait for a query.
func (s *service) PollFlightInfo(ctx context.Context, descriptor *flight.FlightDescriptor) (*flight.PollInfo, error) {
	info, err := s.GetFlightInfo(ctx, descriptor)
	if err != nil {
		return nil, err
	}
	return &flight.PollInfo{Info: info, Progress: new(1.0)}, nil
}

func (s *service) DoGet(ticket *flight.Ticket, stream flight.FlightService_DoGetServer) error {
	if err := s.FlightServer.DoGet(ticket, outgoing{stream}); !errors.Is(err, errSent) {
		return err
	}
	return nil
}

func (s *service) DoPut(stream flight.FlightService_DoPutServer) error {
	in := receive(stream, s.patience)
	first, err := in.Recv()
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if first == nil {
		return status.Error(codes.InvalidArgument, "the upload is empty, and so does not even name a table; with ADBC, skip a table that has no rows, or send a RecordBatch of none")
	}
	if first.GetFlightDescriptor().GetType() != flight.DescriptorCMD {
		return status.Error(codes.InvalidArgument, "DoPut needs a Flight SQL command as its descriptor, such as ADBC's ingest sends")
	}
	in.peeked = first
	return s.FlightServer.DoPut(in)
}

// handler answers Flight SQL's commands. Its state is all in the caller's session.
type handler struct {
	flightsql.BaseServer
	patience patience
	sessions *sessions
	info     map[flightsql.SqlInfo]any
}

func newHandler(s *sessions, p patience) (*handler, error) {
	h := &handler{patience: p, sessions: s, info: sqlInfo(s.engine.IsReadOnly())}
	h.Alloc = memory.DefaultAllocator
	var errs []error
	for id, value := range h.info {
		errs = append(errs, h.RegisterSqlInfo(id, value))
	}
	return h, errors.Join(errs...)
}

func (h *handler) CloseSession(context.Context, *flight.CloseSessionRequest) (*flight.CloseSessionResult, error) {
	return &flight.CloseSessionResult{Status: flight.CloseSessionResultClosed}, nil // service.DoAction has closed it.
}

func (h *handler) GetSessionOptions(ctx context.Context, _ *flight.GetSessionOptionsRequest) (*flight.GetSessionOptionsResult, error) {
	values := map[string]any{"catalog": engine.CatalogName}
	for name, value := range sessionOf(ctx).Settings() {
		values[name] = value
	}
	options, err := flight.NewSessionOptionValues(values)
	return &flight.GetSessionOptionsResult{SessionOptions: options}, err
}

func (h *handler) SetSessionOptions(ctx context.Context, request *flight.SetSessionOptionsRequest) (*flight.SetSessionOptionsResult, error) {
	for name, value := range request.GetSessionOptions() {
		var err error
		message := value.ProtoReflect()
		switch {
		case name == "catalog":
			err = checkCatalog(value.GetStringValue())
		case value.GetOptionValue() == nil:
			err = sessionOf(ctx).Reset(ctx, name)
		default: // Whatever its type, as text.
			err = sessionOf(ctx).Set(ctx, name, message.Get(message.WhichOneof(message.Descriptor().Oneofs().Get(0))).String())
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
