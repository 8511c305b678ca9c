package matview

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/table/commit"
	"github.com/flightlake/flightlake/internal/table/materialized"
)

// sources are the tables and views that one refresh reads, each at one version.
type sources struct {
	txn  *commit.Txn
	view *catalog.Table
	// pins has the snapshots to read instead of the latest.
	pins map[uuid.UUID]int64
	// direct are those that the query names, and indirect those that the materialized views among them reflect.
	direct, indirect map[uuid.UUID]materialized.Source
	tables           map[uuid.UUID]*catalog.Table
	// varies, unless empty, says why the result can change with no commit to any of them.
	varies string
}

func newSources(txn *commit.Txn, view *catalog.Table, chain *Chain) *sources {
	s := &sources{
		txn: txn, view: view, pins: map[uuid.UUID]int64{}, tables: map[uuid.UUID]*catalog.Table{},
		direct: map[uuid.UUID]materialized.Source{}, indirect: map[uuid.UUID]materialized.Source{},
	}
	maps.Copy(s.pins, chain.pins)
	return s
}

var errCycle = fault.Invalid.Errorf("it refers to itself")

// read is the query's env.Statement.Intercept. It returns each table at a fixed snapshot, so that the commit does not
// depend on what others do to the table meanwhile.
func (s *sources) read(ctx context.Context, t *catalog.Table) (*catalog.Table, error) {
	switch {
	case t == nil:
		s.varies = "the query reads a file or a metadata table"
		return nil, nil
	case t.UUID() == s.view.UUID():
		return nil, errCycle
	case t.IsPast() || t.Branch() != table.MainBranch:
		s.varies = "the query reads a branch or a past version of " + t.Ident.String()
		return t, nil
	}
	stored, err := s.txn.Load(ctx, t.Ident) // The query's own may have the columns of an earlier day.
	if err != nil {
		return nil, err
	}
	source := materialized.SourceOf(stored)
	if t.View == nil {
		if t, source.Snapshot, err = s.pinned(ctx, t); err != nil {
			return nil, err
		}
	}
	s.direct[source.UUID], s.tables[source.UUID] = source, stored
	return t, nil
}

// pinned returns a table at the snapshot to read, and the id to record for that.
func (s *sources) pinned(ctx context.Context, t *catalog.Table) (_ *catalog.Table, id int64, _ error) {
	snapshot := t.Head()
	if id, found := s.pins[t.UUID()]; found && !materialized.SameRows(t, id, t.HeadID()) {
		if snapshot = t.Metadata.SnapshotByID(id); snapshot == nil && id != 0 {
			return nil, 0, fault.NotFound.Errorf("table %s no longer has the snapshot that another of the view's sources reflects; refresh that one", t.Ident)
		}
	}
	at := t.At(snapshot, t.Schema)
	committed, err := s.txn.Pinned().Load(ctx, t.Ident)
	// A new table has no other writers. Nor has a view, since two refreshes conflict.
	if snapshot != nil && committed != nil && committed.UUID() == t.UUID() && committed.Metadata.SnapshotByID(snapshot.SnapshotID) == nil && !t.IsMaterialized() {
		return at, materialized.Uncommitted, err
	}
	return at, at.HeadID(), err
}

// agree pins each table that a materialized view among the sources reflects to the snapshot that it reflects. It reports
// whether the query has read just those. If not, the query must be bound again.
func (s *sources) agree(ctx context.Context) (agreed bool, err error) {
	views, err := s.upstream()
	if err != nil {
		return false, err
	}
	reflectedBy := map[uuid.UUID]catalog.Ident{}
	for _, view := range views {
		for _, source := range view.Sources {
			other, known := s.indirect[source.UUID]
			switch by, seen := reflectedBy[source.UUID]; {
			case source.UUID == s.view.UUID():
				return false, errCycle
			case seen && known && !s.areOne(ctx, other, source):
				return false, fault.Invalid.Errorf("its sources %s and %s reflect different versions of %s; refresh it as a user who may refresh them too, or give them a target_lag",
					by, view.Ident, source.Ident())
			}
			source.Indirect = true
			s.indirect[source.UUID], reflectedBy[source.UUID] = source, view.Ident
		}
	}
	agreed = true
	for id, source := range s.indirect {
		if pin, found := s.pins[id]; source.Snapshot != materialized.Uncommitted && (!found || pin != source.Snapshot) {
			read, isRead := s.direct[id]
			s.pins[id], agreed = source.Snapshot, agreed && (!isRead || read.Snapshot == source.Snapshot)
		}
	}
	return agreed, nil
}

// upstream returns the materialized views that the query reads, but for those that one of the others reads too. That one
// then says which version to read, and what that reflects.
func (s *sources) upstream() (views []*materialized.View, _ error) {
	for _, t := range s.tables {
		if t.IsMaterialized() {
			view, err := materialized.Read(t)
			if err != nil {
				return nil, err
			}
			views = append(views, view)
		}
	}
	slices.SortFunc(views, func(a, b *materialized.View) int { return a.Ident.Compare(b.Ident) })
	return slices.DeleteFunc(slices.Clone(views), func(view *materialized.View) bool {
		return slices.ContainsFunc(views, func(other *materialized.View) bool { return find(other.Sources, view.UUID()) != nil })
	}), nil
}

func find(sources []materialized.Source, id uuid.UUID) *materialized.Source {
	if i := slices.IndexFunc(sources, func(s materialized.Source) bool { return s.UUID == id }); i >= 0 {
		return &sources[i]
	}
	return nil
}

// areOne reports whether two versions of a source have the same rows.
func (s *sources) areOne(ctx context.Context, a, b materialized.Source) bool {
	if a.Snapshot == b.Snapshot {
		return true
	}
	t, _ := s.txn.Load(ctx, a.Ident()) // Without the table, nothing shows that they have.
	return t != nil && t.Metadata != nil && materialized.SameRows(t, a.Snapshot, b.Snapshot)
}

// all returns the record of the sources.
func (s *sources) all() []materialized.Source {
	all := maps.Clone(s.indirect)
	maps.Copy(all, s.direct)
	return slices.SortedFunc(maps.Values(all), func(a, b materialized.Source) int {
		return cmp.Or(a.Ident().Compare(b.Ident()), slices.Compare(a.UUID[:], b.UUID[:]))
	})
}

// areSame reports whether the sources have the rows that a record says.
func (s *sources) areSame(recorded []materialized.Source) bool {
	return slices.EqualFunc(s.all(), recorded, func(now, then materialized.Source) bool {
		if t := s.tables[now.UUID]; t != nil && t.View == nil {
			if !materialized.SameRows(t, now.Snapshot, then.Snapshot) {
				return false
			}
			now.Snapshot = then.Snapshot
		}
		return now == then
	})
}

// whyIncomparable says why the changes since a record cannot be told, or returns "" if they can.
func (s *sources) whyIncomparable(recorded []materialized.Source) string {
	for _, now := range s.all() {
		then, name := find(recorded, now.UUID), now.Label()
		switch {
		case now.Indirect:
		case then == nil || then.Indirect || then.Ident() != now.Ident():
			return name + " is another table or view than before"
		case then.Definition != now.Definition:
			return name + " has been altered"
		case then.Snapshot == materialized.Uncommitted:
			return "the last refresh read changes to " + name + " before they were committed"
		case then.Snapshot != 0 && s.tables[now.UUID].Metadata.SnapshotByID(then.Snapshot) == nil:
			return name + " no longer has the snapshot that the view reflected"
		}
	}
	return ""
}
