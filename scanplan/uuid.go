package scanplan

import (
	"bytes"
	"path"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/google/uuid"
)

// UUIDs sort by their bytes, but Iceberg's Java library compares each half of one as a signed number, and
// nothing tells in which order a bound was found. The functions here return bounds that hold either way, or nil.

const uuidBytes, uuidHalf = 16, 8

// uuidBounds returns safe bounds, given the minimum and maximum that a writer found in either order.
func uuidBounds(lower, upper []byte) (_, _ []byte) {
	switch {
	case len(lower) != uuidBytes || len(upper) != uuidBytes:
		return nil, nil
	case bytes.Equal(lower, upper):
		return lower, upper
	case bytes.Compare(lower[:uuidHalf], upper[:uuidHalf]) > 0: // Java's, with values of both signs.
		return nil, nil
	}
	return withSecondHalf(lower, 0), withSecondHalf(upper, 0xff)
}

// uuidBoundsOfGroups takes those of a file whose row groups each had theirs in the order of bytes. Java then picks among
// these in its own order, so a negative lower bound may hide a positive one, and a positive upper bound a negative one.
func uuidBoundsOfGroups(lower, upper []byte) (low, high []byte) {
	if len(lower) == uuidBytes && int8(lower[0]) >= 0 {
		low = withSecondHalf(lower, 0)
	}
	if len(upper) == uuidBytes && int8(upper[0]) < 0 {
		high = withSecondHalf(upper, 0xff)
	}
	return low, high
}

func withSecondHalf(bound []byte, fill byte) []byte {
	return slices.Concat(bound[:uuidHalf], bytes.Repeat([]byte{fill}, uuidHalf))
}

// uuidBoundsOfFile returns safe bounds for a data file. flightlake and DuckDB both compare bytes.
func uuidBoundsOfFile(file iceberg.DataFile, lower, upper []byte) (_, _ []byte) {
	switch {
	case IsFromDuckDB(file.FilePath()):
		return lower, upper
	case len(file.SplitOffsets()) == 1:
		return uuidBounds(lower, upper)
	}
	return uuidBoundsOfGroups(lower, upper)
}

// IsFromDuckDB reports whether a data file is named by a bare version 7 UUID, as those of flightlake and DuckDB are.
func IsFromDuckDB(location string) bool {
	name, err := uuid.Parse(strings.TrimSuffix(path.Base(location), ".parquet"))
	return err == nil && name.Version() == 7
}
