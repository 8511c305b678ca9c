package catalogtest

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/apache/iceberg-go/view"
	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/catalog"
)

// oddNames mean something in SQL, a URL, a path or a pattern. Some pairs become one name if a catalog decodes or simplifies them.
var oddNames = []string{"MixedCase", "a b", "a+b", "a%20b", "a_b", "a/b", "a.b", "100%", "what?#", `it's "so"`, `back\slash`, "naïve 表", ".hidden", "select", "1st"}

func (f *fixture) oddNames() []string {
	return slices.DeleteFunc(slices.Clone(oddNames), func(name string) bool { return strings.ContainsAny(name, f.AlteredByStore) })
}

// stored returns the name as the catalog keeps it, and false if it matches the pattern of those that are refused.
func (f *fixture) stored(name, refused string) (string, bool) {
	if f.LowerCase {
		name = strings.ToLower(name)
	}
	return name, refused == "" || !regexp.MustCompile(refused).MatchString(name)
}

func schemas(f *fixture) {
	require.Subset(f, f.schemas(), []string{catalog.DefaultSchema, f.schema})
	require.IsIncreasing(f, f.schemas())
	require.ErrorIs(f, f.createSchema(f.schema), catalog.ErrStale)

	require.Empty(f, f.tablesOf("absent"))
	require.Nil(f, f.loadFrom(f.state(), catalog.Ident{Schema: "absent", Name: "t"}))

	// The name begins with that of the first schema, and neither lists the other's tables.
	other := f.schema + "_2"
	require.NoError(f, f.createSchema(other))
	f.create("t")
	require.Empty(f, f.tablesOf(other))
	require.Error(f, f.dropSchema(f.schema), "it has a table")
	require.Equal(f, []string{"t"}, f.tables())

	// A table whose schema is dropped before its commit is refused, or else brings the schema back. It is never out of sight.
	late, err := f.place(catalog.Ident{Schema: other, Name: "late"})
	require.NoError(f, err)
	f.clear(other)
	if err := f.commit(late); err == nil {
		require.Contains(f, f.schemas(), other)
		require.Equal(f, []string{"late"}, f.tablesOf(other))
		require.NoError(f, f.commit(dropping(f.loadFrom(f.state(), late.Ident))))
		if slices.Contains(f.schemas(), other) { // In Java's JDBC catalog such a schema ends with its last table.
			f.clear(other)
		}
	} else {
		require.NotErrorIs(f, err, fault.OutcomeUnknown)
		require.Empty(f, f.tablesOf(other))
	}
}

func schemaProperties(f *fixture) {
	read := func() map[string]string {
		properties, err := f.b.SchemaProperties(f.Context(), f.schema)
		require.NoError(f, err)
		delete(properties, "location") // Some servers add it.
		return properties
	}
	require.Empty(f, read())
	err := f.a.SetSchemaProperties(f.Context(), f.schema, map[string]string{"kept": "it's é", "changed": "1", "removed": "1"}, nil)
	if !f.SchemaProperties {
		require.ErrorIs(f, err, fault.Unsupported)
		return
	}
	require.NoError(f, err)
	require.NoError(f, f.a.SetSchemaProperties(f.Context(), f.schema, map[string]string{"changed": "2"}, []string{"removed", "absent"}))
	require.Equal(f, map[string]string{"kept": "it's é", "changed": "2"}, read())

	f.clear(f.schema)
	require.NoError(f, f.createSchema(f.schema))
	require.Empty(f, read(), "a new schema has none from an earlier one of its name")
}

func oddSchemaNames(f *fixture) {
	before := f.schemas()
	var made []string
	for _, name := range f.oddNames() {
		if strings.Contains(name, ".") && f.abilities.WritesMetadata { // In a REST catalog a dot nests one namespace in another.
			continue
		}
		err := f.createSchema(name)
		stored, ok := f.stored(name, cmp.Or(f.RefusedSchemaNames, f.RefusedNames))
		if !ok {
			require.ErrorIs(f, err, fault.Invalid, name)
			continue
		}
		require.NoError(f, err, name)
		swap, err := f.place(catalog.Ident{Schema: stored, Name: "t"})
		require.NoError(f, err, name)
		require.NoError(f, f.commit(swap), name)
		require.Equal(f, []string{"t"}, f.tablesOf(stored), name)
		made = append(made, stored)
	}
	require.ElementsMatch(f, slices.Concat(before, made), f.schemas())
	for _, name := range made {
		f.clear(name)
	}
}

func createLoadListDrop(f *fixture) {
	require.Empty(f, f.tables())
	swap := f.creating("b")
	require.Nil(f, f.load("b"), "placing a table does not create it")
	require.NoError(f, f.commit(swap))
	f.create("c")
	f.create("a")
	require.Equal(f, []string{"a", "b", "c"}, f.tables())
	require.Empty(f, f.views())

	t := f.load("b")
	require.Equal(f, f.ident("b"), t.Ident)
	require.Equal(f, "table", t.Kind())
	require.Equal(f, swap.Next.UUID(), t.UUID())
	require.Equal(f, swap.Next.Location(), t.Location())
	require.Equal(f, []string{"id"}, columns(t))
	require.Equal(f, "red", t.Properties()["color"])
	require.NotEqual(f, f.load("a").Location(), t.Location())
	require.Nil(f, f.load("B"), "names are exact")

	require.NoError(f, f.commit(f.adding(t, "n")))
	next := f.load("b")
	require.Equal(f, []string{"id", "n"}, columns(next))
	require.Equal(f, t.UUID(), next.UUID())
	require.False(f, catalog.SameVersion(t, next))
	if !f.Temporary {
		written, err := catalog.Read(f.Context(), next.Store, next.Ident, next.Version)
		require.NoError(f, err)
		require.Equal(f, []string{"id", "n"}, columns(written), "the version is the location of its metadata")
	}

	require.NoError(f, f.commit(dropping(next)))
	require.Nil(f, f.load("b"))
	require.Equal(f, []string{"a", "c"}, f.tables())
	again := f.create("b")
	require.NotEqual(f, t.UUID(), again.UUID())
	require.Equal(f, []string{"id"}, columns(again))
}

func oddTableNames(f *fixture) {
	var made []string
	for _, name := range f.oddNames() {
		swap, err := f.place(f.ident(name))
		if err == nil {
			err = f.commit(swap)
		}
		stored, ok := f.stored(name, f.RefusedNames)
		if !ok {
			require.ErrorIs(f, err, fault.Invalid, name)
			continue
		}
		require.NoError(f, err, name)
		t := f.load(stored)
		require.NotNil(f, t, name)
		require.Equal(f, swap.Next.UUID(), t.UUID(), name)
		require.NoError(f, f.commit(f.adding(t, "n")), name)
		made = append(made, stored)
	}
	slices.Sort(made)
	require.Equal(f, made, f.tables())
}

func rename(f *fixture) {
	t, taken := f.create("t"), f.create("taken")
	err := f.commit(renaming(t, f.ident("u"))...)
	if f.abilities.ByDirectory {
		require.ErrorIs(f, err, fault.Unsupported)
		require.Equal(f, []string{"t", "taken"}, f.tables())
		return
	}
	require.NoError(f, err)
	require.Equal(f, []string{"taken", "u"}, f.tables())
	u := f.load("u")
	require.Equal(f, f.ident("u"), u.Ident)
	require.Equal(f, t.UUID(), u.UUID())
	require.Equal(f, t.Location(), u.Location())
	require.ErrorIs(f, f.commit(f.adding(t, "n")), catalog.ErrStale, "a commit to the old name")
	require.ErrorIs(f, f.commit(renaming(t, f.ident("v"))...), catalog.ErrStale)

	err = f.commit(renaming(u, taken.Ident)...)
	require.Error(f, err)
	require.NotErrorIs(f, err, fault.OutcomeUnknown)
	require.True(f, catalog.SameVersion(taken, f.load("taken")))
	require.True(f, catalog.SameVersion(u, f.load("u")))

	if !f.Temporary {
		moved := catalog.Ident{Schema: f.schema + "_2", Name: "u"}
		require.NoError(f, f.createSchema(moved.Schema))
		require.NoError(f, f.commit(renaming(u, moved)...))
		require.Equal(f, []string{"taken"}, f.tables())
		require.NoError(f, f.commit(f.adding(f.loadFrom(f.state(), moved), "n")))
		f.clear(moved.Schema)
	}
}

func register(f *fixture) {
	t := f.create("t")
	err := f.commit(catalog.Swap{Ident: t.Ident, Base: t})
	if f.abilities.ByDirectory {
		require.ErrorIs(f, err, fault.Unsupported, "a drop that keeps the files")
		require.ErrorIs(f, f.commit(adopting(t, f.ident("u"))), fault.Unsupported)
		require.Equal(f, []string{"t"}, f.tables())
		return
	}
	require.NoError(f, err)
	f.create("taken")
	require.ErrorIs(f, f.commit(adopting(t, f.ident("taken"))), catalog.ErrStale)
	require.NoError(f, f.commit(adopting(t, f.ident("u"))), "the refusal has left the metadata file")
	require.Equal(f, t.UUID(), f.load("u").UUID())
	require.NoError(f, f.commit(f.adding(f.load("u"), "n")))
}

func views(f *fixture) {
	first, second, table := f.creatingView("v"), f.creatingView("v"), f.creating("v")
	err := f.commit(first)
	if !f.abilities.Atomic && !f.abilities.Views {
		require.ErrorIs(f, err, fault.Unsupported)
		require.Empty(f, f.tables())
		return
	}
	require.NoError(f, err)
	require.ErrorIs(f, f.commit(second), catalog.ErrStale)
	require.ErrorIs(f, f.commit(table), catalog.ErrStale, "tables and views share their names")
	late := f.creatingView("t")
	f.create("t")
	require.ErrorIs(f, f.commit(late), catalog.ErrStale)
	require.Equal(f, []string{"t", "v"}, f.tables())
	require.Equal(f, []string{"v"}, f.views())

	v := f.load("v")
	require.Equal(f, "view", v.Kind())
	require.Equal(f, []string{"id"}, columns(v))
	require.Equal(f, "SELECT 1 AS id", v.View.CurrentVersion().Representations[0].Sql)

	builder, err := view.MetadataBuilderFromBase(v.View)
	require.NoError(f, err)
	built, err := builder.SetCurrentVersion(f.viewVersion(2), v.Schema).Build()
	require.NoError(f, err)
	require.NoError(f, f.commit(catalog.Swap{Ident: v.Ident, Base: v, Next: &catalog.Table{Ident: v.Ident, View: built.Metadata, Schema: v.Schema, Store: v.Store}}))

	require.NoError(f, f.commit(renaming(f.load("v"), f.ident("w"))...))
	require.Equal(f, []string{"w"}, f.views())
	require.Equal(f, v.UUID(), f.load("w").UUID())
	require.Equal(f, "SELECT 2 AS id", f.load("w").View.CurrentVersion().Representations[0].Sql)
}

func unreadableMetadata(f *fixture) {
	if f.abilities.WritesMetadata { // Then the server reads the file, and the client never does.
		return
	}
	t := f.create("t")
	require.NoError(f, t.Store.Replace(t.Version, []byte("not JSON")))
	f.b = f.Connect(f.T)
	require.Equal(f, []string{"t"}, f.tables())
	_, err := f.state().Load(f.Context(), t.Ident)
	broken, ok := errors.AsType[*catalog.Unreadable](err)
	require.True(f, ok, err)
	require.Equal(f, t.Version, broken.Entry.Version)
	require.NoError(f, f.commit(dropping(broken.Entry)))
	require.Empty(f, f.tables())
}
