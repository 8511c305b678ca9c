package transform

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/sql/mergerule"
	"github.com/flightlake/flightlake/internal/sql/syntax"
)

// read resolves the relations among the arguments, and evaluates the rest. A NULL counts as not given.
func (c *call) read(f function, arguments []syntax.Option) {
	parameters, given := slices.Concat(f.relations, f.options), map[string]string{}
	var names, constants []string
	for i, argument := range arguments {
		if argument.Name != "" {
			i = slices.Index(parameters, argument.Name)
		}
		if i < 0 || i >= len(parameters) {
			c.failf("it has no parameter %s%s", cmp.Or(argument.Name, fmt.Sprint("number ", i+1)),
				cmp.Or(fault.Suggest(argument.Name, parameters), "; it takes "+strings.Join(parameters, ", ")))
			return
		}
		if given[parameters[i]] != "" {
			c.failf("%s is given twice", parameters[i])
		}
		given[parameters[i]] = argument.Value
		if i >= len(f.relations) {
			names, constants = append(names, parameters[i]), append(constants, argument.Value)
		}
	}
	for _, name := range f.relations {
		if given[name] == "" {
			c.failf("it needs a relation as %s, such as 'db.t'", name)
		}
		if c.err != nil {
			return
		}
		relation, err := c.env.Relation(given[name])
		c.fail(err)
		c.relations = append(c.relations, relation)
	}
	c.options = map[string]json.RawMessage{}
	if c.err != nil || names == nil {
		return
	}
	values, err := c.env.Constants(constants)
	c.fail(err)
	for i, value := range values {
		if !isNull(value) {
			c.options[names[i]] = value
		}
	}
}

func isNull(value json.RawMessage) bool { return string(value) == "null" }

// option decodes an argument, and leaves to as it is if there is none.
func (c *call) option(name string, to any, expected string) {
	if value := c.options[name]; value != nil && json.Unmarshal(value, to) != nil {
		c.failf("%s must be %s, not %.100s", name, expected, value)
	}
}

func (c *call) text(name string) (text string) {
	c.option(name, &text, "a text in single quotes")
	return text
}

func (c *call) flag(name string, otherwise bool) bool {
	c.option(name, &otherwise, "true or false")
	return otherwise
}

// list takes a single text for a list of one.
func (c *call) list(name string) (items []string) {
	if bytes.HasPrefix(c.options[name], []byte(`"`)) {
		return []string{c.text(name)}
	}
	c.option(name, &items, "a list of texts, such as ['a', 'b']")
	return items
}

// pair is an entry of a struct or a map. A value that is no text is spelled as one.
type pair struct {
	name, value string
	null        bool
}

// pairs keeps the order in which they are written, which is that of the columns that they make.
func (c *call) pairs(name string) (pairs []pair) {
	c.option(name, new(map[string]any), "names with values, such as {a: 'b'}")
	if c.err != nil || c.options[name] == nil {
		return nil
	}
	decoder := json.NewDecoder(bytes.NewReader(c.options[name]))
	_, _ = decoder.Token() // It has been found to be an object.
	for decoder.More() {
		key, _ := decoder.Token()
		var value json.RawMessage
		_ = decoder.Decode(&value)
		entry := pair{name: fmt.Sprint(key), value: mergerule.ValueText(value), null: isNull(value)}
		if slices.ContainsFunc(pairs, func(other pair) bool { return strings.EqualFold(other.name, entry.name) }) {
			c.failf("%s has %s twice", name, entry.name)
		}
		pairs = append(pairs, entry)
	}
	return pairs
}

// expression checks that a user's SQL can stand in parentheses.
func (c *call) expression(option, text string) syntax.Expression {
	expression, err := c.env.Expression(text)
	if err != nil {
		c.fail(fmt.Errorf("%s: %w", option, err))
	}
	return expression
}
