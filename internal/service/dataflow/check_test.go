package dataflow_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/engine"
)

func TestTheCheckNamesTheLineBeforeAnyStepRuns(t *testing.T) {
	t.Parallel()
	l := open(t, engine.Config{})
	l.rows("CREATE TABLE t (id INT, name VARCHAR)")
	// Its first step would fail if it ran, and the others follow from line 3.
	const start = "steps:\n  people: {query: \"SELECT 1 AS id, CASE WHEN random() < 2 THEN error('it ran') ELSE '' END AS name\"}\n"
	for steps, message := range map[string]string{
		"  a: {query: FROM b}\n  b:\n    validate: a\n    fail: {x: id > 0}":                     `line 5: step b: validate: the steps form a cycle: a reads b reads "a"`,
		"  a:\n    load: peple\n    into: t\n    mode: append":                                   `line 4: step a: there is no step or table "peple"; did you mean the step people?`,
		"  a: {compare: [people, zzz]}":                                                          `line 3: step a: there is no such step, and compare: no table main.zzz`,
		"  a:\n    query: |\n      SELECT id,\n        city\n      FROM people":                  `line 6: step a: Binder Error: Referenced column "city" not found`,
		"  a:\n    compare: [people, t]\n    keys: [idd]":                                        `line 5: step a: compare: keys: people has no column "idd"; did you mean id?`,
		"  a:\n    validate: people\n    fail:\n      ok: id > 0\n      old: age > 9":            `line 7: step a: validate: Binder Error: Referenced column "age"`,
		"  a: {query: 'SELECT *, 1 AS more FROM people'}\n  b: {load: a, into: t, mode: append}": `line 4: step b: table main.t: no column "more"`,
		"  a: {load: people, into: t, mode: upsert}":                                             `line 3: step a: table main.t: a merge needs keys`,
		"  a: {load: people, into: t, mode: cdc, keys: id}":                                      `cdc needs a source with the column __change_type`,
		"  a: {load: people, into: fresh, mode: append}":                                         `no table main.fresh; to have the load make it, set create: true`,
		"  a: {load: people, into: fresh, mode: create}\n  b: {query: SELECT age FROM a}":        `line 4: step b: Binder Error: Referenced column "age"`,
		"  a: {query: FROM people, safeguards: {max_fail: 0}}":                                   `line 3: step a: safeguards: this step has no fail`,
		"  a: {query: DELETE FROM t}":                                                            `to change a table, add a load`,
		"  a: {query: SELECT $day AS d}":                                                         `line 3: step a: there is no parameter day`,
		"  a: {query: 'SELECT ${day}'}":                                                          `line 3: there is no parameter day`,
		"  a: {file: x.csv}":                                                                     `use flightlake run`,
		"  a: {address: people, lines: name}":                                                    `no service is configured`,
		"  a: {qeury: FROM t}":                                                                   `line 3: step a does not say what it does; did you mean query?`,
		"  a:\n    compare: [people, t]\n    detect_delete: true":                                `line 5: unknown key detect_delete; did you mean detect_deletes?`,
		"  a: {validate: people, fail: {x: id IN (1,2)}}":                                        `"2)" has no SQL; within { } or [ ], a text that has a comma needs quotes`,
		"  a: {query: SELECT id, name FROM people}":                                              `line 3: unknown key name FROM people; within`,
		"  a: {compare: people}":                                                                 `line 3: compare takes two names`,
		"  a: {load: people, into: t}":                                                           `line 3: a load needs a mode`,
		"  a: {load: people, into: t, mode: append, keys: id}":                                   `line 3: keys does not apply to the mode append`,
		"  a: {load: people, into: t, mode: upsert, keys: id, end_column: e}":                    `option end_column: it does not apply to SCD1`,
		"  a: {query: FROM t, safeguards: {max_fail_fraction: 5}}":                               `line 3: max_fail_fraction must be from 0 to 1`,
		"  People: {query: FROM t}":                                                              `line 3: steps has People twice`,
		"  a: &x {query: *x}":                                                                    `nests too deeply`,
		"  a: {query: FROM t}\n---\nname: x":                                                     `more than one YAML document`,
		"  a: [":                                                                                 `line 3: `,
	} {
		_, err := l.try(call(start+steps, "file_name => 'f.yaml'"))
		require.ErrorContains(t, err, message, steps)
		require.Regexp(t, `^f\.yaml: `, err.Error())
	}
	l.run(start+"  a: {load: people, into: made, mode: create}", "check_only => true")
	l.expect("SHOW TABLES", "t")
	l.fails("it ran", start+"  a: {load: people, into: t, mode: append}")
}

func TestAParameterIsAValueOfItsDefaultsType(t *testing.T) {
	t.Parallel()
	l := open(t, engine.Config{})
	const flow = `
parameters: {n: 2, zip: 007, text: , table: t, flag: false}
source:
  query: SELECT 10-$n AS n, $zip AS zip, $text AS text, '$n $${n}' AS quoted
into: ${table}
mode: overwrite
skip_data_sorting: ${flag}`
	l.run(flow, `parameters => {n: -1, text: 'it''s $n ${n}', "table": 'u'}`)
	l.expect("FROM u", "11|007|it's $n ${n}|$n ${n}")
	l.fails("line 1: parameter text has no default, and was given no value", flow)
	l.fails(`parameter n was given "1 OR 1"`, flow, "parameters => {n: '1 OR 1', text: ''}")
	l.fails("there is no parameter txt; did you mean text?", flow, "parameters => {txt: '', text: ''}")
}
