package dataflow

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/duckdb"
)

// maxMentions bounds the places that one renaming changes, since the text is read again after each.
const maxMentions = 500

// Edit is one change to a flow's steps.
type Edit struct {
	// Action is add, remove, rename, connect or set.
	Action string
	Step   string
	// Key is the one to set, or the kind of step to add.
	Key string
	// Value is the key's, the new name, or the step that is to be read. An empty one removes a key.
	Value string
}

type editor struct {
	*source
	mentionFinder
	before Outline
	short  bool
}

// Apply returns the text with the change made, and with every other line as it was. The connection is used only to parse SQL.
func (e Edit) Apply(ctx context.Context, conn *duckdb.Conn, text string) (string, error) {
	before := OutlineOf(ctx, conn, text, nil)
	written, err := readSource(text)
	if err != nil || before.Partial {
		return "", fault.Invalid.Errorf("the text is not YAML as it stands; mend that first")
	}
	ed := &editor{written, mentionFinder{ctx, conn}, before, isShortForm(entriesOf(written.root))}
	step := before.step(e.Step)
	switch {
	case ed.short && e.Action != "set":
		err = fault.Invalid.Errorf("the short form is always one source and its load; for other steps, write the flow with steps")
	case e.Action == "add":
		err = ed.add(e.Step, e.Key, e.Value)
	case step == nil:
		err = fault.NotFound.Errorf("there is no step %s", e.Step)
	case e.Action == "remove":
		err = ed.remove([]string{"steps"}, step.Name)
	case e.Action == "rename":
		err = ed.rename(step, e.Value)
	case e.Action == "connect":
		err = ed.connect(e.Value, step)
	case e.Action == "set":
		err = ed.setField(step, e.Key, e.Value)
	default:
		err = fault.Invalid.Errorf("%q is no change to a flow", e.Action)
	}
	if err != nil {
		return "", err
	}
	return ed.text, nil
}

func (o Outline) step(name string) *StepOutline {
	if i := slices.IndexFunc(o.Steps, func(s StepOutline) bool { return strings.EqualFold(s.Name, name) }); i >= 0 {
		return &o.Steps[i]
	}
	return nil
}

// valueOf reads what the user typed for a key. It is a list or a mapping if it reads as one, unless the key takes only text.
func valueOf(key, text string) value {
	if slices.Contains([]string{kindQuery, kindPostgres, "joins", "condition", "where", "separator", "null"}, key) {
		return textValue(text)
	}
	if read, err := readSource(text); err == nil && (read.root.Kind == yaml.MappingNode || read.root.Kind == yaml.SequenceNode) {
		return value{read.root, text}
	}
	return textValue(text)
}

func (ed *editor) setField(step *StepOutline, key, text string) error {
	path := pathOf(step.Name, ed.short)
	own := ed.at(path...)
	switch {
	case key == "":
		return fault.Invalid.Errorf("a key needs a name")
	case own != nil && isAbsent(own) && !ed.short:
		return ed.set(path[:1], step.Name, valueOf("", inline(scalar(key, 0))[0]+": "+doubleQuoted(text)))
	case text == "" && key != step.Kind && key != "source":
		return ed.remove(path, key)
	}
	return ed.set(path, key, valueOf(key, text))
}

var plainName = regexp.MustCompile(`^[\pL_][\pL\d_]*$`)

// sqlName spells a step's name, in quotes only if a query needs them.
func (ed *editor) sqlName(name string) string {
	if tokens, err := ed.conn.Tokenize(name); plainName.MatchString(name) && err == nil && len(tokens) == 1 {
		if tokens[0].Kind == duckdb.Identifier || ed.parses("FROM "+name) {
			return name
		}
	}
	return quote.Name(name)
}

func (ed *editor) checkNewName(name string, own *StepOutline) error {
	if other := ed.before.step(name); other != nil && other != own {
		return fault.AlreadyExists.Errorf("there is already a step %s", other.Name)
	}
	if !isStepName(name) || strings.ContainsFunc(name, func(r rune) bool { return r < ' ' }) {
		return fault.Invalid.Errorf(badStepName, name)
	}
	return nil
}

// starters are the further keys that a new step gets.
var starters = map[string]string{kindLoad: "\ninto: \"\"\nmode: append\ncreate: true", kindPostgres: "\nquery: \"\""}

// add puts a step last. It reads the input, if there is one and its kind can.
func (ed *editor) add(name, kind, input string) error {
	if err := ed.checkNewName(name, nil); err != nil {
		return err
	} else if !slices.Contains(Kinds(), kind) {
		return fault.Invalid.Errorf("%q is no kind of step", kind)
	} else if len(ed.before.Steps) >= maxSteps {
		return fault.Exhausted.Errorf("a flow has at most %d steps", maxSteps)
	}
	body := kind + `: ""` + starters[kind]
	first := valueOf("", inline(scalar(name, 0))[0]+":\n  "+strings.ReplaceAll(body, "\n", "\n  "))
	var err error
	switch steps := ed.at("steps"); {
	case isAbsent(ed.root):
		text := "steps:" + first.spellings("  ", false)[0] + "\n"
		if ed.text != "" && !strings.ContainsAny(ed.text[len(ed.text)-1:], "\r\n") {
			text = "\n" + text
		}
		ed.root = &yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{scalar("steps", 0), first.node}}
		err = ed.become(ed.spliced(len(ed.text), len(ed.text), text))
	case steps == nil || isNull(steps) || steps.Kind == yaml.MappingNode && len(steps.Content) == 0:
		err = ed.set(nil, "steps", first)
	default:
		err = ed.set([]string{"steps"}, name, valueOf("", body))
	}
	if err != nil || input == "" || kind == kindFile || kind == kindPostgres {
		return err
	}
	ed.before = OutlineOf(ed.ctx, ed.conn, ed.text, nil)
	if ed.before.step(name) == nil {
		return errLayout
	}
	return ed.connect(input, ed.before.step(name))
}

// reaches reports whether one step reads another, directly or not.
func (o Outline) reaches(reader *StepOutline, name string) bool {
	reached := []string{reader.Name}
	for i := 0; i < len(reached); i++ {
		for _, input := range o.step(reached[i]).Inputs {
			if !slices.Contains(reached, input) {
				reached = append(reached, input)
			}
		}
	}
	return slices.Contains(reached, name)
}

// connect has a step read another, in a place that is free, or else in place of its last input.
func (ed *editor) connect(input string, reader *StepOutline) error {
	from, path := ed.before.step(input), pathOf(reader.Name, false)
	switch {
	case from == nil:
		return fault.NotFound.Errorf("there is no step %s", input)
	case slices.Contains(reader.Inputs, from.Name):
		return fault.Invalid.Errorf("%s already reads %s", reader.Name, from.Name)
	case ed.before.reaches(from, reader.Name):
		return fault.Invalid.Errorf("%s cannot read %s, since the steps would form a cycle", reader.Name, from.Name)
	case reader.Kind == kindFile || reader.Kind == kindPostgres || reader.Kind == "":
		return fault.Invalid.Errorf("%s is of a kind that reads no other step", reader.Name)
	}
	name, node := ed.sqlName(from.Name), ed.at(append(path, reader.Kind)...)
	if node == nil || node.Kind == yaml.AliasNode {
		return errLayout
	}
	text := strings.TrimSpace(node.Value)
	switch count := inputCount(reader.Kind); {
	case count == 2:
		return ed.connectPair(path, reader.Kind, node, name)
	case reader.Kind == kindQuery && text == "":
		name = "SELECT * FROM " + name
	case reader.Kind == kindQuery:
		mentions := ed.inStep(kindQuery, mapping{{scalar(kindQuery, 0), node}})
		if len(mentions) != 1 {
			return fault.Invalid.Errorf("only the SQL of %s can say how it reads %s; name %s in its FROM clause", reader.Name, from.Name, name)
		}
		return ed.redirect(mentions[0], name)
	case count == 0 && text != "":
		name = text + " + " + name
	}
	return ed.set(path, reader.Kind, textValue(name))
}

func (ed *editor) connectPair(path []string, kind string, node *yaml.Node, name string) error {
	inputs := slices.DeleteFunc(scalarsOf(node), func(n *yaml.Node) bool { return n.Value == "" })
	if len(inputs) >= 2 {
		return ed.replaceIn(inputs[1], 0, len(inputs[1].Value), name)
	}
	list := &yaml.Node{Kind: yaml.SequenceNode, Content: append(inputs, scalar(name, 0))}
	return ed.set(path, kind, valueOf("", inline(list)[0]))
}

// redirect has a mention name something else.
func (ed *editor) redirect(m mention, name string) error {
	if m.start >= m.end || m.start < 0 || m.end > len(m.node.Value) {
		return fault.Invalid.Errorf("line %d: the name %s cannot be changed there from the graph; change it in the YAML", m.node.Line, m.name)
	}
	if m.needsAlias != nil && m.needsAlias() {
		name += " AS " + ed.sqlName(m.name[strings.LastIndex(m.name, ".")+1:])
	}
	return ed.replaceIn(m.node, m.start, m.end, name)
}

// rename changes the name in the step's readers too, and refuses if any step would then read something else.
func (ed *editor) rename(step *StepOutline, name string) error {
	if err := ed.checkNewName(name, step); err != nil {
		return err
	}
	budget := maxMentions
	for _, reader := range ed.before.Steps {
		for slices.Contains(reader.Inputs, step.Name) && !strings.EqualFold(step.Name, name) {
			mentions := ed.inStep(reader.Kind, entriesOf(ed.at("steps", reader.Name)))
			i := slices.IndexFunc(mentions, func(m mention) bool { return strings.EqualFold(m.name, step.Name) })
			if i < 0 {
				break
			} else if budget--; budget < 0 {
				return fault.Exhausted.Errorf("a step that is named more than %d times must be renamed in the YAML", maxMentions)
			} else if err := ed.redirect(mentions[i], ed.sqlName(name)); err != nil {
				return err
			}
		}
	}
	e, i := ownEntry(ed.at("steps"), step.Name)
	if i < 0 {
		return errLayout
	}
	if err := ed.replaceIn(e.key, 0, len(e.key.Value), name); err != nil {
		return err
	}
	after := OutlineOf(ed.ctx, ed.conn, ed.text, nil)
	for i, was := range ed.before.Steps {
		if len(after.Steps) != len(ed.before.Steps) || !slices.Equal(ed.before.placesOf(was.Inputs), after.placesOf(after.Steps[i].Inputs)) {
			return fault.Invalid.Errorf("with the name %s, the step %s would read something else; choose another, or rename it in the YAML", name, was.Name)
		}
	}
	return nil
}

// placesOf returns the numbers of some steps.
func (o Outline) placesOf(names []string) (places []int) {
	for i, step := range o.Steps {
		if slices.Contains(names, step.Name) {
			places = append(places, i)
		}
	}
	return places
}
