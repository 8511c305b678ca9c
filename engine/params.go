package engine

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/arrow/scalar"

	"github.com/flightlake/flightlake/internal/base/activity"
	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/duckdb"
)

// argsReader turns Go values into one row of parameters. The caller releases a result that is not nil.
func argsReader(args []any) (array.RecordReader, error) {
	if len(args) == 0 {
		return nil, nil
	}
	if reader, ok := args[0].(array.RecordReader); ok && len(args) == 1 {
		reader.Retain()
		return reader, nil
	}
	fields, columns := make([]arrow.Field, len(args)), make([]arrow.Array, len(args))
	for i, arg := range args {
		var value scalar.Scalar
		switch arg := arg.(type) {
		case time.Time:
			value = scalar.NewTimestampScalar(arrow.Timestamp(arg.UnixMicro()), arrow.FixedWidthTypes.Timestamp_us)
		case scalar.Scalar:
			value = arg
		case nil, bool, int, int8, int16, int32, int64, uint, uint8, uint16, uint32, uint64, float32, float64, string, []byte:
			value = scalar.MakeScalar(arg)
		default:
			return nil, fault.Invalid.Errorf("argument %d: cannot bind a %T; pass an Arrow scalar", i+1, arg)
		}
		column, err := scalar.MakeArrayFromScalar(value, 1, memory.DefaultAllocator)
		if err != nil {
			return nil, fault.Invalid.Errorf("argument %d: %w", i+1, err)
		}
		fields[i], columns[i] = arrow.Field{Name: fmt.Sprint(i), Type: column.DataType(), Nullable: true}, column
	}
	schema := arrow.NewSchema(fields, nil)
	return array.NewRecordReader(schema, []arrow.RecordBatch{array.NewRecordBatch(schema, columns, 1)})
}

// parameterOrder returns the parameter that each column of input is for. Columns go by name if they
// name all the parameters, and else by position.
func parameterOrder(names []string, input array.RecordReader) ([]string, error) {
	var given []string
	if input != nil {
		for _, field := range input.Schema().Fields() {
			given = append(given, strings.TrimPrefix(field.Name, "$"))
		}
	}
	if len(given) != len(names) {
		hint := ""
		if len(names) == 0 {
			hint = "; to write an Arrow stream, select it FROM input()"
		}
		return nil, fault.Invalid.Errorf("the statement has %d parameters, but %d values were bound%s", len(names), len(given), hint)
	}
	if slices.Equal(slices.Sorted(slices.Values(given)), slices.Sorted(slices.Values(names))) {
		return given, nil
	}
	return names, nil
}

// maxParameterRows bounds a batch whose statement must run once for each row.
const maxParameterRows = 10_000

var errUnbound = fault.Invalid.Errorf("the statement has parameters, but no row of values was bound")

// bindAll converts each row of input into a set of parameters. A statement without any gets one empty set.
func (c *call) bindAll(names []string, input array.RecordReader) (sets []duckdb.Params, err error) {
	if names, err = parameterOrder(names, input); err != nil || len(names) == 0 {
		return []duckdb.Params{nil}, err
	}
	for c.awaitBatch(input) {
		batch := input.RecordBatch()
		if int64(len(sets))+batch.NumRows() > maxParameterRows {
			return nil, fault.Exhausted.Errorf("a statement can run for at most %d rows of parameters; send the rows to a write that reads input()", maxParameterRows)
		}
		if err := duckdb.Validate(batch, input.Schema()); err != nil { // Slicing trusts it.
			return nil, err
		}
		for i := range int(batch.NumRows()) {
			row, err := rowOf(batch, i)
			if err != nil {
				return nil, err
			}
			values, err := c.conn.Values(c.ctx, row)
			row.Release()
			if err != nil {
				return nil, err
			}
			set := duckdb.Params{}
			for j, name := range names {
				set[name] = values[j]
			}
			sets = append(sets, set)
		}
	}
	return sets, input.Err()
}

// awaitBatch moves to the next batch of a client's input.
func (c *call) awaitBatch(input array.RecordReader) bool {
	defer activity.AwaitClient(c.ctx)()
	return input.Next()
}

// bindFirst gives the call the first set of parameters.
func (c *call) bindFirst(names []string, input array.RecordReader) error {
	sets, err := c.bindAll(names, input)
	if len(sets) == 0 {
		return cmp.Or(err, errUnbound)
	}
	c.params = sets[0]
	return err
}
