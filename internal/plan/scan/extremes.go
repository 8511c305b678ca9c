package scan

import (
	"fmt"

	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/scanplan"
)

// standIns are two rows that replace those of some files. One has the least value of each column that the query
// uses only in min and max, and counts for all the rows. The other has the greatest, and counts for none.
type standIns struct {
	rows            int64
	least, greatest []iceberg.Literal
}

// hasExactBounds reports whether a manifest has a file's real extremes in some columns, and SQL can spell them.
func hasExactBounds(file scanplan.File, columns []iceberg.NestedField) bool {
	for _, column := range columns {
		lower, upper, exact := file.Extremes(column)
		if !exact || !types.HasExactText(lower) || !types.HasExactText(upper) {
			return false
		}
	}
	return true
}

func (s *standIns) add(file scanplan.File, rows int64, columns []iceberg.NestedField) {
	if s.rows == 0 {
		s.least, s.greatest = make([]iceberg.Literal, len(columns)), make([]iceberg.Literal, len(columns))
	}
	s.rows += rows
	for i, column := range columns {
		lower, upper, _ := file.Extremes(column)
		if lower == nil {
			continue
		}
		if s.least[i] == nil || types.ToStored(lower).Cmp(types.ToStored(s.least[i])) < 0 {
			s.least[i] = lower
		}
		if s.greatest[i] == nil || types.ToStored(upper).Cmp(types.ToStored(s.greatest[i])) > 0 {
			s.greatest[i] = upper
		}
	}
}

// values returns the rows for VALUES. Each starts with the group's constants, and ends in its weight.
func (s *standIns) values(group string, columns []iceberg.NestedField) []string {
	row := func(extremes []iceberg.Literal, weight int64) string {
		text := "(" + group
		for i, column := range columns {
			text += types.Constant(extremes[i], column.Type) + ", "
		}
		return fmt.Sprint(text, weight, ")")
	}
	if len(columns) == 0 {
		return []string{row(nil, s.rows)}
	}
	return []string{row(s.least, s.rows), row(s.greatest, 0)}
}
