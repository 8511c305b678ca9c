// Package quote is the only way for a name or a value to enter generated SQL.
package quote

import "strings"

// Name quotes an identifier.
func Name(name string) string {
	return `"` + strings.ReplaceAll(name, `"`, `""`) + `"`
}

// Text quotes a string value.
func Text(value string) string {
	quoted := "'" + strings.ReplaceAll(value, "'", "''") + "'"
	if strings.Contains(value, "\x00") {
		// The parser takes a C string, which a NUL would end.
		return "(" + strings.ReplaceAll(quoted, "\x00", "' || chr(0) || '") + ")"
	}
	return quoted
}

// Names quotes identifiers and joins them with commas.
func Names(names []string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = Name(name)
	}
	return strings.Join(quoted, ", ")
}

// Match finds name among candidates as SQL does: an exact match first, else the only one that
// differs in letter case alone. It returns -1 if there is none, or several.
func Match(name string, candidates []string) int {
	found, matches := -1, 0
	for i, candidate := range candidates {
		if candidate == name {
			return i
		}
		if strings.EqualFold(candidate, name) {
			found = i
			matches++
		}
	}
	if matches != 1 {
		return -1
	}
	return found
}
