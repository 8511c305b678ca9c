package commit

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go/table"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/catalog"
)

func tooOld(ident catalog.Ident) error {
	return fault.Conflict.Errorf("snapshot too old: files of table %s, as it was when this transaction or statement began, have since been deleted; "+
		"end the transaction, and run it again", ident)
}

// loadPinned loads a table as it was at the start.
func (t *Txn) loadPinned(ctx context.Context, ident catalog.Ident) (*catalog.Table, error) {
	found, err := t.load(ctx, t.pinned, ident)
	if found != nil {
		t.loaded[ident] = found
		t.hold.update(func() { t.hold.loaded[found.UUID()], t.hold.lastUsed = true, time.Now() })
	}
	if unreadable, ok := errors.AsType[*catalog.Unreadable](err); ok && errors.Is(err, fs.ErrNotExist) {
		if latest, known := t.loadLatest(ctx, ident); known && !catalog.SameVersion(latest, unreadable.Entry) {
			return nil, tooOld(ident)
		}
	}
	return found, err
}

func (t *Txn) loadLatest(ctx context.Context, ident catalog.Ident) (latest *catalog.Table, known bool) {
	state, err := t.Latest(ctx)
	if err == nil {
		latest, err = catalog.EvenIfUnreadable(state.Load(ctx, ident))
	}
	return latest, err == nil
}

// Explain turns an error into "snapshot too old" if it names a file of a table that has been dropped, or has lost
// snapshots, since the transaction began. It returns any other error, or nil, unchanged.
func (t *Txn) Explain(ctx context.Context, err error) error {
	if err == nil || errors.Is(err, fault.Conflict) || errors.Is(err, fault.OutcomeUnknown) || ctx.Err() != nil {
		return err
	}
	for ident, pinned := range t.loaded {
		if pinned.Metadata == nil || !namesFileOf(err, pinned) {
			continue
		}
		latest, known := t.loadLatest(ctx, ident)
		if known && (latest == nil || latest.Metadata != nil && hasLostSnapshots(pinned, latest)) {
			return tooOld(ident)
		}
	}
	return err
}

func namesFileOf(err error, t *catalog.Table) bool {
	dir := path.Base(t.Location())
	return strings.Contains(err.Error(), dir+"/data/") || strings.Contains(err.Error(), dir+"/metadata/") ||
		strings.Contains(err.Error(), catalog.Subdirectory(t))
}

func hasLostSnapshots(before, after *catalog.Table) bool {
	return slices.ContainsFunc(before.Metadata.Snapshots(), func(s table.Snapshot) bool { return after.Metadata.SnapshotByID(s.SnapshotID) == nil })
}
