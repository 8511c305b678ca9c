package process

import "syscall"

// FreeDisk returns the bytes that the process can still write under a directory, or 0 if that cannot be told.
func FreeDisk(dir string) int64 {
	var disk syscall.Statfs_t
	if syscall.Statfs(dir, &disk) != nil {
		return 0
	}
	return int64(disk.Bavail * uint64(disk.Bsize))
}
