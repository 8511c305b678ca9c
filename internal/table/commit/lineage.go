package commit

import (
	"iter"
	"slices"

	"github.com/apache/iceberg-go/table"

	"github.com/flightlake/flightlake/internal/catalog"
)

// Ancestors yields a table's head, then its parent, and so on as far as they have not expired.
func Ancestors(t *catalog.Table) iter.Seq[*table.Snapshot] {
	return func(yield func(*table.Snapshot) bool) {
		seen := map[int64]bool{} // Damaged metadata could have a cycle.
		for s := t.Head(); s != nil && !seen[s.SnapshotID] && yield(s) && s.ParentSnapshotID != nil; {
			seen[s.SnapshotID] = true
			s = t.Metadata.SnapshotByID(*s.ParentSnapshotID)
		}
	}
}

// Since returns the snapshots that lead from base, which may be nil, to a table's head, the oldest first. It reports
// false if the head is not known to descend from base.
func Since(base *table.Snapshot, t *catalog.Table) (line []*table.Snapshot, descends bool) {
	isBase := func(id *int64) bool {
		return id == nil && base == nil || id != nil && base != nil && *id == base.SnapshotID
	}
	if head := t.Head(); head == nil || isBase(&head.SnapshotID) {
		return nil, head != nil || base == nil
	}
	for s := range Ancestors(t) {
		line = append(line, s)
		if isBase(s.ParentSnapshotID) {
			slices.Reverse(line)
			return line, true
		}
	}
	return nil, false
}

// KeepsRows reports whether a snapshot has the same rows as its parent, as after a compaction.
func KeepsRows(s *table.Snapshot) bool {
	return s.Summary != nil && s.Summary.Operation == table.OpReplace
}

// IsOurs reports whether flightlake made a snapshot.
func IsOurs(s *table.Snapshot) bool {
	return s.Summary != nil && s.Summary.Properties["engine-name"] == engineName
}

// OnlyCompacted reports whether a table's head is base, or descends from it by snapshots that changed no row.
func OnlyCompacted(base *table.Snapshot, t *catalog.Table) bool {
	line, descends := Since(base, t)
	return descends && !slices.ContainsFunc(line, func(s *table.Snapshot) bool { return !KeepsRows(s) })
}

// LastChange returns the id of the newest snapshot of a table's branch that is no compaction, or zero if it has none.
func LastChange(t *catalog.Table) (id int64) {
	for s := range Ancestors(t) {
		if !KeepsRows(s) || s.ParentSnapshotID == nil {
			return s.SnapshotID
		}
		id = *s.ParentSnapshotID // It may have expired.
	}
	return id
}

// Descends reports whether a table's head is a snapshot, or is known to descend from it.
func Descends(t *catalog.Table, id int64) bool { return ancestryOf(t).ids[id] }

// ancestry is what a table's metadata still shows of the snapshots that a branch descends from.
type ancestry struct {
	table *catalog.Table
	ids   map[int64]bool
	// oldest is the last one that has not expired, or nil if the branch is empty.
	oldest *table.Snapshot
}

func ancestryOf(t *catalog.Table) ancestry {
	a := ancestry{table: t, ids: map[int64]bool{}}
	for a.oldest = range Ancestors(t) {
		a.ids[a.oldest.SnapshotID] = true
	}
	if a.oldest != nil && a.oldest.ParentSnapshotID != nil {
		a.ids[*a.oldest.ParentSnapshotID] = true
	}
	return a
}

// lacks reports whether the branch surely does not descend from a snapshot, which may have expired.
func (a ancestry) lacks(id int64) bool {
	if id == 0 || a.ids[id] {
		return false
	}
	s := a.table.Metadata.SnapshotByID(id)
	if a.oldest == nil {
		return s != nil
	}
	// Between the oldest ancestor and an even older snapshot, the links may have expired.
	return startsAnew(a.oldest) || s != nil && (s.SequenceNumber > a.oldest.SequenceNumber || s.TimestampMs > a.oldest.TimestampMs)
}

// startsAnew reports whether a snapshot has none of the files of any before it. Having no parent is not proof, since
// some engines clear that link when the parent expires.
func startsAnew(s *table.Snapshot) bool {
	return s.ParentSnapshotID == nil && s.Summary != nil && !KeepsRows(s) && s.Summary.Properties[dataFiles[removed]] == "" &&
		s.Summary.Properties.GetInt(dataFiles[2], -1) == s.Summary.Properties.GetInt(dataFiles[added], 0)
}
