package change

import (
	"cmp"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/types"
)

// The isolation levels.
const (
	Serializable = "serializable"
	Snapshot     = "snapshot"
)

const (
	copyOnWrite = "copy-on-write"
	mergeOnRead = "merge-on-read"
)

// Kind says which of Iceberg's write.{delete,update,merge}.* properties govern a write.
type Kind string

// The kinds. An Insert has no such properties: it is serializable, and rewrites what it replaces.
const (
	Insert Kind = ""
	Delete Kind = "delete"
	Update Kind = "update"
	Merge  Kind = "merge"
)

type mode struct{ mergeOnRead, serializable bool }

func readMode(metadata table.Metadata, schema *iceberg.Schema, kind Kind, isolation string) (mode, error) {
	m, err := propertyMode(metadata.Properties(), kind)
	// A file cannot be rewritten if that would lose a column, but its rows can be marked.
	m.mergeOnRead = m.mergeOnRead || slices.ContainsFunc(schema.Fields(), types.IsUnsupported)
	m.mergeOnRead = m.mergeOnRead && metadata.Version() > 1 // Version 1 has no delete files.
	if isolation != "" {
		m.serializable = isolation == Serializable
	}
	return m, err
}

func propertyMode(properties iceberg.Properties, kind Kind) (mode, error) {
	choose := func(suffix, fallback, other string) (bool, error) {
		key := "write." + string(kind) + suffix
		value := strings.ToLower(cmp.Or(properties[key], fallback))
		if value != fallback && value != other {
			return false, fault.Invalid.Errorf("table property %s: %q is neither %s nor %s", key, value, fallback, other)
		}
		return value == other, nil
	}
	onRead, modeErr := choose(".mode", copyOnWrite, mergeOnRead)
	snapshot, isolationErr := choose(".isolation-level", Serializable, Snapshot)
	return mode{onRead, !snapshot}, cmp.Or(modeErr, isolationErr)
}

// CheckProperties reports a mode or an isolation level that could not be obeyed.
func CheckProperties(properties iceberg.Properties) error {
	for _, kind := range []Kind{Delete, Update, Merge} {
		if _, err := propertyMode(properties, kind); err != nil {
			return err
		}
	}
	return nil
}
