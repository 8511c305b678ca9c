package dml_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/exec/change"
	"github.com/flightlake/flightlake/internal/exec/dml"
	"github.com/flightlake/flightlake/internal/laketest"
	"github.com/flightlake/flightlake/internal/laketest/fixture"
	"github.com/flightlake/flightlake/internal/sql/syntax"
	"github.com/flightlake/flightlake/scanplan"
)

func TestChangeSets(t *testing.T) {
	fixture.Run(t, "testdata/changes.txt", map[string]func(*fixture.Case) error{"changes": printChangeSet})
}

// printChangeSet finds the rows of a change set in the copies that a Debug keeps.
func printChangeSet(c *fixture.Case) error {
	ctx, debug := c.T.Context(), &change.Debug{Root: filepath.Join(c.Dir, filepath.Base(c.T.TempDir()))}
	r := &dml.Runner{Writer: change.NewWriter(c.Planner, c.Files, debug)}
	c.MaybeScanArgs(c.T, "on_empty_source", &r.OnEmptySource)
	set, err := changeSet(c, r)
	if err != nil {
		return err
	}
	result, err := r.Write(ctx, set)
	if err != nil {
		return err
	}
	c.Printf("inserted %d, updated %d, deleted %d", result.Inserted, result.Updated, result.Deleted)
	if result.SnapshotID == 0 {
		c.Printf("nothing to commit")
		return nil
	}
	written := r.Txn.Written()
	require.Len(c.T, written, 1)
	before, err := r.Txn.Pinned().Load(ctx, written[0])
	require.NoError(c.T, err)
	after, err := r.Txn.Load(ctx, written[0])
	require.NoError(c.T, err)
	for _, file := range c.FilesOf(before) {
		if set.Target != nil && set.Target.Skip[file.Path] {
			c.Printf("remove all of %s", fixture.FileName(file.Content))
		}
	}
	printRows(c, r, set, after)
	c.Printf("operation: %s", after.Head().Summary.Operation)
	c.Printf("conflicts with: %s", scanplan.Or(r.Txn.Reads(after)...).Describe(after.Schema))
	return nil
}

func changeSet(c *fixture.Case, r *dml.Runner) (change.Set, error) {
	statements, err := syntax.Parse(r.Conn, c.Input)
	require.NoError(c.T, err, c.Pos)
	switch node := statements[0].Node.(type) {
	case *syntax.Insert:
		return r.Insert(c.T.Context(), node)
	case *syntax.Merge:
		return r.Merge(c.T.Context(), node)
	case *syntax.Apply:
		return r.Apply(c.T.Context(), node)
	default:
		return change.Set{}, fmt.Errorf("a %T has no change set", node)
	}
}

func printRows(c *fixture.Case, r *dml.Runner, set change.Set, table *catalog.Table) {
	columns := quote.Names(types.FieldNames(table.Schema.Fields()))
	var lines []string
	for _, path := range laketest.Files(c.T, r.Debug.Root, "-appended.parquet") {
		for _, row := range c.Rows("SELECT " + columns + " FROM read_parquet(" + quote.Text(path) + ")") {
			lines = append(lines, "append "+row)
		}
	}
	hidden := strings.Join([]string{types.CountColumn, types.AddColumn, types.FileColumn, types.PositionColumn}, ", ")
	for _, path := range laketest.Files(c.T, r.Debug.Root, "-changes.parquet") {
		for _, row := range c.Rows("SELECT " + hidden + ", " + columns + " FROM read_parquet(" + quote.Text(path) + ")") {
			cells := strings.SplitN(row, "|", 5)
			var parts []string
			if number, err := strconv.Atoi(cells[2]); err == nil {
				parts = append(parts, fmt.Sprintf("remove %s[%s]", fixture.FileName(set.Target.Files[number].Content), cells[3]))
			}
			if cells[1] == "true" {
				parts = append(parts, "add "+cells[4])
			}
			counted := map[string]string{"I": "insert", "U": "update", "D": "delete", "NULL": "uncounted", "": "uncounted"}[cells[0]]
			lines = append(lines, counted+": "+strings.Join(parts, ", "))
		}
	}
	slices.Sort(lines)
	for _, line := range lines {
		c.Printf("%s", line)
	}
}
