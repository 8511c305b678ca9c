package engine

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"sync"

	"github.com/google/uuid"

	"github.com/flightlake/flightlake/internal/bind"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/commit"
	"github.com/flightlake/flightlake/internal/duckdb"
	"github.com/flightlake/flightlake/internal/fault"
	"github.com/flightlake/flightlake/internal/quote"
)

var errClosed = fault.Invalid.Errorf("the session is closed")

// Session is one user's settings, temporary tables and transaction. It is safe for concurrent use,
// and any number of its Rows can be open at once.
type Session struct {
	engine  *Engine
	dir     string
	catalog catalog.Catalog

	alive   context.Context
	end     context.CancelCauseFunc
	running sync.WaitGroup
	closed  func() error

	mu       sync.Mutex
	settings settings
	txn      *transaction // Nil in autocommit.
}

// NewSession starts a session. Close it when done.
func (e *Engine) NewSession() *Session {
	dir := filepath.Join(e.scratch.Dir, "session-"+uuid.NewString())
	s := &Session{engine: e, dir: dir, catalog: catalog.WithTemporary(e.catalog, dir), settings: defaultSettings}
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

// Close cancels the session's statements, rolls back its transaction and drops its temporary tables.
func (s *Session) Close() error { return s.closed() }

func (s *Session) close() error {
	s.mu.Lock()
	s.end(errClosed)
	s.mu.Unlock()
	s.running.Wait()
	if t := s.detach(); t != nil && t.txn != nil {
		if written := t.txn.Written(); len(written) > 0 {
			s.engine.config.Logger.Warn("a session ended with uncommitted writes, which were rolled back; call commit, or connect with autocommit",
				"tables", written)
		}
		t.txn.Rollback()
	}
	s.engine.mu.Lock()
	delete(s.engine.sessions, s)
	s.engine.mu.Unlock()
	return os.RemoveAll(s.dir)
}

// call is one use of a session, with a DuckDB connection of its own.
type call struct {
	*Session
	// The session's, as they were when the call began.
	settings settings
	txn      *transaction

	ctx    context.Context
	conn   *duckdb.Conn
	params duckdb.Params
	// leave lets the session close. Release frees the call, and may come later.
	leave, release func()
}

// begin starts a call. The caller must see to both leave and release.
func (s *Session) begin(ctx context.Context) (*call, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.alive.Err() != nil {
		return nil, errClosed
	}
	conn, err := s.engine.db.Connect()
	if err != nil {
		return nil, err
	}
	if log := s.engine.config.Logger; log.Enabled(ctx, slog.LevelDebug) {
		conn.Log = log
	}
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(s.alive, func() { cancel(errClosed) })
	s.running.Add(1)
	return &call{
		Session: s, settings: s.settings, txn: s.txn, ctx: ctx, conn: conn, leave: s.running.Done,
		release: func() { stop(); cancel(nil); conn.Close() },
	}, nil
}

// with runs a call that leaves nothing open.
func (s *Session) with(ctx context.Context, run func(*call) error) (err error) {
	c, err := s.begin(ctx)
	if err != nil {
		return err
	}
	defer c.leave()
	defer c.release()
	defer fault.Recover(&err)
	return run(c)
}

// startSQL gives the connection the session's time zone, and a transaction, which fixes now().
func (c *call) startSQL() error {
	if c.settings.timeZone != defaultSettings.timeZone {
		if _, err := c.conn.Exec(c.ctx, "SET SESSION TimeZone = "+quote.Text(c.settings.timeZone), nil); err != nil {
			return err
		}
	}
	_, err := c.conn.Exec(c.ctx, "BEGIN", nil)
	return err
}

func (c *call) scope(txn *commit.Txn) *bind.Scope {
	return &bind.Scope{
		Shared: c.engine.shared, Conn: c.conn, Txn: txn, Params: c.params,
		Schema: c.settings.schema, NoPruning: !c.settings.pruning,
	}
}

// read runs something that writes nothing, in the session's transaction or else on the latest state.
func (c *call) read(run func(*bind.Scope) error) error {
	if c.txn != nil {
		return c.inTransaction(func(txn *commit.Txn) error { return run(c.scope(txn)) })
	}
	txn, err := c.engine.committer.Begin(c.ctx, c.catalog)
	if err != nil {
		return err
	}
	defer txn.Rollback()
	scope := c.scope(txn)
	scope.ReadOnly = true
	return run(scope)
}
