package pgsync

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pglogrepl"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/plan/inspect"
)

// The states of a source.
const (
	snapshot  = "SNAPSHOT"
	catchup   = "CATCHUP"
	streaming = "STREAMING"
	errored   = "ERRORED"
	disabled  = "DISABLED"
)

// States lists those that a source can be in.
func States() []string { return []string{snapshot, catchup, streaming, errored, disabled} }

// Status is a row of sync.status.
type Status struct {
	Label, Target, State string
	// LagBytes of PostgreSQL's log lie beyond what the target has. Pending changes have arrived, and are not applied.
	LagBytes, Pending int64
	// Lag is how long ago the target was last known to have every change.
	Lag time.Duration
	// Rows counts those of the last copy, and the changes since.
	Rows int64

	source    source
	connected bool
	progress  progress
	retry     retryState
}

// progress is what was last seen of a source's record.
type progress struct {
	lsn       pglogrepl.LSN
	rows      int64
	committed time.Time
}

func (s *Service) progressOf(source source) progress {
	stored, _ := s.progress.Load(source.label())
	p, _ := stored.(progress)
	return p
}

func (s *Service) noteRecord(source source, r record, committed bool) {
	p := s.progressOf(source)
	p.lsn, p.rows = r.LSN, r.Rows
	if committed {
		p.committed = time.Now()
	}
	s.progress.Store(source.label(), p)
}

// noteWarning logs a warning about a source's table when it first appears.
func (s *Service) noteWarning(source source, t *relation) {
	warning := t.warning()
	if last, _ := s.warnings.Swap(source.label(), warning); warning != "" && last != warning {
		s.Logger.Warn("a source lacks rows", "source", source.label(), "reason", warning)
	}
}

// warningOf returns a text, or nil.
func (s *Service) warningOf(source source) any {
	stored, _ := s.warnings.Load(source.label())
	warning, _ := stored.(string)
	return inspect.OrNull(warning)
}

// Statuses returns those of all sources. The Service may be nil.
func (s *Service) Statuses() (all []Status) {
	if s == nil {
		return nil
	}
	for _, source := range s.current().Sources {
		all = append(all, s.statusOf(source))
	}
	slices.SortFunc(all, func(a, b Status) int { return cmp.Or(cmp.Compare(a.Target, b.Target), cmp.Compare(a.Label, b.Label)) })
	return all
}

func (s *Service) statusOf(source source) Status {
	st := Status{Label: source.label(), Target: source.target().String(), State: snapshot, source: source, progress: s.progressOf(source)}
	st.Rows = st.progress.rows
	if source.Copied {
		st.State = catchup
	}
	st.Lag = time.Since(s.stalledSince(source))
	stored := s.current().Groups[source.Group]
	switch g := s.active(source.Group); {
	case source.Stopped != "":
		st.retry.err = stopf("%s; once that is settled, call sync.resync_table", source.Stopped)
	case g == nil && !stored.Enabled:
		st.State = disabled
	case stored.inherited:
		st.retry.err = stored.errInherited(source.Group)
	case g != nil:
		g.observe(&st)
	}
	if st.retry.err != nil {
		st.State = errored
	}
	return st
}

func (g *group) observe(st *Status) {
	g.status.Lock()
	defer g.status.Unlock()
	st.retry = g.retry
	if g.run == nil {
		return
	}
	f := g.run.followers[st.Label]
	if f == nil || f.source.Copy != st.source.Copy {
		return
	}
	reached, lag, received := f.reached(), f.lag(), g.run.position()
	st.connected, st.Pending, st.LagBytes = true, f.feed.waiting().changes, int64(max(g.clock.logEnd(), received)-reached)
	keepsUp := g.clock.behind(received) <= g.checkInterval()
	f.set(func() {
		st.retry = f.retry
		if !f.checked {
			st.Lag = max(st.Lag, lag)
			return
		}
		st.Lag = lag
		if reached >= f.goal && keepsUp {
			st.State = streaming
		}
	})
}

var sourceColumns = slices.Concat(sourceReport, inspect.Numbers("source_count"))

var tables = map[string]struct {
	columns []types.Column
	rows    func(*Service) [][]any
}{
	"groups": {slices.Concat(inspect.Texts("sync_group"), flags("enabled"), inspect.Texts("host", "database_name", "user_name", "slot_name", "confirmed_lsn"),
		inspect.Numbers("table_count"), inspect.Texts("error"), inspect.Columns("TIMESTAMPTZ", "retry_at")), (*Service).listGroups},
	"tables": {slices.Concat(sourceColumns, inspect.Texts("keep")), (*Service).listTables},
	"status": {slices.Concat(sourceColumns, inspect.Texts("state"), inspect.Columns("DOUBLE", "lag_seconds"), inspect.Numbers("lag_bytes", "pending_changes", "rows_synced"),
		inspect.Texts("applied_lsn"), inspect.Columns("TIMESTAMPTZ", "committed_at"), inspect.Texts("error"), inspect.Columns("TIMESTAMPTZ", "retry_at"),
		inspect.Texts("warning")), (*Service).listStatus},
}

// Table returns one of the schema sync, given a way to the service that runs when it is read.
func Table(name string, running func(context.Context) (*Service, error)) (*inspect.Table, error) {
	table, known := tables[name]
	if !known {
		return nil, fault.NotFound.Errorf("no table sync.%s; the schema has %s", name, strings.Join(slices.Sorted(maps.Keys(tables)), ", "))
	}
	return &inspect.Table{Columns: table.columns, Rows: func(ctx context.Context) ([][]any, error) {
		s, err := running(ctx)
		if err == nil {
			err = s.unreadable
		}
		if err != nil {
			return nil, err
		}
		return table.rows(s), nil
	}}, nil
}

func instantOrNull(t time.Time) any {
	if t.IsZero() {
		return nil
	}
	return inspect.Instant(t.UnixMilli())
}

func lsnOrNull(lsn pglogrepl.LSN) any {
	if lsn == 0 {
		return nil
	}
	return lsn.String()
}

func (t retryState) cells() []any {
	if t.err == nil {
		return []any{nil, nil}
	}
	return []any{strings.ToValidUTF8(t.err.Error(), "?"), instantOrNull(t.retryAt)}
}

func (s *Service) listGroups() (rows [][]any) {
	st := s.current()
	for _, name := range slices.Sorted(maps.Keys(st.Groups)) {
		stored, server, t := st.Groups[name], make([]any, 3), retryState{}
		if config, err := s.configOf(stored); err == nil { // The group's error says why not.
			c := config.ConnConfig
			server = []any{hostOf(c), cmp.Or(c.Database, c.User), c.User}
		}
		if g := s.active(name); g != nil {
			g.status.Lock()
			t = g.retry
			g.status.Unlock()
		} else if stored.inherited {
			t.err = stored.errInherited(name)
		}
		rows = append(rows, slices.Concat([]any{name, stored.Enabled}, server, []any{stored.Slot, lsnOrNull(stored.Confirmed), len(st.inGroup(name))}, t.cells()))
	}
	return rows
}

func (s *Service) listSources(further func(Status) []any) (rows [][]any) {
	all, counts := s.Statuses(), map[string]int{}
	for _, st := range all {
		counts[st.Target]++
	}
	for _, st := range all {
		rows = append(rows, slices.Concat(st.source.report(), []any{counts[st.Target]}, further(st)))
	}
	return rows
}

func (s *Service) listTables() [][]any {
	return s.listSources(func(st Status) []any { return []any{strings.ToLower(st.source.kind())} })
}

func (s *Service) listStatus() [][]any {
	return s.listSources(func(st Status) []any {
		lag := []any{st.Lag.Round(time.Millisecond).Seconds(), nil, nil}
		if st.connected {
			lag[1], lag[2] = st.LagBytes, st.Pending
		}
		return slices.Concat([]any{st.State}, lag, []any{st.Rows, lsnOrNull(st.progress.lsn), instantOrNull(st.progress.committed)}, st.retry.cells(),
			[]any{s.warningOf(st.source)})
	})
}
