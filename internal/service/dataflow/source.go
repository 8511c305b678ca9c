package dataflow

import (
	"cmp"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/flightlake/flightlake/internal/base/fault"
)

// source is a flow's text with its nodes as they are written: aliases, merges and parameters are not filled in.
// The YAML library tells only where a node starts, so the methods here find where it ends. Offsets count bytes.
type source struct {
	text string
	// root is an empty null if the text has no document.
	root       *yaml.Node
	lineStarts []int
}

var (
	// lineBreak has all that the YAML library counts as one.
	lineBreak = regexp.MustCompile(`\r\n|[\r\n\x{85}\x{2028}\x{2029}]`)
	// Each of these matches at the start of any text.
	blanks       = regexp.MustCompile(`^(?:\s|#[^\r\n]*)*`)
	properties   = regexp.MustCompile(`^(?:(?:\s|#[^\r\n]*)*[&!][^\s,\]}]*)*`)
	restOfLine   = regexp.MustCompile(`^[^\r\n]*`)
	wholeLine    = regexp.MustCompile(`^[^\r\n]*(?:\r\n|\r|\n)?`)
	blockHeader  = regexp.MustCompile(`^[|>]?[-+\d]*`)
	quotedScalar = regexp.MustCompile(`(?s)^(?:"(?:[^"\\]|\\.)*"|'(?:[^']|'')*')?`)
	flowEnd      = regexp.MustCompile(`^(?:[\s,]|#[^\r\n]*)*[\]}]?`)
)

func readSource(text string) (*source, error) {
	var document yaml.Node
	if err := yaml.Unmarshal([]byte(codeFence.ReplaceAllString(text, "$1$2")), &document); err != nil {
		return nil, fault.Invalid.Errorf("%s", strings.TrimPrefix(err.Error(), "yaml: "))
	}
	s := &source{text: text, root: &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null"}}
	if len(document.Content) > 0 {
		s.root = document.Content[0]
	}
	s.lineStarts = []int{len(text) - len(strings.TrimPrefix(text, "\ufeff"))}
	for _, found := range lineBreak.FindAllStringIndex(text, -1) {
		s.lineStarts = append(s.lineStarts, found[1])
	}
	return s, nil
}

// newline is the text's first line ending.
func (s *source) newline() string {
	first := s.text[s.past(restOfLine, 0):s.past(wholeLine, 0)]
	return cmp.Or(first, "\n")
}

func (s *source) past(pattern *regexp.Regexp, at int) int {
	return at + len(pattern.FindString(s.text[at:]))
}

func (s *source) has(at int, prefix string) bool { return strings.HasPrefix(s.text[at:], prefix) }

// start is before the node's anchor and tag.
func (s *source) start(node *yaml.Node) int {
	if node.Line < 1 || node.Line > len(s.lineStarts) {
		return len(s.text)
	}
	at := s.lineStarts[node.Line-1]
	for range node.Column - 1 {
		_, size := utf8.DecodeRuneInString(s.text[at:])
		at += size
	}
	return at
}

// content is after the node's anchor and tag.
func (s *source) content(node *yaml.Node) int {
	return s.past(blanks, s.past(properties, s.start(node)))
}

// isAbsent is true of a value that takes no room in the text, as in "key:".
func isAbsent(node *yaml.Node) bool {
	return node.Kind == yaml.ScalarNode && node.Value == "" && node.Style == 0 && node.Anchor == ""
}

func isFlow(node *yaml.Node) bool { return node.Style&yaml.FlowStyle != 0 }

func isBlockCollection(node *yaml.Node) bool { return len(node.Content) > 0 && !isFlow(node) }

func isBlockScalar(node *yaml.Node) bool {
	return node.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0
}

// end is just after the node's last character, and so before any comment that follows it.
func (s *source) end(node *yaml.Node) int {
	at, parts := s.content(node), node.Content
	switch {
	case isAbsent(node):
		return s.start(node)
	case node.Kind == yaml.AliasNode:
		return min(at+len("*")+len(node.Value), len(s.text))
	case node.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0:
		return s.past(quotedScalar, at)
	case isBlockScalar(node) && strings.TrimSpace(node.Value) == "":
		return s.past(blockHeader, at)
	case isBlockScalar(node):
		return s.past(restOfLine, s.pastLetters(node.Value, s.past(wholeLine, at)))
	case node.Kind == yaml.ScalarNode && node.Value == "":
		return s.past(properties, s.start(node))
	case node.Kind == yaml.ScalarNode:
		return s.pastLetters(node.Value, at)
	case len(parts) == 0:
		return s.past(flowEnd, min(at+1, len(s.text)))
	}
	last := s.end(parts[len(parts)-1])
	if node.Kind == yaml.MappingNode {
		last = s.entryEnd(entry{parts[len(parts)-2], parts[len(parts)-1]})
	}
	if isFlow(node) && at < s.start(parts[0]) { // The pair in [a: b] has no braces.
		return s.past(flowEnd, last)
	}
	return last
}

// pastLetters passes a scalar that has no escapes, whose text differs from its value only in white space.
func (s *source) pastLetters(value string, at int) int {
	for _, word := range strings.Fields(value) {
		at = min(len(s.text)-len(strings.TrimLeftFunc(s.text[at:], unicode.IsSpace))+len(word), len(s.text))
	}
	return at
}

// pastColon is where an entry's value may begin. Within braces, a key need have no colon.
func (s *source) pastColon(key *yaml.Node) (at int, hasColon bool) {
	if at = s.past(blanks, s.end(key)); s.has(at, ":") {
		return at + 1, true
	}
	return s.end(key), false
}

func (s *source) entryEnd(e entry) int {
	if isAbsent(e.value) {
		at, _ := s.pastColon(e.key)
		return at
	}
	return s.end(e.value)
}

// written returns a collection's own text, moved to the left margin.
func (s *source) written(node *yaml.Node) string {
	first := node
	if isBlockCollection(node) && node.Kind == yaml.MappingNode {
		first = node.Content[0]
	}
	from, to := s.content(first), s.end(node)
	if isBlockCollection(node) {
		to = s.past(restOfLine, to)
	}
	margin := strings.Repeat(" ", from-strings.LastIndexAny(s.text[:from], "\r\n")-1)
	lines := lineBreak.Split(s.text[from:max(from, to)], -1)
	for i := range lines {
		lines[i] = strings.TrimPrefix(lines[i], margin)
	}
	return strings.Join(lines, "\n")
}

// ownEntry finds a key that is written in the mapping itself. The index is -1 if there is none.
func ownEntry(node *yaml.Node, key string) (_ entry, index int) {
	for i := 0; node.Kind == yaml.MappingNode && i < len(node.Content); i += 2 {
		if node.Content[i].Value == key {
			return entry{node.Content[i], node.Content[i+1]}, i
		}
	}
	return entry{}, -1
}
