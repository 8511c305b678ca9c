package dataflow

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/flightlake/flightlake/internal/base/fault"
)

// maxNodes and maxNesting bound what aliases can make of a small file.
const (
	maxNodes   = 100_000
	maxNesting = 32
)

const commaHint = "; within { } or [ ], a text that has a comma needs quotes"

func errorAt(node *yaml.Node, format string, args ...any) error {
	return fault.Invalid.Errorf("line %d: %w", node.Line, fmt.Errorf(format, args...))
}

// readYAML returns the one document of a text, with its aliases and merges written out.
func readYAML(text string) (*yaml.Node, error) {
	if i := strings.Index(strings.ToValidUTF8(text, "\x00"), "\x00"); i >= 0 {
		return nil, fault.Invalid.Errorf("line %d: it is not UTF-8 text; save the file as that", 1+strings.Count(text[:i], "\n"))
	}
	text = codeFence.ReplaceAllString(text, "$1$2")
	decoder := yaml.NewDecoder(strings.NewReader(text))
	var document, second yaml.Node
	if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
		return nil, fault.Invalid.Errorf("it is empty")
	} else if err != nil {
		return nil, fault.Invalid.Errorf("%s%s", strings.TrimPrefix(err.Error(), "yaml: "), badSpaceHint(text))
	}
	if err := decoder.Decode(&second); !errors.Is(err, io.EOF) && (err != nil || !isNull(second.Content[0])) {
		return nil, fault.Invalid.Errorf("it has more than one YAML document")
	}
	return writeOut(document.Content[0], 0, new(maxNodes))
}

// codeFence matches a text that was copied whole from Markdown. Its groups keep the lines' numbers.
var codeFence = regexp.MustCompile("(?s)^(\\s*)```\\w*[ \\t]*([\\r\\n].*)```\\s*$")

var badSpace = regexp.MustCompile(`(?m)^ *\t+ *[^\s#]|(?:^[ -]*|:)\x{A0}`)

// badSpaceHint points at white space that looks right in an editor, and that YAML does not take.
func badSpaceHint(text string) string {
	found := badSpace.FindStringIndex(text)
	if found == nil {
		return ""
	}
	what := "a no-break space"
	if strings.Contains(text[found[0]:found[1]], "\t") {
		what = "a tab"
	}
	return fmt.Sprintf("; line %d has %s where YAML needs ordinary spaces", 1+strings.Count(text[:found[0]], "\n"), what)
}

func writeOut(node *yaml.Node, depth int, budget *int) (*yaml.Node, error) {
	if *budget--; *budget < 0 || depth > maxNesting {
		return nil, errorAt(node, "it is too large, or nests too deeply")
	}
	own := *cmp.Or(node.Alias, node)
	parts := own.Content
	own.Content = nil
	for _, part := range parts {
		part, err := writeOut(part, depth+1, budget)
		if err != nil {
			return nil, err
		}
		own.Content = append(own.Content, part)
	}
	return &own, nil
}

func isNull(node *yaml.Node) bool { return node == nil || node.ShortTag() == "!!null" }

func scalar(text string, line int) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text, Line: line}
}

type entry struct{ key, value *yaml.Node }

// mapping keeps the order of the file.
type mapping []entry

func mappingOf(node *yaml.Node, what string) (m mapping, err error) {
	if node.Kind != yaml.MappingNode {
		return nil, errorAt(node, "%s must be keys with values", what)
	}
	var merged mapping
	for pair := range slices.Chunk(node.Content, 2) {
		switch key := pair[0]; {
		case key.ShortTag() == "!!merge":
			if merged, err = mappingOf(pair[1], "<<"); err != nil {
				return nil, err
			}
		case m.has(key.Value):
			return nil, errorAt(key, "%s has %s twice", what, key.Value)
		default:
			m = append(m, entry{key, pair[1]})
		}
	}
	return append(m, slices.DeleteFunc(merged, func(e entry) bool { return m.has(e.key.Value) })...), nil
}

func (m mapping) has(key string) bool {
	return slices.ContainsFunc(m, func(e entry) bool { return strings.EqualFold(e.key.Value, key) })
}

func (m mapping) get(key string) *yaml.Node {
	if i := slices.IndexFunc(m, func(e entry) bool { return e.key.Value == key }); i >= 0 {
		return m[i].value
	}
	return nil
}

func (m mapping) allow(keys ...string) error {
	for _, e := range m {
		if !slices.Contains(keys, e.key.Value) {
			if e.value.Value == "" && isNull(e.value) && fault.Nearest(e.key.Value, keys) == "" {
				return errorAt(e.key, "unknown key %s%s", e.key.Value, commaHint)
			}
			return errorAt(e.key, "unknown key %s%s", e.key.Value, cmp.Or(fault.Suggest(e.key.Value, keys), "; here it can be "+strings.Join(keys, ", ")))
		}
	}
	return nil
}

func (m mapping) text(key string) (string, error) {
	switch node := m.get(key); {
	case isNull(node):
		return "", nil
	case node.Kind != yaml.ScalarNode:
		return "", errorAt(node, "%s must be a text", key)
	default:
		return node.Value, nil
	}
}

func (m mapping) choice(key string, choices ...string) (string, error) {
	text, err := m.text(key)
	if text = strings.ToLower(text); text != "" && !slices.Contains(choices, text) {
		return "", errorAt(m.get(key), "%s is %q, and must be one of %s", key, text, strings.Join(choices, ", "))
	}
	return text, err
}

// texts takes one text for a list of one.
func (m mapping) texts(key string) (texts []string, _ error) {
	node := m.get(key)
	if isNull(node) {
		return nil, nil
	}
	items := node.Content
	if node.Kind != yaml.SequenceNode {
		items = []*yaml.Node{node}
	}
	for _, item := range items {
		if item.Kind != yaml.ScalarNode || item.Value == "" {
			return nil, errorAt(item, "%s must be a text or a list of texts", key)
		}
		texts = append(texts, item.Value)
	}
	return texts, nil
}

// optionText spells a value as an ingest's header would.
func optionText(node *yaml.Node) string {
	if node.Kind == yaml.ScalarNode {
		return node.Value
	}
	var items []string
	for i, part := range node.Content {
		text, _ := json.Marshal(optionText(part)) // A string always has a form.
		if tag := part.ShortTag(); (tag == "!!int" || tag == "!!float") && json.Valid([]byte(part.Value)) && (node.Kind == yaml.SequenceNode || i%2 == 1) {
			text = []byte(part.Value)
		}
		if node.Kind == yaml.MappingNode && i%2 == 1 {
			items[len(items)-1] += ": " + string(text)
		} else {
			items = append(items, string(text))
		}
	}
	if node.Kind == yaml.MappingNode {
		return "{" + strings.Join(items, ", ") + "}"
	}
	return "[" + strings.Join(items, ", ") + "]"
}

var spokenOf = regexp.MustCompile(`"([^"]+)"|no table (?:\S+\.)?([^\s.;]+)|(\w+):`)

// lineOf finds where a name that a message quotes is written, else a key that it names. It returns 0 if neither is.
func (m mapping) lineOf(message string) (line int) {
	for _, match := range spokenOf.FindAllStringSubmatch(message, 8) {
		name := match[1] + match[2]
		word, err := regexp.Compile(`(?i)(^|\W)` + regexp.QuoteMeta(name) + `(\W|$)`)
		for _, e := range m {
			if e.key.Value == match[3] {
				line = e.key.Line
			} else if name != "" && err == nil && lineWith(e.value, word) > 0 {
				return lineWith(e.value, word)
			}
		}
	}
	return line
}

func lineWith(node *yaml.Node, word *regexp.Regexp) int {
	if at := word.FindStringSubmatchIndex(node.Value); at != nil && node.Style&yaml.LiteralStyle != 0 {
		return node.Line + 1 + strings.Count(node.Value[:at[3]], "\n")
	} else if at != nil {
		return node.Line
	}
	for _, part := range node.Content {
		if line := lineWith(part, word); line > 0 {
			return line
		}
	}
	return 0
}
