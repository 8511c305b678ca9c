package engine

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/flightlake/flightlake/cache"
	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/plan/inspect"
	"github.com/flightlake/flightlake/internal/service/pgsync"
)

var systemTables = map[string]func(*Session) *inspect.Table{
	"queries": listing((*Session).listQueries,
		inspect.Numbers("id", "session_id"), inspect.Texts("user_name", "kind", "state", "sql"), inspect.Columns("TIMESTAMPTZ", "started_at"),
		inspect.Columns("DOUBLE", "total_ms", "queued_ms", "planning_ms", "running_ms", "committing_ms"),
		inspect.Numbers("files_scanned", "files_pruned", "bytes_scanned", "bytes_pruned", "rows_returned", "rows_changed"), inspect.Texts("error")),
	"sessions": listing((*Session).listSessions,
		inspect.Numbers("id"), inspect.Texts("user_name", "role", "client_address", "client_program", "schema_name"),
		inspect.Columns("TIMESTAMPTZ", "started_at", "last_used_at"), inspect.Columns("BOOLEAN", "is_current", "in_transaction", "has_uncommitted_writes")),
	"caches": listing((*Session).listCaches, inspect.Texts("name"), inspect.Numbers("entries", "bytes", "hits", "misses", "evictions")),
	"deletions": listing((*Session).listDeletions,
		inspect.Texts("table_name", "waits_for"), inspect.Numbers("files", "bytes"), inspect.Columns("TIMESTAMPTZ", "since")),
	"lease":              func(s *Session) *inspect.Table { return s.engine.leaseTable() },
	"materialized_views": func(s *Session) *inspect.Table { return s.engine.views.Table(s.user, s.engine.HoldsLease()) },
	"flow_runs":          func(s *Session) *inspect.Table { return s.engine.flowRuns.Table(s.user.Oversees) },
}

// listing defines a table whose rows are in memory.
func listing(rows func(*Session) [][]any, columns ...[]types.Column) func(*Session) *inspect.Table {
	return func(s *Session) *inspect.Table {
		return &inspect.Table{Columns: slices.Concat(columns...), Rows: func(context.Context) ([][]any, error) { return rows(s), nil }}
	}
}

func (s *Session) systemTable(ident catalog.Ident) (*inspect.Table, error) {
	if ident.Schema == inspect.SyncSchema {
		if err := s.maySync(); err != nil {
			return nil, err
		}
		return pgsync.Table(ident.Name, s.engine.syncService)
	}
	table, known := systemTables[ident.Name]
	if !known {
		return nil, fault.NotFound.Errorf("no table sys.%s; the schema has %s", ident.Name, strings.Join(slices.Sorted(maps.Keys(systemTables)), ", "))
	}
	return table(s), nil
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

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
	copies, indexes := e.shared.HotCache.Stats()
	return map[string]cache.Stats{
		"manifests": e.committer.Planner().CacheStats(), "metadata": e.catalog.CacheStats(),
		"layouts": e.shared.Layouts.CacheStats(), "deletes": e.shared.Deletes.CacheStats(),
		"files": e.remote.CacheStats(), "catalog": e.catalog.Stats(), "hot": copies, "keys": indexes,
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
