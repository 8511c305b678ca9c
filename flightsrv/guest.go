package flightsrv

import (
	"context"
	"reflect"
	"sync"

	"github.com/flightlake/flightlake/engine"
)

// guest is the key of a session whose client comes in another way than Flight SQL, such as the console. Such a session
// counts against MaxSessions and ends after IdleTimeout. Shutdown leaves it open for its own port to drain, until the engine closes.
type guest struct{ key any }

func (s *session) isGuest() bool {
	_, ok := s.key.(guest)
	return ok
}

// OpenSession starts a session for a client of another port, under a comparable key. It waits for a place as any client would.
func (s *Server) OpenSession(ctx context.Context, key any, user engine.User, client engine.Client) (*engine.Session, error) {
	added, err := s.sessions.add(ctx, &connection{}, guest{key}, engine.Login{User: user}, client)
	if err != nil {
		return nil, err
	}
	s.sessions.leave(added)
	return added.Session, nil
}

// EnterSession returns a session of OpenSession, which does not expire before leave.
// It returns nil if that has ended, or was opened by another user or with other rights.
func (s *Server) EnterSession(key any, user engine.User) (_ *engine.Session, leave func()) {
	s.sessions.mu.Lock()
	defer s.sessions.mu.Unlock()
	found := s.sessions.open[guest{key}]
	if found == nil || !reflect.DeepEqual(found.user, user) {
		return nil, nil
	}
	found.calls++
	return found.Session, func() { s.sessions.leave(found) }
}

// CloseSessions ends the sessions of OpenSession whose keys match, all at once, and waits for their statements to stop.
func (s *Server) CloseSessions(matches func(key any) bool) {
	var closing sync.WaitGroup
	s.sessions.mu.Lock()
	for _, other := range s.sessions.open {
		if g, ok := other.key.(guest); ok && matches(g.key) {
			closing.Go(func() { s.sessions.close(other) })
		}
	}
	s.sessions.mu.Unlock()
	closing.Wait()
}
