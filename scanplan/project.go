package scanplan

import (
	"math"
	"math/big"
	"unicode/utf8"

	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/base/types"
)

// partitionField is a field of a spec, with the types it has under the scan's schema.
type partitionField struct {
	iceberg.PartitionField
	source, result iceberg.Type
}

// partitionFields returns a spec's fields in order. One whose source column is gone has nil types.
func partitionFields(spec *iceberg.PartitionSpec, schema *iceberg.Schema) []partitionField {
	if spec == nil {
		return nil
	}
	var fields []partitionField
	for _, field := range spec.Fields() {
		typed := partitionField{PartitionField: field}
		if source, ok := schema.FindTypeByID(field.SourceID()); ok {
			typed.source, typed.result = source, field.Transform.ResultType(source)
		}
		fields = append(fields, typed)
	}
	return fields
}

// compile turns each leaf of a filter into a test of the field's own statistics and of every
// partition field derived from it.
func compile(f Filter, schema *iceberg.Schema, partition []partitionField) *test {
	if f.op <= opOr {
		compiled := &test{op: f.op}
		for _, child := range f.children {
			compiled.children = append(compiled.children, compile(child, schema, partition))
		}
		return compiled
	}
	t, ok := schema.FindTypeByID(f.field)
	if !ok {
		return &test{op: opAnd}
	}
	own := newTest(f, columnID{field: f.field}, types.Of(t))
	if own.op == opAnd {
		return own
	}
	compiled := &test{op: opAnd, children: []*test{own}}
	for _, field := range partition {
		if field.SourceID() == f.field {
			compiled.children = append(compiled.children, field.compile(field.project(f)))
		}
	}
	return compiled
}

func (p partitionField) compile(f Filter) *test {
	if f.op > opOr {
		return newTest(f, columnID{partition: true, field: p.FieldID}, types.Of(p.result))
	}
	compiled := &test{op: f.op}
	for _, child := range f.children {
		compiled.children = append(compiled.children, p.compile(child))
	}
	return compiled
}

// project returns a condition on the partition value that holds for every row that meets f.
//
//	x IN (v…)     p IN (T(v)…)    every transform
//	x <= v        p <= T(v)       those that keep order; x < v is first made x <= v-1
//	x ^@ 'abc'    p ^@ 'abc'      truncate; or p = T('abc') if it keeps no more than that
func (p partitionField) project(f Filter) Filter {
	switch p.Transform.(type) {
	case iceberg.IdentityTransform:
		return f
	case iceberg.BucketTransform, iceberg.TruncateTransform, iceberg.TimeTransform:
	default:
		return Filter{}
	}
	switch f.op {
	case opIsNull, opNotNull:
		return f
	case opIn:
		return p.projectValues(f)
	case opLess, opLessOrEqual, opGreater, opGreaterOrEqual:
		return p.projectRange(f)
	case opStartsWith:
		prefix, _ := f.values[0].(iceberg.StringLiteral)
		if truncate, ok := p.Transform.(iceberg.TruncateTransform); ok && utf8.ValidString(string(prefix)) {
			if utf8.RuneCountInString(string(prefix)) < truncate.Width {
				return f
			}
			return p.projectValues(f)
		}
	}
	return Filter{}
}

func (p partitionField) projectValues(f Filter) Filter {
	var values []iceberg.Literal
	for _, value := range f.values {
		transformed := p.apply(value)
		if transformed == nil {
			return Filter{}
		}
		values = append(values, transformed)
		if late := p.latest(transformed); p.isTime() && late != transformed {
			values = append(values, late)
		}
		if narrow := p.wrappedAsInt(); narrow != nil && types.ToStored(value).Cmp(big.NewInt(math.MinInt32+int64(p.width()))) < 0 {
			values = append(values, narrow)
		}
	}
	return In(f.field, values...)
}

func (p partitionField) projectRange(f Filter) Filter {
	value := f.values[0]
	if !p.Transform.PreservesOrder() {
		return Filter{}
	}
	if by := map[op]int64{opLess: -1, opGreater: 1}[f.op]; by != 0 {
		if next := step(value, by, p.source); next != nil {
			value = next
		}
	}
	limit := p.apply(value)
	if limit == nil || p.wrapped(value, limit) {
		return Filter{}
	}
	if f.op == opGreater || f.op == opGreaterOrEqual {
		return GreaterOrEqual(f.field, limit)
	}
	projected := LessOrEqual(f.field, p.latest(limit))
	if least := leastInteger(p.source); least != nil && p.wrapped(least, p.apply(least)) {
		projected = Or(projected, In(f.field, p.apply(least)))
	}
	if narrow := p.wrappedAsInt(); narrow != nil {
		projected = Or(projected, In(f.field, narrow))
	}
	return projected
}

func (p partitionField) width() int {
	truncate, _ := p.Transform.(iceberg.TruncateTransform)
	return truncate.Width
}

// wrappedAsInt returns the partition that a long's lowest values got if it was once an int, or nil if they did not wrap.
func (p partitionField) wrappedAsInt() iceberg.Literal {
	if _, isLong := p.source.(iceberg.Int64Type); !isLong || p.width() == 0 {
		return nil
	}
	truncated := types.ToStored(p.apply(iceberg.Int64Literal(math.MinInt32))).Int64()
	if truncated == math.MinInt32 {
		return nil
	}
	return iceberg.Int64Literal(int32(truncated))
}

// apply transforms a value, or returns nil if the result cannot be trusted.
func (p partitionField) apply(value iceberg.Literal) iceberg.Literal {
	if !value.Type().Equals(p.source) && types.Of(p.source).Kind == types.Date {
		return nil
	}
	// Hours overflow 32 bits near the ends of the range, where DuckDB also keeps infinity.
	if micros, ok := value.(iceberg.TimestampLiteral); ok && p.isTime() && max(micros, -micros) > 1<<62 {
		return nil
	}
	if days, ok := value.(iceberg.DateLiteral); ok && p.isTime() && max(days, -days) > 1<<25 {
		return nil
	}
	if result := p.Transform.Apply(iceberg.Optional[iceberg.Literal]{Val: value, Valid: true}); result.Valid {
		return result.Val
	}
	return nil
}

func (p partitionField) isTime() bool {
	_, ok := p.Transform.(iceberg.TimeTransform)
	return ok
}

// latest returns the highest partition value that a time may have been given. Java writers before Iceberg 0.11 put
// times before 1970 one unit late.
func (p partitionField) latest(transformed iceberg.Literal) iceberg.Literal {
	if n := types.ToStored(transformed); p.isTime() && n.Sign() < 0 {
		return iceberg.Int32Literal(n.Int64() + 1)
	}
	return transformed
}

// wrapped reports whether truncating an integer took it past its type's minimum and round to the top.
func (p partitionField) wrapped(value, transformed iceberg.Literal) bool {
	return leastInteger(p.source) != nil && transformed != nil && types.ToStored(transformed).Cmp(types.ToStored(value)) > 0
}

func leastInteger(t iceberg.Type) iceberg.Literal {
	switch t.(type) {
	case iceberg.Int32Type:
		return iceberg.Int32Literal(math.MinInt32)
	case iceberg.Int64Type:
		return iceberg.Int64Literal(math.MinInt64)
	}
	return nil
}
