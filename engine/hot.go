package engine

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"runtime"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/duckdb"
	"github.com/flightlake/flightlake/internal/plan"
	"github.com/flightlake/flightlake/internal/plan/hot"
	"github.com/flightlake/flightlake/internal/plan/source"
	"github.com/flightlake/flightlake/internal/table/delta"
)

// A build of the hot cache gets an eighth of the memory limit, within these bounds, and a thread for each builderThreadBytes.
const (
	minBuilderBytes    = 64 << 20
	maxBuilderBytes    = 4 << 30
	builderThreadBytes = 128 << 20
)

func (c *Config) hotDir() string { return filepath.Join(c.DataDir, "hot") }

func (e *Engine) openHotCache(allowedDirs []string) *hot.Cache {
	c := e.config
	memory := min(max(c.MemoryLimit/8, minBuilderBytes), maxBuilderBytes)
	threads := min(cmp.Or(c.Threads, runtime.GOMAXPROCS(0)), max(int(memory/builderThreadBytes), 1))
	return hot.Open(hot.Config{
		Dir: c.hotDir(), Scratch: e.scratch.Dir, Limits: *c.HotCache, DB: e.db, Latest: e.latestVersion, SweepInterval: c.UpkeepInterval, Logger: c.Logger,
		Builder: duckdb.Config{MemoryLimit: memory, Threads: threads, AllowedDirs: allowedDirs},
	})
}

// latestVersion is the hot cache's way to a table.
func (e *Engine) latestVersion(ctx context.Context, name hot.Name, use func(*hot.Version) error) error {
	session := e.internalSession()
	defer session.Close()
	session.settings.hotCache = false
	return session.look(ctx, func(c *call, planner *plan.Planner) error {
		defer planner.Txn.HoldForQuery().Release()
		table, err := latestSource(c.ctx, planner, name)
		if err != nil {
			return err
		} else if table == nil {
			return use(nil)
		}
		version, err := planner.Scanner.Version(c.ctx, table)
		if err != nil {
			return err
		}
		return use(version)
	})
}

// latestSource returns nil if there is no such table.
func latestSource(ctx context.Context, planner *plan.Planner, name hot.Name) (source.Source, error) {
	if name.Location == "" {
		table, err := planner.Txn.Load(ctx, name.Ident)
		if table == nil || table.View != nil {
			return nil, err
		}
		return source.Iceberg{Env: planner.Statement, Table: table}, err
	}
	snapshot, err := source.DeltaAt(planner.Statement, name.Location).Open(ctx, delta.Latest)
	if errors.Is(err, delta.ErrNoTable) || errors.Is(err, fault.Denied) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return source.Delta(snapshot), nil
}

// hotUse returns the call's use of the hot cache, or nil if it is not to have one.
func (c *call) hotUse() *hot.Use {
	if c.hot == nil && c.settings.hotCache {
		c.hot = c.engine.shared.HotCache.Use()
		c.undo = append(c.undo, c.hot.Close)
	}
	return c.hot
}

// goCold reports whether a statement failed on a damaged copy in the hot cache, and can now run again without the cache.
func (c *call) goCold(err error) bool {
	if !c.hot.Blame(err) {
		return false
	}
	c.hot, c.settings.hotCache = nil, false
	return c.conn.Restart(c.ctx) == nil
}

// restartable is the rows of a query. If a damaged copy stops it before its first row, it starts again.
type restartable struct {
	array.RecordReader
	call    *call
	start   func() (array.RecordReader, error)
	started bool
	err     error
}

func (r *restartable) Next() bool {
	more, first := r.RecordReader.Next(), !r.started
	r.started = true
	if more || r.call.hot == nil || !r.call.hot.Blame(r.RecordReader.Err()) || !first {
		return more
	}
	r.err = r.RecordReader.Err()
	none, _ := array.NewRecordReader(r.Schema(), []arrow.RecordBatch{}) // Without batches it cannot fail.
	r.Release()
	r.RecordReader = none
	if !r.call.goCold(r.err) || r.call.enter() != nil {
		return false
	}
	defer r.call.running.Done()
	rows, err := r.start()
	if r.err = err; err != nil {
		return false
	}
	r.RecordReader = rows
	return rows.Next()
}

func (r *restartable) Err() error { return cmp.Or(r.err, r.RecordReader.Err()) }
