package warehouse

import (
	"errors"
	"os"
	"sync"
	"syscall"

	"github.com/flightlake/flightlake/internal/storage"
	"github.com/flightlake/flightlake/internal/storage/localio"
)

// LockDir returns the directory to give Protect and IsProtected. An object store has no locks, so for a
// warehouse in one it lies beside the catalog's file, which all of the warehouse's servers share.
func LockDir(warehouse, catalogPath string) string {
	if storage.IsRemote(warehouse) && catalogPath != "" {
		return catalogPath + "-lock"
	}
	return warehouse
}

// Protect tells the servers of a warehouse, in any process, to put off deleting files. On a
// file system without locks it does nothing.
func Protect(dir string) (release func()) {
	_ = os.Mkdir(dir, 0o777) // It may be there already. If it cannot be made, the lock fails.
	lock, err := localio.Lock(dir, syscall.LOCK_SH)
	if err != nil {
		return func() {}
	}
	return func() { _ = lock.Close() }
}

// asking serializes IsProtected, so that one caller's test lock is not mistaken for a backup's.
var asking sync.Mutex

// IsProtected reports whether someone has called Protect, and not yet released it.
func IsProtected(dir string) bool {
	asking.Lock()
	defer asking.Unlock()
	lock, err := localio.Lock(dir, syscall.LOCK_EX|syscall.LOCK_NB)
	if err == nil {
		_ = lock.Close()
	}
	return errors.Is(err, syscall.EWOULDBLOCK)
}
