package pgsync

import (
	"crypto/rand"
	"fmt"
	"strings"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/service/lease"
)

// A copy of a lake has a copy of the groups, and so knows the original's slots. If it read one, the original would lose
// those changes for good. So each group names the place of the state that made its slot. In any other place the group is
// inherited: it does nothing with that slot or its publication, until an admin gives it new ones or takes the old ones over.

// newSlotName has a random part, which keeps two lakes with the same group off each other's slots.
func newSlotName(group string) string {
	return strings.ToLower("flightlake_" + strings.ReplaceAll(group, "-", "_") + "_" + rand.Text()[:8])
}

// findPlace is called once, before any group runs. It updates the owner of each group that has only been moved, or is
// from a release that stored no owner.
func (s *Service) findPlace() error {
	if len(s.state.Groups) == 0 {
		return nil
	}
	here, err := s.place()
	if err != nil {
		return err
	}
	changed := false
	for name, g := range s.state.Groups {
		if g.Owner != here && s.Term.Continues(here, g.Owner) {
			g.Owner, changed = here, true
		}
		g.inherited = g.Owner != here
		s.state.Groups[name] = g
		if g.inherited {
			s.Logger.Warn("a sync group is not running", "group", name, "error", g.errInherited(name))
		}
	}
	if changed {
		if err := s.update(func(*state) {}); err != nil { // The next change of the state stores it too.
			s.Logger.Warn("the owner of the sync groups is not stored yet", "error", err)
		}
	}
	return nil
}

func (s *Service) place() (lease.Place, error) {
	here, err := s.Term.Place()
	if err != nil {
		return here, fmt.Errorf("tell this lake from its copies: %w", err)
	}
	return here, nil
}

func (g groupState) errInherited(name string) error {
	return fault.Invalid.Errorf("this lake is a copy, and the replication slot %s belongs to the original; "+
		"to sync beside the original, call sync.resync_table for each table, which makes a new slot; "+
		"if the original is gone for good, go on with its slot by CALL sync.enable_group(%s, take_over => true)", g.Slot, quote.Text(name))
}

// assignNewSlot gives an inherited group a new slot name, and makes pg use it. The slot is created later.
func (s *Service) assignNewSlot(name string, pg *server) error {
	here, err := s.place()
	if err != nil {
		return err
	}
	if err := s.stopSources(name, "this lake is a copy, whose group has had a new replication slot since"); err != nil {
		return err
	}
	pg.slot = newSlotName(name)
	return s.updateGroup(name, func(g *groupState) {
		*g = groupState{Conninfo: g.Conninfo, Enabled: g.Enabled, Slot: pg.slot, Owner: here}
	})
}
