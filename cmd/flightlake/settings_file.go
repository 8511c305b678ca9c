package main

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
	"go.yaml.in/yaml/v3"

	"github.com/flightlake/flightlake/internal/base/fault"
)

// settingsFile gives a flag its value from the file that --config names, if neither the command
// line nor the environment has.
type settingsFile struct {
	path   string
	values map[string]yaml.Node
	err    error
}

func settingName(flag *kong.Flag) string { return strings.ReplaceAll(flag.Name, "-", "_") }

func (f *settingsFile) Resolve(ctx *kong.Context, _ *kong.Path, flag *kong.Flag) (any, error) {
	if f.values == nil {
		f.values = map[string]yaml.Node{}
		f.err = f.load(ctx)
	}
	node, ok := f.values[settingName(flag)]
	if !ok || node.Tag == "!!null" || variableFor(flag) != "" {
		return nil, nil
	}
	// Values stay text, so that a password such as 0123 or 1e5 is not first read as a number.
	switch _, isUsers := flag.Target.Interface().(users); {
	case isUsers && node.Kind != yaml.ScalarNode:
		text, err := yaml.Marshal(&node)
		return string(text), err
	case node.Kind == yaml.SequenceNode && flag.IsSlice():
		var items []any
		for _, item := range node.Content {
			items = append(items, item.Value)
		}
		return items, nil
	case node.Kind == yaml.MappingNode && flag.IsMap():
		entries := map[string]any{}
		for pair := range slices.Chunk(node.Content, 2) {
			entries[pair[0].Value] = pair[1].Value
		}
		return entries, nil
	case node.Kind != yaml.ScalarNode:
		return nil, fmt.Errorf("%s, line %d: expected a single value", f.path, node.Line)
	}
	return node.Value, nil
}

func (f *settingsFile) load(ctx *kong.Context) error {
	for _, flag := range ctx.Flags() {
		if flag.Name == "config" {
			f.path, _ = ctx.FlagValue(flag).(string)
		}
	}
	if f.path == "" {
		return nil
	}
	data, err := os.ReadFile(f.path)
	if err != nil {
		return err
	}
	if err := yaml.Unmarshal(data, &f.values); err != nil {
		return fmt.Errorf("%s: %w", f.path, err)
	}
	return nil
}

// Validate refuses a key that no command knows. One file can then serve all of them.
func (f *settingsFile) Validate(app *kong.Application) error {
	var known []string
	for _, command := range app.Children {
		for _, flag := range command.Flags {
			known = append(known, settingName(flag))
		}
	}
	for _, key := range slices.Sorted(maps.Keys(f.values)) {
		if !slices.Contains(known, key) {
			return fmt.Errorf("%s, line %d: unknown setting %s%s", f.path, f.values[key].Line, key, fault.Suggest(key, known))
		}
	}
	return f.err
}
