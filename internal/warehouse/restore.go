package warehouse

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/fault"
	"github.com/flightlake/flightlake/internal/localio"
	"github.com/flightlake/flightlake/internal/parallel"
)

// Restore makes the warehouse from a backup.
func (p Place) Restore(ctx context.Context, backup string) (int, error) {
	source := filepath.Join(backup, catalogFile)
	if _, err := os.Stat(source); err != nil {
		return 0, fault.NotFound.Errorf("%s has no %s, so it is no backup, or one that did not finish", backup, catalogFile)
	}
	if _, err := os.Stat(p.Catalog); err == nil {
		return 0, fault.AlreadyExists.Errorf("there is already a catalog at %s; restore into a new directory", p.Catalog)
	}
	if err := checkEmpty(p.Dir, backup); err != nil {
		return 0, err
	}
	// Under another name until its paths are ours, so that no server can start on half a warehouse.
	partial := Place{p.Dir, p.Catalog + ".partial"}
	if err := copyFile(source, partial.Catalog); err != nil {
		return 0, err
	}
	defer os.Remove(partial.Catalog)
	// A backup has the version of its catalog. The copy is asked, since opening a catalog may write to it.
	if _, _, err := catalog.Contents(ctx, partial.Catalog); err != nil {
		return 0, fmt.Errorf("the backup %s: %w", backup, err)
	}
	if err := copyFiles(ctx, backup, p.Dir); err != nil {
		return 0, err
	}
	tables, err := partial.adopt(ctx)
	if err != nil {
		return 0, err
	}
	return tables, disk.Move(partial.Catalog, p.Catalog)
}

// copyFiles copies all of a backup but its catalog.
func copyFiles(ctx context.Context, backup, dir string) error {
	var paths []string
	if err := disk.Walk(backup, func(location string, _ fs.FileInfo) {
		if path, _ := localio.Path(location); path != filepath.Join(backup, catalogFile) {
			paths = append(paths, path)
		}
	}); err != nil {
		return err
	}
	return parallel.Each(ctx, paths, func(_ int, path string) error {
		return copyFile(path, filepath.Join(dir, strings.TrimPrefix(path, backup)))
	})
}
