package maintain

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/apache/iceberg-go/table/dv"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/plan/bind"
	"github.com/flightlake/flightlake/internal/plan/resolve"
	"github.com/flightlake/flightlake/internal/plan/source"
	"github.com/flightlake/flightlake/internal/sql/syntax"
	"github.com/flightlake/flightlake/internal/table/deletes"
	"github.com/flightlake/flightlake/scanplan"
	"github.com/flightlake/flightlake/scd"
)

// findRows finds the stored rows that match, and then the files that may hold earlier versions of
// them which do not: those with the same key, and those older than a column of the predicate.
func (e *erasure) findRows(ctx context.Context, predicate string) error {
	t := e.table
	filter, err := e.filter(ctx, t, predicate)
	if err != nil {
		return err
	}
	matching, target, err := e.storedRows(ctx, filter)
	if err != nil {
		return err
	}
	condition, _ := syntax.ParseCondition(e.Conn, predicate) // The filter has checked it.
	matching += " WHERE (" + condition + ")"
	if e.matches, err = e.positions(ctx, matching, target); err != nil {
		return err
	}
	suspects, err := e.withSameKeys(ctx, matching)
	if err != nil {
		return err
	}
	q, err := e.Planner.Bind(ctx, "SELECT 1 "+matching, bind.Options{})
	if err != nil {
		return err
	}
	if err := e.findEntries(ctx, condition, matching, q.Tree.Mentions); err != nil {
		return err
	}
	older, err := e.filesOf(ctx, scanplan.Filter{}, func(s *table.Snapshot) bool { return lacksMentioned(t.SchemaAt(s), t.Schema.Fields(), q.Tree.Mentions) })
	if err != nil {
		return err
	}
	for _, file := range older {
		suspects[file.Path] = nil
	}
	live, err := e.Txn.Planner().Plan(ctx, t.Scan(scanplan.Filter{}))
	if err != nil {
		return err
	}
	for _, file := range live.Files {
		if len(file.Deletes) == 0 { // All its rows are current, so the predicate has the last word.
			delete(suspects, file.Path)
		}
	}
	for path := range suspects {
		if e.matches[path] == nil {
			e.matches[path] = dv.NewRoaringPositionBitmap()
		}
	}
	return nil
}

// filesOf returns the data files that a filter leaves of some snapshots.
func (e *erasure) filesOf(ctx context.Context, filter scanplan.Filter, wanted func(*table.Snapshot) bool) (files []scanplan.File, err error) {
	t, seen := e.table, map[string]bool{}
	for _, snapshot := range t.Metadata.Snapshots() {
		if !wanted(&snapshot) {
			continue
		}
		plan, err := e.Txn.Planner().Plan(ctx, t.At(&snapshot, t.Schema).Scan(filter))
		if err != nil {
			return nil, err
		}
		for _, file := range plan.Files {
			if !seen[file.Path] {
				files, seen[file.Path] = append(files, file), true
			}
		}
	}
	return files, nil
}

// storedRows returns a FROM clause for the rows of all snapshots, deleted or not.
func (e *erasure) storedRows(ctx context.Context, filter scanplan.Filter) (syntax.UserSQL, *source.Target, error) {
	files, err := e.filesOf(ctx, filter, func(*table.Snapshot) bool { return true })
	if err != nil {
		return "", nil, err
	}
	target := &source.Target{Source: source.Iceberg{Env: e.Statement, Table: e.table}}
	rows, err := e.Planner.Scanner.ReadWithout(ctx, target, files, map[string]*deletes.Positions{})
	return syntax.Sprintf("FROM %s AS %s", e.Planner.Define(rows), quote.Name(e.table.Ident.Name)), target, err
}

// positions returns, by path, where the rows of a FROM clause over a target are.
func (e *erasure) positions(ctx context.Context, from syntax.UserSQL, target *source.Target) (map[string]*deletes.Positions, error) {
	q, err := e.Planner.Prepare(ctx, syntax.Sprintf("SELECT %s, %s %s", types.FileColumn, types.PositionColumn, from), bind.Options{})
	if err != nil {
		return nil, err
	}
	byFile, found := make([]*deletes.Positions, len(target.Files)), map[string]*deletes.Positions{}
	for i := range byFile {
		byFile[i] = dv.NewRoaringPositionBitmap()
	}
	err = e.Planner.Scanner.CollectPositions(ctx, q.SQL, byFile)
	for i, positions := range byFile {
		if positions.Cardinality() > 0 {
			found[target.Files[i].Path] = positions
		}
	}
	return found, err
}

// withSameKeys returns the files that have the key of a matching row, if the table has a key.
func (e *erasure) withSameKeys(ctx context.Context, matching syntax.UserSQL) (map[string]*deletes.Positions, error) {
	var options scd.Options
	if err := resolve.DefaultKeys(e.table, &options); err != nil || options.Keys == nil || len(e.matches) == 0 {
		return map[string]*deletes.Positions{}, err
	}
	parts := make([]string, len(options.Keys))
	for i, name := range options.Keys {
		field, ok := e.table.Schema.FindFieldByNameCaseInsensitive(name)
		if !ok {
			return nil, fault.Invalid.Errorf("table %s has no column %q, which is one of its keys", e.table.Ident, name)
		}
		parts[i] = fmt.Sprintf("k%d: %s", i, e.table.PathTo(field.ID).SQL())
	}
	all, target, err := e.storedRows(ctx, scanplan.Filter{})
	if err != nil {
		return nil, err
	}
	return e.positions(ctx, syntax.Sprintf("%s WHERE {%s} IN (SELECT {%[2]s} %s)", all, strings.Join(parts, ", "), matching), target)
}

// lacksMentioned reports whether a schema lacks one of the fields, at any depth, that a predicate can reach.
func lacksMentioned(schema *iceberg.Schema, fields []iceberg.NestedField, mentions syntax.Mentions) bool {
	return slices.ContainsFunc(fields, func(field iceberg.NestedField) bool {
		name := strings.ToLower(field.Name)
		if !mentions.Unnamed && !mentions.Names[name] {
			return false
		}
		_, has := schema.FindFieldByID(field.ID)
		if parts, isStruct := field.Type.(*iceberg.StructType); has && isStruct && !slices.Contains(mentions.Values, name) {
			return lacksMentioned(schema, parts.FieldList, mentions)
		}
		return !has || lacksAny(schema, types.Children(field.Type))
	})
}

// lacksAny reports whether a schema lacks one of the fields, or a field within one.
func lacksAny(schema *iceberg.Schema, fields []iceberg.NestedField) bool {
	return slices.ContainsFunc(fields, func(field iceberg.NestedField) bool {
		_, has := schema.FindFieldByID(field.ID)
		return !has || lacksAny(schema, types.Children(field.Type))
	})
}
