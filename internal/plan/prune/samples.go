package prune

import (
	"encoding/json"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/sql/syntax"
	"github.com/flightlake/flightlake/scanplan"
)

// sampler chooses values of a column that can stand for all those in a file.
type sampler struct {
	inUTC bool
	// truncates says that the condition calls date_trunc, whose result also depends on a zone's offset.
	truncates bool
}

// samples returns the values as JSON, or nil if they are not known:
//
//   - If the file has one value, as an identity partition does, that is it. Not so for floats, of which 0.0 equals -0.0.
//   - If only a time's year, month, day or hour matters, there is one for each such period between the bounds.
//   - NULL is one, unless the file is known to have none.
func (s sampler) samples(c column, file scanplan.Summary) (values []string) {
	lower, upper := file.Bounds()
	switch t := types.Of(c.Field.Type); {
	case types.Children(c.Field.Type) != nil:
	case file.OnlyNulls:
		return []string{"null"}
	case lower == nil || upper == nil || t.Kind.IsFloat():
	case lower.Equals(upper) && (c.grain == syntax.Exact || !t.Kind.IsTimestamp()):
		if text := types.Text(lower, c.Field.Type); types.HasExactText(lower) && utf8.ValidString(text) {
			quoted, _ := json.Marshal(text) // No string fails.
			values = []string{string(quoted)}
		}
	case t.Kind == types.Date:
		values = periods(timeOf(lower), timeOf(upper), min(c.grain, syntax.Day), time.DateOnly)
	case t.Kind.IsTimestamp() && c.grain < syntax.Exact:
		values = s.instants(timeOf(lower), timeOf(upper), c.grain, t)
	}
	if values != nil && !file.NoNulls && file.Only == nil {
		values = append(values, "null")
	}
	return values
}

func (s sampler) instants(first, last time.Time, grain syntax.Grain, t types.SQL) []string {
	const day, zoned = 24 * time.Hour, time.DateTime + "+00"
	if t.Kind == types.TimestampNS || t.Kind == types.TimestampTZNS { // DuckDB rounds these, perhaps into the next period.
		first, last = first.Add(-time.Microsecond), last.Add(time.Microsecond)
	}
	switch {
	case !t.Kind.IsZoned():
		return periods(first, last, grain, time.DateTime)
	case s.inUTC:
		return periods(first, last, grain, zoned)
	case grain == syntax.Hour || s.truncates:
		return nil
	}
	// A local day has 12 hours in a row within a day of each of its instants, and so one of these midnights and noons of UTC.
	values := periods(first.Add(-day), last.Add(day), syntax.Day, zoned)
	for _, midnight := range values {
		values = append(values, strings.Replace(midnight, " 00:", " 12:", 1))
	}
	return values
}

// periods returns the start of each from the one with first to the one with last.
func periods(first, last time.Time, grain syntax.Grain, layout string) (starts []string) {
	if !isOrdinary(first) || !isOrdinary(last) {
		return nil
	}
	for i := 0; len(starts) <= maxSamplesPerFile; i++ {
		var start time.Time
		switch year, month, day := first.Date(); grain {
		case syntax.Year:
			start = time.Date(year+i, 1, 1, 0, 0, 0, 0, time.UTC)
		case syntax.Month:
			start = time.Date(year, month+time.Month(i), 1, 0, 0, 0, 0, time.UTC)
		case syntax.Day:
			start = time.Date(year, month, day+i, 0, 0, 0, 0, time.UTC)
		default:
			start = time.Date(year, month, day, first.Hour()+i, 0, 0, 0, time.UTC)
		}
		if start.After(last) {
			return starts
		}
		starts = append(starts, strconv.Quote(start.Format(layout)))
	}
	return nil
}

func timeOf(value iceberg.Literal) time.Time {
	switch v := value.(type) {
	case iceberg.DateLiteral:
		return time.Unix(int64(v)*24*60*60, 0).UTC()
	case iceberg.TimestampLiteral:
		return time.UnixMicro(int64(v)).UTC()
	case iceberg.TimestampNsLiteral:
		return time.Unix(0, int64(v)).UTC()
	}
	return time.Time{}
}

// isOrdinary reports whether all types of timestamp hold a time.
func isOrdinary(t time.Time) bool { return 1700 <= t.Year() && t.Year() <= 2200 }
