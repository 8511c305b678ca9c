package bind

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/parquet/footer"
	"github.com/flightlake/flightlake/internal/sql/syntax"
	"github.com/flightlake/flightlake/scanplan"
)

// DuckDB reads files by itself, so their checksums are compared before it starts. That is done once for each
// column chunk, and only for the columns that a statement uses. The statement's text mostly tells which those
// are. Where it does not and much is at stake, DuckDB's plan is asked.

// worthAPlanBytes take about as long to check as it takes DuckDB to plan a small query.
const worthAPlanBytes = 8 << 20

// mentions are those of the queries around a scan, from the innermost out, as far as its columns pass through them.
type mentions struct {
	queries []syntax.Mentions
	// nested says that the scan is in a view or a flow's step, of whose columns the outer query may use few.
	nested bool
}

func (m *mentions) add(outer syntax.Mentions) {
	m.nested = len(m.queries) > 0
	if !m.nested || m.queries[len(m.queries)-1].Passes {
		m.queries = append(m.queries, outer)
	}
}

// fields returns the ids of the columns that can be used, or nil if any can.
func (m *mentions) fields(table *catalog.Table) map[int]bool {
	if len(m.queries) == 0 || m.queries[len(m.queries)-1].Passes || slices.ContainsFunc(m.queries, func(q syntax.Mentions) bool { return q.Unnamed }) {
		return nil
	}
	ids := map[int]bool{}
	for _, field := range table.Schema.Fields() {
		name := strings.ToLower(field.Name)
		if slices.ContainsFunc(m.queries, func(q syntax.Mentions) bool { return q.Names[name] }) {
			ids[field.ID] = true
		}
	}
	return ids
}

// progress tells which of a table's files have been checked as far as a selection needs. It is for one goroutine.
type progress struct {
	layouts   *footer.Layouts
	table     *catalog.Table
	selection selection
	readings  map[*footer.Layout]footer.Reading
}

func (s *Shared) newProgress(table *catalog.Table, sel selection) progress {
	return progress{s.Layouts, table, sel, map[*footer.Layout]footer.Reading{}}
}

// layoutIfChecked returns nil for a file in which something may be left to check.
func (p progress) layoutIfChecked(file scanplan.File) *footer.Layout {
	known := p.layouts.Get(file.Path)
	if known == nil {
		return nil
	}
	r, ok := p.readings[known.Layout]
	if !ok {
		r = p.selection.checks(p.table, known.Layout)
		p.readings[known.Layout] = r
	}
	if !known.IsChecked(r) {
		return nil
	}
	return known.Layout
}

// checks returns the part of a file that must be checked.
func (sel selection) checks(table *catalog.Table, layout *footer.Layout) footer.Reading {
	r, _ := sel.reading(table, layout, sel.uses) // A file whose columns cannot be identified is refused later, unread.
	return r
}

// check returns the layout of a file that can be read at a local path, once what is selected of it has proved sound.
func (s *Shared) check(ctx context.Context, path string, table *catalog.Table, file scanplan.File, sel selection, workers int) (*footer.Layout, error) {
	if table.Store.Disk.Volatile {
		f, err := footer.Read(path)
		if err != nil {
			return nil, err
		}
		return s.Layouts.Share(f), nil
	}
	known, err := s.Layouts.Open(file.Path, path, file.Bytes)
	if err == nil {
		err = s.Layouts.Check(ctx, known, sel.checks(table, known.Layout), workers)
	}
	if errors.Is(err, fault.Damaged) { // Whatever is put in its place must be checked from the start.
		s.Layouts.Forget(file.Path)
	}
	if err != nil {
		return nil, err
	}
	return known.Layout, nil
}

// isReady reports whether what is selected of a file needs neither a download nor a check.
func (s *Shared) isReady(table *catalog.Table, file scanplan.File, sel selection) bool {
	return table.Store.IsAtHand(file.Path) && s.newProgress(table, sel).layoutIfChecked(file) != nil
}

// hasUnchecked reports whether the files of a scan in which something is left to check exceed a size.
func (s *Shared) hasUnchecked(scan *Scan, bytes int64) bool {
	if scan.Table.Store.Disk.Volatile || scan.Plan.Bytes() <= bytes {
		return false
	}
	progress := s.newProgress(scan.Table, scan.selection)
	for _, file := range scan.Plan.Files {
		if progress.layoutIfChecked(file) == nil {
			bytes -= file.Bytes
		}
	}
	return bytes < 0
}

// checksTooMuch reports whether it is worth asking DuckDB which columns the query really needs.
func (q *Query) checksTooMuch() bool {
	return slices.ContainsFunc(q.Scans, func(scan *Scan) bool {
		vague := !scan.selection.planned && (scan.selection.used == nil || scan.mentions.nested)
		return vague && q.scope.hasUnchecked(scan, worthAPlanBytes)
	})
}

// checksInSteps reports whether checking all of a scan at once would hold up the query's first rows for long,
// or might be wasted under its LIMIT.
func (q *Query) checksInSteps(scan *Scan) bool {
	if q.Tree.Limited {
		return q.scope.hasUnchecked(scan, worthAPlanBytes)
	}
	return q.scope.hasUnchecked(scan, maxStepBytes)
}
