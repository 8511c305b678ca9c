package catalog

import (
	"context"
	"maps"
	"slices"
)

// pointers holds the location of each table's metadata, by schema and name. It is never changed
// in place, so a transaction can keep one for as long as it likes without holding up the database.
type pointers map[string]map[string]string

// with returns the state after a commit, given the new location for each swap ("" for a drop).
func (p pointers) with(changes Changes, locations []string) (pointers, error) {
	next := maps.Clone(p)
	for _, schema := range changes.CreateSchemas {
		if _, exists := next[schema]; exists {
			return nil, ErrStale
		}
		next[schema] = map[string]string{}
	}
	copied := map[string]bool{}
	for i, swap := range changes.Swaps {
		schema, name := swap.Ident.Schema, swap.Ident.Name
		if tables, exists := next[schema]; !exists || tables[name] != swap.baseVersion() {
			return nil, ErrStale
		}
		if !copied[schema] {
			next[schema], copied[schema] = maps.Clone(next[schema]), true
		}
		if locations[i] == "" {
			delete(next[schema], name)
		} else {
			next[schema][name] = locations[i]
		}
	}
	for _, schema := range changes.DropSchemas {
		if tables, exists := next[schema]; !exists || len(tables) > 0 {
			return nil, ErrStale
		}
		delete(next, schema)
	}
	return next, nil
}

type pointerView struct {
	pointers pointers
	files    metadataFiles
}

func (v pointerView) Schemas(context.Context) ([]string, error) {
	return slices.Sorted(maps.Keys(v.pointers)), nil
}

func (v pointerView) Tables(_ context.Context, schema string) ([]string, error) {
	return slices.Sorted(maps.Keys(v.pointers[schema])), nil
}

func (v pointerView) Load(_ context.Context, ident Ident) (*Table, error) {
	location, ok := v.pointers[ident.Schema][ident.Name]
	if !ok {
		return nil, nil
	}
	return v.files.read(ident, location)
}
