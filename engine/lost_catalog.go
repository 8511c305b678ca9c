package engine

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/catalog/sqlite"
	"github.com/flightlake/flightlake/internal/storage"
)

// Recovery is what RecoverCatalog did, and what it left undone.
type Recovery = sqlite.Recovery

// RecoveredTable is a table or view that RecoverCatalog has put back.
type RecoveredTable = sqlite.Recovered

// RecoverCatalog rebuilds an embedded catalog that has lost tables, from the files in its warehouse. It
// changes nothing in one that has lost none. No engine may have the warehouse open.
func RecoverCatalog(ctx context.Context, config Config) (done Recovery, err error) {
	if config, err = config.resolve(); err != nil {
		return Recovery{}, err
	}
	if config.catalogFile() == "" {
		return Recovery{}, fault.Unsupported.Errorf("only the embedded catalog can be recovered; in another, add each table with register_table")
	}
	if _, err := os.Stat(config.Warehouse); err != nil && !storage.IsRemote(config.Warehouse) {
		return Recovery{}, fault.NotFound.Errorf("there is no warehouse at %s", config.Warehouse)
	}
	err = config.withStore(func(store storage.Store, _ string) (err error) {
		if err = store.Disk.MakeDir(filepath.Dir(config.catalogFile())); err == nil {
			done, err = sqlite.Recover(ctx, config.catalogFile(), config.Warehouse, store)
		}
		return err
	})
	return done, err
}

// lastRosterTimeout keeps a store that does not answer from holding up Close.
const lastRosterTimeout = 5 * time.Second

// updateRoster records in the warehouse what other engines have created, renamed and dropped in an embedded catalog.
func (e *Engine) updateRoster(ctx context.Context, lake catalog.Lake) {
	embedded, ok := lake.(*sqlite.Catalog)
	if !ok {
		return
	}
	if err := embedded.UpdateRoster(ctx); err != nil && !errors.Is(ctx.Err(), context.Canceled) {
		e.config.Logger.Warn("the warehouse's list of its tables could not be updated, so the loss of the catalog might go unnoticed", "error", err)
	}
}
