package engine

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/flightlake/flightlake/internal/auth"
	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/service/spark"
)

var (
	errClosed      = fault.Invalid.Errorf("the session is closed")
	errClosedUnder = fault.Cancelled.Errorf("the statement was cancelled: %w", errClosed)
)

// Client says for sys.sessions who is at the other end of a session.
type Client struct{ Address, Program string }

// Session is one user's settings, temporary tables and transaction. It is safe for concurrent use,
// and any number of its Rows can be open at once.
type Session struct {
	engine  *Engine
	id      int64 // Zero for the engine's own.
	user    User
	client  Client
	started time.Time
	dir     string
	catalog catalog.Catalog

	alive   context.Context
	end     context.CancelCauseFunc
	running sync.WaitGroup
	closed  func() error

	mu       sync.Mutex
	settings settings
	txn      *transaction   // Nil in autocommit.
	spark    *spark.Session // Nil until it is used.
	lastUsed time.Time
}

// NewSession starts a session that may do everything. Close it when done.
func (e *Engine) NewSession() *Session { return e.Connect(auth.Owner, Client{}) }

// Connect starts a session that may do what a user may. It is for the caller to have checked who that is.
func (e *Engine) Connect(user User, client Client) *Session {
	user.Schemas = maps.Clone(user.Schemas)
	return e.addSession(&Session{id: e.lastSessionID.Add(1), user: user, client: client})
}

func (e *Engine) internalSession() *Session { return e.addSession(&Session{user: User{Role: Admin}}) }

func (e *Engine) addSession(s *Session) *Session {
	s.engine, s.dir, s.started = e, filepath.Join(e.scratch.Dir, "session-"+uuid.NewString()), time.Now()
	s.catalog, s.settings, s.lastUsed = catalog.WithTemporary(e.catalog, s.dir), defaultSettings, s.started
	s.settings.schema = s.homeSchema()
	s.alive, s.end = context.WithCancelCause(context.Background())
	s.closed = sync.OnceValue(s.close)
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.sessions == nil {
		s.end(errClosed)
	} else {
		e.sessions[s] = struct{}{}
	}
	return s
}

// homeSchema is the default one, unless the user cannot see that.
func (s *Session) homeSchema() string {
	if s.user.RoleIn(catalog.DefaultSchema) < Reader && len(s.user.Schemas) > 0 {
		return slices.Min(slices.Collect(maps.Keys(s.user.Schemas)))
	}
	return catalog.DefaultSchema
}

// enter keeps the session from closing until the caller calls s.running.Done. It fails once closing has begun.
func (s *Session) enter() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.alive.Err() != nil {
		return errClosedUnder
	}
	s.running.Add(1)
	return nil
}

// TempDir makes a new directory in the scratch directory, which is removed when the session closes.
func (s *Session) TempDir() (string, error) {
	if err := s.enter(); err != nil {
		return "", err
	}
	defer s.running.Done()
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return "", err
	}
	return os.MkdirTemp(s.dir, "temp-")
}

// AfterClose calls f in a goroutine of its own once the session begins to close, unless stop is called first.
func (s *Session) AfterClose(f func()) (stop func() bool) { return context.AfterFunc(s.alive, f) }

// Close cancels the session's statements, rolls back its transaction and drops its temporary tables.
func (s *Session) Close() error { return s.closed() }

func (s *Session) close() error {
	s.mu.Lock()
	s.end(errClosed)
	s.mu.Unlock()
	s.running.Wait()
	s.spark.Close()
	if t := s.detach(); t != nil && t.txn != nil {
		if written := t.txn.Written(); len(written) > 0 {
			s.engine.config.Logger.Warn("a session ended with uncommitted writes, which were rolled back; call commit, or connect with autocommit",
				"session_id", s.id, "tables", written)
		}
		t.txn.Rollback()
	}
	s.engine.mu.Lock()
	delete(s.engine.sessions, s)
	s.engine.mu.Unlock()
	return os.RemoveAll(s.dir)
}
