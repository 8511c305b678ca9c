package keys

import (
	"context"
	"fmt"
	"math/big"
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/sql/syntax"
)

const (
	// minBitmapRows is where a hash table starts to cost more than the query for the keys' range.
	minBitmapRows = 100_000
	// A bitmap may have this many bits for each row, and in all. Each thread has one.
	maxBitsPerRow = 256
	maxBits       = 1 << 29
)

// distinctByBitmap tries to prove that many keys made of integers all differ. Each sets one bit of a bitmap over their
// range, which takes a fraction of the time and memory of a hash table. If it returns false, nothing is known.
func (c *check) distinctByBitmap(ctx context.Context, rows syntax.UserSQL, count int64) (proven bool, _ error) {
	if count < minBitmapRows || slices.ContainsFunc(c.key.Columns, func(k Key) bool { return !types.Of(k.Field.Type).Kind.IsInteger() }) {
		return false, nil
	}
	var ends []string
	for i := range c.key.Columns {
		ends = append(ends, fmt.Sprintf("min(%s), max(%[1]s)", quote.Name(types.Numbered(i))))
	}
	ranges, err := c.fetch(ctx, syntax.Sprintf("SELECT %s FROM %s", strings.Join(ends, ", "), rows))
	if err != nil || !ranges[0][0].Valid {
		return false, err
	}
	bit, bits := "0", big.NewInt(1)
	for i := range c.key.Columns {
		least, _ := new(big.Int).SetString(ranges[0][2*i].String, 10) // DuckDB has just printed them.
		width, _ := new(big.Int).SetString(ranges[0][2*i+1].String, 10)
		width.Sub(width, least).Add(width, big.NewInt(1))
		bit = fmt.Sprintf("(%s) * %s + (CAST(%s AS BIGINT) - CAST('%s' AS BIGINT))", bit, width, quote.Name(types.Numbered(i)), least)
		bits.Mul(bits, width)
	}
	if bits.Cmp(big.NewInt(min(maxBitsPerRow*count, maxBits))) > 0 {
		return false, nil
	}
	all, err := c.fetch(ctx, syntax.Sprintf("SELECT bit_count(bitstring_agg(%s, CAST(0 AS BIGINT), CAST(%s AS BIGINT))) = count(*) FROM %s", bit, bits, rows))
	return err == nil && all[0][0].String == "true", err
}
