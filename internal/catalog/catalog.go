// Package catalog maps names to the current metadata of Iceberg tables, and swaps it atomically.
package catalog

import (
	"context"
	"errors"

	"github.com/apache/iceberg-go"
	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"

	"github.com/flightlake/flightlake/scanplan"
)

// Names that every warehouse has.
const (
	Name          = "lake"
	DefaultSchema = "main"
	TempName      = "temp"
)

// ErrStale is from a commit that did not happen because the catalog no longer held its bases.
var ErrStale = errors.New("the catalog has changed")

// Catalog is safe for concurrent use.
type Catalog interface {
	// View returns the catalog as it is now. Later commits do not show in it.
	View(ctx context.Context) (View, error)
	// Commit makes all the changes or none. If it cannot tell which, its error is of the class
	// fault.OutcomeUnknown.
	Commit(ctx context.Context, changes Changes) error
	// Place returns a location that no table has had, and the store that holds it.
	Place(ident Ident) (location string, store Store)
}

// View is one state of a catalog. Names in it are exact.
type View interface {
	Schemas(ctx context.Context) ([]string, error)
	Tables(ctx context.Context, schema string) ([]string, error)
	// Load returns nil if there is no such table.
	Load(ctx context.Context, ident Ident) (*Table, error)
}

// Store holds a table's files. What a call has stored is durable when it returns.
type Store interface {
	iceio.IO
	WriteFile(location string, data []byte) error
	// Import moves finished local files into a directory, keeping their names.
	Import(files []string, dirLocation string) error
	// LocalPath returns the path at which DuckDB can read a file.
	LocalPath(location string) (string, error)
}

// Ident names a table.
type Ident struct{ Schema, Name string }

func (i Ident) String() string { return SchemaLabel(i.Schema) + "." + i.Name }

// SchemaLabel returns a schema's name as users write it.
func SchemaLabel(schema string) string {
	if schema == TempSchema {
		return TempName
	}
	return schema
}

// Table is one version of a table. It is shared, and never changed.
type Table struct {
	Ident Ident
	// Version is the location of the metadata file, or "" before that is written.
	Version  string
	Metadata table.Metadata
	// Schema is the current one, which Metadata would copy on each call.
	Schema *iceberg.Schema
	Store  Store
}

// With returns a new, unwritten version of the table.
func (t *Table) With(metadata table.Metadata) *Table {
	return &Table{Ident: t.Ident, Metadata: metadata, Schema: metadata.CurrentSchema(), Store: t.Store}
}

// Scan describes a scan of the current snapshot.
func (t *Table) Scan(filter scanplan.Filter) scanplan.Scan {
	return scanplan.Scan{IO: t.Store, Metadata: t.Metadata, Schema: t.Schema, Filter: filter}
}

// Changes are one commit.
type Changes struct {
	CreateSchemas, DropSchemas []string
	Swaps                      []Swap
}

// Swap replaces one version of a table by another. A nil Base creates the table; a nil Next drops it.
type Swap struct {
	Ident      Ident
	Base, Next *Table
}

// IsEmpty reports whether there is nothing to commit.
func (c Changes) IsEmpty() bool { return len(c.CreateSchemas)+len(c.DropSchemas)+len(c.Swaps) == 0 }

func (s Swap) baseVersion() string {
	if s.Base == nil {
		return ""
	}
	return s.Base.Version
}
