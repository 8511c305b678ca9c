package commit

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/catalog"
)

// A write's idempotency key is recorded twice in its commit: in the snapshot's summary, and as a
// table property, which no engine's expiry of snapshots removes. Each key has a property of its own,
// since a REST catalog applies property updates without checking what they replace.
const (
	idempotencyProperty = "flightlake.idempotency-key"
	// UsedKeyPrefix starts the name of such a property, which goes on with a hash of the key. Its value
	// is a keyUse, as numbers with spaces between them.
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

// keyUse is what a table remembers of a key.
type keyUse struct {
	atMs int64
	// snapshotID is that of the write, or zero if it changed no row.
	snapshotID int64
	// basis is the snapshot that a branch must descend from for the write to hold there: the write's own, or else the
	// one that it left as it was. It is zero if there is none, and undone once no branch is known to descend from it.
	basis int64
}

const undone = -1

func parseUse(value string) (use keyUse) {
	// The basis may be missing, and a use that somebody has garbled counts as very old.
	_, _ = fmt.Sscan(value, &use.atMs, &use.snapshotID, &use.basis)
	use.basis = cmp.Or(use.basis, use.snapshotID)
	return use
}

func (u keyUse) String() string { return fmt.Sprint(u.atMs, u.snapshotID, u.basis) }

// findUse returns nil unless a table, which may be nil, remembers a key. It refuses one that remembers keys in a later
// format, among which this one might be.
func findUse(t *catalog.Table, key string) (_ *Repeated, basis int64, err error) {
	if key == "" || t == nil || t.Metadata == nil {
		return nil, 0, nil
	}
	if err := CheckFormat(t, UsedKeyPrefix); err != nil {
		return nil, 0, err
	}
	if value, used := t.Metadata.Properties()[usedKeyProperty(key)]; used {
		use := parseUse(value)
		return &Repeated{key, use.snapshotID}, use.basis, nil
	}
	for _, snapshot := range t.Metadata.Snapshots() {
		if snapshot.Summary != nil && snapshot.Summary.Properties[idempotencyProperty] == key {
			return &Repeated{key, snapshot.SnapshotID}, snapshot.SnapshotID, nil
		}
	}
	return nil, 0, nil
}

// CheckUnused returns a *Repeated if a table, which may be nil, remembers the key. If the key's write is no longer part
// of the table's branch, reporting it as made would be a lie, and making it again might not be wanted; that is an error.
func CheckUnused(t *catalog.Table, key string) error {
	repeated, basis, err := findUse(t, key)
	switch {
	case repeated == nil:
		return err
	case basis == undone || ancestryOf(t).lacks(basis):
		return fault.Invalid.Errorf("table %s: the write with the idempotency key %q was made, but is no longer part of the branch %s: "+
			"it has been undone by a rollback or a replacement of the table, or went to another branch. Nothing was written; to write the rows again, use a new key",
			t.Ident, key, t.Branch())
	}
	return repeated
}

// UseKey has a table remember the key of a write to its branch, and forget those that are past their time. The
// commit fails with a *Repeated if another has used the key first.
func (t *Txn) UseKey(target *catalog.Table, key string, snapshotID int64) {
	t.add(step{ident: target.Ident, key: key, edit: func(current *catalog.Table) ([]table.Update, error) {
		properties, use := current.Metadata.Properties(), keyUse{time.Now().UnixMilli(), snapshotID, snapshotID}
		if snapshotID == 0 {
			use.basis = LastChange(current.On(target.Branch()))
		}
		oldest := use.atMs - int64(properties.GetInt(KeyAgeProperty, int(defaultKeyAge.Milliseconds())))
		var forgotten []string
		for name, value := range properties {
			if strings.HasPrefix(name, UsedKeyPrefix) && parseUse(value).atMs < oldest {
				forgotten = append(forgotten, name)
			}
		}
		updates := []table.Update{table.NewSetPropertiesUpdate(iceberg.Properties{usedKeyProperty(key): use.String()})}
		if forgotten != nil {
			updates = append(updates, table.NewRemovePropertiesUpdate(forgotten))
		}
		return updates, nil
	}})
}

// MarkUndoneKeys returns the update, if one is needed, by which a table remembers which keys' writes are undone
// although some snapshots, that showed it, are about to expire.
func MarkUndoneKeys(t *catalog.Table, expiring []int64) []table.Update {
	var branches []ancestry
	for name, ref := range t.Metadata.Refs() {
		if ref.SnapshotRefType == table.BranchRef {
			branches = append(branches, ancestryOf(t.On(name)))
		}
	}
	goes, marks := map[int64]bool{}, iceberg.Properties{}
	for _, id := range expiring {
		goes[id] = true
	}
	for name, value := range t.Metadata.Properties() {
		use := parseUse(value)
		if !strings.HasPrefix(name, UsedKeyPrefix) || use.basis == undone || !goes[use.basis] && t.Metadata.SnapshotByID(use.basis) != nil {
			continue // While its snapshot exists, a branch can still be moved back to it.
		}
		if !slices.ContainsFunc(branches, func(a ancestry) bool { return !a.lacks(use.basis) }) {
			use.basis = undone
			marks[name] = use.String()
		}
	}
	if len(marks) == 0 {
		return nil
	}
	return []table.Update{table.NewSetPropertiesUpdate(marks)}
}
