package localio

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sys/unix"
)

// stableDirs are those whose names, and all above them, this process knows to be on stable storage.
var stableDirs, _ = lru.New[string, struct{}](1 << 15) // The only error is for a size below one.

// MakeDir makes a directory and its missing parents. It also syncs the name of one that is there
// already, the first time, since its maker may have failed, been killed or not yet come to that.
func (f FS) MakeDir(dir string) error {
	if f.Volatile {
		return os.MkdirAll(dir, 0o777)
	}
	info, err := os.Stat(dir)
	missing := errors.Is(err, fs.ErrNotExist)
	if err != nil && !missing {
		return err
	}
	if !missing {
		if _, stable := stableDirs.Get(dir); stable || !couldHaveMade(dir, info) {
			return nil
		}
	}
	parent := filepath.Dir(dir)
	if err := f.MakeDir(parent); err != nil {
		return err
	}
	if missing {
		stableDirs.Remove(dir)
		if err := os.Mkdir(dir, 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	if err := f.sync(parent); err != nil {
		return err
	}
	stableDirs.Add(dir, struct{}{})
	return nil
}

// couldHaveMade is false for a mount point, and within a directory that is not ours to change or sync.
func couldHaveMade(dir string, info fs.FileInfo) bool {
	parent := filepath.Dir(dir)
	above, err := os.Stat(parent)
	return err == nil && parent != dir && above.Sys().(*syscall.Stat_t).Dev == info.Sys().(*syscall.Stat_t).Dev &&
		unix.Access(parent, unix.R_OK|unix.W_OK) == nil
}
