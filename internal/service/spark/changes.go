package spark

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/exec/change"
	"github.com/flightlake/flightlake/internal/exec/dml"
	"github.com/flightlake/flightlake/internal/sql/mergerule"
	"github.com/flightlake/flightlake/internal/sql/syntax"
	"github.com/flightlake/flightlake/scd"
)

// The view that holds a merge's change set, and the columns that it has beside the table's.
const (
	changesView = "flightlake_changes"
	fileColumn  = "`$$file`"
	addColumn   = "`$$add`"
	countColumn = "`$$count`"
)

func (m *merge) settings(r *dml.Runner) map[string]string {
	settings := map[string]string{
		"spark.sql.ansi.enabled": "true", "spark.sql.caseSensitive": "false", "spark.sql.variable.substitute": "false", "spark.sql.parser.escapedStringLiterals": "false",
		// With effective_column, a level is a version of a key.
		"spark.sql.cteRecursionLevelLimit": "1000000", "spark.sql.cteRecursionRowLimit": "-1",
	}
	// Not the idempotency key: Spark's snapshot outlives an attempt that fails, and would pass for the write.
	for key, value := range m.options.SnapshotProperties {
		settings["spark.sql.iceberg.snapshot-property."+key] = value
	}
	if m.options.SkipDataSorting || r.Defaults.Unsorted {
		settings["spark.sql.iceberg.distribution-mode"] = "none"
	}
	return settings
}

// compute checks the merge, defines its change set as a view, and counts that. Stored is the table as the catalog has it, or nil.
func (m *merge) compute(ctx context.Context, r *dml.Runner, source []string, stored *catalog.Table) (result change.Result, err error) {
	if err := m.own.Enter(ctx, m.Place); err != nil {
		return result, err
	}
	if _, err := m.own.set(ctx, m.settings(r)); err != nil {
		return result, err
	}
	target, err := targetRows(stored, m.target)
	if err != nil {
		return result, fmt.Errorf("table %s: %w", m.target.Ident, err)
	}
	now, options := time.Now(), m.options
	if options.Where != "" {
		options.Where = withClockStopped(options.Where, now, m.target) + "\n"
	}
	var unspellable error
	d := dialect(ctx, r.Conn, m.columns, &unspellable)
	rules, err := scd.NewIn(d, options, m.target.Schema, source)
	if err != nil {
		return result, err
	}
	events := "(" + rules.Decode(m.rows, m.target.Ident.Name) + ")"
	fetch := func(sql string) ([][]string, error) {
		if unspellable != nil {
			return nil, unspellable
		}
		return m.own.fetch(ctx, sql)
	}
	some, err := fetch("SELECT 1 FROM " + events + " LIMIT 1")
	if err != nil || len(some) == 0 && m.options.Apply == scd.Changes {
		return result, err
	}
	if proceed, err := r.MayReplace(int64(len(some))); !proceed {
		return result, err
	}
	relations := scd.Relations{Events: events, Table: "(" + target + ")", Target: "(" + target + ")", Alias: m.target.Ident.Name, Now: now}
	if problems, err := fetch(firstOf(rules.Checks(relations))); err != nil {
		return result, err
	} else if len(problems) > 0 {
		return result, fault.Invalid.Errorf("table %s: %s", m.target.Ident, problems[0][0])
	}
	if _, err := fetch("CACHE LAZY TABLE " + changesView + " AS " + rules.Changes(relations)); err != nil {
		return result, err
	}
	counts, err := fetch(fmt.Sprintf("SELECT count_if(%s = 'I'), count_if(%[1]s = 'U'), count_if(%[1]s = 'D') FROM %s", countColumn, changesView))
	if err != nil {
		return result, err
	}
	result = change.Result{Inserted: number(counts[0][0]), Updated: number(counts[0][1]), Deleted: number(counts[0][2])}
	m.write = m.mergeSQL(d, options.Where, rules.Keys(), result.Updated+result.Deleted > 0)
	if limit := m.options.MaxDeleteFraction; limit != nil && result.Deleted > 0 {
		if counts, err = fetch(rules.LiveRows(relations)); err == nil {
			err = dml.CheckDeletes(m.target.Ident, result.Deleted, number(counts[0][0]), *limit)
		}
	}
	return result, err
}

// mergeSQL applies the change set. Spark's MERGE cannot match by position, but a stored row that changes is the one live row of its key within the filter.
func (m *merge) mergeSQL(d scd.Dialect, filter string, keys []string, removes bool) string {
	alias := name(m.target.Ident.Name)
	given := func(column string) string { return name(types.Hidden + "given " + column) } // So that the filter's names are the table's.
	var columns, renamed, keysOnly, values, assignments []string
	for _, column := range types.FieldNames(m.target.Schema.Fields()) {
		columns, renamed, values = append(columns, name(column)), append(renamed, name(column)+" AS "+given(column)), append(values, given(column))
		assignments = append(assignments, alias+"."+name(column)+" = "+given(column))
		keysOnly = append(keysOnly, "NULL")
		if slices.Contains(keys, column) {
			keysOnly[len(keysOnly)-1] = name(column)
		}
	}
	conditions := []string{fileColumn + " IS NOT NULL"}
	for _, key := range keys {
		conditions = append(conditions, mergerule.SameKey(alias+"."+name(key), given(key), true))
	}
	if filter != "" {
		conditions = append(conditions, "("+filter+")")
	}
	if end, ok := m.target.Schema.FindFieldByNameCaseInsensitive(cmp.Or(m.options.EndColumn, mergerule.EndColumn)); ok && m.options.As == scd.SCD2 {
		conditions = append(conditions, d.IsOpen(alias+"."+name(end.Name), types.Of(end.Type), m.options.OpenEnd))
	}
	branch := tableName(m.target.Ident, "branch_"+m.work)
	if !removes || m.options.As == scd.History {
		return fmt.Sprintf("INSERT INTO %s SELECT %s FROM %s WHERE %s", branch, strings.Join(columns, ", "), changesView, addColumn)
	}
	// A key that the table has twice is deleted once, or each of its rows would match twice.
	changes := fmt.Sprintf("SELECT %s, %s, %s FROM %s WHERE %[3]s UNION ALL SELECT DISTINCT %[5]s, 0, false FROM %[4]s WHERE NOT %[3]s AND %[2]s IS NOT NULL",
		strings.Join(renamed, ", "), fileColumn, addColumn, changesView, strings.Join(keysOnly, ", "))
	isNew := fmt.Sprintf("CASE WHEN %s IS NULL THEN true ELSE raise_error('a row to change has left the filter, which must choose the same rows each time') END", fileColumn)
	return fmt.Sprintf(`MERGE INTO %s AS %s USING (%s) AS %s ON %s
		WHEN MATCHED AND %s THEN UPDATE SET %s WHEN MATCHED THEN DELETE WHEN NOT MATCHED AND %s THEN INSERT (%s) VALUES (%s)`,
		branch, alias, changes, name("$$changes"), strings.Join(conditions, " AND "), addColumn,
		strings.Join(assignments, ", "), isNew, strings.Join(columns, ", "), strings.Join(values, ", "))
}

// withClockStopped writes an instant in place of a filter's calls for the time, since several of Spark's statements evaluate it.
func withClockStopped(filter string, now time.Time, target *catalog.Table) string {
	instant := fmt.Sprintf("timestamp_micros(%dL)", now.UnixMicro())
	day := "CAST(" + instant + " AS DATE)"
	values := map[string]string{
		"now": instant, "current_timestamp": instant, "current_date": day, "curdate": day,
		"localtimestamp": "CAST(" + instant + " AS TIMESTAMP_NTZ)", "unix_timestamp": fmt.Sprint(now.Unix(), "L"),
	}
	return syntax.ReplaceSparkWords(filter, func(word string, called bool) string {
		if _, isColumn := target.Schema.FindFieldByNameCaseInsensitive(word); isColumn && !called {
			return ""
		}
		return values[word]
	})
}

// number reads an integer that Spark has just counted.
func number(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64)
	return n
}

// firstOf makes one job of several checks.
func firstOf(checks []string) string {
	for i, check := range checks {
		checks[i] = fmt.Sprintf("SELECT %d AS place, problem FROM (%s) AS found(problem)", i, check)
	}
	return "SELECT problem FROM (" + strings.Join(checks, " UNION ALL ") + ") ORDER BY place LIMIT 1"
}

// targetRows returns Spark's query for the rows of a table with their addresses, in the columns that the merge is to give it.
func targetRows(stored, wanted *catalog.Table) (string, error) {
	items := []string{"CAST(NULL AS BIGINT) AS `$$row_id`", "0L AS `$$file`", "0L AS `$$pos`"} // An address need only differ from NULL.
	from := "(SELECT 1) WHERE false"
	if stored != nil && stored.Head() != nil {
		from = tableName(stored.Ident, "branch_"+stored.Branch())
	}
	for _, field := range wanted.Schema.Fields() {
		value, given := "NULL", types.SQL{Kind: types.Null}
		if stored != nil && stored.Head() != nil {
			if old, had := stored.Schema.FindFieldByID(field.ID); had {
				value, given = name(old.Name), types.Of(old.Type)
			}
		}
		converted, err := convert(field.Name, value, given, types.Of(field.Type), 0)
		if err != nil {
			return "", fmt.Errorf("column %q: %w", field.Name, err)
		}
		items = append(items, converted+" AS "+name(field.Name))
	}
	return "SELECT " + strings.Join(items, ", ") + " FROM " + from, nil
}
