package gate

import (
	"os"
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/auth"
	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/storage"
)

// DeltaScan is the table function that reads a Delta table.
const DeltaScan = "delta_scan"

// CheckDeltaFile refuses to read a file of a Delta table, unless it is under an allowed or an export path.
func (g *Gate) CheckDeltaFile(location string) error {
	if climbs(location) || !under(location, slices.Concat(g.AllowPaths, g.ExportPaths)) {
		return fault.Denied.Errorf("cannot read %s: it is not under a directory that the server was given with --allow-path or --export-path", location)
	}
	return nil
}

// CheckDeltaRead returns the location of a Delta table that a user may read.
func (g *Gate) CheckDeltaRead(user auth.User, path string) (string, error) {
	if err := user.Require(auth.Writer, "read files"); err != nil {
		return "", err
	}
	if err := g.CheckDeltaFile(trimSlash(path)); err != nil {
		return "", err
	}
	return deltaLocation(path)
}

// CheckDeltaWrite returns the location of a Delta table that a user may write.
func (g *Gate) CheckDeltaWrite(user auth.User, path string) (string, error) {
	if err := user.Require(auth.Writer, "write files"); err != nil {
		return "", err
	}
	if path == "" || climbs(path) || !under(trimSlash(path), g.ExportPaths) {
		return "", notExported(path)
	}
	location, err := deltaLocation(path)
	if log := location + "/_delta_log"; err == nil && !under(log, g.ExportPaths) { // It may be a link.
		return "", notExported(log)
	}
	return location, err
}

func deltaLocation(path string) (string, error) {
	location, err := storage.Resolve(path)
	if info, statErr := os.Stat(location); !storage.IsRemote(location) && statErr == nil && !info.IsDir() {
		return "", fault.Invalid.Errorf("%s is a file; a Delta table is a directory, with _delta_log in it", path)
	}
	return location, err
}

// climbs is true of a path that means one file when cleaned, and another when its links are followed.
func climbs(path string) bool { return slices.Contains(strings.Split(path, "/"), "..") }

func trimSlash(path string) string { return strings.TrimSuffix(path, "/") }
