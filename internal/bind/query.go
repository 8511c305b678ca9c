package bind

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/flightlake/flightlake/internal/activity"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/duckdb"
	"github.com/flightlake/flightlake/internal/fault"
	"github.com/flightlake/flightlake/internal/inspect"
	"github.com/flightlake/flightlake/internal/quote"
	"github.com/flightlake/flightlake/internal/syntax"
	"github.com/flightlake/flightlake/internal/types"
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
}

// Scan is one reference to a table.
type Scan struct {
	Table *catalog.Table
	// Prune sets these.
	Filter scanplan.Filter
	Plan   *scanplan.Plan

	selection selection
	target    *Target
	columns   []types.Column
	relation  *duckdb.Relation
	probe     *duckdb.Probe
}

// IsTarget reports whether the scan is of TargetName.
func (s *Scan) IsTarget() bool { return s.target != nil }

// Bind gates a query and resolves its names.
func (s *Scope) Bind(ctx context.Context, sql string) (*Query, error) {
	defer s.Activity.Enter(activity.Planning)()
	sql, tree, err := s.expand(ctx, sql)
	if err == nil {
		err = s.Gate.Check(ctx, s.Conn, s.User, tree)
	}
	if err == nil && tree.Personal {
		err = s.introduce(ctx)
	}
	if err != nil {
		return nil, err
	}
	q := &Query{scope: s, Expanded: sql, Tree: tree}
	edits, err := q.bindDeltaScans(ctx) // Before a view adds its calls to the tree's.
	if err != nil {
		return nil, err
	}
	names, err := q.bindTables(ctx)
	if err != nil {
		return nil, err
	}
	edits = append(edits, names...)
	s.Collated, s.tries = s.Collated || tree.Collated, s.tries || tree.Tries
	// The optimizer may scan twice what a CTE or a window reads, and a join may have to run again.
	onePass := s.Streaming && len(tree.Calls) == 1 && len(tree.Tables) == 0 && len(tree.Nodes) == 1 && !tree.Windowed
	for _, call := range tree.Calls {
		if call.Name != "input" {
			continue
		}
		if call.End == 0 || len(call.Arguments) > 0 {
			return nil, fault.Invalid.Errorf("input() takes no arguments")
		}
		query, err := s.Input.named(ctx, onePass)
		if err != nil {
			return nil, err
		}
		relation := s.Conn.NewRelation("input")
		relation.Define(query)
		edits = append(edits, syntax.Edit{Start: call.Start, End: call.End, Text: relation.Name()})
	}
	for i, edit := range edits {
		if edit.Text != "" {
			q.originals = append(q.originals, edit.Text, sql[edit.Start:edit.End])
			edits[i].Text = " " + edit.Text + " "
		}
	}
	q.SQL = syntax.Splice(sql, edits)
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
	if !strings.Contains(text, "$") {
		return text
	}
	return strings.NewReplacer(q.originals...).Replace(text)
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

func (q *Query) bindTables(ctx context.Context) (edits []syntax.Edit, err error) {
	s, refs := q.scope, q.Tree.Tables
	found, idents := make([]Source, len(refs)), make([]catalog.Ident, len(refs))
	named := make([]*Named, len(refs))
	for i, ref := range refs {
		if ref.Literal || s.isInternal(ref.Name) {
			continue
		}
		if named[i], err = s.named(ref.Name); named[i] == nil && err == nil {
			found[i], err = s.Source(ctx, ref.Name)
		}
		if idents[i] = found[i].Name; err != nil {
			return nil, err
		}
	}
	aliases := chooseAliases(refs, idents)
	for i, ref := range refs {
		if ref.At != nil {
			if found[i].Table, err = s.travel(ctx, found[i], ref); err != nil {
				return nil, err
			}
			edits = append(edits, syntax.Edit{Start: ref.At.Start, End: ref.At.End})
		}
		var relation *duckdb.Relation
		switch {
		case ref.Literal:
			relation = s.Conn.NewRelation(strings.TrimSuffix(filepath.Base(ref.Name.String()), filepath.Ext(ref.Name.String())))
			relation.Define(readFile(ref.Name.String()))
		case named[i] != nil:
			relation = s.Conn.NewRelation(ref.Name[0])
			err = q.addNamed(ctx, relation, named[i])
		case idents[i].Name != "":
			relation = s.Conn.NewRelation(aliases[idents[i]])
			err = q.addSource(ctx, relation, found[i])
		case s.internal[quote.Name(ref.Name[0])] != "":
			edits = append(edits, syntax.Edit{Start: ref.Start, End: ref.End, Text: s.internal[quote.Name(ref.Name[0])]})
			continue
		default:
			relation = s.Conn.NewRelation(s.Target.Table.Ident.Name)
			err = q.addScan(relation, s.Target.Table, map[string]*Target{TargetName: s.Target}[quote.Name(ref.Name[0])])
		}
		if err != nil {
			return nil, err
		}
		edits = append(edits, syntax.Edit{Start: ref.Start, End: ref.End, Text: relation.Name()})
	}
	if s.Target != nil && aliases[s.Target.Table.Ident] == "" {
		aliases[s.Target.Table.Ident] = s.Target.Table.Ident.Name
	}
	return append(edits, unqualify(q.Tree.Qualified, aliases)...), nil
}

// listing is a relation that has only its columns until the query is planned.
type listing struct {
	*inspect.Table
	relation *duckdb.Relation
}

func (q *Query) addSource(ctx context.Context, relation *duckdb.Relation, source Source) error {
	switch {
	case source.Listing != nil:
		relation.Define(types.NoRows(source.Listing.Columns))
		q.listings = append(q.listings, listing{source.Listing, relation})
		return nil
	case source.Table.View != nil:
		return q.addView(ctx, relation, source.Table)
	}
	return q.addScan(relation, source.Table, nil)
}

func (s *Scope) isInternal(name syntax.Name) bool {
	quoted := quote.Name(name[0])
	return len(name) == 1 && (s.internal[quoted] != "" || s.Target != nil && (quoted == TargetName || quoted == TableName))
}

// chooseAliases names each table as the user did, unless one FROM clause has two of one name.
func chooseAliases(refs []syntax.TableRef, idents []catalog.Ident) map[catalog.Ident]string {
	type place struct {
		from int
		name string
	}
	aliases, first := map[catalog.Ident]string{}, map[place]catalog.Ident{}
	for i, ident := range idents {
		if ident.Name == "" {
			continue
		}
		if aliases[ident] == "" {
			aliases[ident] = ident.Name
		}
		if refs[i].Aliased {
			continue
		}
		at := place{refs[i].From, strings.ToLower(ident.Name)}
		if other, taken := first[at]; taken && other != ident {
			aliases[ident], aliases[other] = ident.String(), other.String()
		}
		first[at] = ident
	}
	return aliases
}

// unqualify turns db.t.column and lake.db.t.column into references through the table's alias.
func unqualify(columns []syntax.ColumnRef, aliases map[catalog.Ident]string) (edits []syntax.Edit) {
	for _, column := range columns {
		for ident, alias := range aliases {
			for _, prefix := range []string{ident.String(), catalog.Name + "." + ident.String(), catalog.Name + "." + ident.Name} {
				for n := 2; n < min(len(column.Name), 4); n++ {
					if strings.EqualFold(column.Name[:n].String(), prefix) {
						edits = append(edits, syntax.Edit{Start: column.Starts[0], End: column.Starts[n], Text: quote.Name(alias) + "."})
					}
				}
			}
		}
	}
	return edits
}

// readFile returns the query for FROM 'path', which the gate has allowed.
func readFile(path string) string {
	reader := "read_csv"
	switch filepath.Ext(strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(path), ".gz"), ".zst")) {
	case ".parquet":
		reader = "read_parquet"
	case ".json", ".jsonl", ".ndjson":
		reader = "read_json"
	}
	return "FROM " + reader + "(" + quote.Text(path) + ")"
}

func (q *Query) addScan(relation *duckdb.Relation, table *catalog.Table, target *Target) error {
	scan := &Scan{Table: table, target: target, relation: relation, columns: types.Columns(table.Schema.Fields())}
	for range table.Metadata.EncryptionKeys() {
		return fault.Unsupported.Errorf("table %s is encrypted, which is not supported", table.Ident)
	}
	for _, column := range scan.columns {
		if err := types.CheckDepth(column); err != nil { // Another engine may have made it.
			return fmt.Errorf("table %s: %w", table.Ident, err)
		}
		if unknown := unreadable(column.Type); unknown != "" {
			return fault.Unsupported.Errorf("table %s: column %q has the type %s, which is not supported", table.Ident, column.Name, unknown)
		}
	}
	if target != nil {
		scan.columns = append(scan.columns, target.hiddenColumns()...)
	}
	scan.probe = relation.Probe(scan.columns)
	q.Scans = append(q.Scans, scan)
	return nil
}

func unreadable(t types.SQL) string {
	if t.Kind == types.Unresolved {
		return t.Text
	}
	for _, field := range t.Fields {
		if name := unreadable(field.Type); name != "" {
			return name
		}
	}
	return ""
}
