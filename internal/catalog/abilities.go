package catalog

import (
	"context"
	"slices"

	"github.com/flightlake/flightlake/internal/base/fault"
)

// Abilities say what a catalog can commit as one.
type Abilities struct {
	// Name is for errors.
	Name string
	// Atomic means any changes together, and a State that is one moment. It makes the rest moot.
	Atomic bool
	// SeveralTables means new versions of several tables that exist.
	SeveralTables bool
	Views         bool
	// Recreate means another table under the name of one that is dropped.
	Recreate bool
	// ByDirectory means that a table's name is that of its directory. So it cannot be renamed or
	// registered, and the names of its metadata files are used again after a drop.
	ByDirectory bool
	// WritesMetadata means that the catalog's server writes the metadata files, and so also removes the old ones.
	WritesMetadata bool
	// AwaitTurn, unless nil, queues a commit behind those of other servers to the same tables. Without it they race,
	// and a server that commits all the time can win every race.
	AwaitTurn func(ctx context.Context, tables []Ident) (release func())
}

// Check refuses changes that the catalog cannot make all at once.
func (a Abilities) Check(c Changes) error {
	if a.Atomic {
		return nil
	}
	refuse := func(what, remedy string) error {
		return fault.Unsupported.Errorf("the %s catalog cannot %s; %s", a.Name, what, remedy)
	}
	c.Swaps = slices.DeleteFunc(slices.Clone(c.Swaps), func(s Swap) bool { return s.Ident.Schema == TempSchema })
	const oneByOne = "commit one change at a time"
	switch _, _, renames := c.rename(); {
	case renames && a.ByDirectory:
		return refuse("rename", "copy the table with CREATE TABLE … AS")
	case renames:
		return nil
	case len(c.CreateSchemas)+len(c.DropSchemas) > 0 && len(c.CreateSchemas)+len(c.DropSchemas)+len(c.Swaps) > 1:
		return refuse("create or drop a schema in one commit with anything else", oneByOne)
	case len(c.Swaps) > 1 && !a.SeveralTables:
		return refuse("change two tables in one commit, or rename one and change it", oneByOne)
	case len(c.Swaps) > 1 && slices.ContainsFunc(c.Swaps, func(s Swap) bool { return !s.KeepsTable() || s.Next.View != nil }):
		return refuse("create, drop or rename a table or view in one commit with another change", oneByOne)
	}
	for _, s := range c.Swaps {
		switch {
		case s.Next == nil && a.ByDirectory && !s.Purges:
			return refuse("drop a table and leave its files, which the next of that name would share", "add PURGE")
		case s.Next == nil:
		case s.Next.View != nil && !a.Views:
			return refuse("hold views", "a temporary one works")
		case s.Next.Version != "" && a.ByDirectory:
			return refuse("register a table", "it has those in its own directories")
		case s.Base != nil && !s.KeepsTable() && !a.Recreate:
			return refuse("drop a table and use its name again in one commit", "use CREATE OR REPLACE")
		}
	}
	return nil
}

// KeepsTable reports whether the swap writes a new version of a table that exists.
func (s Swap) KeepsTable() bool {
	return s.Base != nil && s.Next != nil && s.Next.Version == "" && s.Base.UUID() == s.Next.UUID()
}

// rename reports whether all that the changes do is to give a table another name.
func (c Changes) rename() (from *Table, to Ident, ok bool) {
	if len(c.Swaps) != 2 || len(c.CreateSchemas)+len(c.DropSchemas) > 0 {
		return nil, to, false
	}
	for i, dropped := range c.Swaps {
		if added := c.Swaps[1-i]; dropped.Next == nil && added.Base == nil && added.Next.Version == dropped.Base.Version {
			return dropped.Base, added.Ident, true
		}
	}
	return nil, to, false
}
