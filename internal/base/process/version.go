package process

import (
	"cmp"
	"runtime/debug"
)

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
