package commit

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/fault"
)

// A write's idempotency key is recorded twice in its commit: in the snapshot's summary, and as a
// table property, which no engine's expiry of snapshots removes. Each key has a property of its own,
// since a REST catalog applies property updates without checking what they replace.
const (
	idempotencyProperty = "flightlake.idempotency-key"
	// UsedKeyPrefix starts the name of such a property, which goes on with a hash of the key. Its value
	// is the time of use in milliseconds, a space, and the id of the snapshot or 0.
	UsedKeyPrefix = "flightlake.used-key.v1."
	// KeyAgeProperty says for how many milliseconds a table remembers a key.
	KeyAgeProperty = "flightlake.idempotency.max-age-ms"
	defaultKeyAge  = 24 * time.Hour
)

// Repeated is the error for a write whose idempotency key an earlier write has used.
type Repeated struct {
	Key string
	// SnapshotID is zero if that write changed no row.
	SnapshotID int64
}

func (r *Repeated) Error() string {
	return fmt.Sprintf("the write with the idempotency key %q was already made", r.Key)
}

func (r *Repeated) Unwrap() error { return fault.Conflict }

func usedKeyProperty(key string) string {
	hash := sha256.Sum256([]byte(key))
	return UsedKeyPrefix + base64.RawURLEncoding.EncodeToString(hash[:15])
}

func parseUse(value string) (atMs, snapshotID int64) {
	_, _ = fmt.Sscan(value, &atMs, &snapshotID) // One that somebody has garbled counts as very old.
	return atMs, snapshotID
}

// CheckUnused returns a *Repeated if a table, which may be nil, remembers the key. It refuses one
// that remembers keys in a later format, among which this one might be.
func CheckUnused(t *catalog.Table, key string) error {
	if key == "" || t == nil || t.Metadata == nil {
		return nil
	}
	if err := CheckFormat(t, UsedKeyPrefix); err != nil {
		return err
	}
	if use, used := t.Metadata.Properties()[usedKeyProperty(key)]; used {
		_, snapshotID := parseUse(use)
		return &Repeated{key, snapshotID}
	}
	for _, snapshot := range t.Metadata.Snapshots() {
		if snapshot.Summary != nil && snapshot.Summary.Properties[idempotencyProperty] == key {
			return &Repeated{key, snapshot.SnapshotID}
		}
	}
	return nil
}

// UseKey has a table remember the key of a write, and forget those that are past their time. The
// commit fails with a *Repeated if another has used the key first.
func (t *Txn) UseKey(ident catalog.Ident, key string, snapshotID int64) {
	t.add(step{ident: ident, key: key, edit: func(current *catalog.Table) ([]table.Update, error) {
		properties, now := current.Metadata.Properties(), time.Now().UnixMilli()
		oldest := now - int64(properties.GetInt(KeyAgeProperty, int(defaultKeyAge.Milliseconds())))
		var forgotten []string
		for name, use := range properties {
			if !strings.HasPrefix(name, UsedKeyPrefix) {
				continue
			}
			if atMs, _ := parseUse(use); atMs < oldest {
				forgotten = append(forgotten, name)
			}
		}
		updates := []table.Update{table.NewSetPropertiesUpdate(iceberg.Properties{usedKeyProperty(key): fmt.Sprint(now, snapshotID)})}
		if forgotten != nil {
			updates = append(updates, table.NewRemovePropertiesUpdate(forgotten))
		}
		return updates, nil
	}})
}

// ownSummary returns what a write adds to its snapshot's summary.
func ownSummary(properties map[string]string, idempotencyKey string) map[string]string {
	summary := map[string]string{}
	if maps.Copy(summary, properties); idempotencyKey != "" {
		summary[idempotencyProperty] = idempotencyKey
	}
	return summary
}
