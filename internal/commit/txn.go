// Package commit turns changes to tables into Iceberg snapshots, and commits them together.
//
// A transaction is a view of the catalog plus a log of steps. Reading a table replays its steps on
// the pinned version. Committing replays them on the latest version instead, once validate has
// shown that nothing they relied on differs between the two, and then swaps the catalog's pointers.
// If another process swapped first, it starts over from the then latest version.
//
// iceberg-go's own retry is not used: it accepts races that lose deletes and duplicate rows.
package commit

import (
	"context"
	"slices"

	"github.com/apache/iceberg-go/table"

	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/scanplan"
)

// Committer is what the transactions of one process share.
type Committer struct {
	planner *scanplan.Planner
	locks   locks
}

// NewCommitter returns a committer that reads manifests through planner.
func NewCommitter(planner *scanplan.Planner) *Committer { return &Committer{planner: planner} }

// Txn sees the catalog as of its start, and its own steps. It is not safe for concurrent use.
// End it with Commit or Rollback.
type Txn struct {
	*Committer
	catalog catalog.Catalog
	view    catalog.View
	steps   []step
	reads   map[catalog.Ident][]scanplan.Filter
	drafts  map[catalog.Ident]*draft
	held    map[catalog.Ident]func()
}

// step is one entry of the log. A step on a schema has an empty table name.
type step struct {
	ident        catalog.Ident
	createSchema bool
	create       *catalog.Table
	drop, purge  bool
	updates      []table.Update
	change       *Change
}

// Begin starts a transaction. It first waits for its turn at the tables in exclusive, and keeps
// other commits of this process off them until it ends, so that it cannot lose to them.
func (c *Committer) Begin(ctx context.Context, cat catalog.Catalog, exclusive ...catalog.Ident) (*Txn, error) {
	t := &Txn{
		Committer: c, catalog: cat,
		reads: map[catalog.Ident][]scanplan.Filter{}, drafts: map[catalog.Ident]*draft{}, held: map[catalog.Ident]func(){},
	}
	err := t.lock(ctx, exclusive)
	if err == nil {
		t.view, err = cat.View(ctx)
	}
	if err != nil {
		t.Rollback()
		return nil, err
	}
	return t, nil
}

// Planner returns the planner whose cache the transaction uses.
func (t *Txn) Planner() *scanplan.Planner { return t.planner }

// Place returns a location for a new table, and its store.
func (t *Txn) Place(ident catalog.Ident) (string, catalog.Store) { return t.catalog.Place(ident) }

// Schemas lists the schemas.
func (t *Txn) Schemas(ctx context.Context) ([]string, error) {
	names, err := t.view.Schemas(ctx)
	for _, s := range t.steps {
		if s.ident.Name == "" {
			names = setMember(names, s.ident.Schema, s.createSchema)
		}
	}
	return names, err
}

// Tables lists the tables of a schema.
func (t *Txn) Tables(ctx context.Context, schema string) ([]string, error) {
	names, err := t.view.Tables(ctx, schema)
	for _, s := range t.steps {
		if s.ident.Schema == schema && s.ident.Name != "" {
			names = setMember(names, s.ident.Name, !s.drop)
		}
	}
	return names, err
}

func setMember(sorted []string, name string, present bool) []string {
	switch i, found := slices.BinarySearch(sorted, name); {
	case present && !found:
		return slices.Insert(sorted, i, name)
	case !present && found:
		return slices.Delete(sorted, i, i+1)
	}
	return sorted
}

// Table returns a table with the transaction's steps applied, or nil if there is none.
func (t *Txn) Table(ctx context.Context, ident catalog.Ident) (*catalog.Table, error) {
	d := t.drafts[ident]
	if d == nil {
		base, err := t.view.Load(ctx, ident)
		if err != nil {
			return nil, err
		}
		d = newDraft(base)
		t.drafts[ident] = d
	}
	if err := d.catchUp(ctx, t.planner, t.stepsOf(ident)); err != nil {
		return nil, err
	}
	return d.current, nil
}

func (t *Txn) stepsOf(ident catalog.Ident) []step {
	var steps []step
	for _, s := range t.steps {
		if s.ident == ident {
			steps = append(steps, s)
		}
	}
	return steps
}

// NoteRead records that the transaction may have seen the rows of a table that filter wants.
func (t *Txn) NoteRead(ident catalog.Ident, filter scanplan.Filter) {
	reads := t.reads[ident]
	if filter.WantsAll() {
		t.reads[ident] = []scanplan.Filter{filter}
	} else if len(reads) == 0 || !reads[0].WantsAll() {
		t.reads[ident] = append(reads, filter)
	}
}

// CreateSchema adds a schema that does not exist.
func (t *Txn) CreateSchema(name string) {
	t.steps = append(t.steps, step{ident: catalog.Ident{Schema: name}, createSchema: true})
}

// DropSchema removes an empty schema.
func (t *Txn) DropSchema(name string) {
	t.steps = append(t.steps, step{ident: catalog.Ident{Schema: name}, drop: true})
}

// Create adds a table that does not exist.
func (t *Txn) Create(created *catalog.Table) {
	t.steps = append(t.steps, step{ident: created.Ident, create: created})
}

// Drop removes a table. With purge, its files are deleted once the transaction has committed.
func (t *Txn) Drop(ident catalog.Ident, purge bool) {
	t.steps = append(t.steps, step{ident: ident, drop: true, purge: purge})
}

// Redefine changes a table's definition.
func (t *Txn) Redefine(ident catalog.Ident, updates []table.Update) {
	t.steps = append(t.steps, step{ident: ident, updates: updates})
}

// Apply adds a snapshot, and returns its id. The transaction now owns the change's new files, and
// deletes them unless it commits.
func (t *Txn) Apply(target *catalog.Table, change Change) int64 {
	change.snapshotID, change.store = newSnapshotID(), target.Store
	t.steps = append(t.steps, step{ident: target.Ident, change: &change})
	return change.snapshotID
}

// Savepoint returns the number of steps so far, for RollbackTo.
func (t *Txn) Savepoint() int { return len(t.steps) }

// RollbackTo undoes the steps since a savepoint, and deletes their files.
func (t *Txn) RollbackTo(savepoint int) {
	for _, s := range t.steps[savepoint:] {
		if d := t.drafts[s.ident]; d != nil {
			d.discard()
			delete(t.drafts, s.ident)
		}
	}
	discardFiles(t.steps[savepoint:])
	t.steps = t.steps[:savepoint]
}

// Rollback ends the transaction without a trace. After Commit it does nothing.
func (t *Txn) Rollback() {
	t.RollbackTo(0)
	for _, unlock := range t.held {
		unlock()
	}
	clear(t.held)
}

// discardFiles deletes the new files of steps that will never be committed.
func discardFiles(steps []step) {
	for _, s := range steps {
		if s.change != nil {
			catalog.Discard(s.change.store, s.change.Added)
		}
	}
	for _, s := range steps {
		if s.create != nil {
			catalog.RemoveEmptyDirectories(s.create)
		}
	}
}
