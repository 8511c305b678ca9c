package matview

import (
	"context"
	"slices"
	"time"

	"github.com/flightlake/flightlake/internal/auth"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/plan/inspect"
	"github.com/flightlake/flightlake/internal/table/materialized"
)

// Status is how fresh a view is.
type Status struct {
	*materialized.View
	// Lag is the age of the oldest change to a source that the view does not reflect.
	Lag time.Duration
	// Err is that of the last refresh in this process, and NextRun is when the scheduler comes to the view.
	Err     error
	NextRun time.Time
}

// Statuses returns that of each view, in the order of their names.
func (r *Registry) Statuses(ctx context.Context) (statuses []Status, _ error) {
	views, state, err := r.views(ctx)
	for _, view := range views {
		s := Status{View: view}
		// A refresh that finds nothing to commit leaves no record, but for the entry.
		r.update(view.Ident, func(e *entry) {
			s.Err, s.NextRun = e.err, e.nextRun()
			if view.Varies != "" && e.freshAt.UnixMilli() > view.RefreshedAt {
				view.RefreshedAt = e.freshAt.UnixMilli()
			}
		})
		since, unreadable := view.StaleSince(ctx, state)
		if unreadable != nil {
			since, s.Err = time.UnixMilli(view.RefreshedAt), unreadable
		}
		if !since.IsZero() {
			s.Lag = max(time.Since(since), time.Millisecond)
		}
		statuses = append(statuses, s)
	}
	return statuses, err
}

// Table returns sys.materialized_views for a user. Schedules says that this server runs the scheduler.
func (r *Registry) Table(user auth.User, schedules bool) *inspect.Table {
	columns := slices.Concat(
		inspect.Texts("schema_name", "view_name", "owner", "target_lag"), inspect.Columns("DOUBLE", "lag_seconds"), inspect.Columns("TIMESTAMPTZ", "refreshed_at"),
		inspect.Texts("refresh", "reason", "last_error"), inspect.Columns("TIMESTAMPTZ", "next_run"), inspect.Columns("VARCHAR[]", "sources"))
	return &inspect.Table{Columns: columns, Rows: func(ctx context.Context) (rows [][]any, _ error) {
		statuses, err := r.Statuses(ctx)
		for _, s := range statuses {
			if user.RoleIn(s.Ident.Schema) >= auth.Reader {
				rows = append(rows, s.row(user, schedules))
			}
		}
		return rows, err
	}}
}

func (s Status) row(user auth.User, schedules bool) []any {
	var failure, nextRun any
	if s.Err != nil {
		failure = Disclose(s.Err, s.View, user).Error()
	}
	if schedules && s.TargetLag > 0 {
		nextRun = inspect.Instant(max(s.NextRun.UnixMilli(), time.Now().UnixMilli()))
	}
	sources := []string{}
	for _, source := range s.Sources {
		if !source.Indirect {
			sources = append(sources, source.Label())
		}
	}
	return []any{
		catalog.SchemaLabel(s.Ident.Schema), s.Ident.Name, s.Owner, inspect.OrNull(s.Properties()[materialized.LagProperty]), float64(s.Lag.Milliseconds()) / 1000,
		inspect.Instant(s.RefreshedAt), s.State.Kind, inspect.OrNull(s.Reason), failure, nextRun, sources,
	}
}
