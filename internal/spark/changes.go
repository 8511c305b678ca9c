package spark

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/change"
	"github.com/flightlake/flightlake/internal/commit"
	"github.com/flightlake/flightlake/internal/dml"
	"github.com/flightlake/flightlake/internal/fault"
	"github.com/flightlake/flightlake/internal/mergerule"
	"github.com/flightlake/flightlake/internal/quote"
	"github.com/flightlake/flightlake/internal/types"
	"github.com/flightlake/flightlake/scd"
)

// These stand, in the SQL of the rules, for what only Spark can read.
const (
	filterName = `"$$filter"`
	sourceName = `"$$source"`
	eventsName = `"$$incoming"`
	targetName = `"$$target"`
	branchName = `"$$branch"`
)

const changesView = "flightlake_changes"

func (m *merge) settings(r *dml.Runner) map[string]string {
	settings := map[string]string{
		"spark.sql.ansi.enabled": "true", "spark.sql.caseSensitive": "false", "spark.sql.variable.substitute": "false", "spark.sql.parser.escapedStringLiterals": "false",
		// With effective_column, a level is a version of a key.
		"spark.sql.cteRecursionLevelLimit": "1000000", "spark.sql.cteRecursionRowLimit": "-1",
	}
	for key, value := range commit.Summary(m.options.SnapshotProperties, m.options.IdempotencyKey) {
		settings["spark.sql.iceberg.snapshot-property."+key] = value
	}
	if m.options.SkipDataSorting || r.Unsorted {
		settings["spark.sql.iceberg.distribution-mode"] = "none"
	}
	return settings
}

// compute checks the merge, defines its change set as a view, and counts that. Stored is the table as the catalog has it, or nil.
func (m *merge) compute(ctx context.Context, r *dml.Runner, rules *scd.Merge, stored *catalog.Table) (result change.Result, err error) {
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
	d := dialect{r.Conn, map[string]string{filterName: m.options.Where + "\n", sourceName: "(" + m.rows + ")", targetName: "(" + target + ")"}, m.columns}
	events, err := d.translate("(" + rules.Decode("FROM "+sourceName, m.target.Ident.Name) + ")")
	if err != nil {
		return result, err
	}
	d.verbatim[eventsName] = events
	fetch := func(sql string) ([][]string, error) {
		sql, err := d.translate(sql)
		if err != nil {
			return nil, err
		}
		return m.own.fetch(ctx, sql)
	}
	some, err := fetch("SELECT 1 FROM " + eventsName + " LIMIT 1")
	if err != nil || len(some) == 0 && m.options.Apply == scd.Changes {
		return result, err
	}
	if proceed, err := r.MayReplace(int64(len(some))); !proceed {
		return result, err
	}
	relations := scd.Relations{Events: eventsName, Table: targetName, Target: targetName, Alias: m.target.Ident.Name, Now: time.Now()}
	if problems, err := fetch(firstOf(rules.Checks(relations))); err != nil {
		return result, err
	} else if len(problems) > 0 {
		return result, fault.Invalid.Errorf("table %s: %s", m.target.Ident, problems[0][0])
	}
	if _, err := fetch("CACHE LAZY TABLE " + changesView + " AS " + rules.Changes(relations)); err != nil {
		return result, err
	}
	counts, err := fetch(fmt.Sprintf("SELECT count_if(%s = 'I'), count_if(%[1]s = 'U'), count_if(%[1]s = 'D') FROM %s", types.CountColumn, changesView))
	if err != nil {
		return result, err
	}
	result = change.Result{Inserted: number(counts[0][0]), Updated: number(counts[0][1]), Deleted: number(counts[0][2])}
	if m.write, err = m.mergeSQL(d, rules.Keys(), result.Updated+result.Deleted > 0); err != nil {
		return result, err
	}
	if limit := m.options.MaxDeleteFraction; limit != nil && result.Deleted > 0 {
		if counts, err = fetch(rules.LiveRows(relations)); err == nil {
			err = dml.CheckDeletes(m.target.Ident, result.Deleted, number(counts[0][0]), *limit)
		}
	}
	return result, err
}

// mergeSQL applies the change set. Spark's MERGE cannot match by position, but a stored row that changes is the one live row of its key within the filter.
func (m *merge) mergeSQL(d dialect, keys []string, removes bool) (string, error) {
	alias := quote.Name(m.target.Ident.Name)
	given := func(column string) string { return quote.Name(types.Hidden + "given " + column) } // So that the filter's names are the table's.
	var columns, renamed, values, assignments []string
	for _, column := range types.FieldNames(m.target.Schema.Fields()) {
		columns, renamed, values = append(columns, quote.Name(column)), append(renamed, quote.Name(column)+" AS "+given(column)), append(values, given(column))
		assignments = append(assignments, alias+"."+quote.Name(column)+" = "+given(column))
	}
	conditions := []string{types.FileColumn + " IS NOT NULL"}
	for _, key := range keys {
		conditions = append(conditions, mergerule.SameKey(alias+"."+quote.Name(key), given(key), true))
	}
	if m.options.Where != "" {
		conditions = append(conditions, "("+filterName+")")
	}
	if end, ok := m.target.Schema.FindFieldByNameCaseInsensitive(cmp.Or(m.options.EndColumn, mergerule.EndColumn)); ok && m.options.As == scd.SCD2 {
		conditions = append(conditions, mergerule.IsOpen(alias+"."+quote.Name(end.Name), types.Of(end.Type), m.options.OpenEnd))
	}
	d.verbatim[branchName] = tableName(m.target.Ident, "branch_"+m.work)
	if !removes || m.options.As == scd.History {
		return d.translate(fmt.Sprintf("INSERT INTO %s SELECT %s FROM %s WHERE %s", branchName, strings.Join(columns, ", "), changesView, types.AddColumn))
	}
	return d.translate(fmt.Sprintf(`MERGE INTO %s AS %s USING (SELECT %s, %s, %s FROM %s) AS "$$changes" ON %s
		WHEN MATCHED AND %[5]s THEN UPDATE SET %[8]s WHEN MATCHED THEN DELETE WHEN NOT MATCHED AND %[5]s THEN INSERT (%[9]s) VALUES (%s)`,
		branchName, alias, strings.Join(renamed, ", "), types.FileColumn, types.AddColumn, changesView, strings.Join(conditions, " AND "),
		strings.Join(assignments, ", "), strings.Join(columns, ", "), strings.Join(values, ", ")))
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
