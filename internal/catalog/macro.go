package catalog

import (
	"slices"
	"strings"
)

// A macro is stored as an empty table with a reserved name, since tables are all that every catalog can hold.
// So it takes part in transactions, backups and the session's temporary schema with no code of its own.
const (
	scalarMacroPrefix = "flightlake_macro_"
	tableMacroPrefix  = "flightlake_table_macro_"

	// MacroFormat starts the names of that table's properties.
	MacroFormat = "flightlake.macro.v1."
	// MacroProperty has what follows the name in CREATE MACRO.
	MacroProperty = MacroFormat + "definition"
)

// MacroEntry returns the name of the table that stores a macro. Scalar macros and table macros do not share their names.
func MacroEntry(name string, isTable bool) string {
	if isTable {
		return tableMacroPrefix + strings.ToLower(name)
	}
	return scalarMacroPrefix + strings.ToLower(name)
}

// MacroOf is the inverse of MacroEntry. The name is "" if the entry stores no macro.
func MacroOf(entry string) (name string, isTable bool) {
	if name, found := strings.CutPrefix(entry, scalarMacroPrefix); found {
		return name, false
	}
	if name, found := strings.CutPrefix(entry, tableMacroPrefix); found {
		return name, true
	}
	return "", false
}

// IsMacro reports whether an entry's name is that of a macro's table.
func IsMacro(entry string) bool {
	name, _ := MacroOf(entry)
	return name != ""
}

// WithoutMacros takes the results of State.Tables, and leaves only the names that users know as tables and views.
func WithoutMacros(entries []string, err error) ([]string, error) {
	return slices.DeleteFunc(slices.Clone(entries), IsMacro), err
}

// Describe names an entry for a message, as in "macro main.f" or "table main.t".
func (i Ident) Describe() string {
	if name, _ := MacroOf(i.Name); name != "" {
		return "macro " + Ident{i.Schema, name}.String()
	}
	return "table " + i.String()
}
