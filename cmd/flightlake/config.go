package main

import (
	"fmt"
	"os"
	"regexp"
	"slices"

	"github.com/alecthomas/kong"
	"go.yaml.in/yaml/v3"
)

// hidden is printed in place of a secret.
const hidden = "(hidden)"

var (
	addressPassword = regexp.MustCompile(`(://[^:/@]*:).*(@)|(password=)[^&]*`)
	sparkToken      = regexp.MustCompile(`(?i)(;token=)[^;]*`)
	secretSettings  = []string{"password", "sync-conninfo", "address-key", "cluster-key"}
	secretProperty  = regexp.MustCompile(`(?i)secret|passw|token$|credential|sse\.key|^header\.`)
)

type configCommand struct {
	Server serverSettings `embed:""`
}

// Run prints the settings as YAML, each with where its value came from unless that is the default.
func (c *configCommand) Run(std streams, command *kong.Context) error {
	config, _, err := c.Server.resolve(std.err)
	if err != nil {
		return err
	}
	s := &c.Server.Engine
	s.Place, s.DataDir, s.AllowPath, s.ExportPath = place{config.Warehouse, config.Catalog}, config.DataDir, config.AllowPaths, config.ExportPaths
	s.Threads, s.WriterThreads, s.MaxQueries = config.Threads, config.WriterThreads, config.MaxQueries
	s.FileCacheDir, s.Place.Catalog = config.FileCacheDir, addressPassword.ReplaceAllString(config.Catalog, "${1}${3}"+hidden+"${2}")
	s.AddressProvider, s.AddressURL = config.AddressService.Provider, config.AddressService.URL
	s.SparkURL = sparkToken.ReplaceAllString(s.SparkURL, "${1}"+hidden)
	for key := range s.CatalogProperty {
		if secretProperty.MatchString(key) {
			s.CatalogProperty[key] = hidden
		}
	}
	document := &yaml.Node{Kind: yaml.MappingNode}
	for _, flag := range command.Selected().Flags {
		value := flag.Target.Interface()
		if text, ok := value.(fmt.Stringer); ok {
			value = text.String()
		} else if slices.Contains(secretSettings, flag.Name) && value != "" {
			value = hidden
		}
		key, node := &yaml.Node{Kind: yaml.ScalarNode, Value: settingName(flag)}, &yaml.Node{}
		if err := node.Encode(value); err != nil {
			return err
		}
		node.LineComment = origin(command, flag)
		if len(node.Content) > 0 {
			key.LineComment, node.LineComment = node.LineComment, ""
		}
		document.Content = append(document.Content, key, node)
	}
	encoder := yaml.NewEncoder(std.out)
	encoder.SetIndent(2)
	return encoder.Encode(document)
}

func origin(command *kong.Context, flag *kong.Flag) string {
	if typed(command, flag.Name) {
		return "--" + flag.Name
	}
	if name := variableFor(flag); name != "" {
		return name
	}
	if slices.ContainsFunc(command.Path, func(p *kong.Path) bool { return p.Flag == flag }) {
		return "the file"
	}
	return ""
}

// typed reports whether a flag is on the command line.
func typed(command *kong.Context, name string) bool {
	return slices.ContainsFunc(command.Path, func(p *kong.Path) bool { return p.Flag != nil && p.Flag.Name == name && !p.Resolved })
}

// variableFor returns the environment variable that sets a flag, or "" if none is set.
func variableFor(flag *kong.Flag) string {
	for _, name := range flag.Envs {
		if os.Getenv(name) != "" {
			return name
		}
	}
	return ""
}
