package dataflow_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/internal/laketest"
)

// openWithRecord opens a warehouse in which another process has recorded a run.
func openWithRecord(t *testing.T, record string) lake {
	dir := t.TempDir()
	l := open(t, engine.Config{Warehouse: dir})
	require.NoError(t, os.MkdirAll(filepath.Join(dir, ".flows"), 0o777))
	require.NoError(t, os.WriteFile(filepath.Join(dir, ".flows", "20260101-000000000-aaaaaa.json"), []byte(record), 0o666))
	return l
}

func TestARecordOfALaterVersionIsRefused(t *testing.T) {
	t.Parallel()
	for _, record := range []string{`{"version":2,"steps":[]}`, `{"version":2,"steps":{"s":{}}}`} {
		_, err := openWithRecord(t, record).try("FROM sys.flow_runs")
		require.ErrorIs(t, err, engine.ErrUnsupported, record)
		require.ErrorContains(t, err, "aaaaaa.json: it is not in version 1 of the format; a later flightlake may have written it")
	}
}

func TestARunThatTookNoTimeKeepsThatTime(t *testing.T) {
	t.Parallel()
	l := openWithRecord(t, `{"version":1,"id":"20260101-000000000-aaaaaa","state":"failed","started":"2026-01-01T00:00:00Z","ms":0,"steps":[{"step":"s"}]}`)
	l.lastRun("total_ms", "0")
}

func TestACommitThatFailsShowsInTheRunsState(t *testing.T) {
	t.Parallel()
	const flow = `
steps:
  src: {query: SELECT 1 AS id}
  stored: {load: src, into: t, mode: append}
  exported: {load: src, delta: "s3://lake/out/t", mode: create}`
	for _, c := range []struct {
		// refused is the end of the key that the store neither takes nor shows.
		refused, state, rows string
		deltaFiles           int
	}{
		{"/v2.metadata.json", "unknown|NULL", "0", 0},
		{"/00000000000000000000.json", "partial|exported", "1", 1},
	} {
		s3 := laketest.StartS3(t, 0)
		config := s3.Config(t.TempDir())
		config.Catalog, config.ExportPaths = "hadoop:", []string{"s3://lake/out"}
		l := open(t, config)
		l.rows("CREATE TABLE t (id INT)")
		var tried atomic.Bool
		s3.Interfere(func(w http.ResponseWriter, r *http.Request, store http.Handler) {
			if strings.HasSuffix(r.URL.Path, c.refused) && (r.Method == http.MethodPut || tried.Load()) {
				tried.Store(true)
				laketest.Refuse(w, http.StatusInternalServerError, "InternalError")
				return
			}
			store.ServeHTTP(w, r)
		})
		_, err := l.try(call(flow))
		require.ErrorIs(t, err, engine.ErrOutcomeUnknown)
		s3.Interfere(nil)
		l.lastRun("DISTINCT state, failed_step", c.state)
		l.expect("SELECT count(*) FROM t", c.rows)
		exported := slices.DeleteFunc(s3.Keys(".parquet"), func(key string) bool { return !strings.HasPrefix(key, "out/") })
		require.Len(t, exported, c.deltaFiles)
	}
}

// storedRuns returns all that is in the files of a warehouse's runs.
func storedRuns(t *testing.T, warehouse string) (text string) {
	for _, path := range laketest.Files(t, filepath.Join(warehouse, ".flows"), ".json") {
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		text += string(data)
	}
	return text
}

func TestARunIsExplainedAfterARestartWithoutRowsOrSecrets(t *testing.T) {
	t.Parallel()
	config := engine.Config{Warehouse: t.TempDir()}
	l := open(t, config)
	l.rows("CREATE TABLE people AS SELECT 'PRIVATE' AS name; CREATE TABLE t (n INT CHECK (n > 0), name VARCHAR PRIMARY KEY)")
	loading := func(query string) string { return `{source: {query: "` + query + `"}, into: t, mode: append}` }
	cases := []struct{ flow, arguments, reason, parameters string }{
		{loading("FROM nowhere"), "", "no table main.nowhere", ""},
		{loading("SELECT name AS n, name FROM people"), "", `column "n": a value does not fit INTEGER`, ""},
		{loading("SELECT name::INT AS n, name FROM people"), "", "a text does not convert to INT32", ""},
		{loading("SELECT 0 AS n, name FROM people"), "", "fails for a row", ""},
		{loading("SELECT 1 AS n, name FROM people, range(2)"), "", "duplicate key (name)", ""},
		{loading("SELECT 1 AS n, error(name)::VARCHAR AS name FROM people"), "", "step load: invalid request; the rest of the message", ""},
		{"{parameters: {age: 1, day: today}, source: t, into: u}", "parameters => {age: 'old'}", `parameter age was given "old"`, `{"age":"old","day":"today"}`},
		{"{parameters: {api_token: 1}, source: t, into: u}", "parameters => {api_token: 'PRIVATE'}", `api_token was given "…"`, `{"api_token":"…"}`},
		{"{parameters: {p: }, steps: {s: {postgres: 'nonsense ${p}', query: x}}}", "parameters => {p: 'PRIVATE'}", "step s: ", `{"p":"…"}`},
		{"{parameters: {p: }, steps: {s: {postgress: 'password=${p}', query: x}}}", "parameters => {p: 'PRIVATE'}", "postgress", `{"p":"…"}`},
		{"{parameters: {pw: }, source: t, into: u}", "parameters => {pww: 'PRIVATE'}", "parameter pw has no default", `{"pww":"…"}`},
		// The run's name and the words of its error have these letters.
		{"{parameters: {p: f, q: e}, steps: {s: {postgres: 'nonsense ${p} ${q}', query: x}}}", "", "step s: ", `{"p":"…","q":"…"}`},
		{loading("SELECT nope FROM (PIVOT people ON name)"), "", `column "nope" not found`, ""},
		{"steps: {s: {file: a.csv}}", `failed_inputs => {s: '12" pipes.csv: "PRIVATE" does not fit'}`, `does not fit`, ""},
		{"steps: [", "parameters => {p: 'PRIVATE'}", "line 1", `{"p":"…"}`},
		{"steps: {s: {file: a.csv}}", `failed_inputs => {s: 'a.csv, line 3: "PRIVATE" does not fit'}`, `step s: a.csv, line 3: "…" does not fit`, ""},
	}
	for i, c := range cases {
		_, err := l.try(call(c.flow, strings.TrimSuffix(fmt.Sprintf("file_name => 'f%d', %s", i, c.arguments), ", ")))
		require.Error(t, err, c.flow)
	}
	require.NoError(t, l.engine.Close())
	require.NotContains(t, storedRuns(t, config.Warehouse), "PRIVATE")

	l = open(t, config)
	for i, c := range cases {
		run := fmt.Sprintf(" FROM sys.flow_runs WHERE flow = 'f%d' AND state = 'failed' LIMIT 1", i)
		assert.Contains(t, l.rows("SELECT error" + run)[0], c.reason)
		l.expect("SELECT coalesce(parameters, '')"+run, c.parameters)
	}
}

func TestARunKeepsItsNameUnlessASecretIsFilledIn(t *testing.T) {
	t.Parallel()
	l := open(t, engine.Config{})
	for written, want := range map[string]string{"shop_sync": "shop_sync", "${db}_sync": "…_sync"} {
		l.fails("step s", "{name: '"+written+"', parameters: {db: shop}, steps: {s: {postgres: 'nonsense ${db}', query: x}}}")
		l.expect("SELECT count(*) FROM sys.flow_runs WHERE flow = '"+want+"'", "1")
	}
}

func TestAnErasureTakesTheParametersOfStoredRuns(t *testing.T) {
	t.Parallel()
	config := engine.Config{Warehouse: t.TempDir()}
	l := open(t, config)
	l.run("{parameters: {who: }, source: {query: SELECT $who AS name}, into: t, mode: append}", "parameters => {who: 'Erased Person'}")
	require.Contains(t, storedRuns(t, config.Warehouse), "Erased Person")
	require.NoError(t, l.engine.Close())
	l = open(t, config)
	l.rows("CALL erase('t', 'true')")
	require.NotContains(t, storedRuns(t, config.Warehouse), "Erased Person")
	l.lastRun("DISTINCT state, parameters", "committed|NULL")
}

func TestARunThatFailsItsCheckHasAllItsEdges(t *testing.T) {
	t.Parallel()
	l := open(t, engine.Config{})
	l.fails("nope", `
steps:
  a: {query: SELECT 1 AS id}
  b: {query: SELECT nope FROM a}
  c: {query: FROM a JOIN b USING (id)}
  d: {load: c, into: t, mode: create}`)
	l.lastRun("step, inputs", "a|[]", "b|[a]", "c|[a, b]", "d|[c]")
}
