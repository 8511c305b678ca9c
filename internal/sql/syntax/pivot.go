package syntax

import (
	"fmt"
	"slices"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/duckdb"
)

// ErrOpenPivot is from ParseQuery, for a PIVOT whose values are not written out.
var ErrOpenPivot = fault.Unsupported.Errorf("a PIVOT in this place needs its values listed, as in ON k IN ('a', 'b')")

// OpenPivot is a column of a PIVOT that has no list of values, or a subquery for one.
type OpenPivot struct {
	// Values is a query for them, as texts in order.
	Values string

	column     string
	start, end int
}

// With returns the SQL with a list of values for the column.
func (o *OpenPivot) With(sql, values string) string {
	return Splice(sql, []Edit{{o.start, o.end, o.column + " IN (" + values + ")"}})
}

// FindOpenPivot returns the first such column, so none is left in the query for its values.
func FindOpenPivot(conn *duckdb.Conn, sql string) (*OpenPivot, error) {
	p, err := newParser(conn, sql)
	if err != nil {
		return nil, err
	}
	var first *OpenPivot
	for i, token := range p.tokens {
		if !is(token, "PIVOT", "PIVOT_WIDER") {
			continue
		}
		if found := p.from(i + 1).openPivot(); found != nil && (first == nil || found.end < first.end) {
			first = found
			first.Values = p.placeOf(i).Query(first.Values)
		}
	}
	if first == nil || p.err != nil {
		return nil, ErrOpenPivot
	}
	return first, nil
}

// openPivot reads what follows the word PIVOT.
func (p *parser) openPivot() *OpenPivot {
	if standard := *p; standard.accept("(") {
		standard.before("FOR", ")")
		if standard.at("FOR") {
			return nil
		}
	}
	rest, all := p.before(")", "UNION", "EXCEPT", "INTERSECT"), 0
	source := *rest
	for scan := *rest; ; { // The last ON, since the source may have joins.
		scan.before("ON")
		if !scan.accept("ON") {
			break
		}
		all = len(source.tokens) - len(scan.tokens)
	}
	if all < 2 {
		return nil
	}
	from := source.take(all - 1).text("a table")
	source.expect("ON")
	var first *OpenPivot
	source.before("USING", "GROUP", "ORDER", "LIMIT").each(func(item *parser) {
		tokens := item.tokens
		column := item.before("IN").text("a column")
		values := fmt.Sprintf("SELECT (%s) FROM %s", column, from)
		listed := item.accept("IN")
		if listed && item.atSubquery() {
			values, listed = string(item.parenthesized().query()), false
		}
		item.take(len(item.tokens))
		if listed || first != nil || p.err != nil {
			return
		}
		if slices.ContainsFunc(tokens, func(t duckdb.Token) bool { return t.Kind == duckdb.Operator && !is(t, ".") }) && !is(tokens[0], "(") {
			column = "(" + column + ")"
		}
		first = &OpenPivot{column: column, start: tokens[0].Start, end: tokens[len(tokens)-1].End(), Values: fmt.Sprintf(
			"SELECT DISTINCT CAST(v AS VARCHAR) FROM (%s) AS listed(v) ORDER BY 1", values)}
	})
	return first
}
