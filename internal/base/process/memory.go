// Package process tells how much memory the process may use, and which modules it was built from.
package process

import (
	"math"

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
