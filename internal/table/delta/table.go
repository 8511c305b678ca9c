// Package delta is the format of Delta Lake tables: their log, checkpoints, schemas, statistics and commits.
// It reads and writes no rows.
//
// A schema is also given in Iceberg's types, with ids made up here, and files as scanplan's, so
// that what reads and prunes the lake's tables does the same for these.
package delta

import (
	"context"
	"io"
	"net/url"
	"strings"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/storage"
)

// Table is a directory that has, or is to have, a Delta table.
type Table struct {
	// Location is as storage.Resolve spells it.
	Location string
	Store    storage.Store
	// Permit is asked about each file before it is read or planned, since a log can name any, and any can be a link.
	Permit func(location string) error
	// Cache may be nil.
	Cache *Cache
}

func (t Table) logDir() string { return t.Location + "/_delta_log" }

func (t Table) inLog(name string) string { return t.logDir() + "/" + name }

func (t Table) read(ctx context.Context, location string) ([]byte, error) {
	if err := t.Permit(location); err != nil {
		return nil, err
	}
	file, err := t.Store.Until(ctx).Open(location)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(file)
}

// locate returns the location of a file that the log names by a URI, which may be relative to a directory.
func locate(dir, uri string) (string, error) {
	path, err := url.PathUnescape(uri)
	switch {
	case err != nil:
		return "", fault.Invalid.Errorf("the log has the path %q, which is no URI", uri)
	case strings.HasPrefix(path, "file:/"):
		return "/" + strings.TrimLeft(strings.TrimPrefix(path, "file:"), "/"), nil
	case storage.IsRemote(path):
		return storage.Resolve(path)
	case strings.HasPrefix(path, "/"):
		return path, nil
	}
	return dir + "/" + path, nil
}
