// Package catalog maps names to the current metadata of Iceberg tables, and swaps it atomically.
package catalog

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	iceio "github.com/apache/iceberg-go/io"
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
	// State returns the catalog as it is now. Later commits do not show in it.
	State(ctx context.Context) (State, error)
	// Commit makes all the changes or none. If it cannot tell which, its error is of the class
	// fault.OutcomeUnknown.
	Commit(ctx context.Context, changes Changes) error
	// Place returns a location that no table has had, and the store that holds it.
	Place(ident Ident) (location string, store Store)
}

// State is a catalog at one moment. Names in it are exact.
type State interface {
	Schemas(ctx context.Context) ([]string, error)
	// Tables lists tables and views, which share their names. Views lists the latter alone.
	Tables(ctx context.Context, schema string) ([]string, error)
	Views(ctx context.Context, schema string) ([]string, error)
	// Load returns nil if there is no such table or view. If its metadata cannot be read, the error
	// is an *Unreadable.
	Load(ctx context.Context, ident Ident) (*Table, error)
}

// Unreadable is the error for an entry of the catalog whose metadata is missing or not understood.
type Unreadable struct {
	// Entry has no metadata. It is enough to drop the table.
	Entry *Table
	Cause error
}

func (u *Unreadable) Error() string {
	return fmt.Sprintf("table %s: read %s: %v", u.Entry.Ident, u.Entry.Version, u.Cause)
}

func (u *Unreadable) Unwrap() error { return u.Cause }

// EvenIfUnreadable takes the results of a load, and returns the bare entry in place of an *Unreadable.
func EvenIfUnreadable(t *Table, err error) (*Table, error) {
	if broken, ok := errors.AsType[*Unreadable](err); ok {
		return broken.Entry, nil
	}
	return t, err
}

// Store holds a table's files. What a call has stored is durable when it returns.
type Store interface {
	iceio.IO
	WriteFile(location string, data []byte) error
	// Import moves finished local files into a directory, keeping their names.
	Import(files []string, dirLocation string) error
	// LocalPath returns the path at which DuckDB can read a file.
	LocalPath(location string) (string, error)
	// Identify returns the one name that all spellings of a location share, and whether a file is
	// there. It fails for a spelling that others might take to mean another file.
	Identify(location string) (name string, exists bool, err error)
	// Walk visits the files under a directory, which need not exist. It follows no links.
	Walk(dirLocation string, visit func(location string, info fs.FileInfo)) error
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

// Changes are one commit.
type Changes struct {
	CreateSchemas, DropSchemas []string
	Swaps                      []Swap
}

// Swap replaces one version of a table by another. A nil Base creates the table; a nil Next drops it.
// A Next that already has a Version is adopted as it is.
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
