package delta

import (
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/types"
)

const secondsPerDay = 24 * 60 * 60

// parseValue reads the text of a partition value or a bound. It returns nil unless that is exactly a
// value of the type. A timestamp without a zone is taken as UTC.
func parseValue(text string, t iceberg.Type) iceberg.Literal {
	switch sql := types.Of(t); {
	case sql.Kind == types.Varchar:
		return iceberg.StringLiteral(text)
	case sql.Kind == types.Boolean:
		if truth, err := strconv.ParseBool(text); err == nil {
			return iceberg.BoolLiteral(truth)
		}
	case sql.Kind.IsFloat():
		if value, err := types.ParsePortable(text, t); err == nil {
			return value
		}
	case sql.Kind == types.Date:
		if day, err := time.Parse(time.DateOnly, text); err == nil {
			return iceberg.DateLiteral(day.Unix() / secondsPerDay)
		}
	case sql.Kind.IsTimestamp():
		for _, layout := range []string{time.DateTime, time.DateTime + "Z07:00"} { // Each also takes a fraction.
			if instant, err := time.Parse(layout, strings.Replace(text, "T", " ", 1)); err == nil {
				return iceberg.TimestampLiteral(instant.UnixMicro())
			}
		}
	case sql.Kind.IsInteger() || sql.Kind == types.Decimal:
		if n := unscaled(text, sql.Scale); n != nil && n.IsInt() {
			return types.FromStored(n.Num(), t)
		}
	}
	return nil
}

// unscaled returns a number times ten to the scale, or nil if the text is no number that a column can hold.
func unscaled(text string, scale int) *big.Rat {
	if f, err := strconv.ParseFloat(text, 64); err != nil || math.Abs(f) > 1e39 {
		return nil
	}
	n, ok := new(big.Rat).SetString(text)
	if !ok {
		return nil
	}
	return n.Mul(n, new(big.Rat).SetInt(new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(scale)), nil)))
}

// partition returns a file's values of the partition columns, nil for NULL.
func (d *Definition) partition(file *File) ([]iceberg.Literal, error) {
	values := make([]iceberg.Literal, len(d.Partitions))
	for i, position := range d.Partitions {
		column := d.Columns.Fields[position]
		text := file.PartitionValues[d.physicalName(column)]
		if text == nil || *text == "" {
			continue
		}
		if values[i] = parseValue(*text, d.Schema.Field(position).Type); values[i] == nil {
			return nil, fault.Invalid.Errorf("file %s has %q for the partition column %q, which is no %s", file.Path, *text, column.Name, column.Type.Name)
		}
	}
	return values, nil
}

// partitionValues is the reverse.
func (d *Definition) partitionValues(values []iceberg.Literal) (map[string]*string, error) {
	texts := map[string]*string{}
	for i, position := range d.Partitions {
		column := d.Schema.Field(position)
		texts[column.Name] = nil
		if values[i] == nil {
			continue
		}
		text := formatValue(values[i], column.Type)
		if text == "" {
			return nil, fault.Invalid.Errorf("the partition column %q has an empty string, which Delta Lake would turn into NULL; if that is meant, use nullif(…, '')", column.Name)
		} else if parseValue(text, column.Type) == nil {
			return nil, fault.Invalid.Errorf("the partition column %q has the value %s, which Delta Lake cannot spell", column.Name, text)
		}
		texts[column.Name] = &text
	}
	return texts, nil
}

func formatValue(value iceberg.Literal, t iceberg.Type) string {
	switch v := value.(type) {
	case iceberg.TimestampLiteral:
		if types.Of(t).Kind.IsZoned() {
			return time.UnixMicro(int64(v)).UTC().Format("2006-01-02T15:04:05.000000Z")
		}
		return time.UnixMicro(int64(v)).UTC().Format("2006-01-02 15:04:05.000000")
	case iceberg.Float32Literal, iceberg.Float64Literal:
		return strings.NewReplacer("+Inf", "Infinity", "-Inf", "-Infinity").Replace(types.Text(value, t))
	}
	return types.Text(value, t)
}
