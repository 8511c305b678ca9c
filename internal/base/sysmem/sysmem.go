// Package sysmem tells how much memory the process may use.
package sysmem

import (
	"math"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// fallback stands in where the system does not say.
const fallback = 4 << 30

// Total returns the machine's memory, or its container's limit if that is lower.
func Total() int64 {
	total := uint64(math.MaxInt64)
	for _, provider := range []memlimit.Provider{memlimit.FromSystem, memlimit.FromCgroup} {
		if limit, err := provider(); err == nil {
			total = min(total, limit)
		}
	}
	if total == math.MaxInt64 {
		return fallback
	}
	return int64(total)
}
