package types

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/quote"
)

// Numbered names column i of a source. Its real names may be empty or repeated, which SQL does not allow.
func Numbered(i int) string { return fmt.Sprintf("#%d", i+1) }

// FindFields resolves a list of distinct column names.
func FindFields(fields []iceberg.NestedField, names []string) ([]iceberg.NestedField, error) {
	candidates, found, seen := FieldNames(fields), make([]iceberg.NestedField, len(names)), map[int]bool{}
	for i, name := range names {
		j := quote.Match(name, candidates)
		switch {
		case j < 0:
			return nil, fault.Invalid.Errorf("no column %q%s", name,
				cmp.Or(fault.Suggest(name, candidates), fmt.Sprintf("; the columns are %.300s", strings.Join(candidates, ", "))))
		case seen[j]:
			return nil, fault.Invalid.Errorf("column %q is given twice", name)
		}
		found[i], seen[j] = fields[j], true
	}
	return found, nil
}

// Assign returns a query for a source's rows as a table's fields. The source's columns are Numbered,
// and names says which field each goes to. The other fields take their defaults.
func Assign(source string, columns []Column, names []string, fields []iceberg.NestedField, rounding Rounding) (string, error) {
	if len(names) != len(columns) {
		return "", fault.Invalid.Errorf("expected %d values a row, for %.300s, but got %d", len(names), strings.Join(names, ", "), len(columns))
	}
	assigned, err := FindFields(fields, names)
	if err != nil {
		return "", err
	}
	positions := map[int]int{}
	for i, field := range assigned {
		positions[field.ID] = i
	}
	items := make([]string, len(fields))
	for j, field := range fields {
		if i, ok := positions[field.ID]; ok {
			items[j], err = Convert(quote.Name(Numbered(i)), columns[i].Type, field, rounding)
		} else {
			items[j], err = Default(field.WriteDefault, field.Type)
		}
		if err != nil {
			return "", err
		}
		items[j] += " AS " + quote.Name(field.Name)
	}
	return "SELECT " + strings.Join(items, ", ") + " FROM (" + source + ")", nil
}
