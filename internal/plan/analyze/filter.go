package analyze

import (
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/duckdb"
	"github.com/flightlake/flightlake/scanplan"
)

// translator turns the filters that reached a probe into one for the planner.
//
// A condition in SQL is true, false or NULL. For each of those outcomes the translator gives a
// filter that wants at least the rows with that outcome; NOT then just swaps two of them. For
// anything it does not know, the filter wants all rows.
//
//	                true              false             NULL
//	a AND b         T(a) and T(b)     F(a) or F(b)      N(a) or N(b)
//	NOT a           F(a)              T(a)              N(a)
//	x < 5           x < 5             x >= 5            x is NULL
//	f(x)            all               all               all
type translator struct {
	fields []iceberg.NestedField
	scans  [][]*duckdb.Expr
	// crossings are for conditions on date_trunc.
	crossings *crossings
	// edges are the ends of the ranges met, and excluded those known to lie outside their range.
	edges, excluded []edge
}

// edge is a value that a field is compared with, after date_trunc if there is a unit.
type edge struct {
	path  types.Path
	unit  string
	value iceberg.Literal
}

// exclusion returns the SQL condition that the edge's value is not met.
func (e edge) exclusion() string {
	if e.unit != "" {
		return "date_trunc(" + quote.Text(e.unit) + ", " + e.path.SQL() + ") <> " + instant(types.ToStored(e.value).Int64())
	}
	return e.path.SQL() + " <> " + types.Constant(e.value, e.path.Field().Type)
}

func (e edge) equals(other edge) bool {
	return e.path.Field().ID == other.path.Field().ID && e.unit == other.unit && e.value.Equals(other.value)
}

var (
	everything = scanplan.And()
	nothing    = scanplan.Or()

	negated = map[duckdb.ExprKind]duckdb.ExprKind{
		duckdb.Equal: duckdb.NotEqual, duckdb.NotEqual: duckdb.Equal,
		duckdb.Less: duckdb.GreaterEqual, duckdb.GreaterEqual: duckdb.Less,
		duckdb.Greater: duckdb.LessEqual, duckdb.LessEqual: duckdb.Greater,
	}
	mirrored = map[duckdb.ExprKind]duckdb.ExprKind{
		duckdb.Equal: duckdb.Equal, duckdb.NotEqual: duckdb.NotEqual,
		duckdb.Less: duckdb.Greater, duckdb.Greater: duckdb.Less,
		duckdb.LessEqual: duckdb.GreaterEqual, duckdb.GreaterEqual: duckdb.LessEqual,
	}
)

func (t *translator) filter() scanplan.Filter {
	if len(t.scans) == 0 {
		return everything
	}
	t.edges = nil
	var scans []scanplan.Filter
	for _, filters := range t.scans {
		scans = append(scans, scanplan.And(each(filters, t.conjunct)...))
	}
	return scanplan.Or(scans...)
}

func each(exprs []*duckdb.Expr, translate func(*duckdb.Expr) scanplan.Filter) []scanplan.Filter {
	filters := make([]scanplan.Filter, len(exprs))
	for i, e := range exprs {
		filters[i] = translate(e)
	}
	return filters
}

// conjunct translates a filter that all rows must pass, and notes the edges of a range.
func (t *translator) conjunct(e *duckdb.Expr) scanplan.Filter {
	if e.Kind != duckdb.Between {
		return t.when(e, true)
	}
	ops := []duckdb.ExprKind{duckdb.GreaterEqual, duckdb.LessEqual}
	for i, strict := range []duckdb.ExprKind{duckdb.Greater, duckdb.Less} {
		if found, ok := t.edge(e.Children[0], e.Children[i+1]); ok {
			t.edges = append(t.edges, found)
			if slices.ContainsFunc(t.excluded, found.equals) {
				ops[i] = strict
			}
		}
	}
	return scanplan.And(t.compare(ops[0], e.Children[0], e.Children[1]), t.compare(ops[1], e.Children[0], e.Children[2]))
}

func (t *translator) edge(column, constant *duckdb.Expr) (edge, bool) {
	if path, unit := t.truncated(column); path != nil {
		value := literal(constant, iceberg.TimestampTzType{})
		return edge{path, unit, value}, value != nil
	}
	path := t.path(column)
	if path == nil {
		return edge{}, false
	}
	value := literal(constant, path.Field().Type)
	return edge{path: path, value: value}, value != nil
}

// when wants the rows for which e has the given outcome.
func (t *translator) when(e *duckdb.Expr, outcome bool) scanplan.Filter {
	same := func(child *duckdb.Expr) scanplan.Filter { return t.when(child, outcome) }
	switch e.Kind {
	case duckdb.Constant:
		if e.Value != any(outcome) {
			return nothing
		}
	case duckdb.Not:
		return t.when(e.Children[0], !outcome)
	case duckdb.And, duckdb.Or:
		if (e.Kind == duckdb.And) == outcome {
			return scanplan.And(each(e.Children, same)...)
		}
		return scanplan.Or(each(e.Children, same)...)
	case duckdb.IsNull, duckdb.IsNotNull:
		if (e.Kind == duckdb.IsNull) == outcome {
			return t.whenNull(e.Children[0])
		}
		if path := t.path(e.Children[0]); path != nil {
			return scanplan.NotNull(path.Field().ID)
		}
	case duckdb.Equal, duckdb.NotEqual, duckdb.Less, duckdb.LessEqual, duckdb.Greater, duckdb.GreaterEqual:
		if outcome {
			return t.compare(e.Kind, e.Children[0], e.Children[1])
		}
		return t.compare(negated[e.Kind], e.Children[0], e.Children[1])
	case duckdb.Between: // Either end may or may not belong to the range.
		if outcome {
			return scanplan.And(t.compare(duckdb.GreaterEqual, e.Children[0], e.Children[1]), t.compare(duckdb.LessEqual, e.Children[0], e.Children[2]))
		}
		return scanplan.Or(t.compare(duckdb.LessEqual, e.Children[0], e.Children[1]), t.compare(duckdb.GreaterEqual, e.Children[0], e.Children[2]))
	case duckdb.In, duckdb.NotIn:
		return t.member(e.Children[0], e.Children[1:], (e.Kind == duckdb.In) == outcome)
	case duckdb.Distinct, duckdb.NotDistinct:
		return t.distinct(e.Children[0], e.Children[1], (e.Kind == duckdb.Distinct) == outcome)
	default:
		if path := t.path(e); path != nil {
			return scanplan.In(path.Field().ID, iceberg.BoolLiteral(outcome))
		}
		if outcome {
			return t.prefix(e)
		}
	}
	return everything
}

// whenNull wants the rows for which e is NULL.
func (t *translator) whenNull(e *duckdb.Expr) scanplan.Filter {
	switch e.Kind {
	case duckdb.Constant:
		if e.Value != nil && e.Value != any(duckdb.Opaque{}) {
			return nothing
		}
	case duckdb.IsNull, duckdb.IsNotNull, duckdb.Distinct, duckdb.NotDistinct:
		return nothing
	case duckdb.Not, duckdb.And, duckdb.Or, duckdb.Between, duckdb.In, duckdb.NotIn,
		duckdb.Equal, duckdb.NotEqual, duckdb.Less, duckdb.LessEqual, duckdb.Greater, duckdb.GreaterEqual:
		return scanplan.Or(each(e.Children, t.whenNull)...)
	default:
		if path := t.path(e); path != nil {
			return scanplan.IsNull(path.Field().ID)
		}
		if path, _ := t.truncated(e); path != nil {
			return scanplan.IsNull(path.Field().ID)
		}
	}
	return everything
}

// path returns the primitive field that e reads, or nil if it is anything else.
func (t *translator) path(e *duckdb.Expr) types.Path {
	var names []string
	for ; e.Kind == duckdb.Function && e.Function == "struct_extract"; e = e.Children[0] {
		name, ok := e.Children[1].Value.(string)
		if !ok {
			return nil
		}
		names = slices.Insert(names, 0, name)
	}
	if e.Kind != duckdb.Column || e.Column >= len(t.fields) {
		return nil
	}
	path, err := types.FindPath(t.fields[e.Column:e.Column+1], append([]string{t.fields[e.Column].Name}, names...))
	if err != nil || types.Children(path.Field().Type) != nil {
		return nil
	}
	return path
}

func (t *translator) compare(op duckdb.ExprKind, left, right *duckdb.Expr) scanplan.Filter {
	if left.Kind == duckdb.Constant {
		op, left, right = mirrored[op], right, left
	}
	if right.Kind != duckdb.Constant {
		return everything
	}
	if right.Value == nil {
		return nothing
	}
	if truth, ok := right.Value.(bool); ok && (op == duckdb.Equal || op == duckdb.NotEqual) {
		return t.when(left, truth == (op == duckdb.Equal))
	}
	if left.Kind == duckdb.Cast {
		if path := t.path(left.Children[0]); path != nil {
			return compareCast(op, path.Field(), right)
		}
	}
	switch found, ok := t.edge(left, right); {
	case !ok:
		return everything
	case found.unit != "":
		return t.compareTruncated(op, found)
	default:
		return comparison(op, found.path.Field().ID, found.value)
	}
}

func comparison(op duckdb.ExprKind, field int, value iceberg.Literal) scanplan.Filter {
	switch op {
	case duckdb.Equal:
		return scanplan.In(field, value)
	case duckdb.NotEqual:
		return scanplan.NotIn(field, value)
	case duckdb.Less:
		return scanplan.Less(field, value)
	case duckdb.LessEqual:
		return scanplan.LessOrEqual(field, value)
	case duckdb.Greater:
		return scanplan.Greater(field, value)
	default:
		return scanplan.GreaterOrEqual(field, value)
	}
}

func (t *translator) member(e *duckdb.Expr, candidates []*duckdb.Expr, among bool) scanplan.Filter {
	var values []iceberg.Literal
	var others []*duckdb.Expr
	path := t.path(e)
	for _, candidate := range candidates {
		var value iceberg.Literal
		if path != nil {
			value = literal(candidate, path.Field().Type)
		}
		if value != nil {
			values = append(values, value)
		} else {
			others = append(others, candidate)
		}
	}
	if !among {
		if values == nil {
			return everything
		}
		return scanplan.NotIn(path.Field().ID, values...)
	}
	alternatives := each(others, func(other *duckdb.Expr) scanplan.Filter { return t.compare(duckdb.Equal, e, other) })
	if values != nil {
		alternatives = append(alternatives, scanplan.In(path.Field().ID, values...))
	}
	return scanplan.Or(alternatives...)
}

func (t *translator) distinct(left, right *duckdb.Expr, differ bool) scanplan.Filter {
	switch {
	case right.Kind != duckdb.Constant || right.Value == nil:
		return everything
	case differ:
		return scanplan.Or(t.compare(duckdb.NotEqual, left, right), t.whenNull(left))
	}
	return t.compare(duckdb.Equal, left, right)
}

// prefix handles the functions that tell how a string starts.
func (t *translator) prefix(e *duckdb.Expr) scanplan.Filter {
	if len(e.Children) != 2 || e.Children[1].Type.Text != "VARCHAR" {
		return everything
	}
	path := t.path(e.Children[0])
	start, ok := e.Children[1].Value.(string)
	switch e.Function {
	case "prefix", "starts_with", "^@":
	case "~~":
		start = start[:strings.IndexAny(start+"%", `%_\`)]
	default:
		return everything
	}
	if path == nil || !ok || start == "" {
		return everything
	}
	return scanplan.StartsWith(path.Field().ID, start)
}
