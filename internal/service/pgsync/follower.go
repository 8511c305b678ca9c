package pgsync

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"time"

	"github.com/jackc/pglogrepl"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/parallel"
	"github.com/flightlake/flightlake/internal/catalog"
)

const longestSourceWait = 5 * time.Minute

// follower brings one source's changes into its target.
type follower struct {
	run    *run
	source source
	feed   *feed
	ctx    context.Context
	end    context.CancelFunc
	done   chan struct{}

	mu sync.Mutex
	// copied is false until the target is known to have the initial copy. goal is the position at which the source has
	// caught up.
	copied bool
	goal   pglogrepl.LSN
	// checked says that PostgreSQL's catalog has been compared with the record, and has shown no change outside the log.
	checked bool
	retry   retryState
}

func (r *run) newFollower(s source) *follower {
	f := &follower{run: r, source: s, feed: newFeed(r.Scratch), done: make(chan struct{}), copied: s.Copied, goal: r.clock.logEnd()}
	r.stalledSince(s)
	f.ctx, f.end = context.WithCancel(r.ctx)
	return f
}

func (f *follower) start() {
	f.run.running.Go(func() {
		again := f.work()
		close(f.done)
		if again {
			f.run.refresh()
		}
	})
}

func (f *follower) set(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
}

// work follows the source, retrying after failures. It reports whether the source's state has changed, so that it needs
// a new follower.
func (f *follower) work() bool {
	r, log := f.run, f.run.Logger.With("source", f.source.label())
	for {
		err := f.follow()
		f.stall()
		if f.source.SCD2 && errors.Is(err, errNeedsCopy) {
			if err := f.keepVersions(); err != nil && f.ctx.Err() == nil {
				log.Warn("some versions from before a copy are skipped", "error", err)
			}
		}
		reason, stopped := errors.AsType[stop](err)
		switch {
		case f.ctx.Err() != nil:
			return false
		case stopped:
			log.Error("a source has stopped, and needs sync.resync_table", "error", reason)
			return f.retire(func(s *source) { s.Stopped = reason.Error() })
		case errors.Is(err, errNeedsCopy):
			log.Info("a source is copied again", "reason", err)
			return f.retire(func(s *source) { s.Copy, s.Copied = rand.Text(), false })
		}
		f.set(func() { f.retry = f.retry.again(err, longestSourceWait) })
		log.Warn("a source failed, and will be tried again", "error", err, "retry_at", f.retry.retryAt)
		if !parallel.Sleep(f.ctx, time.Until(f.retry.retryAt)) || r.ctx.Err() != nil {
			return false
		}
	}
}

// stall notes that the follower applies no changes for now.
func (f *follower) stall() {
	f.feed.setFlowing(false)
	since := time.Now().Add(-f.lag())
	f.set(func() {
		if f.checked {
			f.run.stalled.Store(f.source.label(), since)
		}
		f.checked = false
	})
}

// keepVersions applies the pending changes before the table is copied again, since a copy has only the latest version
// of each row.
func (f *follower) keepVersions() (err error) {
	defer fault.Recover(&err)
	r := f.run
	end, err := r.pg.logEnd(f.ctx)
	if err != nil {
		return err
	}
	for f.reached() < end {
		changeFiles, err := f.feed.take()
		if err != nil {
			return err
		}
		if len(changeFiles) == 0 {
			if !parallel.Sleep(f.ctx, 100*time.Millisecond) {
				return context.Cause(f.ctx)
			}
			continue
		}
		if err := r.flushes.take(f.ctx, func() error { return f.flush(changeFiles, false) }); err != nil {
			return err
		}
		f.feed.release(changeFiles)
	}
	return nil
}

// reached returns the position before which the follower has dealt with every change.
func (f *follower) reached() pglogrepl.LSN {
	received := f.run.position() // Read before the feed, which learns of a transaction before the position passes it.
	return min(cmp.Or(f.feed.waiting().from, received), received)
}

// retire first stores that the source no longer needs its changes, and only then discards them.
func (f *follower) retire(edit func(*source)) bool {
	if err := f.run.updateSource(f.source, edit); err != nil {
		f.run.fail(err)
		return false
	}
	f.feed.close()
	return true
}

// follow applies changes as they arrive. It returns only with an error.
func (f *follower) follow() (err error) {
	defer fault.Recover(&err)
	r := f.run
	if !f.copied {
		if err := r.snapshots.take(f.ctx, f.copy); err != nil {
			return err
		}
	}
	flushed, checked := time.Now().Add(-r.Interval), time.Time{}
	for {
		if time.Since(checked) >= r.checkInterval() {
			if err := f.flush(nil, true); err != nil {
				return err
			}
			checked = time.Now()
			f.set(func() { f.checked = true })
		}
		next := checked.Add(r.checkInterval())
		earliest := flushed.Add(r.Interval)
		if f.feed.waiting().from < f.goal { // Do not wait for the interval while catching up.
			earliest = flushed
		}
		if due := f.feed.due(earliest, r.Interval); !due.IsZero() && !due.After(time.Now()) {
			changeFiles, err := f.feed.take()
			if err != nil {
				r.fail(err)
				return err
			}
			if len(changeFiles) > 0 {
				if err := r.flushes.take(f.ctx, func() error { return f.flush(changeFiles, true) }); err != nil {
					return err
				}
				f.feed.release(changeFiles)
				if changeFiles[len(changeFiles)-1].bytes < fullBytes {
					flushed = time.Now()
				}
			}
			next = time.Now()
		} else if !due.IsZero() && due.Before(next) {
			next = due
		}
		f.feed.setFlowing(true)
		f.set(func() { f.retry = retryState{} })
		select {
		case <-f.feed.wake:
		case <-time.After(time.Until(next)):
		case <-f.ctx.Done():
			return context.Cause(f.ctx)
		}
	}
}

// flush commits change files. Given none, it only checks for changes that are not in the log. If checks is false, it
// applies the files even if the source needs a new copy.
func (f *follower) flush(changeFiles []*changeFile, checks bool) error {
	s, shown, exclusive := f.source, "", []catalog.Ident(nil)
	if changeFiles != nil { // Lock the table, so that the commit cannot conflict with upkeep.
		shown, exclusive = "sync of "+s.label(), []catalog.Ident{s.target()}
	}
	var r record
	err := f.run.Lake.Transact(f.ctx, shown, exclusive, func(ctx context.Context, tx Tx) (err error) {
		if r, err = loadRecord(ctx, tx, s); err != nil {
			return err
		}
		changed := false
		if checks && (changeFiles == nil || r.needsCatalog(changeFiles)) {
			if changed, err = f.reconcile(ctx, tx, &r, changeFiles); err != nil {
				return err
			}
		}
		if !r.fits(changeFiles) {
			return stopf("the columns of %s were changed, and then changed back", s.name())
		}
		if n := len(changeFiles); n > 0 && changeFiles[n-1].to > r.LSN {
			if err := checkColumns(ctx, tx, s, r.Columns); err != nil {
				return err
			}
			changed, err = true, stopIfInvalid(f.applyChangeFiles(tx, &r, changeFiles, checks)) // The same changes would fail again.
		}
		if changed && err == nil {
			r.write(tx, s)
		}
		return err
	})
	if err == nil {
		f.run.noteRecord(s, r, changeFiles != nil)
	}
	return err
}

func stopIfInvalid(err error) error {
	if errors.Is(err, fault.Invalid) {
		return stopf("%s", err.Error())
	}
	return err
}
