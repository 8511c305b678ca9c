package tabular

import (
	"context"
	"io"
	"slices"

	"github.com/flightlake/flightlake/internal/base/fault"
)

// sandboxMemory bounds the DuckDB that reads a sandbox's Parquet.
const sandboxMemory = 1 << 30

// Sandbox has the only files that may be read, for a server that reads on a user's behalf. A path is then just a
// label: it is never opened, and is no glob, no address and no name for stdin.
type Sandbox struct {
	// Files says where the bytes of each label are. Each file is alone in its directory.
	Files map[string]string
	// Globs has, for a path that stands for several files, their labels.
	Globs map[string][]string
	// TempDir takes the copies of what is unpacked.
	TempDir string
	// Reserve is asked before a copy grows, and is given the bytes back as a negative number.
	Reserve func(bytes int64) error
}

func (f *Files) addFromSandbox(ctx context.Context, path string) error {
	labels := f.options.Sandbox.Globs[path]
	if len(labels) == 0 {
		labels = []string{path}
	}
	for _, label := range slices.Compact(slices.Sorted(slices.Values(labels))) {
		if err := f.addLabelled(ctx, label); err != nil {
			return err
		}
	}
	return nil
}

func (f *Files) addLabelled(ctx context.Context, label string) error {
	path, ok := f.options.Sandbox.Files[label]
	if !ok {
		return fault.NotFound.Errorf("no file was uploaded for %s", label)
	}
	return f.addFile(ctx, &input{name: label, path: path})
}

// tempDir is where copies go, or "" for the system's directory.
func (s *Sandbox) tempDir() string {
	if s == nil {
		return ""
	}
	return s.TempDir
}

// reserving returns a writer of a copy that stays within the sandbox's room, if there is a sandbox.
func (f *Files) reserving(file io.Writer) io.Writer {
	if f.options.Sandbox == nil {
		return file
	}
	return reservingWriter{file, f}
}

type reservingWriter struct {
	file  io.Writer
	files *Files
}

func (w reservingWriter) Write(data []byte) (int, error) {
	w.files.reserved.Lock()
	defer w.files.reserved.Unlock()
	if w.files.reserved.closed { // A cancelled copy may outlive its caller.
		return 0, io.ErrClosedPipe
	}
	if err := w.files.options.Sandbox.Reserve(int64(len(data))); err != nil {
		return 0, err
	}
	w.files.reserved.bytes += int64(len(data))
	return w.file.Write(data)
}

func (f *Files) releaseRoom() {
	f.reserved.Lock()
	defer f.reserved.Unlock()
	if f.reserved.bytes > 0 {
		_ = f.options.Sandbox.Reserve(-f.reserved.bytes) // Giving back cannot fail.
	}
	f.reserved.bytes, f.reserved.closed = 0, true
}
