// Package bind connects the names in a user's query to pruned scans of Iceberg tables.
//
// DuckDB's catalog holds nothing of the lake. Bind resolves each name itself, and puts a relation
// in its place. Plan then has DuckDB optimize the query with a probe behind each relation, turns the
// filters that reach the probes into lists of files, and redefines the relations to read those.
// The same text then runs, and DuckDB applies every filter again.
package bind

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/commit"
	"github.com/flightlake/flightlake/internal/deletes"
	"github.com/flightlake/flightlake/internal/duckdb"
	"github.com/flightlake/flightlake/internal/fault"
	"github.com/flightlake/flightlake/internal/footer"
	"github.com/flightlake/flightlake/internal/gate"
	"github.com/flightlake/flightlake/internal/quote"
	"github.com/flightlake/flightlake/internal/syntax"
	"github.com/flightlake/flightlake/internal/types"
)

// Shared is what all statements of a server have in common.
type Shared struct {
	Gate    *gate.Gate
	Layouts *footer.Layouts
	Deletes *deletes.Reader
}

// Scope is what the names in one run of one statement refer to.
type Scope struct {
	*Shared
	// Conn must be in a DuckDB transaction, so that now() is the same when pruning and when running.
	Conn   *duckdb.Conn
	Txn    *commit.Txn
	Params duckdb.Params
	// Schema is the current schema.
	Schema string
	// Input is what input() reads, if the statement came with a stream.
	Input *Input
	// Streaming lets a simple query read Input as it arrives, instead of staging it. The statement
	// can then not run again.
	Streaming bool
	// Target is what TargetName refers to.
	Target *Target
	// NoPruning reads every file, to check pruning against.
	NoPruning bool
	// NoConditions says that queries have none that could prune, beyond the Target's filter.
	NoConditions bool
	// ReadOnly says that no commit depends on exactly which rows the statement could have read.
	ReadOnly bool

	// internal maps the names that Stage and Define gave out to what DuckDB knows them by.
	internal map[string]string
	staged   []string
}

// FindSchema resolves a schema's name. It returns "" if there is no such schema.
func (s *Scope) FindSchema(ctx context.Context, name syntax.Name) (string, error) {
	plain, err := SchemaName(name)
	if err != nil {
		return "", err
	}
	schemas, err := s.Txn.Schemas(ctx)
	if i := quote.Match(plain, schemas); i >= 0 {
		return schemas[i], nil
	}
	return "", err
}

// SchemaName returns a schema's name without the catalog's.
func SchemaName(name syntax.Name) (string, error) {
	if len(name) > 2 || len(name) == 2 && !strings.EqualFold(name[0], catalog.Name) {
		return "", fault.NotFound.Errorf("no catalog %s; the only one is %s", name[:len(name)-1], catalog.Name)
	}
	return name[len(name)-1], nil
}

// ResolveSchema is FindSchema for a schema that must exist.
func (s *Scope) ResolveSchema(ctx context.Context, name syntax.Name) (string, error) {
	schema, err := s.FindSchema(ctx, name)
	if schema == "" && err == nil {
		schemas, _ := s.Txn.Schemas(ctx)
		err = fault.NotFound.Errorf("no schema %s%s", name, fault.Suggest(name[len(name)-1], schemas))
	}
	return schema, err
}

// searchPath returns the schemas in which a table's name may be found. New tables go into the last.
func (s *Scope) searchPath(ctx context.Context, name syntax.Name) ([]string, error) {
	qualifier := name[:len(name)-1]
	switch spelled := strings.ToLower(qualifier.String()); {
	case len(qualifier) == 0:
		current, err := s.ResolveSchema(ctx, syntax.Name{s.Schema})
		return []string{catalog.TempSchema, current}, err
	case spelled == catalog.TempName+"."+catalog.DefaultSchema:
		return []string{catalog.TempSchema}, nil
	case spelled == catalog.TempName || spelled == catalog.Name:
		// A schema of that name, which another engine may have made, goes first.
		if schema, err := s.FindSchema(ctx, qualifier); schema != "" || err != nil {
			return []string{schema}, err
		}
		if spelled == catalog.TempName {
			return []string{catalog.TempSchema}, nil
		}
		qualifier = syntax.Name{s.Schema}
	}
	schema, err := s.ResolveSchema(ctx, qualifier)
	return []string{schema}, err
}

// Locate resolves a table's name for a statement that may create it, and returns the table if it
// exists. Unlike Resolve it sees temporary tables only if asked, and then no others.
func (s *Scope) Locate(ctx context.Context, name syntax.Name, temporary bool) (catalog.Ident, *catalog.Table, error) {
	path, err := s.searchPath(ctx, name)
	if err != nil {
		return catalog.Ident{}, nil, err
	}
	if temporary && path[0] != catalog.TempSchema {
		return catalog.Ident{}, nil, fault.Invalid.Errorf("a temporary table has no schema; write %s, not %s", name[len(name)-1], name)
	}
	if temporary {
		path = path[:1]
	}
	return s.lookup(ctx, path[len(path)-1], name[len(name)-1])
}

func (s *Scope) lookup(ctx context.Context, schema, name string) (catalog.Ident, *catalog.Table, error) {
	ident := catalog.Ident{Schema: schema, Name: name}
	if table, err := s.Txn.Table(ctx, ident); table != nil || err != nil {
		return ident, table, err
	}
	names, err := s.Txn.Tables(ctx, schema)
	if i := quote.Match(name, names); i >= 0 {
		return s.lookup(ctx, schema, names[i])
	}
	return ident, nil, err
}

// Resolve finds a table. If there is none, the error is of the class fault.NotFound.
func (s *Scope) Resolve(ctx context.Context, name syntax.Name) (*catalog.Table, error) {
	path, err := s.searchPath(ctx, name)
	if err != nil {
		return nil, fmt.Errorf("table %s: %w", name, err)
	}
	var ident catalog.Ident
	for _, schema := range path {
		var table *catalog.Table
		if ident, table, err = s.lookup(ctx, schema, name[len(name)-1]); table != nil || err != nil {
			return table, err
		}
	}
	return nil, s.NoTable(ctx, ident)
}

// NoTable returns the error for a missing table. It suggests the nearest name, looking in the
// table's own schema first.
func (s *Scope) NoTable(ctx context.Context, ident catalog.Ident) error {
	schemas, _ := s.Txn.Schemas(ctx)
	for _, schema := range slices.Concat([]string{ident.Schema, catalog.TempSchema}, schemas) {
		names, _ := s.Txn.Tables(ctx, schema)
		if nearest := fault.Nearest(ident.Name, names); nearest != "" {
			return fault.NotFound.Errorf("no table %s; did you mean %s?", ident, catalog.Ident{Schema: schema, Name: nearest})
		}
	}
	return fault.NotFound.Errorf("no table %s", ident)
}

// Stage runs a planned query once, into a table that spills to disk, and returns that table's name
// and row count. Queries bound in this scope may use the name.
func (s *Scope) Stage(ctx context.Context, query string) (name string, rows int64, err error) {
	name = s.newName()
	rows, err = s.Conn.Exec(ctx, "CREATE TEMP TABLE "+name+" AS "+query, s.Params)
	s.internal[name], s.staged = name, append(s.staged, name)
	return name, rows, err
}

// Define gives a name to a planned query, for use in queries that are yet to pass the gate.
func (s *Scope) Define(query string) string {
	name := s.newName()
	s.internal[name] = "(" + query + ")"
	return name
}

func (s *Scope) newName() string {
	if s.internal == nil {
		s.internal = map[string]string{}
	}
	return quote.Name(fmt.Sprint(types.Hidden, "rows", len(s.internal)))
}

// Unstage frees the staged tables.
func (s *Scope) Unstage(ctx context.Context) error {
	for _, name := range s.staged {
		if _, err := s.Conn.Exec(ctx, "DROP TABLE "+name, nil); err != nil {
			return err
		}
	}
	s.internal, s.staged = nil, nil
	return nil
}
