package shell

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/flightlake/flightlake/internal/client"
	"github.com/flightlake/flightlake/internal/sql/syntax"
)

const rollbackTimeout = 10 * time.Second

// rollBack ends the transaction of a text that has failed. The shell sends each statement alone, so the lake cannot
// tell that they were one text.
func (s *Shell) rollBack(ctx context.Context) {
	if s.sendRollback(ctx) != nil {
		_ = s.Close() // Then the session's end does it.
		fmt.Fprintln(s.Err, "The session has ended, with its settings and temporary tables.")
	}
	s.inTransaction = false
	fmt.Fprintln(s.Err, "The transaction was rolled back.")
}

// sendRollback works also after Ctrl-C has ended ctx.
func (s *Shell) sendRollback(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), rollbackTimeout)
	defer cancel()
	_, err := client.Texts(ctx, s.client, "ROLLBACK")
	return err
}

// dropSession lets go of a session that the server no longer has.
func (s *Shell) dropSession() {
	s.lostTransaction = s.lostTransaction || s.inTransaction
	_ = s.Close() // It is over already.
}

// endLostTransaction takes the place of a statement after a transaction was lost. The lines that follow, typed or
// pasted, are meant for that transaction, and a new session would commit each alone.
func (s *Shell) endLostTransaction(statement syntax.Statement) error {
	node, is := statement.Node.(*syntax.Transaction)
	if !is || node.Action == syntax.Begin {
		return errors.New("nothing was run: the transaction was rolled back when its session ended; type ROLLBACK, and start again")
	}
	s.lostTransaction = false
	if node.Action == syntax.Commit {
		return errors.New("nothing was committed: the transaction was rolled back when its session ended")
	}
	return nil
}
