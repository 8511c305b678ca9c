package maintain

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/apache/iceberg-go/table"

	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/exec/ledger"
	"github.com/flightlake/flightlake/internal/plan/bind"
	"github.com/flightlake/flightlake/internal/plan/source"
	"github.com/flightlake/flightlake/internal/sql/syntax"
	"github.com/flightlake/flightlake/internal/table/commit"
	"github.com/flightlake/flightlake/internal/table/deletes"
)

// findEntries finds, in the ledger files of all snapshots, the entries that meet a condition and those with the
// keys of erased rows. Matching is a FROM clause for the stored rows that meet the condition.
func (e *erasure) findEntries(ctx context.Context, condition, matching syntax.UserSQL, mentions syntax.Mentions) error {
	t := e.table
	all, err := commit.LedgerFiles(t, t.Metadata.Snapshots()...)
	if err != nil {
		return err
	}
	e.entries = map[string]*deletes.Positions{}
	for files := slices.Collect(maps.Values(all)); len(files) > 0; {
		scope := files[0].LedgerScope
		inScope := func(file commit.LedgerFile) bool { return ledger.SameScope(file.LedgerScope, scope) }
		chosen := slices.DeleteFunc(slices.Clone(files), func(file commit.LedgerFile) bool { return !inScope(file) })
		files = slices.DeleteFunc(files, inScope)

		target := &source.Target{Source: ledger.Source(&e.Writer, t, scope)}
		rows, err := e.Planner.Scanner.ReadWithout(ctx, target, ledger.Planned(t, chosen), map[string]*deletes.Positions{})
		if err != nil {
			return err
		}
		erased, err := e.isErased(ctx, scope, condition, matching, mentions)
		if err != nil {
			return err
		}
		found, err := e.positions(ctx, syntax.Sprintf("FROM %s AS %s WHERE %s", e.Planner.Define(rows), quote.Name(t.Ident.Name), erased), target)
		if err != nil {
			return err
		}
		maps.Copy(e.entries, found)
	}
	return nil
}

// isErased returns the condition that the entries to erase meet.
func (e *erasure) isErased(ctx context.Context, scope commit.LedgerScope, condition, matching syntax.UserSQL, mentions syntax.Mentions) (syntax.UserSQL, error) {
	var parts []string
	onlyKeys := !mentions.Unnamed
	for _, field := range e.table.Schema.Fields() {
		if slices.Contains(scope.Keys, field.ID) {
			parts = append(parts, fmt.Sprintf("k%d: %s", field.ID, quote.Name(field.Name)))
		} else if mentions.Names[strings.ToLower(field.Name)] {
			onlyKeys = false
		}
	}
	meets := syntax.Sprintf("(%s)", condition)
	if scope.Start == 0 && !onlyKeys { // The other columns of such an entry are NULL, whatever the row had.
		meets = syntax.Sprintf("%s IS NOT NULL AND %s", ledger.FilterColumn, meets)
	}
	if len(parts) < len(scope.Keys) { // A key column has been dropped since.
		return meets, nil
	}
	key := "{" + strings.Join(parts, ", ") + "}"
	// A key that stays may keep a bare sequence. Any other entry has values, which could be copies of an erased row's.
	hasValues := map[bool]string{true: "true", false: ledger.FilterColumn + " IS NOT NULL"}[scope.Start != 0]
	keys := syntax.Sprintf("SELECT {key: k, has_values: v} FROM (SELECT %s AS k %s), (VALUES (true), (false)) AS kinds(v) "+
		"EXCEPT SELECT {key: %[1]s, has_values: false} FROM %[3]s AS %s WHERE (%s) IS NOT TRUE", key, matching, bind.TableName, quote.Name(e.table.Ident.Name), condition)
	gone, err := e.Planner.Prepare(ctx, keys, bind.Options{Target: &source.Target{Source: source.Iceberg{Env: e.Statement, Table: e.table}}})
	if err != nil {
		return "", err
	}
	staged, _, err := e.Planner.Stage(ctx, gone.SQL)
	return syntax.Sprintf("%s OR {key: %s, has_values: %s} IN (FROM %s)", meets, key, hasValues, staged), err
}

// hasEntries reports whether a snapshot's ledger has entries to erase.
func (e *erasure) hasEntries(snapshot table.Snapshot) bool {
	files, _ := commit.LedgerFiles(e.table, snapshot) // findEntries has read the same lists.
	for location := range files {
		if e.entries[location] != nil {
			return true
		}
	}
	return false
}

// rewriteLedger writes the files of a table's ledger again without some entries. Unless all are wanted, it takes only those that have any.
func (r *Runner) rewriteLedger(ctx context.Context, t *catalog.Table, without map[string]*deletes.Positions, all bool) (*commit.LedgerChange, error) {
	files, err := commit.Ledger(t)
	if err != nil {
		return nil, err
	}
	change := &commit.LedgerChange{Base: files, Next: files}
	queries := map[string]string{}
	for _, file := range files {
		if all || without[file.Location(t)] != nil {
			target := &source.Target{Source: ledger.Source(&r.Writer, t, file.LedgerScope)}
			if queries[file.Name], err = r.Planner.Scanner.ReadWithout(ctx, target, ledger.Planned(t, []commit.LedgerFile{file}), without); err != nil {
				return nil, err
			}
		}
	}
	for _, file := range files {
		if query := queries[file.Name]; query != "" {
			if err := ledger.Replace(ctx, &r.Writer, t, change, []commit.LedgerFile{file}, file, query); err != nil {
				return nil, err
			}
		}
	}
	return change, nil
}
