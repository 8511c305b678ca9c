package types

import (
	"encoding/binary"
	"math"

	"github.com/apache/iceberg-go"
)

// PartitionValue returns a value from a manifest as one of its field's present type, where the two would be spelled
// differently. The column may have been widened since, and some writers store a day as a plain int.
func PartitionValue(value iceberg.Literal, t iceberg.Type) iceberg.Literal {
	switch v := value.(type) {
	case iceberg.Float32Literal:
		if _, widened := t.(iceberg.Float64Type); widened {
			return iceberg.Float64Literal(v)
		}
	case iceberg.Int32Literal:
		if _, isDate := t.(iceberg.DateType); isDate {
			return iceberg.DateLiteral(v)
		}
	}
	return value
}

// PartitionKey returns bytes that are equal for two files exactly if they are in the same partition. It goes by the
// values and not by their types or texts, which change when a column is widened and differ between writers.
// As in Iceberg's Java library, NaN equals NaN, and -0.0 is not 0.0.
func PartitionKey(specID int, values []iceberg.Literal) string {
	key := binary.AppendVarint(nil, int64(specID))
	for _, value := range values {
		if value == nil {
			key = binary.AppendVarint(key, -1)
			continue
		}
		data := partitionBytes(value)
		key = append(binary.AppendVarint(key, int64(len(data))), data...)
	}
	return string(key)
}

func partitionBytes(value iceberg.Literal) []byte {
	switch v := value.(type) {
	case iceberg.Float32Literal:
		return partitionBytes(iceberg.Float64Literal(v))
	case iceberg.Float64Literal:
		if math.IsNaN(float64(v)) {
			return nil
		}
	}
	if n := ToStored(value); n != nil {
		return n.Append(nil, 16)
	}
	data, _ := value.MarshalBinary() // It fails only for the literals that stand for "out of range".
	return data
}
