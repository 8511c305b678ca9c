package dataflow_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/internal/duckdb"
	"github.com/flightlake/flightlake/internal/service/dataflow"
)

func withParser(t *testing.T, test func(*duckdb.Conn)) {
	t.Parallel()
	require.NoError(t, duckdb.With(duckdb.Config{Threads: 1}, func(conn *duckdb.Conn) error {
		test(conn)
		return nil
	}))
}

// flowWriter writes random flows in all the styles of YAML.
type flowWriter struct {
	*rand.Rand
	indent   string
	comments int
}

func (w *flowWriter) oneOf(choices ...string) string { return choices[w.IntN(len(choices))] }

func (w *flowWriter) comment() string {
	w.comments++
	return w.oneOf("", fmt.Sprintf("  # é note %d: {'", w.comments))
}

// entries has keys with plain texts. Each is written on lines of its own, or all within braces.
func (w *flowWriter) entries(margin string, entries [][2]string, mayFlow bool) string {
	var parts []string
	if mayFlow && w.IntN(2) == 0 {
		for _, e := range entries {
			parts = append(parts, e[0]+": "+w.oneOf(strconv.Quote(e[1]), "'"+strings.ReplaceAll(e[1], "'", "''")+"'"))
		}
		return " {" + strings.Join(parts, w.oneOf(", ", ",\n"+margin)) + w.oneOf("}", " }", ",}") + w.comment() + "\n"
	}
	for _, e := range entries {
		below := "\n" + margin + w.indent
		value := w.oneOf(e[1]+w.comment(), strconv.Quote(e[1])+w.comment(), "|-"+w.comment()+below+e[1],
			">-"+below+strings.ReplaceAll(e[1], " ", below), strings.ReplaceAll(e[1], " ", below))
		parts = append(parts, w.oneOf("", "", margin+"# within\n")+margin+e[0]+": "+value+"\n")
	}
	return w.comment() + "\n" + strings.Join(parts, "")
}

func (w *flowWriter) flow(short bool) string {
	text := w.oneOf("", "\ufeff", "---\n", "# Ünï 😀\n\n") + w.oneOf("", "name: 'x'\n", "parameters: {n: 1}\n")
	if short {
		text += "source:" + w.entries(w.indent, [][2]string{{"query", "SELECT 'é😀' AS id FROM t"}, {"keys", "id"}}, true)
		return text + strings.SplitN(w.entries("", [][2]string{{"into", "a.b"}, {"keys", "id"}}, false), "\n", 2)[1]
	}
	text += "steps:" + w.comment() + "\n"
	for i := range 2 + w.IntN(4) {
		input := "t"
		if i > 0 {
			input = fmt.Sprint("s", w.IntN(i))
		}
		entries := [][2]string{{"query", "SELECT 'é😀' AS id FROM " + input}, {"keys", "id"}}
		if w.IntN(2) == 0 {
			entries = [][2]string{{"load", input}, {"into", "a.b"}, {"mode", "upsert"}}
		}
		text += w.oneOf("", "\n", "\n"+w.indent+"# above\n") + fmt.Sprintf("%ss%d:", w.indent, i) + w.entries(w.indent+w.indent, entries, true)
	}
	return text + w.oneOf("", "# the end\n", "...\n")
}

type fields = map[string]any

// decoded returns the steps as the YAML library alone reads them.
func decoded(t *testing.T, text string, short bool) (steps map[string]fields, order []string) {
	var top fields
	require.NoError(t, yaml.Unmarshal([]byte(text), &top), text)
	if short {
		source := top["source"].(fields)
		delete(top, "source")
		return map[string]fields{"source": source, "load": top}, []string{"source", "load"}
	}
	var flow struct{ Steps yaml.Node }
	require.NoError(t, yaml.Unmarshal([]byte(text), &flow))
	steps = map[string]fields{}
	for pair := range slices.Chunk(flow.Steps.Content, 2) {
		var step fields
		require.NoError(t, pair[1].Decode(&step))
		steps[pair[0].Value], order = step, append(order, pair[0].Value)
	}
	return steps, order
}

var typedValues = map[string]any{
	"plain": "plain", "a: b, c": fields{"a": "b, c"}, "x, y # z": "x, y # z", "[id, 'a b']": []any{"id", "a b"}, "true": true, "null": "null",
	"one\n  two\n": "one\n  two\n", "one\n\ntwo": "one\n\ntwo", " lead": " lead", "'US'": "'US'", "${n}": "${n}", "é😀}": "é😀}",
	"a: 1 # why\nb: [2]": fields{"a": 1, "b": []any{2}}, "- p\n- q": []any{"p", "q"},
}

// change picks an edit, and makes it to the decoded steps. It returns the steps whose lines may change.
func (w *flowWriter) change(steps map[string]fields, order *[]string, short bool, fresh string) (e dataflow.Edit, touched []string) {
	place := w.IntN(len(*order))
	name := (*order)[place]
	e, touched = dataflow.Edit{Action: w.oneOf("add", "remove", "rename", "connect", "set", "set"), Step: name}, []string{name}
	redirect := func(step fields, from, to string) (did bool) {
		for _, key := range []string{"query", "load"} {
			if text, ok := step[key].(string); ok && regexp.MustCompile(`(^| )`+from+`$`).MatchString(text) {
				step[key], did = text[:strings.LastIndex(text, " ")+1]+to, true
			}
		}
		return did
	}
	switch last := (*order)[len(*order)-1]; {
	case !short && e.Action == "add":
		steps[fresh], *order = fields{"query": "SELECT * FROM " + name}, append(*order, fresh)
		return dataflow.Edit{Action: "add", Step: fresh, Key: "query", Value: name}, nil
	case !short && e.Action == "remove" && len(*order) > 1:
		delete(steps, name)
		*order = slices.Delete(*order, place, place+1)
	case !short && e.Action == "rename":
		e.Value, steps[fresh], (*order)[place] = fresh, steps[name], fresh
		delete(steps, name)
		for other, step := range steps {
			if redirect(step, name, fresh) {
				touched = append(touched, other)
			}
		}
	case !short && e.Action == "connect" && name != last && !redirect(maps.Clone(steps[last]), name, ""):
		redirect(steps[last], `\w+`, name)
		return dataflow.Edit{Action: "connect", Step: last, Value: name}, []string{last}
	default:
		e.Action, e.Key, e.Value = "set", w.oneOf("keys", "into", "safeguards"), w.oneOf(slices.Sorted(maps.Keys(typedValues))...)
		if _, has := steps[name][e.Key]; has && len(steps[name]) > 1 && w.IntN(3) == 0 {
			e.Value = ""
			delete(steps[name], e.Key)
		} else {
			steps[name][e.Key] = typedValues[e.Value]
		}
	}
	return e, touched
}

func isSubsequence(part, whole []string) bool {
	for _, line := range whole {
		if len(part) > 0 && part[0] == line {
			part = part[1:]
		}
	}
	return len(part) == 0
}

func TestEditsChangeOnlyWhatTheyAreAbout(t *testing.T) {
	withParser(t, func(conn *duckdb.Conn) {
		for seed := range uint64(120) {
			w := &flowWriter{Rand: rand.New(rand.NewPCG(seed, 0))}
			w.indent = w.oneOf(" ", "  ", "    ")
			short, newline := seed%5 == 0, w.oneOf("\n", "\r\n")
			text := strings.ReplaceAll(strings.TrimSuffix(w.flow(short), w.oneOf("", "\n")), "\n", newline)
			for turn := range 6 {
				want, order := decoded(t, text, short)
				edit, touched := w.change(want, &order, short, fmt.Sprint("new_", turn))
				next, err := edit.Apply(t.Context(), conn, text)
				about := fmt.Sprintf("seed %d: %#v\n%s\n=====\n%s", seed, edit, text, next)
				require.NoError(t, err, about)
				got, gotOrder := decoded(t, next, short)
				require.Equal(t, want, got, about)
				require.Equal(t, order, gotOrder, about)
				require.NotRegexp(t, "[\r\n]", strings.ReplaceAll(next, newline, ""), about)

				lines := strings.Split(text, newline)
				outline := dataflow.OutlineOf(t.Context(), conn, text, nil)
				var kept []string
				for i, line := range lines {
					isTouched := slices.ContainsFunc(outline.Steps, func(s dataflow.StepOutline) bool {
						return slices.Contains(touched, s.Name) && s.Line <= i+1 && i+1 <= s.LastLine
					})
					removes := edit.Action == "remove" || edit.Action == "set" && edit.Value == ""
					if !isTouched && (line != "" || !removes) {
						kept = append(kept, line)
					} else if comment := regexp.MustCompile(`# (é note.*|within)`).FindString(line); !removes {
						require.GreaterOrEqual(t, strings.Count(next, comment), min(1, len(comment)), about)
					}
				}
				require.True(t, isSubsequence(kept, strings.Split(next, newline)), about)
				text = next
			}
		}
	})
}

func TestEditsAndTheirRefusals(t *testing.T) {
	const pair = "steps:\n  a: {query: FROM t}\n"
	type edit = dataflow.Edit
	rename := edit{Action: "rename", Step: "a", Value: "z"}
	withParser(t, func(conn *duckdb.Conn) {
		for _, c := range []struct {
			text          string
			edit          edit
			want, refusal string
		}{
			{text: "# new", edit: edit{Action: "add", Step: "a", Key: "query"}, want: "# new\nsteps:\n  a:\n    query: \"\"\n"},
			{text: "steps: # none\n", edit: edit{Action: "add", Step: "a", Key: "file"}, want: "steps: # none\n  a:\n    file: \"\"\n"},
			{text: `{"steps": {"a": {"query": "FROM t"}}}`, edit: edit{Action: "add", Step: "b", Key: "compare", Value: "a"},
				want: `{"steps": {"a": {"query": "FROM t"}, b: {compare: [a]}}}`},
			{text: "steps:\n a:\n  query: |\n   FROM t", edit: edit{Action: "set", Step: "a", Key: "keys", Value: "id"},
				want: "steps:\n a:\n  query: |\n   FROM t\n  keys: id"},
			{text: pair, edit: edit{Action: "remove", Step: "a"}, want: "steps:\n"},
			{text: pair + "  b: {compare: [t]}", edit: edit{Action: "connect", Step: "b", Value: "a"}, want: pair + "  b: {compare: [t, a]}"},
			{text: pair + "  b:\n    query: SELECT a.a, 'a' FROM a -- a\n", edit: rename,
				want: "steps:\n  z: {query: FROM t}\n  b:\n    query: SELECT a.a, 'a' FROM z AS a -- a\n"},
			{text: pair + "  b:\n    query: FROM compare('a', 'x.a')\n  c: {joins: t + A}", edit: rename,
				want: "steps:\n  z: {query: FROM t}\n  b:\n    query: FROM compare('z', 'x.a')\n  c: {joins: t + z}"},
			{text: pair + "  b: {query: FROM a}", edit: edit{Action: "rename", Step: "a", Value: "order"},
				want: "steps:\n  order: {query: FROM t}\n  b: {query: FROM \"order\"}"},
			{text: pair + "  b: {query: FROM z}", edit: rename, refusal: "b would read something else"},
			{text: pair + "  b: {query: WITH z AS (SELECT 1) FROM a}", edit: rename, refusal: "b would read something else"},
			{text: pair + "  Z: {query: FROM t}", edit: rename, refusal: "already a step Z"},
			{text: pair, edit: edit{Action: "rename", Step: "a", Value: "a b"}, refusal: "cannot name a step"},
			{text: pair + "  b: {query: FROM a}", edit: edit{Action: "connect", Step: "a", Value: "b"}, refusal: "cycle"},
			{text: "steps:\n  a: &a {query: FROM t}\n  b: *a", edit: edit{Action: "remove", Step: "a"}, refusal: "make it in the YAML"},
			{text: "source: t\ninto: u", edit: edit{Action: "add", Step: "a", Key: "query"}, refusal: "short form"},
			{text: "steps: {", edit: rename, refusal: "not YAML"},
		} {
			got, err := c.edit.Apply(t.Context(), conn, c.text)
			if c.refusal != "" {
				require.ErrorContains(t, err, c.refusal, c.text)
			} else {
				require.NoError(t, err, c.text)
			}
			require.Equal(t, c.want, got)
		}
	})
}

func TestAnOutlineHasTheEdgesThatARunRecords(t *testing.T) {
	const flow = `parameters: {from: a, n: 1}
steps:
  a: {query: "SELECT 1 AS id, 'x' AS k"}
  t: {query: FROM t}
  hidden: {query: "WITH a AS (SELECT 2 AS id) SELECT 'FROM t', * FROM a, main.t"}
  nested: {query: 'SELECT (SELECT max(id) FROM "A") AS m FROM t WHERE id > $n'}
  filled: {query: "FROM ${from}"}
  called: {query: "FROM compare('a', filled, keys => ['id'])"}
  within: {query: "FROM validate(validate((FROM a), warn => {w: 'true'}), fail => {f: 'id IN (FROM t)'})"}
  ruled: {validate: a, fail: {known: id IN (FROM t)}}
  looked: {lookup: [t, a], condition: s.id = l.id, outputs: [k]}
  joined: {joins: a + ~t}
  grouped: {joins: (a + ~t) / a}
  joining: {query: FROM joins($$ t + ~filled $$)}
  stored: {load: looked, into: u, mode: create}
  turned: {query: PIVOT stored ON k USING count(*)}`
	withParser(t, func(conn *duckdb.Conn) {
		l := open(t, engine.Config{})
		l.rows("CREATE TABLE t AS SELECT 1 AS id")
		l.run(flow)
		outline := dataflow.OutlineOf(t.Context(), conn, flow, nil)
		require.Empty(t, outline.Problems)
		var edges []string
		for _, step := range outline.Steps {
			edges = append(edges, step.Name+":"+strings.Join(slices.Sorted(slices.Values(step.Inputs)), ","))
		}
		l.lastRun("step || ':' || array_to_string(list_sort(inputs), ',')", edges...)
	})
}

func TestAFlowWithErrorsIsOutlinedAsFarAsItCanBe(t *testing.T) {
	withParser(t, func(conn *duckdb.Conn) {
		const flow = "parameters: {day: }\nsteps:\n  a: {file: '${day}.csv'}\n  b: {query: SELECT FROM a WHERE}\n  c: {lod: b}\n  d: {load: b}\n"
		outline := dataflow.OutlineOf(t.Context(), conn, flow, nil)
		require.Equal(t, [][]string{{"${day}.csv"}, {"a"}, {"b"}}, [][]string{outline.Steps[0].Paths, outline.Steps[1].Inputs, outline.Steps[3].Inputs})
		require.Len(t, outline.Problems, 2)
		require.Equal(t, "5 c 6 d", fmt.Sprint(outline.Problems[0].Line, " ", outline.Problems[0].Step, " ", outline.Problems[1].Line, " ", outline.Problems[1].Step))
		outline = dataflow.OutlineOf(t.Context(), conn, flow+"  e: {query: 'open\n", nil)
		require.True(t, outline.Partial)
		require.Len(t, outline.Steps, 4)
	})
}

// FuzzEdit looks for a panic, and for an edit whose result is not YAML.
func FuzzEdit(f *testing.F) {
	for _, text := range []string{"", "[", "steps: [a: ]", "steps: {a, b: }", "steps:\n  ? a\n  : !!map {}", "source: &s\n<<: {into: *s}", "steps:\n  a: |\n"} {
		f.Add(text, "a", "keys", "x")
	}
	f.Add("```yaml\nsteps:\n  a:\n    query: >+\n      FROM t\n\n```", "a", "query", "FROM\n u")
	f.Fuzz(func(t *testing.T, text, step, key, value string) {
		require.NoError(t, duckdb.With(duckdb.Config{Threads: 1}, func(conn *duckdb.Conn) error {
			for _, action := range []string{"add", "remove", "rename", "connect", "set"} {
				if next, err := (dataflow.Edit{Action: action, Step: step, Key: key, Value: value}).Apply(t.Context(), conn, text); err == nil {
					require.NotContains(t, fmt.Sprint(dataflow.OutlineOf(t.Context(), conn, next, nil).Problems), "did not find expected")
				}
			}
			return nil
		}))
	})
}
