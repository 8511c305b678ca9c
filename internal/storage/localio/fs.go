// Package localio stores Iceberg's files on a local disk, durably and under literal paths.
//
// iceberg-go's own local IO never syncs, and percent-decodes paths that other engines take as
// they stand.
package localio

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	iceio "github.com/apache/iceberg-go/io"
	"golang.org/x/sync/errgroup"

	"github.com/flightlake/flightlake/internal/base/fault"
)

// parallelSyncs lets the file system join the journal writes of many files.
const parallelSyncs = 16

// FS is the local disk. Whatever a call has stored is on stable storage when it returns.
type FS struct {
	// Volatile skips syncing, for files that end with the process anyway.
	Volatile bool
}

// Location returns the name by which Iceberg's metadata refers to an absolute path.
func Location(path string) string {
	if strings.ContainsAny(path, "%#?") {
		// Engines disagree about these characters in a URI, but not in a bare path.
		return path
	}
	if !filepath.IsAbs(path) {
		return path
	}
	return "file://" + path
}

// Path returns the path that a location names.
func Path(location string) (string, error) {
	if rest, ok := strings.CutPrefix(location, "file:"); ok {
		return filepath.Clean(strings.TrimPrefix(rest, "//")), nil
	}
	if scheme, _, ok := strings.Cut(location, "://"); ok && !strings.Contains(scheme, "/") {
		return "", fault.Unsupported.Errorf("%s: only local files are supported, not %s", location, scheme)
	}
	return filepath.Clean(location), nil
}

// Resolve makes a path absolute, and follows the symbolic links in as much of it as exists.
func Resolve(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	resolved, err := filepath.EvalSymlinks(path)
	if errors.Is(err, fs.ErrNotExist) {
		resolved, err = Resolve(filepath.Dir(path))
		resolved = filepath.Join(resolved, filepath.Base(path))
	}
	return resolved, err
}

// Within reports whether path is dir or lies under it. Both must be clean.
func Within(path, dir string) bool {
	rest, ok := strings.CutPrefix(path, strings.TrimSuffix(dir, "/"))
	return ok && (rest == "" || rest[0] == '/')
}

// LocalPath is Path, made absolute.
func (FS) LocalPath(location string) (string, error) {
	path, err := Path(location)
	if err != nil {
		return "", err
	}
	return filepath.Abs(path)
}

// Identify returns a location's path without links, and whether something is there.
func (FS) Identify(location string) (name string, exists bool, err error) {
	path, err := Path(location)
	if err == nil && (!filepath.IsAbs(path) || slices.Contains(strings.Split(location, "/"), "..")) {
		err = fault.Invalid.Errorf("%s is a relative path, or has a host or .. in it", location)
	}
	if err != nil {
		return "", false, err
	}
	if name, err = Resolve(path); err == nil {
		_, err = os.Lstat(name)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return name, false, nil
	}
	return name, err == nil, err
}

// Walk visits the regular files under a directory, which need not exist.
func (FS) Walk(dirLocation string, visit func(location string, info fs.FileInfo)) error {
	dir, err := Path(dirLocation)
	if err != nil {
		return err
	}
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			var info fs.FileInfo
			if info, err = entry.Info(); err == nil {
				visit(Location(path), info)
			}
		}
		if errors.Is(err, fs.ErrNotExist) { // A writer may just have removed it.
			return nil
		}
		return err
	})
}

// Open opens a file for reading.
func (FS) Open(location string) (iceio.File, error) {
	path, err := Path(location)
	if err != nil {
		return nil, err
	}
	return os.Open(path)
}

// Remove deletes a file, or an empty directory.
func (FS) Remove(location string) error {
	path, err := Path(location)
	if err != nil {
		return err
	}
	return os.Remove(path)
}

// WriteFile stores a new file. It never replaces one.
func (f FS) WriteFile(location string, data []byte) error {
	return f.Copy(location, bytes.NewReader(data))
}

// Publish stores a file under another name, and then gives it its own by os.Link or os.Rename.
func (f FS) Publish(location string, data []byte, name func(from, to string) error) error {
	path, err := Path(location)
	if err != nil {
		return err
	}
	hidden := filepath.Join(filepath.Dir(path), "."+rand.Text())
	if err := f.WriteFile(hidden, data); err != nil {
		return err
	}
	defer os.Remove(hidden)
	if err := name(hidden, path); err != nil {
		return err
	}
	return f.sync(filepath.Dir(path))
}

// Copy is WriteFile for content that comes from a reader.
func (f FS) Copy(location string, content io.Reader) error {
	return f.CopyAll(map[string]io.Reader{location: content})
}

// CopyAll stores new files, by location, and syncs them together. After an error some of them may be there.
func (f FS) CopyAll(contents map[string]io.Reader) error {
	var paths []string
	for location, content := range contents {
		path, err := Path(location)
		if err != nil {
			return err
		}
		if err := f.MakeDir(filepath.Dir(path)); err != nil {
			return err
		}
		if err := create(path, content); err != nil {
			return err
		}
		paths = append(paths, path)
	}
	err := f.Sync(paths...)
	if err != nil {
		for _, path := range paths {
			err = errors.Join(err, os.Remove(path))
		}
	}
	return err
}

// Import moves finished local files into the directory at a location, keeping their names.
// After an error some of them may be there.
func (f FS) Import(files []string, dirLocation string) error {
	dir, err := Path(dirLocation)
	if err != nil {
		return err
	}
	if err := f.MakeDir(dir); err != nil {
		return err
	}
	paths := make([]string, len(files))
	for i, file := range files {
		paths[i] = filepath.Join(dir, filepath.Base(file))
		if err := move(file, paths[i]); err != nil {
			return err
		}
	}
	return f.Sync(paths...)
}

// Move renames a finished file, durably.
func (f FS) Move(from, to string) error {
	if err := move(from, to); err != nil {
		return err
	}
	return f.Sync(to)
}

func move(from, to string) error {
	err := os.Rename(from, to)
	if !errors.Is(err, syscall.EXDEV) {
		return err
	}
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	return errors.Join(create(to, source), source.Close(), os.Remove(from))
}

func create(path string, content io.Reader) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	if err = errors.Join(err, file.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}

// Sync puts files, and their names, on stable storage. No sync depends on another, so they all wait for the disk at once.
func (f FS) Sync(paths ...string) error {
	if f.Volatile {
		return nil
	}
	var dirs []string
	for _, path := range paths {
		dirs = append(dirs, filepath.Dir(path))
	}
	slices.Sort(dirs)
	var group errgroup.Group
	group.SetLimit(parallelSyncs)
	for _, path := range slices.Concat(paths, slices.Compact(dirs)) {
		group.Go(func() error { return f.sync(path) })
	}
	return group.Wait()
}

func (f FS) sync(path string) error {
	if f.Volatile {
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	if err := errors.Join(file.Sync(), file.Close()); err != nil {
		return fmt.Errorf("make %s durable: %w", path, err)
	}
	return nil
}
