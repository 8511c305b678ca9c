package prune

import (
	"context"
	"database/sql"
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/plan/analyze"
	"github.com/flightlake/flightlake/internal/plan/bind"
	"github.com/flightlake/flightlake/internal/plan/env"
	"github.com/flightlake/flightlake/internal/sql/syntax"
	"github.com/flightlake/flightlake/scanplan"
)

// An extra query costs about as much as opening ten small files, so it is made only for a scan of
// manyFiles, and may itself read only 1/smallShare as much as that scan.
const (
	manyFiles  = 16
	smallShare = 8
	// rowsPerOpen can be read in the time that it takes to open a file.
	rowsPerOpen = 10_000
)

// Reader is the phase after this one, which Refine calls on for what metadata does not tell.
type Reader interface {
	// LiveRows returns how many rows of some of a set's files are not deleted.
	LiveRows(ctx context.Context, set FileSet, files []scanplan.File) (int64, error)
	// Rows runs a query with a small result, given a file set for each of its scans.
	Rows(ctx context.Context, q *bind.Query, sets []FileSet) ([][]sql.NullString, error)
}

type eagerKey struct{}

// Eagerly returns a context under which Refine applies its rules even where they cannot pay. Tests of small tables need it.
func Eagerly(ctx context.Context) context.Context { return context.WithValue(ctx, eagerKey{}, true) }

type refiner struct {
	*env.Statement
	query  *bind.Query
	reader Reader
	eager  bool
	sets   map[*bind.Scan]*FileSet
	// consulted has the scans whose rows have narrowed another's filter.
	consulted map[*bind.Scan]bool
}

// Refine leaves out more files, by what no constant condition tells: the values of expressions (formula.go), the first rows
// in an order (top.go), and the values of subqueries and of the other side of a join (values.go).
//
// Each rule looks at one SELECT, the only reader of the scans that it names. Given the files that are left so far, the
// rule keeps that SELECT's result as it is, and so the rules can follow one another. None knows of collations.
func Refine(ctx context.Context, e *env.Statement, q *bind.Query, sets []FileSet, reader Reader) ([]FileSet, error) {
	if e.NoPruning || q.Collated || len(q.Blocks) == 0 || !slices.ContainsFunc(sets, func(set FileSet) bool { return len(set.Files) > 1 }) {
		return sets, nil
	}
	sets = slices.Clone(sets)
	r := &refiner{
		Statement: e, query: q, reader: reader, eager: ctx.Value(eagerKey{}) != nil,
		sets: map[*bind.Scan]*FileSet{}, consulted: map[*bind.Scan]bool{},
	}
	for i, set := range sets {
		if set.Target == nil { // A write has its own way to narrow its target.
			r.sets[set.Scan] = &sets[i]
		}
	}
	for _, rule := range []func(context.Context, bind.Block) error{r.byFormulas, r.byTop, r.byValues} {
		for _, block := range q.Blocks {
			if err := rule(ctx, block); err != nil {
				return nil, err
			}
		}
	}
	return sets, nil
}

// Outside returns the paths of the files of a query's one scan that may have a row for which a condition is not true.
func Outside(ctx context.Context, e *env.Statement, q *bind.Query, from, condition string) (_ map[string]bool, known bool) {
	opposite := q.Rewritten("SELECT 1 FROM "+from+" WHERE ("+condition+") IS NOT TRUE", nil)
	requests, err := analyze.Filters(ctx, e, opposite)
	if err != nil {
		return nil, false
	}
	sets, err := Files(ctx, e, opposite, requests)
	if err != nil {
		return nil, false
	}
	outside := make(map[string]bool, len(sets[0].Files))
	for _, file := range sets[0].Files {
		outside[file.Path] = true
	}
	return outside, true
}

// worthAQuery reports whether a scan has enough files to lose.
func (r *refiner) worthAQuery(set *FileSet) bool {
	return set != nil && (len(set.Files) >= manyFiles || r.eager && len(set.Files) > 1)
}

// cost is what reading a set takes, in rows.
func (s *FileSet) cost() (rows int64) {
	for _, file := range s.Files {
		rows += rowsPerOpen + file.Rows
	}
	return rows
}

// keep leaves a set with some of its files. Its filter stays, so a conflict check still covers the others.
func (s *FileSet) keep(wanted func(i int) bool) {
	plan := *s.Plan
	plan.Files = nil
	for i, file := range s.Files {
		if wanted(i) {
			plan.Files = append(plan.Files, file)
		}
	}
	s.Plan = &plan
}

// mayMatch tests a filter on one field against the summaries of a set's files.
func (s *FileSet) mayMatch(filter scanplan.Filter, summaries []scanplan.Summary) []bool {
	return filter.MayMatch(s.Source.Schema(), len(summaries), func(int) func(int) scanplan.Summary {
		return func(i int) scanplan.Summary { return summaries[i] }
	})
}

func count(matches []bool) (n int) {
	for _, match := range matches {
		if match {
			n++
		}
	}
	return n
}

// term is a condition that depends only on a row of one table.
type term struct {
	*syntax.Formula
	sql string
	// columns has each once, with the finest grain at which it is used.
	columns []column
}

type column struct {
	bind.Ref
	grain syntax.Grain
}

// termsOn returns those of a block's conditions that a row of a table must meet, and that need nothing else.
// The caller must still check that their functions are pure.
func (r *refiner) termsOn(b bind.Block, table int) (terms []term) {
conditions:
	for _, c := range b.Conditions {
		if c.Formula == nil || !slices.Contains(c.Targets, table) {
			continue
		}
		t := term{Formula: c.Formula}
		for _, name := range c.Formula.Columns {
			if name.IsClock() && !r.mayBeColumn(b, name) {
				continue
			}
			ref, found := b.Resolve(name)
			if !found || ref.Table != table {
				continue conditions
			}
			if i := slices.IndexFunc(t.columns, func(c column) bool { return c.Field.ID == ref.Field.ID }); i >= 0 {
				t.columns[i].grain = max(t.columns[i].grain, name.Grain)
			} else {
				t.columns = append(t.columns, column{ref, name.Grain})
			}
		}
		t.sql = "(" + b.SQL(c.Formula.Span) + ")"
		terms = append(terms, t)
	}
	return terms
}

// mayBeColumn reports whether a clock's name could be that of a column, of a table or of a view.
// DuckDB prefers the function to a column of an outer query.
func (r *refiner) mayBeColumn(b bind.Block, name syntax.Column) bool {
	isView := func(table syntax.BlockTable) bool { return b.ScanAt(table.Start) == nil }
	return slices.ContainsFunc(b.Tables, isView) ||
		slices.ContainsFunc(r.query.Scans, func(scan *bind.Scan) bool { return slices.ContainsFunc(types.Names(scan.Columns), name.Is) })
}

func (r *refiner) pure(ctx context.Context, terms []term) []term {
	return slices.DeleteFunc(terms, func(t term) bool { return !r.Conn.ArePure(ctx, t.Functions) })
}

func conjunction(terms []term) string {
	texts := []string{"true"}
	for _, t := range terms {
		texts = append(texts, t.sql)
	}
	return strings.Join(texts[min(len(terms), 1):], " AND ")
}

// binds reports whether DuckDB accepts some SQL. Running SQL that it does not would spoil the transaction.
func (r *refiner) binds(sql string) bool {
	_, _, err := r.Conn.Describe(sql)
	return err == nil
}
