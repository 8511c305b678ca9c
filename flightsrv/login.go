package flightsrv

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/stats"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/internal/auth"
)

const (
	tokenPrefix   = "flightlake-"
	sessionCookie = "flightlake-session"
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

// tokenOf returns the token of a login to this server, if the call has one.
func tokenOf(ctx context.Context) (string, bool) {
	header := lastHeader(ctx, "authorization")
	if header == "" {
		cookie, err := (&http.Request{Header: http.Header{"Cookie": metadata.ValueFromIncomingContext(ctx, "cookie")}}).Cookie(sessionCookie)
		if err != nil {
			return "", false
		}
		return cookie.Value, true
	}
	scheme, token, _ := strings.Cut(header, " ")
	return token, strings.EqualFold(scheme, "bearer") && strings.HasPrefix(token, tokenPrefix)
}

// offerToken gives a caller without credentials a token, in the form that its driver sends back unasked.
// Drivers reconnect silently, and without one the next statement could run in another schema.
func offerToken(ctx context.Context) string {
	if lastHeader(ctx, "authorization") != "" {
		return ""
	}
	token := tokenPrefix + rand.Text()
	header := metadata.Pairs("set-cookie", sessionCookie+"="+token)
	if calledBy(ctx, adbc) {
		header = metadata.Pairs("authorization", "Bearer "+token)
	}
	_ = grpc.SetHeader(ctx, header) // Then the session is known by its connection alone.
	return token
}

func (s *sessions) authenticate(ctx context.Context) (engine.Login, error) {
	given, conn := engine.Credentials{Authorization: lastHeader(ctx, "authorization")}, connectionOf(ctx)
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

// login checks a caller's credentials, and returns the token of a new session.
func (s *sessions) login(ctx context.Context) (string, error) {
	if token, ok := tokenOf(ctx); ok { // JDBC shakes hands with a token too.
		known, err := s.enter(ctx, func(*session) error { return nil })
		if err == nil {
			s.leave(known)
		}
		return token, err
	}
	login, err := s.authenticate(ctx)
	if err != nil {
		return "", err
	}
	if limit := time.Now().Add(s.config.TokenLifetime); login.Expires.IsZero() || login.Expires.After(limit) {
		login.Expires = limit
	}
	token := tokenPrefix + rand.Text()
	added, err := s.add(ctx, token, login)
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
