package types

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math"
	"math/big"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/iceberg-go"
	"github.com/google/uuid"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/quote"
)

// Stored returns SQL for the number that Iceberg stores for a date, time, timestamp or decimal:
// days, microseconds, nanoseconds or the unscaled value. Other values pass as they are.
func Stored(expr string, t iceberg.Type) string {
	switch Of(t).Kind {
	case Date:
		return "(" + expr + " - DATE '1970-01-01')"
	case Time, Timestamp, TimestampTZ:
		return "epoch_us(" + expr + ")"
	case TimestampNS, TimestampTZNS:
		return "epoch_ns(" + expr + ")"
	case Decimal:
		// Multiplying by the scale would overflow the widest decimals.
		return "CAST(replace(CAST(" + expr + " AS VARCHAR), '.', '') AS HUGEINT)"
	}
	return expr
}

// Portable wraps a Stored expression so that its cast to VARCHAR loses nothing, and equal values
// are those with equal text. ParsePortable reads that text.
func Portable(stored string, t iceberg.Type) string {
	switch Of(t).Kind {
	case Blob:
		return "hex(" + stored + ")"
	case Float, Double: // As numbers, 0.0 and -0.0 would be one value.
		return "CAST(" + stored + " AS VARCHAR)"
	}
	return stored
}

// ParsePortable reads the text of a Portable value.
func ParsePortable(text string, t iceberg.Type) (iceberg.Literal, error) {
	switch Of(t).Kind {
	case Boolean:
		return iceberg.BoolLiteral(text == "true"), nil
	case Varchar:
		return iceberg.StringLiteral(text), nil
	case UUID:
		id, err := uuid.Parse(text)
		return iceberg.UUIDLiteral(id), err
	case Blob:
		data, err := hex.DecodeString(text)
		return iceberg.BinaryLiteral(data), err
	case Float:
		f, err := parseFloat(text, 32)
		return iceberg.Float32Literal(f), err
	case Double:
		f, err := parseFloat(text, 64)
		return iceberg.Float64Literal(f), err
	}
	if n, ok := new(big.Int).SetString(text, 10); ok {
		if literal := FromStored(n, t); literal != nil {
			return literal, nil
		}
	}
	return nil, fault.Invalid.Errorf("%s is out of range for type %s", text, t)
}

func parseFloat(text string, bits int) (float64, error) {
	if text == "-nan" {
		text = "nan"
	}
	return strconv.ParseFloat(text, bits)
}

// FromStored returns the literal that is stored as n, or nil if the type cannot hold it.
func FromStored(n *big.Int, t iceberg.Type) iceberg.Literal {
	sql := Of(t)
	if sql.Kind == Decimal && n.BitLen() < 128 {
		return iceberg.DecimalLiteral{Val: decimal128.FromBigInt(n), Scale: sql.Scale}
	}
	if !n.IsInt64() {
		return nil
	}
	v := n.Int64()
	narrow := int32(v)
	switch {
	case sql.Kind == Integer && int64(narrow) == v:
		return iceberg.Int32Literal(narrow)
	case sql.Kind == Date && int64(narrow) == v:
		return iceberg.DateLiteral(narrow)
	case sql.Kind == BigInt:
		return iceberg.Int64Literal(v)
	case sql.Kind == Time:
		return iceberg.TimeLiteral(v)
	case sql.Kind == Timestamp || sql.Kind == TimestampTZ:
		return iceberg.TimestampLiteral(v)
	case sql.Kind == TimestampNS || sql.Kind == TimestampTZNS:
		return iceberg.TimestampNsLiteral(v)
	}
	return nil
}

// ToStored is the inverse of FromStored. It returns nil for a literal that is no such number.
func ToStored(literal iceberg.Literal) *big.Int {
	if decimal, ok := literal.(iceberg.DecimalLiteral); ok {
		return decimal.Val.BigInt()
	}
	if v := reflect.ValueOf(literal); v.CanInt() {
		return big.NewInt(v.Int())
	}
	return nil
}

// Text spells a literal of type t so that DuckDB casts the text back to it.
func Text(literal iceberg.Literal, t iceberg.Type) string {
	const timestamp = "2006-01-02 15:04:05.999999999"
	zone := ""
	if Of(t).Kind.IsZoned() {
		zone = "+00"
	}
	switch v := literal.(type) {
	case iceberg.DateLiteral:
		return time.Unix(int64(v)*24*60*60, 0).UTC().Format(time.DateOnly)
	case iceberg.TimeLiteral:
		return time.UnixMicro(int64(v)).UTC().Format("15:04:05.999999")
	case iceberg.TimestampLiteral:
		return time.UnixMicro(int64(v)).UTC().Format(timestamp) + zone
	case iceberg.TimestampNsLiteral:
		return time.Unix(0, int64(v)).UTC().Format(timestamp) + zone
	case iceberg.DecimalLiteral:
		scale := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(v.Scale)), nil)
		return new(big.Rat).SetFrac(v.Val.BigInt(), scale).FloatString(v.Scale)
	case iceberg.TypedLiteral[[]byte]:
		var escaped strings.Builder
		for _, b := range v.Value() {
			fmt.Fprintf(&escaped, `\x%02X`, b)
		}
		return escaped.String()
	}
	return fmt.Sprint(literal.Any())
}

// HasExactText is false of a time whose Text DuckDB might read as another or not at all, such as infinity and 24:00.
func HasExactText(literal iceberg.Literal) bool {
	switch v := literal.(type) {
	case iceberg.TimeLiteral:
		return int64(v) < (24 * time.Hour).Microseconds()
	case iceberg.DateLiteral, iceberg.TimestampLiteral, iceberg.TimestampNsLiteral:
		year, _, _ := strings.Cut(Text(literal, iceberg.TimestampType{}), "-")
		return len(year) == 4 && "1700" <= year && year <= "2200"
	}
	return true
}

// Constant returns the SQL for a literal of type t; a nil literal is NULL.
func Constant(literal iceberg.Literal, t iceberg.Type) string {
	if literal == nil {
		return Cast("NULL", Of(t))
	}
	return Cast(quote.Text(Text(literal, t)), Of(t))
}

// FromGo returns the literal for a value as iceberg-go decodes it from a manifest, nil for nil.
func FromGo(value any) (iceberg.Literal, error) {
	switch v := value.(type) {
	case nil:
		return nil, nil
	case iceberg.Literal:
		return v, nil
	case bool:
		return iceberg.BoolLiteral(v), nil
	case int:
		return iceberg.Int64Literal(v), nil
	case int32:
		return iceberg.Int32Literal(v), nil
	case int64:
		return iceberg.Int64Literal(v), nil
	case float32:
		return iceberg.Float32Literal(v), nil
	case float64:
		return iceberg.Float64Literal(v), nil
	case string:
		return iceberg.StringLiteral(v), nil
	case []byte:
		return iceberg.BinaryLiteral(v), nil
	case [16]byte:
		return iceberg.UUIDLiteral(v), nil
	case uuid.UUID:
		return iceberg.UUIDLiteral(v), nil
	case iceberg.Date:
		return iceberg.DateLiteral(v), nil
	case iceberg.Time:
		return iceberg.TimeLiteral(v), nil
	case iceberg.Timestamp:
		return iceberg.TimestampLiteral(v), nil
	case iceberg.TimestampNano:
		return iceberg.TimestampNsLiteral(v), nil
	case iceberg.Decimal:
		return iceberg.DecimalLiteral(v), nil
	}
	return nil, fmt.Errorf("unexpected partition value %v of type %[1]T", value)
}

// FromSigned decodes a big-endian two's complement, which must not be empty.
func FromSigned(data []byte) *big.Int {
	n := new(big.Int).SetBytes(data)
	if int8(data[0]) < 0 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(data))))
	}
	return n
}

// TrimSign shortens a big-endian two's complement to the fewest bytes that hold it.
func TrimSign(data []byte) []byte {
	for len(data) > 1 && int8(data[0]) == int8(data[1])>>7 {
		data = data[1:]
	}
	return data
}

// fitsDecimal is false for the bounds at which iceberg-go would panic.
func fitsDecimal(data []byte) bool {
	trimmed := TrimSign(data)
	return len(trimmed) < 16 || len(trimmed) == 16 && trimmed[0] != 0x80
}

// FromBound decodes a bound, which may be of the type that its column was widened from. It returns
// nil for one that is absent or not understood.
func FromBound(data []byte, t iceberg.Type) iceberg.Literal {
	switch kind := Of(t).Kind; {
	case data == nil, kind == Decimal && !fitsDecimal(data):
		return nil
	case len(data) == 4 && kind == BigInt:
		return iceberg.Int64Literal(int32(binary.LittleEndian.Uint32(data)))
	case len(data) == 4 && kind == Double:
		return iceberg.Float64Literal(math.Float32frombits(binary.LittleEndian.Uint32(data)))
	}
	literal, err := iceberg.LiteralFromBytes(t, data)
	if err != nil {
		return nil
	}
	return literal
}
