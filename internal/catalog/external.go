package catalog

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/apache/iceberg-go/table"

	"github.com/flightlake/flightlake/cache"
	"github.com/flightlake/flightlake/internal/base/fault"
)

// Service is a catalog that answers one question at a time, and makes one change at a time.
type Service interface {
	Schemas(ctx context.Context) ([]string, error)
	// Tables tells for each name whether it is a view's. A schema that does not exist has none.
	Tables(ctx context.Context, schema string) (map[string]bool, error)
	Load(ctx context.Context, ident Ident) (*Table, error)
	Place(ctx context.Context, ident Ident, draft table.Metadata) (Place, error)

	// These fail as Catalog.Commit does, and are given only what the abilities allow.
	CreateSchema(ctx context.Context, name string) error
	DropSchema(ctx context.Context, name string) error
	Swap(ctx context.Context, swaps []Swap) error
	Rename(ctx context.Context, from *Table, to Ident) error

	Close() error
}

// OverService makes a Lake of a service that reads its metadata through files.
func OverService(service Service, abilities Abilities, files MetadataFiles) Lake {
	return &external{service: service, abilities: abilities, files: files}
}

// fencing is a service that keeps a lease.
type fencing interface {
	// CommitInTerm fails with ErrFenced if the term of the changes is over. It may send them itself.
	CommitInTerm(ctx context.Context, abilities Abilities, changes Changes) (sent bool, err error)
}

type external struct {
	service   Service
	abilities Abilities
	files     MetadataFiles
	// checking is held by a commit that has a Check.
	checking sync.Mutex
}

func (c *external) Abilities() Abilities    { return c.abilities }
func (c *external) CacheStats() cache.Stats { return c.files.Stats() }
func (c *external) Close() error            { return c.service.Close() }

// describedSchemas is a service whose schemas have properties.
type describedSchemas interface {
	SchemaProperties(ctx context.Context, schema string) (map[string]string, error)
	SetSchemaProperties(ctx context.Context, schema string, set map[string]string, remove []string) error
}

func (c *external) SchemaProperties(ctx context.Context, schema string) (map[string]string, error) {
	if service, ok := c.service.(describedSchemas); ok {
		return service.SchemaProperties(ctx, schema)
	}
	return map[string]string{}, nil
}

func (c *external) SetSchemaProperties(ctx context.Context, schema string, set map[string]string, remove []string) error {
	if service, ok := c.service.(describedSchemas); ok {
		return service.SetSchemaProperties(ctx, schema, set, remove)
	}
	return fault.Unsupported.Errorf("set the properties of a schema in the %s catalog itself", c.abilities.Name)
}

func (c *external) Place(ctx context.Context, ident Ident, draft table.Metadata) (Place, error) {
	if err := c.prepareSchema(ctx, ident.Schema); err != nil {
		return Place{}, err
	}
	return c.service.Place(ctx, ident, draft)
}

// prepareSchema creates the default schema, which is always listed, when its first table comes.
func (c *external) prepareSchema(ctx context.Context, schema string) error {
	if schema != DefaultSchema {
		return nil
	}
	names, err := c.service.Schemas(ctx)
	if err == nil && !slices.Contains(names, schema) {
		if err = c.service.CreateSchema(ctx, schema); errors.Is(err, ErrStale) {
			return nil
		} else if err != nil { // Whatever became of the schema, the caller's own commit has not begun.
			return fmt.Errorf("create the schema %s: %s", schema, err.Error())
		}
	}
	return err
}

func (c *external) Commit(ctx context.Context, changes Changes) error {
	if err := c.abilities.Check(changes); err != nil {
		return err
	}
	for _, swap := range changes.Swaps {
		if swap.Base == nil && swap.Next.Version != "" { // It has not come through Place.
			if err := c.prepareSchema(ctx, swap.Ident.Schema); err != nil {
				return err
			}
		}
	}
	if changes.Check != nil {
		c.checking.Lock()
		defer c.checking.Unlock()
		if err := changes.Check(ctx, &pinning{service: c.service}); err != nil {
			return err
		}
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), CommitPatience)
	defer cancel()
	if service, ok := c.service.(fencing); ok && changes.Term != 0 {
		if sent, err := service.CommitInTerm(ctx, c.abilities, changes); sent || err != nil {
			return err
		}
	}
	switch from, to, renames := changes.rename(); {
	case renames:
		return c.service.Rename(ctx, from, to)
	case len(changes.CreateSchemas) > 0:
		return c.service.CreateSchema(ctx, changes.CreateSchemas[0])
	case len(changes.DropSchemas) > 0:
		return c.service.DropSchema(ctx, changes.DropSchemas[0])
	}
	return c.service.Swap(ctx, changes.Swaps)
}

func (c *external) State(context.Context, Age) (State, error) {
	return &pinning{service: c.service}, nil
}

// pinning remembers each answer of a service.
type pinning struct {
	service  Service
	schemas  answers[struct{}, []string]
	listings answers[string, map[string]bool]
	loaded   answers[Ident, *Table]
}

// answers keeps the first one to each question. An error is no answer, unless it is for an entry that is there.
type answers[K comparable, V any] struct{ known sync.Map }

type answer[V any] struct {
	value V
	err   error
}

func (a *answers[K, V]) get(key K, ask func() (V, error)) (V, error) {
	found, ok := a.known.Load(key)
	if !ok {
		value, err := ask()
		if _, isEntry := errors.AsType[*Unreadable](err); err != nil && !isEntry {
			return value, err
		}
		found, _ = a.known.LoadOrStore(key, answer[V]{value, err})
	}
	return found.(answer[V]).value, found.(answer[V]).err
}

func (p *pinning) Schemas(ctx context.Context) ([]string, error) {
	names, err := p.schemas.get(struct{}{}, func() ([]string, error) { return p.service.Schemas(ctx) })
	return slices.Compact(slices.Sorted(slices.Values(append(slices.Clip(names), DefaultSchema)))), err
}

func (p *pinning) list(ctx context.Context, schema string) (map[string]bool, error) {
	return p.listings.get(schema, func() (map[string]bool, error) { return p.service.Tables(ctx, schema) })
}

func (p *pinning) Tables(ctx context.Context, schema string) ([]string, error) {
	isView, err := p.list(ctx, schema)
	return slices.Sorted(maps.Keys(isView)), err
}

func (p *pinning) Views(ctx context.Context, schema string) ([]string, error) {
	isView, err := p.list(ctx, schema)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(isView)), func(name string) bool { return !isView[name] }), err
}

func (p *pinning) Load(ctx context.Context, ident Ident) (*Table, error) {
	return p.loaded.get(ident, func() (*Table, error) { return p.service.Load(ctx, ident) })
}
