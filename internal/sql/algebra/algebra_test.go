package algebra

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cockroachdb/datadriven"
	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/internal/duckdb"
)

// TestRead has the tables t(a, b) and u(a, c), and the view v.
func TestRead(t *testing.T) {
	lookup := func(name string) Named {
		return map[string]Named{
			"t": {Alias: "t", Table: "t", Columns: []string{"a", "b"}},
			"u": {Alias: "u", Table: "u", Columns: []string{"a", "c"}},
			"v": {Alias: "v", Query: "SELECT a + 1, count(*) FROM t GROUP BY 1"},
		}[name]
	}
	require.NoError(t, duckdb.With(duckdb.Config{}, func(conn *duckdb.Conn) error {
		datadriven.RunTest(t, "testdata/read.txt", func(t *testing.T, d *datadriven.TestData) string {
			rel, err := Read(t.Context(), conn, d.Input, lookup)
			if err != nil {
				return err.Error()
			}
			return describe(rel, "")
		})
		return nil
	}))
}

func describe(rel *Relation, indent string) string {
	spell := func(exprs []*Expr) string {
		texts := make([]string, len(exprs))
		for i, e := range exprs {
			if texts[i] = "?"; e != nil {
				texts[i] = e.SQL
			}
		}
		return strings.Join(texts, ", ")
	}
	if rel.Table != "" {
		return indent + rel.Table + "\n"
	}
	text := fmt.Sprintf("%sunion %q\n", indent, rel.Names)
	if rel.Branches == nil {
		text = fmt.Sprintf("%sselect %q = [%s] where [%s]%s%s\n", indent, rel.Names, spell(rel.Items), spell(rel.Where),
			map[bool]string{true: " groups"}[rel.Groups], map[bool]string{true: " hides"}[rel.Hides])
	}
	for _, branch := range rel.Branches {
		text += describe(branch, indent+"  ")
	}
	for _, input := range rel.Inputs {
		if input.Optional {
			text += indent + "  left join on [" + spell(input.On) + "]\n"
		}
		text += describe(input.Relation, indent+"  ")
	}
	return text
}
