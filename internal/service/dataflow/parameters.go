package dataflow

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/duckdb"
	"github.com/flightlake/flightlake/internal/sql/syntax"
)

var (
	placeholder = regexp.MustCompile(`\$\$?\{(\w+)\}`)
	number      = regexp.MustCompile(`^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$`)
	// wholeNumber leaves out 007, which is a text.
	wholeNumber = regexp.MustCompile(`^[-+]?(0|[1-9]\d*)$`)
	truth       = regexp.MustCompile(`(?i)^(true|false)$`)
)

// bareForm returns what a value must look like to stand in SQL without quotes, or nil if it is a text.
func bareForm(node *yaml.Node) *regexp.Regexp {
	switch tag := node.ShortTag(); {
	case tag == "!!bool":
		return truth
	case tag == "!!int" && wholeNumber.MatchString(node.Value):
		return wholeNumber
	case tag == "!!float" && number.MatchString(node.Value) && strings.ContainsAny(node.Value, ".eE"):
		return number
	}
	return nil
}

// takeParameters gives each its value, which has the type of its default, and writes that in the place of each ${name}.
func (f *Flow) takeParameters(root, declared *yaml.Node, given map[string]string) (err error) {
	var defaults mapping
	if !isNull(declared) {
		if defaults, err = mappingOf(declared, "parameters"); err != nil {
			return err
		}
	}
	texts := map[string]string{}
	f.values = map[string]string{}
	for _, e := range defaults {
		name, form := e.key.Value, bareForm(e.value)
		text, isGiven := given[name]
		switch {
		case e.value.Kind != yaml.ScalarNode:
			return errorAt(e.value, "parameter %s must be a text, a number or true or false", name)
		case !isGiven && isNull(e.value):
			return errorAt(e.key, "parameter %s has no default, and was given no value", name)
		case !isGiven:
			text = e.value.Value
		case form != nil && !form.MatchString(text):
			return errorAt(e.key, "parameter %s was given %q, which is not of the type of its default, %s", name, text, e.value.Value)
		}
		texts[name], f.values[name] = text, quote.Text(text)
		if form != nil {
			f.values[name] = "(" + text + ")"
		}
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if defaults.get(name) == nil {
			return f.noParameter(name)
		}
	}
	return f.fill(root, declared, texts)
}

func (f *Flow) noParameter(name string) error {
	return fault.Invalid.Errorf("there is no parameter %s%s", name, cmp.Or(fault.Suggest(name, slices.Sorted(maps.Keys(f.values))), "; declare it under parameters"))
}

func (f *Flow) fill(node, except *yaml.Node, texts map[string]string) (err error) {
	if node == except {
		return nil
	}
	filled := placeholder.ReplaceAllStringFunc(node.Value, func(written string) string {
		if strings.HasPrefix(written, "$$") {
			return written[1:]
		}
		name := written[2 : len(written)-1]
		if _, known := texts[name]; !known {
			err = errorAt(node, "%w", f.noParameter(name))
		}
		return texts[name]
	})
	if isWhole := placeholder.FindString(node.Value) == node.Value; filled != node.Value && isWhole && (number.MatchString(filled) || truth.MatchString(filled)) &&
		f.values[node.Value[2:len(node.Value)-1]] != quote.Text(filled) {
		node.Tag, node.Style = "", 0 // It is then read as the number or the truth that the parameter is.
	}
	node.Value = filled
	for _, part := range node.Content {
		err = cmp.Or(err, f.fill(part, except, texts))
	}
	return err
}

// withValues writes the parameters' values into SQL, in the place of each $name.
func (f *Flow) withValues(conn *duckdb.Conn, sql string) (_ string, unknown error) {
	if !strings.Contains(sql, "$") {
		return sql, nil
	}
	sql, err := syntax.ReplaceParameters(conn, sql, func(use syntax.ParameterUse) string {
		if f.values[use.Name] == "" {
			unknown = f.noParameter(use.Name)
		}
		return " " + f.values[use.Name] + " "
	})
	return sql, cmp.Or(err, unknown)
}

// sqlArguments are those of the transforms that hold SQL.
var sqlArguments = []string{"condition", "order_by", "fail", "warn", "compute", "joins"}

// literal spells a value of the file as a transform's argument.
func (f *Flow) literal(conn *duckdb.Conn, node *yaml.Node, holdsSQL bool) (sql string, err error) {
	switch {
	case isNull(node) || node.Kind != yaml.ScalarNode && len(node.Content) == 0:
		return "NULL", nil
	case node.Kind == yaml.ScalarNode && holdsSQL:
		sql, err = f.withValues(conn, node.Value)
		return quote.Text(sql), err
	case bareForm(node) != nil:
		return node.Value, nil
	case node.Kind == yaml.ScalarNode:
		return quote.Text(node.Value), nil
	}
	var items []string
	if node.Kind == yaml.SequenceNode {
		for _, item := range node.Content {
			if sql, err = f.literal(conn, scalar(item.Value, item.Line), holdsSQL); err != nil {
				return "", err
			}
			items = append(items, sql)
		}
		return "[" + strings.Join(items, ", ") + "]", nil
	}
	entries, err := mappingOf(node, "it")
	for _, e := range entries {
		if holdsSQL && isNull(e.value) {
			return "", fault.Invalid.Errorf("%q has no SQL%s", e.key.Value, commaHint)
		}
	}
	for _, e := range entries {
		if sql, err = f.literal(conn, e.value, holdsSQL); err != nil {
			return "", err
		}
		items = append(items, quote.Name(e.key.Value)+": "+sql)
	}
	return "{" + strings.Join(items, ", ") + "}", err
}
