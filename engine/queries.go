package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/flightlake/flightlake/internal/base/activity"
	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/plan"
	"github.com/flightlake/flightlake/internal/sql/syntax"
)

// QueryStats describe one run of a statement, as a row of sys.queries does.
type QueryStats = activity.Stats

// ID returns the session's number in sys.sessions.
func (s *Session) ID() int64 { return s.id }

// Queries returns what the session's user sees in sys.queries, without adding to it.
func (s *Session) Queries() []QueryStats {
	seen := slices.DeleteFunc(s.engine.queries.All(), func(q QueryStats) bool { return !s.user.Oversees(q.User) })
	for i, q := range seen {
		if q.Err != nil && strings.Contains(q.SQL, syntax.Hidden) { // A message may quote what was hidden in the text.
			seen[i].Err = errors.New(cmp.Or(string(fault.KindOf(q.Err)), q.State))
		}
	}
	return seen
}

// Running returns the session's own statements in progress.
func (s *Session) Running() []QueryStats {
	return slices.DeleteFunc(s.engine.queries.Running(), func(q QueryStats) bool { return q.SessionID != s.id })
}

// Interrupt cancels those. Each still tells its caller whether it had committed.
func (s *Session) Interrupt() {
	for _, q := range s.Running() {
		s.engine.queries.Cancel(q.ID, s.user.Oversees, fault.Cancelled.Errorf("the statement was cancelled"))
	}
}

func (c *call) kill(statement *syntax.KillQuery) error {
	return c.read(func(planner *plan.Planner) error {
		given, err := planner.Values(c.ctx, "CAST(("+statement.ID+") AS BIGINT)")
		if err != nil {
			return err
		}
		id, _ := strconv.ParseInt(given[0].String, 10, 64) // NULL becomes zero, which no statement has.
		if !c.engine.queries.Cancel(id, c.user.Oversees, fault.Cancelled.Errorf("the statement was killed by user %s", c.user.Name)) {
			return fault.NotFound.Errorf("user %s sees no statement in progress with the id %d", c.user.Name, id)
		}
		return nil
	})
}

// forgetRows drops the texts and messages that could still quote an erased row.
func (e *Engine) forgetRows(ctx context.Context) error {
	e.queries.Forget()
	return e.flowRuns.Forget(ctx)
}
