package catalog

import (
	"context"
	"maps"
	"slices"
	"strings"
)

// Pointers holds the location of each table's metadata, by schema and name. It is never changed
// in place, so a transaction can keep one for as long as it likes without holding up the database.
type Pointers map[string]map[string]Pointer

// Pointer is the entry of one table or view.
type Pointer struct {
	Location string
	IsView   bool
}

// With returns the state after a commit, given the new location for each swap ("" for a drop).
func (p Pointers) With(changes Changes, locations []string) (Pointers, error) {
	next := maps.Clone(p)
	for _, schema := range changes.CreateSchemas {
		if _, exists := next[schema]; exists {
			return nil, ErrStale
		}
		next[schema] = map[string]Pointer{}
	}
	copied := map[string]bool{}
	for i, swap := range changes.Swaps {
		schema, name := swap.Ident.Schema, swap.Ident.Name
		if tables, exists := next[schema]; !exists || tables[name].Location != swap.BaseVersion() {
			return nil, ErrStale
		}
		if !copied[schema] {
			next[schema], copied[schema] = maps.Clone(next[schema]), true
		}
		if locations[i] == "" {
			delete(next[schema], name)
		} else {
			next[schema][name] = Pointer{locations[i], swap.Next.View != nil}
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

type pointerState struct {
	pointers Pointers
	files    MetadataFiles
	// loaded spares a commit, which holds its table's lock, from parsing again a version that the cache has let go.
	loaded *answers[Ident, *Table]
}

// AsState returns the state that loads tables through files.
func (p Pointers) AsState(files MetadataFiles) State {
	return pointerState{p, files, new(answers[Ident, *Table])}
}

func (v pointerState) Schemas(context.Context) ([]string, error) {
	return slices.Sorted(maps.Keys(v.pointers)), nil
}

func (v pointerState) Tables(_ context.Context, schema string) ([]string, error) {
	return slices.Sorted(maps.Keys(v.pointers[schema])), nil
}

func (v pointerState) Views(ctx context.Context, schema string) ([]string, error) {
	names, err := v.Tables(ctx, schema)
	return slices.DeleteFunc(names, func(name string) bool { return !v.pointers[schema][name].IsView }), err
}

func (v pointerState) Load(ctx context.Context, ident Ident) (*Table, error) {
	entry, ok := v.pointers[ident.Schema][ident.Name]
	if !ok {
		return nil, nil
	}
	return v.loaded.get(ident, func() (*Table, error) { return v.files.Read(ctx, ident, entry.Location) })
}

// pointersOf returns nil for a state that asks its catalog for a table only when that is first loaded.
func pointersOf(state State) Pointers {
	switch state := state.(type) {
	case temporaryState:
		return pointersOf(state.State)
	case pointerState:
		return state.pointers
	}
	return nil
}

// PinnedVersion returns the location of the metadata file that loading a table from a state will read, or "" if the
// state has no such table or is not yet bound to one version of it.
func PinnedVersion(state State, ident Ident) string {
	return pointersOf(state)[ident.Schema][ident.Name].Location
}

// IsCurrent reports whether a state is known to have, under any name, a table whose metadata file has a base name.
func IsCurrent(state State, fileName string) bool {
	for _, tables := range pointersOf(state) {
		for _, entry := range tables {
			if strings.HasSuffix(entry.Location, fileName) {
				return true
			}
		}
	}
	return false
}
