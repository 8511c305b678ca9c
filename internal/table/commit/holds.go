package commit

import (
	"maps"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/flightlake/flightlake/internal/catalog"
)

// idleGrace is how long, after its last use, a transaction holds the tables that it could read but has not.
const idleGrace = 10 * time.Second

// Hold tells this process what a transaction or a running query may still need, so that those files are not deleted under it.
//
//   - A running statement holds the tables that it has loaded, until it ends.
//   - Between its statements, a transaction holds them until the deletion has waited for the committer's Timeout.
//   - A transaction holds the other tables that its user may read only while it is in use: see idleGrace.
//   - It also keeps the one metadata file of each table that it would load, which has no rows, until it ends.
//
// Files never change, so a reader whose hold has run out gets the right rows or an error, which Txn.Explain then
// turns into "snapshot too old".
type Hold struct {
	committer *Committer
	start     time.Time
	// catalog tells whose temporary tables are in reach.
	catalog catalog.Catalog
	// mayRead tells in which schemas more tables may yet be loaded. It is nil for a query, which has all of its tables.
	mayRead func(schema string) bool

	// The rest is guarded by the mutex of holds.
	pinned   catalog.State // Nil for a query, and until a transaction has its state.
	loaded   map[uuid.UUID]bool
	running  bool
	lastUsed time.Time
	// changed says that the transaction has steps, and so may own files that no table lists yet.
	changed bool
	claims  map[claim]bool
	// delaying says that some deletion has waited for this hold.
	delaying bool
}

// holds are all those of a process, and the deletions that wait for them.
type holds struct {
	mu      sync.Mutex
	open    map[*Hold]struct{}
	pending []*pendingDeletion
	timer   *time.Timer // Set while a look at the pending deletions is due.
	closed  bool
	timed   sync.WaitGroup
}

func (c *Committer) addHold(h *Hold) *Hold {
	h.committer, h.lastUsed = c, time.Now()
	c.holds.mu.Lock()
	defer c.holds.mu.Unlock()
	c.holds.open[h] = struct{}{}
	return h
}

// update changes a hold's guarded fields.
func (h *Hold) update(change func()) {
	h.committer.holds.mu.Lock()
	defer h.committer.holds.mu.Unlock()
	change()
}

// delays reports whether a deletion must wait for the hold.
func (h *Hold) delays(d *pendingDeletion, now time.Time) bool {
	if h.start.After(d.since) || d.Table.Schema == catalog.TempSchema && h.catalog != d.catalog {
		return false
	}
	loaded, mayLoad := h.loaded[d.id], h.mayRead != nil && h.mayRead(d.Table.Schema)
	if d.Superseded {
		_, isPinned := d.Files[catalog.PinnedVersion(h.pinned, d.Table)]
		return !loaded && mayLoad && (isPinned || h.pinned == nil)
	}
	inTime := now.Sub(d.since) < h.committer.Timeout
	if loaded {
		return h.running || inTime
	}
	return mayLoad && inTime && now.Sub(h.lastUsed) < idleGrace
}

// HoldForQuery protects the tables that the transaction has loaded so far, also beyond its end.
func (t *Txn) HoldForQuery() *Hold {
	h := &Hold{start: t.hold.start, catalog: t.catalog, running: true}
	t.hold.update(func() { h.loaded = maps.Clone(t.hold.loaded) })
	return t.addHold(h)
}

// Release ends the hold, and deletes what was waiting only for it. It may be called again.
func (h *Hold) Release() {
	if h == nil {
		return
	}
	h.update(func() { delete(h.committer.holds.open, h) })
	h.relax()
}

// relax runs the deletions, and drops the journal's logs, that no longer have to wait for this hold.
func (h *Hold) relax() {
	c, delaying := h.committer, false
	h.update(func() { delaying = h.delaying })
	if delaying {
		c.deleteDue()
	}
	c.Journal.settle(c.oldestWriter)
}

// oldestWriter returns when the oldest transaction began that may own uncommitted files, or else the present.
func (c *Committer) oldestWriter() time.Time {
	now := time.Now() // Before the search, so that a transaction which that misses has begun later.
	if start, found := c.holds.oldestWriter(nil); found {
		return start
	}
	return now
}

func (all *holds) oldestWriter(except *Hold) (oldest time.Time, found bool) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for h := range all.open {
		if h.mayRead != nil && (h.changed || h.running && h != except) && (!found || h.start.Before(oldest)) {
			oldest, found = h.start, true
		}
	}
	return oldest, found
}

// OldestStart returns when the oldest transaction began that is open and may have written files, if there is one.
func (t *Txn) OldestStart() (oldest time.Time, found bool) { return t.holds.oldestWriter(t.hold) }
