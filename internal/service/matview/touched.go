package matview

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/sql/algebra"
)

// version is the tables as the view reflects them, or as they are now.
type version int

const (
	before version = iota
	after
	// either stands for both at once, where the only tables that differ are read for their changes.
	either
	// neither has no rows.
	neither
)

// follower writes the queries that find the values of a view's keys which the changes to its tables touch.
//
// For each part of the query and each version, touched yields the keys of at least those rows that the other version
// lacks. That holds by induction, and a value too many costs only time:
//
//	table          the rows that it has lost, or gained
//	inner join     a pair is in both versions unless one of its rows is not. So join the touched rows of each input to the
//	               other inputs, all in the same version
//	left join      likewise for the left side. A change on the right may also add or remove a row of NULLs, so a row on
//	               the left counts as touched, in both versions, if it matches a touched row of either
//	group, window  a row depends on all that share its keys, so a touched input in either version touches it in both
//	the rest       a condition, an expression, DISTINCT and UNION treat each row by itself
//
// No aggregate is evaluated, so nothing depends on the order of rows or on rounding. A condition on one is left out.
type follower struct {
	*refresh
	shapes
	changes map[string]*tableChanges
}

// touched returns a query for some keys of a relation, with the names of algebra.ColumnName. It is "" if there are no rows.
// Compared says that the keys are only compared from here on, so that any one of some equal values will do.
func (f *follower) touched(ctx context.Context, rel *algebra.Relation, keys []int, v version, compared bool) (_ string, err error) {
	own := f.of(rel)
	switch {
	case !own.changed:
		return "", nil
	case rel.Table != "":
		return f.changedRows(ctx, rel.Table, keys, v)
	case rel.Groups:
		v = either
	}
	var parts []string
	for _, branch := range rel.Branches {
		rows, err := f.touched(ctx, branch, keys, v, compared)
		if err != nil {
			return "", err
		}
		parts = append(parts, rows)
	}
	for i, input := range own.inputs {
		if input.changed {
			rows, err := f.touchedThrough(ctx, own, i, keys, v, compared)
			if err != nil {
				return "", err
			}
			parts = append(parts, rows...)
		}
	}
	if strings.Join(parts, "") == "" {
		return "", nil
	}
	for i, branch := range rel.Branches {
		if parts[i] == "" { // It still has a say in the union's types.
			parts[i] = f.all(branch, keys, neither, false) + " LIMIT 0"
		}
	}
	return union(parts), nil
}

func union(queries []string) string { return "FROM ((" + strings.Join(queries, ") UNION ALL (") + "))" }

// touchedThrough returns the queries for the rows of a SELECT that the changes to one input touch.
func (f *follower) touchedThrough(ctx context.Context, s *shape, changed int, keys []int, v version, compared bool) (queries []string, _ error) {
	input := s.rel.Inputs[changed]
	j := s.join(keys, s.anchors(changed), false)
	var matches []*algebra.Expr
	if input.Optional {
		matches = s.onlyKnown(input.On, changed)
		j.need(matches...)
	}
	var guards []string
	if !compared || !j.showsCompared() {
		guards = j.refuseSpellings()
	}
	versions := []version{v}
	if v == either && slices.ContainsFunc(j.inputs, func(i int) bool { return s.inputs[i].changed && (i != changed || input.Optional) }) {
		versions = []version{before, after}
	}
	for _, v := range versions {
		own := v
		if input.Optional {
			own = either
		}
		rows, err := f.touched(ctx, input.Relation, j.columns[changed], own, compared && j.onlyCompares(matches))
		if err != nil {
			return nil, err
		} else if rows == "" {
			continue
		}
		from, err := f.others(ctx, j, changed, &rows, v)
		if err != nil {
			return nil, err
		}
		if !input.Optional {
			from[changed] = rows
			queries = append(queries, j.sql(from, guards...))
			continue
		}
		matched := fmt.Sprintf("EXISTS (FROM (%s) AS %s WHERE %s)", rows, algebra.InputName(changed), conjunction(matches))
		queries = append(queries, j.sql(from, append(guards, matched)...))
	}
	return queries, nil
}

// others returns the rows of each input of a join. One that must equal the touched rows of an input in some column is
// narrowed to their values, for which those rows are staged.
func (f *follower) others(ctx context.Context, j *join, changed int, touched *string, v version) (map[int]string, error) {
	from, inputs := map[int]string{}, j.rel.Inputs
	var staged *stagedRows
	for _, i := range j.inputs {
		from[i] = f.all(inputs[i].Relation, j.columns[i], v, inputs[i].Optional)
		conditions := slices.Concat(j.where, inputs[i].On)
		if inputs[changed].Optional {
			conditions = j.onlyKnown(inputs[changed].On, changed)
		}
		own, theirs := equated(conditions, changed, i)
		if own == nil {
			continue
		}
		var err error
		if staged == nil {
			if staged, err = f.stage(ctx, *touched, f.tableNames); err != nil {
				return nil, err
			}
			*touched = "FROM " + staged.name
		}
		within, err := staged.bounds(ctx, f.Conn, own, theirs)
		if err != nil {
			return nil, err
		}
		from[i] = "FROM (" + from[i] + ") WHERE " + within
	}
	return from, nil
}

// equated returns the names of the columns of one input that some conditions equate with columns of another, and those.
func equated(conditions []*algebra.Expr, one, other int) (own, theirs []string) {
	for _, e := range conditions {
		for side := 0; e.Equates && side < 2 && one != other; side++ {
			if a, b := e.Columns[side], e.Columns[1-side]; a.Input == one && b.Input == other {
				own, theirs = append(own, algebra.ColumnName(a.Index)), append(theirs, algebra.ColumnName(b.Index))
			}
		}
	}
	return own, theirs
}

// all returns a query for the values that some keys of a relation have in a version. Unless exact, it may yield more.
func (f *follower) all(rel *algebra.Relation, keys []int, v version, exact bool) string {
	if rel.Table != "" {
		return f.tableRows(rel.Table, keys, v)
	}
	var parts []string
	for _, branch := range rel.Branches {
		parts = append(parts, f.all(branch, keys, v, exact))
	}
	if parts != nil {
		return union(parts)
	}
	j, from := f.of(rel).join(keys, nil, exact), map[int]string{}
	for _, i := range j.inputs {
		from[i] = f.all(rel.Inputs[i].Relation, j.columns[i], v, exact || rel.Inputs[i].Optional)
	}
	return j.sql(from)
}
