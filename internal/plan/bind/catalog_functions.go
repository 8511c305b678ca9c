package bind

import (
	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/plan/inspect"
	"github.com/flightlake/flightlake/internal/sql/syntax"
)

// bindCatalogFunctions puts a listing of the lake in the place of each call of duckdb_tables and its kin.
func (q *Query) bindCatalogFunctions() (edits []syntax.Edit, _ error) {
	b := q.binding
	for _, call := range q.Tree.Calls {
		switch table := inspect.DuckDBFunction(b.Txn, b.Visible, call.Name); {
		case table == nil:
		case call.End == 0:
			return nil, call.ErrUnreadable()
		case len(call.Arguments) > 0:
			return nil, fault.Invalid.Errorf("%s() takes no arguments", call.Name)
		default:
			relation := b.Conn.NewRelation(call.Name)
			q.addListing(relation, table)
			edits = append(edits, syntax.Edit{Start: call.Start, End: call.End, Text: relation.Name()})
		}
	}
	return edits, nil
}
