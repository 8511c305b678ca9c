package writer

import (
	"fmt"

	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/duckdb"
)

const microsPerHour = 60 * 60 * 1000 * 1000

// TransformSQL returns SQL for a transform of a field, in the form of types.Stored. It works on
// stored numbers alone, so the session's time zone plays no part.
func TransformSQL(transform iceberg.Transform, path types.Path) (string, error) {
	t := path.Field().Type
	kind, stored := types.Of(t).Kind, types.Stored(path.SQL(), t)
	micros := stored
	if kind == types.TimestampNS || kind == types.TimestampTZNS {
		micros = types.FloorDiv(stored, 1000)
	}
	days, date := stored, path.SQL()
	if kind.IsTimestamp() {
		days = "CAST(" + types.FloorDiv(micros, 24*microsPerHour) + " AS INTEGER)"
		date = "(DATE '1970-01-01' + " + days + ")"
	}
	switch transform := transform.(type) {
	case iceberg.IdentityTransform:
		return stored, nil
	case iceberg.VoidTransform:
		return "CAST(NULL AS VARCHAR)", nil
	case iceberg.BucketTransform:
		return fmt.Sprintf("((%s & 2147483647) %% %d)", hashSQL(micros, kind), transform.NumBuckets), nil
	case iceberg.TruncateTransform:
		return truncateSQL(stored, kind, transform.Width), nil
	case iceberg.YearTransform:
		return "(year(" + date + ") - 1970)", nil
	case iceberg.MonthTransform:
		return fmt.Sprintf("((year(%s) - 1970) * 12 + month(%[1]s) - 1)", date), nil
	case iceberg.DayTransform:
		return days, nil
	case iceberg.HourTransform:
		return types.FloorDiv(micros, microsPerHour), nil
	}
	return "", fault.Unsupported.Errorf("cannot write by the transform %s of column %q", transform, path)
}

func hashSQL(stored string, kind types.Kind) string {
	switch kind {
	case types.Varchar:
		return duckdb.HashBytes + "(encode(" + stored + "))"
	case types.Blob, types.UUID:
		return duckdb.HashBytes + "(CAST(" + stored + " AS BLOB))"
	case types.Decimal:
		return duckdb.HashUnscaled + "(" + stored + ")"
	}
	return duckdb.HashInteger + "(" + stored + ")"
}

func truncateSQL(stored string, kind types.Kind, width int) string {
	switch kind {
	case types.Varchar:
		return fmt.Sprintf("left(%s, %d)", stored, width)
	case types.Blob:
		return fmt.Sprintf("(%s)[1:%d]", stored, width)
	}
	excess := fmt.Sprintf("((%s %% %d + %[2]d) %% %[2]d)", stored, width)
	if kind == types.Decimal {
		return fmt.Sprintf("(%s - %s)", stored, excess)
	}
	// Below the type's minimum, other engines wrap round to the top, and look for the rows there.
	least, greatest := "-2147483648", "2147483647"
	if kind == types.BigInt {
		least, greatest = "-9223372036854775808", "9223372036854775807"
	}
	return fmt.Sprintf("CASE WHEN %[1]s >= %[3]s + %[2]s THEN %[1]s - %[2]s ELSE %[4]s - (%[3]s + %[2]s - %[1]s - 1) END",
		stored, excess, least, greatest)
}
