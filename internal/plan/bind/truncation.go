package bind

import (
	"cmp"
	"context"
	"regexp"
	"slices"

	"github.com/flightlake/flightlake/internal/sql/syntax"
)

// DuckDB's optimizer turns date_trunc(unit, column) >= c into column >= c', and takes date_trunc to
// keep the order of its input. Both go wrong for a TIMESTAMPTZ near a change of the zone's offset.
// The first also does for a DATE and a unit shorter than a day.
//
// In those cases a macro of the same name hides the column from the optimizer, so that each row is
// tested by the function's real value. While the query is probed, the macro calls a duckdb.Truncator
// instead, and the translator works out which range of the column a condition on that can want.

// wholeDays are the usual spellings of the units that are safe with a DATE.
var wholeDays = []string{"day", "week", "month", "quarter", "year"}

const (
	// hiddenTruncation works because a union of one member holds a value of any type, and passes on no statistics.
	hiddenTruncation = `system.main.date_trunc(part, union_extract(union_value(v := "timestamp"), 'v'))`
	plainTruncation  = `system.main.date_trunc(part, "timestamp")`
)

// guardTruncation defines the macro, if the query could need it.
func (b *binding) guardTruncation(ctx context.Context, tree *syntax.Tree) error {
	if !slices.ContainsFunc(tree.TruncationUnits, func(unit string) bool { return !b.InUTC() || !slices.Contains(wholeDays, unit) }) {
		return nil
	}
	if err := b.defineTruncation(ctx, hiddenTruncation); err != nil || !slices.Contains(tree.Functions, "datetrunc") {
		return err
	}
	_, err := b.Conn.Exec(ctx, `CREATE OR REPLACE TEMP MACRO datetrunc(part, "timestamp") AS temp.main.date_trunc(part, "timestamp")`, nil)
	return err
}

// unqualifyTruncations turns system.date_trunc, which would go past the macro, into date_trunc.
func unqualifyTruncations(tree *syntax.Tree) (edits []syntax.Edit) {
	for _, qualifier := range tree.SystemQualifiers {
		edits = append(edits, syntax.Edit{Start: qualifier.Start, End: qualifier.End})
	}
	return edits
}

// qualifiedTruncation finds such a call in the name that DuckDB gives to a column without an alias.
var qualifiedTruncation = regexp.MustCompile(`(?i)"system"\.(?:main\.)?(date_?trunc\()`)

// unqualifiedName returns what a column is called after unqualifyTruncations. A stored view may have the name from before.
func (q *Query) unqualifiedName(name string) string {
	if len(q.Tree.SystemQualifiers) == 0 {
		return name
	}
	return qualifiedTruncation.ReplaceAllString(name, "$1")
}

// defineTruncation makes date_trunc a macro, which is the expression zoned for a column with a time zone.
func (b *binding) defineTruncation(ctx context.Context, zoned string) error {
	sql := `CREATE OR REPLACE TEMP MACRO date_trunc(part, "timestamp") AS CASE`
	if !b.InUTC() {
		sql += ` WHEN typeof("timestamp") IN ('TIMESTAMP WITH TIME ZONE', 'TIMESTAMPTZ_NS') THEN ` + zoned
	}
	const isShorterThanDay = "system.main.date_trunc(part, TIMESTAMPTZ '2000-01-01 01:00:00') > TIMESTAMPTZ '2000-01-01'"
	sql += ` WHEN typeof("timestamp") = 'DATE' AND ` + isShorterThanDay + " THEN " + hiddenTruncation + " ELSE " + plainTruncation + " END"
	_, err := b.Conn.Exec(ctx, sql, nil)
	return err
}

// WithTruncator runs a probe of the query, during which date_trunc on a column with a time zone reaches the probes.
func (q *Query) WithTruncator(ctx context.Context, probe func() error) error {
	if !q.HidesInstants() {
		return probe()
	}
	b := q.binding
	// Each branch of the macro is bound for any type, and must not change the type of the result.
	call := b.Conn.NewTruncator(b.TimeZone).Call("part", `CAST("timestamp" AS TIMESTAMPTZ)`)
	if err := b.defineTruncation(ctx, "cast_to_type("+call+", "+plainTruncation+")"); err != nil {
		return err
	}
	err := probe()
	return cmp.Or(err, b.defineTruncation(ctx, hiddenTruncation))
}

// HidesInstants reports whether the macro may hide a column with a time zone.
func (q *Query) HidesInstants() bool { return q.Truncations > 0 && !q.binding.InUTC() }

// ShowInstants lets DuckDB's optimizer see the columns again. All queries of the connection share the macro.
func (q *Query) ShowInstants(ctx context.Context) error {
	return q.binding.defineTruncation(ctx, plainTruncation)
}
