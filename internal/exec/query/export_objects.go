package query

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/parallel"
	"github.com/flightlake/flightlake/internal/plan"
	"github.com/flightlake/flightlake/internal/sql/syntax"
	"github.com/flightlake/flightlake/internal/storage"
)

// exportObjects has DuckDB write in the scratch directory, and uploads the files once all are whole.
func exportObjects(ctx context.Context, planner *plan.Planner, export *syntax.Export, location string) (int64, error) {
	_, key, _ := strings.Cut(location, "://")
	isDirectory := isSet(export, "partition_by", "per_thread_output", "file_size_bytes")
	if !isDirectory && (strings.HasSuffix(export.Path, "/") || !strings.Contains(key, "/")) {
		return 0, fault.Invalid.Errorf("%s is a directory; name a file in it", export.Path)
	}
	existing := map[string]bool{}
	if isDirectory && !isSet(export, "append") { // With APPEND, every file has a new name.
		if err := planner.Store.Until(ctx).Walk(location, func(file storage.File) { existing[file.Location] = true }); err != nil {
			return 0, err
		}
		if len(existing) > 0 && !isSet(export, "overwrite_or_ignore") {
			return 0, fault.Invalid.Errorf("%s is not empty; add APPEND, or OVERWRITE_OR_IGNORE to replace the files that have the same names", location)
		}
	}
	dir, err := os.MkdirTemp(planner.Scratch, "export")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(dir)
	staged := filepath.Join(dir, filepath.Base(location)) // The name tells DuckDB the format and the compression.
	rows, err := exportTo(ctx, planner, export, staged)
	if err != nil {
		return 0, err
	}
	var paths, added []string
	err = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			paths = append(paths, path)
			if target := location + path[len(staged):]; isDirectory && !existing[target] {
				added = append(added, target)
			}
		}
		return err
	})
	if err != nil {
		return 0, err
	}
	if err := parallel.Within(ctx, parallel.Requests, paths, func(ctx context.Context, _ int, path string) error {
		return planner.Store.Move(ctx, path, location+path[len(staged):])
	}); err != nil {
		return 0, errors.Join(err, planner.Store.RemoveAll(added)) // Some of the files would pass for all.
	}
	return rows, nil
}

// isSet reports whether a COPY has one of some options, and does not turn it off.
func isSet(export *syntax.Export, names ...string) bool {
	return slices.ContainsFunc(export.Options, func(option syntax.Option) bool {
		isOff := slices.Contains([]string{"false", "f", "0", "no", "n"}, strings.ToLower(strings.Trim(option.Value, `'"() `)))
		return slices.Contains(names, option.Name) && (!isOff || option.Name == "partition_by")
	})
}
