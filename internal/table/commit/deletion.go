package commit

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/flightlake/flightlake/internal/catalog"
)

// pollInterval is the time between looks at the deletions that wait, since holds run out and backups end unannounced.
const pollInterval = 200 * time.Millisecond

// Deletion is some files of a table that no committed version needs any more.
type Deletion struct {
	Table catalog.Ident
	// Files are sizes by location.
	Files map[string]int64
	// Superseded says that the files are only earlier versions of the table's metadata.
	Superseded bool

	id       uuid.UUID
	location string
	remove   func() error
}

// DeletionFrom returns the deletion of some of a table's files by a function.
func DeletionFrom(t *catalog.Table, files map[string]int64, superseded bool, remove func() error) Deletion {
	return Deletion{t.Ident, files, superseded, t.UUID(), t.Location(), remove}
}

type pendingDeletion struct {
	Deletion
	since   time.Time
	catalog catalog.Catalog
	record  *record // Nil if the deletion is not in the journal.
	// blocker is the hold that it was last seen to wait for, if any.
	blocker *Hold
}

// DeleteAfterReaders carries out a deletion once nothing in this process holds its files, and reports whether that
// was at once. Until then it is in the journal, so that a later process finishes it if this one does not.
func (t *Txn) DeleteAfterReaders(deletion Deletion) (done bool, err error) {
	d := &pendingDeletion{Deletion: deletion, since: time.Now(), catalog: t.catalog}
	// Upkeep finds old metadata files by their names, and a temporary table goes with the process.
	if len(d.Files) > 0 && !d.Superseded && d.Table.Schema != catalog.TempSchema {
		d.record, err = t.Journal.recordDeletion(d.location, slices.Collect(maps.Keys(d.Files)))
	}
	paused := t.isPaused()
	t.holds.mu.Lock()
	waits := t.holds.isHeld(d, d.since) || paused
	if waits {
		t.holds.pending = append(t.holds.pending, d)
		t.pollLater()
	}
	t.holds.mu.Unlock()
	if waits {
		return false, err
	}
	return true, d.run() // A journal that cannot be written, as on a full disk, must not keep files from going.
}

func (c *Committer) isPaused() bool { return c.Paused != nil && c.Paused() }

func (d *pendingDeletion) run() error {
	if err := d.remove(); err != nil {
		return errors.Join(err, d.record.abandon()) // The next recovery tries again.
	}
	return d.record.remove()
}

// isHeld reports whether a deletion must wait for some hold, and notes which. The caller has the mutex.
func (all *holds) isHeld(d *pendingDeletion, now time.Time) bool {
	if _, open := all.open[d.blocker]; open && d.blocker.delays(d, now) {
		return true
	}
	for h := range all.open {
		if h.delays(d, now) {
			d.blocker, h.delaying = h, true
			return true
		}
	}
	d.blocker = nil
	return false
}

// deleteDue runs, in their order, the pending deletions that need wait no longer.
func (c *Committer) deleteDue() {
	var due []*pendingDeletion
	paused, now := c.isPaused(), time.Now()
	c.holds.mu.Lock()
	c.holds.pending = slices.DeleteFunc(c.holds.pending, func(d *pendingDeletion) bool {
		if c.holds.isHeld(d, now) || paused {
			return false
		}
		due = append(due, d)
		return true
	})
	c.pollLater()
	c.holds.mu.Unlock()
	for _, d := range due {
		if err := d.run(); err != nil && c.Logger != nil {
			c.Logger.Warn("files could not be deleted, and will be tried again", "table", d.Table.String(), "error", err)
		}
	}
}

// pollLater sees to it that pending deletions are looked at again. The caller has the mutex.
func (c *Committer) pollLater() {
	all := &c.holds
	if all.timer != nil || all.closed || len(all.pending) == 0 {
		return
	}
	all.timed.Add(1)
	all.timer = time.AfterFunc(pollInterval, func() {
		defer all.timed.Done()
		all.mu.Lock()
		all.timer = nil
		all.mu.Unlock()
		c.deleteDue()
	})
}

// Close deletes what it can, and leaves the rest in the journal. Every transaction must have ended.
func (c *Committer) Close() error {
	all := &c.holds
	all.mu.Lock()
	all.closed = true
	if all.timer != nil && all.timer.Stop() {
		all.timed.Done()
	}
	all.mu.Unlock()
	all.timed.Wait()
	c.deleteDue()
	all.mu.Lock()
	defer all.mu.Unlock()
	var errs []error
	for _, d := range all.pending {
		errs = append(errs, d.record.abandon())
	}
	all.pending = nil
	return errors.Join(errs...)
}

// Pending describes a deletion that waits.
type Pending struct {
	Deletion
	Since time.Time
	// ForBackup is false if it waits for a query or a transaction.
	ForBackup bool
}

// Pending returns the deletions that wait, the oldest first.
func (c *Committer) Pending() (pending []Pending) {
	c.holds.mu.Lock()
	defer c.holds.mu.Unlock()
	for _, d := range c.holds.pending {
		pending = append(pending, Pending{d.Deletion, d.since, d.blocker == nil})
	}
	return pending
}

// Condemned returns a table's files that wait to be deleted.
func (c *Committer) Condemned(table *catalog.Table) map[string]int64 {
	files := map[string]int64{}
	for _, d := range c.Pending() {
		if d.id == table.UUID() {
			maps.Copy(files, d.Files)
		}
	}
	return files
}
