package dataflow

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/flightlake/flightlake/internal/fault"
	"github.com/flightlake/flightlake/internal/inspect"
	"github.com/flightlake/flightlake/internal/parallel"
	"github.com/flightlake/flightlake/internal/storage"
)

const (
	recordVersion = 1
	keptRuns      = 1000
)

// The states of a run.
const (
	stateRunning   = "running"
	stateCommitted = "committed"
	stateFailed    = "failed"
	stateDryRun    = "dry_run"
	// statePartial has committed the lake but not every Delta table, and of stateUnknown the lake's commit gave no answer.
	statePartial = "partial"
	stateUnknown = "unknown"
)

var (
	stepColumns = slices.Concat(inspect.Texts("run_id", "step", "kind"), inspect.Columns("VARCHAR[]", "inputs"), inspect.Texts("target"),
		inspect.Numbers("statement", "ms", "rows_in", "rows_out", "rows_inserted", "rows_updated", "rows_deleted", "pass", "warn", "fail"))
	historyColumns = slices.Concat(stepColumns[:1], inspect.Texts("flow", "user_name", "state"), inspect.Columns("TIMESTAMPTZ", "started_at"),
		inspect.Numbers("total_ms"), inspect.Texts("failed_step", "error"), stepColumns[1:])
	// Report has the columns of a call's result, with a row for each step.
	Report = slices.Concat(stepColumns, inspect.Texts("note"))
)

// Record is one run, as it is stored.
type Record struct {
	Version int `json:"version"`
	// ID sorts by time.
	ID           string    `json:"id"`
	Flow         string    `json:"flow"`
	User         string    `json:"user"`
	State        string    `json:"state"`
	Started      time.Time `json:"started"`
	Milliseconds int64     `json:"ms"`
	FailedStep   string    `json:"failed_step,omitempty"`
	// Error has no value from a row, which erasing that row would leave behind. The whole message is only in memory.
	Error   string    `json:"error,omitempty"`
	Steps   []Figures `json:"steps"`
	message string
}

func newRecord(name, user string, f *Flow) *Record {
	r := &Record{Version: recordVersion, Flow: name, User: user, State: stateRunning, Started: time.Now().UTC()}
	r.ID = strings.Replace(r.Started.Format("20060102-150405.000"), ".", "", 1) + "-" + strings.ToLower(rand.Text()[:6])
	for _, step := range f.Steps {
		r.Steps = append(r.Steps, Figures{Step: step.Name, Kind: step.Kind})
	}
	return r
}

func (r *Record) figuresOf(step *Step) *Figures { return &r.Steps[slices.Index(step.flow.Steps, step)] }

// forgetCounts keeps of a check only the shape of the graph.
func (r *Record) forgetCounts() {
	for i, f := range r.Steps {
		r.Steps[i] = Figures{Step: f.Step, Kind: f.Kind, Inputs: f.Inputs, Target: f.Target}
	}
}

func (r *Record) report() (rows [][]any) {
	for _, f := range r.Steps {
		row := []any{r.ID, f.Step, f.Kind, append([]string{}, f.Inputs...), inspect.OrNull(f.Target), inspect.OrNull(f.Statement), f.Milliseconds}
		if f.Statement == 0 {
			row[len(row)-1] = nil
		}
		for _, figure := range []*int64{f.RowsIn, f.RowsOut, f.Inserted, f.Updated, f.Deleted, f.Pass, f.Warn, f.Fail} {
			if row = append(row, nil); figure != nil {
				row[len(row)-1] = *figure
			}
		}
		rows = append(rows, row)
	}
	return rows
}

// History has the latest runs. Each is a file in a directory that all servers of a warehouse share.
type History struct {
	store    storage.Store
	dir      string
	writable bool
	log      *slog.Logger

	mu sync.Mutex
	// known are never changed, only replaced.
	known map[string]*Record
}

// NewHistory reads nothing yet.
func NewHistory(store storage.Store, dir string, writable bool, log *slog.Logger) *History {
	return &History{store: store, dir: dir, writable: writable, log: log, known: map[string]*Record{}}
}

// note takes a copy of a run as it now stands.
func (h *History) note(r *Record) {
	own := *r
	own.Steps, own.Milliseconds = slices.Clone(r.Steps), cmp.Or(r.Milliseconds, time.Since(r.Started).Milliseconds())
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.known[r.ID] = &own; len(h.known) > keptRuns {
		delete(h.known, slices.Min(slices.Collect(maps.Keys(h.known))))
	}
}

func (h *History) end(r *Record, state string, err error) {
	if r.State, r.Milliseconds = state, time.Since(r.Started).Milliseconds(); err != nil {
		if state != statePartial {
			r.State = map[bool]string{true: stateUnknown, false: stateFailed}[errors.Is(err, fault.OutcomeUnknown)]
		}
		if blamed, ok := errors.AsType[*stepError](err); ok {
			r.FailedStep = blamed.step.Name
		}
		r.message, r.Error = err.Error(), cmp.Or(string(fault.KindOf(err)), "internal error")
		if _, isTripped := errors.AsType[tripped](err); isTripped {
			r.Error = r.message
		}
	}
	h.note(r)
	if err := h.save(r); err != nil {
		h.log.Warn("a flow's run could not be recorded", "run_id", r.ID, "error", err)
	}
}

func (h *History) save(r *Record) error {
	if !h.writable {
		return nil
	}
	data, err := json.Marshal(r)
	if err == nil {
		err = h.store.Replace(h.location(r.ID), data)
	}
	if err != nil {
		return err
	}
	ids, err := h.stored(h.store)
	for _, id := range ids[:max(len(ids)-keptRuns, 0)] {
		err = cmp.Or(err, h.store.Remove(h.location(id)))
	}
	return err
}

func (h *History) location(id string) string { return h.dir + "/" + id + ".json" }

func (h *History) stored(store storage.Store) (ids []string, err error) {
	names, err := store.Names(h.dir, "")
	for _, name := range names {
		if id, ok := strings.CutSuffix(name, ".json"); ok {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids, err
}

// Forget drops the messages that may quote rows.
func (h *History) Forget() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for id, r := range h.known {
		own := *r
		own.message, h.known[id] = "", &own
	}
}

// Table is sys.flow_runs, with the runs of those users whom the reader may see.
func (h *History) Table(sees func(user string) bool) *inspect.Table {
	return &inspect.Table{Columns: historyColumns, Rows: func(ctx context.Context) (rows [][]any, _ error) {
		records, err := h.all(ctx)
		for _, r := range slices.DeleteFunc(records, func(r *Record) bool { return !sees(r.User) }) {
			run := []any{r.ID, r.Flow, r.User, r.State, inspect.Instant(r.Started.UnixMilli()), r.Milliseconds, inspect.OrNull(r.FailedStep), inspect.OrNull(cmp.Or(r.message, r.Error))}
			for _, step := range r.report() {
				rows = append(rows, slices.Concat(run, step[1:]))
			}
		}
		return rows, err
	}}
}

// all reads the files that it does not know yet, which earlier processes and other servers have written.
func (h *History) all(ctx context.Context) ([]*Record, error) {
	store := h.store.Until(ctx)
	ids, err := h.stored(store)
	if err != nil {
		return nil, err
	}
	h.mu.Lock()
	ids = slices.DeleteFunc(ids[max(len(ids)-keptRuns, 0):], func(id string) bool { return h.known[id] != nil })
	h.mu.Unlock()
	err = parallel.Within(ctx, 16, ids, func(_ context.Context, _ int, id string) error {
		r, err := read(store, h.location(id))
		if r != nil {
			h.note(r)
		}
		return err
	})
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.SortedFunc(maps.Values(h.known), func(a, b *Record) int { return cmp.Compare(a.ID, b.ID) }), err
}

// read returns nil for a run that has been dropped since it was listed.
func read(store storage.Store, location string) (r *Record, _ error) {
	file, err := store.Open(location)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(file)
	if err = cmp.Or(err, json.Unmarshal(data, &r)); err == nil && (r == nil || r.Version != recordVersion) {
		err = fault.Unsupported.Errorf("it is not in version %d of the format; a later flightlake may have written it", recordVersion)
	}
	if err != nil {
		return nil, fmt.Errorf("the record of a flow's run, %s: %w", location, err)
	}
	return r, nil
}
