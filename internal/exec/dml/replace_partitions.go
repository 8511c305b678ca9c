package dml

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/exec/change"
	"github.com/flightlake/flightlake/internal/exec/ddl"
	"github.com/flightlake/flightlake/internal/plan/bind"
	"github.com/flightlake/flightlake/internal/sql/syntax"
	"github.com/flightlake/flightlake/scanplan"
	"github.com/flightlake/flightlake/writer"
)

// term is one of REPLACE USING.
type term struct {
	field     int
	transform iceberg.Transform
	result    iceberg.Type
}

// replacePartitions is REPLACE USING with terms as in PARTITIONED BY, such as month(ts). A file that is partitioned by all
// of them goes or stays unread. In any other the rows are compared.
func (r *Runner) replacePartitions(ctx context.Context, table *catalog.Table, s *rowSource, rows string, using []syntax.Term) (change.Set, error) {
	set := r.aimAt(table, change.Insert)
	terms, values := make([]term, len(using)), make([]string, len(using))
	for i := range using {
		path, transform, err := ddl.ResolveTerm(table.Schema, using[i], "REPLACE USING")
		if err != nil {
			return set, about(table, err)
		}
		sql, err := writer.TransformSQL(transform, path)
		if err != nil {
			return set, err
		}
		result := transform.ResultType(path.Field().Type)
		terms[i], values[i] = term{path.Field().ID, transform, result}, types.Portable(sql, result)
	}
	staged, _, err := r.Planner.Stage(ctx, rows)
	if err != nil {
		return set, err
	}
	set.Append, set.Small = "FROM "+staged, s.small
	tuple := strings.Join(values, ", ")
	var undecided bool
	if set.Whole, undecided, err = r.decidePartitions(ctx, terms, "SELECT DISTINCT "+tuple+" FROM "+staged); err != nil || !undecided {
		return set, err
	}
	stored, err := r.prepare(ctx, syntax.Sprintf("SELECT %s, %s FROM %s", quote.Names(types.FieldNames(table.Schema.Fields())), strings.Join(address, ", "), bind.TargetName))
	if err != nil {
		return set, err
	}
	set.Rows = fmt.Sprintf("SELECT *, false AS %s, 'D' AS %s FROM (%s) WHERE [%s] IN (SELECT [%[4]s] FROM %s)", types.AddColumn, types.CountColumn, stored.SQL, tuple, staged)
	return set, nil
}

// decidePartitions returns the target's files whose partitions have one of the tuples that a query yields. It has the
// target skip those and all others that are partitioned by the terms, and reports whether any file is left.
func (r *Runner) decidePartitions(ctx context.Context, terms []term, tuples string) (replaced []scanplan.File, undecided bool, _ error) {
	texts, err := r.Conn.Strings(ctx, tuples, nil)
	if err != nil {
		return nil, false, err
	}
	wanted, values := map[string]bool{}, make([]iceberg.Literal, len(terms))
	for _, tuple := range texts {
		clear(values)
		for i, text := range tuple {
			if !text.Valid {
				continue
			}
			if values[i], err = types.ParsePortable(text.String, terms[i].result); err != nil {
				return nil, false, err
			}
		}
		wanted[types.PartitionKey(0, values)] = true
	}
	all, err := r.target.Plan(ctx, scanplan.Filter{})
	if err != nil {
		return nil, false, err
	}
	r.target.NoteRead(scanplan.Filter{})
	r.target.Skip = map[string]bool{}
	for _, file := range all.Files {
		if !partitionValues(r.target.PartitionSpec(file.SpecID), file, terms, values) {
			undecided = true
			continue
		}
		if r.target.Skip[file.Path] = true; wanted[types.PartitionKey(0, values)] {
			replaced = append(replaced, file)
		}
	}
	return replaced, undecided, nil
}

// partitionValues fills in a file's value for each term, and reports whether its partition has them all.
func partitionValues(spec *iceberg.PartitionSpec, file scanplan.File, terms []term, values []iceberg.Literal) bool {
	found := make([]bool, len(terms))
	for place, field := range spec.Fields() {
		for i, t := range terms {
			// A value of another type, from before the column was widened, would not compare equal.
			if value := file.Partition[place]; field.SourceID() == t.field && field.Transform.Equals(t.transform) && (value == nil || value.Type().Equals(t.result)) {
				values[i], found[i] = value, true
			}
		}
	}
	return !slices.Contains(found, false)
}
