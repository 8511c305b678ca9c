package matview

import (
	"fmt"
	"slices"

	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/sql/algebra"
)

// Some values are equal in SQL, and yet a function can tell them apart: 0.0 and -0.0, NaN and -NaN, or the intervals
// '1 month' and '30 days'. A group may have any of them as its key, and a partition may have several. So a touched
// row does not tell what such a function gives for the rest of its group.

const reasonEqualValues = "the query computes with a key that has several spellings, such as 0.0 and -0.0"

// spelling returns the SQL for what tells equal values of an expression apart. For most types DuckDB folds it to NULL.
func spelling(expr string) string {
	return fmt.Sprintf("if(regexp_matches(typeof(%s), 'FLOAT|DOUBLE|INTERVAL'), CAST(%[1]s AS VARCHAR), NULL)", expr)
}

// refuseSpellings returns conditions that fail with reasonEqualValues for a row in which a SELECT compares such a value.
func (j *join) refuseSpellings() (conditions []string) {
	for _, e := range j.onlyKnown(j.rel.Compared, -1) {
		if slices.ContainsFunc(e.Columns, func(c algebra.Column) bool { return !slices.Contains(j.columns[c.Input], c.Index) }) {
			continue // No key follows from it.
		}
		conditions = append(conditions, fmt.Sprintf("CASE WHEN %s IS NULL THEN true WHEN typeof(%s) IN ('FLOAT', 'DOUBLE') AND %[1]s NOT IN ('0.0', '-0.0', 'nan', '-nan') THEN true ELSE error(%[3]s) END",
			spelling(e.SQL), e.SQL, quote.Text(reasonEqualValues)))
	}
	return conditions
}

// showsCompared reports whether each key is just what the SELECT compares, and no function of that.
func (j *join) showsCompared() bool {
	return !slices.ContainsFunc(j.keys, func(key int) bool { return !j.rel.Items[key].IsAmong(j.rel.Compared) })
}

// onlyCompares reports whether the join does nothing with its inputs' columns but pass them on and equate them.
func (j *join) onlyCompares(further []*algebra.Expr) bool {
	conditions := slices.Concat(j.where, further)
	for _, i := range j.inputs {
		conditions = append(conditions, j.rel.Inputs[i].On...)
	}
	return !slices.ContainsFunc(j.keys, func(key int) bool { return !j.rel.Items[key].IsColumn() }) &&
		!slices.ContainsFunc(conditions, func(e *algebra.Expr) bool { return !e.Equates })
}
