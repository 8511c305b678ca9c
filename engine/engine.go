// Package engine is flightlake as a library: it opens a warehouse of Iceberg tables, and runs SQL
// and Arrow streams against it, with no server.
//
// Open an Engine once, and take a Session from it for each user or task.
package engine

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/flightlake/flightlake/internal/activity"
	"github.com/flightlake/flightlake/internal/auth"
	"github.com/flightlake/flightlake/internal/bind"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/commit"
	"github.com/flightlake/flightlake/internal/datafile"
	"github.com/flightlake/flightlake/internal/deletes"
	"github.com/flightlake/flightlake/internal/duckdb"
	"github.com/flightlake/flightlake/internal/fault"
	"github.com/flightlake/flightlake/internal/footer"
	"github.com/flightlake/flightlake/internal/gate"
	"github.com/flightlake/flightlake/internal/localio"
	"github.com/flightlake/flightlake/scanplan"
)

// CatalogName is the first part of every table's full name.
const CatalogName = catalog.Name

// The classes of error, for errors.Is. An error of none of them is a failure of the engine or its storage.
var (
	ErrInvalid         error = fault.Invalid
	ErrNotFound        error = fault.NotFound
	ErrAlreadyExists   error = fault.AlreadyExists
	ErrDenied          error = fault.Denied
	ErrUnauthenticated error = fault.Unidentified
	ErrUnsupported     error = fault.Unsupported
	ErrLimit           error = fault.Exhausted
	// ErrConflict means that another writer came first. Nothing was changed, and trying again may work.
	ErrConflict error = fault.Conflict
	// ErrOutcomeUnknown means that a commit may or may not have happened.
	ErrOutcomeUnknown error = fault.OutcomeUnknown
)

// Engine is an open warehouse. It is safe for concurrent use, also with other processes.
type Engine struct {
	config    Config
	scratch   *localio.Scratch
	catalog   *catalog.SQLite
	db        *duckdb.DB
	committer *commit.Committer
	files     *datafile.Writer
	shared    *bind.Shared
	upkeep    *upkeep
	logins    *auth.Authenticator
	queries   activity.Registry
	slots     *activity.Limit
	metrics   *metrics

	mu            sync.Mutex
	sessions      map[*Session]struct{} // Nil once closed.
	lastSessionID atomic.Int64
}

// Open opens a warehouse, and makes it if there is none.
func Open(ctx context.Context, config Config) (*Engine, error) {
	config, err := config.resolve()
	if err != nil {
		return nil, err
	}
	logins, err := auth.New(config.Users, config.Issuer)
	if err != nil {
		return nil, err
	}
	e := &Engine{
		config: config, logins: logins, sessions: map[*Session]struct{}{},
		committer: commit.NewCommitter(scanplan.NewPlanner(*config.ManifestCache)),
		slots:     activity.NewLimit("max_queries", config.MaxQueries, config.QueueTimeout),
		shared: &bind.Shared{Layouts: footer.NewLayouts(), Deletes: deletes.NewReader(), Gate: &gate.Gate{
			AllowPaths: config.AllowPaths, ExportPaths: config.ExportPaths,
			ReadOnly: config.ReadOnly, DenyFullScan: config.DenyFullScan, MaxScanBytes: config.MaxScanBytes,
		}},
	}
	e.metrics = newMetrics(e)
	if err := e.open(ctx); err != nil {
		return nil, errors.Join(err, e.Close())
	}
	if !config.ReadOnly {
		e.upkeep = startUpkeep(e)
	}
	return e, nil
}

func (e *Engine) open(ctx context.Context) (err error) {
	c, disk := e.config, localio.FS{}
	if _, err := os.Stat(c.Catalog); err != nil && c.ReadOnly {
		return fault.NotFound.Errorf("read_only needs a warehouse that exists: %w", err)
	}
	if err := disk.MakeDir(c.Warehouse); err != nil {
		return err
	}
	if err := disk.MakeDir(filepath.Dir(c.Catalog)); err != nil {
		return err
	}
	if e.catalog, err = catalog.OpenSQLite(ctx, c.Catalog, c.Warehouse, disk); err != nil {
		return err
	}
	if e.scratch, err = localio.NewScratch(c.DataDir); err != nil {
		return err
	}
	e.files = datafile.NewWriter(e.scratch.Dir, c.MemoryLimit, c.WriterThreads, e.shared.Layouts)
	allowed := slices.Concat([]string{c.Warehouse, e.scratch.Dir, c.DebugUploadPath}, c.AllowPaths, c.ExportPaths)
	e.db, err = duckdb.Open(duckdb.Config{
		MemoryLimit: c.MemoryLimit, Threads: c.Threads, TempDir: filepath.Join(e.scratch.Dir, "spill"), TempLimit: c.TempLimit,
		AllowedDirs: slices.DeleteFunc(allowed, func(dir string) bool { return dir == "" }), Extensions: c.Extensions,
	})
	return err
}

// Warehouse returns the absolute path of the warehouse.
func (e *Engine) Warehouse() string { return e.config.Warehouse }

// IsReadOnly reports whether the engine refuses every change to the lake.
func (e *Engine) IsReadOnly() bool { return e.config.ReadOnly }

// Ready returns an error unless the engine is open and its catalog answers.
func (e *Engine) Ready(ctx context.Context) error {
	session := e.internalSession()
	defer session.Close()
	_, err := session.Schemas(ctx)
	return err
}

// Close closes every session, and then the warehouse.
func (e *Engine) Close() error {
	e.mu.Lock()
	sessions := e.sessions
	e.sessions = nil
	e.mu.Unlock()
	if sessions == nil {
		return nil
	}
	var errs []error
	for session := range sessions {
		errs = append(errs, session.Close())
	}
	if e.upkeep != nil {
		e.upkeep.running.Wait()
	}
	if e.db != nil {
		e.db.Close()
	}
	if e.scratch != nil {
		errs = append(errs, e.scratch.Close())
	}
	if e.catalog != nil {
		errs = append(errs, e.catalog.Close())
	}
	return errors.Join(errs...)
}
