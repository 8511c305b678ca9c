package prune

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/plan/bind"
	"github.com/flightlake/flightlake/scanplan"
)

// top is a scan of which only the first rows that meet a condition are needed.
type top struct {
	*refiner
	set         *FileSet
	from, where string
	rows        int64
	// inside reports whether every row of a file meets the condition.
	inside func(scanplan.File) bool
}

// byTop prunes for LIMIT, min and max.
//
// Say that n rows are needed, with those that OFFSET skips. If n live rows are known to meet the condition and to sort no
// later than some value, the cutoff, then no row after the cutoff is among the first n. Rows that tie with it stay, so
// further keys do not matter. The cutoff need not be in the table, so truncated and loose bounds only keep more files.
// max is the first row in descending order, with NULLs last. Without an order, any n rows will do.
func (r *refiner) byTop(ctx context.Context, b bind.Block) error {
	if b.Top == nil {
		return nil
	}
	set, terms := r.sets[b.Scan(0)], r.termsOn(b, 0)
	needsQuery := terms != nil || b.Top.Functions != nil || strings.Contains(b.Top.Limit+b.Top.Offset, "$")
	if set == nil || len(set.Files) < 2 || needsQuery && !r.worthAQuery(set) {
		return nil
	}
	if len(r.pure(ctx, terms)) != len(b.Conditions) || !r.Conn.ArePure(ctx, b.Top.Functions) {
		return nil
	}
	var orders []scanplan.Order
	for _, key := range b.Top.Keys {
		ref, found := b.Resolve(key.Column)
		if !found || types.Children(ref.Field.Type) != nil {
			return nil
		}
		orders = append(orders, scanplan.Order{Field: ref.Field, Descending: key.Descending, NullsFirst: key.NullsFirst})
	}
	limit, offset := r.rowCount(ctx, b.Top.Limit), r.rowCount(ctx, b.Top.Offset)
	if limit <= 0 || offset < 0 {
		return nil
	}
	t := top{refiner: r, set: set, from: b.From(0), where: conjunction(terms), rows: limit + offset, inside: func(scanplan.File) bool { return true }}
	if terms != nil {
		outside, known := Outside(ctx, r.Statement, r.query.Part("", set.Scan), t.from, t.where)
		t.inside = func(file scanplan.File) bool { return known && !outside[file.Path] }
	}
	if orders == nil {
		return t.keepPrefix(ctx)
	}
	needed := make([]bool, len(set.Files))
	for _, order := range orders {
		matches, err := t.filesFor(ctx, order)
		if err != nil || matches == nil {
			return err
		}
		for i, match := range matches {
			needed[i] = needed[i] || match
		}
	}
	set.keep(func(i int) bool { return needed[i] })
	return nil
}

// rowCount returns the value of a number or a parameter, or -1.
func (r *refiner) rowCount(ctx context.Context, text string) int64 {
	if text[0] == '$' {
		rows, err := r.Conn.Strings(ctx, "SELECT "+text, r.Params)
		if err != nil {
			return -1
		}
		text = rows[0][0].String
	}
	n, err := strconv.ParseInt(text, 10, 32)
	if err != nil {
		return -1
	}
	return n
}

// enough returns the index of the file with which some, taken in turn, have the rows needed, or -1.
// It reads no more deletes than it must.
func (t top) enough(ctx context.Context, indexes []int) (int, error) {
	var found, atMost int64
	var unread []scanplan.File
	for _, i := range indexes {
		unread, atMost = append(unread, t.set.Files[i]), atMost+t.set.Files[i].Rows
		if atMost < t.rows {
			continue
		}
		live, err := t.reader.LiveRows(ctx, *t.set, unread)
		if err != nil {
			return -1, err
		}
		found += live
		if found >= t.rows {
			return i, nil
		}
		unread, atMost = nil, found
	}
	return -1, nil
}

// keepPrefix keeps the files from the start that are sure to have enough rows.
func (t top) keepPrefix(ctx context.Context) error {
	var certain []int
	for i, file := range t.set.Files {
		if t.inside(file) {
			certain = append(certain, i)
		}
	}
	last, err := t.enough(ctx, certain)
	if last >= 0 {
		t.set.keep(func(i int) bool { return i <= last })
	}
	return err
}

// filesFor reports for each file whether it may have one of the first rows. It returns nil if all may.
func (t top) filesFor(ctx context.Context, order scanplan.Order) (matches []bool, _ error) {
	summaries := t.set.Source.Summarize(t.set.Files, order.Field)
	cutoff, err := t.cutoffByBounds(ctx, order, summaries)
	if cutoff != nil {
		matches = t.set.mayMatch(order.Through(cutoff), summaries)
	}
	if err != nil || !t.worthAQuery(t.set) || matches != nil && count(matches) < manyFiles && !t.eager {
		return matches, err
	}
	cutoff, err = t.cutoffByReading(ctx, order, summaries)
	if cutoff == nil {
		return matches, err
	}
	closer := t.set.mayMatch(order.Through(cutoff), summaries)
	if matches != nil && count(matches) < count(closer) {
		return matches, nil
	}
	return closer, nil
}

// cutoffByBounds counts the rows of the files that end first. It returns nil if too few are certain.
func (t top) cutoffByBounds(ctx context.Context, order scanplan.Order, summaries []scanplan.Summary) (iceberg.Literal, error) {
	certain := slices.DeleteFunc(order.Rank(summaries, order.Last), func(i int) bool {
		file, s := t.set.Files[i], summaries[i]
		allRowsCount := s.NoNulls || s.Only != nil || order.NullsFirst
		hasOneValue := s.SomeValues && len(file.Deletes) == 0
		return !t.inside(file) || !allRowsCount && (t.rows > 1 || !hasOneValue)
	})
	last, err := t.enough(ctx, certain)
	if last < 0 {
		return nil, err
	}
	return order.Last(summaries[last]), nil
}

// cutoffByReading looks for enough rows in the few files that start first. That pays if their rows are likely to
// sort before most files: if the files hardly overlap, or if only the very first value is wanted.
func (t top) cutoffByReading(ctx context.Context, order scanplan.Order, summaries []scanplan.Summary) (iceberg.Literal, error) {
	const maxFiles = 8
	ranked := order.Rank(summaries, order.First)
	if len(ranked) == 0 {
		return nil, nil
	}
	ranked = ranked[:min(len(ranked), maxFiles, max(len(summaries)/manyFiles, 1))]
	expected := order.Last(summaries[ranked[len(ranked)-1]])
	if t.rows == 1 && t.where == conjunction(nil) {
		ranked, expected = ranked[:1], order.First(summaries[ranked[0]])
	}
	trial := *t.set
	trial.keep(func(i int) bool { return slices.Contains(ranked, i) })
	pays := expected != nil && count(t.set.mayMatch(order.Through(expected), summaries)) <= len(summaries)/2 && trial.cost() <= t.set.cost()/smallShare
	if !pays && !t.eager {
		return nil, nil
	}
	direction := map[bool]string{false: "ASC", true: "DESC"}[order.Descending]
	sql := fmt.Sprintf("SELECT %s FROM (SELECT %s AS v FROM %s WHERE TRY(%s) ORDER BY 1 %s NULLS LAST LIMIT 1 OFFSET %d) WHERE v IS NOT NULL",
		portable("v", order.Field.Type), quote.Name(order.Field.Name), t.from, t.where, direction, t.rows-1)
	if !t.binds(sql) {
		return nil, nil
	}
	values, err := t.read(ctx, sql, order.Field.Type, []FileSet{trial})
	if len(values) == 0 {
		return nil, err
	}
	return values[0], nil
}
