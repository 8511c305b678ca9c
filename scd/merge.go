// Package scd generates the SQL, in DuckDB's dialect, that merges a source into a table by key: as
// a slowly changing dimension of type 1 or 2, or as a log of changes. It runs nothing itself.
//
// Every merge pairs each source row, an event, with the state of its key, and classifies the pair:
//
//	event           no live row     same tracked values    others
//	upsert          insert          nothing                update
//	delete          nothing         delete                 delete
//
// A Snapshot has a delete for each absent key. The types differ only in the rows that they then
// remove and add. Where events bring their own instants, a key may have several, and each is paired
// with the state that the one before it left.
package scd

import (
	"cmp"
	"maps"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/fault"
	"github.com/flightlake/flightlake/internal/mergerule"
	"github.com/flightlake/flightlake/internal/quote"
	"github.com/flightlake/flightlake/internal/types"
)

// role is what a merge does with a column of the table.
type role int

const (
	kept role = iota // The source does not supply it.
	key
	tracked
	untracked
	start
	end
	current
	surrogate
	changeType
)

type column struct {
	iceberg.NestedField
	role   role
	source string // The source's name for it.
	limits bool   // It is one of the filter columns.
	mergerule.Tolerance
}

// Merge is options that have been checked against a table and a source.
type Merge struct {
	options Options
	columns []*column
	source  []string
	// The source's columns that steer the merge, or "".
	operation, sequence, effective string

	err error
}

// New checks options against a table's schema and the names of a source's columns.
func New(options Options, schema *iceberg.Schema, source []string) (*Merge, error) {
	options.Apply = cmp.Or(options.Apply, Changes)
	if err := options.Validate(); err != nil {
		return nil, err
	}
	m := &Merge{options: options, source: source}
	for _, field := range schema.Fields() {
		m.columns = append(m.columns, &column{NestedField: field})
	}
	m.assignManaged()
	m.findSteering(source)
	m.assignSupplied(source)
	m.assignKeys()
	m.assignTracking()
	if m.err != nil {
		return nil, m.err
	}
	return m, nil
}

// Keys returns the names of the key columns.
func (m *Merge) Keys() []string { return names(m.withRole(key)) }

// Bounding returns the keys whose values in the source bound the rows that the merge can touch.
func (m *Merge) Bounding() []string {
	return names(slices.DeleteFunc(m.withRole(key), func(c *column) bool { return m.options.Apply == Snapshot && !c.limits }))
}

// Supplied maps the names of the source's columns that the table stores to the table's names.
func (m *Merge) Supplied() map[string]string {
	supplied := map[string]string{}
	for _, c := range m.withRole(key, tracked, untracked) {
		supplied[c.source] = c.Name
	}
	return supplied
}

// Stored returns those of a source's columns that a table made for it should have.
func (o Options) Stored(source []string) []string {
	return slices.DeleteFunc(slices.Clone(source), func(name string) bool {
		if o.Columns != nil {
			return !lists(o.Columns, name) && !lists(o.Keys, name)
		}
		return o.Apply != "" && lists([]string{cmp.Or(o.OperationColumn, ChangeTypeColumn), o.EffectiveColumn}, name)
	})
}

// Managed returns the columns, without ids, that the merge itself fills in a table made for it.
func (o Options) Managed() []iceberg.NestedField {
	var fields []iceberg.NestedField
	for _, c := range o.managed() {
		fields = append(fields, c.NestedField)
	}
	return fields
}

func (o Options) managed() (columns []*column) {
	add := func(name string, role role, t iceberg.Type) {
		if name != "" {
			columns = append(columns, &column{NestedField: iceberg.NestedField{Name: name, Type: t, Required: role != end}, role: role})
		}
	}
	add(o.SurrogateColumn, surrogate, iceberg.Int64Type{})
	if o.kind() != SCD1 {
		add(cmp.Or(o.StartColumn, mergerule.StartColumn), start, iceberg.TimestampTzType{})
	}
	if o.kind() == SCD2 {
		add(cmp.Or(o.EndColumn, mergerule.EndColumn), end, iceberg.TimestampTzType{})
	}
	if o.kind() == History {
		add(ChangeTypeColumn, changeType, iceberg.StringType{})
	}
	if o.CurrentValues == nil || lists(o.CurrentValues, "true") && lists(o.CurrentValues, "false") {
		add(o.CurrentColumn, current, iceberg.BooleanType{})
	} else {
		add(o.CurrentColumn, current, iceberg.StringType{})
	}
	return columns
}

func lists(names []string, name string) bool { return quote.Match(name, names) >= 0 }

func names(columns []*column) []string {
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = c.Name
	}
	return names
}

func (m *Merge) withRole(roles ...role) []*column {
	return slices.DeleteFunc(slices.Clone(m.columns), func(c *column) bool { return !slices.Contains(roles, c.role) })
}

// only returns the column with a role that at most one has, or nil.
func (m *Merge) only(role role) *column {
	if found := m.withRole(role); len(found) > 0 {
		return found[0]
	}
	return nil
}

func (m *Merge) failf(format string, args ...any) {
	if m.err == nil {
		m.err = fault.Invalid.Errorf(format, args...)
	}
}

// find returns the table's column of a name, or nil.
func (m *Merge) find(name string) *column {
	if i := quote.Match(name, names(m.columns)); i >= 0 {
		return m.columns[i]
	}
	return nil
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

func (m *Merge) findSteering(source []string) {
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
func (m *Merge) assignSupplied(source []string) {
	o := m.options
	for _, name := range source {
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
				hint = "if it is the current_column or surrogate_column, say so in every merge; "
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
		if c.limits = true; c.role != key {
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
		if c.MaxDelta = &delta; !mergerule.TakesDelta(types.Of(c.Type), delta) {
			m.failf("max_delta: column %q must be a number, and its delta at least 0, not %v", c.Name, delta)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(o.NullReplacement)) {
		compared("null_replacement", name).NullReplacement = new(o.NullReplacement[name])
	}
}
