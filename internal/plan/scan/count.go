package scan

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/plan/bind"
	"github.com/flightlake/flightlake/internal/plan/prune"
	"github.com/flightlake/flightlake/internal/sql/syntax"
	"github.com/flightlake/flightlake/internal/table/deletes"
	"github.com/flightlake/flightlake/scanplan"
)

// weightColumn says for how many rows a row stands.
const weightColumn = `"` + types.Hidden + `weight"`

// countedColumn is a column that a counting query groups by, or otherwise uses outside WHERE.
type countedColumn struct {
	iceberg.NestedField
	grain syntax.Grain
}

// CountFromMetadata takes those files out of a counting query's scan whose rows all meet its condition and all fall
// into one group. It returns a query in which a row or two for each group stand in for them, with the files that are still
// to be read. Any other query comes back as it is. With FootersOnly the counts are left out, since they need deletes.
func (s *Scanner) CountFromMetadata(ctx context.Context, q *bind.Query, sets []prune.FileSet, mode Mode) (*bind.Query, []prune.FileSet, error) {
	counting := q.Tree.Counting
	if counting == nil || s.NoPruning || len(sets) != 1 || len(q.Views) > 0 || len(sets[0].Files) == 0 {
		return q, sets, nil
	}
	set := sets[0]
	columns, extremes, resolved := countedColumns(counting, set.Source.Schema().Fields())
	text := counting.Split(s.Conn, q.SQL)
	if !resolved || text == nil {
		return q, sets, nil
	}
	groups := s.groupsOf(set, columns, extremes)
	if len(groups) == 0 {
		return q, sets, nil
	}
	described, _, err := s.Conn.Describe(q.SQL)
	if err != nil || described[0].Type.Kind == types.Unresolved || !s.keepWhollyInside(ctx, q, text, groups) {
		return q, sets, ctx.Err() // If the query is wrong, running it will say how.
	}
	var counted []scanplan.File
	rest := *set.Plan
	rest.Files = nil
	for _, file := range set.Files {
		if _, known := groups[file.Path]; !known {
			rest.Files = append(rest.Files, file)
		} else if mode != FootersOnly {
			counted = append(counted, file)
		}
	}
	deleted, err := s.Deleted(ctx, set.Source, counted)
	if err != nil {
		return nil, nil, fmt.Errorf("table %s: %w", set.Source.Name(), err)
	}
	weights := map[string]*standIns{}
	for _, file := range counted {
		if rows := deletes.LiveRows([]scanplan.File{file}, deleted); rows > 0 {
			group := groups[file.Path]
			weights[group] = cmp.Or(weights[group], &standIns{})
			weights[group].add(file, rows, extremes)
		}
	}
	sql := text.Rewrite(weighted(text, columns, extremes, weights)+" AS "+quote.Name(q.Tree.Sources[0]),
		"CAST(coalesce(sum("+weightColumn+"), 0) AS BIGINT)")
	return q.Rewritten(sql, types.Names(described)), []prune.FileSet{{Request: set.Request, Plan: &rest, Counted: counted}}, nil
}

// keepWhollyInside drops from groups the files that may have a row outside the query's condition, and reports whether any is left.
func (s *Scanner) keepWhollyInside(ctx context.Context, q *bind.Query, text *syntax.CountingText, groups map[string]string) bool {
	if text.Where == "" {
		return true
	}
	outside, known := prune.Outside(ctx, s.Statement, q, text.From, text.Where)
	maps.DeleteFunc(groups, func(path, _ string) bool { return outside[path] })
	return known && len(groups) > 0
}

// countedColumns returns those that a query groups by, and apart from them those of which it needs only the extremes.
func countedColumns(counting *syntax.Counting, fields []iceberg.NestedField) (columns []countedColumn, extremes []iceberg.NestedField, resolved bool) {
	names := slices.AppendSeq(slices.Clone(counting.Extremes), maps.Keys(counting.Columns))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		i := slices.IndexFunc(fields, func(f iceberg.NestedField) bool { return counting.Matches(name, f.Name) })
		isAlias := slices.ContainsFunc(counting.Aliases, func(alias string) bool { return counting.Matches(name, alias) })
		switch grain, isExtreme := counting.Columns[name], slices.Contains(counting.Extremes, name); {
		case i < 0 && (isExtreme || !isAlias):
			return nil, nil, false
		case i < 0:
		case grain == 0:
			extremes = append(extremes, fields[i])
		case isExtreme:
			columns = append(columns, countedColumn{fields[i], syntax.Exact})
		default:
			columns = append(columns, countedColumn{fields[i], grain})
		}
	}
	return columns, extremes, true
}

// groupsOf returns, by path, values of the columns that can stand for all of a file's, each followed by a comma.
func (s *Scanner) groupsOf(scan prune.FileSet, columns []countedColumn, extremes []iceberg.NestedField) map[string]string {
	groups, specs := make(map[string]string, len(scan.Files)), map[int]*iceberg.PartitionSpec{}
files:
	for _, file := range scan.Files {
		if specs[file.SpecID] == nil {
			specs[file.SpecID] = scan.Source.PartitionSpec(file.SpecID)
		}
		values := ""
		for _, column := range columns {
			value := ""
			for i := 0; i < len(file.Partition) && value == ""; i++ {
				if field := specs[file.SpecID].Field(i); field.SourceID() == column.ID {
					value = s.standIn(column, field.Transform, file.Partition[i])
				}
			}
			if value == "" {
				continue files
			}
			values += value + ", "
		}
		if hasExactBounds(file, extremes) {
			groups[file.Path] = values
		}
	}
	return groups
}

// standIn returns a constant that is as good as any of a partition's values, or "".
func (s *Scanner) standIn(column countedColumn, transform iceberg.Transform, partition iceberg.Literal) string {
	t := types.Of(column.Type)
	if transform.Equals(iceberg.IdentityTransform{}) && !t.Kind.IsFloat() { // A widened float prints as another number.
		return types.Constant(partition, column.Type)
	}
	grain := map[string]syntax.Grain{"year": syntax.Year, "month": syntax.Month, "day": syntax.Day, "hour": syntax.Hour}[transform.String()]
	if grain == syntax.Day && t.Kind == types.Date {
		grain = syntax.Exact
	}
	// DuckDB rounds nanoseconds before it takes a year or a day of them, perhaps into the next partition.
	if grain < column.grain || t.Kind.IsZoned() && !s.InUTC() || t.Kind == types.TimestampNS || t.Kind == types.TimestampTZNS {
		return ""
	}
	if partition == nil {
		return types.Cast("NULL", t)
	}
	var elapsed [syntax.Exact + 1]int
	if n := types.ToStored(partition); n != nil {
		elapsed[grain] = int(n.Int64())
	}
	start := time.Date(1970+elapsed[syntax.Year], time.Month(1+elapsed[syntax.Month]), 1+elapsed[syntax.Day]+elapsed[syntax.Exact], elapsed[syntax.Hour], 0, 0, 0, time.UTC)
	if elapsed[grain] <= 0 || start.Year() > 2200 { // Old writers put times before 1970 one period too late.
		return ""
	}
	return types.Cast(quote.Text(start.Format(time.DateTime)), t)
}

// weighted returns a table of the rows that are read, and of those that stand in for the rest.
func weighted(text *syntax.CountingText, columns []countedColumn, extremes []iceberg.NestedField, weights map[string]*standIns) string {
	sql := "(SELECT "
	for _, column := range columns {
		sql += quote.Name(column.Name) + ", "
	}
	for _, column := range extremes {
		sql += quote.Name(column.Name) + ", "
	}
	sql += "CAST(1 AS BIGINT) AS " + weightColumn + " FROM " + text.From
	if text.Where != "" {
		sql += " WHERE " + text.Where
	}
	var rows []string
	for _, values := range slices.Sorted(maps.Keys(weights)) {
		rows = append(rows, weights[values].values(values, extremes)...)
	}
	if rows != nil {
		sql += " UNION ALL VALUES " + strings.Join(rows, ", ")
	}
	return sql + ")"
}
