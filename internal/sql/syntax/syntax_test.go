package syntax_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/datadriven"
	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/duckdb"
	"github.com/flightlake/flightlake/internal/sql/syntax"
)

// TestScripts runs the scripts in testdata, each of which describes its commands. With -rewrite, it updates their outputs.
func TestScripts(t *testing.T) {
	require.NoError(t, duckdb.With(duckdb.Config{Threads: 1, MemoryLimit: 256 << 20}, func(conn *duckdb.Conn) error {
		datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
			datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
				var out report
				if err := run(t, conn, d, &out); err != nil {
					return fmt.Sprintf("error (%s): %v", fault.KindOf(err), err)
				}
				return strings.Join(out, "\n")
			})
		})
		return nil
	}))
}

func run(t *testing.T, conn *duckdb.Conn, d *datadriven.TestData, out *report) error {
	sql := d.Input
	switch d.Cmd {
	case "parse", "shown":
		statements, err := syntax.ParseFor(conn, sql, d.HasArg("spark"))
		for _, statement := range statements {
			if d.Cmd == "shown" {
				out.add("shown", statement.Shown)
				continue
			}
			*out = append(*out, describe(statement.Node)...)
			out.add("  parameters", statement.Params)
		}
		return err
	case "split":
		spans, err := syntax.Split(conn, sql, d.HasArg("spark"))
		for _, span := range spans {
			*out = append(*out, fmt.Sprintf("%q", sql[span.Start:span.End]))
		}
		return err
	case "limit":
		body, limit, offset, err := syntax.CutLimit(conn, sql)
		out.add("query", strings.TrimSpace(body))
		out.add("limit", limit)
		out.add("offset", offset)
		return err
	}
	tree, err := syntax.ParseQuery(t.Context(), conn, sql)
	if err != nil {
		return err
	}
	switch d.Cmd {
	case "tables":
		out.tables(sql, tree)
	case "columns":
		out.add("names", slices.DeleteFunc(slices.Sorted(maps.Keys(tree.Mentions.Names)), func(name string) bool { return name == "" }))
		out.flags(map[string]bool{
			"uses columns that it does not name": tree.Mentions.Unnamed, "uses whole rows": tree.Mentions.WholeRows,
			"returns a star's columns": tree.Mentions.Passes, "depends on the order of columns": tree.Positional,
		})
	case "facts":
		out.flags(map[string]bool{
			"filter": tree.Filtered, "limit": tree.Limited, "window": tree.Windowed, "star": tree.Starred,
			"collation": tree.Collated, "try": tree.HasTryCast, "depends on the session": tree.Personal, "rereads": tree.Rereads,
		})
	case "count":
		out.counting(conn, sql, tree.Counting)
	default:
		d.Fatalf(t, "unknown command %s", d.Cmd)
	}
	return nil
}

func (r *report) tables(sql string, tree *syntax.Tree) {
	for _, table := range tree.Tables {
		kind := "table"
		if table.Literal {
			kind = "file"
		}
		r.add(kind, show(table.Name)+", written "+sql[table.Start:table.End])
		if at := table.At; at != nil && at.IsVersion {
			r.add("  at version", at.Value)
		} else if at != nil {
			r.add("  at time", at.Value)
		}
	}
	for _, call := range slices.SortedFunc(slices.Values(tree.Calls), func(a, b syntax.Call) int { return a.Start - b.Start }) {
		r.add("call", call.Name+", written "+sql[call.Start:call.End])
		r.add("  paths", call.Paths)
	}
}

func (r *report) counting(conn *duckdb.Conn, sql string, counting *syntax.Counting) {
	if counting == nil {
		*r = append(*r, "needs the rows")
		return
	}
	for _, name := range slices.Sorted(maps.Keys(counting.Columns)) {
		r.add("needs "+name, counting.Columns[name])
	}
	if text := counting.Split(conn, sql); text != nil {
		r.add("from", text.From)
		r.add("where", text.Where)
		r.add("rewritten", strings.Join(strings.Fields(text.Rewrite("counts", "sum(n)")), " "))
	}
}
