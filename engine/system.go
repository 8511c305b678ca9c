package engine

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/flightlake/flightlake/cache"
	"github.com/flightlake/flightlake/internal/activity"
	"github.com/flightlake/flightlake/internal/bind"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/fault"
	"github.com/flightlake/flightlake/internal/inspect"
	"github.com/flightlake/flightlake/internal/pgsync"
	"github.com/flightlake/flightlake/internal/syntax"
	"github.com/flightlake/flightlake/internal/types"
)

// QueryStats describe one run of a statement, as a row of sys.queries does.
type QueryStats = activity.Stats

var systemTables = map[string]struct {
	columns []types.Column
	rows    func(*Session) [][]any
}{
	"queries": {slices.Concat(
		inspect.Numbers("id", "session_id"), inspect.Texts("user_name", "kind", "state", "sql"), inspect.Columns("TIMESTAMPTZ", "started_at"),
		inspect.Columns("DOUBLE", "total_ms", "queued_ms", "planning_ms", "running_ms", "committing_ms"),
		inspect.Numbers("files_scanned", "files_pruned", "bytes_scanned", "bytes_pruned", "rows_returned", "rows_changed"), inspect.Texts("error"),
	), (*Session).listQueries},
	"sessions": {slices.Concat(
		inspect.Numbers("id"), inspect.Texts("user_name", "role", "client_address", "client_program", "schema_name"),
		inspect.Columns("TIMESTAMPTZ", "started_at", "last_used_at"), inspect.Columns("BOOLEAN", "is_current", "in_transaction", "has_uncommitted_writes"),
	), (*Session).listSessions},
	"caches": {slices.Concat(inspect.Texts("name"), inspect.Numbers("entries", "bytes", "hits", "misses", "evictions")), (*Session).listCaches},
}

func (s *Session) systemTable(ident catalog.Ident) (*inspect.Table, error) {
	name := ident.Name
	if ident.Schema == inspect.SyncSchema {
		if err := s.maySync(); err != nil {
			return nil, err
		}
		return pgsync.Table(name, s.engine.syncService)
	}
	if name == "lease" {
		return s.engine.leaseTable(), nil
	}
	if name == "flow_runs" {
		return s.engine.flowRuns.Table(s.user.Oversees), nil
	}
	table, known := systemTables[name]
	if !known {
		return nil, fault.NotFound.Errorf("no table sys.%s; the schema has flow_runs, lease, %s", name, strings.Join(slices.Sorted(maps.Keys(systemTables)), ", "))
	}
	return &inspect.Table{Columns: table.columns, Rows: func(context.Context) ([][]any, error) { return table.rows(s), nil }}, nil
}

// forgetRows drops the texts and messages that could still quote an erased row.
func (e *Engine) forgetRows() {
	e.queries.Forget()
	e.flowRuns.Forget()
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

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

func (s *Session) listQueries() (rows [][]any) {
	for _, q := range s.Queries() {
		var failure any
		if q.Err != nil {
			failure = q.Err.Error()
		}
		rows = append(rows, []any{
			q.ID, inspect.OrNull(q.SessionID), inspect.OrNull(q.User), q.Kind, q.State, inspect.OrNull(q.SQL), inspect.Instant(q.Started.UnixMilli()),
			milliseconds(q.Duration()), milliseconds(q.Queued), milliseconds(q.Planning), milliseconds(q.Running), milliseconds(q.Committing),
			q.FilesScanned, q.FilesTotal - q.FilesScanned, q.BytesScanned, q.BytesTotal - q.BytesScanned, q.RowsReturned, q.RowsChanged, failure,
		})
	}
	return rows
}

func (e *Engine) usersSessions() []*Session {
	e.mu.Lock()
	defer e.mu.Unlock()
	sessions := slices.SortedFunc(maps.Keys(e.sessions), func(a, b *Session) int { return cmp.Compare(a.id, b.id) })
	return slices.DeleteFunc(sessions, func(s *Session) bool { return s.id == 0 })
}

func (s *Session) listSessions() (rows [][]any) {
	for _, other := range s.engine.usersSessions() {
		if !s.user.Oversees(other.user.Name) {
			continue
		}
		other.mu.Lock()
		lastUsed := other.lastUsed
		other.mu.Unlock()
		rows = append(rows, []any{
			other.id, other.user.Name, other.user.Role, inspect.OrNull(other.client.Address), inspect.OrNull(other.client.Program), other.CurrentSchema(),
			inspect.Instant(other.started.UnixMilli()), inspect.Instant(lastUsed.UnixMilli()), other == s, other.InTransaction(), other.HasUncommittedWrites(),
		})
	}
	return rows
}

func (e *Engine) caches() map[string]cache.Stats {
	return map[string]cache.Stats{
		"manifests": e.committer.Planner().CacheStats(), "metadata": e.catalog.CacheStats(),
		"layouts": e.shared.Layouts.CacheStats(), "deletes": e.shared.Deletes.CacheStats(),
		"files": e.remote.CacheStats(), "catalog": e.catalog.Stats(),
	}
}

func (s *Session) listCaches() (rows [][]any) {
	caches := s.engine.caches()
	for _, name := range slices.Sorted(maps.Keys(caches)) {
		c := caches[name]
		rows = append(rows, []any{name, c.Entries, c.Bytes, c.Hits, c.Misses, c.Evictions})
	}
	return rows
}

func (c *call) kill(statement *syntax.KillQuery) error {
	return c.read(func(scope *bind.Scope) error {
		given, err := scope.Values(c.ctx, "CAST(("+statement.ID+") AS BIGINT)")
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
