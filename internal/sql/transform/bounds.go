package transform

import (
	"fmt"

	"github.com/flightlake/flightlake/internal/base/types"
)

// extremes returns a type's least and greatest value, or "" if it is none in which time is usually told.
func extremes(t types.SQL) (least, greatest string) {
	switch bits := map[types.Kind]int{types.Integer: 31, types.BigInt: 63}[t.Kind]; {
	case bits > 0:
		return types.Cast(fmt.Sprintf("'-%d'", uint64(1)<<bits), t), types.Cast(fmt.Sprint(uint64(1)<<bits-1), t)
	case t.Kind == types.Date || t.Kind == types.Timestamp || t.Kind == types.TimestampTZ:
		return types.Cast("'-infinity'", t), types.Cast("'infinity'", t)
	}
	return "", ""
}

// roughly follows from a comparison with a bound that is open if NULL. Being a plain one, it is
// tested within a hash join's table, and spares most pairs the exact test.
func roughly(value, operator, bound string, t types.SQL) string {
	least, greatest := extremes(t)
	switch {
	case least == "":
		return "true"
	case operator[0] == '<':
		return value + " <= coalesce(" + bound + ", " + greatest + ")"
	}
	return value + " >= coalesce(" + bound + ", " + least + ")"
}
