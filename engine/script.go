package engine

import (
	"context"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/sql/syntax"
)

// A text such as "BEGIN; DELETE …; INSERT …; COMMIT" stops at its first error, and so never reaches its COMMIT.
// If its transaction stayed open, the caller's later writes would join it, be acknowledged, and vanish with the
// session. So a text that fails rolls back the transaction that it began. A transaction that was open before the
// text is the caller's to end, and stays usable.

// RunScript calls run for each statement of a text in turn, up to the first error. Run must carry out the statement
// under ctx. After an error, a transaction that the text began has been rolled back.
//
// If the text succeeds and leaves its own transaction open, RunScript returns that, for a caller that has yet to
// deliver the rows of the last statement. Otherwise it returns nil.
func (s *Session) RunScript(ctx context.Context, statements []*Statement, run func(i int, statement *Statement) error) (*ScriptTransaction, error) {
	var begun *ScriptTransaction
	for i, statement := range statements {
		if begun != nil && ctx.Err() != nil {
			return nil, begun.Fail(context.Cause(ctx))
		}
		if err := run(i, statement); err != nil {
			return nil, begun.Fail(err)
		}
		switch action, is := statement.transactionAction(); {
		case is && action == syntax.Begin:
			begun = s.adopt(ctx)
		case is:
			begun = nil
		}
	}
	if begun != nil {
		begun.txn.script.Store(nil)
		begun.steps = begun.txn.steps.Load()
	}
	return begun, nil
}

// LeavesTransactionOpen reports whether a text has a BEGIN that no later statement of it ends.
func LeavesTransactionOpen(statements []*Statement) (open bool) {
	for _, statement := range statements {
		if action, is := statement.transactionAction(); is {
			open = action == syntax.Begin
		}
	}
	return open
}

func (st *Statement) transactionAction() (action syntax.Action, is bool) {
	node, is := st.parsed.Node.(*syntax.Transaction)
	if is {
		action = node.Action
	}
	return action, is
}

// ScriptTransaction is a transaction that a text began and has not ended. Its methods do nothing on nil.
type ScriptTransaction struct {
	session *Session
	txn     *transaction
	// steps is the length of the transaction's log when the text had run, or stillRunning.
	steps int64
}

const stillRunning = -1

// adopt makes the open transaction that of the text which runs under ctx.
func (s *Session) adopt(ctx context.Context) *ScriptTransaction {
	t := s.openTransaction()
	if t == nil {
		return nil
	}
	begun := &ScriptTransaction{session: s, txn: t, steps: stillRunning}
	t.script.Store(&runningScript{ctx, begun})
	return begun
}

// runningScript is a text that has begun a transaction, and has statements left to run.
type runningScript struct {
	ctx   context.Context
	begun *ScriptTransaction
}

// cancelledScript returns the transaction's text if that has been cancelled, and so is about to roll it back.
// A client that gives up on a text can send its next statement before the server has stopped the text.
func (t *transaction) cancelledScript() *runningScript {
	if t == nil {
		return nil
	}
	if script := t.script.Load(); script != nil && script.ctx.Err() != nil {
		return script
	}
	return nil
}

// RolledBackError is the error of a text whose transaction was rolled back because of it.
type RolledBackError struct{ Cause error }

func (e *RolledBackError) Error() string {
	return fmt.Sprint("the transaction was rolled back: ", e.Cause)
}

func (e *RolledBackError) Unwrap() error { return e.Cause }

// Fail rolls the transaction back for an error that the client is about to get, and returns the error to give it.
// The session is in autocommit again, unless other statements have written in the transaction since the text ran.
// Then Fail does what Abort does.
func (b *ScriptTransaction) Fail(cause error) error { return b.rollBack(cause, false) }

// Abort is Fail for an error that the client may never read. The client would take the transaction to be open, so
// the session refuses all statements until one ends it.
func (b *ScriptTransaction) Abort(cause error) error { return b.rollBack(cause, true) }

var errAborted = fault.Invalid.Errorf("nothing was run: the transaction has failed, and its writes are undone; send ROLLBACK, and start again")

func (b *ScriptTransaction) rollBack(cause error, abort bool) error {
	if b == nil || b.session.enter() != nil { // Closing the session rolls back too.
		return cause
	}
	defer b.session.running.Done()
	t := b.txn
	t.turn <- struct{}{}
	defer func() { <-t.turn }()
	if t.ended {
		return cause
	}
	if abort || b.steps != stillRunning && b.steps != t.steps.Load() {
		t.aborted.Store(true)
	} else {
		b.session.detach()
	}
	if t.txn != nil {
		t.txn.Rollback()
		t.txn = nil
	}
	t.changed.Store(false)
	return &RolledBackError{cause}
}

// scriptRows are those of a text's last query. An error among them fails the text.
type scriptRows struct {
	array.RecordReader
	begun *ScriptTransaction
	err   error
}

func (r *scriptRows) Next() bool {
	more := r.RecordReader.Next()
	if !more && r.err == nil && r.RecordReader.Err() != nil {
		r.err = r.begun.Fail(r.RecordReader.Err())
	}
	return more
}

func (r *scriptRows) Err() error { return r.err }
