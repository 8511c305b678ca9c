package flightsrv

import (
	"context"
	"crypto/subtle"
	"errors"
	"net"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/stats"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/internal/auth"
)

// connection is what the server remembers of one.
type connection struct {
	// last spares a client that sends its password or JWT with each call the check, and the pause that others' failures cause.
	last atomic.Pointer[checked]

	// Guarded by sessions.mu.
	closed bool
	// abandoned has the sessions that timed out. A new one in their place would lack their schema and their transaction.
	abandoned map[any]bool
}

type checked struct {
	header string
	login  engine.Login
}

type connectionKey struct{}

func connectionOf(ctx context.Context) *connection { return ctx.Value(connectionKey{}).(*connection) }

// lastHeader returns the one that counts, since a header that is set again is repeated.
func lastHeader(ctx context.Context, name string) string {
	values := metadata.ValueFromIncomingContext(ctx, name)
	if len(values) == 0 {
		return ""
	}
	return values[len(values)-1]
}

func (s *sessions) authenticate(ctx context.Context, authorization string) (engine.Login, error) {
	given, conn := engine.Credentials{Authorization: authorization}, connectionOf(ctx)
	if last := conn.last.Load(); last != nil && subtle.ConstantTimeCompare([]byte(last.header), []byte(given.Authorization)) == 1 &&
		(last.login.Expires.IsZero() || time.Now().Before(last.login.Expires)) {
		return last.login, nil
	}
	if caller, ok := peer.FromContext(ctx); ok {
		given.Host, _, _ = net.SplitHostPort(caller.Addr.String()) // Callers with no host count as one.
		if info, ok := caller.AuthInfo.(credentials.TLSInfo); ok {
			given.CertificateName = auth.CertificateName(&info.State)
		}
	}
	login, err := s.engine.Authenticate(ctx, given)
	if err == nil {
		conn.last.Store(&checked{given.Authorization, login})
	}
	return login, err
}

// login checks a caller's credentials, and returns the token of a new session. The token of a session that is
// not here will do for credentials.
func (s *sessions) login(ctx context.Context) (string, error) {
	authorization := lastHeader(ctx, "authorization")
	if token, ok := tokenOf(ctx); ok { // JDBC shakes hands with a token too.
		known, err := s.enter(ctx, func(*session) error { return nil })
		if err == nil {
			s.leave(known)
		}
		_, loginToken := splitToken(token)
		if _, gone := errors.AsType[sessionGone](err); !gone || loginToken == "" {
			return token, err
		}
		authorization = "Bearer " + loginToken
	}
	login, err := s.authenticate(ctx, authorization)
	if err != nil {
		return "", err
	}
	if limit := time.Now().Add(s.config.TokenLifetime); login.Expires.IsZero() || login.Expires.After(limit) {
		login.Expires = limit
	}
	token := s.newToken(login)
	added, err := s.add(ctx, connectionOf(ctx), token, login, clientOf(ctx))
	if err != nil {
		return "", err
	}
	s.leave(added)
	return token, nil
}

// The methods of stats.Handler, which is how gRPC tells of connections.

func (s *sessions) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context {
	return context.WithValue(ctx, connectionKey{}, &connection{abandoned: map[any]bool{}})
}

func (s *sessions) HandleConn(ctx context.Context, event stats.ConnStats) {
	if _, ended := event.(*stats.ConnEnd); ended {
		s.disconnect(connectionOf(ctx))
	}
}

func (s *sessions) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context { return ctx }

func (s *sessions) HandleRPC(context.Context, stats.RPCStats) {}
