package types

import "bytes"

// JavaMisordersUUIDs reports whether Iceberg's Java library would put a lower bound above its upper bound, and so find
// no value between them. It compares each half of a UUID as a signed number, where others go by the bytes.
func JavaMisordersUUIDs(lower, upper []byte) bool {
	const size, half = 16, 8
	if len(lower) != size || len(upper) != size {
		return false
	}
	if bytes.Equal(lower[:half], upper[:half]) {
		lower, upper = lower[half:], upper[half:]
	}
	return int8(lower[0]) >= 0 && int8(upper[0]) < 0
}
