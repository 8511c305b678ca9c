package commit

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go/table"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/scanplan"
)

// Write skew is two transactions that each read what the other changes, and write different tables. Neither saw the
// other, so no serial order explains the outcome; and likewise for a longer cycle.
//
// To fail whenever a table that was only read has changed would be safe, but then no copy from a busy table could
// commit. That copy does have a place in a serial order, before the commits that it missed. It has none only if one of
// those must in turn come before it, because it read a table that the copy writes, or missed a commit that did, and so on.
//
// So each snapshot records which other tables its transaction read, and at which snapshots. A commit follows those
// records, from the commits that it missed, and fails if they lead back to a table that it writes. The search is the
// catalog's Check, so of two that race, the later one sees the earlier. Other engines leave no such record.

// readsProperty, in a snapshot's summary, lists as tag@snapshot the other tables whose main branch its transaction read.
const readsProperty = "flightlake.read-tables.v1"

// tableTag stands for a name, which the readers of another table may have no right to see.
func tableTag(ident catalog.Ident) string {
	hash := sha256.Sum256([]byte(ident.Schema + "\x00" + ident.Name))
	return base64.RawURLEncoding.EncodeToString(hash[:9])
}

// tableRead is a table as some transaction read it. The snapshot is zero if it had none.
type tableRead struct {
	tag        string
	snapshotID int64
}

func readOf(t *catalog.Table) tableRead {
	return tableRead{tag: tableTag(t.Ident), snapshotID: t.HeadID()}
}

func recordedReads(s *table.Snapshot) (reads []tableRead) {
	if s.Summary == nil {
		return nil
	}
	for item := range strings.FieldsSeq(s.Summary.Properties[readsProperty]) {
		tag, number, _ := strings.Cut(item, "@")
		if id, err := strconv.ParseInt(number, 10, 64); err == nil {
			reads = append(reads, tableRead{tag, id})
		}
	}
	return reads
}

// readTables returns the pinned versions of the lake's tables whose main branch the transaction has read.
func (t *Txn) readTables() (tables []*catalog.Table) {
	for read := range t.reads {
		if pinned := t.loaded[read.ident]; pinned != nil && pinned.Metadata != nil && read.name == table.MainBranch && read.ident.Schema != catalog.TempSchema {
			tables = append(tables, pinned)
		}
	}
	return tables
}

// recordReads has each change say what the transaction has read, which may be more than when the change was made.
func (t *Txn) recordReads() {
	tables := t.readTables()
	for _, ident := range t.Written() {
		var items []string
		for _, pinned := range tables {
			if pinned.Ident != ident {
				read := readOf(pinned)
				items = append(items, fmt.Sprint(read.tag, "@", read.snapshotID))
			}
		}
		slices.Sort(items)
		for _, s := range t.stepsOf(ident) {
			if reads := strings.Join(items, " "); s.change != nil && s.change.reads != reads {
				s.change.reads = reads
				t.discardDraft(ident)
			}
		}
	}
}

// skewCheck returns the Check for a commit, or nil if it needs none.
func (t *Txn) skewCheck(changes catalog.Changes) func(context.Context, catalog.State) error {
	written, serializable, destroys := map[string]catalog.Ident{}, false, false
	for _, swap := range changes.Swaps {
		if swap.Ident.Schema == catalog.TempSchema || lastChangeOf(swap.Base) == lastChangeOf(swap.Next) {
			continue
		}
		written[tableTag(swap.Ident)] = swap.Ident
		writes := false
		for _, s := range t.stepsOf(swap.Ident) {
			if c := s.change; c != nil {
				writes, serializable = true, serializable || c.Serializable
				destroys = destroys || swap.Base != nil && (c.Fresh || len(c.touched()) > 0)
			}
		}
		if !writes { // It drops the table, or moves its branch.
			serializable, destroys = true, destroys || swap.Base != nil
		}
	}
	var onlyRead []*catalog.Table
	for _, pinned := range t.readTables() {
		if _, found := written[tableTag(pinned.Ident)]; !found {
			onlyRead = append(onlyRead, pinned)
		}
	}
	if !serializable || len(onlyRead) == 0 {
		return nil
	}
	return func(ctx context.Context, state catalog.State) error {
		for _, pinned := range onlyRead {
			err := t.checkSkew(ctx, state, pinned, written)
			if err == nil && destroys {
				err = checkStillThere(ctx, state, pinned)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
}

// lastChangeOf is LastChange for what may be nil, a view or unreadable.
func lastChangeOf(t *catalog.Table) int64 {
	if t == nil || t.Metadata == nil {
		return 0
	}
	return LastChange(t)
}

// checkStillThere is for a transaction that removes rows. A drop or a rollback leaves no record of what its
// transaction read, which may have been those very rows, so each could be trusting the other's table to keep them.
func checkStillThere(ctx context.Context, state catalog.State, pinned *catalog.Table) error {
	latest, err := state.Load(ctx, pinned.Ident)
	switch {
	case err != nil || catalog.SameVersion(pinned, latest) || pinned.Head() == nil:
		return err
	case latest == nil || latest.UUID() != pinned.UUID():
		return fault.Conflict.Errorf("another writer has dropped or renamed table %s, which this transaction has read", pinned.Ident)
	}
	// A replacement of the table has a record, and starts a new line of snapshots.
	if line := ancestryOf(latest); line.lacks(LastChange(pinned)) && (line.oldest == nil || pinned.Metadata.SnapshotByID(line.oldest.SnapshotID) != nil) {
		return fault.Conflict.Errorf("another writer has rolled back table %s, which this transaction has read", pinned.Ident)
	}
	return nil
}

func (t *Txn) checkSkew(ctx context.Context, state catalog.State, pinned *catalog.Table, written map[string]catalog.Ident) error {
	start := readOf(pinned)
	search := cycleSearch{state: state, written: written, names: map[string]catalog.Ident{start.tag: pinned.Ident}, seen: map[tableRead]bool{}}
	closing, found, err := search.from(ctx, start)
	if !found {
		return err
	}
	// The records are by table, but of our own reads we know more.
	latest, err := state.Load(ctx, pinned.Ident)
	if err != nil {
		return err
	}
	if unchanged, err := t.readsUnchanged(ctx, pinned, latest, scanplan.Or(t.reads[branch{pinned.Ident, table.MainBranch}]...)); unchanged || err != nil {
		return err
	}
	return fault.Conflict.Errorf("another writer has changed rows that this transaction could have read in table %s, "+
		"and depends on table %s as it is without this transaction's changes", pinned.Ident, closing)
}

// cycleSearch follows the records in snapshots to one of the tables that are being written.
type cycleSearch struct {
	state   catalog.State
	written map[string]catalog.Ident
	names   map[string]catalog.Ident
	listed  bool
	seen    map[tableRead]bool
}

// from looks at the commits that a read has missed.
func (c *cycleSearch) from(ctx context.Context, read tableRead) (closing catalog.Ident, found bool, err error) {
	t, err := c.load(ctx, read.tag)
	if t == nil || t.Metadata == nil {
		return closing, false, err
	}
	for s := range Ancestors(t) {
		visit := tableRead{read.tag, s.SnapshotID}
		if s.SnapshotID == read.snapshotID {
			break
		} else if c.seen[visit] {
			continue
		}
		c.seen[visit] = true
		for _, next := range recordedReads(s) {
			if closing, found = c.written[next.tag]; !found {
				closing, found, err = c.from(ctx, next)
			}
			if found || err != nil {
				return closing, found, err
			}
		}
	}
	return closing, false, nil
}

// load returns nil for a table that is gone.
func (c *cycleSearch) load(ctx context.Context, tag string) (*catalog.Table, error) {
	if _, known := c.names[tag]; !known && !c.listed {
		idents, err := catalog.Idents(ctx, c.state)
		if err != nil {
			return nil, err
		}
		for _, ident := range idents {
			c.names[tableTag(ident)] = ident
		}
		c.listed = true
	}
	ident, known := c.names[tag]
	if !known {
		return nil, nil
	}
	return catalog.EvenIfUnreadable(c.state.Load(ctx, ident))
}
