package gate_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cockroachdb/datadriven"
	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/internal/auth"
	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/duckdb"
	"github.com/flightlake/flightlake/internal/sql/gate"
	"github.com/flightlake/flightlake/internal/sql/syntax"
)

var users = map[string]auth.User{
	"reader": {Name: "reader", Role: auth.Reader},
	"writer": {Name: "writer", Role: auth.Writer},
	"scoped": {Name: "scoped", Role: auth.Writer, Schemas: map[string]auth.Role{"mine": auth.Writer, "shared": auth.Reader}},
}

// TestScripts runs the scripts in testdata, each of which describes its commands. With -rewrite, it updates their outputs.
// Each line of input is a case. The user is a writer unless "as" names another, and $ROOT is the directory of makeFiles.
func TestScripts(t *testing.T) {
	root := makeFiles(t)
	require.NoError(t, duckdb.With(duckdb.Config{Threads: 1, MemoryLimit: 256 << 20, AllowedDirs: []string{root}}, func(conn *duckdb.Conn) error {
		datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
			datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
				g := &gate.Gate{
					Warehouse: root + "/warehouse", Private: []string{root + "/warehouse/private"}, ReadOnly: d.HasArg("read-only"),
					AllowPaths: []string{root + "/in", "s3://bucket/in"}, ExportPaths: []string{root + "/out", "s3://bucket/out"},
				}
				user := "writer"
				d.MaybeScanArgs(t, "as", &user)
				require.Contains(t, users, user)
				var out strings.Builder
				for line := range strings.SplitSeq(strings.ReplaceAll(d.Input, "$ROOT", root), "\n") {
					if location, err := check(t, conn, g, users[user], d.Cmd, line); err != nil {
						fmt.Fprintf(&out, "%s: %v\n", fault.KindOf(err), err)
					} else {
						fmt.Fprintln(&out, strings.TrimSpace("allowed "+location))
					}
				}
				return strings.ReplaceAll(out.String(), root, "$ROOT")
			})
		})
		return nil
	}))
}

func check(t *testing.T, conn *duckdb.Conn, g *gate.Gate, user auth.User, command, input string) (location string, _ error) {
	switch command {
	case "query":
		tree, err := syntax.ParseQuery(t.Context(), conn, input)
		if err != nil {
			return "", err
		}
		return "", g.Check(t.Context(), conn, user, tree)
	case "export":
		statements, err := syntax.Parse(conn, input)
		require.NoError(t, err)
		return g.CheckExport(user, statements[0].Node.(*syntax.Export))
	case "read-delta":
		return g.CheckDeltaRead(user, input)
	case "write-delta":
		return g.CheckDeltaWrite(user, input)
	case "change":
		if input == "$TEMP" {
			input = catalog.TempSchema
		}
		return "", g.CheckChange(user, input, auth.Writer)
	}
	require.Equal(t, "table-file", command)
	if !g.Reaches(input) {
		return "", fault.Denied.Errorf("out of reach")
	}
	return "", nil
}

func makeFiles(t *testing.T) string {
	root, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	for _, name := range []string{"in/plain/a.csv", "in/mixed/a.csv", "inner/a.csv", "other/a.csv", "out/old.csv", "out/linked/old.csv", "warehouse/t/a.parquet"} {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(root, name), nil, 0o600))
	}
	for link, target := range map[string]string{
		"in/near.csv": "in/plain/a.csv", "in/mixed/far.csv": "other/a.csv", "in/far": "other",
		"out/far": "other", "out/dangling.csv": "other/new.csv", "out/linked/_delta_log": "other",
	} {
		require.NoError(t, os.Symlink(filepath.Join(root, target), filepath.Join(root, link)))
	}
	return root
}
