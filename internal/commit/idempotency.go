package commit

import (
	"fmt"

	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/fault"
)

const idempotencyProperty = "flightlake.idempotency-key"

// Repeated is the error for a write whose idempotency key an earlier write has used.
type Repeated struct {
	Key        string
	SnapshotID int64
}

func (r *Repeated) Error() string {
	return fmt.Sprintf("the write with the idempotency key %q was already made, as snapshot %d", r.Key, r.SnapshotID)
}

func (r *Repeated) Unwrap() error { return fault.Conflict }

// CheckUnused returns a *Repeated if one of the table's snapshots has the key.
func CheckUnused(t *catalog.Table, key string) error {
	if key == "" {
		return nil
	}
	for _, snapshot := range t.Metadata.Snapshots() {
		if snapshot.Summary != nil && snapshot.Summary.Properties[idempotencyProperty] == key {
			return &Repeated{key, snapshot.SnapshotID}
		}
	}
	return nil
}
