package bind

import (
	"cmp"
	"math/big"
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/duckdb"
	"github.com/flightlake/flightlake/internal/sql/syntax"
)

// Lookup is what DuckDB would find out about a syntax.Lookup. Asking it takes longer than to read the rows.
//
// A query has one only where nothing is left to DuckDB's rules: each name is spelled exactly as one column of the
// table, and each value is of its column's type, or is an integer that fits an integer column.
type Lookup struct {
	// Columns are those of the result, or nil if one is of a type that only a query can describe.
	Columns []types.Column
	// Filters are those that a probe would get. While a statement is described, they lack those with a parameter.
	Filters []*duckdb.Expr
	// Parameters has, while a statement is described, each use of one with the type of its column.
	Parameters []types.Column
}

// keyKinds are those of the columns that a Lookup can compare.
var keyKinds = []types.Kind{types.Integer, types.BigInt, types.Varchar, types.Date}

// bindLookup returns nil unless the query, whose text this is, has a Lookup.
func (q *Query) bindLookup(sql string) *Lookup {
	written := q.Tree.Lookup
	// The scan may be that of a view, which stands between the query and the table.
	if written == nil || len(q.Scans) != 1 || !strings.Contains(q.SQL, q.Scans[0].Relation.Name()) {
		return nil
	}
	lookup, columns := &Lookup{}, q.Scans[0].Columns
	names := map[string]bool{}
	for _, column := range columns {
		names[strings.ToLower(column.Name)] = true
	}
	if len(names) != len(columns) { // DuckDB renames columns that differ only in case.
		return nil
	}
	find := func(name string) int {
		return slices.IndexFunc(columns, func(column types.Column) bool { return column.Name == name })
	}
	for _, output := range written.Outputs {
		switch i := find(output.Column); {
		case output.Column == "":
			lookup.Columns = append(lookup.Columns, columns...)
		case i < 0:
			return nil
		default:
			lookup.Columns = append(lookup.Columns, types.Column{Name: cmp.Or(output.Alias, output.Column), Type: columns[i].Type})
		}
	}
	if slices.ContainsFunc(lookup.Columns, func(column types.Column) bool { return !isScalar(column.Type.Kind) }) {
		lookup.Columns = nil
	}
	for _, term := range written.Terms {
		i := find(term.Column)
		if i < 0 {
			return nil
		}
		t := columns[i].Type
		if term.Parameter != "" && q.binding.describing && slices.Contains(keyKinds, t.Kind) {
			lookup.Parameters = append(lookup.Parameters, types.Column{Name: term.Parameter, Type: t})
			continue
		}
		value, kind := q.valueOf(term, sql)
		if !isValueOf(t.Kind, value, kind) {
			return nil
		}
		lookup.Filters = append(lookup.Filters, &duckdb.Expr{Kind: duckdb.Equal, Type: types.SQL{Kind: types.Boolean, Text: "BOOLEAN"}, Children: []*duckdb.Expr{
			{Kind: duckdb.Column, Type: t, Column: i}, {Kind: duckdb.Constant, Type: t, Value: value},
		}})
	}
	return lookup
}

func isScalar(kind types.Kind) bool { return kind >= types.Boolean && kind <= types.UUID }

// valueOf returns what a term compares its column with, as duckdb.Value.Plain does.
func (q *Query) valueOf(term syntax.LookupTerm, sql string) (any, types.Kind) {
	if term.Parameter != "" {
		return q.binding.Params[term.Parameter].Plain()
	}
	literal := sql[term.Literal.Start:term.Literal.End]
	if number, isNumber := new(big.Int).SetString(literal, 10); isNumber {
		return number, types.BigInt
	}
	return strings.Trim(literal, "'"), types.Varchar
}

// isValueOf reports whether a column of some kind is compared with a value of another kind just as with one of its own.
func isValueOf(column types.Kind, value any, kind types.Kind) bool {
	if number, isNumber := value.(*big.Int); isNumber && kind.IsInteger() {
		return column == types.BigInt && number.IsInt64() || column == types.Integer && number.BitLen() < 32
	}
	return kind == column && slices.Contains(keyKinds, kind)
}
