package tests

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/internal/laketest"
	"github.com/flightlake/flightlake/internal/plan/bind"
)

// A view from a release that kept no record of its tables' columns finds them in the tables' history.
func TestViewsWithoutARecordOfTheirColumns(t *testing.T) {
	t.Parallel()
	const (
		tables  = "CREATE TABLE x AS SELECT 1 AS id, 10 AS qty; CREATE TABLE y AS SELECT 2 AS id, 20 AS qty;"
		views   = "CREATE VIEW v AS FROM x UNION ALL FROM y; CREATE VIEW plain AS FROM y ORDER BY id LIMIT 1;"
		reorder = "ALTER TABLE y ALTER qty FIRST; ALTER TABLE x ADD COLUMN later INT FIRST;"
		// forget leaves the table's log of metadata files one entry, from after the view.
		forget = "ALTER TABLE y SET ('write.metadata.previous-versions-max' = '1'); ALTER TABLE y SET ('a' = 'b');"
	)
	for name, c := range map[string]struct {
		script  string
		want    []string
		refusal string
	}{
		"by the log":       {script: tables + views + reorder, want: []string{"1|10", "2|20"}},
		"with a comment":   {script: tables + views + reorder, want: []string{"1|10", "2|20"}},
		"in a transaction": {script: "BEGIN;" + tables + views + "COMMIT;" + reorder, want: []string{"1|10", "2|20"}},
		"made afterwards":  {script: tables + "ALTER TABLE y ALTER qty FIRST;" + views + "ALTER TABLE y ALTER id FIRST", want: []string{"1|10", "20|2"}},
		"by snapshots":     {script: tables + views + "INSERT INTO y VALUES (3, 30);" + reorder + forget, want: []string{"1|10", "2|20", "3|30"}},
		"unknown":          {script: tables + views + reorder + forget, refusal: "main.y, whose history no longer tells"},
		"dropped": {
			script:  tables + views + "ALTER TABLE x DROP COLUMN id; ALTER TABLE x ADD COLUMN other INT;",
			refusal: `it needs the column "id" of main.x`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			config := engine.Config{Warehouse: t.TempDir(), Threads: 1}
			t.Run("write", func(t *testing.T) {
				_, err := laketest.Open(t, config).NewSession().Exec(t.Context(), c.script)
				require.NoError(t, err)
			})
			editView(t, config, "v", bind.SourceColumnsKey, "unrelated")
			editView(t, config, "plain", bind.SourceColumnsKey, "unrelated")
			session := laketest.Open(t, config).NewSession()
			require.Equal(t, []string{"2|20"}, askSession(t, session, "SELECT id, qty FROM plain"))
			if name == "with a comment" { // It makes a later version of the view.
				askSession(t, session, "COMMENT ON COLUMN v.id IS 'a'; COMMENT ON COLUMN v.qty IS 'b'")
			}
			got, err := laketest.Lines(session.Query(t.Context(), "FROM v ORDER BY id"))
			if c.refusal != "" {
				require.ErrorContains(t, err, c.refusal)
				return
			}
			require.NoError(t, err)
			require.Equal(t, c.want, got)
		})
	}
}

func TestOldViewsThatUseWholeRows(t *testing.T) {
	t.Parallel()
	views := map[string]struct{ query, want string }{
		"member":  {"SELECT (1, 10) IN (FROM x) AS found", "true"},
		"spelled": {"SELECT x::VARCHAR AS r FROM x", "{'id': 1, 'qty': 10}"},
		"aliased": {"SELECT to_json(s)::VARCHAR AS r FROM (FROM x) AS s", `{"id":1,"qty":10}`},
		"chained": {"WITH c AS (FROM x) SELECT c.to_json()::VARCHAR AS r FROM c", `{"id":1,"qty":10}`},
	}
	config := engine.Config{Warehouse: t.TempDir(), Threads: 1}
	t.Run("write", func(t *testing.T) {
		script := "CREATE TABLE x AS SELECT 1 AS id, 10 AS qty;"
		for name, view := range views {
			script += "CREATE VIEW " + name + " AS " + view.query + ";"
		}
		_, err := laketest.Open(t, config).NewSession().Exec(t.Context(), script+"ALTER TABLE x ALTER qty FIRST")
		require.NoError(t, err)
	})
	for name := range views {
		editView(t, config, name, bind.SourceColumnsKey, "unrelated")
	}
	session := laketest.Open(t, config).NewSession()
	for name, view := range views {
		assert.Equal(t, []string{view.want}, askSession(t, session, "FROM "+name), name)
	}
}

func TestOldViewNamedAfterAQualifiedCall(t *testing.T) {
	t.Parallel()
	config := engine.Config{Warehouse: t.TempDir(), Threads: 1}
	t.Run("write", func(t *testing.T) {
		_, err := laketest.Open(t, config).NewSession().Exec(t.Context(),
			"CREATE VIEW v AS SELECT year(system.date_trunc('day', d)) FROM (SELECT DATE '2024-01-02' AS d)")
		require.NoError(t, err)
	})
	editView(t, config, "v", "(date_trunc(", `(\"system\".date_trunc(`)
	assert.Equal(t, []string{"2024"}, askSession(t, laketest.Open(t, config).NewSession(), "FROM v"))
}

// editView replaces some text in the metadata of a view that has one version.
func editView(t *testing.T, config engine.Config, view, old, replacement string) {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(config.Warehouse, "main", view+"*", "metadata", "*.json"))
	require.NoError(t, err)
	require.Len(t, files, 1)
	stored, err := os.ReadFile(files[0])
	require.NoError(t, err)
	require.Contains(t, string(stored), old)
	require.NoError(t, os.WriteFile(files[0], bytes.ReplaceAll(stored, []byte(old), []byte(replacement)), 0o600))
}
