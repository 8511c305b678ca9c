// Package transform writes the SQL that stands for the table functions compare, cdc, lookup,
// temporal_join, validate, joins and those for hierarchies. It runs nothing itself.
//
// The result is ordinary SQL over the user's own names, which is then gated, bound and pruned like
// any other. So each generator must leave a way for a filter on its output to reach its input: it
// numbers no rows, and puts no window over an input whose rows it passes on.
package transform

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/sql/syntax"
)

// Relation is an input of a transform.
type Relation struct {
	// Name is for errors.
	Name string
	// SQL can stand after FROM.
	SQL     string
	Columns []types.Column
	// Keys are those of the table, or if Derived those of the transform that the rows come from.
	Keys    []string
	Derived bool
	// Shape has the options that APPLY has recorded in the table that the rows come from, such as end_column.
	Shape map[string]string
	// Stored says that reading it twice costs only a scan, and gives the same rows.
	Stored bool
	// Collated says that its texts may compare in a way that their types do not show.
	Collated bool
}

// recorded returns the column that the relation's table has recorded for an option, if the relation has that.
func (r *Relation) recorded(option, otherwise string) string {
	if name := r.Shape[option]; name != "" && r.has(name) {
		return name
	}
	return otherwise
}

// openEnd returns the recorded open_end if it is that of a column, or else "".
func (r *Relation) openEnd(column string) string {
	if !strings.EqualFold(r.Shape["end_column"], column) {
		return ""
	}
	return r.Shape["open_end"]
}

// Env answers a generator's questions, as of the place where the call stands.
type Env interface {
	// Relation resolves an argument as it is written.
	Relation(argument string) (*Relation, error)
	Named(name syntax.Name) (*Relation, error)
	// Constants evaluates arguments to JSON.
	Constants(arguments []string) ([]json.RawMessage, error)
	Expression(text string) (syntax.Expression, error)
	Ordering(text string) ([]syntax.Ordering, error)
	Columns(query string) ([]types.Column, error)
	// Count runs a query for one number.
	Count(query string) (int, error)
}

// Result is what a call becomes.
type Result struct {
	Query string
	// Keys are for a transform downstream that is given none.
	Keys []string
}

type function struct {
	// relations are the first parameters.
	relations []string
	options   []string
	generate  func(*call) Result
}

var functions = map[string]function{
	"compare": {[]string{"source", "target"}, []string{
		"keys", "detect_deletes", "before_image", "ignored_columns", "order_column", "tracked_columns", "max_delta", "null_replacement",
		"end_column", "open_end", "check_keys",
	}, compare},
	"cdc":    {[]string{"source"}, []string{"keys", "remap", "compute", "order_column", "check_keys"}, cdc},
	"lookup": {[]string{"source", "lookup"}, []string{"condition", "order_by", "outputs", "keys"}, lookup},
	"temporal_join": {[]string{"first", "second"}, []string{
		"keys", "start_column", "end_column", "kind", "right_keys", "right_start_column", "right_end_column",
	}, temporalJoin},
	"hierarchy_levels": {[]string{"source"}, []string{"child", "parent", "levels"}, hierarchyLevels},
	"hierarchy_edges":  {[]string{"source"}, []string{"levels"}, hierarchyEdges},
	"hierarchy_check":  {[]string{"source"}, []string{"child", "parent"}, hierarchyCheck},
	"validate":         {[]string{"source"}, []string{"fail", "warn", "keys"}, validate},
	"joins":            {nil, []string{"expression"}, joinsCall},
}

// Names returns those of the transforms.
func Names() []string { return slices.Sorted(maps.Keys(functions)) }

// Is reports whether a table function is a transform.
func Is(name string) bool { return functions[name].generate != nil }

// Parameters returns the names of a transform's parameters: first those that take a relation.
func Parameters(name string) (relations, options []string) {
	return functions[name].relations, functions[name].options
}

// Expand returns what a call stands for.
func Expand(env Env, name string, arguments []syntax.Option) (result Result, err error) {
	f := functions[name]
	c := &call{env: env}
	c.read(f, arguments)
	if c.err == nil {
		result = f.generate(c)
	}
	return result, c.err
}

// call is one use of a transform. It keeps the first error, and its methods then return harmless
// values, so that generators need not check.
type call struct {
	env       Env
	relations []*Relation
	options   map[string]json.RawMessage
	err       error
}

func (c *call) fail(err error) {
	if c.err == nil {
		c.err = err
	}
}

func (c *call) failf(format string, args ...any) { c.fail(fault.Invalid.Errorf(format, args...)) }

// column finds the column that an option names.
func (c *call) column(option, name string, r *Relation) types.Column {
	if column, ok := r.find(name); ok {
		return column
	}
	if name == "" {
		c.failf("it needs %s, the name of a column", option)
	}
	c.failf("%s: %s has no column %q%s", option, r.Name, name, fault.Suggest(name, r.names()))
	return types.Column{Name: name}
}

// keys returns those of the argument, else of a transform upstream, else of the first table that has any. All
// the relations have them. A table's primary key may include columns that tell its versions apart.
func (c *call) keys(relations []*Relation, versioning ...string) []string {
	keys := c.list("keys")
	for _, upstream := range []bool{true, false} {
		for _, r := range relations {
			declared := slices.DeleteFunc(slices.Clone(r.Keys), func(key string) bool { return lists(versioning, key) })
			if len(keys) == 0 && r.Derived == upstream && !slices.ContainsFunc(relations, func(r *Relation) bool { return !r.hasAll(declared) }) {
				keys = declared
			}
		}
	}
	if len(keys) == 0 {
		c.failf("it needs keys: give the argument keys, or give the table a PRIMARY KEY")
	}
	return keys
}

// passedKeys are for a transform that has no use for keys but to hand them on.
func (c *call) passedKeys(source *Relation) []string {
	if keys := c.list("keys"); keys != nil {
		return each(keys, func(_ int, key string) string { return c.column("keys", key, source).Name })
	}
	return source.Keys
}

func (r *Relation) names() []string { return types.Names(r.Columns) }

func (r *Relation) find(name string) (types.Column, bool) {
	if i := quote.Match(name, r.names()); i >= 0 {
		return r.Columns[i], true
	}
	return types.Column{}, false
}

func (r *Relation) has(name string) bool { return lists(r.names(), name) }

func (r *Relation) hasAll(names []string) bool {
	return !slices.ContainsFunc(names, func(name string) bool { return !r.has(name) })
}

// shared defines a CTE over a relation that the query reads more than once.
func (r *Relation) shared(name, query string) string {
	if r.Stored {
		return name + " AS NOT MATERIALIZED (" + query + ")"
	}
	return name + " AS MATERIALIZED (" + query + ")"
}

func lists(names []string, name string) bool {
	return slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(other, name) })
}

// parts are what fill puts in the place of each {name}.
type parts map[string]string

// fill makes SQL from a template, in one pass, so that nothing in a user's text is taken for a placeholder.
func (p parts) fill(template string) string {
	var pairs []string
	for name, sql := range p {
		pairs = append(pairs, "{"+name+"}", sql)
	}
	return strings.NewReplacer(pairs...).Replace(strings.TrimSpace(template))
}

func each[T any](items []T, sql func(i int, item T) string) []string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = sql(i, item)
	}
	return texts
}

func commas(lists ...[]string) string { return strings.Join(slices.Concat(lists...), ", ") }

func all(conditions ...[]string) string {
	if joined := strings.Join(slices.Concat(conditions...), " AND "); joined != "" {
		return joined
	}
	return "true"
}

// hidden names a column that only the generated SQL knows.
func hidden(kind string, i int) string { return quote.Name(fmt.Sprint(types.Hidden, kind, i)) }
