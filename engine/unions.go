package engine

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/sql/syntax"
)

// A client that does not know a parameter's type can send an Arrow union, in which each row has a type of its own.
// The parameter's value is then that of the row's member, and not one of DuckDB's UNIONs.

func isUnion(field arrow.Field) bool { return arrow.IsUnion(field.Type.ID()) }

// rowOf returns one row of a batch of parameters, with each union replaced by its member. The caller releases it.
func rowOf(batch arrow.RecordBatch, row int) (arrow.RecordBatch, error) {
	if !slices.ContainsFunc(batch.Schema().Fields(), isUnion) {
		return batch.NewSlice(int64(row), int64(row+1)), nil
	}
	fields, columns := batch.Schema().Fields(), make([]arrow.Array, batch.NumCols())
	for i, column := range batch.Columns() {
		at := row
		for union, is := column.(array.Union); is; union, is = column.(array.Union) {
			members, member := union.UnionType().Fields(), -1
			if code := union.TypeCode(at); code >= 0 {
				member = union.UnionType().ChildIDs()[code]
			}
			if dense, is := union.(*array.DenseUnion); is {
				at = int(dense.ValueOffset(at))
			}
			if member < 0 || at < 0 || at >= union.Field(member).Len() {
				return nil, fault.Invalid.Errorf("parameter %d holds invalid Arrow data: a row of its union points at no value", i+1)
			}
			column, fields[i] = union.Field(member), members[member]
		}
		columns[i], fields[i].Nullable = array.NewSlice(column, int64(at), int64(at+1)), true
		defer columns[i].Release()
	}
	return array.NewRecordBatch(arrow.NewSchema(fields, nil), columns, 1), nil
}

// rowByRow returns a statement that runs once for each row of its parameters if any is a union, and so fits no one column.
func rowByRow(statement syntax.Statement, input array.RecordReader) syntax.Statement {
	if insert, is := statement.Node.(*syntax.Insert); is && input != nil && slices.ContainsFunc(input.Schema().Fields(), isUnion) {
		insert = new(*insert)
		insert.Parameters, statement.Node = nil, insert
	}
	return statement
}
