// Package mergerule is the one definition, as SQL, of when a row counts as new, changed or deleted.
// APPLY acts on these rules and compare reports by them, so the two cannot disagree.
package mergerule

import (
	"encoding/json"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/flightlake/flightlake/internal/base/types"
)

// The default names of the columns that record changes.
const (
	ChangeTypeColumn = "__change_type"
	StartColumn      = "effective_start"
	EndColumn        = "effective_end"
)

// SameKey compares two values of a key. NULLs match, which costs time where there can be any.
func SameKey(a, b string, mayBeNull bool) string {
	if mayBeNull {
		return a + " IS NOT DISTINCT FROM " + b
	}
	return a + " = " + b
}

// Tolerance says which differences in a column are no change.
type Tolerance struct {
	MaxDelta *float64
	// NullReplacement is the text of a value.
	NullReplacement *string
}

// TakesDelta reports whether a MaxDelta makes sense for a column of the type t.
func TakesDelta(t types.SQL, delta float64) bool {
	return 0 <= delta && delta <= math.MaxFloat64 && (t.Kind.IsInteger() || t.Kind.IsFloat() || t.Kind == types.Decimal)
}

// ValueText returns the text of a value in an option: a JSON string without its quotes, and any other as it is written.
func ValueText(value json.RawMessage) string {
	text := string(value)
	_ = json.Unmarshal(value, &text) // It leaves text alone unless the value is a string.
	return text
}

// Differs is true if an incoming value is a change from the stored one, which has the type t.
func (tolerance Tolerance) Differs(d Dialect, incoming, stored string, t types.SQL) string {
	if text := tolerance.NullReplacement; text != nil {
		replacement := d.Value(*text, t)
		incoming, stored = "coalesce("+incoming+", "+replacement+")", "coalesce("+stored+", "+replacement+")"
	}
	if tolerance.MaxDelta == nil {
		return incoming + " IS DISTINCT FROM " + stored
	}
	wide, limit := incoming, strconv.FormatFloat(*tolerance.MaxDelta, 'g', -1, 64)
	if t.Kind.IsInteger() {
		wide = d.Cast(incoming, types.SQL{Kind: types.HugeInt, Text: "HUGEINT"})
	} else if t.Kind == types.Float && *tolerance.MaxDelta <= math.MaxFloat32 { // As a DOUBLE, 0.1 is less than the FLOAT 0.1.
		limit = d.Cast(limit, t)
	}
	return fmt.Sprintf("(%s IS DISTINCT FROM %s AND coalesce(abs(%s - %[2]s) > %[4]s, true))", incoming, stored, wide, limit)
}

// Any is true if one of the conditions is.
func Any(conditions []string) string { return strings.Join(append(conditions, "false"), " OR ") }

// Classify returns the WHEN clauses that give I, U or D for an event and the state of its key. Deletes
// is NULL where a snapshot lacks the key, and live is NULL where the table does.
func Classify(deletes, live, changed string) string {
	return fmt.Sprintf("WHEN coalesce(%s, true) THEN CASE WHEN %s THEN 'D' END WHEN %[2]s IS NOT TRUE THEN 'I' WHEN %s THEN 'U'", deletes, live, changed)
}

// Operations says, for an error, what Deletes understands.
const Operations = "I, U, D, C, R, B, INSERT, UPDATE, UPSERT or DELETE"

// Deletes decodes an operation: true for a delete, false for an upsert, and NULL for a row to skip.
func Deletes(operation, otherwise string) string {
	return fmt.Sprintf("CASE WHEN upper(%s) IN ('D', 'DELETE') THEN true "+
		"WHEN upper(%[1]s) IN ('I', 'U', 'C', 'R', 'INSERT', 'UPDATE', 'UPSERT') THEN false WHEN upper(%[1]s) = 'B' THEN NULL ELSE %s END", operation, otherwise)
}

// Latest keeps, of a query's rows for each key, those that come first in an order. Keys and order are SQL.
func (d Dialect) Latest(query, keys, order string) string {
	return fmt.Sprintf("SELECT * %s (%s) FROM (SELECT *, rank() OVER (PARTITION BY %s ORDER BY %s) AS %[2]s FROM (%[5]s)) WHERE %[2]s = 1",
		d.Exclude, d.Name("$$rank"), keys, order, query)
}

// LatestOfLog returns the query for each key's last entry in a log of changes. The further column live is false after a deletion.
func (d Dialect) LatestOfLog(log string, keys []string, changeType, instant, live string) string {
	return d.Latest(fmt.Sprintf("SELECT *, %s IS DISTINCT FROM 'D' AS %s FROM %s WHERE %[1]s IS DISTINCT FROM 'B'", changeType, live, log), d.Names(keys), instant+" DESC")
}

// IsOpen is true of a version that has not ended. OpenEnd is the text of the option open_end, or "".
func (d Dialect) IsOpen(end string, t types.SQL, openEnd string) string {
	if openEnd == "" {
		return end + " IS NULL"
	}
	return fmt.Sprintf("(%s IS NULL OR %[1]s = %s)", end, d.OpenEnd(openEnd, t))
}

var zoneless = regexp.MustCompile(`^\d+-\d+-\d+([ T][\d:.]+)?$`)

// OpenEnd is in UTC unless it names a zone, for sessions in all zones must agree on which versions are open.
func (d Dialect) OpenEnd(text string, t types.SQL) string {
	if t.Kind.IsZoned() && zoneless.MatchString(text) {
		return d.Cast(d.AsText(d.Value(text, types.SQL{Kind: types.Timestamp, Text: "TIMESTAMP"}))+" || '+00'", t)
	}
	return d.Value(text, t)
}

// Message joins texts and SQL values, in turn, into the SQL of one string.
func (d Dialect) Message(parts ...string) string {
	for i, part := range parts {
		parts[i] = d.Text(part)
		if i%2 == 1 {
			parts[i] = "coalesce(left(" + d.AsText(part) + ", 200), 'NULL')"
		}
	}
	return strings.Join(parts, " || ")
}

// KeyText is SQL that spells a row's key, as in (id = 1, region = eu).
func (d Dialect) KeyText(keys []string) string {
	var parts []string
	for i, key := range keys {
		parts = append(parts, []string{"(", ", "}[min(i, 1)]+key+" = ", d.Name(key))
	}
	return d.Message(append(parts, ")")...)
}
