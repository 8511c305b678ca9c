package commit

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/catalog"
)

// A table's ledger has the changes that APPLY has seen and that the rows do not show, such as the deletion of a key.
// It is a few Parquet files that no manifest lists, so other engines never read them. A snapshot's summary lists them
// instead, and each of our commits copies that list from its parent. The ledger therefore commits, branches, rolls back
// and expires together with the rows.
//
// Other engines do not copy the list, so their snapshots have the ledger of the nearest ancestor that is ours. Since
// that ancestor can expire, a table property repeats the list of the main branch.
const (
	// LedgerProperty is the name of the list, both in a summary and among the table's properties.
	LedgerProperty = "flightlake.ledger.v1"
	// LedgerAgeProperty says for how many milliseconds the ledger keeps an entry.
	LedgerAgeProperty = "flightlake.ledger.max-age-ms"
	defaultLedgerAge  = 30 * 24 * time.Hour
)

// LedgerFile describes one file of a ledger. It has no values from the file, so an erasure need not rewrite it.
type LedgerFile struct {
	Name  string `json:"name"`
	Bytes int64  `json:"bytes"`
	Rows  int64  `json:"rows"`
	// Newest is when its last entry was made, in microseconds since 1970.
	Newest int64 `json:"newest-us"`
	LedgerScope
}

// LedgerScope says what a file's entries are about. Merges by other keys or by another sequence have files of their own.
type LedgerScope struct {
	// Keys are field ids, in ascending order. Start is that of the column with an entry's instant, or zero if it has none.
	Keys  []int `json:"keys"`
	Start int   `json:"start,omitempty"`
	// Sequence has the source's name for the sequence column, in lower case, and the type in which it is stored.
	Sequence *iceberg.NestedField `json:"sequence,omitempty"`
}

// Location returns where the file is. It goes by the table's location, so that a copy of the table has its own.
func (f LedgerFile) Location(t *catalog.Table) string {
	return t.Location() + catalog.LedgerDirectory + "/" + f.Name
}

// LedgerChange replaces a ledger. It conflicts with any other change to that.
type LedgerChange struct {
	// Base is the ledger that the writer read, and Next the one that it leaves.
	Base, Next []LedgerFile
	// Added are the files that it wrote.
	Added []iceberg.DataFile
}

// Alters reports whether the change, which may be nil, does more than depend on the ledger.
func (c *LedgerChange) Alters() bool { return c != nil && !sameFiles(c.Base, c.Next) }

func sameFiles(a, b []LedgerFile) bool {
	return slices.EqualFunc(a, b, func(x, y LedgerFile) bool { return x.Name == y.Name })
}

// ledgerCopy is the value of the table property. The files are those of a snapshot that was made at AsOf.
type ledgerCopy struct {
	AsOf  int64           `json:"as-of-ms"`
	Files json.RawMessage `json:"files"`
}

func copyOfLedger(t *catalog.Table) (kept ledgerCopy) {
	_ = json.Unmarshal([]byte(t.Metadata.Properties()[LedgerProperty]), &kept) // Without the property it stays empty.
	return kept
}

// LedgerAge returns for how many milliseconds a table's ledger keeps an entry. Zero turns the ledger off.
func LedgerAge(t *catalog.Table) int64 {
	return max(t.Metadata.Properties().GetInt64(LedgerAgeProperty, defaultLedgerAge.Milliseconds()), 0)
}

// LedgerCutoff returns the time, in microseconds since 1970, up to which entries are forgotten.
func LedgerCutoff(t *catalog.Table) int64 {
	now := time.Now()
	return now.UnixMicro() - 1000*min(LedgerAge(t), now.UnixMilli())
}

// Ledger returns the files of the ledger at a table's head that are not yet forgotten, the oldest first.
func Ledger(t *catalog.Table) ([]LedgerFile, error) {
	list := string(ledgerOf(t).Files)
	if list == "" || LedgerAge(t) == 0 {
		return nil, nil
	}
	files, err := parseLedger(t, list)
	return newerThan(files, LedgerCutoff(t)), err
}

func newerThan(files []LedgerFile, cutoff int64) []LedgerFile {
	return slices.DeleteFunc(slices.Clone(files), func(f LedgerFile) bool { return f.Newest <= cutoff })
}

// ledgerOf finds the list for a table's head. It has no Files if that has no ledger.
func ledgerOf(t *catalog.Table) ledgerCopy {
	var oldest *table.Snapshot
	for oldest = range Ancestors(t) {
		if IsOurs(oldest) {
			return ledgerCopy{min(oldest.TimestampMs, t.Head().TimestampMs), []byte(oldest.Summary.Properties[LedgerProperty])}
		}
	}
	if kept := copyOfLedger(t); oldest != nil && !startsAnew(oldest) && kept.AsOf <= oldest.TimestampMs {
		return kept
	}
	return ledgerCopy{}
}

// LedgerLine returns the snapshots through which a table's head, if another engine made it, has a ledger that is not yet
// forgotten. Only the main branch can do without them.
func LedgerLine(t *catalog.Table) (ids []int64) {
	for s := range Ancestors(t) {
		if ids = append(ids, s.SnapshotID); !IsOurs(s) {
			continue
		}
		if files, _ := Ledger(t); len(files) > 0 { // A damaged list is not worth keeping.
			return ids
		}
		break
	}
	return nil
}

var ledgerFileName = regexp.MustCompile(`^[\w-]+\.parquet$`)

func parseLedger(t *catalog.Table, list string) (files []LedgerFile, err error) {
	err = json.Unmarshal([]byte(list), &files)
	for _, file := range files {
		if !ledgerFileName.MatchString(file.Name) || len(file.Keys) == 0 {
			err = fmt.Errorf("the entry for %q is not valid", file.Name)
		}
	}
	if err != nil {
		return nil, fault.Damaged.Errorf("table %s: %s cannot be read: %w", t.Ident, LedgerProperty, err)
	}
	return files, nil
}

// LedgerFiles returns, by location, the ledger files that some of a table's snapshots need, however old their entries.
// With an error it returns those of the snapshots that it could read.
func LedgerFiles(t *catalog.Table, snapshots ...table.Snapshot) (_ map[string]LedgerFile, failure error) {
	lists, heads := map[string]bool{}, map[int64]bool{}
	for _, ref := range t.Metadata.Refs() {
		heads[ref.SnapshotID] = true
	}
	for _, s := range snapshots {
		if IsOurs(&s) || heads[s.SnapshotID] { // Any other has that of an ancestor, or none.
			lists[string(ledgerOf(t.At(&s, t.Schema)).Files)] = true
		}
	}
	delete(lists, "")
	byLocation := map[string]LedgerFile{}
	for list := range lists {
		files, err := parseLedger(t, list)
		if err != nil {
			failure = err
		}
		for _, file := range files {
			byLocation[file.Location(t)] = file
		}
	}
	return byLocation, failure
}

// listLedger adds the ledger to a new snapshot's summary. It returns the update of the table's copy, if one is needed.
func (p *producer) listLedger(snapshot *table.Snapshot) (updates []table.Update, err error) {
	var files []LedgerFile
	if !p.change.Fresh {
		if files, err = Ledger(p.table); err != nil {
			return nil, err
		}
	}
	if change := p.change.Ledger; change != nil {
		cutoff := LedgerCutoff(p.table)
		if !sameFiles(newerThan(files, cutoff), newerThan(change.Base, cutoff)) {
			return nil, conflict("changed what APPLY remembers of", p.table.Ident)
		}
		files = change.Next
	}
	var list []byte
	if len(files) > 0 {
		if list, err = json.Marshal(files); err != nil {
			return nil, err
		}
		snapshot.Summary.Properties[LedgerProperty] = string(list)
	}
	return updateCopy(p.table, ledgerCopy{snapshot.TimestampMs, list}), nil
}

// MoveWithLedger returns the updates that point a branch at an existing snapshot, and keep the table's copy of the list up to date.
func MoveWithLedger(t *catalog.Table, branch string, snapshotID int64) []table.Update {
	updates := []table.Update{MoveBranch(t.Metadata, branch, snapshotID)}
	if snapshot := t.Metadata.SnapshotByID(snapshotID); snapshot != nil {
		updates = append(updates, updateCopy(t.On(branch), ledgerOf(t.At(snapshot, t.Schema)))...)
	}
	return updates
}

// updateCopy returns the update, if one is needed, for a table whose branch gets a ledger.
func updateCopy(t *catalog.Table, ledger ledgerCopy) []table.Update {
	if t.Branch() != table.MainBranch || bytes.Equal(copyOfLedger(t).Files, ledger.Files) {
		return nil
	}
	value, err := json.Marshal(ledger)
	if len(ledger.Files) == 0 || err != nil { // A list that is no JSON is reported when it is read from its snapshot.
		return []table.Update{table.NewRemovePropertiesUpdate([]string{LedgerProperty})}
	}
	return []table.Update{table.NewSetPropertiesUpdate(iceberg.Properties{LedgerProperty: string(value)})}
}
