package duckdb

import (
	"context"
	"strconv"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/quote"
)

// Extensions are loaded while the database opens. No SQL can load one later.
type Extensions struct {
	// Load has names, or paths of extension files.
	Load []string
	// Directory is where named ones are installed. By default it is DuckDB's own, in the home directory.
	Directory string
	// AllowUnsigned and AllowCommunity accept those that DuckDB's makers have not signed as their own.
	AllowUnsigned, AllowCommunity bool
	// AutoInstall downloads a named one that is not installed.
	AutoInstall bool
}

func (e Extensions) configure(settings map[string]string) {
	settings["allow_unsigned_extensions"] = strconv.FormatBool(e.AllowUnsigned)
	settings["allow_community_extensions"] = strconv.FormatBool(e.AllowCommunity)
	if e.Directory != "" {
		settings["extension_directories"] = "[" + quote.Text(e.Directory) + "]"
	}
}

func (e Extensions) load(ctx context.Context, conn *Conn) error {
	for _, name := range e.Load {
		_, err := conn.Exec(ctx, "LOAD "+quote.Text(name), nil)
		if err != nil && e.AutoInstall {
			if _, err = conn.Exec(ctx, "INSTALL "+quote.Text(name), nil); err == nil {
				_, err = conn.Exec(ctx, "LOAD "+quote.Text(name), nil)
			}
		}
		if err != nil {
			return fault.Invalid.Errorf("extension %s: %w", name, err)
		}
	}
	return nil
}
