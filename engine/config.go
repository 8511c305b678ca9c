package engine

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/flightlake/flightlake/cache"
	"github.com/flightlake/flightlake/internal/auth"
	"github.com/flightlake/flightlake/internal/duckdb"
	"github.com/flightlake/flightlake/internal/fault"
	"github.com/flightlake/flightlake/internal/localio"
	"github.com/flightlake/flightlake/internal/sysmem"
)

// The defaults of a Config.
const (
	DefaultWarehouse               = "warehouse"
	DefaultMemoryPercent           = 70
	DefaultManifestCacheBytes      = 256 << 20
	DefaultManifestCacheEntryBytes = 16 << 20
	DefaultUpkeepInterval          = 5 * time.Minute
	DefaultManifestCacheIdle       = 2 * time.Hour
	DefaultQueueTimeout            = 10 * time.Minute
	// DefaultMaxQueries applies unless twice the threads is more.
	DefaultMaxQueries = 16
)

// Config is fixed when an Engine opens. The zero value is ready to use.
type Config struct {
	// Warehouse is the directory of the tables. It is made if need be.
	Warehouse string
	// Catalog is "sqlite:" and a path, by default that of catalog.db in the warehouse.
	Catalog string
	// DataDir takes spills, unfinished files and temporary tables. By default it is .scratch in the warehouse.
	DataDir string
	// AllowPaths are the directories that SQL may read files from.
	AllowPaths []string
	// ExportPaths are those that COPY … TO may write to.
	ExportPaths []string
	// UpkeepInterval is the time between two rounds over the tables that have the property flightlake.upkeep.
	UpkeepInterval time.Duration

	// MemoryLimit bounds DuckDB's memory, in bytes. By default it is DefaultMemoryPercent of the machine's.
	MemoryLimit int64
	// TempLimit bounds the spills, in bytes. By default it is 90% of the free disk.
	TempLimit int64
	// Threads is how many DuckDB works with, by default one for each core.
	Threads int
	// WriterThreads bounds the new files whose footers are read and corrected at once, over all
	// writes. By default it is twice the cores. Sorting and encoding are DuckDB's, and follow Threads.
	WriterThreads int
	// Extensions are loaded into DuckDB at the start.
	Extensions Extensions
	// ManifestCache bounds the decoded manifests kept. Nil means the defaults, and zero limits keep none.
	ManifestCache *cache.Limits

	// Users and Issuer are what Authenticate goes by. With neither, it takes every caller for an admin.
	Users  []Account
	Issuer *Issuer
	// ReadOnly refuses every change to the lake, and does no upkeep. Temporary tables still work.
	ReadOnly bool
	// DenyFullScan refuses a statement that reads a table with no condition that could prune it.
	DenyFullScan bool
	// MaxScanBytes, unless zero, refuses a statement whose data files, after pruning, are larger together.
	MaxScanBytes int64
	// QueryTimeout, unless zero, cancels a statement that has run for this long.
	QueryTimeout time.Duration
	// MaxQueries run at once. Others wait in order of arrival, for up to QueueTimeout.
	MaxQueries   int
	QueueTimeout time.Duration

	// OnQuery, if set, is called at the end of each statement, on its goroutine.
	OnQuery func(QueryStats)
	// Logger gets a record of each statement, warnings and, at debug level, the generated SQL. Nil discards them.
	Logger *slog.Logger
	// DebugUploadPath, if set, is a directory that gets a copy of each write's source and change set.
	DebugUploadPath string
	// DebugUploadTags are recorded with each copy.
	DebugUploadTags map[string]string
}

// Extensions says which of DuckDB's extensions to load, and from where they may come.
type Extensions = duckdb.Extensions

// Resolved checks a Config, and returns it as Open would use it.
func (c Config) Resolved() (Config, error) {
	c, err := c.resolve()
	if err == nil {
		_, err = auth.New(c.Users, c.Issuer)
	}
	c.Catalog, c.Threads = "sqlite:"+c.Catalog, cmp.Or(c.Threads, runtime.GOMAXPROCS(0))
	return c, err
}

// resolve fills in the defaults, and makes every path absolute and free of links.
func (c Config) resolve() (_ Config, err error) {
	c.Warehouse = cmp.Or(c.Warehouse, DefaultWarehouse)
	if c.Warehouse, err = resolvePath(c.Warehouse); err != nil {
		return c, fmt.Errorf("warehouse: %w", err)
	}
	path, isSQLite := strings.CutPrefix(cmp.Or(c.Catalog, "sqlite:"+filepath.Join(c.Warehouse, "catalog.db")), "sqlite:")
	if !isSQLite || path == "" {
		return c, fault.Unsupported.Errorf("catalog: only sqlite:PATH is supported")
	}
	var catalogErr, dataErr error
	c.Catalog, catalogErr = resolvePath(path)
	c.DataDir, dataErr = resolvePath(cmp.Or(c.DataDir, filepath.Join(c.Warehouse, ".scratch")))
	if err = errors.Join(catalogErr, dataErr); err == nil && c.DebugUploadPath != "" {
		c.DebugUploadPath, err = resolvePath(c.DebugUploadPath)
	}
	if err != nil {
		return c, err
	}
	if c.AllowPaths, err = c.resolveOpenPaths(c.AllowPaths); err != nil {
		return c, fmt.Errorf("allow_path: %w", err)
	}
	if c.ExportPaths, err = c.resolveOpenPaths(c.ExportPaths); err != nil {
		return c, fmt.Errorf("export_path: %w", err)
	}
	c.UpkeepInterval = cmp.Or(c.UpkeepInterval, DefaultUpkeepInterval)
	if c.MemoryLimit == 0 {
		c.MemoryLimit = sysmem.Total() / 100 * DefaultMemoryPercent
	}
	for name, value := range map[string]int64{
		"memory_limit": c.MemoryLimit, "temp_limit": c.TempLimit, "threads": int64(c.Threads), "writer_threads": int64(c.WriterThreads),
		"upkeep_interval": int64(c.UpkeepInterval), "max_scan_bytes": c.MaxScanBytes, "query_timeout": int64(c.QueryTimeout),
		"max_queries": int64(c.MaxQueries), "queue_timeout": int64(c.QueueTimeout),
	} {
		if value < 0 {
			return c, fault.Invalid.Errorf("%s cannot be negative", name)
		}
	}
	c.MaxQueries = cmp.Or(c.MaxQueries, max(DefaultMaxQueries, 2*cmp.Or(c.Threads, runtime.GOMAXPROCS(0))))
	c.QueueTimeout, c.WriterThreads = cmp.Or(c.QueueTimeout, DefaultQueueTimeout), cmp.Or(c.WriterThreads, 2*runtime.GOMAXPROCS(0))
	c.ManifestCache = cmp.Or(c.ManifestCache, &cache.Limits{
		MaxBytes: DefaultManifestCacheBytes, MaxEntryBytes: DefaultManifestCacheEntryBytes, MaxIdle: DefaultManifestCacheIdle,
	})
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	return c, nil
}

func resolvePath(location string) (string, error) {
	path, err := localio.Path(location)
	if err != nil {
		return "", err
	}
	return localio.Resolve(path)
}

func (c Config) resolveOpenPaths(paths []string) (dirs []string, err error) {
	for _, given := range paths {
		dir, err := resolvePath(given)
		if err != nil {
			return nil, err
		}
		if info, err := os.Stat(dir); err != nil || !info.IsDir() {
			return nil, fault.Invalid.Errorf("%s is not a directory", given)
		}
		for _, private := range []string{c.Warehouse, c.DataDir, c.Catalog, c.DebugUploadPath} {
			if private != "" && (localio.Within(dir, private) || localio.Within(private, dir)) {
				return nil, fault.Invalid.Errorf("%s overlaps %s, which queries must not touch directly; keep the two apart", given, private)
			}
		}
		dirs = append(dirs, dir)
	}
	return dirs, nil
}
