package writer

import (
	"context"
	"database/sql"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/parallel"
	"github.com/flightlake/flightlake/internal/parquet/footer"
	"github.com/flightlake/flightlake/internal/storage"
)

// watchInterval is how often a write looks at the files that DuckDB has begun. A small write is over before the first look.
const watchInterval = 100 * time.Millisecond

// delivery moves one write's files from a scratch directory into the table.
type delivery struct {
	writer *Writer
	plan   *plan
	dir    string
	// delivered has the footers of the files that are in the table, by their paths in dir.
	delivered map[string]*footer.Footer
	// synced has the size that each local file had at its last sync.
	synced map[string]int64
	// locations may have a file of this write.
	locations []string
}

// during runs a COPY, and meanwhile does what it can of the waiting that would follow it.
func (d *delivery) during(ctx context.Context, run func(context.Context) ([][]sql.NullString, error)) ([][]sql.NullString, error) {
	d.delivered, d.synced = map[string]*footer.Footer{}, map[string]int64{}
	if d.plan.Small || d.plan.store.Disk.Volatile {
		return run(ctx)
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	running, stop := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for parallel.Sleep(running, watchInterval) {
			if err := d.advance(ctx); err != nil {
				fail(err)
			}
		}
	})
	written, err := run(ctx)
	if err != nil {
		fail(err)
	}
	stop()
	watcher.Wait()
	return written, context.Cause(ctx) // The first failure is the cause of any other.
}

// advance uploads the files that are complete. For a local table it syncs what has been written so far, which leaves
// little for the last sync. Wide rows are written in subdirectories, whose files may yet be joined, and so are left alone.
func (d *delivery) advance(ctx context.Context) (err error) {
	defer fault.Recover(&err)
	entries, err := os.ReadDir(d.dir)
	if err != nil {
		return err
	}
	var paths []string
	for _, entry := range entries {
		if entry.Type().IsRegular() {
			paths = append(paths, filepath.Join(d.dir, entry.Name()))
		}
	}
	if !storage.IsRemote(d.plan.dir) {
		return d.syncGrown(paths)
	}
	// The footer comes last. Should some value look like one, write finds that the number of rows is wrong.
	return d.deliver(ctx, slices.DeleteFunc(paths, func(path string) bool {
		f, err := footer.Read(path)
		return err != nil || f.Rows() == 0
	}))
}

// syncAfterBytes more in a file are worth a sync of their own.
const syncAfterBytes = 16 << 20

func (d *delivery) syncGrown(paths []string) error {
	return d.plan.store.Disk.Sync(slices.DeleteFunc(paths, func(path string) bool {
		info, err := os.Stat(path)
		if err != nil || info.Size() < d.synced[path]+syncAfterBytes {
			return true
		}
		d.synced[path] = info.Size()
		return false
	})...)
}

// deliver seals and stores those of some complete files that are not yet in the table.
func (d *delivery) deliver(ctx context.Context, paths []string) error {
	paths = slices.DeleteFunc(slices.Clone(paths), func(path string) bool { return d.delivered[path] != nil })
	if len(paths) == 0 {
		return nil
	}
	footers := make([]*footer.Footer, len(paths))
	if err := parallel.Each(ctx, paths, func(i int, path string) error {
		if err := d.writer.threads.Acquire(ctx, 1); err != nil {
			return err
		}
		defer d.writer.threads.Release(1)
		if d.plan.mend != nil {
			if err := d.plan.mend(path); err != nil {
				return err
			}
		}
		var err error
		footers[i], err = d.plan.seal(path)
		return err
	}); err != nil {
		return err
	}
	for i, path := range paths {
		d.delivered[path], d.locations = footers[i], append(d.locations, d.plan.location(path))
	}
	return d.plan.store.Import(ctx, paths, d.plan.dir)
}

// seal adds checksums to a file. Those of a temporary table need none.
func (p *plan) seal(path string) (*footer.Footer, error) {
	if p.store.Disk.Volatile {
		return footer.Read(path)
	}
	return footer.Seal(path)
}
