package engine

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/sql/syntax"
	"github.com/flightlake/flightlake/internal/table/commit"
)

// transaction is a session's open transaction. Its statements take turns.
type transaction struct {
	turn  chan struct{}
	txn   *commit.Txn // Nil until the first statement.
	ended bool
	// stated says that the client sent BEGIN. Otherwise a driver may have opened the transaction unasked, as ADBC does.
	stated bool
	// savepoints are in the order of their making.
	savepoints []savepoint
	changed    atomic.Bool
	// steps is the length of txn's log.
	steps atomic.Int64
	// script is set while the text that began the transaction runs.
	script atomic.Pointer[runningScript]
	// aborted says that the transaction can no longer commit, and that its client has yet to end it.
	aborted atomic.Bool
}

type savepoint struct {
	name  string
	steps int
}

// enter takes the turn. If that is free it does so even when ctx is over, so that a cancelled COMMIT still ends the transaction.
func (t *transaction) enter(ctx context.Context) error {
	select {
	case t.turn <- struct{}{}:
		return nil
	default:
	}
	select {
	case t.turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// inTransaction runs a statement in the open transaction. If it fails, it leaves no trace there.
func (c *call) inTransaction(run func(*commit.Txn) error) (err error) {
	t := c.txn
	if err := t.enter(c.ctx); err != nil {
		return err
	}
	defer func() { <-t.turn }()
	switch {
	case c.ctx.Err() != nil:
		return context.Cause(c.ctx)
	case t.ended || t.cancelledScript() != nil:
		return fault.Invalid.Errorf("the transaction ended before this statement could run")
	case t.aborted.Load():
		return errAborted
	}
	if t.txn == nil {
		mayRead := func(schema string) bool { return schema == catalog.TempSchema || c.user.RoleIn(schema) >= Reader }
		if t.txn, err = c.engine.committer.BeginInteractive(c.ctx, c.catalog, mayRead); err != nil {
			return err
		}
	}
	savepoint := t.txn.Savepoint()
	defer func() {
		if err != nil {
			t.txn.RollbackTo(savepoint)
		}
		t.changed.Store(t.txn.Changed())
		t.steps.Store(int64(t.txn.Savepoint()))
	}()
	defer fault.Recover(&err)
	return t.txn.Statement(c.ctx, func() error { return run(t.txn) })
}

// Begin starts a transaction. It sees the lake as of its first statement, and its own writes.
func (s *Session) Begin() error { return s.beginTransaction(false) }

func (s *Session) beginTransaction(stated bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.alive.Err() != nil:
		return errClosed
	case s.txn != nil:
		return fault.Invalid.Errorf("a transaction is already open; COMMIT or ROLLBACK it first")
	}
	s.txn = &transaction{turn: make(chan struct{}, 1), stated: stated}
	return nil
}

// checkCommitsAlone refuses a statement that commits by itself where its client would expect ROLLBACK to undo it.
func (c *call) checkCommitsAlone(what string) error {
	if c.txn != nil && (c.txn.stated || c.txn.changed.Load()) {
		return fault.Invalid.Errorf("%s commits by itself, and so cannot be part of a transaction; COMMIT first", what)
	}
	return nil
}

// Commit makes the transaction's writes durable, all or none, and ends it either way.
func (s *Session) Commit(ctx context.Context) error {
	return s.with(ctx, func(c *call) error {
		if s.HasUncommittedWrites() {
			c.track(kindControl, "COMMIT")
		}
		return c.finish(syntax.Commit)
	})
}

// Rollback ends the transaction without a trace.
func (s *Session) Rollback(ctx context.Context) error {
	return s.with(ctx, func(c *call) error { return c.finish(syntax.Rollback) })
}

var errNoTransaction = fault.Invalid.Errorf("no transaction is open")

// transact carries out BEGIN, COMMIT or ROLLBACK.
func (c *call) transact(action syntax.Action) error {
	if action == syntax.Begin {
		return c.beginTransaction(true)
	}
	return c.finish(action)
}

func (c *call) finish(action syntax.Action) error {
	t := c.txn
	if t == nil {
		return errNoTransaction
	}
	if err := t.enter(c.ctx); err != nil {
		t.aborted.Store(true) // The caller may take it to be over, so no further write may join it.
		return err
	}
	defer func() { <-t.turn }()
	if t.ended {
		return errNoTransaction
	}
	c.detach()
	doomed := t.aborted.Load() || t.cancelledScript() != nil
	if t.txn != nil && (doomed || action == syntax.Rollback) {
		t.txn.Rollback()
	}
	switch {
	case action == syntax.Commit && doomed:
		return fault.Invalid.Errorf("nothing was committed: the transaction had failed, and was rolled back")
	case action == syntax.Rollback || t.txn == nil:
		return nil
	}
	err := c.commitTxn(t.txn)
	if errors.Is(err, fault.Conflict) {
		return fault.Conflict.Errorf("the transaction was rolled back, and can be run again: %w", err)
	}
	return err
}

// savepoint follows PostgreSQL: a name means its latest use, and going back to one keeps it.
func (c *call) savepoint(statement *syntax.Savepoint) error {
	t := c.txn
	if t == nil {
		return fault.Invalid.Errorf("a savepoint needs a transaction; BEGIN one first")
	}
	return c.inTransaction(func(txn *commit.Txn) error {
		if statement.Action == syntax.Begin {
			t.savepoints = append(t.savepoints, savepoint{statement.Name, txn.Savepoint()})
			return nil
		}
		for i, made := range slices.Backward(t.savepoints) {
			if strings.EqualFold(made.name, statement.Name) {
				t.savepoints = t.savepoints[:i]
				if statement.Action == syntax.Rollback {
					txn.RollbackTo(made.steps)
					t.savepoints = append(t.savepoints, made)
				}
				return nil
			}
		}
		return fault.NotFound.Errorf("the transaction has no savepoint %s", statement.Name)
	})
}

// detach returns the session to autocommit, and returns the transaction that was open.
func (s *Session) detach() *transaction {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := s.txn
	s.txn = nil
	if t != nil {
		t.ended = true
	}
	return t
}

// HasUncommittedWrites reports whether closing the session would undo anything.
func (s *Session) HasUncommittedWrites() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.txn != nil && s.txn.changed.Load()
}

// InTransaction reports whether a transaction is open.
func (s *Session) InTransaction() bool { return s.openTransaction() != nil }

func (s *Session) openTransaction() *transaction {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.txn
}
