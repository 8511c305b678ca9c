package tests

import "flag"

var (
	full = flag.Bool("full", false, "run the checks of docs/reliability.md at full size")
	seed = flag.Uint64("seed", 1, "the seed of their random choices")
)

// sized chooses between a check's size in CI and with -full.
func sized[T any](short, long T) T {
	if *full {
		return long
	}
	return short
}
