package commit

import (
	"strconv"
	"strings"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/catalog"
)

// CheckFormat refuses a table, which may be nil, if it has a property in a later format than those whose names start
// with a prefix. That ends in the format's version, as flightlake.sync.v1. does.
func CheckFormat(t *catalog.Table, prefix string) error {
	if t == nil {
		return nil
	}
	family := strings.TrimRight(prefix, "0123456789.")
	versionOf := func(name string) int {
		digits, _, _ := strings.Cut(name[len(family):], ".")
		version, _ := strconv.Atoi(digits) // A name without one is not ours.
		return version
	}
	known := versionOf(prefix)
	for name := range t.Properties() {
		if strings.HasPrefix(name, family) && versionOf(name) > known {
			return fault.Unsupported.Errorf("the property %s of table %s has version %d, from a newer flightlake; this one reads up to %d", name, t.Ident, versionOf(name), known)
		}
	}
	return nil
}
