package pgsync

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/jackc/pglogrepl"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/table/commit"
)

// recordPrefix and a source's label name a property of its target, which no engine's expiry of snapshots removes.
const recordPrefix = "flightlake.sync.v1."

// record is one source's progress, stored in a property of its target. It changes in the same commit as the rows.
type record struct {
	Copy string `json:"copy"`
	// LSN says that the transactions whose commit starts before it are applied, and no others.
	LSN pglogrepl.LSN `json:"lsn"`
	// Snapshot and Sequence are those of the table's head after the commit.
	Snapshot int64 `json:"snapshot"`
	Sequence int64 `json:"sequence"`
	// Instant is the latest that a version has, in microseconds.
	Instant int64  `json:"instant"`
	Rows    int64  `json:"rows"`
	Widths  widths `json:"widths,omitzero"`
	// Membership identifies the table's place in the publication.
	Membership uint32   `json:"membership"`
	Columns    []column `json:"columns"`
	traits

	// stored is the property as it was read.
	stored string
}

// stop is a failure that needs a resync, and is not retried.
type stop struct{ error }

func stopf(format string, args ...any) error { return stop{fmt.Errorf(format, args...)} }

// readRecord returns a source's record. Its Copy is empty if the table is nil or has no readable record.
func readRecord(t *catalog.Table, s source) (r record) {
	if t == nil {
		return r
	}
	if r.stored = t.Properties()[recordPrefix+s.label()]; json.Unmarshal([]byte(r.stored), &r) != nil {
		return record{stored: r.stored}
	}
	return r
}

// loadRecord returns the record of a source whose copy is in the lake.
func loadRecord(ctx context.Context, tx Tx, s source) (record, error) {
	t, err := tx.Planner().Txn.Load(ctx, s.target())
	r := readRecord(t, s)
	switch err = cmp.Or(err, commit.CheckFormat(t, recordPrefix)); {
	case err != nil:
		return r, err
	case r.Copy != s.Copy:
		return r, stopf("the target %s was dropped, renamed or restored", s.target())
	}
	return r, r.checkHistory(t)
}

// checkHistory looks for the recorded snapshot among the ancestors of the head. Past the oldest, it has expired.
func (r record) checkHistory(t *catalog.Table) error {
	byID := map[int64]*table.Snapshot{}
	for _, snapshot := range t.Metadata.Snapshots() {
		byID[snapshot.SnapshotID] = &snapshot
	}
	at := t.Head()
	for at != nil && at.SequenceNumber > r.Sequence && at.ParentSnapshotID != nil {
		if at = byID[*at.ParentSnapshotID]; at == nil {
			return nil
		}
	}
	if r.Snapshot == 0 || at != nil && at.SnapshotID == r.Snapshot {
		return nil
	}
	return stopf("the target %s was rolled back or replaced", t.Ident)
}

// write adds the record to a transaction, whose commit fails if another has written it since it was read.
func (r record) write(tx Tx, s source) {
	key := recordPrefix + s.label()
	tx.Planner().Txn.Edit(s.target(), func(t *catalog.Table) ([]table.Update, error) {
		if t.Properties()[key] != r.stored {
			return nil, fault.Conflict.Errorf("another writer has applied changes of %s", s.label())
		}
		if err := cmp.Or(commit.CheckFormat(t, recordPrefix), r.checkHistory(t)); err != nil {
			return nil, err
		}
		next := r
		if head := t.Head(); head != nil {
			next.Snapshot, next.Sequence = head.SnapshotID, head.SequenceNumber
		}
		data, err := json.Marshal(next)
		return []table.Update{table.NewSetPropertiesUpdate(iceberg.Properties{key: string(data)})}, err
	})
}
