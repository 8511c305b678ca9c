// Package catalogtest checks that an implementation of catalog.Catalog keeps the interface's contract.
//
// It calls the interface directly, with no SQL. To test a new kind of catalog, describe it in a Harness and call Run.
package catalogtest

import (
	"fmt"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/apache/iceberg-go/view"
	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/internal/catalog"
)

// Harness says how to reach a catalog, and how it differs from others in ways that its Abilities do not tell.
type Harness struct {
	// Connect returns a new client of the same catalog each time, and closes it when the test ends.
	Connect func(t *testing.T) catalog.Catalog
	// Temporary tests a session's temporary schema, which has no metadata files and cannot be created or dropped.
	Temporary bool
	// SchemaProperties is true if the catalog stores them.
	SchemaProperties bool
	// LowerCase is true if the catalog stores names in lower case.
	LowerCase bool
	// RefusedNames is a regular expression for the names that the catalog cannot hold. Empty means none.
	RefusedNames string
	// RefusedSchemaNames takes its place for schemas, unless it is empty.
	RefusedSchemaNames string
	// AlteredByStore has the characters that the store changes in a file's name. No name with one of them is tried.
	AlteredByStore string
}

// NotDirectoryNames is the RefusedNames of a catalog that keeps each name as a directory.
const NotDirectoryNames = `^\.|/`

// Connector makes a Harness's Connect from a function that opens a catalog.
func Connector(open func(t *testing.T) (catalog.Lake, error)) func(*testing.T) catalog.Catalog {
	return func(t *testing.T) catalog.Catalog {
		t.Helper()
		lake, err := open(t)
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, lake.Close()) })
		return lake
	}
}

// Run checks each part of the contract in a subtest, with a schema of its own that is dropped afterwards.
func Run(t *testing.T, h Harness) {
	checks := []struct {
		name string
		run  func(*fixture)
		// needsLake is true for a check that does not apply to temporary tables.
		needsLake bool
	}{
		{"schemas", schemas, true},
		{"schema_properties", schemaProperties, true},
		{"odd_schema_names", oddSchemaNames, true},
		{"create_load_list_drop", createLoadListDrop, false},
		{"odd_table_names", oddTableNames, false},
		{"rename", rename, false},
		{"register", register, false},
		{"views", views, false},
		{"unreadable_metadata", unreadableMetadata, true},
		{"stale_commits", staleCommits, false},
		{"race", race, false},
		{"pinned_state", pinnedState, false},
		{"several_tables", severalTables, false},
		{"recreate", recreate, false},
		{"mixed_changes", mixedChanges, true},
		{"check", check, true},
		{"cancelled_commit", cancelledCommit, true},
	}
	a, b := h.Connect(t), h.Connect(t)
	for _, c := range checks {
		if c.needsLake && h.Temporary {
			continue
		}
		t.Run(c.name, func(t *testing.T) {
			f := &fixture{T: t, Harness: h, a: a, b: b, abilities: a.Abilities(), schema: catalog.TempSchema}
			if !h.Temporary {
				f.schema = "contract_" + c.name
				require.NoError(t, f.createSchema(f.schema))
			}
			c.run(f)
			f.clear(f.schema)
		})
	}
}

// fixture writes through client a and reads through client b, so that no check passes on a client's cache alone.
type fixture struct {
	*testing.T
	Harness
	a, b      catalog.Catalog
	abilities catalog.Abilities
	schema    string
}

func (f *fixture) ident(name string) catalog.Ident {
	return catalog.Ident{Schema: f.schema, Name: name}
}

func (f *fixture) commit(swaps ...catalog.Swap) error {
	return f.a.Commit(f.Context(), catalog.Changes{Swaps: swaps})
}

func (f *fixture) createSchema(name string) error {
	return f.a.Commit(f.Context(), catalog.Changes{CreateSchemas: []string{name}})
}

func (f *fixture) dropSchema(name string) error {
	return f.a.Commit(f.Context(), catalog.Changes{DropSchemas: []string{name}})
}

// clear drops a schema's tables and views, and then the schema.
func (f *fixture) clear(schema string) {
	f.Helper()
	for _, name := range f.tablesOf(schema) {
		require.NoError(f, f.commit(dropping(f.loadFrom(f.state(), catalog.Ident{Schema: schema, Name: name}))), name)
	}
	require.Empty(f, f.tablesOf(schema))
	if !f.Temporary {
		require.NoError(f, f.dropSchema(schema))
		require.NotContains(f, f.schemas(), schema)
	}
}

func (f *fixture) state() catalog.State {
	f.Helper()
	state, err := f.b.State(f.Context(), catalog.Current)
	require.NoError(f, err)
	return state
}

func (f *fixture) schemas() []string {
	f.Helper()
	names, err := f.state().Schemas(f.Context())
	require.NoError(f, err)
	return names
}

func (f *fixture) tables() []string { return f.tablesOf(f.schema) }

func (f *fixture) tablesOf(schema string) []string {
	f.Helper()
	names, err := f.state().Tables(f.Context(), schema)
	require.NoError(f, err)
	return names
}

func (f *fixture) views() []string {
	f.Helper()
	names, err := f.state().Views(f.Context(), f.schema)
	require.NoError(f, err)
	return names
}

func (f *fixture) load(name string) *catalog.Table { return f.loadFrom(f.state(), f.ident(name)) }

func (f *fixture) loadFrom(state catalog.State, ident catalog.Ident) *catalog.Table {
	f.Helper()
	t, err := state.Load(f.Context(), ident)
	require.NoError(f, err, ident)
	return t
}

// create makes a table with the column id, and returns it as the other client sees it.
func (f *fixture) create(name string) *catalog.Table {
	f.Helper()
	require.NoError(f, f.commit(f.creating(name)))
	return f.load(name)
}

func (f *fixture) creating(name string) catalog.Swap {
	f.Helper()
	swap, err := f.place(f.ident(name))
	require.NoError(f, err)
	return swap
}

// place asks where a new table goes, and returns the swap that creates it.
func (f *fixture) place(ident catalog.Ident) (catalog.Swap, error) {
	f.Helper()
	metadataAt := func(location string, id uuid.UUID) table.Metadata {
		metadata, err := table.NewMetadataWithUUID(firstSchema(), iceberg.UnpartitionedSpec, table.UnsortedSortOrder, location, iceberg.Properties{"color": "red"}, id)
		require.NoError(f, err)
		return metadata
	}
	place, err := f.a.Place(f.Context(), ident, metadataAt(catalog.Unplaced, uuid.New()))
	if err != nil {
		return catalog.Swap{}, err
	}
	if place.UUID == uuid.Nil {
		place.UUID = uuid.New()
	}
	t := (&catalog.Table{Ident: ident, Store: place.Store}).With(metadataAt(place.Location, place.UUID))
	return catalog.Swap{Ident: ident, Origin: t, Next: t}, nil
}

func firstSchema() *iceberg.Schema {
	return iceberg.NewSchema(0, iceberg.NestedField{ID: 1, Name: "id", Type: iceberg.PrimitiveTypes.Int64})
}

// adding returns the swap that adds a column. That is a change which every catalog, REST too, takes for a conflict with another.
func (f *fixture) adding(base *catalog.Table, column string) catalog.Swap {
	f.Helper()
	field := iceberg.NestedField{ID: base.Metadata.LastColumnID() + 1, Name: column, Type: iceberg.PrimitiveTypes.Int64}
	schema := iceberg.NewSchema(base.Schema.ID+1, append(base.Schema.Fields(), field)...)
	updates := []table.Update{table.NewAddSchemaUpdate(schema), table.NewSetCurrentSchemaUpdate(catalog.JustAdded)}
	builder, err := table.MetadataBuilderFromBase(base.Metadata, base.Version)
	require.NoError(f, err)
	for _, update := range updates {
		require.NoError(f, update.Apply(builder))
	}
	metadata, err := builder.Build()
	require.NoError(f, err)
	return catalog.Swap{Ident: base.Ident, Base: base, Origin: base, Next: base.With(metadata), Updates: updates}
}

func (f *fixture) viewVersion(id int64) *view.Version {
	f.Helper()
	version, err := view.NewVersion(id, 0, []view.Representation{view.NewRepresentation(fmt.Sprintf("SELECT %d AS id", id), "duckdb")}, table.Identifier{catalog.DefaultSchema})
	require.NoError(f, err)
	return version
}

func (f *fixture) creatingView(name string) catalog.Swap {
	f.Helper()
	place, err := f.a.Place(f.Context(), f.ident(name), nil)
	require.NoError(f, err)
	metadata, err := view.NewMetadata(f.viewVersion(1), firstSchema(), place.Location, nil)
	require.NoError(f, err)
	return catalog.Swap{Ident: f.ident(name), Next: &catalog.Table{Ident: f.ident(name), View: metadata, Schema: firstSchema(), Store: place.Store}}
}

func dropping(t *catalog.Table) catalog.Swap {
	return catalog.Swap{Ident: t.Ident, Base: t, Purges: true}
}

// adopting returns the swap that enters a version which is already written under a name.
func adopting(t *catalog.Table, to catalog.Ident) catalog.Swap {
	next := *t
	next.Ident = to
	return catalog.Swap{Ident: to, Next: &next}
}

func renaming(t *catalog.Table, to catalog.Ident) []catalog.Swap {
	return []catalog.Swap{{Ident: t.Ident, Base: t}, adopting(t, to)}
}

func columns(t *catalog.Table) (names []string) {
	for _, field := range t.Schema.Fields() {
		names = append(names, field.Name)
	}
	return names
}
