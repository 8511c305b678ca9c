package pgsync

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"strings"

	"github.com/apache/iceberg-go/table"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/sql/syntax"
	"github.com/flightlake/flightlake/internal/table/commit"
)

func (s source) report() []any { return []any{s.name(), s.target().String(), s.Group, s.label()} }

func (s *Service) addTable(ctx context.Context, r request) ([]any, error) {
	keep := strings.ToLower(r.args["keep"])
	if !slices.Contains([]string{"", "scd1", "scd2"}, keep) {
		return nil, fault.Invalid.Errorf("keep is 'scd1', for the current rows, or 'scd2', for every version")
	}
	if _, err := s.findGroup(r.group()); err != nil && r.group() == defaultGroup {
		if _, err := s.createGroup(ctx, request{args: map[string]string{"name": defaultGroup}}); err != nil {
			return nil, err
		}
	}
	// A new slot would stop the group's other sources, so only a resync of one of them may make one.
	if g := s.stateOf(r.group())(); g.inherited && len(s.current().inGroup(r.group())) > 0 {
		return nil, g.errInherited(r.group())
	}
	pg, t, err := s.connectToTable(ctx, r.group(), r.args["source_table"])
	if err != nil {
		return nil, err
	}
	defer pg.Close()
	added := source{Group: r.group(), Schema: t.schema, Table: t.name, OID: t.oid, SCD2: keep == "scd2", Copy: rand.Text(), Copied: r.args["copy_data"] == "false"}
	target, err := r.target(ctx, t)
	if err != nil {
		return nil, err
	}
	added.TargetSchema, added.TargetTable = target.Schema, target.Name
	fanIn := r.args["fan_in"] == "true"
	if err := s.current().admit(added, t, fanIn); err != nil {
		return nil, err
	}
	if err := s.join(ctx, pg, added, t, fanIn); err != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
		defer cancel()
		s.unpublish(ctx, pg, added)
		return nil, err
	}
	s.resume(added.Group)
	s.noteWarning(added, t)
	return append(added.report(), s.warningOf(added)), nil
}

// connectToTable connects to a group's server, and finds a table that is about to be copied. The caller closes the server.
func (s *Service) connectToTable(ctx context.Context, group, name string) (*server, *relation, error) {
	g, err := s.findGroup(group)
	if err != nil {
		return nil, nil, err
	}
	pg, err := s.connect(g)
	if err != nil {
		return nil, nil, err
	}
	t, err := pg.find(ctx, name)
	if err == nil {
		err = s.repairSlot(ctx, group, pg)
	}
	if err == nil && pg.slot != g.Slot { // The table is not in the new publication.
		t, err = pg.find(ctx, name)
	}
	if err != nil {
		pg.Close()
		return nil, nil, err
	}
	return pg, t, nil
}

// target returns the table to sync into: by default, the source's name in the caller's schema. The schema need not
// exist.
func (r request) target(ctx context.Context, t *relation) (ident catalog.Ident, err error) {
	name := syntax.Name{t.name}
	if given := r.args["target_table"]; given != "" {
		if name, err = syntax.ParseName(r.planner.Conn, given); err != nil {
			return ident, err
		}
	}
	ident, existing, err := r.planner.Locate(ctx, name, false)
	if fault.KindOf(err) == fault.NotFound && len(name) == 2 {
		return catalog.Ident{Schema: name[0], Name: name[1]}, nil
	} else if err == nil && ident.Schema == catalog.TempSchema {
		err = fault.Invalid.Errorf("a temporary table cannot be a target")
	}
	return ident, cmp.Or(err, catalog.CheckNotMaterialized(existing))
}

// admit refuses a source that would clash with another.
func (st state) admit(added source, t *relation, fanIn bool) error {
	for _, other := range st.inGroup(added.Group) {
		switch {
		case other.label() == added.label() || other.OID == added.OID:
			return fault.AlreadyExists.Errorf("the group %s already syncs %s, into %s; to copy it again, call sync.resync_table", other.Group, other.name(), other.target())
		case slices.Contains(t.relatives, other.OID):
			return fault.Invalid.Errorf("%s shares rows with %s, which this group syncs, since one is a partition of the other; use another group", t, other.name())
		}
	}
	for _, other := range st.into(added.target()) {
		switch {
		case !fanIn:
			return fault.Invalid.Errorf("%s is already the target of %s; to give it a further source, add fan_in => true", other.target(), other.label())
		case other.SCD2 != added.SCD2:
			return fault.Invalid.Errorf("%s and %s must agree on keep => 'scd2'", other.label(), added.label())
		}
	}
	return nil
}

// join publishes a table, readies its target, and stores the source.
func (s *Service) join(ctx context.Context, pg *server, added source, t *relation, fanIn bool) error {
	start, err := pg.logEnd(ctx)
	if err == nil {
		err = pg.publish(ctx, t)
	}
	if err == nil {
		t, err = pg.find(ctx, t.sql())
	}
	if err != nil {
		return err
	}
	return s.targets.take(ctx, func() error {
		if err := s.current().admit(added, t, fanIn); err != nil { // Another group may have taken the target since.
			return err
		}
		err := s.Lake.Transact(ctx, "", []catalog.Ident{added.target()}, func(ctx context.Context, tx Tx) error {
			target, err := s.prepare(ctx, tx, added, t.columns)
			old := readRecord(target, added)
			first := record{LSN: start, Instant: old.Instant, Membership: t.membership, Columns: t.columns, traits: t.traits, stored: old.stored}
			if added.Copied {
				first.Copy = added.Copy
			}
			first.write(tx, added)
			return err
		})
		if err != nil {
			return err
		}
		return s.update(func(st *state) { st.Sources = append(st.Sources, added) })
	})
}

// prepare checks a source's columns against those of the target's other active sources, and creates or extends the
// target. It returns the target as it was before, or nil.
func (s *Service) prepare(ctx context.Context, tx Tx, own source, columns []column) (*catalog.Table, error) {
	target, err := tx.Planner().Txn.Load(ctx, own.target())
	if err = cmp.Or(err, commit.CheckFormat(target, recordPrefix)); err != nil {
		return nil, err
	}
	for _, other := range s.current().into(own.target()) {
		if theirs := readRecord(target, other).Columns; other.label() != own.label() && other.Stopped == "" && theirs != nil {
			if places := difference(theirs, columns, "in "+other.label(), "in "+own.label()); places != "" {
				return nil, fault.Invalid.Errorf("the sources of %s must have the same columns, in the same order: %s", own.target(), places)
			}
		}
	}
	if err := tx.Exec("CREATE SCHEMA IF NOT EXISTS " + quote.Name(own.TargetSchema)); err != nil {
		return nil, err
	}
	if err := ensureTarget(ctx, tx, own, columns); err != nil || target == nil {
		return nil, err
	}
	if missing := missingProperties(target, columns, tx.Planner().HistoryRetention); missing != "" {
		err = tx.Exec("ALTER TABLE " + own.targetSQL() + " SET (" + missing + ")")
	}
	return target, err
}

// findSource looks a source up in the stored state, without asking PostgreSQL. A name may leave out its schema.
func (s *Service) findSource(r request) (source, error) {
	if _, err := s.findGroup(r.group()); err != nil {
		return source{}, err
	}
	given, sources := r.args["source_table"], s.current().inGroup(r.group())
	if name, err := syntax.ParseName(r.planner.Conn, given); err == nil {
		given = strings.Join(name, ".")
	}
	var names, bare []string
	for _, s := range sources {
		names, bare = append(names, s.name()), append(bare, s.Table)
	}
	i := quote.Match(given, names)
	if j := quote.Match(given, bare); i < 0 && j >= 0 && quote.Match(given, slices.Delete(bare, j, j+1)) < 0 {
		i = j
	}
	if i < 0 {
		return source{}, fault.NotFound.Errorf("the group %s does not sync %s%s", r.group(), given, fault.Suggest(given, names))
	}
	return sources[i], nil
}

// resyncTable copies a source again. It finds the table by name, so it also works after the table was dropped and
// recreated.
func (s *Service) resyncTable(ctx context.Context, r request) ([]any, error) {
	old, err := s.findSource(r)
	if err != nil {
		return nil, err
	}
	pg, t, err := s.connectToTable(ctx, old.Group, quote.Name(old.Schema)+"."+quote.Name(old.Table))
	if err != nil {
		return nil, err
	}
	defer pg.Close()
	next := old
	next.OID, next.Copy, next.Copied, next.Stopped = t.oid, rand.Text(), false, ""
	others := state{Sources: s.current().where(func(s source) bool { return s.label() != old.label() })}
	if err := others.admit(next, t, true); err != nil {
		return nil, err
	}
	err = s.Lake.Transact(ctx, "", []catalog.Ident{next.target()}, func(ctx context.Context, tx Tx) error {
		_, err := s.prepare(ctx, tx, next, t.columns)
		return err
	})
	if err == nil {
		err = s.update(func(st *state) { st.Sources[slices.IndexFunc(st.Sources, old.is)] = next })
	}
	if err != nil {
		return nil, err
	}
	s.resume(next.Group)
	if old.OID != next.OID {
		s.unpublish(ctx, pg, old)
	}
	s.noteWarning(next, t)
	return append(next.report(), s.warningOf(next)), nil
}

func (s *Service) removeTable(ctx context.Context, r request) ([]any, error) {
	old, err := s.findSource(r)
	if err != nil {
		return nil, err
	}
	drop := r.args["drop_target"] == "true"
	err = s.targets.take(ctx, func() error {
		if count := len(s.current().into(old.target())); drop && count > 1 {
			return fault.Invalid.Errorf("%s has %d sources, and can be dropped only with its last", old.target(), count)
		}
		if err := s.update(func(st *state) { st.Sources = slices.DeleteFunc(st.Sources, old.is) }); err != nil {
			return err
		}
		s.resume(old.Group)
		s.forget(ctx, old)
		if !drop {
			return nil
		}
		return s.Lake.Transact(ctx, "", nil, func(_ context.Context, tx Tx) error { return tx.Exec("DROP TABLE IF EXISTS " + old.targetSQL()) })
	})
	if slices.ContainsFunc(s.current().Sources, old.is) {
		return nil, err
	}
	if pg, err := s.connect(s.current().Groups[old.Group]); err == nil {
		defer pg.Close()
		s.unpublish(ctx, pg, old)
	}
	return old.report(), err
}

// unpublish takes a table out of the publication. A failure is harmless: its changes are then sent and ignored.
func (s *Service) unpublish(ctx context.Context, pg *server, old source) {
	if s.stateOf(old.Group)().inherited { // The original may still sync the table.
		return
	}
	if err := pg.unpublish(ctx, old.OID); err != nil {
		s.Logger.Warn("a table that is not synced stays in the publication", "source", old.label(), "publication", pg.slot, "error", err)
	}
}

// forget removes the record of a removed source. If that fails, the record does no harm.
func (s *Service) forget(ctx context.Context, old source) {
	s.progress.Delete(old.label())
	s.stalled.Delete(old.label())
	s.warnings.Delete(old.label())
	err := s.Lake.Transact(ctx, "", nil, func(ctx context.Context, tx Tx) error {
		target, err := tx.Planner().Txn.Load(ctx, old.target())
		if readRecord(target, old).stored != "" {
			tx.Planner().Txn.Edit(old.target(), func(*catalog.Table) ([]table.Update, error) {
				return []table.Update{table.NewRemovePropertiesUpdate([]string{recordPrefix + old.label()})}, nil
			})
		}
		return err
	})
	if err != nil {
		s.Logger.Warn("a table keeps the property of a source that is gone", "table", old.target(), "property", recordPrefix+old.label(), "error", err)
	}
}
