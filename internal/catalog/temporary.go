package catalog

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"github.com/flightlake/flightlake/internal/storage"
	"github.com/flightlake/flightlake/internal/storage/localio"
)

// TempSchema holds a session's temporary tables. SQL calls it temp, and no listing of schemas has it.
const TempSchema = "\x00temp"

// Temporary adds one session's temporary tables to a catalog. They are ordinary Iceberg tables,
// but their metadata stays in memory, and their files are never synced.
type Temporary struct {
	Catalog
	dir string

	mu     sync.Mutex
	tables map[string]*Table // Replaced, never changed.
}

// WithTemporary returns lake with a TempSchema whose files go under dir.
func WithTemporary(lake Catalog, dir string) *Temporary {
	return &Temporary{Catalog: lake, dir: dir, tables: map[string]*Table{}}
}

// Place implements Catalog.
func (c *Temporary) Place(ctx context.Context, ident Ident, draft table.Metadata) (Place, error) {
	if ident.Schema != TempSchema {
		return c.Catalog.Place(ctx, ident, draft)
	}
	return NewPlace(storage.Store{Disk: localio.FS{Volatile: true}}, c.dir, ident), nil
}

// State implements Catalog.
func (c *Temporary) State(ctx context.Context, age Age) (State, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	lake, err := c.Catalog.State(ctx, age)
	return temporaryState{lake, c.tables}, err
}

// Commit implements Catalog. The lake goes first, since the rest cannot then fail.
func (c *Temporary) Commit(ctx context.Context, changes Changes) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	tables, swaps := maps.Clone(c.tables), changes.Swaps
	changes.Swaps = nil
	for _, swap := range swaps {
		switch name := swap.Ident.Name; {
		case swap.Ident.Schema != TempSchema:
			changes.Swaps = append(changes.Swaps, swap)
		case tables[name] != swap.Base:
			return ErrStale
		case swap.Next == nil:
			delete(tables, name)
		default:
			next := *swap.Next
			next.Version = uuid.NewString()
			tables[name] = &next
		}
	}
	if !changes.IsEmpty() {
		if err := c.Catalog.Commit(ctx, changes); err != nil {
			return err
		}
	}
	c.tables = tables
	return nil
}

type temporaryState struct {
	State
	tables map[string]*Table
}

func (v temporaryState) Tables(ctx context.Context, schema string) ([]string, error) {
	if schema != TempSchema {
		return v.State.Tables(ctx, schema)
	}
	return slices.Sorted(maps.Keys(v.tables)), nil
}

func (v temporaryState) Views(ctx context.Context, schema string) ([]string, error) {
	if schema != TempSchema {
		return v.State.Views(ctx, schema)
	}
	names, err := v.Tables(ctx, schema)
	return slices.DeleteFunc(names, func(name string) bool { return v.tables[name].View == nil }), err
}

func (v temporaryState) Load(ctx context.Context, ident Ident) (*Table, error) {
	if ident.Schema != TempSchema {
		return v.State.Load(ctx, ident)
	}
	return v.tables[ident.Name], nil
}
