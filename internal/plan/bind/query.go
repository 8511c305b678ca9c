package bind

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/base/activity"
	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/duckdb"
	"github.com/flightlake/flightlake/internal/sql/syntax"
	"github.com/flightlake/flightlake/scanplan"
)

// Query is a query that has passed the gate. It can be described at once, and run after Plan.
type Query struct {
	SQL   string
	Tree  *syntax.Tree
	Scans []*Scan
	// Expanded is the user's text, with its transforms and the values of its PIVOTs written out.
	Expanded string

	scope     *Scope
	originals []string // Pairs of a relation's name and the text that it replaced.
	names     []string // Of the result's columns, if a rewrite has changed them.
	listings  []listing
	views     []boundView // Inner ones first.
	partial   []partialObject
}

// Scan is one reference to a table.
type Scan struct {
	Table *catalog.Table
	// Prune sets these.
	Filter scanplan.Filter
	Plan   *scanplan.Plan

	selection selection
	mentions  mentions
	target    *Target
	columns   []types.Column
	relation  *duckdb.Relation
	probe     *duckdb.Probe
	// probed has the filters that reached the probe, if one ran.
	probed *translator
}

// Bind gates a query and resolves its names.
func (s *Scope) Bind(ctx context.Context, sql string) (_ *Query, err error) {
	defer func() { err = s.Conn.RestoreError(err) }()
	defer s.Activity.Enter(activity.Planning)()
	sql, tree, err := s.expand(ctx, sql)
	if err == nil {
		err = s.Gate.Check(ctx, s.Conn, s.User, tree)
	}
	if err == nil && tree.Personal {
		err = s.introduce(ctx)
	}
	if err == nil {
		err = s.guardTruncation(ctx, tree)
	}
	if err != nil {
		return nil, err
	}
	q := &Query{scope: s, Expanded: sql}
	if sql, tree, err = q.bindObjects(ctx, sql, tree); err != nil {
		return nil, err
	}
	q.Tree = tree
	s.takesMax = s.takesMax || slices.Contains(tree.Functions, "max")
	edits, err := q.bindDeltaScans(ctx) // Before a view adds its calls to the tree's.
	if err != nil {
		return nil, err
	}
	guards, err := q.bindParquetCalls(ctx, sql)
	if err != nil {
		return nil, err
	}
	texts, err := q.bindTextCalls(ctx, sql)
	if err != nil {
		return nil, err
	}
	names, err := q.bindTables(ctx)
	if err != nil {
		return nil, err
	}
	for _, scan := range q.Scans {
		scan.mentions.add(tree.Mentions)
	}
	s.Collated, s.tries = s.Collated || tree.Collated, s.tries || tree.Tries
	s.mayListNull = s.mayListNull || tree.MayListNull
	inputs, err := q.bindInputs(ctx)
	if err != nil {
		return nil, err
	}
	edits = slices.Concat(edits, texts, names, inputs)
	for i, edit := range edits {
		if edit.Text != "" {
			q.originals = append(q.originals, edit.Text, sql[edit.Start:edit.End])
			edits[i].Text = " " + edit.Text + " "
		}
	}
	q.SQL = syntax.Splice(sql, append(guards, edits...))
	q.noteWidening()
	return q, nil
}

// Prepare binds and plans a query.
func (s *Scope) Prepare(ctx context.Context, sql string) (*Query, error) {
	q, err := s.Bind(ctx, sql)
	if err != nil {
		return nil, err
	}
	return q, q.Plan(ctx)
}

// Restore puts the user's names back into text that DuckDB made from the query, such as the name
// of a column that has no alias.
func (q *Query) Restore(text string) string {
	if !strings.Contains(text, "$") && !strings.Contains(text, allowNaN) {
		return text
	}
	return q.scope.Conn.Restore(strings.NewReplacer(q.originals...).Replace(text))
}

// ColumnName returns the name by which the user knows column i of the result.
func (q *Query) ColumnName(i int, name string) string {
	if q.names != nil {
		name = q.names[i]
	}
	return q.Restore(name)
}

// RestoreError is Restore for one of DuckDB's errors.
func (q *Query) RestoreError(err error) error {
	if text := q.Restore(err.Error()); text != err.Error() && errors.Is(err, fault.Invalid) {
		err = fault.Invalid.Errorf("%s", text)
	}
	return q.blameView(err)
}
