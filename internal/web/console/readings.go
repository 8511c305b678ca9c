package console

import (
	"context"
	"sync"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/client"
	"github.com/flightlake/flightlake/internal/client/load"
)

// maxReadings bounds one user's previews and loads in progress. They parse files outside the engine and its memory limit.
const maxReadings = 4

var errLoadCancelled = fault.Cancelled.Errorf("it was cancelled")

// reading is a preview or a load in progress.
type reading struct {
	user   string
	job    *load.Job
	cancel func()
}

// readings has at most one for a tab. The zero value has none.
type readings struct {
	mu    sync.Mutex
	byTab map[tab]*reading
}

func (all *readings) add(key tab, r *reading) error {
	all.mu.Lock()
	defer all.mu.Unlock()
	own := 0
	for _, other := range all.byTab {
		if other.user == r.user {
			own++
		}
	}
	if all.byTab[key] != nil || own >= maxReadings {
		return fault.Exhausted.Errorf("a tab reads one load's files at a time, and a user %d; wait for another to end", maxReadings)
	}
	if all.byTab == nil {
		all.byTab = map[tab]*reading{}
	}
	all.byTab[key] = r
	return nil
}

func (all *readings) remove(key tab) {
	all.mu.Lock()
	defer all.mu.Unlock()
	delete(all.byTab, key)
}

func (all *readings) find(key tab) *reading {
	all.mu.Lock()
	defer all.mu.Unlock()
	return all.byTab[key]
}

// read does a job's work in the tab's session, where loadProgress can see it and cancel it.
func (c *console) read(in call, job *load.Job, work func(context.Context, client.Client)) error {
	ctx, cancelWith := context.WithCancelCause(in.Context())
	cancel := func() { cancelWith(errLoadCancelled) }
	defer cancel()
	defer in.session.AfterClose(cancel)()
	key := tab{in.Session, in.login}
	if err := c.readings.add(key, &reading{in.user.Name, job, cancel}); err != nil {
		return err
	}
	defer c.readings.remove(key)
	work(ctx, tabClient{client.Borrow(in.session), ctx})
	return nil
}

// tabClient cancels only the load's own ingest. The session's Interrupt would also stop what the editor is running.
type tabClient struct {
	client.Client
	wanted context.Context
}

func (t tabClient) Ingest(_ context.Context, ingest client.Ingest, rows array.RecordReader) (int64, error) {
	return t.Client.Ingest(t.wanted, ingest, rows)
}

func (tabClient) Interrupt(context.Context) error { return nil }

// loadProgress also cancels, if asked to. The reading's own call then says whether that came in time.
func (c *console) loadProgress(in call, asked struct{ Cancel bool }) (any, error) {
	r := c.readings.find(tab{in.Session, in.login})
	if r == nil {
		return map[string]any{}, nil
	}
	if asked.Cancel {
		r.cancel()
	}
	fraction, text := r.job.Progress(in.Context(), client.Borrow(in.session))
	return map[string]any{"fraction": fraction, "text": text}, nil
}
