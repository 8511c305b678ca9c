package dataflow

import (
	"cmp"
	"context"
	"encoding/json"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/flightlake/flightlake/internal/base/parallel"
	"github.com/flightlake/flightlake/internal/plan/inspect"
	"github.com/flightlake/flightlake/internal/storage"
)

const keptRuns = 1000

// History has the latest runs. Each is a file in a directory that all servers of a warehouse share.
type History struct {
	store    storage.Store
	dir      string
	writable bool
	log      *slog.Logger

	mu sync.Mutex
	// known are never changed, only replaced.
	known map[string]*record
}

// NewHistory reads nothing yet.
func NewHistory(store storage.Store, dir string, writable bool, log *slog.Logger) *History {
	return &History{store: store, dir: dir, writable: writable, log: log, known: map[string]*record{}}
}

// note takes a copy of a run as it now stands.
func (h *History) note(r *record) {
	own := *r
	own.Steps = slices.Clone(r.Steps)
	if r.State == stateRunning {
		own.Milliseconds = time.Since(r.Started).Milliseconds()
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.known[r.ID] = &own
	if len(h.known) > keptRuns {
		delete(h.known, slices.Min(slices.Collect(maps.Keys(h.known))))
	}
}

// keep notes and stores a run that has ended.
func (h *History) keep(r *record) {
	h.note(r)
	if err := h.save(r); err != nil {
		h.log.Warn("a flow's run could not be recorded", "run_id", r.ID, "error", err)
	}
}

func (h *History) write(r *record) error {
	data, err := json.Marshal(r)
	if err != nil || !h.writable {
		return err
	}
	return h.store.Replace(h.location(r.ID), data)
}

// save writes a new record, and removes the oldest.
func (h *History) save(r *record) error {
	if err := h.write(r); err != nil || !h.writable {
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

// Forget drops the messages and the parameters, either of which may have a value that was just erased.
func (h *History) Forget(ctx context.Context) error {
	records, err := h.all(ctx)
	for _, r := range records {
		if r.message == "" && r.Reason == "" && len(r.Parameters) == 0 || r.State == stateRunning {
			continue
		}
		own := *r
		own.message, own.Reason, own.Parameters = "", "", nil
		h.note(&own)
		err = cmp.Or(err, h.write(&own))
	}
	return err
}

// Table is sys.flow_runs, with the runs of those users whom the reader may see.
func (h *History) Table(sees func(user string) bool) *inspect.Table {
	return &inspect.Table{Columns: historyColumns, Rows: func(ctx context.Context) (rows [][]any, _ error) {
		records, err := h.all(ctx)
		for _, r := range slices.DeleteFunc(records, func(r *record) bool { return !sees(r.User) }) {
			run := []any{
				r.ID, r.Flow, r.User, r.State, inspect.Instant(r.Started.UnixMilli()), r.Milliseconds,
				inspect.OrNull(r.FailedStep), inspect.OrNull(cmp.Or(r.message, r.Reason, r.Error)),
			}
			parameters := []any{nil}
			if text, _ := json.Marshal(r.Parameters); len(r.Parameters) > 0 { // Texts always have a form.
				parameters[0] = string(text)
			}
			steps := r.report()
			if steps == nil { // The flow could not be read.
				steps = [][]any{make([]any, len(stepColumns))}
			}
			for _, step := range steps {
				rows = append(rows, slices.Concat(run, step[1:], parameters))
			}
		}
		return rows, err
	}}
}

// all reads the files that it does not know yet, which earlier processes and other servers have written.
func (h *History) all(ctx context.Context) ([]*record, error) {
	store := h.store.Until(ctx)
	ids, err := h.stored(store)
	if err != nil {
		return nil, err
	}
	h.mu.Lock()
	ids = slices.DeleteFunc(ids[max(len(ids)-keptRuns, 0):], func(id string) bool { return h.known[id] != nil })
	h.mu.Unlock()
	err = parallel.Within(ctx, 16, ids, func(_ context.Context, _ int, id string) error {
		r, err := readRecord(store, h.location(id))
		if r != nil {
			h.note(r)
		}
		return err
	})
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.SortedFunc(maps.Values(h.known), func(a, b *record) int { return cmp.Compare(a.ID, b.ID) }), err
}
