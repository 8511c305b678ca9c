package delta

import (
	"encoding/json"
	"math/big"
	"strconv"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/tidwall/gjson"

	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/parquet/footer"
	"github.com/flightlake/flightlake/scanplan"
)

const (
	defaultIndexedColumns = 32
	boundCharacters       = 32
	microsPerMilli        = 1000
	// exactBits is how large an unscaled decimal can be and still survive the double that some writers put it in.
	exactBits = 49
)

// Rows returns how many rows the file stores, deleted ones too, or -1 if the log does not say.
func (a *Add) Rows() int64 {
	if count := gjson.Get(a.Stats, "numRecords"); count.Type == gjson.Number {
		return count.Int()
	}
	return -1
}

// summarizer returns what reads a field's statistics. Other writers' bounds are loose, and it widens them.
func (d *Definition) summarizer(path types.Path) func(*File) scanplan.Summary {
	key, t := "", path.Field().Type
	for _, name := range d.physicalPath(path) {
		key += "." + gjson.Escape(name)
	}
	return func(file *File) (s scanplan.Summary) {
		if nulls := gjson.Get(file.Stats, "nullCount"+key); nulls.Type == gjson.Number {
			s.NoNulls, s.OnlyNulls = nulls.Int() == 0, nulls.Int() == file.Rows()
		}
		s.Lower, s.Upper = readBound(gjson.Get(file.Stats, "minValues"+key), t, false), readBound(gjson.Get(file.Stats, "maxValues"+key), t, true)
		return s
	}
}

func readBound(stated gjson.Result, t iceberg.Type, upper bool) iceberg.Literal {
	text, sql := stated.Raw, types.Of(t)
	switch {
	case stated.Type == gjson.String:
		text = stated.Str
	case stated.Type == gjson.Null || stated.Type == gjson.JSON || sql.Kind == types.Varchar:
		return nil
	}
	if sql.Kind == types.Decimal {
		n := unscaled(text, sql.Scale)
		if n == nil {
			return nil
		}
		rounded := new(big.Int).Div(n.Num(), n.Denom())
		if rounded.BitLen() > exactBits {
			return nil
		} else if upper && !n.IsInt() {
			rounded.Add(rounded, big.NewInt(1))
		}
		return types.FromStored(rounded, t)
	}
	switch value := parseValue(text, t).(type) {
	case iceberg.StringLiteral:
		if upper { // It may be a mere prefix, which Spark ends with a character that some exceed.
			return iceberg.StringLiteral(strings.TrimRight(text, "\uFFFD") + "\xff")
		}
		return value
	case iceberg.TimestampLiteral: // It was cut to milliseconds, perhaps toward 1970.
		if upper {
			return value + microsPerMilli - 1
		} else if value <= 0 {
			return value - microsPerMilli + 1
		}
		return value
	default:
		return value
	}
}

// Describe returns the entry for a data file that has just been written, under a name that needs no escaping.
func (d *Definition) Describe(name string, partition []iceberg.Literal, f *footer.Footer) (Add, error) {
	add := Add{Path: name, Size: f.Bytes, ModificationTime: time.Now().UnixMilli(), DataChange: true}
	var err error
	if add.PartitionValues, err = d.partitionValues(partition); err == nil {
		add.Stats, err = d.statistics(f)
	}
	return add, err
}

func (d *Definition) statistics(f *footer.Footer) (string, error) {
	limit, err := strconv.Atoi(d.Metadata.Configuration["delta.dataSkippingNumIndexedCols"])
	if err != nil {
		limit = defaultIndexedColumns
	}
	leaves, modes := types.Leaves(d.Schema.Fields()), map[int]footer.Mode{}
	for _, path := range leaves {
		modes[path.Field().ID] = footer.Mode{Counts: true, Bounds: true, Truncate: boundCharacters}
	}
	metrics, err := f.Metrics(d.Schema, d.Identify(f.Layout().Columns), modes)
	if err != nil {
		return "", err
	}
	lower, upper, nulls := object{}, object{}, object{}
	for _, path := range leaves {
		id, t := path.Field().ID, path.Field().Type
		if _, stored := metrics.Values[id]; !stored || limit == 0 {
			continue
		}
		limit--
		names := types.FieldNames(path)
		if count, known := metrics.Nulls[id]; known {
			nulls.set(names, count)
		}
		// Readers take bounds to include NaN, and some take one bound to promise the other.
		least, greatest := writeBound(metrics.Lower[id], t, false), writeBound(metrics.Upper[id], t, true)
		if least != nil && greatest != nil && metrics.NaNs[id] == 0 {
			lower.set(names, least)
			upper.set(names, greatest)
		}
	}
	text, err := json.Marshal(struct {
		Rows  int64  `json:"numRecords"`
		Lower object `json:"minValues"`
		Upper object `json:"maxValues"`
		Nulls object `json:"nullCount"`
	}{f.Rows(), lower, upper, nulls})
	return string(text), err
}

type object map[string]any

func (o object) set(path []string, value any) {
	for _, name := range path[:len(path)-1] {
		if o[name] == nil {
			o[name] = object{}
		}
		o = o[name].(object)
	}
	o[path[len(path)-1]] = value
}

// writeBound returns a bound as it goes into JSON, or nil if it cannot.
func writeBound(data []byte, t iceberg.Type, upper bool) any {
	var text string
	switch value := types.FromBound(data, t).(type) {
	case nil, iceberg.BinaryLiteral:
		return nil
	case iceberg.StringLiteral:
		return string(value)
	case iceberg.DateLiteral:
		text = formatValue(value, t)
	case iceberg.TimestampLiteral:
		if upper { // Some readers take it as exact.
			value += microsPerMilli - 1
		}
		text = time.UnixMicro(int64(value)).UTC().Format("2006-01-02T15:04:05.000")
		if types.Of(t).Kind.IsZoned() {
			text += "Z"
		}
	case iceberg.Float32Literal: // Its shortest text, read as a double, would be another number.
		return number(strconv.FormatFloat(float64(value), 'g', -1, 64))
	default:
		return number(formatValue(value, t))
	}
	if parseValue(text, t) == nil { // The year has no four digits.
		return nil
	}
	return text
}

// number returns nil for an infinity.
func number(text string) any {
	if !json.Valid([]byte(text)) {
		return nil
	}
	return json.RawMessage(text)
}
