package catalog

import (
	"context"
	"errors"

	"github.com/apache/iceberg-go/table"
	"github.com/apache/iceberg-go/view"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/storage"
)

// Registry is a catalog that keeps the location of each table's metadata file, which the engine
// writes. It must be safe for concurrent use.
//
// A change that finds the registry other than it expects fails with the engine's ErrConflict. An error
// of the engine's other classes also means that nothing was changed. Any other leaves the outcome unknown.
type Registry interface {
	Schemas(ctx context.Context) ([]string, error)
	CreateSchema(ctx context.Context, name string) error
	// DropSchema drops one that is empty.
	DropSchema(ctx context.Context, name string) error
	// Tables tells for each name in a schema whether it is a view's. A schema that does not exist has none.
	Tables(ctx context.Context, schema string) (map[string]bool, error)
	// Lookup returns the location of the metadata of a table or view, or "" if there is none.
	Lookup(ctx context.Context, schema, name string) (string, error)
	// Swap changes one entry, atomically and durably.
	Swap(ctx context.Context, entry Entry) error
	// Rename gives the entry whose location is From a name that is free.
	Rename(ctx context.Context, entry Entry, toSchema, toName string) error
}

// Entry is a change to a Registry.
type Entry struct {
	Schema, Name string
	// From is the location that the entry must have, or "" if it must not exist. To is its next, or "" to drop it.
	From, To string
	// One of these is the metadata at To.
	Table table.Metadata
	View  view.Metadata
}

// OverRegistry returns a catalog whose new tables go under a warehouse. Closing it calls done.
func OverRegistry(r Registry, abilities Abilities, warehouse string, store storage.Store, done func()) Lake {
	files := NewMetadataFiles(store)
	abilities.Recreate = true
	return OverService(&registry{r, warehouse, files, done}, abilities, files)
}

type registry struct {
	Registry
	warehouse string
	files     MetadataFiles
	done      func()
}

func (r *registry) Close() error { r.done(); return nil }

func (r *registry) Load(ctx context.Context, ident Ident) (*Table, error) {
	location, err := r.Lookup(ctx, ident.Schema, ident.Name)
	if location == "" || err != nil {
		return nil, err
	}
	return r.files.Read(ctx, ident, location)
}

func (r *registry) Place(_ context.Context, ident Ident, _ table.Metadata) (Place, error) {
	return NewPlace(r.files.Store, r.warehouse, ident), nil
}

func outcome(err error) error {
	switch kind := fault.KindOf(err); {
	case kind == fault.Conflict:
		return ErrStale
	case err != nil && kind == "":
		return fault.OutcomeUnknown.Errorf("commit to the catalog: %w", err)
	}
	return err
}

func (r *registry) CreateSchema(ctx context.Context, name string) error {
	return outcome(r.Registry.CreateSchema(ctx, name))
}

func (r *registry) DropSchema(ctx context.Context, name string) error {
	return outcome(r.Registry.DropSchema(ctx, name))
}

func (r *registry) Rename(ctx context.Context, from *Table, to Ident) error {
	return outcome(r.Registry.Rename(ctx, Entry{Schema: from.Ident.Schema, Name: from.Ident.Name, From: from.Version}, to.Schema, to.Name))
}

func (r *registry) Swap(ctx context.Context, swaps []Swap) error {
	return r.files.Commit(ctx, swaps, func(_ context.Context, locations []string) error {
		swap := swaps[0]
		entry := Entry{Schema: swap.Ident.Schema, Name: swap.Ident.Name, From: swap.BaseVersion(), To: locations[0]}
		if swap.Next != nil {
			entry.Table, entry.View = swap.Next.Metadata, swap.Next.View
		}
		err := outcome(r.Registry.Swap(ctx, entry))
		// Also a conflict may be that of a retry, somewhere on the way, with our own first attempt.
		if errors.Is(err, fault.OutcomeUnknown) || errors.Is(err, ErrStale) && swap.Next != nil && swap.Next.Version == "" {
			switch now, lookupErr := r.Lookup(ctx, entry.Schema, entry.Name); {
			case lookupErr != nil:
				return fault.OutcomeUnknown.Errorf("commit to the catalog: %w", lookupErr)
			case now == entry.To:
				return nil
			}
		}
		return err
	})
}
