package engine

import (
	"context"
	"sync"
	"time"

	"github.com/flightlake/flightlake/internal/fault"
	"github.com/flightlake/flightlake/internal/storage"
	"github.com/flightlake/flightlake/internal/warehouse"
)

// Backup copies a warehouse, as it is at one moment, into a directory that is new or empty. The
// warehouse may be in use. It returns the number of tables and views.
func Backup(ctx context.Context, config Config, dir string) (int, error) {
	return withPlace(config, dir, func(place warehouse.Place, dir string) (int, error) { return place.Backup(ctx, dir) })
}

// Restore makes a new warehouse from the backup in a directory, which it does not change.
func Restore(ctx context.Context, config Config, dir string) (int, error) {
	return withPlace(config, dir, func(place warehouse.Place, dir string) (int, error) { return place.Restore(ctx, dir) })
}

// Relocate makes a warehouse that was moved or copied use its own files, and no longer the original's.
func Relocate(ctx context.Context, config Config) (int, error) {
	return withPlace(config, ".", func(place warehouse.Place, _ string) (int, error) { return place.Relocate(ctx) })
}

func withPlace(config Config, dir string, run func(warehouse.Place, string) (int, error)) (int, error) {
	config, err := config.resolve()
	if err == nil {
		dir, err = resolvePath(dir)
	}
	if err == nil && (storage.IsRemote(config.Warehouse) || config.catalogFile() == "") {
		err = fault.Unsupported.Errorf("only a warehouse on a local disk with the embedded catalog can be backed up, restored or relocated")
	}
	if err != nil {
		return 0, err
	}
	return run(warehouse.Place{Dir: config.Warehouse, Catalog: config.catalogFile()}, dir)
}

// backupPoll is how often a server with files to delete looks whether the backup has ended.
const backupPoll = 200 * time.Millisecond

// backupWatch makes deletions wait for a backup as they do for a query. Otherwise a warehouse that
// expires snapshots all the time might never be copied whole.
type backupWatch struct {
	engine  *Engine
	closed  chan struct{}
	waiting sync.WaitGroup

	mu      sync.Mutex
	holding bool
}

func watchBackups(e *Engine) *backupWatch {
	w := &backupWatch{engine: e, closed: make(chan struct{})}
	e.committer.BeforeDeleting = w.holdIfRunning
	return w
}

func (w *backupWatch) holdIfRunning() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.holding || !warehouse.IsProtected(w.engine.config.Warehouse) {
		return
	}
	w.holding = true
	hold := w.engine.committer.HoldForOutsider()
	w.waiting.Go(func() {
		for closing := false; !closing; {
			select {
			case <-w.closed: // If the backup still runs, the files stay as orphans.
				closing = true
			case <-time.After(backupPoll):
			}
			if w.hasEnded() {
				hold.Release()
				return
			}
		}
	})
}

func (w *backupWatch) hasEnded() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.holding = warehouse.IsProtected(w.engine.config.Warehouse)
	return !w.holding
}

func (w *backupWatch) close() {
	close(w.closed)
	w.waiting.Wait()
}
