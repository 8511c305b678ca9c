package flightsrv

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/stats"
	"google.golang.org/grpc/status"

	"github.com/flightlake/flightlake/engine"
)

const tokenPrefix = "flightlake-"

// session is an engine's session with the state that the protocol adds.
type session struct {
	*engine.Session

	// Guarded by sessions.mu.
	key    any // A token, or a *connection.
	calls  int
	expiry *time.Timer

	mu          sync.Mutex
	prepared    map[string]*prepared
	transaction string
}

type (
	sessionKey    struct{}
	connectionKey struct{}
	connection    struct{ closed bool }
)

func sessionOf(ctx context.Context) *session { return ctx.Value(sessionKey{}).(*session) }

// sessions has one session for each login, and one for each connection that calls without a login.
type sessions struct {
	engine *engine.Engine
	config Config

	mu   sync.Mutex
	open map[any]*session
}

func newSessions(e *engine.Engine, config Config) *sessions {
	return &sessions{engine: e, config: config, open: map[any]*session{}}
}

func (s *sessions) add(key any) *session {
	added := &session{Session: s.engine.NewSession(), key: key, prepared: map[string]*prepared{}}
	s.open[key] = added
	return added
}

// login checks a caller's password, and returns the token of a new session.
func (s *sessions) login(ctx context.Context) (string, error) {
	scheme, credentials := authorization(ctx)
	if scheme == "bearer" && strings.HasPrefix(credentials, tokenPrefix) { // JDBC shakes hands with a token too.
		known, err := s.enter(ctx)
		if err == nil {
			s.leave(known)
		}
		return credentials, err
	}
	if err := s.checkPassword(scheme, credentials); err != nil {
		return "", err
	}
	token := tokenPrefix + rand.Text()
	s.mu.Lock()
	defer s.mu.Unlock()
	added := s.add(token)
	added.expiry = time.AfterFunc(s.config.IdleTimeout, func() { s.close(token, func(idle *session) bool { return idle.calls == 0 }) })
	return token, nil
}

func authorization(ctx context.Context) (scheme, credentials string) {
	values := metadata.ValueFromIncomingContext(ctx, "authorization")
	if len(values) == 0 {
		return "", ""
	}
	scheme, credentials, _ = strings.Cut(values[len(values)-1], " ")
	return strings.ToLower(scheme), credentials
}

func (s *sessions) checkPassword(scheme, credentials string) error {
	if s.config.Password == "" {
		return nil
	}
	if scheme != "basic" {
		return status.Error(codes.Unauthenticated, "this server needs a user name and a password")
	}
	// Some clients pad their base64, and some do not.
	given, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(credentials, "="))
	have, want := sha256.Sum256(given), sha256.Sum256([]byte(s.config.User+":"+s.config.Password))
	if err != nil || subtle.ConstantTimeCompare(have[:], want[:]) != 1 {
		return status.Error(codes.Unauthenticated, "wrong user name or password")
	}
	return nil
}

// enter returns the caller's session, which does not expire before leave.
func (s *sessions) enter(ctx context.Context) (*session, error) {
	key := ctx.Value(connectionKey{})
	if scheme, credentials := authorization(ctx); scheme == "bearer" && strings.HasPrefix(credentials, tokenPrefix) {
		key = credentials
	} else if err := s.checkPassword(scheme, credentials); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	found := s.open[key]
	if found == nil {
		if conn, ok := key.(*connection); !ok || conn.closed {
			return nil, status.Error(codes.Unauthenticated, "the session has ended, or the server has restarted; connect again")
		}
		found = s.add(key)
	}
	found.calls++
	return found, nil
}

func (s *sessions) leave(left *session) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if left.calls--; left.expiry != nil && s.open[left.key] == left {
		left.expiry.Reset(s.config.IdleTimeout)
	}
}

// close ends the session under a key, if there is one and only is nil or true of it.
func (s *sessions) close(key any, only func(*session) bool) {
	s.mu.Lock()
	found := s.open[key]
	if found == nil || only != nil && !only(found) {
		s.mu.Unlock()
		return
	}
	if delete(s.open, key); found.expiry != nil {
		found.expiry.Stop()
	}
	s.mu.Unlock()
	if err := found.Close(); err != nil {
		s.config.Logger.Warn("a session's temporary files remain", "error", err)
	}
}

func (s *sessions) closeAll() {
	s.mu.Lock()
	keys := slices.Collect(maps.Keys(s.open))
	s.mu.Unlock()
	for _, key := range keys {
		s.close(key, nil)
	}
}

// The methods of stats.Handler, which is how gRPC tells of connections.

func (s *sessions) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context {
	return context.WithValue(ctx, connectionKey{}, &connection{})
}

func (s *sessions) HandleConn(ctx context.Context, event stats.ConnStats) {
	if _, ended := event.(*stats.ConnEnd); ended {
		conn := ctx.Value(connectionKey{}).(*connection)
		s.mu.Lock()
		conn.closed = true
		s.mu.Unlock()
		s.close(conn, nil)
	}
}

func (s *sessions) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context { return ctx }

func (s *sessions) HandleRPC(context.Context, stats.RPCStats) {}
