// Package catalog maps names to the current metadata of Iceberg tables, and swaps it atomically.
package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"github.com/flightlake/flightlake/cache"
	"github.com/flightlake/flightlake/internal/storage"
)

// Names that every warehouse has.
const (
	Name          = "lake"
	DefaultSchema = "main"
	TempName      = "temp"
)

// CommitPatience bounds a commit that has been sent, which its caller can no longer cancel.
const CommitPatience = 2 * time.Minute

// ErrStale is from a commit that did not happen because the catalog no longer held its bases.
var ErrStale = errors.New("the catalog has changed")

// Age is how old a State may be.
type Age int

const (
	// Current has every commit so far.
	Current Age = iota
	// Recent may come from the catalog cache. No write may depend on it.
	Recent
)

// Catalog is safe for concurrent use.
type Catalog interface {
	// State returns the catalog's content. Later commits do not change what it has shown.
	State(ctx context.Context, age Age) (State, error)
	// Commit makes all the changes or none. If it cannot tell which, its error is of the class
	// fault.OutcomeUnknown.
	Commit(ctx context.Context, changes Changes) error
	// Place says where a new table goes, given a draft of its metadata, or a new view, given none.
	Place(ctx context.Context, ident Ident, draft table.Metadata) (Place, error)
	Abilities() Abilities
	// SchemaProperties returns those of a schema that exists.
	SchemaProperties(ctx context.Context, schema string) (map[string]string, error)
	// SetSchemaProperties is not part of any commit.
	SetSchemaProperties(ctx context.Context, schema string, set map[string]string, remove []string) error
}

// Lake is a catalog that has been opened.
type Lake interface {
	Catalog
	// CacheStats describes the cache of table metadata.
	CacheStats() cache.Stats
	Close() error
}

// Place is for a new table or view.
type Place struct {
	Location string
	Store    storage.Store
	// UUID is zero unless the catalog has chosen one.
	UUID uuid.UUID
	// Properties are those that the catalog wants the table to have.
	Properties map[string]string
	// Reserved replaces all the above if the catalog has had to create the table already, with no rows.
	// Release must then be called once it is committed or given up. In the latter case that drops it.
	Reserved *Table
	Release  func()
}

// Unplaced is the location of a draft that leaves the choice to the catalog.
const Unplaced = "unplaced"

// State is a catalog at one moment or, unless that is atomic, each part of it as it was at its first
// use. Names in it are exact.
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

// Ident names a table.
type Ident struct{ Schema, Name string }

func (i Ident) String() string { return SchemaLabel(i.Schema) + "." + i.Name }

// Compare orders names by schema, and then by table.
func (i Ident) Compare(other Ident) int {
	return cmp.Or(cmp.Compare(i.Schema, other.Schema), cmp.Compare(i.Name, other.Name))
}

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
	// Check, unless nil, is shown the catalog as it is just before the commit, and can refuse that. No other commit
	// with a Check comes in between: none at all if the catalog is atomic, and otherwise none of this process.
	Check func(context.Context, State) error
	// Term, unless zero, is that of the lease which the commit needs.
	Term int64
}

// Swap replaces one version of a table by another. A nil Base creates the table; a nil Next drops it.
// A Next that already has a Version is adopted as it is.
type Swap struct {
	Ident      Ident
	Base, Next *Table
	// Updates lead to Next from Origin, which is Base or a new table. They are for a catalog that writes the metadata itself.
	Origin  *Table
	Updates []table.Update
	// Purges says that the files of a dropped table are deleted.
	Purges bool
}

// IsEmpty reports whether there is nothing to commit.
func (c Changes) IsEmpty() bool { return len(c.CreateSchemas)+len(c.DropSchemas)+len(c.Swaps) == 0 }

// BaseVersion returns the location of the metadata that is replaced, or "" for a new table.
func (s Swap) BaseVersion() string {
	if s.Base == nil {
		return ""
	}
	return s.Base.Version
}
