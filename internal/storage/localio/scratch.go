package localio

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

const scratchPrefix = "flightlake-run-"

// Scratch is a directory for one process's spills, unfinished files and temporary tables.
// The process holds a lock on it, so that a later one can tell that it was abandoned.
type Scratch struct {
	Dir  string
	lock *os.File
}

// NewScratch makes a scratch directory under parent, and deletes those of dead processes.
func NewScratch(parent string) (*Scratch, error) {
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return nil, err
	}
	// Held so that nobody takes our directory for abandoned before we have locked it.
	parentLock, err := Lock(parent, syscall.LOCK_EX)
	if err != nil {
		return nil, err
	}
	defer parentLock.Close()
	if err := reclaim(parent); err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(parent, scratchPrefix)
	if err != nil {
		return nil, err
	}
	held, err := Lock(dir, syscall.LOCK_EX)
	if err != nil {
		return nil, errors.Join(err, os.Remove(dir))
	}
	return &Scratch{Dir: dir, lock: held}, nil
}

// Close deletes the directory and all in it.
func (s *Scratch) Close() error { return errors.Join(os.RemoveAll(s.Dir), s.lock.Close()) }

func reclaim(parent string) error {
	entries, err := os.ReadDir(parent)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if !entry.IsDir() || !strings.HasPrefix(entry.Name(), scratchPrefix) {
			continue
		}
		dir := filepath.Join(parent, entry.Name())
		held, err := Lock(dir, syscall.LOCK_EX|syscall.LOCK_NB)
		if err != nil {
			continue // Its process is alive.
		}
		if err := (&Scratch{dir, held}).Close(); err != nil {
			return err
		}
	}
	return nil
}

// Lock takes a directory's flock, which lasts until the file is closed.
func Lock(dir string, how int) (*os.File, error) {
	file, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), how); err != nil {
		return nil, errors.Join(&os.PathError{Op: "lock", Path: dir, Err: err}, file.Close())
	}
	return file, nil
}
