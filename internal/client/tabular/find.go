package tabular

import (
	"archive/zip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/parallel"
	"github.com/flightlake/flightlake/internal/storage"
)

func (f *Files) find(ctx context.Context, patterns []string, stdin io.Reader) error {
	if len(patterns) == 0 {
		patterns = []string{"-"}
	}
	seen := map[string]bool{} // Globs can overlap.
	for _, pattern := range patterns {
		if f.options.Sandbox != nil {
			if err := f.addFromSandbox(ctx, pattern); err != nil {
				return err
			}
			continue
		}
		if storage.IsRemote(pattern) {
			if err := f.addObjects(ctx, pattern, seen); err != nil {
				return err
			}
			continue
		}
		paths, err := expand(pattern)
		for _, path := range paths {
			if absolute, _ := filepath.Abs(path); err == nil && !seen[absolute] {
				seen[absolute], err = true, f.add(ctx, path, stdin)
			}
		}
		if err != nil {
			return err
		}
	}
	if f.inputs == nil && f.empty != nil {
		return fault.Invalid.Errorf("%s is empty", f.empty[0])
	} else if f.inputs == nil {
		return fault.Invalid.Errorf("%s holds no files", patterns[0])
	}
	return nil
}

// expand takes a name for itself if there is such a file, whatever its characters.
func expand(pattern string) (paths []string, err error) {
	info, err := os.Stat(pattern)
	switch {
	case pattern == "-", err == nil && !info.IsDir():
		return []string{pattern}, nil
	case err == nil:
		paths, err = doublestar.Glob(os.DirFS(pattern), "**", doublestar.WithFilesOnly(), doublestar.WithFailOnIOErrors())
		paths = slices.DeleteFunc(paths, isHidden)
		for i, path := range paths {
			paths[i] = filepath.Join(pattern, path)
		}
	case errors.Is(err, fs.ErrNotExist):
		paths, err = doublestar.FilepathGlob(pattern, doublestar.WithFilesOnly(), doublestar.WithFailOnIOErrors())
		paths = slices.DeleteFunc(paths, func(path string) bool { return isHiddenMatch(pattern, path) })
	}
	if len(paths) == 0 && (err == nil || errors.Is(err, doublestar.ErrBadPattern)) {
		return nil, fault.NotFound.Errorf("no file matches %s", pattern)
	}
	slices.Sort(paths)
	return paths, err
}

// isHiddenMatch is true of a glob's match that is a dot file or a lock, or lies in a hidden directory that the glob does not name.
func isHiddenMatch(pattern, path string) bool {
	base, wild := doublestar.SplitPattern(filepath.Clean(pattern))
	below, _ := filepath.Rel(base, filepath.Dir(path)) // Each match is within the base.
	return filepath.Base(path)[0] == '.' || isOfficeLock(path) || below != "." && isHidden(below) && !isHidden(wild)
}

// isHidden is true of such as .DS_Store, __MACOSX and Spark's _SUCCESS.
func isHidden(path string) bool {
	return slices.ContainsFunc(strings.Split(path, "/"), func(part string) bool {
		return strings.IndexAny(part, "._") == 0 && !strings.Contains(part, "=") || isOfficeLock(part)
	})
}

func (f *Files) add(ctx context.Context, path string, stdin io.Reader) (err error) {
	in := &input{name: path, path: path}
	if path == "-" {
		in.name = "stdin"
		in.path, err = f.copy(ctx, in.name, func() (io.ReadCloser, error) { return io.NopCloser(stdin), nil })
	} else if info, statErr := os.Stat(path); statErr == nil && !info.Mode().IsRegular() {
		in.path, err = f.copy(ctx, path, func() (io.ReadCloser, error) { return os.Open(path) })
	}
	if err != nil {
		return err
	}
	return f.addFile(ctx, in)
}

// addFile adds a regular file or, if it is a ZIP archive, its members.
func (f *Files) addFile(ctx context.Context, in *input) (err error) {
	archive, notZip := zip.OpenReader(in.path)
	if notZip != nil {
		return f.identify(ctx, in)
	}
	defer archive.Close()
	if isOfficeFile(&archive.Reader) {
		return f.addWorkbook(ctx, in)
	}
	for _, member := range archive.File {
		if err == nil && !member.Mode().IsDir() && !isHidden(member.Name) {
			inside := &input{name: in.name + "/" + member.Name}
			if inside.path, err = f.copy(ctx, inside.name, member.Open); err == nil {
				err = f.identify(ctx, inside)
			}
		}
	}
	return err
}

func (f *Files) makeSpool() (err error) {
	if f.spool == "" {
		f.spool, err = os.MkdirTemp(f.options.Sandbox.tempDir(), "flightlake-load-")
	}
	return err
}

// copy keeps a stream in a file, which can be read again and in any order.
func (f *Files) copy(ctx context.Context, name string, open func() (io.ReadCloser, error)) (path string, err error) {
	file, err := f.newSpoolFile()
	if err != nil {
		return "", err
	}
	f.meter.start("receiving "+name, 0)
	_, err = parallel.UnlessCancelled(ctx, func() (int64, error) { // A pipe may stay silent.
		from, err := open()
		if err != nil {
			return 0, err
		}
		defer from.Close()
		return io.Copy(f.reserving(file), from)
	})
	if err = errors.Join(err, file.Close()); err != nil {
		return "", fmt.Errorf("copy %s to a temporary file (TMPDIR says where): %w", name, err)
	}
	return file.Name(), nil
}

func (f *Files) newSpoolFile() (*os.File, error) {
	if err := f.makeSpool(); err != nil {
		return nil, err
	}
	return os.CreateTemp(f.spool, "")
}
