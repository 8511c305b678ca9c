// Package scd generates the SQL that merges a source into a table by key: as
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
//
// # Why the change set is right
//
// The caller evaluates Decode once, runs Checks, and only then Changes, all on one version of the table.
//
//  1. Checks refuses a key that has two events at one instant, or that an event finds twice among the live rows.
//     So an event meets one state at most, and the table above gives it one outcome, whatever the order of the rows.
//  2. A key's events are numbered by their instants, and each is paired with the state that the one before it left.
//     So a batch does what its events would do one at a time. Keys never affect each other, but for the numbers
//     of a surrogate column, which are handed out last and in a fixed order.
//  3. Where a table keeps history, Checks refuses an instant that is not later than all that its key has stored.
//     A version is closed at the instant at which the next one opens, so a key's versions never overlap.
//     With a ledger, SCD2 instead rebuilds the versions from the earliest instant on: see timeline.go.
//  4. A stored row is removed by its address, which the first step to replace or delete it uses up. So no row is
//     removed twice, and none that the merge has not read.
//  5. Relations.Target may lack only rows that match no event in the Bounding keys. Such a row is paired with no
//     event, and in a Snapshot it lies outside the filter columns, so the merge would have left it alone.
//
// ledger.go explains how the result is kept from depending on the order of batches.
// That no other writer has changed those rows in the meantime is for the commit to check.
package scd

import (
	"cmp"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/sql/mergerule"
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
	quoted string
	role   role
	source string // The source's name for it.
	limits bool   // It is one of the filter columns.
	mergerule.Tolerance
}

// Merge is options that have been checked against a table and a source.
type Merge struct {
	hidden
	dialect Dialect
	options Options
	columns []*column
	source  []string
	// The source's columns that steer the merge, or "".
	operation, sequence, effective string

	err error
}

// Dialect is how an engine spells SQL.
type Dialect = mergerule.Dialect

// New checks options against a table's schema and the names of a source's columns. The merge's SQL is DuckDB's.
func New(options Options, schema *iceberg.Schema, source []string) (*Merge, error) {
	return NewIn(mergerule.DuckDB, options, schema, source)
}

// NewIn is New for the SQL of another engine. Options.Where, and all SQL given to the merge, must be that engine's too.
func NewIn(dialect Dialect, options Options, schema *iceberg.Schema, source []string) (*Merge, error) {
	options.Apply = cmp.Or(options.Apply, Changes)
	if err := options.Validate(); err != nil {
		return nil, err
	}
	m := &Merge{hidden: hiddenIn(dialect), dialect: dialect, options: options, source: source}
	for _, field := range schema.Fields() {
		m.columns = append(m.columns, &column{NestedField: field, quoted: dialect.Name(field.Name)})
	}
	m.assignManaged()
	m.findSteering()
	m.assignSupplied()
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

// find returns the table's column of a name, or nil.
func (m *Merge) find(name string) *column {
	if i := quote.Match(name, names(m.columns)); i >= 0 {
		return m.columns[i]
	}
	return nil
}
