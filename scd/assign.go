package scd

import (
	"cmp"
	"maps"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/sql/mergerule"
)

func (m *Merge) failf(format string, args ...any) {
	if m.err == nil {
		m.err = fault.Invalid.Errorf(format, args...)
	}
}

// need is find for a column that an option names. If it is missing, the result is a harmless stand-in.
func (m *Merge) need(option, name string) *column {
	if c := m.find(name); c != nil {
		return c
	}
	m.failf("%s: the table has no column %q%s", option, name, fault.Suggest(name, names(m.columns)))
	return &column{NestedField: iceberg.NestedField{Name: name, Type: iceberg.UnknownType{}}}
}

var managedOptions = map[role]string{
	start: "start_column", end: "end_column", current: "current_column", surrogate: "surrogate_column", changeType: "HISTORY",
}

func (m *Merge) assignManaged() {
	if m.options.CurrentValues != nil && m.options.CurrentColumn == "" { // Not for Validate, since a table may supply the column.
		m.failf("current_values needs current_column")
	}
	for _, wanted := range m.options.managed() {
		option := managedOptions[wanted.role]
		c := m.need(option, wanted.Name)
		t := types.Of(c.Type)
		switch {
		case c.role != kept:
			m.failf("%s: column %q is already the %s", option, c.Name, managedOptions[c.role])
		case (wanted.role == start || wanted.role == end) && t.Kind != types.Date && !t.Kind.IsTimestamp():
			m.failf("%s: column %q is %s, not DATE, TIMESTAMP or TIMESTAMPTZ", option, c.Name, t.Text)
		case wanted.role == surrogate && !t.Kind.IsInteger(), wanted.role == changeType && t.Kind != types.Varchar:
			m.failf("%s: column %q is %s, not %s", option, c.Name, t.Text, types.Of(wanted.Type).Text)
		case wanted.role == end && c.Required && m.options.OpenEnd == "":
			m.failf("%s: column %q is NOT NULL, so open versions need open_end", option, c.Name)
		}
		c.role = wanted.role
	}
}

func (m *Merge) findSteering() {
	source := m.source
	locate := func(option, name string) string {
		i := quote.Match(name, source)
		if i >= 0 {
			return source[i]
		}
		if name != "" {
			m.failf("%s: the source has no column %q%s", option, name, fault.Suggest(name, source))
		}
		return ""
	}
	if m.operation = locate("operation_column", m.options.OperationColumn); m.operation == "" && lists(source, ChangeTypeColumn) {
		m.operation = locate("", ChangeTypeColumn)
	}
	m.sequence, m.effective = locate("sequence_column", m.options.SequenceColumn), locate("effective_column", m.options.EffectiveColumn)
	for _, name := range m.options.Columns {
		locate("columns", name)
		m.need("columns", name)
	}
	for _, name := range m.options.IgnoredColumns {
		if !lists(source, name) {
			m.need("ignored_columns", name)
		}
	}
	if m.options.DeleteValue != nil && m.operation == "" {
		m.failf("delete_value needs an operation_column")
	}
}

// assignSupplied pairs the source's columns with the table's. Either side's must all be accounted for.
func (m *Merge) assignSupplied() {
	o := m.options
	for _, name := range m.source {
		c, steers := m.find(name), name == m.operation || name == m.sequence || name == m.effective
		switch {
		case o.Columns != nil && !lists(o.Columns, name) && !lists(o.Keys, name):
		case c != nil && c.source != "":
			m.failf("the source has the column %q twice", name)
		case c != nil && c.role == kept:
			c.role, c.source = tracked, name
		case steers || lists(o.IgnoredColumns, name):
		case c != nil:
			m.failf("the source has the column %q, which the merge fills itself; leave it out, or list it in ignored_columns", name)
		default:
			m.failf("the source has the column %q, which the table lacks%s", name,
				cmp.Or(fault.Suggest(name, names(m.columns)), "; list it in ignored_columns, or set evolve_schema"))
		}
	}
	for _, c := range m.withRole(kept) {
		if o.Columns == nil && !lists(o.IgnoredColumns, c.Name) {
			hint := ""
			if o.kind() == SCD2 {
				hint = "if it is the current_column or surrogate_column, give that option; "
			}
			m.failf("the source lacks the column %q; %sto keep its stored values, list the others in columns", c.Name, hint)
		}
	}
}

func (m *Merge) assignKeys() {
	if len(m.options.Keys) == 0 {
		m.failf("a merge needs keys: set the option keys, or give the table a PRIMARY KEY")
	}
	for _, name := range m.options.Keys {
		c := m.need("keys", name)
		if c.source == "" {
			m.failf("keys: the source does not supply the column %q", c.Name)
		}
		c.role = key
	}
	for _, name := range m.options.FilterColumns {
		c := m.need("filter_columns", name)
		c.limits = true
		if c.role != key {
			m.failf("filter_columns: %q is not a key", c.Name)
		}
	}
}

func (m *Merge) assignTracking() {
	o := m.options
	for _, name := range o.TrackedColumns {
		if c := m.need("tracked_columns", name); c.role != tracked || lists(o.IgnoredColumns, name) {
			m.failf("tracked_columns: %q is a key, is ignored, or does not come from the source", c.Name)
		}
	}
	for _, name := range o.IgnoredColumns {
		if lists(o.Keys, name) {
			m.failf("ignored_columns: %q is a key", name)
		}
	}
	for _, c := range m.withRole(tracked) {
		// An event's instant differs every time, so tracking it would make every event a change.
		unlisted := !lists(o.TrackedColumns, c.Name) && (o.TrackedColumns != nil || c.source == m.effective || c.source == m.operation)
		if unlisted || lists(o.IgnoredColumns, c.Name) {
			c.role = untracked
		}
	}
	compared := func(option, name string) *column {
		c := m.need(option, name)
		if c.role != tracked || c.MaxDelta != nil {
			m.failf("%s: column %q is not tracked, or already has a max_delta", option, c.Name)
		}
		return c
	}
	for _, name := range slices.Sorted(maps.Keys(o.MaxDelta)) {
		c, delta := compared("max_delta", name), o.MaxDelta[name]
		c.MaxDelta = &delta
		if !mergerule.TakesDelta(types.Of(c.Type), delta) {
			m.failf("max_delta: column %q must be a number, and its delta at least 0, not %v", c.Name, delta)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(o.NullReplacement)) {
		compared("null_replacement", name).NullReplacement = new(o.NullReplacement[name])
	}
}
