package dataflow

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/flightlake/flightlake/internal/base/fault"
)

// The changes here replace only the bytes of the entry that they are about. Each makes the same change to the nodes,
// and takes the first spelling that the YAML library reads back as those nodes. So a layout that was not foreseen
// leads to a refusal, and never to a flow that means something else.

var errLayout = fault.Invalid.Errorf("the way that this part is written, as with an alias, allows no such change on the graph; make it in the YAML")

// value is what is to be written: a node, and for a collection the text that it was read from.
type value struct {
	node *yaml.Node
	text string
}

func textValue(text string) value { return value{node: scalar(text, 0)} }

func (s *source) spliced(from, to int, text string) string {
	return s.text[:from] + strings.ReplaceAll(text, "\n", s.newline()) + s.text[max(from, to):]
}

// become takes the first text that holds the nodes as they are now.
func (s *source) become(texts ...string) error {
	for _, text := range texts {
		if next, err := readSource(text); err == nil && sameNodes(next.root, s.root) {
			*s = *next
			return nil
		}
	}
	return errLayout
}

func sameNodes(a, b *yaml.Node) bool {
	isEmpty := func(n *yaml.Node) bool {
		return n.Kind != yaml.AliasNode && len(n.Content) == 0 && (n.Kind == yaml.MappingNode || isNull(n))
	}
	if isEmpty(a) || isEmpty(b) {
		return isEmpty(a) && isEmpty(b)
	}
	if isBlockScalar(a) && isBlockScalar(b) && a.Value == b.Value+"\n" { // It ended the text, and now has a line after it.
		return true
	}
	return a.Kind == b.Kind && a.Value == b.Value && slices.EqualFunc(a.Content, b.Content, sameNodes)
}

func doubleQuoted(text string) string {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out) // YAML reads JSON's strings.
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // A string always has a form.
	return strings.TrimSpace(out.String())
}

// inline returns the ways to write a node on one line, the plainest first.
func inline(node *yaml.Node) []string {
	if node.Kind == yaml.ScalarNode {
		if strings.Contains(node.Value, "\n") {
			return []string{doubleQuoted(node.Value)}
		}
		return []string{node.Value, doubleQuoted(node.Value)}
	}
	var bare func(*yaml.Node) *yaml.Node
	bare = func(n *yaml.Node) *yaml.Node {
		own := &yaml.Node{Kind: n.Kind, Tag: n.Tag, Value: n.Value, Style: n.Style&^(yaml.LiteralStyle|yaml.FoldedStyle) | yaml.FlowStyle}
		if strings.Contains(n.Value, "\n") {
			own.Style = yaml.DoubleQuotedStyle
		}
		for _, part := range n.Content {
			own.Content = append(own.Content, bare(part))
		}
		return own
	}
	text, _ := yaml.Marshal(bare(node)) // Without a text, the change is refused.
	return []string{strings.TrimSpace(string(text))}
}

// spellings returns what may follow the colon of a key, the plainest first. The margin is that of the lines below the key.
func (v value) spellings(margin string, inFlow bool) (all []string) {
	below := func(text string) string {
		lines := strings.Split(strings.TrimSuffix(text, "\n"), "\n")
		for i, line := range lines {
			if line != "" {
				lines[i] = margin + line
			}
		}
		return "\n" + strings.Join(lines, "\n")
	}
	switch text := v.node.Value; {
	case isFlow(v.node):
		all = []string{" " + strings.TrimSpace(v.text)}
	case inFlow:
	case v.node.Kind != yaml.ScalarNode:
		all = []string{below(v.text)}
	case strings.HasSuffix(text, "\n"):
		all = []string{" |" + below(text)}
	case strings.Contains(text, "\n"):
		all = []string{" |-" + below(text)}
	}
	for _, text := range inline(v.node) {
		all = append(all, " "+text)
	}
	return all
}

// margins are those of a block mapping's keys, and of what lies within them.
func (s *source) margins(node *yaml.Node) (own, inner string) {
	if !isBlockCollection(node) {
		return "", "  "
	}
	column, step := node.Content[0].Column-1, 2
	if i := slices.IndexFunc(s.root.Content, isBlockCollection); i >= 0 && s.root.Content[i].Kind == yaml.MappingNode {
		step = max(s.root.Content[i].Content[0].Column-s.root.Content[0].Column, 1)
	}
	return strings.Repeat(" ", column), strings.Repeat(" ", column+step)
}

// at follows keys from the root. It returns nil if one is not written there.
func (s *source) at(path ...string) *yaml.Node {
	node := s.root
	for _, key := range path {
		e, i := ownEntry(node, key)
		if i < 0 {
			return nil
		}
		node = e.value
	}
	return node
}

// set gives a key of the mapping at a path a value. A new key comes last.
func (s *source) set(path []string, key string, v value) error {
	parent := s.at(path...)
	if parent == nil || parent.Kind != yaml.MappingNode {
		return errLayout
	}
	e, i := ownEntry(parent, key)
	if i < 0 {
		return s.insert(parent, key, v)
	}
	_, margin := s.margins(parent)
	from, hasColon := s.pastColon(e.key)
	to, lead := s.entryEnd(e), ""
	if !hasColon {
		lead = ":"
	}
	if e.value.Anchor != "" {
		lead += " &" + e.value.Anchor
	}
	// A comment on the key's line stays there, however many lines the old and the new value have.
	comment, keyLineEnd := "", s.past(restOfLine, from)
	switch {
	case isFlow(parent):
	case isBlockScalar(e.value):
		header := s.past(blockHeader, s.content(e.value))
		comment = s.text[header:s.past(restOfLine, header)]
		to = s.past(restOfLine, to)
	case isBlockCollection(e.value): // Its other comments are part of the text that the user was given to change.
		comment, to = s.text[min(s.past(properties, from), keyLineEnd):keyLineEnd], s.past(restOfLine, to)
		if above := s.text[keyLineEnd:max(keyLineEnd, s.content(e.value))]; strings.Contains(above, "#") {
			comment += lineBreak.ReplaceAllString(strings.TrimRight(above, " \t\r\n"), "\n")
		}
	default:
		comment, to = s.text[to:s.past(restOfLine, to)], s.past(restOfLine, to)
	}
	var texts []string
	for _, spelling := range v.spellings(margin, isFlow(parent)) {
		first, _, _ := strings.Cut(spelling, "\n")
		texts = append(texts, s.spliced(from, to, lead+first+comment+spelling[len(first):]))
	}
	parent.Content[i+1] = v.node
	return s.become(texts...)
}

func (s *source) insert(parent *yaml.Node, key string, v value) error {
	own, margin := s.margins(parent)
	at, lead := s.content(parent)+len("{"), ""
	if n := len(parent.Content); n > 0 {
		last := entry{parent.Content[n-2], parent.Content[n-1]}
		at, lead = s.entryEnd(last), ", "
		if isAbsent(last.value) {
			lead = " , "
		}
		if !isFlow(parent) {
			at, lead = s.past(restOfLine, at), "\n"+own
			if n > 2 && isBlockCollection(v.node) && s.hasGapAbove(last.key) {
				lead = "\n" + lead
			}
		}
	}
	var texts []string
	for _, name := range inline(scalar(key, 0)) {
		for _, spelling := range v.spellings(margin, isFlow(parent)) {
			texts = append(texts, s.spliced(at, at, lead+name+":"+spelling))
		}
	}
	parent.Content = append(parent.Content, scalar(key, 0), v.node)
	return s.become(texts...)
}

// hasGapAbove reports whether an empty line comes before a key and its comments.
func (s *source) hasGapAbove(key *yaml.Node) bool {
	for line := key.Line - 2; line >= 0; line-- {
		if text := strings.TrimSpace(s.text[s.lineStarts[line]:s.lineStarts[line+1]]); !strings.HasPrefix(text, "#") {
			return text == ""
		}
	}
	return false
}

// remove takes a key out with its value. The comments above and below it stay.
func (s *source) remove(path []string, key string) error {
	parent := s.at(path...)
	if parent == nil {
		return errLayout
	}
	e, i := ownEntry(parent, key)
	if i < 0 {
		return errLayout
	}
	from, to := s.start(e.key), s.entryEnd(e)
	lineStart := s.lineStarts[e.key.Line-1]
	if comma := s.past(blanks, to); isFlow(parent) && s.has(comma, ",") {
		to = len(s.text) - len(strings.TrimLeft(s.text[comma+1:], " "))
	} else if isFlow(parent) && i > 0 {
		before := s.entryEnd(entry{parent.Content[i-2], parent.Content[i-1]})
		if strings.Trim(s.text[before:from], " ,") == "" && !isAbsent(parent.Content[i-1]) {
			from = before
		}
	}
	if isAlone := strings.TrimSpace(s.text[lineStart:max(lineStart, from)]+s.text[to:s.past(restOfLine, to)]) == ""; isAlone || !isFlow(parent) {
		from, to = min(from, lineStart), s.past(wholeLine, to)
		// An entry that stood between two empty lines leaves one.
		if above := e.key.Line - 2; above >= 0 && strings.TrimSpace(s.text[s.lineStarts[above]:lineStart]+s.text[to:s.past(restOfLine, to)]) == "" {
			from = s.lineStarts[above]
		}
	}
	parent.Content = slices.Delete(parent.Content, i, i+2)
	return s.become(s.spliced(from, to, ""))
}

// replaceIn changes a part of a scalar's value, and if it can, only that part of its text.
func (s *source) replaceIn(node *yaml.Node, from, to int, text string) error {
	start, end, old := s.content(node), s.end(node), node.Value[from:to]
	var texts []string
	for at := start; old != "" && len(texts) < maxMentions; at += len(old) {
		next := strings.Index(s.text[at:max(at, end)], old)
		if next < 0 {
			break
		}
		at += next
		texts = append(texts, s.spliced(at, at+len(old), text))
	}
	// The likeliest has as many of its like before it as in the value.
	if likely := strings.Count(node.Value[:from], old); likely < len(texts) {
		texts = texts[likely:min(likely+2, len(texts))]
	}
	node.Value, node.Tag = node.Value[:from]+text+node.Value[to:], "!!str"
	for _, spelling := range inline(node) {
		texts = append(texts, s.spliced(start, end, spelling))
	}
	return s.become(texts...)
}
