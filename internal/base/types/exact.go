package types

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/flightlake/flightlake/internal/base/quote"
)

// inexactTypes finds, in the spelling of a type, the types whose values DuckDB does not hand to Arrow
// or Parquet as they are. It also matches quoted names and values, so that their contents are skipped.
var inexactTypes = regexp.MustCompile(`"[^"]*"|'[^']*'|\b(U?HUGEINT|TIME WITH TIME ZONE|BIT|BIGNUM|VARIANT)([,)\[]|$)`)

// StandIns are the types that take the place of some that Arrow and Parquet lack.
type StandIns struct{ HugeInt, Variant string }

// HugeIntAsNumber is the stand-in for a HUGEINT that is not expected to have 39 digits.
const HugeIntAsNumber = "DECIMAL(38,0)"

// WithStandIns spells t with a stand-in for each type in it that Arrow and Parquet lack. Those that
// standIns does not cover become text.
func WithStandIns(t SQL, standIns StandIns) string {
	return inexactTypes.ReplaceAllStringFunc(t.Text, func(match string) string {
		parts := inexactTypes.FindStringSubmatch(match)
		switch name, following := parts[1], parts[2]; name {
		case "":
			return match
		case "HUGEINT":
			return standIns.HugeInt + following
		case "VARIANT":
			return standIns.Variant + following
		default:
			return "VARCHAR" + following
		}
	})
}

// maxIntervalHours is the time part of an interval from which Arrow's 64 bits of nanoseconds may overflow.
const maxIntervalHours = 2_562_047

// Overflows returns the condition that a value in expr, at any depth, is too large for Arrow. That can
// be an INTERVAL, or a HUGEINT if it is to be a number. It returns "" if the type has no such values.
func Overflows(expr string, t SQL, hugeIntAsNumber bool) string {
	return overflows(expr, t, hugeIntAsNumber, 0)
}

func overflows(expr string, t SQL, hugeIntAsNumber bool, depth int) string {
	switch {
	case t.Kind == Interval:
		return fmt.Sprintf("abs(hour(%s)) >= %d", expr, maxIntervalHours)
	case t.Kind == HugeInt && hugeIntAsNumber:
		return fmt.Sprintf("%s NOT BETWEEN -%s AND %[2]s", expr, strings.Repeat("9", 38))
	}
	var conditions []string
	item := fmt.Sprintf(`"%sitem%d"`, Hidden, depth)
	for _, field := range t.Fields {
		if t.Kind == Struct {
			if condition := overflows(Extract(expr, field.Name), field.Type, hugeIntAsNumber, depth+1); condition != "" {
				conditions = append(conditions, "("+condition+")")
			}
			continue
		}
		items := expr
		if t.Kind == Map {
			items = fmt.Sprintf("map_%ss(%s)", field.Name, expr) // The fields are named key and value.
		}
		if condition := overflows(item, field.Type, hugeIntAsNumber, depth+1); condition != "" {
			conditions = append(conditions, fmt.Sprintf("len(list_filter(%s, lambda %s: %s)) > 0", items, item, condition))
		}
	}
	return strings.Join(conditions, " OR ")
}

// RefuseOverflow returns expr, or an error that names the column in the rows that meet the condition.
func RefuseOverflow(expr, condition, column string) string {
	complaint := fmt.Sprintf("column %q has a value that is too large to be sent exactly in its type; cast it to VARCHAR", column)
	return fmt.Sprintf("CASE WHEN %s THEN error(%s) ELSE %s END", condition, quote.Text(complaint), expr)
}
