// Package process tells how much memory and disk the process may use, and which modules it was built from.
package process

import (
	"cmp"
	"math"
	"runtime/debug"
	"syscall"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// defaultMemory stands in where the system does not say.
const defaultMemory = 4 << 30

// Memory returns the machine's memory, or its container's limit if that is lower.
func Memory() int64 {
	total := uint64(math.MaxInt64)
	for _, provider := range []memlimit.Provider{memlimit.FromSystem, memlimit.FromCgroup} {
		if limit, err := provider(); err == nil {
			total = min(total, limit)
		}
	}
	if total == math.MaxInt64 {
		return defaultMemory
	}
	return int64(total)
}

// FreeDisk returns the bytes that the process can still write under a directory, or 0 if that cannot be told.
func FreeDisk(dir string) int64 {
	var disk syscall.Statfs_t
	if syscall.Statfs(dir, &disk) != nil {
		return 0
	}
	return int64(disk.Bavail * uint64(disk.Bsize))
}

// Module is the path of flightlake's Go module.
const Module = "github.com/flightlake/flightlake"

// release is set by the linker, for a build that has no git history to tell it.
var release string

// Version returns flightlake's version.
func Version() string { return cmp.Or(release, VersionOf(Module)) }

// VersionOf returns the version of a module in this build, or "(devel)" if the build does not record it.
func VersionOf(module string) string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, m := range append(info.Deps, &info.Main) {
			if m.Path == module && m.Version != "" {
				return m.Version
			}
		}
	}
	return "(devel)"
}
