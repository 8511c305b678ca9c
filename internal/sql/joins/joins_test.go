package joins_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/cockroachdb/datadriven"
	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/sql/joins"
)

// schema marks a key with *, NOT NULL with ! and text with '. The rows are checked in the package tests.
var schema = map[string]string{
	"person": "id! name'", "message": "id! person_id topic_id", "topic": "topic_id author_id name'",
	"emp": "id dept_id manager_id", "dept": "id emp_id", "node": "node_id up", "post": "id post_id",
	"country": "code* id", "city": "country name", "tenant": "region* id* name'", "bill": "tenant_fk! day! total", "note": "person_id body'",
}

func resolve(name []string) (joins.Table, error) {
	last, _, _ := strings.Cut(strings.ToLower(name[len(name)-1]), "$")
	table := joins.Table{SQL: strings.Join(name, "_")}
	for spec := range strings.FieldsSeq(schema[last]) {
		column := types.Column{Name: strings.TrimRight(spec, "*!'"), Type: types.SQL{Kind: types.Integer, Text: "INTEGER"}, NotNull: strings.Contains(spec, "!")}
		if strings.Contains(spec, "'") {
			column.Type = types.SQL{Kind: types.Varchar, Text: "VARCHAR"}
		}
		table.Columns = append(table.Columns, column)
		if strings.Contains(spec, "*") {
			table.Keys = append(table.Keys, column.Name)
		}
	}
	if table.Columns == nil {
		return table, fault.NotFound.Errorf("no table %s", last)
	}
	return table, nil
}

// TestCompile shows, for each line of its input, the error, the whole SQL or its FROM clause, without quotes.
func TestCompile(t *testing.T) {
	table := regexp.MustCompile(`\(SELECT \* FROM ([\w$]+)\) AS `)
	datadriven.RunTest(t, "testdata/compile.txt", func(t *testing.T, d *datadriven.TestData) string {
		var out strings.Builder
		for text := range strings.SplitSeq(d.Input, "\n") {
			sql, err := joins.Compile(strings.ReplaceAll(text, "¶", "\n"), resolve)
			require.Equal(t, d.Cmd == "error", err != nil, "%s: %v", text, err)
			sql = table.ReplaceAllString(strings.ReplaceAll(sql, `"`, ""), "")
			if err != nil {
				require.NotEmpty(t, fault.KindOf(err))
				sql = err.Error()
			} else if d.Cmd == "from" {
				_, sql, _ = strings.Cut(sql, " FROM ")
			}
			out.WriteString(sql + "\n")
		}
		return out.String()
	})
}

func TestLimits(t *testing.T) {
	for text, want := range map[string]string{
		strings.Repeat("(", 1<<16):                               "nests deeper",
		strings.Repeat("~", 1<<16):                               "at most 2000",
		"person" + strings.Repeat(" & person", 5000):             "at most 2000",
		"person" + strings.Repeat(".select(person, person)", 30): "at most 10000 columns",
		"person.alias(" + strings.Repeat("p", 2000) + ")":        "at most 1024 bytes",
		"person" + strings.Repeat(".select(person, person)", 11) + strings.Repeat(".select(person -> "+strings.Repeat("p", 999)+")", 3): "16 MiB",
	} {
		_, err := joins.Compile(text, resolve)
		require.ErrorIs(t, err, fault.Exhausted)
		require.ErrorContains(t, err, want)
		require.Less(t, len(err.Error()), 300)
	}
}
