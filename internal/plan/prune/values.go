package prune

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/plan/bind"
	"github.com/flightlake/flightlake/internal/sql/syntax"
	"github.com/flightlake/flightlake/internal/table/deletes"
	"github.com/flightlake/flightlake/scanplan"
)

const (
	// maxValues bounds the distinct values that a scan is narrowed to. With more, it stays as it is.
	maxValues = 10_000
	// maxUnfilteredRows bounds the small side of a join if it has no condition. A larger one is likely to match all files.
	maxUnfilteredRows = 1000
)

// exactAggregates give the same whatever the order of their rows. A sum of floats does not.
var exactAggregates = []string{"min", "max", "count", "count_star"}

var comparisons = map[string]func(int, iceberg.Literal) scanplan.Filter{
	"<": scanplan.Less, "<=": scanplan.LessOrEqual, ">": scanplan.Greater, ">=": scanplan.GreaterOrEqual,
}

// byValues prunes by the other side of a join, and by subqueries.
//
// A row of one of a condition's Targets matters only if the condition is true with it. So for "column = x" the column must
// have one of the values of x, and these are read first. The statement reads them again when it runs, from the same files. So
// x must be the same each time: it may have no volatile function, nothing that depends on the order of rows, and no
// reference to an outer query, which is ruled out by binding it alone.
//
// The values become part of the scan's filter, and so of what a conflict check takes as read. The scans that they came from
// are recorded as read too, and are narrowed no further: if two scans narrowed each other, a new pair of matching rows would
// conflict with neither.
func (r *refiner) byValues(ctx context.Context, b bind.Block) error {
	for _, c := range b.Conditions {
		for i, column := range c.Equal {
			if err := r.byJoin(ctx, b, c, column, c.Equal[1-i]); err != nil {
				return err
			}
		}
		for _, comparison := range c.Comparisons {
			if err := r.bySubquery(ctx, b, c, comparison); err != nil {
				return err
			}
		}
	}
	return nil
}

// target resolves a column, if a condition on it could narrow a scan that is worth it.
func (r *refiner) target(b bind.Block, c syntax.Condition, column syntax.Column) (_ bind.Ref, ok bool) {
	ref, found := b.Resolve(column)
	return ref, found && slices.Contains(c.Targets, ref.Table) && r.worthAQuery(r.sets[ref.Scan]) && !r.consulted[ref.Scan] &&
		types.Children(ref.Field.Type) == nil
}

func (r *refiner) byJoin(ctx context.Context, b bind.Block, c syntax.Condition, column, other syntax.Column) error {
	large, ok := r.target(b, c, column)
	small, found := b.Resolve(other)
	if !ok || !found || small.Table == large.Table || !r.pays(large, small.Scan) {
		return nil
	}
	terms := r.pure(ctx, r.termsOn(b, small.Table))
	if len(terms) == 0 && deletes.LiveRows(r.sets[small.Scan].Files, nil) > maxUnfilteredRows {
		return nil
	}
	// A row for which a condition fails with an error is taken to meet it.
	query := fmt.Sprintf("SELECT %s FROM %s WHERE TRY((%s) IS TRUE) IS NOT FALSE", quote.Name(small.Field.Name), b.From(small.Table), conjunction(terms))
	return r.narrow(ctx, large, "=", query, small.Scan)
}

func (r *refiner) bySubquery(ctx context.Context, b bind.Block, c syntax.Condition, comparison syntax.Comparison) error {
	large, ok := r.target(b, c, comparison.Column)
	var scans []*bind.Scan
	for _, offset := range comparison.Tables {
		scans = append(scans, b.ScanAt(offset))
	}
	scalars := slices.DeleteFunc(slices.Clone(comparison.Functions), func(name string) bool { return slices.Contains(exactAggregates, name) })
	mayBeColumn := func(name syntax.Column) bool { return r.mayBeColumn(b, name) }
	if !ok || r.NoEarlySubqueries || slices.ContainsFunc(comparison.Clocks, mayBeColumn) || !r.pays(large, scans...) || !r.Conn.ArePure(ctx, scalars) {
		return nil
	}
	err := r.narrowByOperand(ctx, b, large, comparison, scans)
	if err != nil && r.EarlySubqueryFailed != nil {
		r.EarlySubqueryFailed()
	}
	return err
}

func (r *refiner) narrowByOperand(ctx context.Context, b bind.Block, large bind.Ref, comparison syntax.Comparison, scans []*bind.Scan) error {
	if comparison.OtherBound != nil {
		other, known, err := r.typeOf(ctx, "SELECT "+b.SQL(*comparison.OtherBound))
		// A string takes the type of the others.
		if !known || other.Kind != types.Varchar && asComparedWith(other, types.Of(large.Field.Type)) == "" {
			return err
		}
	}
	query := "SELECT " + b.SQL(comparison.Operand)
	if comparison.IsQuery {
		query = "FROM " + b.SQL(comparison.Operand)
	}
	return r.narrow(ctx, large, comparison.Operator, query, scans...)
}

// pays reports whether some scans can be read, and are small beside one whose files differ in a column.
func (r *refiner) pays(large bind.Ref, small ...*bind.Scan) bool {
	set, cost := r.sets[large.Scan], int64(0)
	for _, scan := range small {
		if r.sets[scan] == nil {
			return false
		}
		cost += r.sets[scan].cost()
	}
	return r.eager || cost <= set.cost()/smallShare && set.isClustered(large.Field)
}

// isClustered guesses whether one value of a field rules out most files.
func (s *FileSet) isClustered(field iceberg.NestedField) bool {
	for _, partition := range s.Source.PartitionSpec(s.Files[len(s.Files)-1].SpecID).Fields() {
		if partition.SourceID() == field.ID {
			return true
		}
	}
	if table := s.Source.Hot(); table != nil && slices.Contains(table.Keys, field.ID) {
		return true
	}
	order, summaries := scanplan.Order{Field: field}, s.Source.Summarize(s.Files, field)
	ranked := order.Rank(summaries, order.First)
	if len(ranked) == 0 {
		return false
	}
	lastStart := order.First(summaries[ranked[len(ranked)-1]])
	return count(s.mayMatch(scanplan.In(field.ID, lastStart), summaries)) <= len(summaries)/2
}

// typeOf returns the type of a query's one column.
func (r *refiner) typeOf(ctx context.Context, query string) (_ types.SQL, known bool, _ error) {
	if !r.binds(query) {
		return types.SQL{}, false, nil
	}
	columns, err := r.Conn.Columns(ctx, query, r.Params)
	if err != nil || len(columns) != 1 {
		return types.SQL{}, false, err
	}
	return columns[0].Type, true, nil
}

// narrow keeps the files in which a column may compare so with a value of a query, which reads some scans.
func (r *refiner) narrow(ctx context.Context, large bind.Ref, operator, query string, scans ...*bind.Scan) error {
	own, known, err := r.typeOf(ctx, query)
	if !known {
		return err
	}
	t := large.Field.Type
	value := asComparedWith(own, types.Of(t))
	if value == "" {
		return nil
	}
	var small []FileSet
	for _, scan := range scans {
		small, r.consulted[scan] = append(small, *r.sets[scan]), true
	}
	values, err := r.read(ctx, fmt.Sprintf("SELECT %s FROM (SELECT DISTINCT %s AS v FROM (%s) AS operand(v)) WHERE v IS NOT NULL LIMIT %d",
		portable("v", t), value, query, maxValues+1), t, small)
	if values == nil || len(values) > maxValues {
		return err
	}
	slices.SortFunc(values, func(a, b iceberg.Literal) int { return strings.Compare(a.String(), b.String()) }) // For EXPLAIN SCAN.
	filter := scanplan.In(large.Field.ID, values...)
	if compare := comparisons[operator]; compare != nil && len(values) == 1 {
		filter = compare(large.Field.ID, values[0])
	}
	return r.restrict(ctx, r.sets[large.Scan], filter)
}

// asComparedWith returns the value v as DuckDB compares it with a column, or "" if DuckDB might convert the column with a loss.
func asComparedWith(value, column types.SQL) string {
	switch {
	case value.Text == column.Text, slices.Contains(signedIntegers, value.Kind) && column.Kind.IsInteger():
		return "v"
	case value.Kind == types.Date && (column.Kind == types.Timestamp || column.Kind == types.TimestampTZ):
		return types.Cast("v", column)
	case value.Kind == types.Timestamp && column.Kind == types.TimestampTZ:
		return types.Cast("v", column)
	}
	return ""
}

var signedIntegers = []types.Kind{types.TinyInt, types.SmallInt, types.Integer, types.BigInt}

// restrict adds to a set's filter, and plans it again.
func (r *refiner) restrict(ctx context.Context, set *FileSet, filter scanplan.Filter) error {
	request := set.Request
	request.Filter = scanplan.And(request.Filter, filter)
	narrowed, err := files(ctx, r.Statement, request)
	if err != nil {
		return err
	}
	before := make(map[string]bool, len(set.Files))
	for _, file := range set.Files {
		before[file.Path] = true
	}
	narrowed.keep(func(i int) bool { return before[narrowed.Files[i].Path] })
	narrowed.locate(ctx, r.Statement)
	*set = narrowed
	return nil
}

func portable(value string, t iceberg.Type) string {
	return "TRY(" + types.Portable(types.Stored(value, t), t) + ")"
}

// read returns the values of a query, which has them in portable form. It returns nil if one is not of the type.
func (r *refiner) read(ctx context.Context, sql string, t iceberg.Type, sets []FileSet) ([]iceberg.Literal, error) {
	scans := make([]*bind.Scan, len(sets))
	for i, set := range sets {
		scans[i] = set.Scan
	}
	rows, err := r.reader.Rows(ctx, r.query.Part(sql, scans...), sets)
	if err != nil {
		return nil, err
	}
	values := make([]iceberg.Literal, len(rows))
	for i, row := range rows {
		value, misfit := types.ParsePortable(row[0].String, t)
		if misfit == nil && row[0].Valid {
			values[i] = value
		}
	}
	if slices.Contains(values, nil) {
		return nil, nil
	}
	return values, nil
}
