package maintain

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/parquet/footer"
	"github.com/flightlake/flightlake/internal/sql/gate"
	"github.com/flightlake/flightlake/internal/storage"
	"github.com/flightlake/flightlake/internal/storage/localio"
)

// external is a Parquet file that is to be adopted.
type external struct {
	path string
	size int64 // Of an object.
	// keys and values come from the directories named key=value on its path.
	keys, values []string
	footer       *footer.Footer
	layout       *footer.Layout
}

// listExternal finds the files under a directory, or those that a pattern matches.
func (r *Runner) listExternal(ctx context.Context, given string) (files []*external, err error) {
	if storage.IsRemote(given) {
		files, err = r.listObjects(given)
	} else {
		files, err = r.listLocal(ctx, given)
	}
	if err == nil && len(files) == 0 {
		err = fault.NotFound.Errorf("there is no file at %s", given)
	}
	return files, err
}

// listLocal follows links, and has DuckDB match a pattern.
func (r *Runner) listLocal(ctx context.Context, given string) (files []*external, err error) {
	pattern, err := localio.FS{}.LocalPath(given)
	if err != nil {
		return nil, err
	}
	root, roots := pattern, []string{pattern}
	_, statErr := os.Stat(pattern)
	wild := strings.IndexAny(pattern, "*?[")
	if statErr != nil && wild >= 0 {
		root, roots = filepath.Dir(pattern[:wild]+"x"), nil
	}
	if !r.Gate.Allows(root) {
		return nil, gate.NotAllowed(given)
	}
	if roots == nil {
		matches, err := r.Conn.Strings(ctx, "FROM glob("+quote.Text(pattern)+")", nil)
		if err != nil {
			return nil, err
		}
		for _, match := range matches {
			roots = append(roots, match[0].String)
		}
	}
	if info, err := os.Stat(root); err == nil && !info.IsDir() {
		root = filepath.Dir(root)
	}
	for strings.Contains(filepath.Base(root), "=") {
		root = filepath.Dir(root)
	}
	for _, start := range roots {
		if files, err = r.walk(root, start, files); err != nil {
			return nil, err
		}
	}
	return files, refuseTableFiles(files)
}

// walk adds the files at or under start. It leaves out only what Hive and Spark hide, such as _SUCCESS.
func (r *Runner) walk(root, start string, files []*external) ([]*external, error) {
	resolved, err := localio.Resolve(start)
	if err != nil || !r.Gate.Allows(resolved) {
		return nil, gate.NotAllowed(start)
	}
	err = filepath.WalkDir(resolved, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return fault.NotFound.Errorf("%w", err)
		}
		spelled := start + strings.TrimPrefix(path, resolved)
		below := strings.Split(strings.TrimPrefix(spelled, root), "/")[1:]
		switch {
		case entry.IsDir() || slices.ContainsFunc(below, isHidden):
		case entry.Type()&fs.ModeSymlink != 0:
			if target, err := localio.Resolve(path); err == nil && (localio.Within(path, target) || strings.Count(spelled, "/") > 100) {
				return fault.Invalid.Errorf("%s is a link in a loop", spelled)
			}
			files, err = r.walk(root, spelled, files)
		default:
			files = append(files, newExternal(path, below[:max(len(below)-1, 0)]))
		}
		return err
	})
	return files, err
}

func isHidden(name string) bool {
	return strings.HasPrefix(name, ".") || strings.HasPrefix(name, "_") && !strings.Contains(name, "=")
}

func inTable(path string) error {
	return fault.Invalid.Errorf("%s belongs to a Delta, Hudi or Iceberg table, whose directory also holds deleted rows; for Iceberg, use register_table", path)
}

// refuseTableFiles refuses files under the directory of a table, some of whose rows may be deleted.
func refuseTableFiles(files []*external) error {
	seen := map[string]bool{}
	for _, file := range files {
		for dir := filepath.Dir(file.path); !seen[dir]; dir = filepath.Dir(dir) {
			seen[dir] = true
			for _, mark := range []string{"metadata/*.metadata.json", "_delta_log", ".hoodie"} {
				if found, _ := fs.Glob(os.DirFS(dir), mark); found != nil { // The only error is for a bad pattern.
					return inTable(file.path)
				}
			}
		}
	}
	return nil
}
