package dataflow

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"sort"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/flightlake/flightlake/internal/duckdb"
	"github.com/flightlake/flightlake/internal/sql/transform"
)

// Outline is what an editor shows of a flow's text. It has as much as can be read of one with errors.
type Outline struct {
	Steps      []StepOutline `json:"steps"`
	Parameters []Field       `json:"parameters"`
	Problems   []Problem     `json:"problems"`
	// Partial says that the text is not YAML, and that the rest describes only its start.
	Partial bool `json:"partial"`
}

// StepOutline is one step. Its Kind is "" if it has none.
type StepOutline struct {
	Name     string `json:"step"`
	Kind     string `json:"kind"`
	Line     int    `json:"line"`
	LastLine int    `json:"lastLine"`
	// Inputs are the steps that it reads, and Tables the other names.
	Inputs []string `json:"inputs"`
	Tables []string `json:"tables"`
	Target string   `json:"target"`
	Paths  []string `json:"paths"`
	Fields []Field  `json:"fields"`
	// Keys are all that its kind takes.
	Keys []string `json:"keys"`
}

// Field has its value as an Edit takes it.
type Field struct {
	Key   string `json:"key"`
	Value string `json:"value"`
}

// Problem is an error with its place, as far as that is known.
type Problem struct {
	Line    int    `json:"line"`
	Step    string `json:"step"`
	Message string `json:"message"`
}

var placeOfError = regexp.MustCompile(`(?s)^line (\d+): (?:step (\S+): )?(.*)`)

// ProblemOf reads the place from an error of the flow that has the given origin.
func ProblemOf(origin string, err error) Problem {
	_, message, hasOrigin := strings.Cut(err.Error(), origin+": ")
	if origin == "" || !hasOrigin {
		message = err.Error()
	}
	parts := placeOfError.FindStringSubmatch(message)
	if parts == nil {
		return Problem{Message: message}
	}
	line, _ := strconv.Atoi(parts[1]) // It is all digits.
	return Problem{line, parts[2], parts[3]}
}

// Kinds returns the keys that say what a step does, the commonest first.
func Kinds() []string {
	return slices.Concat([]string{kindQuery, kindFile, kindLoad}, transform.Names(), []string{kindPostgres, kindAddress})
}

func kindOf(fields mapping) string {
	i := slices.IndexFunc(stepKinds(), func(kind string) bool { return fields.get(kind) != nil })
	if i < 0 {
		return ""
	}
	return stepKinds()[i]
}

// OutlineOf reads a flow with the parameters' values that are known so far. The connection is used only to parse SQL.
func OutlineOf(ctx context.Context, conn *duckdb.Conn, text string, given map[string]string) Outline {
	o := Outline{Steps: []StepOutline{}, Parameters: []Field{}, Problems: []Problem{}}
	written, err := readSource(text)
	if err == nil && isAbsent(written.root) {
		return o
	}
	root, err := readYAML(text)
	if err != nil {
		o.Partial = true
		o.note("", err)
		text = readableStart(text)
		root, _ = readYAML(text)
		if written, _ = readSource(text); root == nil || written == nil {
			return o
		}
	}
	top := entriesOf(root)
	values := map[string]string{}
	for _, e := range entriesOf(top.get("parameters")) {
		name := e.key.Value
		o.Parameters = append(o.Parameters, Field{name, e.value.Value})
		if value, isGiven := given[name]; isGiven {
			values[name] = value
		} else if isNull(e.value) {
			values[name], o.Parameters[len(o.Parameters)-1].Value = "${"+name+"}", ""
		}
	}
	f := &Flow{}
	whole := f.read(root, values) // This also fills in the parameters.
	steps := stepsOf(top)
	for _, e := range steps[:min(len(steps), maxSteps)] {
		fields := entriesOf(e.value)
		step := StepOutline{Name: e.key.Value, Kind: kindOf(fields), Line: e.key.Line, Inputs: []string{}, Tables: []string{}}
		if err := new(Flow).addStep(e.key, fields); err != nil && !isShortForm(top) && !o.Partial && !awaitsValue(err, values) {
			o.note(step.Name, err)
		}
		for _, m := range (mentionFinder{ctx, conn}).inStep(step.Kind, fields) {
			names, name := &step.Tables, m.name
			if i := slices.IndexFunc(steps, func(other entry) bool { return other != e && strings.EqualFold(other.key.Value, name) }); i >= 0 {
				names, name = &step.Inputs, steps[i].key.Value
			}
			if !slices.Contains(*names, name) {
				*names = append(*names, name)
			}
		}
		step.describe(fields, written, isShortForm(top))
		o.Steps = append(o.Steps, step)
	}
	if whole != nil && !o.Partial && !awaitsValue(whole, values) {
		o.note("", whole)
	}
	return o
}

// awaitsValue is true of an error that speaks of a parameter which has been given no value yet.
func awaitsValue(err error, values map[string]string) bool {
	return slices.ContainsFunc(placeholder.FindAllStringSubmatch(err.Error(), -1), func(use []string) bool { return values[use[1]] == use[0] })
}

func (o *Outline) note(step string, err error) {
	p := ProblemOf("", err)
	if !slices.ContainsFunc(o.Problems, func(other Problem) bool { return other.Line == p.Line && other.Message == p.Message }) {
		p.Step = step
		o.Problems = append(o.Problems, p)
	}
}

// readableStart returns lines from the start of a text that are YAML, and would not be with one more.
func readableStart(text string) string {
	lines := strings.SplitAfter(text, "\n")
	count := sort.Search(len(lines), func(i int) bool {
		_, err := readSource(strings.Join(lines[:i+1], ""))
		return err != nil
	})
	return strings.Join(lines[:count], "")
}

// entriesOf is mappingOf for a node that may be wrong. Of a key that is there twice, it keeps the first.
func entriesOf(node *yaml.Node) mapping {
	if node == nil || node.Kind != yaml.MappingNode {
		return nil
	}
	m, err := mappingOf(node, "")
	for pair := range slices.Chunk(node.Content, 2) {
		if err != nil && !m.has(pair[0].Value) {
			m = append(m, entry{pair[0], pair[1]})
		}
	}
	return m
}

func isShortForm(top mapping) bool { return top.get("source") != nil && top.get("steps") == nil }

var shortFormKeys = []string{"name", "parameters", "source"}

// stepsOf returns each step's name and definition. Those of the short form are named as a run names them.
func stepsOf(top mapping) (steps mapping) {
	if !isShortForm(top) {
		return entriesOf(top.get("steps"))
	}
	input := top.get("source")
	line := top[slices.IndexFunc(top, func(e entry) bool { return e.value == input })].key.Line
	if input.Kind != yaml.ScalarNode {
		steps, input = mapping{{scalar("source", line), input}}, scalar("source", line)
	}
	load := &yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{scalar(kindLoad, line), input}}
	for _, e := range top {
		if !slices.Contains(shortFormKeys, e.key.Value) {
			load.Content = append(load.Content, e.key, e.value)
		}
	}
	if len(load.Content) > 2 {
		line = load.Content[2].Line
	}
	return append(steps, entry{scalar(kindLoad, line), load})
}

// pathOf returns the keys that lead to a step's definition.
func pathOf(step string, short bool) []string {
	switch {
	case !short:
		return []string{"steps", step}
	case step == kindLoad:
		return nil
	}
	return []string{step}
}

// describe takes the step's fields with the parameters filled in, and shows them as they are written.
func (s *StepOutline) describe(filled mapping, written *source, short bool) {
	for _, key := range []string{"into", "delta", "rejects"} {
		text, _ := filled.text(key) // The step's problems say what is wrong with it.
		s.Target = cmp.Or(s.Target, text)
	}
	if s.Kind == kindFile {
		s.Paths, _ = filled.texts(kindFile)
	}
	s.Keys, s.Fields = Kinds(), []Field{}
	if s.Kind != "" {
		s.Keys, _ = (&Step{Kind: s.Kind}).allowedKeys()
	}
	own := written.at(pathOf(s.Name, short)...)
	if own == nil {
		return
	}
	s.LastLine = max(s.Line, sort.SearchInts(written.lineStarts, written.end(own)+1))
	isTop := own == written.root
	if isTop {
		s.Keys = s.Keys[1:]
	}
	for _, e := range entriesOf(cmp.Or(own.Alias, own)) {
		value := cmp.Or(e.value.Alias, e.value)
		isTable := e.key.Value == "source" && value.Kind == yaml.ScalarNode
		if isTop && slices.Contains(shortFormKeys, e.key.Value) && !isTable || e.key.ShortTag() == "!!merge" {
			continue
		}
		field := Field{e.key.Value, value.Value}
		if value.Kind != yaml.ScalarNode {
			field.Value = written.written(value)
		}
		s.Fields = append(s.Fields, field)
	}
}
