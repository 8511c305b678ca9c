package scanplan

import (
	"encoding/binary"
	"math"
	"math/big"

	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/base/types"
)

// key is a value in a form that sorts as the value does: a number for types of up to 64 bits, and
// text for the rest. Comparing values then takes two loops, not one for each type.
type key struct {
	number int64
	text   string
}

const nanKey = math.MaxInt64

func isText(t types.SQL) bool {
	return t.Kind == types.Varchar || t.Kind == types.Blob || t.Kind == types.UUID || t.Kind == types.Decimal
}

// literalKey returns the key of a literal, if it is exactly a value of type t.
func literalKey(literal iceberg.Literal, t types.SQL) (key, bool) {
	switch v := literal.(type) {
	case iceberg.BoolLiteral:
		if v {
			return key{number: 1}, t.Kind == types.Boolean
		}
		return key{}, t.Kind == types.Boolean
	case iceberg.Int32Literal: // Some writers store the day transform as a plain int.
		return key{number: int64(v)}, t.Kind.IsInteger() || t.Kind == types.Date
	case iceberg.Int64Literal:
		return key{number: int64(v)}, t.Kind.IsInteger()
	case iceberg.DateLiteral:
		return key{number: int64(v)}, t.Kind == types.Date
	case iceberg.TimeLiteral:
		return key{number: int64(v)}, t.Kind == types.Time
	case iceberg.TimestampLiteral:
		return key{number: int64(v)}, t.Kind == types.Timestamp || t.Kind == types.TimestampTZ
	case iceberg.TimestampNsLiteral:
		return key{number: int64(v)}, t.Kind == types.TimestampNS || t.Kind == types.TimestampTZNS
	case iceberg.Float32Literal:
		return floatKey(float64(v)), t.Kind.IsFloat()
	case iceberg.Float64Literal:
		return floatKey(float64(v)), t.Kind == types.Double
	case iceberg.StringLiteral:
		return key{text: string(v)}, t.Kind == types.Varchar
	case iceberg.BinaryLiteral:
		return key{text: string(v)}, t.Kind == types.Blob
	case iceberg.FixedLiteral:
		return key{text: string(v)}, t.Kind == types.Blob
	case iceberg.UUIDLiteral:
		return key{text: string(v[:])}, t.Kind == types.UUID
	case iceberg.DecimalLiteral:
		data := binary.BigEndian.AppendUint64(nil, uint64(v.Val.HighBits()))
		return decimalKey(binary.BigEndian.AppendUint64(data, v.Val.LowBits())), t.Kind == types.Decimal && t.Scale == v.Scale
	}
	return key{}, false
}

// literal is the inverse of literalKey. It returns nil for a key that is no value of the type.
func (k key) literal(t iceberg.Type, sql types.SQL) iceberg.Literal {
	switch sql.Kind {
	case types.Boolean:
		return iceberg.BoolLiteral(k.number != 0)
	case types.Float, types.Double:
		f := math.Copysign(math.Float64frombits(uint64(max(k.number, -k.number))), float64(k.number))
		if sql.Kind == types.Double {
			return iceberg.Float64Literal(f)
		} else if float64(float32(f)) == f {
			return iceberg.Float32Literal(f)
		}
	case types.Varchar:
		return iceberg.StringLiteral(k.text)
	case types.Blob:
		return iceberg.BinaryLiteral(k.text)
	case types.UUID:
		if len(k.text) == uuidBytes {
			return iceberg.UUIDLiteral([]byte(k.text))
		}
	case types.Decimal:
		if data := []byte(k.text); len(data) > 0 {
			data[0] ^= 0x80
			return types.FromStored(types.FromSigned(data), t)
		}
	default:
		return types.FromStored(big.NewInt(k.number), t)
	}
	return nil
}

// boundKey decodes a bound. Its length tells the type it was written as, which may since have
// been widened.
func boundKey(data []byte, t types.SQL) (key, bool) {
	switch {
	case t.Kind == types.Decimal:
		if len(data) == 0 || len(data) > 16 {
			return key{}, false
		}
		return decimalKey(data), true
	case isText(t):
		return key{text: string(data)}, true
	case t.Kind == types.Boolean && len(data) == 1:
		return key{number: int64(min(data[0], 1))}, true
	case t.Kind.IsFloat() && len(data) == 4:
		return floatKey(float64(math.Float32frombits(binary.LittleEndian.Uint32(data)))), true
	case t.Kind.IsFloat() && len(data) == 8:
		return floatKey(math.Float64frombits(binary.LittleEndian.Uint64(data))), true
	case (t.Kind.IsInteger() || t.Kind == types.Date) && len(data) == 4:
		return key{number: int64(int32(binary.LittleEndian.Uint32(data)))}, true
	case (t.Kind.IsInteger() || t.Kind.IsTimestamp() || t.Kind == types.Time) && len(data) == 8:
		return key{number: int64(binary.LittleEndian.Uint64(data))}, true
	}
	return key{}, false
}

func floatKey(f float64) key {
	if math.IsNaN(f) {
		return key{number: nanKey}
	}
	magnitude := int64(math.Float64bits(math.Abs(f)))
	if f < 0 {
		return key{number: -magnitude}
	}
	return key{number: magnitude}
}

// decimalKey extends a big-endian two's complement to 16 bytes and flips its sign bit.
func decimalKey(data []byte) key {
	var full [16]byte
	for i := range full {
		full[i] = byte(int8(data[0]) >> 7)
	}
	copy(full[len(full)-len(data):], data)
	full[0] ^= 0x80
	return key{text: string(full[:])}
}

// step adds by to the number that a literal is stored as. It returns nil if the result is no value of the type.
func step(literal iceberg.Literal, by int64, t iceberg.Type) iceberg.Literal {
	n := types.ToStored(literal)
	if n == nil {
		return nil
	}
	return types.FromStored(n.Add(n, big.NewInt(by)), t)
}
