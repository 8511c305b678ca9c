package main

import (
	"fmt"
	"io"
	"log/slog"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/alecthomas/kong"
	"github.com/dustin/go-humanize"

	"github.com/flightlake/flightlake/cache"
	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/flightsrv"
	"github.com/flightlake/flightlake/internal/sysmem"
)

const defaultAddress = "127.0.0.1:32010"

var defaults = kong.Vars{
	"address":        defaultAddress,
	"warehouse":      engine.DefaultWarehouse,
	"memory":         fmt.Sprint(engine.DefaultMemoryPercent, "%"),
	"manifests":      humanize.IBytes(engine.DefaultManifestCacheBytes),
	"manifest_entry": humanize.IBytes(engine.DefaultManifestCacheEntryBytes),
	"manifest_idle":  engine.DefaultManifestCacheIdle.String(),
	"upkeep":         engine.DefaultUpkeepInterval.String(),
	"idle":           flightsrv.DefaultIdleTimeout.String(),
}

// place is where a warehouse is.
type place struct {
	Warehouse string `group:"Storage" placeholder:"DIR" help:"Directory of the tables (default: ./${warehouse})."`
	Catalog   string `group:"Storage" placeholder:"URI" help:"sqlite:PATH (default: catalog.db in the warehouse)."`
}

// engineSettings are those of every command that runs SQL.
type engineSettings struct {
	Place      place    `embed:""`
	DataDir    string   `group:"Storage" placeholder:"DIR" help:"Directory for spills and temporary tables (default: .scratch in the warehouse)."`
	AllowPath  []string `group:"Storage" placeholder:"DIR" help:"Let SQL read files under this directory. Repeatable."`
	ExportPath []string `group:"Storage" placeholder:"DIR" help:"Let COPY write files under this directory. Repeatable."`

	UpkeepInterval         time.Duration `group:"Resources" default:"${upkeep}" help:"Time between rounds over the tables that ask for upkeep."`
	MemoryLimit            memory        `group:"Resources" default:"${memory}" help:"DuckDB's memory, as a size or a share of the machine's."`
	TempLimit              size          `group:"Resources" placeholder:"SIZE" help:"Disk for spills (default: 90% of what is free)."`
	Threads                int           `group:"Resources" placeholder:"N" help:"DuckDB's threads (default: one for each core)."`
	ManifestCacheSize      size          `group:"Resources" default:"${manifests}" help:"Memory for decoded manifests; 0 keeps none."`
	ManifestCacheEntrySize size          `group:"Resources" default:"${manifest_entry}" help:"Largest decoded manifest to keep."`
	ManifestCacheExpiry    time.Duration `group:"Resources" default:"${manifest_idle}" help:"Drop a manifest unused for this long."`

	LogLevel        slog.Level        `group:"Debugging" default:"info" help:"debug, info, warn or error. Debug shows generated SQL."`
	LogFormat       string            `group:"Debugging" default:"text" enum:"text,json" help:"text or json."`
	DebugUploadPath string            `group:"Debugging" placeholder:"DIR" help:"Keep each write's source and change set here."`
	DebugUploadTags map[string]string `group:"Debugging" placeholder:"KEY=VALUE" help:"Record this with what is kept. Repeatable."`
}

func (s engineSettings) config(logs io.Writer) engine.Config {
	options := &slog.HandlerOptions{Level: s.LogLevel}
	var handler slog.Handler = slog.NewTextHandler(logs, options)
	if s.LogFormat == "json" {
		handler = slog.NewJSONHandler(logs, options)
	}
	return engine.Config{
		Warehouse: s.Place.Warehouse, Catalog: s.Place.Catalog, DataDir: s.DataDir, AllowPaths: s.AllowPath, ExportPaths: s.ExportPath,
		UpkeepInterval: s.UpkeepInterval, MemoryLimit: int64(s.MemoryLimit), TempLimit: int64(s.TempLimit), Threads: s.Threads,
		ManifestCache: &cache.Limits{
			MaxBytes: int64(s.ManifestCacheSize), MaxEntryBytes: int64(s.ManifestCacheEntrySize), MaxIdle: s.ManifestCacheExpiry,
		},
		Logger: slog.New(handler), DebugUploadPath: s.DebugUploadPath, DebugUploadTags: s.DebugUploadTags,
	}
}

// login is the one user's name and password.
type login struct {
	User     string `group:"Access" default:"admin" help:"Name of the user."`
	Password string `group:"Access" help:"The user's password. Other users of the machine can see a flag, so prefer the variable."`
}

// size is a number of bytes, written like 512MiB or 2GB.
type size int64

func (s *size) UnmarshalText(text []byte) error {
	bytes, err := humanize.ParseBytes(string(text))
	if err != nil || bytes > math.MaxInt64 {
		return fmt.Errorf("%q is not a size, such as 512MiB or 2GB", text)
	}
	*s = size(bytes)
	return nil
}

// memory is a size, or a percentage of the machine's memory.
type memory size

// minMemory is what DuckDB needs to write a file of a few columns. Less is surely a missing unit.
const minMemory = 32 << 20

func (m *memory) UnmarshalText(text []byte) error {
	if digits, relative := strings.CutSuffix(string(text), "%"); relative {
		percent, err := strconv.ParseFloat(digits, 64)
		if err != nil || !(0 < percent && percent <= 100) {
			return fmt.Errorf("%q is not a percentage above 0 and up to 100", text)
		}
		*m = memory(float64(sysmem.Total()) * percent / 100)
	} else if err := (*size)(m).UnmarshalText(text); err != nil {
		return err
	}
	if *m < minMemory {
		return fmt.Errorf("%q is less than the minimum of %s", text, humanize.IBytes(minMemory))
	}
	return nil
}
