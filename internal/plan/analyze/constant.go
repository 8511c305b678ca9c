package analyze

import (
	"math"
	"math/big"

	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/duckdb"
	"github.com/flightlake/flightlake/scanplan"
)

// literal returns a constant as a value of type t. It returns nil unless the constant has exactly
// that type, which also rules out a string with a collation.
func literal(e *duckdb.Expr, t iceberg.Type) iceberg.Literal {
	sql := types.Of(t)
	if e.Kind != duckdb.Constant || e.Type.Text != sql.Text {
		return nil
	}
	switch value := e.Value.(type) {
	case bool:
		return iceberg.BoolLiteral(value)
	case *big.Int:
		return types.FromStored(value, t)
	case float64:
		if sql.Kind == types.Float {
			return iceberg.Float32Literal(value)
		}
		return iceberg.Float64Literal(value)
	case string:
		switch sql.Kind {
		case types.Varchar:
			return iceberg.StringLiteral(value)
		case types.UUID:
			return iceberg.UUIDLiteral([]byte(value))
		default:
			return iceberg.BinaryLiteral(value)
		}
	}
	return nil
}

const secondsPerDay = 24 * 60 * 60

// unit returns what one step of a type's stored number is worth: in seconds for dates and
// timestamps, and as a number for the exact numeric types. It returns nil for other types.
func unit(t types.SQL) *big.Rat {
	switch {
	case t.Kind.IsInteger():
		return big.NewRat(1, 1)
	case t.Kind == types.Decimal:
		return new(big.Rat).SetFrac(big.NewInt(1), new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(t.Scale)), nil))
	case t.Kind == types.Date:
		return big.NewRat(secondsPerDay, 1)
	case t.Kind == types.Timestamp || t.Kind == types.TimestampTZ:
		return big.NewRat(1, 1e6)
	case t.Kind == types.TimestampNS || t.Kind == types.TimestampTZNS:
		return big.NewRat(1, 1e9)
	}
	return nil
}

func isTemporal(t types.SQL) bool { return t.Kind == types.Date || t.Kind.IsTimestamp() }

// compareCast translates "CAST(field AS T) op constant". Such a cast moves a value by no more than
// some slack: by rounding to T's unit, and by less than a day where it crosses time zones. So a
// cast that is at least c comes from a value that is at least c minus the slack, and likewise below.
func compareCast(op duckdb.ExprKind, field iceberg.NestedField, constant *duckdb.Expr) scanplan.Filter {
	from, to := types.Of(field.Type), constant.Type
	if number, ok := constant.Value.(float64); ok && from.Kind == types.Float && to.Kind == types.Double {
		return compareWidenedFloat(op, field.ID, number)
	}
	fromUnit := unit(from)
	if fromUnit == nil || op == duckdb.NotEqual || isTemporal(from) != isTemporal(to) {
		return everything
	}
	value, slack := new(big.Rat), new(big.Rat)
	switch number := constant.Value.(type) {
	case *big.Int:
		toUnit := unit(to)
		if toUnit == nil {
			return everything
		}
		value.SetInt(number).Mul(value, toUnit)
		if toUnit.Cmp(fromUnit) > 0 {
			slack.Set(toUnit)
		}
		if from.Kind.IsZoned() != to.Kind.IsZoned() {
			slack.Add(slack, big.NewRat(secondsPerDay, 1))
		}
	case float64:
		if value.SetFloat64(number) == nil {
			return everything
		}
		slack.Abs(value).Mul(slack, big.NewRat(1, 1e6)) // Several times a FLOAT's error.
	default:
		return everything
	}
	limit := func(op duckdb.ExprKind, bound *big.Rat, roundUp bool) scanplan.Filter {
		steps := bound.Quo(bound, fromUnit)
		stored := new(big.Int).Div(steps.Num(), steps.Denom())
		if roundUp && !steps.IsInt() {
			stored.Add(stored, big.NewInt(1))
		}
		if value := types.FromStored(stored, field.Type); value != nil {
			return comparison(op, field.ID, value)
		}
		return everything
	}
	lower, upper := new(big.Rat).Sub(value, slack), new(big.Rat).Add(value, slack)
	switch exact := slack.Sign() == 0; {
	case op == duckdb.Equal:
		return scanplan.And(limit(duckdb.GreaterEqual, lower, true), limit(duckdb.LessEqual, upper, false))
	case op == duckdb.Less && exact:
		return limit(op, upper, true)
	case op == duckdb.Greater && exact:
		return limit(op, lower, false)
	case op == duckdb.Less || op == duckdb.LessEqual:
		return limit(duckdb.LessEqual, upper, false)
	}
	return limit(duckdb.GreaterEqual, lower, true)
}

// compareWidenedFloat relies on there being no FLOAT between a number and its nearest FLOAT.
func compareWidenedFloat(op duckdb.ExprKind, field int, number float64) scanplan.Filter {
	if math.IsNaN(number) || math.Abs(number) > math.MaxFloat32 {
		return everything
	}
	nearest := iceberg.Float32Literal(number)
	switch op {
	case duckdb.Equal:
		return scanplan.In(field, nearest)
	case duckdb.Less, duckdb.LessEqual:
		return scanplan.LessOrEqual(field, nearest)
	case duckdb.Greater, duckdb.GreaterEqual:
		return scanplan.GreaterOrEqual(field, nearest)
	}
	return everything
}
