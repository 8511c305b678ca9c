package lease

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/storage/localio"
)

const (
	// placeFile is empty and never written again. A copy of it has another inode and another time of change.
	placeFile = "place"
	// relocatedFile says that the directory came from another warehouse.
	relocatedFile = "relocated"
)

// Place tells the state of sync from a copy of it. It is stored within that state.
type Place struct {
	// Name is the lease store's directory, or its identity in the catalog.
	Name string `json:"name"`
	// Device, Inode and Changed describe the placeFile of a directory.
	Device  uint64 `json:"device,omitempty"`
	Inode   uint64 `json:"inode,omitempty"`
	Changed int64  `json:"changed,omitempty"`
}

// Place returns where the state of sync is kept.
func (t *Term) Place() (Place, error) {
	store, local := t.store.(*lockStore)
	if !local {
		return Place{Name: t.identity}, nil
	}
	path := filepath.Join(store.dir, placeFile)
	var info unix.Stat_t
	err := unix.Stat(path, &info)
	if errors.Is(err, fs.ErrNotExist) {
		if err = touch(path); err == nil {
			err = unix.Stat(path, &info)
		}
	}
	return Place{store.dir, uint64(info.Dev), info.Ino, info.Ctim.Nano()}, err //nolint:unconvert // Dev is narrower on macOS.
}

// Continues reports whether the state that is here is the very one that was stored at an earlier place, and no copy.
// That place is zero in a state from before places were stored.
func (t *Term) Continues(here, earlier Place) bool {
	store, local := t.store.(*lockStore)
	switch {
	case earlier == Place{}:
		return !local || isMissing(filepath.Join(store.dir, relocatedFile))
	case here.Name == earlier.Name:
		// Some file systems number their inodes anew at each mount, and chown changes the time. A copy changes both.
		return here.Inode == earlier.Inode || here.Changed == earlier.Changed
	default: // It may have been renamed. If the old name still exists, this is a copy made of hard links.
		return local && here.Device == earlier.Device && here.Inode == earlier.Inode && isMissing(earlier.Name)
	}
}

// NoteRelocation marks the directory of a lease store that came from another warehouse, if it has a state of sync. One that
// names no place could not otherwise be told from its original.
func NoteRelocation(dir string) error {
	if isMissing((&lockStore{dir: dir}).path(catalog.SyncSlot)) {
		return nil
	}
	return touch(filepath.Join(dir, relocatedFile))
}

func touch(path string) error { return localio.FS{}.Publish(localio.Location(path), nil, os.Rename) }

func isMissing(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist)
}
