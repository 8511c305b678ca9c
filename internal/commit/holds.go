package commit

import (
	"maps"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/flightlake/flightlake/internal/catalog"
)

// Hold keeps the files that a transaction or a running query may read from being deleted by this process.
type Hold struct {
	all   *holds
	start time.Time
	// catalog tells whose temporary tables are in reach. An outsider has none, and writes nothing.
	catalog catalog.Catalog
	// tables are those that a query reads. For a transaction, which may yet read any, it is nil.
	tables  map[uuid.UUID]bool
	waiters []*waiter
}

type holds struct {
	mu   sync.Mutex
	open map[*Hold]struct{}
}

// waiter runs when the last of some holds is released.
type waiter struct {
	holds int
	run   func()
	table uuid.UUID
	files map[string]int64
}

func (all *holds) add(cat catalog.Catalog) *Hold {
	h := &Hold{all: all, catalog: cat, start: time.Now()}
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.open == nil {
		all.open = map[*Hold]struct{}{}
	}
	all.open[h] = struct{}{}
	return h
}

// HoldForQuery protects the tables that the transaction has read so far, also beyond its end.
func (t *Txn) HoldForQuery() *Hold {
	tables := map[uuid.UUID]bool{}
	for _, d := range t.drafts {
		if d.current != nil {
			tables[d.current.UUID()] = true
		}
	}
	h := t.holds.add(t.catalog)
	t.holds.mu.Lock()
	defer t.holds.mu.Unlock()
	h.tables, h.waiters = tables, append(h.waiters, t.hold.waiters...)
	for _, w := range t.hold.waiters {
		w.holds++
	}
	return h
}

// HoldForOutsider protects every table of the lake, for a reader in another process.
func (c *Committer) HoldForOutsider() *Hold { return c.holds.add(nil) }

// Release ends the hold, and runs what was waiting only for it. It may be called again.
func (h *Hold) Release() {
	if h == nil {
		return
	}
	var due []*waiter
	h.all.mu.Lock()
	delete(h.all.open, h)
	for _, w := range h.waiters {
		if w.holds--; w.holds == 0 {
			due = append(due, w)
		}
	}
	h.waiters = nil
	h.all.mu.Unlock()
	for _, w := range due {
		w.run()
	}
}

// AfterReaders runs a function once all that could now be reading a table have ended. If there are
// none it does so at once, and returns the function's error; otherwise that is lost. Files are those
// that it will delete, with their sizes.
func (t *Txn) AfterReaders(table *catalog.Table, files map[string]int64, run func() error) error {
	w := &waiter{table: table.UUID(), files: files, run: func() { _ = run() }} // At worst some orphans stay.
	if t.BeforeDeleting != nil {
		t.BeforeDeleting()
	}
	t.holds.mu.Lock()
	for h := range t.holds.open {
		if (h.tables == nil || h.tables[table.UUID()]) && (table.Ident.Schema != catalog.TempSchema || h.catalog == t.catalog) {
			h.waiters, w.holds = append(h.waiters, w), w.holds+1
		}
	}
	waiting := w.holds > 0
	t.holds.mu.Unlock()
	if waiting {
		return nil
	}
	return run()
}

// Condemned returns a table's files that wait only for readers to be deleted.
func (c *Committer) Condemned(table *catalog.Table) map[string]int64 {
	files := map[string]int64{}
	c.holds.mu.Lock()
	defer c.holds.mu.Unlock()
	for h := range c.holds.open {
		for _, w := range h.waiters {
			if w.table == table.UUID() {
				maps.Copy(files, w.files)
			}
		}
	}
	return files
}

// OldestStart returns when the oldest transaction began that is open and may have written files, if there is one.
func (t *Txn) OldestStart() (oldest time.Time, found bool) {
	t.holds.mu.Lock()
	defer t.holds.mu.Unlock()
	for h := range t.holds.open {
		if h.tables == nil && h.catalog != nil && (h != t.hold || t.Changed()) && (!found || h.start.Before(oldest)) {
			oldest, found = h.start, true
		}
	}
	return oldest, found
}
