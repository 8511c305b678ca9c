// Package sqlite is the embedded catalog, with the roster in the warehouse from which a lost one is rebuilt.
package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"sync"
	"sync/atomic"

	_ "modernc.org/sqlite" // The driver.

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/catalog/jdbc"
	"github.com/flightlake/flightlake/internal/storage"
)

// Catalog is the embedded catalog: one file in the layout of Iceberg's JDBC catalog, which other
// engines and other flightlake servers on the machine can use at the same time.
type Catalog struct {
	jdbc.Database
	path string
	// id tells the catalog's entries in the roster from those of other catalogs.
	id string
	// homeWritten says that the roster has the catalog's path.
	homeWritten atomic.Bool

	// Reads have a connection of their own, so that they do not wait for a commit's sync.
	readMu  sync.Mutex
	reader  *sql.Conn
	state   catalog.Pointers
	version int64 // The reader's data_version at which state was current.

	writeMu sync.Mutex
	writer  *sql.Conn
}

// Open opens or creates the catalog at path, for tables under the directory warehouse. It refuses
// one that has lost tables which the warehouse holds.
func Open(ctx context.Context, path, warehouse string, store storage.Store) (*Catalog, error) {
	if err := CheckTables(ctx, path, warehouse, store); err != nil {
		return nil, err
	}
	c, err := connect(ctx, path, warehouse, store)
	if err != nil {
		return nil, err
	}
	if err = c.initialize(ctx); err == nil {
		err = c.separateFromOriginal(ctx)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open the catalog %s: %w", path, err), c.Close())
	}
	return c, nil
}

func connect(ctx context.Context, path, warehouse string, store storage.Store) (_ *Catalog, err error) {
	c := &Catalog{path: path, Database: jdbc.Database{Name: catalog.Name, Warehouse: warehouse, Files: catalog.NewMetadataFiles(store)}}
	if c.DB, err = sql.Open("sqlite", dataSource(path)); err != nil {
		return nil, err
	}
	if c.writer, err = c.DB.Conn(ctx); err == nil {
		c.reader, err = c.DB.Conn(ctx)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open the catalog %s: %w", path, explainCorruption(err, warehouse)), c.Close())
	}
	return c, nil
}

func dataSource(path string) string {
	source := url.URL{Scheme: "file", Path: path, RawQuery: url.Values{
		"_pragma": {"busy_timeout(30000)", "journal_mode(WAL)", "synchronous(FULL)"},
		"_txlock": {"immediate"},
	}.Encode()}
	return source.String()
}

// Close closes the database.
func (c *Catalog) Close() error {
	var errs []error
	for _, conn := range []*sql.Conn{c.reader, c.writer} {
		if conn != nil {
			errs = append(errs, conn.Close())
		}
	}
	return errors.Join(append(errs, c.DB.Close())...)
}

// State implements Catalog.
func (c *Catalog) State(ctx context.Context, _ catalog.Age) (catalog.State, error) {
	state, err := c.current(ctx)
	return state.AsState(c.Files), err
}

// current returns the state, reading it again only if some other connection has committed.
func (c *Catalog) current(ctx context.Context) (catalog.Pointers, error) {
	ctx = context.WithoutCancel(ctx) // Cancelling would close the shared connection.
	c.readMu.Lock()
	defer c.readMu.Unlock()
	version, err := dataVersion(ctx, c.reader)
	if err == nil && (c.state == nil || version != c.version) {
		c.state, err = jdbc.ReadPointers(ctx, c.reader, c.Name)
		c.version = version
	}
	if err != nil {
		return nil, fmt.Errorf("read the catalog: %w", err)
	}
	return c.state, nil
}

func dataVersion(ctx context.Context, conn *sql.Conn) (version int64, err error) {
	err = conn.QueryRowContext(ctx, "PRAGMA data_version").Scan(&version)
	return version, err
}

// Commit implements Catalog.
func (c *Catalog) Commit(ctx context.Context, changes catalog.Changes) error {
	return c.Files.Commit(ctx, changes.Swaps, func(ctx context.Context, locations []string) error {
		r := roster{c.Files.Store, c.Warehouse, c.path, c.id}
		change := r.changeOf(changes.Swaps, locations)
		err := c.swap(ctx, changes, locations, &change)
		if err == nil && !change.isEmpty() {
			_ = r.apply(ctx, change) // UpdateRoster makes up for a failure.
		}
		return err
	})
}

// swap also gives a serial number to the commit's change of the roster, unless that is empty.
func (c *Catalog) swap(ctx context.Context, changes catalog.Changes, locations []string, change *rosterChange) error {
	c.writeMu.Lock()
	defer c.writeMu.Unlock()
	tx, err := c.writer.BeginTx(ctx, nil)
	if err != nil {
		return fmt.Errorf("lock the catalog: %w", err)
	}
	defer tx.Rollback()
	// Nobody else can commit now, so the checks can run on the state in memory.
	state, err := c.current(ctx)
	if err != nil {
		return err
	}
	next, err := state.With(changes, locations)
	if err == nil && changes.Check != nil {
		err = changes.Check(ctx, state.AsState(c.Files))
	}
	if err != nil {
		return err
	}
	before, err := dataVersion(ctx, c.writer)
	if err = errors.Join(err, c.WriteChanges(ctx, tx, changes, locations)); err != nil {
		return err
	}
	if err := change.number(ctx, tx, next); err != nil {
		return fmt.Errorf("write the catalog: %w", err)
	}
	if err := tx.Commit(); err != nil {
		return fault.OutcomeUnknown.Errorf("commit to the catalog: %w", err)
	}
	c.adopt(ctx, next, before)
	return nil
}

// adopt spares the next reader from reading every pointer again, if ours was the only commit. A
// connection's data_version changes with the commits of all connections but itself.
func (c *Catalog) adopt(ctx context.Context, next catalog.Pointers, writerVersion int64) {
	c.readMu.Lock()
	defer c.readMu.Unlock()
	version, readErr := dataVersion(ctx, c.reader)
	after, writeErr := dataVersion(ctx, c.writer)
	if readErr == nil && writeErr == nil && after == writerVersion {
		c.state, c.version = next, version
	}
}
