package change_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/exec/change"
	"github.com/flightlake/flightlake/internal/laketest/fixture"
	"github.com/flightlake/flightlake/internal/plan/bind"
	"github.com/flightlake/flightlake/internal/plan/source"
	"github.com/flightlake/flightlake/internal/sql/syntax"
	"github.com/flightlake/flightlake/scanplan"
)

func TestFiles(t *testing.T) {
	fixture.Run(t, "testdata/files.txt", map[string]func(*fixture.Case) error{"write": write})
}

func write(c *fixture.Case) error {
	var name string
	c.ScanArgs(c.T, "table", &name)
	ctx, w := c.T.Context(), change.NewWriter(c.Planner, c.Files, nil)
	table, err := w.Writable(ctx, syntax.Name{name})
	require.NoError(c.T, err, c.Pos)
	before := c.FilesOf(table)
	result, err := w.Write(ctx, parseSet(c, table, before))
	if err != nil {
		return err
	}
	c.Printf("inserted %d, updated %d, deleted %d", result.Inserted, result.Updated, result.Deleted)
	if result.SnapshotID == 0 {
		c.Printf("nothing to commit")
		return nil
	}
	table, err = w.Txn.Load(ctx, table.Ident)
	require.NoError(c.T, err)
	printDifference(c, table, before)
	c.Printf("operation: %s", table.Head().Summary.Operation)
	return w.Txn.Commit(ctx)
}

// parseSet reads a change set in the form that the script's first comment gives.
func parseSet(c *fixture.Case, table *catalog.Table, files []scanplan.File) change.Set {
	var kind string
	c.MaybeScanArgs(c.T, "kind", &kind)
	set := change.Set{Table: table, Target: targetOf(c, table), Kind: change.Kind(kind), Options: change.Options{DryRun: c.HasArg("dry-run")}}
	columns := quote.Names(types.FieldNames(table.Schema.Fields()))
	plan := func(sql string) string {
		q, err := c.Planner.Prepare(c.T.Context(), syntax.UserSQL(sql), bind.Options{Target: set.Target})
		require.NoError(c.T, err, c.Pos)
		return q.SQL
	}
	file := func(name string) scanplan.File {
		i := slices.IndexFunc(files, func(file scanplan.File) bool { return fixture.FileName(file.Content) == name })
		require.GreaterOrEqual(c.T, i, 0, "%s: no file %s", c.Pos, name)
		return files[i]
	}
	var rows []string
	for line := range strings.SplitSeq(c.Input, "\n") {
		switch verb, rest, _ := strings.Cut(line, " "); verb {
		case "delete":
			rows = append(rows, fmt.Sprintf("SELECT *, false AS %s, 'D' AS %s FROM %s %s", types.AddColumn, types.CountColumn, bind.TargetName, rest))
		case "update":
			values, where, _ := strings.Cut(rest, " WHERE ")
			rows = append(rows, fmt.Sprintf("SELECT * REPLACE (%s), true AS %s, 'U' AS %s FROM %s WHERE %s", values, types.AddColumn, types.CountColumn, bind.TargetName, where))
		case "append":
			set.Append = plan("FROM (VALUES " + rest + ") AS given(" + columns + ")")
		case "drop":
			set.Whole = append(set.Whole, file(rest))
		case "compact":
			set.Compact = append(set.Compact, file(rest))
		case "fresh":
			set.Fresh = true
		default:
			c.Fatalf(c.T, "unknown part of a change set: %s", line)
		}
	}
	if rows != nil {
		set.Rows = plan(strings.Join(rows, " UNION ALL "))
	}
	return set
}

func printDifference(c *fixture.Case, table *catalog.Table, before []scanplan.File) {
	after := c.FilesOf(table)
	for _, file := range before {
		if find(after, file) == nil {
			c.Printf("- %s", fixture.FileName(file.Content))
		}
	}
	for _, file := range after {
		old := find(before, file)
		if old == nil {
			c.Printf("+ %s: %s", fixture.FileName(file.Content), liveRows(c, table, file))
		} else if was, is := deleteNames(*old), deleteNames(file); was != is {
			c.Printf("  %s: %s", fixture.FileName(file.Content), liveRows(c, table, file))
			if was != "" {
				c.Printf("    - %s", was)
			}
			c.Printf("    + %s", is)
		}
	}
}

func find(files []scanplan.File, wanted scanplan.File) *scanplan.File {
	if i := slices.IndexFunc(files, func(file scanplan.File) bool { return file.Path == wanted.Path }); i >= 0 {
		return &files[i]
	}
	return nil
}

func deleteNames(file scanplan.File) string {
	var names []string
	for _, deletes := range file.Deletes {
		names = append(names, fixture.DeleteName(deletes))
	}
	slices.Sort(names)
	return strings.Join(names, ", ")
}

func liveRows(c *fixture.Case, table *catalog.Table, file scanplan.File) string {
	target, columns := targetOf(c, table), quote.Names(types.FieldNames(table.Schema.Fields()))
	query, err := c.Planner.Scanner.ReadWithout(c.T.Context(), target, []scanplan.File{file}, nil)
	require.NoError(c.T, err, c.Pos)
	if target.HasLineage() {
		columns += fmt.Sprintf(", 'row ' || %s || ' of commit ' || %s", types.RowIDColumn, types.SequenceColumn)
	}
	return strings.Join(c.Rows("SELECT "+columns+" FROM ("+query+")"), ", ")
}

func targetOf(c *fixture.Case, table *catalog.Table) *source.Target {
	return &source.Target{Source: source.Iceberg{Env: c.Statement, Table: table}}
}
