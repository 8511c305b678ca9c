package pgsync

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/jackc/pglogrepl"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/service/lease"
)

const stateVersion = 1

// state is what admins have asked for. It is kept with the lease, where others may read it.
// A value is never changed once others can see it.
type state struct {
	Version int                   `json:"version"`
	Groups  map[string]groupState `json:"groups"`
	Sources []source              `json:"sources"`
}

type groupState struct {
	// Conninfo is encrypted with the cluster key.
	Conninfo string `json:"sealed_conninfo,omitempty"`
	// Slot is the publication's name too.
	Slot        string `json:"slot"`
	Publication uint32 `json:"publication_oid"`
	Enabled     bool   `json:"enabled"`
	// Confirmed is stored before PostgreSQL is told, so a slot that is further has been read by someone else.
	Confirmed pglogrepl.LSN `json:"confirmed"`
	// Owner is where this state was stored when it made the slot. inherited says that the state is a copy from there.
	Owner     lease.Place `json:"owner,omitzero"`
	inherited bool
}

// source is one table of one group.
type source struct {
	Group        string `json:"group"`
	Schema       string `json:"schema"`
	Table        string `json:"table"`
	OID          uint32 `json:"oid"`
	TargetSchema string `json:"target_schema"`
	TargetTable  string `json:"target_table"`
	SCD2         bool   `json:"scd2,omitempty"`
	// Copy identifies the initial copy that the target must have. Copied says that this copy has been committed.
	Copy   string `json:"copy"`
	Copied bool   `json:"copied"`
	// Stopped is why it needs a resync.
	Stopped string `json:"stopped,omitempty"`
}

func (s source) name() string         { return s.Schema + "." + s.Table }
func (s source) label() string        { return s.Group + "/" + s.name() }
func (s source) is(other source) bool { return s.label() == other.label() }
func (s source) kind() string         { return map[bool]string{false: "SCD1", true: "SCD2"}[s.SCD2] }
func (s source) target() catalog.Ident {
	return catalog.Ident{Schema: s.TargetSchema, Name: s.TargetTable}
}

func (st state) where(wanted func(source) bool) []source {
	return slices.DeleteFunc(slices.Clone(st.Sources), func(s source) bool { return !wanted(s) })
}

func (st state) inGroup(name string) []source {
	return st.where(func(s source) bool { return s.Group == name })
}

func (st state) into(target catalog.Ident) []source {
	return st.where(func(s source) bool { return s.target() == target })
}

func parseState(stored string) (st state, err error) {
	if stored != "" {
		err = json.Unmarshal([]byte(stored), &st)
	}
	if st.Version > stateVersion {
		return state{}, fault.Unsupported.Errorf("the state of sync has version %d, from a newer flightlake; this one reads up to %d", st.Version, stateVersion)
	} else if err != nil {
		return state{}, fmt.Errorf("read the state of sync: %w", err)
	}
	return st, nil
}

// IsIdle reports whether a stored state has no group to run.
func IsIdle(stored string) bool {
	st, err := parseState(stored)
	for _, group := range st.Groups {
		if group.Enabled {
			return false
		}
	}
	return err == nil
}

func (s *Service) current() state {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.state
}

// update changes the state durably, or not at all.
func (s *Service) update(edit func(*state)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.alive.Err() != nil {
		return fault.Unavailable.Errorf("the server is shutting down, or has lost the lease")
	}
	next := state{stateVersion, map[string]groupState{}, slices.Clone(s.state.Sources)}
	maps.Copy(next.Groups, s.state.Groups)
	edit(&next)
	data, err := json.Marshal(next)
	if err == nil {
		err = s.Term.SaveSync(string(data))
	}
	if err == nil {
		s.state = next
	}
	return err
}

func (s *Service) updateGroup(name string, edit func(*groupState)) error {
	return s.update(func(st *state) {
		if g, exists := st.Groups[name]; exists {
			edit(&g)
			st.Groups[name] = g
		}
	})
}

// stateOf returns a function for the latest state of a group.
func (s *Service) stateOf(name string) func() groupState {
	return func() groupState { return s.current().Groups[name] }
}

// stopSources marks all of a group's sources as needing a resync, after a gap in its log.
func (s *Service) stopSources(group, reason string) error {
	return s.update(func(st *state) {
		for i, source := range st.Sources {
			if source.Group == group {
				st.Sources[i].Stopped = cmp.Or(source.Stopped, reason)
			}
		}
	})
}

// updateSource does nothing if the source has since been removed or resynced.
func (s *Service) updateSource(old source, edit func(*source)) error {
	return s.update(func(st *state) {
		if i := slices.IndexFunc(st.Sources, func(other source) bool { return other.Copy == old.Copy }); i >= 0 {
			edit(&st.Sources[i])
		}
	})
}

// Writes reports whether a table is the target of a source. The Service may be nil.
func (s *Service) Writes(table catalog.Ident) bool {
	return s != nil && len(s.current().into(table)) > 0
}
