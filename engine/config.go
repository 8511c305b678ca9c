package engine

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/flightlake/flightlake/cache"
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
	// ManifestCache bounds the decoded manifests kept. Nil means the defaults, and zero limits keep none.
	ManifestCache *cache.Limits

	// Logger gets warnings and, at debug level, the generated SQL. Nil discards them.
	Logger *slog.Logger
	// DebugUploadPath, if set, is a directory that gets a copy of each write's source and change set.
	DebugUploadPath string
	// DebugUploadTags are recorded with each copy.
	DebugUploadTags map[string]string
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
	if c.MemoryLimit <= 0 || c.TempLimit < 0 || c.Threads < 0 || c.UpkeepInterval < 0 {
		return c, fault.Invalid.Errorf("memory_limit, temp_limit, threads and upkeep_interval cannot be negative")
	}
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
