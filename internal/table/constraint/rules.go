// Package constraint stores the rules for a table's rows that Iceberg has no place for: whether the primary key is enforced,
// CHECK, defaults that are expressions, identity columns, JSON and ENUM.
//
// They are table properties that name columns by field id, so they follow a rename, and lapse with a dropped column, whichever
// engine makes the change. Any engine can also set a property, so the SQL in one is a user's, and has yet to pass the gate.
package constraint

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/catalog"
)

const (
	// RulesProperty holds the Rules as JSON.
	RulesProperty = "flightlake.constraints.v1"
	// identityPrefix and a field id name the property that has the last number which an identity column has given out.
	identityPrefix = "flightlake.identity.v1."
	// maxBytes bounds RulesProperty, which is part of every version of the table's metadata.
	maxBytes = 256 << 10
)

// families are what the names of this package's properties start with, in any version.
var families = []string{"flightlake.constraints.v", "flightlake.primary-key.v", "flightlake.identity.v"}

// Rules are those of one table.
type Rules struct {
	// KeyName is that of the primary key, if it was given one.
	KeyName string `json:"key-name,omitempty"`
	// Columns has fields of any depth, by id.
	Columns map[int]Column `json:"columns,omitempty"`
	Checks  []Check        `json:"checks,omitempty"`
}

// Column has the rules of one field.
type Column struct {
	// Default is SQL. A constant that Iceberg can store is the field's write-default instead.
	Default  string    `json:"default,omitempty"`
	Identity *Identity `json:"identity,omitempty"`
	JSON     bool      `json:"json,omitempty"`
	Enum     []string  `json:"enum,omitempty"`
}

// Identity says how a column numbers new rows.
type Identity struct {
	Always    bool  `json:"always,omitempty"`
	Start     int64 `json:"start"`
	Increment int64 `json:"increment"`
}

// Check is a condition that no row may make false.
type Check struct {
	Name  string `json:"name"`
	Parts []Part `json:"sql"`
}

// Part is a piece of a condition: some SQL, and then the name of a field, unless the id is 0.
type Part struct {
	Text  string `json:"text,omitempty"`
	Field int    `json:"field,omitempty"`
}

// Owns reports whether a property is one of this package's, which only a definition or a write may set.
func Owns(property string) bool {
	return slices.ContainsFunc(families, func(family string) bool { return strings.HasPrefix(property, family) })
}

// LastNumberProperty names the property with the last number of an identity column. Unlike the rows, it survives a rollback.
func LastNumberProperty(fieldID int) string { return identityPrefix + strconv.Itoa(fieldID) }

// Read returns a table's rules for the fields that it has. A view has none.
func Read(t *catalog.Table) (Rules, error) {
	rules := Rules{Columns: map[int]Column{}}
	if t.Metadata == nil {
		return rules, nil
	}
	properties := t.Metadata.Properties()
	for name := range properties {
		if Owns(name) && name != RulesProperty && name != PrimaryKeyProperty && !strings.HasPrefix(name, identityPrefix) {
			return rules, fault.Unsupported.Errorf("the property %s of table %s is from a newer flightlake; this one reads version 1", name, t.Ident)
		}
	}
	text, found := properties[RulesProperty]
	if !found {
		return rules, nil
	}
	var stored Rules
	if err := cmp.Or(checkSize(text), json.Unmarshal([]byte(text), &stored)); err != nil {
		return rules, fault.Invalid.Errorf("the property %s of table %s is damaged: %s", RulesProperty, t.Ident, err.Error())
	}
	for id, column := range stored.Columns {
		if column.Identity != nil && column.Identity.Increment == 0 {
			return rules, fault.Invalid.Errorf("the property %s of table %s is damaged: field %d has an increment of 0", RulesProperty, t.Ident, id)
		}
	}
	return stored.Within(t.Schema), nil
}

// Within returns the rules that fit a schema.
func (r Rules) Within(schema *iceberg.Schema) Rules {
	kept := Rules{Columns: map[int]Column{}}
	if len(schema.IdentifierFieldIDs) > 0 {
		kept.KeyName = r.KeyName
	}
	for id, column := range r.Columns {
		if _, found := schema.FindFieldByID(id); found && (column.Default != "" || column.Identity != nil || column.restricts()) {
			kept.Columns[id] = column
		}
	}
	for _, check := range r.Checks {
		if !slices.ContainsFunc(check.Paths(schema), isMissing) {
			kept.Checks = append(kept.Checks, check)
		}
	}
	return kept
}

// Encode returns the value of RulesProperty, which is "" if there are no rules.
func (r Rules) Encode() (string, error) {
	if r.KeyName == "" && len(r.Columns) == 0 && len(r.Checks) == 0 {
		return "", nil
	}
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(r)
	return strings.TrimSpace(text.String()), cmp.Or(err, checkSize(text.String()))
}

func checkSize(text string) error {
	if len(text) > maxBytes {
		return fault.Exhausted.Errorf("the constraints, defaults and ENUM values come to more than the limit of %d KiB", maxBytes>>10)
	}
	return nil
}

// KeyNameIn returns the name of the primary key, given that of its table.
func (r Rules) KeyNameIn(table string) string { return cmp.Or(r.KeyName, table+"_pkey") }

// Restricts reports whether there is a row that the rules refuse.
func (r Rules) Restricts() bool {
	return len(r.Checks) > 0 || slices.ContainsFunc(slices.Collect(maps.Values(r.Columns)), Column.restricts)
}

func (c Column) restricts() bool { return c.JSON || c.Enum != nil }

// Differ reports whether two versions of a table have other rules, or enforce another key.
func Differ(a, b *catalog.Table) bool {
	before, after := a.Metadata.Properties(), b.Metadata.Properties()
	return before[RulesProperty] != after[RulesProperty] || before[PrimaryKeyProperty] != after[PrimaryKeyProperty]
}
