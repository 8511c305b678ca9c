package changefeed

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/sql/mergerule"
	"github.com/flightlake/flightlake/internal/sql/syntax"
)

const (
	// SignColumn is -1 for a row that is lost, and 1 for one that is gained.
	SignColumn = `"` + types.Hidden + `sign"`
	stepColumn = `"` + types.Hidden + `step"`
)

func layerName(i int) string { return types.Hidden + "layer" + strconv.Itoa(i) }

// Rows returns a query for the changes in some of the table's fields, with the SignColumn. A change to other fields
// alone gives no row. Layer says what the names in the query stand for.
func (f *Feed) Rows(fields []iceberg.NestedField) syntax.UserSQL {
	return syntax.Sprintf("SELECT %s FROM (%s)", strings.Join(append(names(fields), SignColumn), ", "), f.net(fields, false))
}

// Changes returns the query of table_changes. Rows are paired by the keys, if there are any, and by their lineage.
func (f *Feed) Changes(keys []iceberg.NestedField) syntax.UserSQL {
	fields, lineage := f.table.Schema().Fields(), f.table.HasLineage()
	added := []string{mergerule.ChangeTypeColumn}
	items := []string{fmt.Sprintf("CASE WHEN %s THEN if(%s < 0, 'B', 'U') ELSE if(%[2]s < 0, 'D', 'I') END", f.isPaired(keys, lineage), SignColumn)}
	order := ""
	if f.commits != nil {
		var ids, times []int64
		for _, commit := range f.commits {
			ids, times = append(ids, commit.SnapshotID), append(times, commit.at*1000)
		}
		added = append(added, "__snapshot_id", "__committed_at")
		items = append(items, pick(ids, stepColumn), "make_timestamptz("+pick(times, stepColumn)+")")
		order = " ORDER BY " + stepColumn + ", " + SignColumn
	}
	columns := names(fields)
	for i, field := range fields {
		if quote.Match(field.Name, added) >= 0 { // As in a HISTORY table.
			columns[i] += " AS " + quote.Name(field.Name+"_1")
		}
	}
	for i, name := range added {
		columns = append(columns, items[i]+" AS "+name)
	}
	return syntax.Sprintf("SELECT %s FROM (%s)%s", strings.Join(columns, ", "), f.net(fields, lineage), order)
}

// isPaired returns the condition that a row is one half of an update. A row whose key changed is none, whatever its
// lineage, or a merge by that key would keep the old row.
func (f *Feed) isPaired(keys []iceberg.NestedField, lineage bool) string {
	if !f.losesAndGains() {
		return "false"
	}
	within := func(columns ...string) string {
		return fmt.Sprintf("(count(*) OVER (PARTITION BY %s) = 2 AND sum(%s) OVER (PARTITION BY %[1]s) = 0)", strings.Join(append(columns, stepColumn), ", "), SignColumn)
	}
	ways := []string{"false"}
	if keys != nil {
		ways = append(ways, within(names(keys)...))
	}
	if lineage {
		ways = append(ways, types.RowIDColumn+" IS NOT NULL AND "+within(append(names(keys), types.RowIDColumn)...))
	}
	return strings.Join(ways, " OR ")
}

func (f *Feed) losesAndGains() bool {
	for _, signs := range f.signs {
		if signs[0] && signs[1] {
			return true
		}
	}
	return false
}

// net returns the rows that are left once those lost and gained in a step have cancelled out, with their sign and step.
func (f *Feed) net(fields []iceberg.NestedField, lineage bool) string {
	columns, same := append(names(fields), stepColumn), append(identity(fields), stepColumn)
	if lineage {
		columns, same = append(columns, types.RowIDColumn), append(same, types.RowIDColumn)
	}
	rows := f.stored(fields)
	if !f.losesAndGains() {
		return rows
	}
	const total = `"` + types.Hidden + `total"`
	rows = fmt.Sprintf("SELECT %s, CAST(sum(%s) AS BIGINT) AS %s FROM (%s) GROUP BY %s", strings.Join(columns, ", "), SignColumn, total, rows, strings.Join(same, ", "))
	rows = fmt.Sprintf("SELECT %s, unnest(repeat([sign(%s)], abs(%[2]s))) AS %s FROM (%s) WHERE %[2]s <> 0", strings.Join(columns, ", "), total, SignColumn, rows)
	if lineage { // A row that is deleted and inserted again has a new id, but is no change.
		return Unmatched(rows, fields, stepColumn)
	}
	return rows
}

// stored returns the rows of all layers.
func (f *Feed) stored(fields []iceberg.NestedField) string {
	columns := strings.Join(append(names(fields), types.RowIDColumn), ", ")
	var scans []string
	for i, l := range f.layers {
		tag := pick(l.tags, types.FileColumn+" + 1")
		scans = append(scans, fmt.Sprintf("SELECT %s, sign(%s) AS %s, abs(%[2]s) AS %[4]s FROM %s", columns, tag, SignColumn, stepColumn, quote.Name(layerName(i))))
	}
	if scans == nil {
		return fmt.Sprintf("SELECT *, CAST(0 AS BIGINT) AS %s, 0 AS %s, 0 AS %s FROM (%s)", types.RowIDColumn, SignColumn, stepColumn,
			types.NoRows(types.Columns(f.table.Schema().Fields())))
	}
	return strings.Join(scans, " UNION ALL ")
}

// Unmatched returns the rows of a query with a SignColumn, less each pair that has opposite signs and the same values in
// some fields and further columns. The rows keep all their columns.
func Unmatched(rows string, fields []iceberg.NestedField, further ...string) string {
	return fmt.Sprintf("FROM (%s) QUALIFY row_number() OVER (PARTITION BY %s, %s) <= %[3]s * sum(%[3]s) OVER (PARTITION BY %[2]s)",
		rows, strings.Join(append(identity(fields), further...), ", "), SignColumn)
}

// identity returns the expressions in which two rows must agree to be the same. SQL alone takes -0.0 for 0.0.
func identity(fields []iceberg.NestedField) []string {
	exprs := names(fields)
	for _, field := range fields {
		if isFloat(field.Type) {
			exprs = append(exprs, fmt.Sprintf("(%s = 0 AND signbit(%[1]s))", quote.Name(field.Name)))
		} else if types.Contains(field.Type, isFloat) {
			exprs = append(exprs, "CAST("+quote.Name(field.Name)+" AS VARCHAR)")
		}
	}
	return exprs
}

func isFloat(t iceberg.Type) bool { return types.Of(t).Kind.IsFloat() }

func names(fields []iceberg.NestedField) (quoted []string) {
	for _, field := range fields {
		quoted = append(quoted, quote.Name(field.Name))
	}
	return quoted
}

// pick returns the SQL for one of some numbers, by its place from 1. DuckDB reads a text far faster than a long list.
func pick[N int | int64](numbers []N, place string) string {
	if len(numbers) > 0 && slices.Min(numbers) == slices.Max(numbers) {
		return fmt.Sprintf("CAST(%d AS BIGINT)", numbers[0])
	}
	return fmt.Sprintf("CAST('%s' AS BIGINT[])[%s]", strings.ReplaceAll(fmt.Sprint(numbers), " ", ","), place)
}
