package pgsync

import (
	"context"
	"reflect"
	"slices"

	"github.com/jackc/pglogrepl"
)

// fits reports whether the changes that are yet to be applied have the recorded columns, or the first few of them.
func (r record) fits(changeFiles []*changeFile) bool {
	same := func(sent *pglogrepl.RelationMessageColumn, c column) bool {
		return sent.Name == c.Name && sent.DataType == c.OID && sent.TypeModifier == c.Modifier
	}
	for _, p := range changeFiles {
		for _, s := range p.shapes {
			if s.commit >= r.LSN && !slices.EqualFunc(s.Columns, r.Columns[:min(len(s.Columns), len(r.Columns))], same) {
				return false
			}
		}
	}
	return true
}

// needsCatalog reports whether change files can be applied only after a look at PostgreSQL's catalog.
func (r record) needsCatalog(changeFiles []*changeFile) bool {
	return !r.fits(changeFiles) || len(r.Enums) > 0 || r.changedPartitions(changeFiles) != nil
}

// reconcile compares the record with PostgreSQL's catalog, and reports whether it has changed the record.
func (f *follower) reconcile(ctx context.Context, tx Tx, r *record, changeFiles []*changeFile) (bool, error) {
	s, pg, st := f.source, f.run.pg, f.run.current()
	t, err := pg.describe(ctx, s.OID)
	if err != nil {
		return false, err
	}
	if err := s.checkIdentity(t); err != nil {
		return false, err
	}
	f.run.noteWarning(s, t)
	switch {
	case t.membership != r.Membership:
		return false, stopf("%s was taken out of the publication %s", t, pg.slot)
	case t.anonymous+t.unlogged+t.identityTooWide != "":
		return false, stop{t.check(pg.user())}
	case slices.ContainsFunc(st.inGroup(s.Group), func(other source) bool { return other.OID != s.OID && slices.Contains(t.relatives, other.OID) }):
		return false, stopf("%s now shares rows with another source of its group, since one is a partition of the other; remove one", t)
	}
	added, err := r.addedColumns(t, len(st.into(s.target())) > 1)
	if err == nil {
		err = t.checkStillAttached(r.changedPartitions(changeFiles))
	}
	if err == nil {
		err = pg.checkAttachedEarlier(ctx, r.changedPartitions(changeFiles))
	}
	if err == nil {
		err = r.checkLogged(ctx, pg, t, added)
	}
	if err != nil || added == nil && reflect.DeepEqual(t.traits, r.traits) {
		return false, err
	}
	r.Columns, r.traits = t.columns, t.traits
	if added == nil {
		return true, nil
	}
	return true, stopIfInvalid(ensureTarget(ctx, tx, s, t.columns))
}

// addedColumns returns the columns that were added. Any other change to the columns is an error.
func (r record) addedColumns(t *relation, fanIn bool) ([]column, error) {
	known, changes := len(r.Columns), difference(r.Columns, t.columns, "in the lake", "in PostgreSQL")
	switch {
	case slices.Equal(t.columns, r.Columns):
		return nil, nil
	case changes == "":
		return nil, stopf("a column of %s was dropped, and added again", t)
	case len(t.columns) < known || !slices.Equal(t.columns[:known], r.Columns) || len(keysOf(t.columns[known:])) > 0:
		return nil, stopf("the columns of %s have changed: %s", t, changes)
	case fanIn:
		return nil, stopf("the columns of %s have changed, and its target has other sources: %s", t, changes)
	}
	return t.columns[known:], nil
}

func (s source) checkIdentity(t *relation) error {
	if t == nil {
		return stopf("%s was dropped in PostgreSQL", s.name())
	} else if t.schema != s.Schema || t.name != s.Table {
		return stopf("%s was renamed to %s in PostgreSQL", s.name(), t)
	}
	return nil
}
