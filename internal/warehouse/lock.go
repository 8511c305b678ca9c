package warehouse

import (
	"errors"
	"sync"
	"syscall"

	"github.com/flightlake/flightlake/internal/localio"
)

// Protect tells the servers of the warehouse in a directory, in any process, to put off deleting files. On a
// file system without locks it does nothing.
func Protect(dir string) (release func()) {
	lock, err := localio.Lock(dir, syscall.LOCK_SH)
	if err != nil {
		return func() {}
	}
	return func() { _ = lock.Close() }
}

// asking keeps two askers from taking each other for a backup.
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
