// Package flightsrv serves an engine over Arrow Flight SQL. It deals with the protocol, and with
// the ways in which clients differ; it knows nothing of Iceberg.
package flightsrv

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"runtime/debug"
	"time"

	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/flight/flightsql"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"

	"github.com/flightlake/flightlake/engine"
)

// DefaultIdleTimeout is long enough for a tool left open over a weekend.
const DefaultIdleTimeout = 72 * time.Hour

const (
	maxMessageBytes = 256 << 20
	// An upload can run this far ahead of the writer.
	windowBytes = 8 << 20
	bufferBytes = 256 << 10
)

// Config is how a Server treats its clients. With the zero value, every caller is let in.
type Config struct {
	// User and Password, if the latter is set, are needed for every call.
	User, Password string
	// IdleTimeout ends a login that has made no call for this long.
	IdleTimeout time.Duration
	// Logger gets the server's own failures. Nil discards them.
	Logger *slog.Logger
}

// Server is a Flight SQL server.
type Server struct {
	log      *slog.Logger
	sessions *sessions
	grpc     *grpc.Server
}

// New returns a server for an engine, which the caller closes after Shutdown.
func New(e *engine.Engine, config Config) (*Server, error) {
	config.IdleTimeout = cmp.Or(config.IdleTimeout, DefaultIdleTimeout)
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	handler, err := newHandler()
	if err != nil {
		return nil, err
	}
	s := &Server{log: config.Logger, sessions: newSessions(e, config)}
	s.grpc = grpc.NewServer(
		grpc.MaxRecvMsgSize(maxMessageBytes), grpc.InitialWindowSize(windowBytes), grpc.InitialConnWindowSize(2*windowBytes),
		grpc.ReadBufferSize(bufferBytes), grpc.WriteBufferSize(bufferBytes), grpc.WaitForHandlers(true),
		// Pings find clients that vanished, whose sessions would otherwise live on.
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: time.Minute, Timeout: 2 * time.Minute}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
		grpc.StatsHandler(s.sessions), grpc.UnaryInterceptor(s.unary), grpc.StreamInterceptor(s.stream),
	)
	flight.RegisterFlightServiceServer(s.grpc, &service{flightsql.NewFlightServer(handler), s.sessions})
	return s, nil
}

// Serve accepts connections until Shutdown, and then returns nil.
func (s *Server) Serve(listener net.Listener) error {
	if err := s.grpc.Serve(listener); !errors.Is(err, grpc.ErrServerStopped) {
		return err
	}
	return nil
}

// Shutdown refuses new calls and waits for those in progress, which it cancels once ctx ends. It
// then closes all sessions.
func (s *Server) Shutdown(ctx context.Context) {
	stop := context.AfterFunc(ctx, s.grpc.Stop)
	defer stop()
	s.grpc.GracefulStop()
	s.sessions.closeAll()
}

func (s *Server) unary(ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (reply any, err error) {
	err = s.call(ctx, info.FullMethod, func(ctx context.Context) (err error) {
		reply, err = handle(ctx, request)
		return err
	})
	return reply, err
}

func (s *Server) stream(server any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
	return s.call(stream.Context(), info.FullMethod, func(ctx context.Context) error {
		return handle(server, streamWithContext{stream, ctx})
	})
}

type streamWithContext struct {
	grpc.ServerStream
	ctx context.Context
}

func (s streamWithContext) Context() context.Context { return s.ctx }

// call finds the caller's session, and gives whatever goes wrong a gRPC status.
func (s *Server) call(ctx context.Context, method string, handle func(context.Context) error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			s.log.Error("a call panicked", "method", method, "panic", p, "stack", string(debug.Stack()))
			err = status.Errorf(codes.Internal, "internal error: %v", p)
		} else if err = withStatus(err); status.Code(err) == codes.Internal {
			s.log.Error("a call failed", "method", method, "error", err)
		}
	}()
	if method == handshakeMethod {
		return handle(ctx)
	}
	session, err := s.sessions.enter(ctx)
	if err != nil {
		return err
	}
	defer s.sessions.leave(session)
	return handle(context.WithValue(ctx, sessionKey{}, session))
}

var statusCodes = []struct {
	class error
	code  codes.Code
}{
	{engine.ErrOutcomeUnknown, codes.Unknown},
	{context.Canceled, codes.Canceled},
	{context.DeadlineExceeded, codes.DeadlineExceeded},
	{engine.ErrConflict, codes.Aborted},
	{engine.ErrDenied, codes.PermissionDenied},
	{engine.ErrNotFound, codes.NotFound},
	{engine.ErrAlreadyExists, codes.AlreadyExists},
	{engine.ErrUnsupported, codes.Unimplemented},
	{engine.ErrLimit, codes.ResourceExhausted},
	{engine.ErrInvalid, codes.InvalidArgument},
}

// maxErrorBytes keeps an error within what clients accept in a trailer.
const maxErrorBytes = 2000

func withStatus(err error) error {
	if _, has := status.FromError(err); has {
		return err
	}
	text := err.Error()
	if len(text) > maxErrorBytes {
		text = text[:maxErrorBytes] + "…"
	}
	for _, known := range statusCodes {
		if errors.Is(err, known.class) {
			return status.Error(known.code, text)
		}
	}
	return status.Error(codes.Internal, text)
}
