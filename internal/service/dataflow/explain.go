package dataflow

import (
	"cmp"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/sql/syntax"
)

// What a run's record keeps to explain it has no secret, and no value from a row.

const (
	hidden = "…"
	// maxKeptBytes bounds each parameter's value, and the reason, in a record.
	maxKeptBytes = 1000
)

func shortened(text string) string {
	if len(text) <= maxKeptBytes {
		return text
	}
	return strings.ToValidUTF8(text[:maxKeptBytes], "") + hidden
}

// particulars are what can be told of a run from its text, even if that is not a valid flow.
type particulars struct {
	name string
	// parameters have the values that were given, and the other defaults. Secrets has those that are hidden there.
	parameters map[string]string
	secrets    []string
}

func particularsOf(text string, given map[string]string) particulars {
	p := particulars{parameters: map[string]string{}}
	root, unreadable := readYAML(text)
	var connections []string
	if unreadable == nil {
		top, _ := mappingOf(root, "") // Parse reports what is wrong.
		p.name, _ = top.text("name")
		if declared := top.get("parameters"); !isNull(declared) {
			defaults, _ := mappingOf(declared, "")
			for _, e := range defaults {
				if !isNull(e.value) {
					p.parameters[e.key.Value] = e.value.Value
				}
			}
		}
		connections = valuesOf(root, kindPostgres)
	}
	maps.Copy(p.parameters, given)
	for name, value := range p.parameters {
		connects := slices.ContainsFunc(connections, func(connection string) bool { return strings.Contains(connection, "${"+name+"}") })
		if p.parameters[name] = shortened(value); unreadable != nil || connects || syntax.MayHoldSecret(name) || syntax.MayHoldSecret(value) {
			p.parameters[name], p.secrets = hidden, append(p.secrets, value)
		}
	}
	p.secrets = append(p.secrets, connections...)
	return p
}

// valuesOf returns the texts that a key has, at any depth.
func valuesOf(node *yaml.Node, key string) (texts []string) {
	for i, part := range node.Content {
		if node.Kind == yaml.MappingNode && i%2 == 1 && node.Content[i-1].Value == key {
			texts = append(texts, part.Value)
		}
		texts = append(texts, valuesOf(part, key)...)
	}
	return texts
}

func (p particulars) withoutSecrets(message string) string {
	// The longest go first, since one may contain another.
	for _, secret := range slices.SortedFunc(slices.Values(p.secrets), func(a, b string) int { return len(b) - len(a) }) {
		if secret != "" {
			message = strings.ReplaceAll(message, secret, hidden)
		}
	}
	return message
}

// rowMessages are the errors about a row that are known well enough to leave its values out. The first that matches is used.
var rowMessages = []struct {
	pattern *regexp.Regexp
	kept    string
}{
	{regexp.MustCompile(`^(table \S+: )?(column "[^"]*"): the value (?s:.*) (does not fit [A-Za-z ]+)`), "$1$2: a value $3"},
	{regexp.MustCompile(`^(table \S+: )?(column "[^"]*" is NOT NULL)`), "$1$2, but a row has NULL in it"},
	{regexp.MustCompile(`^(table \S+: )?(constraint "[^"]*"), CHECK`), "$1$2 fails for a row"},
	{regexp.MustCompile(`^duplicate key (\([^)]*\)) = `), "duplicate key $1"},
	{regexp.MustCompile(`^(table \S+: )?the source has the key `), "${1}the source has a key more than once"},
	{regexp.MustCompile(`^Conversion Error: Could not convert string (?s:.*)['"] to ([A-Z][A-Z0-9]+)`), "Conversion Error: a text does not convert to $1"},
	{regexp.MustCompile(`^((?:Conversion|Out of Range|IO|Out of Memory) Error):`), "$1"},
}

// quoted matches a value as the readers of users' files show it.
var quoted = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

// withoutRows returns an error that rows may have caused, less anything that could be a value of theirs.
func withoutRows(err error) string {
	if _, isTripped := errors.AsType[tripped](err); isTripped {
		return err.Error()
	}
	kind := fault.KindOf(err)
	if slices.Contains([]fault.Kind{fault.NotFound, fault.Denied, fault.Cancelled, fault.TimedOut, fault.Exhausted, fault.Unavailable}, kind) {
		return err.Error()
	}
	place, cause := "", err.Error()
	blamed, ok := errors.AsType[*stepError](err)
	if ok {
		cause = blamed.error.Error()
		place = strings.TrimSuffix(blamed.Error(), cause)
	}
	for _, known := range rowMessages {
		if match := known.pattern.FindStringSubmatchIndex(cause); match != nil {
			return place + string(known.pattern.ExpandString(nil, known.kept, cause, match))
		}
	}
	if _, isOfFile := errors.AsType[unreadFile](err); isOfFile {
		return place + quoted.ReplaceAllString(cause, `"`+hidden+`"`)
	}
	return place + cmp.Or(string(kind), "internal error") + "; the rest of the message could quote a row, and was not stored"
}

// unreadFile is a client's report of why it could not read a step's files.
type unreadFile struct{ error }

func (u unreadFile) Unwrap() error { return u.error }
