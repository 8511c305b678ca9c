package bind

import (
	"context"
	"strings"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/duckdb"
	"github.com/flightlake/flightlake/internal/sql/syntax"
)

const inputTable = types.Hidden + "input"

// Input is the Arrow stream of a statement. It outlives a Binder, so that a statement which meets a
// conflict can run again from the staged copy.
type Input struct {
	Columns []types.Column

	conn             *duckdb.Conn
	stream           *duckdb.Stream
	staged, consumed bool
}

// NewInput wraps a stream.
func NewInput(conn *duckdb.Conn, stream *duckdb.Stream) (*Input, error) {
	columns, err := stream.Columns()
	return &Input{Columns: columns, conn: conn, stream: stream}, err
}

// Small reports whether the stream is short.
func (in *Input) Small() bool { return in.stream.Short() }

// Repeatable reports whether the rows can still be read. There may be no Input.
func (in *Input) Repeatable() bool { return in == nil || !in.consumed }

// Stream returns a query for one pass over the rows, with columns named by types.Numbered.
func (in *Input) Stream() string {
	if in.staged {
		return "FROM " + quote.Name(inputTable)
	}
	in.consumed = true
	return in.stream.Query()
}

// Stage is like Stream, but the query can run any number of times.
func (in *Input) Stage(ctx context.Context) (string, error) {
	if !in.staged {
		in.consumed = true
		if _, err := in.stream.Stage(ctx, quote.Name(inputTable)); err != nil {
			return "", err
		}
		in.staged, in.consumed = true, false
	}
	return in.Stream(), nil
}

// named returns a query for the rows under their own column names.
func (in *Input) named(ctx context.Context, onePass bool) (query string, err error) {
	switch {
	case in == nil:
		return "", fault.Invalid.Errorf("input() needs an Arrow stream; send one with a write statement, as with ADBC's executemany")
	case onePass:
		query = in.Stream()
	default:
		query, err = in.Stage(ctx)
	}
	columns := make([]string, len(in.Columns))
	for i, column := range in.Columns {
		columns[i] = quote.Name(types.Numbered(i))
		if column.Name != "" {
			columns[i] += " AS " + quote.Name(column.Name)
		}
	}
	return "SELECT " + strings.Join(columns, ", ") + " " + query, err
}

// Discard frees the staged copy, so that the connection can take another Input. There may be no Input.
func (in *Input) Discard(ctx context.Context) (err error) {
	if in != nil && in.staged {
		in.staged, in.consumed = false, true
		err = in.conn.Unstage(ctx, quote.Name(inputTable))
	}
	return err
}

// bindInputs puts the statement's stream in the place of each call of input.
func (q *Query) bindInputs(ctx context.Context) (edits []syntax.Edit, _ error) {
	b, tree := q.binding, q.Tree
	// The optimizer may scan twice what a CTE or a window reads, and a join may have to run again.
	onePass := b.Stream && len(tree.Calls) == 1 && len(tree.Tables) == 0 && len(tree.Nodes) == 1 && !tree.Windowed
	for _, call := range tree.Calls {
		if call.Name != "input" {
			continue
		}
		if call.End == 0 || len(call.Arguments) > 0 {
			return nil, fault.Invalid.Errorf("input() takes no arguments")
		}
		input := b.input
		if b.nested {
			input = nil
		}
		query, err := input.named(ctx, onePass)
		if err != nil {
			return nil, err
		}
		relation := b.Conn.NewRelation("input")
		relation.Define(query)
		edits = append(edits, syntax.Edit{Start: call.Start, End: call.End, Text: relation.Name()})
	}
	return edits, nil
}
