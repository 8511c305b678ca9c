package engine

import (
	"context"
	"errors"

	"github.com/flightlake/flightlake/internal/commit"
	"github.com/flightlake/flightlake/internal/fault"
)

// transaction is a session's open transaction. Its statements take turns.
type transaction struct {
	turn  chan struct{}
	txn   *commit.Txn // Nil until the first statement.
	ended bool
}

func (t *transaction) enter(ctx context.Context) error {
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
	if t.ended {
		return fault.Invalid.Errorf("the transaction ended before this statement could run")
	}
	if t.txn == nil {
		if t.txn, err = c.engine.committer.Begin(c.ctx, c.catalog); err != nil {
			return err
		}
	}
	savepoint := t.txn.Savepoint()
	defer func() {
		if err != nil {
			t.txn.RollbackTo(savepoint)
		}
	}()
	defer fault.Recover(&err)
	return run(t.txn)
}

// Begin starts a transaction. It sees the lake as of its first statement, and its own writes.
func (s *Session) Begin() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.alive.Err() != nil:
		return errClosed
	case s.txn != nil:
		return fault.Invalid.Errorf("a transaction is already open; COMMIT or ROLLBACK it first")
	}
	s.txn = &transaction{turn: make(chan struct{}, 1)}
	return nil
}

// Commit makes the transaction's writes durable, all or none, and ends it either way.
func (s *Session) Commit(ctx context.Context) error {
	return s.finish(ctx, func(c *call, txn *commit.Txn) error {
		err := txn.Commit(c.ctx)
		if errors.Is(err, fault.Conflict) {
			return fault.Conflict.Errorf("the transaction was rolled back, and can be run again: %w", err)
		}
		return err
	})
}

// Rollback ends the transaction without a trace.
func (s *Session) Rollback(ctx context.Context) error {
	return s.finish(ctx, func(_ *call, txn *commit.Txn) error {
		txn.Rollback()
		return nil
	})
}

func (s *Session) finish(ctx context.Context, end func(*call, *commit.Txn) error) error {
	return s.with(ctx, func(c *call) error {
		t := c.txn
		if t != nil {
			if err := t.enter(c.ctx); err != nil {
				return err
			}
			defer func() { <-t.turn }()
		}
		if t == nil || t.ended {
			return fault.Invalid.Errorf("no transaction is open")
		}
		if s.detach(); t.txn == nil {
			return nil
		}
		return end(c, t.txn)
	})
}

// detach returns the session to autocommit, and returns the transaction that was open.
func (s *Session) detach() *transaction {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := s.txn
	if s.txn = nil; t != nil {
		t.ended = true
	}
	return t
}

// InTransaction reports whether a transaction is open.
func (s *Session) InTransaction() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.txn != nil
}
