package pgsync

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/flightlake/flightlake/internal/base/fault"
)

// cleanupTimeout bounds the clean-up in PostgreSQL after a call has failed or been cancelled.
const cleanupTimeout = 15 * time.Second

func (s *Service) findGroup(name string) (groupState, error) {
	groups := s.current().Groups
	g, exists := groups[name]
	if !exists {
		return g, fault.NotFound.Errorf("no sync group %s%s", name, cmp.Or(fault.Suggest(name, slices.Sorted(maps.Keys(groups))), "; make one with sync.create_group"))
	}
	return g, nil
}

func (s *Service) createGroup(ctx context.Context, r request) ([]any, error) {
	name := r.args["name"]
	if _, err := s.findGroup(name); err == nil {
		return nil, fault.AlreadyExists.Errorf("the sync group %s already exists", name)
	}
	here, err := s.place()
	if err != nil {
		return nil, err
	}
	slot := newSlotName(name)
	g := groupState{Conninfo: s.Key.Seal(r.args["conninfo"]), Slot: slot, Enabled: true, Owner: here}
	pg, err := s.connect(g)
	if err != nil {
		return nil, err
	}
	defer pg.Close()
	if err := pg.checkSetup(ctx); err != nil {
		return nil, err
	}
	// Store the group first, so that a crash cannot leave a slot that nobody knows of.
	if err := s.update(func(st *state) { st.Groups[name] = g }); err != nil {
		return nil, err
	}
	if err := s.renew(ctx, name, pg); err != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
		defer cancel()
		if pg.dropReplication(ctx) == nil { // Or else the group stays, to be dropped later.
			err = errors.Join(err, s.update(func(st *state) { delete(st.Groups, name) }))
		}
		return nil, err
	}
	s.resume(name)
	return []any{name, slot}, nil
}

func (s *Service) dropGroup(ctx context.Context, r request) ([]any, error) {
	name := r.args["name"]
	g, err := s.findGroup(name)
	if err != nil {
		return nil, err
	}
	s.suspend(name)
	defer s.resume(name)
	if err := s.dropReplication(ctx, g); err != nil && r.args["force"] != "true" {
		return nil, fault.Unavailable.Errorf("the slot %s could not be dropped, and would keep PostgreSQL's log; if that server is gone, add force => true: %w", g.Slot, err)
	}
	sources := s.current().inGroup(name)
	err = s.update(func(st *state) {
		delete(st.Groups, name)
		st.Sources = slices.DeleteFunc(st.Sources, func(s source) bool { return s.Group == name })
	})
	if err != nil {
		return nil, err
	}
	for _, source := range sources {
		s.forget(ctx, source)
	}
	return []any{name, g.Slot}, nil
}

// dropReplication drops a group's slot and publication, unless they are another lake's.
func (s *Service) dropReplication(ctx context.Context, g groupState) error {
	if g.inherited {
		return nil
	}
	pg, err := s.connect(g)
	if err != nil {
		return err
	}
	defer pg.Close()
	return pg.dropReplication(ctx)
}

// enableGroup also takes a new password or address, once that is known to lead to the group's slot.
func (s *Service) enableGroup(ctx context.Context, r request) ([]any, error) {
	name := r.args["name"]
	g, err := s.findGroup(name)
	if err != nil {
		return nil, err
	}
	if g.inherited {
		if r.args["take_over"] != "true" {
			return nil, g.errInherited(name)
		}
		if g.Owner, err = s.place(); err != nil {
			return nil, err
		}
	}
	if conninfo := r.args["conninfo"]; conninfo != "" {
		g.Conninfo = s.Key.Seal(conninfo)
		if err := s.checkSameServer(ctx, g); err != nil {
			return nil, err
		}
		s.suspend(name)
	}
	defer s.resume(name)
	return []any{name, g.Slot}, s.updateGroup(name, func(stored *groupState) {
		stored.Enabled, stored.Conninfo = true, g.Conninfo
		stored.Owner, stored.inherited = g.Owner, false
	})
}

func (s *Service) checkSameServer(ctx context.Context, g groupState) error {
	pg, err := s.connect(g)
	if err != nil {
		return err
	}
	defer pg.Close()
	switch publication, err := pg.publication(ctx); {
	case err != nil:
		return fault.Unavailable.Errorf("%w", err)
	case publication == 0:
		return fault.Invalid.Errorf("that database has no publication %s, and so is not this group's; for another, make a new group", g.Slot)
	}
	return nil
}

func (s *Service) disableGroup(_ context.Context, r request) ([]any, error) {
	name := r.args["name"]
	g, err := s.findGroup(name)
	if err == nil {
		err = s.updateGroup(name, func(g *groupState) { g.Enabled = false })
	}
	if err == nil {
		s.suspend(name)
	}
	return []any{name, g.Slot}, err
}

// repairSlot gives a group a new slot if its own is lost or inherited. It is called before a source is copied.
func (s *Service) repairSlot(ctx context.Context, name string, pg *server) error {
	if s.stateOf(name)().inherited {
		if err := s.assignNewSlot(name, pg); err != nil {
			return err
		}
	}
	_, loss, err := pg.inspect(ctx, s.stateOf(name))
	if err != nil || loss == "" {
		return err
	}
	s.suspend(name)
	defer s.resume(name)
	if err := s.stopSources(name, loss); err != nil {
		return err
	}
	return s.renew(ctx, name, pg)
}

// renew makes a new slot. It first clears the confirmed position, so that after a crash the new slot is not mistaken
// for the old.
func (s *Service) renew(ctx context.Context, name string, pg *server) error {
	if err := s.updateGroup(name, func(g *groupState) { g.Confirmed = 0 }); err != nil {
		return err
	}
	publication, start, err := pg.establish(ctx)
	if err != nil {
		return err
	}
	return s.updateGroup(name, func(g *groupState) { g.Publication, g.Confirmed = publication, start })
}
