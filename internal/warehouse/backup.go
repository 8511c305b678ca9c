// Package warehouse backs up, restores and relocates a whole warehouse.
//
// A backup is a copy whose metadata still has the original's paths. Restoring copies it again and
// relocates that, so a backup is never written to, and neither is the original.
package warehouse

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/flightlake/flightlake/cache"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/cleanup"
	"github.com/flightlake/flightlake/internal/fault"
	"github.com/flightlake/flightlake/internal/localio"
	"github.com/flightlake/flightlake/internal/parallel"
	"github.com/flightlake/flightlake/internal/storage"
	"github.com/flightlake/flightlake/scanplan"
)

const (
	catalogFile = "catalog.db"
	// outsideDir holds, under their full paths, the files of tables that lie outside the warehouse.
	outsideDir = ".external"
	// maxAttempts bounds the starts of a backup from which others keep taking files.
	maxAttempts = 10
)

// Place is a warehouse's directory and its catalog file, as absolute paths without links.
type Place struct{ Dir, Catalog string }

var (
	disk  localio.FS
	store storage.Store
)

// within returns where, in a copy at dir, belongs a file that the warehouse at home refers to.
func within(dir, home, location string) (path string, outside bool, err error) {
	if path, err = localio.Path(location); localio.Within(path, home) {
		return filepath.Join(dir, strings.TrimPrefix(path, home)), false, err
	}
	return filepath.Join(dir, outsideDir, filepath.Clean("/"+path)), true, err
}

// checkEmpty refuses a directory that is in use, or that overlaps the one to be copied into it.
func checkEmpty(dir, source string) error {
	if localio.Within(dir, source) || localio.Within(source, dir) {
		return fault.Invalid.Errorf("%s and %s overlap; keep the two apart", dir, source)
	}
	if entries, _ := os.ReadDir(dir); len(entries) > 0 {
		return fault.AlreadyExists.Errorf("%s is not empty; give a new directory", dir)
	}
	return disk.MakeDir(dir)
}

// Backup copies one state of the catalog, and every file that it needs. The catalog comes into place
// last, so a backup that has one is whole.
func (p Place) Backup(ctx context.Context, dir string) (tables int, err error) {
	home, _, err := catalog.Contents(ctx, p.Catalog)
	if err == nil && home != p.Dir {
		err = fault.Invalid.Errorf("the warehouse was made at %s and is now at %s; relocate it first", home, p.Dir)
	}
	if err == nil {
		err = checkEmpty(dir, p.Dir)
	}
	if err != nil {
		return 0, err
	}
	defer Protect(p.Dir)()
	partial, copied := filepath.Join(dir, catalogFile+".partial"), map[string]bool{}
	for attempt := 1; ; attempt++ {
		if err := errors.Join(os.RemoveAll(partial), catalog.CopyFile(ctx, p.Catalog, partial)); err != nil {
			return 0, err
		}
		// An erasure or another engine may have deleted a file since. A later state does not need that one.
		if tables, err = p.copyTables(ctx, partial, dir, copied); err == nil {
			return tables, disk.Move(partial, filepath.Join(dir, catalogFile))
		}
		if !errors.Is(err, fs.ErrNotExist) || attempt == maxAttempts {
			return 0, err
		}
	}
}

// copyTables copies the files that a catalog needs and that are not yet there, and removes those that
// only an earlier attempt needed.
func (p Place) copyTables(ctx context.Context, catalogPath, dir string, copied map[string]bool) (int, error) {
	_, entries, err := catalog.Contents(ctx, catalogPath)
	if err != nil {
		return 0, err
	}
	planner, sources := scanplan.NewPlanner(cache.Limits{MaxBytes: 64 << 20}), map[string]string{}
	owners := map[string]catalog.Ident{}
	for _, entry := range entries {
		files, err := filesOf(ctx, planner, entry)
		for location := range files {
			var target string
			if target, _, err = within(dir, p.Dir, location); err != nil {
				break
			}
			sources[target], owners[target] = location, entry.Ident
		}
		if err != nil {
			return 0, fmt.Errorf("table %s: %w", entry.Ident, err)
		}
	}
	var missing []string
	for target := range sources {
		if _, err := os.Stat(target); err != nil {
			missing, copied[target] = append(missing, target), true
		}
	}
	for target := range copied {
		if sources[target] == "" {
			_ = os.Remove(target) // It may never have arrived.
		}
	}
	return len(entries), parallel.Each(ctx, missing, func(_ int, target string) error {
		if err := copyFile(sources[target], target); err != nil {
			return fmt.Errorf("table %s: %w", owners[target], err)
		}
		return nil
	})
}

func filesOf(ctx context.Context, planner *scanplan.Planner, entry *catalog.Table) (cleanup.Files, error) {
	t, err := catalog.Read(ctx, store, entry.Ident, entry.Version)
	if broken, ok := errors.AsType[*catalog.Unreadable](err); ok { // The caller names the table.
		err = fmt.Errorf("read %s: %w", entry.Version, broken.Cause)
	}
	if err != nil {
		return nil, err
	}
	files := cleanup.Files{}
	if t.View == nil {
		if files, err = cleanup.Reach(ctx, planner, t, t.Metadata.Snapshots()); err != nil {
			return nil, err
		}
	}
	files[t.Version] = 0
	return files, nil
}

func copyFile(location, to string) error {
	source, err := disk.Open(location)
	if err != nil {
		return err
	}
	return errors.Join(disk.Copy(to, source), source.Close())
}
