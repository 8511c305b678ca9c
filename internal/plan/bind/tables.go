package bind

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/duckdb"
	"github.com/flightlake/flightlake/internal/plan/inspect"
	"github.com/flightlake/flightlake/internal/sql/syntax"
)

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
		if found[i].Table, err = q.asViewSawIt(ctx, found[i], ref.At); err != nil {
			return nil, err
		}
		var relation *duckdb.Relation
		switch {
		case ref.Literal:
			relation = s.Conn.NewRelation(strings.TrimSuffix(filepath.Base(ref.Name.String()), filepath.Ext(ref.Name.String())))
			var query string
			query, err = q.readFile(ctx, ref.Name.String())
			relation.Define(query)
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
	return slices.Concat(edits, unqualify(q.Tree.Qualified, aliases), unqualifyTruncations(q.Tree)), nil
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
func (q *Query) readFile(ctx context.Context, path string) (string, error) {
	format := syntax.FormatOf(path)
	if format == "parquet" {
		return q.readParquetFile(ctx, path)
	}
	return q.scope.readText(ctx, "read_"+format, path)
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
	}
	if target != nil {
		scan.columns = append(scan.columns, target.hiddenColumns()...)
	}
	scan.probe = relation.Probe(scan.columns)
	q.Scans = append(q.Scans, scan)
	return nil
}

// errUnreadableCall is for a call that has to be rewritten, and whose place in the text was not found.
func errUnreadableCall(call syntax.Call) error {
	return fault.Unsupported.Errorf("cannot read the call in this place; write FROM %s(…)", call.Name)
}
