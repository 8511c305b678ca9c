package dataflow_test

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/internal/laketest"
)

func TestStepsFuseAndAreStillCountedExactly(t *testing.T) {
	t.Parallel()
	l := open(t, engine.Config{})
	l.run(`
steps:
  out: {load: judged, into: a.t, mode: append, create: true}
  numbers: {query: "SELECT range AS id FROM range(300000)"}
  even: {query: "FROM numbers WHERE id % 2 = 0"}
  judged: {validate: even, fail: {small: id < 299000}, warn: {big: id >= 10}, on_fail: drop, safeguards: {max_fail_fraction: 1%}}`)
	l.lastRun("step, inputs, statement, rows_in, rows_out, pass, warn, fail, rows_inserted",
		"out|[judged]|1|149500|149500|NULL|NULL|NULL|149500",
		"numbers|[]|1|300000|300000|NULL|NULL|NULL|NULL",
		"even|[numbers]|1|300000|150000|NULL|NULL|NULL|NULL",
		"judged|[even]|1|150000|149500|149495|5|500|NULL")
	l.expect("FROM a.t ORDER BY id DESC LIMIT 1", "298998")
}

func TestAStepUsedTwiceIsComputedOnce(t *testing.T) {
	t.Parallel()
	l := open(t, engine.Config{})
	l.run(`
steps:
  dice: {query: "SELECT range AS id, random() AS r FROM range(5000)"}
  more: {query: "SELECT range AS id, random() AS r FROM range(5000)"}
  itself: {query: "SELECT count(*) AS n FROM more a JOIN more b USING (id, r)"}
  first: {load: dice, into: a, mode: create}
  second: {load: dice, into: b, mode: create}
  third: {load: itself, into: c, mode: create}`)
	l.expect("SELECT count(*), (FROM c) FROM a JOIN b USING (id, r)", "5000|5000")
	l.lastRun("step, statement, rows_out", "dice|1|5000", "more|2|5000", "itself|5|1", "first|3|5000", "second|4|5000", "third|5|1")
}

func TestASafeguardSeesRowsThatItsReaderWouldSkip(t *testing.T) {
	t.Parallel()
	l := open(t, engine.Config{})
	l.run(`
steps:
  many: {query: "FROM range(500000)", safeguards: {min_rows_out: 500_000}}
  few: {query: "FROM many LIMIT 1"}`)
	l.lastRun("rows_out", "500000", "1")
}

func TestATableIsReadAsTheStepsAboveHaveLeftIt(t *testing.T) {
	t.Parallel()
	l := open(t, engine.Config{})
	l.rows("CREATE TABLE t AS SELECT 1 AS id")
	l.run(`
steps:
  before: {query: "SELECT count(*) AS n FROM t"}
  row: {query: "SELECT 2 AS id"}
  added: {load: row, into: t, mode: append}
  after: {query: "SELECT count(*) AS n FROM t"}
  both: {query: "SELECT before.n AS before, after.n AS after, (SELECT count(*) FROM added) AS by_step FROM before, after"}
  seen: {load: both, into: seen, mode: create}`)
	l.expect("FROM seen", "1|2|2")
}

func TestEachModeOfLoad(t *testing.T) {
	t.Parallel()
	exports := t.TempDir()
	l := open(t, engine.Config{ExportPaths: []string{exports}})
	l.rows("CREATE TABLE keyed (id INT PRIMARY KEY, v VARCHAR); CREATE TABLE mirror (id INT PRIMARY KEY, v VARCHAR)")
	const flow = `
parameters: {rows: , day: , dir: }
steps:
  src: {query: "FROM (VALUES ${rows}) AS v(id, v, extra) SELECT COLUMNS(lambda c: c <> 'extra' OR $day > '2026-01-01')"}
  changes: {compare: [src, mirror], detect_deletes: true, tracked_columns: [v]}
  appended: {load: src, into: log, mode: append, create: true, evolve_schema: true, partitioned_by: ["bucket(2, id)"]}
  replaced: {load: src, into: latest, mode: overwrite, create: true, evolve_schema: true}
  upserted: {load: src, into: keyed, mode: upsert, evolve_schema: true}
  mirrored: {load: changes, into: mirror, mode: cdc, evolve_schema: true}
  versions: {load: changes, into: dim, mode: scd2, create: true, evolve_schema: true, effective_at: "${day}"}
  logged: {load: changes, into: hist, mode: history, create: true, evolve_schema: true, effective_at: "${day}"}
  exported: {load: changes, delta: "${dir}/t", mode: cdc, create: true, evolve_schema: true}`
	for day, rows := range []string{"(1, ''a'', 0), (2, ''b'', 0)", "(1, ''x'', 7), (3, ''c'', 8)"} {
		l.run(flow, fmt.Sprintf("parameters => {rows: '%s', day: '2026-01-0%d', dir: '%s'}", rows, day+1, exports))
	}
	l.expect("FROM log ORDER BY ALL", "1|a|NULL", "1|x|7", "2|b|NULL", "3|c|8")
	l.expect("FROM keyed ORDER BY ALL", "1|x|7", "2|b|NULL", "3|c|8")
	for _, table := range []string{"latest", "mirror", "delta_scan('" + exports + "/t')"} {
		l.expect("FROM "+table+" ORDER BY ALL", "1|x|7", "3|c|8")
	}
	l.expect("SELECT id, v, day(effective_start), day(effective_end) FROM dim ORDER BY ALL", "1|a|1|2", "1|x|2|NULL", "2|b|1|2", "3|c|2|NULL")
	l.expect("SELECT id, v, __change_type FROM hist ORDER BY id, effective_start", "1|a|I", "1|x|U", "2|b|I", "2|b|D", "3|c|I")
}

func TestTheShortFormKeepsASourceAsSCD2(t *testing.T) {
	t.Parallel()
	l := open(t, engine.Config{})
	l.rows("CREATE TABLE src (id INT PRIMARY KEY, v VARCHAR); INSERT INTO src VALUES (1, 'a'), (2, 'b')")
	l.run("{source: src, into: dims.src}")
	l.rows("DELETE FROM src WHERE id = 2; ALTER TABLE src ADD COLUMN w INT; UPDATE src SET w = 5")
	l.run("{source: {query: FROM src}, into: dims.src}")
	l.expect("SELECT id, w, effective_end IS NULL FROM dims.src ORDER BY ALL", "1|5|true", "1|NULL|false", "2|NULL|false")
	l.run("{source: {query: 'SELECT 2 AS id, NULL AS v, 6 AS w'}, into: src, mode: upsert}")
	l.expect("SELECT id FROM src ORDER BY id", "1", "2")
}

func TestAFailureCommitsNothing(t *testing.T) {
	t.Parallel()
	exports := t.TempDir()
	l := open(t, engine.Config{ExportPaths: []string{exports}})
	l.rows("CREATE TABLE t (id INT)")
	flow := `
parameters: {most: 1%, last: 1.0}
steps:
  src: {query: "SELECT range AS id FROM range(100)"}
  first: {load: src, into: t, mode: append}
  delta: {load: src, delta: ` + exports + `/t, mode: create}
  judged:
    validate: src
    fail: {small: id < 98}
    rejects: other.bad
    safeguards: {max_fail_fraction: "${most}"}
  halves: {query: "SELECT id * $last AS id FROM judged"}
  second: {load: halves, into: t, mode: append}`
	untouched := func() {
		t.Helper()
		l.expect("SELECT count(*) FROM t", "0")
		l.expect("SHOW SCHEMAS", "main")
		require.Empty(t, laketest.Files(t, exports, ".parquet"))
		require.Empty(t, laketest.Files(t, l.engine.Warehouse(), ".parquet"))
	}
	l.fails("line 10: step judged: safeguards: fail_fraction is 0.02, and max_fail_fraction is 0.01; nothing was committed", flow)
	l.lastRun("DISTINCT state, failed_step, max(fail) OVER ()", "failed|judged|2")
	untouched()
	l.fails(`line 12: step second: `, flow, "parameters => {most: '2%', last: 0.5}")
	untouched()
	l.run(flow, "parameters => {most: '2%'}", "dry_run => true")
	l.lastRun("DISTINCT state, sum(rows_inserted) OVER ()", "dry_run|298")
	untouched()
	l.run(flow, "parameters => {most: '2%'}")
	l.expect("SELECT count(*) FROM t", "198")
	l.expect("SELECT id, __rule_small, __step, __run_id = (SELECT max(run_id) FROM sys.flow_runs) FROM other.bad ORDER BY id", "98|FAIL|judged|true", "99|FAIL|judged|true")
}

func TestColumnsThatDependOnRowsAreCheckedWhenThereAreRows(t *testing.T) {
	t.Parallel()
	l := open(t, engine.Config{})
	l.run(`
steps:
  src: {query: "FROM (VALUES ('a', NULL), ('b', 'a')) AS v(id, pid)"}
  levels: {hierarchy_levels: src, child: id, parent: pid}
  wide: {query: "PIVOT (SELECT level_2, depth FROM levels) ON level_2 USING sum(depth)"}
  out: {load: wide, into: t, mode: create}
  back: {query: "SELECT b FROM t", safeguards: {min_rows_out: 1}}`)
	l.expect("SELECT b FROM t", "2")
	l.lastRun("rows_out", "2", "2", "1", "1", "1")
}

func TestRunsThatMeetAreRunAgain(t *testing.T) {
	t.Parallel()
	l := open(t, engine.Config{})
	l.rows("CREATE TABLE a AS SELECT 1 AS id, 0 AS n; CREATE TABLE b AS FROM a")
	var runs sync.WaitGroup
	for range 4 {
		runs.Go(func() {
			_, err := l.engine.NewSession().Exec(t.Context(), call(`
steps:
  next: {query: "SELECT id, n + 1 AS n FROM a", keys: id}
  one: {load: next, into: a, mode: upsert}
  two: {load: next, into: b, mode: upsert}`))
			assert.NoError(t, err)
		})
	}
	runs.Wait()
	l.expect("SELECT a.n, b.n FROM a, b", "4|4")
}

func TestALoadWithAnIdempotencyKeyHappensOnce(t *testing.T) {
	t.Parallel()
	l := open(t, engine.Config{})
	for range 2 {
		l.run(`{source: {query: SELECT 1 AS id}, into: t, mode: append, idempotency_key: monday}`)
	}
	l.expect("FROM t", "1")
}

func TestEachDistinctAddressIsSentOnce(t *testing.T) {
	t.Parallel()
	server := laketest.StartAddressServer(t)
	l := open(t, engine.Config{AddressService: server.Service()})
	l.run(`
steps:
  people: {query: "FROM (VALUES (1, '1 Main St'), (2, '1  main st'), (3, '2 Mian St'), (4, '3 Maybe St'), (5, '4 Nowhere'), (6, NULL)) AS v(id, street)"}
  checked: {address: people, lines: street, region_code: "'US'", rejects: lost}
  again: {address: people, lines: street, region_code: "'US'"}
  out: {load: checked, into: t, mode: create}`)
	l.expect("SELECT id, address_status, address_lines, address_latitude FROM t ORDER BY id",
		"1|valid|[1 MAIN ST]|37.5", "2|valid|[1 MAIN ST]|37.5", "3|corrected|[2 MAIN ST]|37.5", "4|unconfirmed|[3 MAYBE ST]|37.5")
	l.expect("SELECT id, address_status FROM lost ORDER BY id", "5|invalid", "6|invalid")
	l.lastRun("rows_in, rows_out, pass, warn, fail", "6|6|NULL|NULL|NULL", "6|4|3|1|2", "6|6|3|1|2", "4|4|NULL|NULL|NULL")
	require.Len(t, server.Requests(), 4)
	for address, count := range server.Requests() {
		require.Equal(t, 1, count, address)
	}
}

func TestRunsAreKeptAcrossARestartWithoutTheirRows(t *testing.T) {
	t.Parallel()
	config := engine.Config{Warehouse: t.TempDir()}
	l := open(t, config)
	l.fails("secret", `{name: twice, source: {query: "SELECT 'sec' || 'ret' AS id FROM range(2)"}, into: t, keys: id}`)
	l.lastRun("DISTINCT contains(error, 'secret')", "true")
	require.NoError(t, l.engine.Close())
	// As version 1 of the format has it.
	const stored = `{"version":1,"id":"20260101-000000000-aaaaaa","flow":"old","user":"ann","state":"committed","started":"2026-01-01T00:00:00Z","ms":7,
		"steps":[{"step":"s","kind":"validate","inputs":["r"],"target":"bad","statement":1,"ms":5,"rows_in":3,"rows_out":2,"pass":1,"warn":1,"fail":1}]}`
	require.NoError(t, os.WriteFile(filepath.Join(config.Warehouse, ".flows", "20260101-000000000-aaaaaa.json"), []byte(stored), 0o666))
	l = open(t, config)
	const reason = "the flow: line 1: step load: table main.t: the source has a key more than once"
	l.lastRun("flow, state, failed_step, error, step", "twice|failed|load|"+reason+"|source", "twice|failed|load|"+reason+"|load")
	l.session = l.engine.Connect(engine.User{Name: "ann", Role: engine.Reader}, engine.Client{})
	l.expect("SELECT * EXCLUDE (started_at) FROM sys.flow_runs", "20260101-000000000-aaaaaa|old|ann|committed|7|NULL|NULL|s|validate|[r]|bad|1|5|3|2|NULL|NULL|NULL|1|1|1|NULL")
}

func TestAFlowHasOnlyItsUsersRights(t *testing.T) {
	t.Parallel()
	l := open(t, engine.Config{AddressService: laketest.StartAddressServer(t).Service(), ExportPaths: []string{t.TempDir()}})
	l.rows("CREATE SCHEMA hidden; CREATE TABLE hidden.t AS SELECT 1 AS id; CREATE TABLE t AS FROM hidden.t")
	l.session = l.engine.Connect(engine.User{Name: "ann", Role: engine.Reader, Schemas: map[string]engine.Role{"main": engine.Reader}}, engine.Client{})
	for _, step := range []string{
		"{load: t, into: t, mode: append}", "{load: t, into: fresh.t, mode: create}", "{load: t, delta: /anywhere, mode: create}",
		"{validate: hidden.t, fail: {a: id > 0}}", "{validate: t, fail: {a: id IN (FROM hidden.t)}}", "{validate: t, fail: {a: id > 0}, rejects: bad}",
		"{address: t, lines: id}", "{postgres: 'host=127.0.0.1 port=1', query: SELECT 1}", `{query: 'SELECT "$tally"(1, 1) AS x'}`,
	} {
		_, err := l.try(call("steps: {s: " + step + "}"))
		require.ErrorIs(t, err, engine.ErrDenied, step)
	}
	l.run("steps: {s: {load: t, into: temp.mine, mode: create}}")
	l.expect("FROM mine", "1")
}

func TestAFlowRefusesToPassOverUncommittedWrites(t *testing.T) {
	t.Parallel()
	l := open(t, engine.Config{})
	const flow = "{source: {query: SELECT 1 AS id}, into: t, mode: append}"
	l.rows("BEGIN")
	l.fails("cannot be part of a transaction", flow)
	l.rows("ROLLBACK")
	require.NoError(t, l.session.Begin()) // As a driver does unasked.
	l.run(flow)
	l.rows("INSERT INTO t VALUES (2)")
	l.fails("COMMIT first", "{source: t, into: u, mode: append}")
	l.rows("ROLLBACK")
	l.expect("FROM t", "1")
}

func TestOneMentionOfAStepMayReadItTwice(t *testing.T) {
	t.Parallel()
	l := open(t, engine.Config{})
	l.run(`
steps:
  a: {query: "SELECT random() AS r FROM range(10)"}
  same: {query: "WITH c AS NOT MATERIALIZED (FROM a) FROM c JOIN c AS d USING (r)"}
  b: {query: "SELECT range AS id FROM range(10)"}
  chain: {query: "WITH RECURSIVE c AS (SELECT 0::BIGINT AS id UNION ALL SELECT b.id FROM c JOIN b ON b.id = c.id + 1) FROM c"}`)
	l.lastRun("rows_out", "10", "10", "10", "10")
}

func TestARejectTableTakesAnyValue(t *testing.T) {
	t.Parallel()
	l := open(t, engine.Config{})
	for _, source := range []string{"SELECT -1 AS n", "SELECT -5.5 AS n", "SELECT ''abc'' AS n", "SELECT n, __run_id, __step FROM bad WHERE n = -1"} {
		l.run(`{parameters: {source: }, steps: {a: {query: "${source}"}, b: {validate: a, fail: {never: 'false'}, rejects: bad}}}`, "parameters => {source: '"+source+"'}")
	}
	l.expect("SELECT * EXCLUDE (__run_id, __rule_never, __validation) FROM bad ORDER BY __run_id", "-1|b|NULL", "NULL|b|-5.5", "NULL|b|abc", "-1|b|NULL")
}

func TestADeltaLoadIsAsStrictAsAnother(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	l := open(t, engine.Config{ExportPaths: []string{dir}})
	const flow = "{source: {query: SELECT %s AS id}, delta: %s, mode: append}"
	l.run(fmt.Sprintf(flow, "1", dir+"/t"))
	l.fails("does not fit", fmt.Sprintf(flow, "5.7", dir+"/t"))
	l.fails("has the directory t", fmt.Sprintf(flow, "1", dir))
	l.fails("only once", fmt.Sprintf("steps: {a: {query: SELECT 2 AS id}, b: {load: a, delta: %s/t, mode: append}, c: {load: a, delta: %[1]s/./t, mode: append}}", dir))
	l.expect("FROM delta_scan('"+dir+"/t')", "1")
}
