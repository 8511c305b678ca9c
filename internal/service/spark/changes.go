package spark

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/iceberg-go"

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
	startColumn = "`$$pos`"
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
	target, err := targetRows(stored, m.target, m.lateStart())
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
	relations := scd.Relations{Events: events, Table: "(" + target + ")", Target: "(" + target + ")", Alias: m.target.Ident.Name, Now: now, MayRepeat: true}
	if err := m.recall(ctx, r, rules, &relations, fetch); err != nil {
		return result, err
	}
	refuseIf := func(checks ...string) error {
		problems, err := fetch(firstOf(checks))
		if len(problems) > 0 {
			return fault.Invalid.Errorf("table %s: %s", m.target.Ident, problems[0][0])
		}
		return err
	}
	if err := refuseIf(rules.Checks(relations)...); err != nil {
		return result, err
	}
	relations.HasParts = true
	for _, part := range append(rules.Parts(relations), scd.Part{Name: changesView, Query: rules.Changes(relations)}) {
		m.cached = append(m.cached, part.Name)
		if _, err := fetch("CACHE LAZY TABLE " + part.Name + " AS " + part.Query); err != nil {
			return result, err
		}
	}
	counts, err := fetch(fmt.Sprintf("SELECT count_if(%s = 'I'), count_if(%[1]s = 'U'), count_if(%[1]s = 'D'), count(%s) FROM %s", countColumn, fileColumn, changesView))
	if err != nil {
		return result, err
	}
	result = change.Result{Inserted: number(counts[0][0]), Updated: number(counts[0][1]), Deleted: number(counts[0][2])}
	if check := rules.CheckRepeat(relations); check != "" && result != (change.Result{}) {
		if err := refuseIf(check); err != nil {
			return result, err
		}
	}
	m.write = m.mergeSQL(d, options.Where, rules.Keys(), number(counts[0][3]) > 0)
	if rules.ExtendsLedger() {
		m.entries = rules.Entries(relations, changesView)
	}
	if limit := m.options.MaxDeleteFraction; limit != nil && result.Deleted > 0 {
		if counts, err = fetch(rules.LiveRows(relations)); err == nil {
			err = dml.CheckDeletes(m.target.Ident, result.Deleted, number(counts[0][0]), *limit)
		}
	}
	return result, err
}

// recall drops the events that repeat others, and adds the ledger to the relations if the merge uses one.
func (m *merge) recall(ctx context.Context, r *dml.Runner, rules *scd.Merge, relations *scd.Relations, fetch func(string) ([][]string, error)) (err error) {
	if probe, distinct := rules.Repeats(relations.Events); probe != "" {
		if found, err := fetch(probe); err != nil {
			return err
		} else if len(found) > 0 {
			relations.Events = "(" + distinct + ")"
		}
	}
	if !rules.UsesLedger() {
		return nil
	}
	if relations.FilterID, err = r.FilterID(ctx, m.options.Where); err == nil {
		relations.Ledger, err = m.stageLedger(ctx, r, rules)
	}
	return err
}

// lateStart returns the start column if the merge can change closed versions, or else nil.
func (m *merge) lateStart() *iceberg.NestedField {
	field, found := m.target.Schema.FindFieldByName(m.rules.LedgerStart())
	if !found || m.options.As != scd.SCD2 || !m.rules.UsesLedger() {
		return nil
	}
	return &field
}

// asNumber turns a start into the number by which the change set tells a key's versions apart.
func asNumber(start string, field *iceberg.NestedField) string {
	switch t := types.Of(field.Type); {
	case t.Kind == types.Date:
		start = "CAST(unix_date(" + start + ") AS BIGINT)"
	case t.Kind.IsZoned():
		start = "unix_micros(" + start + ")"
	default:
		start = "timestampdiff(MICROSECOND, TIMESTAMP_NTZ '1970-01-01 00:00:00', " + start + ")"
	}
	return fmt.Sprintf("coalesce(%s, %dL)", start, math.MaxInt64)
}

// mergeSQL applies the change set. Spark's MERGE cannot match by position, but a stored row that changes is the one live
// row of its key within the filter, or else the one version with its key and start.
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
		version := d.IsOpen(alias+"."+name(end.Name), types.Of(end.Type), m.options.OpenEnd)
		if start := m.lateStart(); start != nil { // One that lasts no time is never changed.
			first, last := alias+"."+name(start.Name), d.Cast(alias+"."+name(end.Name), types.Of(start.Type))
			version = fmt.Sprintf("%s = %s AND (%s OR coalesce(%s < %s, true))", asNumber(first, start), startColumn, version, first, last)
		}
		conditions = append(conditions, version)
	}
	branch := tableName(m.target.Ident, "branch_"+m.work)
	if !removes || m.options.As == scd.History {
		return fmt.Sprintf("INSERT INTO %s SELECT %s FROM %s WHERE %s", branch, strings.Join(columns, ", "), changesView, addColumn)
	}
	// A key that the table has twice is deleted once, or each of its rows would match twice.
	changes := fmt.Sprintf("SELECT %s, %s, %s, %[6]s FROM %[4]s WHERE %[3]s UNION ALL SELECT DISTINCT %[5]s, 0, false, %[6]s FROM %[4]s WHERE NOT %[3]s AND %[2]s IS NOT NULL",
		strings.Join(renamed, ", "), fileColumn, addColumn, changesView, strings.Join(keysOnly, ", "), startColumn)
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
// An address need only differ from NULL, and between a key's versions if there is a start.
func targetRows(stored, wanted *catalog.Table, start *iceberg.NestedField) (string, error) {
	items := []string{"0L AS " + startColumn, "0L AS " + fileColumn, "CAST(NULL AS BIGINT) AS `$$row_id`"}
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
		if start != nil && field.ID == start.ID {
			items[0] = asNumber(converted, start) + " AS " + startColumn
		}
	}
	return "SELECT " + strings.Join(items, ", ") + " FROM " + from, nil
}
