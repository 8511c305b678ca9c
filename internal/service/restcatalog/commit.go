package restcatalog

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"github.com/flightlake/flightlake/internal/auth"
	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/catalog/restwire"
	"github.com/flightlake/flightlake/internal/exec/ddl"
	"github.com/flightlake/flightlake/internal/sql/syntax"
	"github.com/flightlake/flightlake/internal/storage"
	"github.com/flightlake/flightlake/internal/storage/localio"
	"github.com/flightlake/flightlake/internal/table/commit"
	"github.com/flightlake/flightlake/internal/table/materialized"
)

func (c *call) createTable() (any, error) {
	var request restwire.CreateTable
	if err := c.decode(&request); err != nil {
		return nil, err
	}
	ident := catalog.Ident{Schema: c.schema(), Name: request.Name}
	if err := c.requireFree(ident); err != nil {
		return nil, err
	} else if request.Schema == nil {
		return nil, fault.Invalid.Errorf("a table needs a schema")
	}
	spec, order := iceberg.UnpartitionedSpec, table.UnsortedSortOrder
	if request.Spec != nil {
		spec = &request.Spec.PartitionSpec
	}
	if request.Order != nil {
		order = request.Order.SortOrder
	}
	t, err := ddl.NewTable(c.ctx, c.Planner, ident, func(location string, id uuid.UUID) (table.Metadata, error) {
		return table.NewMetadataWithUUID(request.Schema, spec, order, cmp.Or(request.Location, location), request.Properties, id)
	})
	if err == nil {
		err = c.checkChange(nil, t, request.Location == "")
	}
	switch {
	case err != nil:
		return nil, err
	case request.Staged:
		if err := makeMetadataDirectory(t); err != nil {
			return nil, err
		}
		return loaded(t)
	}
	c.Txn.Create(t)
	return committed(ident), nil
}

// makeMetadataDirectory prepares a staged table on the local disk for DuckDB, which writes its manifests without making one.
func makeMetadataDirectory(t *catalog.Table) error {
	location := catalog.MetadataLocation(t, "manifest")
	if storage.IsRemote(location) {
		return nil
	}
	file, err := localio.Path(location)
	if err != nil {
		return err
	}
	return localio.FS{}.MakeDir(filepath.Dir(file))
}

func (c *call) commitTable() (any, error) {
	var request restwire.CommitTable
	if err := c.decode(&request); err != nil {
		return nil, err
	}
	return committed(c.ident()), c.apply(c.ident(), request)
}

func (c *call) commitTables() (any, error) {
	var request restwire.CommitTables
	if err := c.decode(&request); err != nil {
		return nil, err
	}
	for _, change := range request.Changes {
		if change.Identifier == nil {
			return nil, fault.Invalid.Errorf("each change needs an identifier")
		}
		if err := c.apply(identOf(*change.Identifier), change); err != nil {
			return nil, err
		}
	}
	return nil, nil
}

// apply tests the requirements against whichever version the commit turns out to follow.
func (c *call) apply(ident catalog.Ident, change restwire.CommitTable) error {
	if slices.ContainsFunc(change.Requirements, func(r table.Requirement) bool { return r.GetType() == table.AssertCreate().GetType() }) {
		return c.finishCreation(ident, change.Updates)
	}
	if _, err := c.find(ident, auth.Writer); err != nil {
		return err
	}
	c.Txn.Edit(ident, func(base *catalog.Table) ([]table.Update, error) {
		added := addedBy(change.Updates)
		// A client deletes its files after a conflict, so a commit that is sent twice must not conflict with itself.
		if added != nil {
			if known := base.Metadata.SnapshotByID(added.SnapshotID); known != nil && known.ManifestList == added.ManifestList {
				return nil, nil
			}
		}
		for _, requirement := range change.Requirements {
			if err := requirement.Validate(base.Metadata); err != nil {
				return nil, fault.Conflict.Errorf("%w", err)
			}
		}
		if added != nil && isBehind(base.Metadata, added) {
			return nil, fault.Conflict.Errorf("another snapshot has been added since")
		}
		next, err := table.UpdateTableMetadata(base.Metadata, change.Updates, "")
		if err != nil {
			return nil, fault.Invalid.Errorf("%w", err)
		}
		return change.Updates, c.checkChange(base, base.With(next), false)
	})
	return nil
}

// isBehind reports whether a new snapshot has numbers that one on another branch has taken. The client can try again.
func isBehind(base table.Metadata, s *table.Snapshot) bool {
	return base.Version() > 1 && s.SequenceNumber <= base.LastSequenceNumber() || s.FirstRowID != nil && *s.FirstRowID < base.NextRowID()
}

// addedBy returns the first snapshot that updates add, or nil.
func addedBy(updates table.Updates) *table.Snapshot {
	for _, update := range updates {
		var added struct{ Snapshot *table.Snapshot }
		if update.Action() == table.UpdateAddSnapshot && fieldsOf(update, &added) {
			return added.Snapshot
		}
	}
	return nil
}

// fieldsOf reads an update, whose type iceberg-go does not export.
func fieldsOf(update interface{ Action() string }, into any) bool {
	data, err := json.Marshal(update)
	return err == nil && json.Unmarshal(data, into) == nil
}

func (c *call) finishCreation(ident catalog.Ident, updates table.Updates) error {
	if err := c.requireFree(ident); fault.KindOf(err) == fault.AlreadyExists {
		return fault.Conflict.Errorf("%w", err)
	} else if err != nil {
		return err
	}
	format := struct {
		Version int `json:"format-version"`
	}{2}
	if i := slices.IndexFunc(updates, func(u table.Update) bool { return u.Action() == table.UpdateUpgradeFormatVersion }); i >= 0 {
		fieldsOf(updates[i], &format)
	}
	// Java takes a new table's first schema for the current one. DuckDB relies on that, and says so only after its spec.
	if i := slices.IndexFunc(updates, func(u table.Update) bool { return u.Action() == table.UpdateAddSchema }); i >= 0 {
		updates = slices.Insert(slices.Clone(updates), i+1, table.Update(table.NewSetCurrentSchemaUpdate(catalog.JustAdded)))
	}
	t, err := ddl.NewTable(c.ctx, c.Planner, ident, func(location string, _ uuid.UUID) (table.Metadata, error) {
		builder, err := table.NewMetadataBuilder(format.Version)
		for _, update := range append(table.Updates{table.NewAssignUUIDUpdate(uuid.New()), table.NewSetLocationUpdate(location)}, updates...) {
			if err == nil {
				err = update.Apply(builder)
			}
		}
		if err != nil {
			return nil, err
		}
		return builder.Build()
	})
	if err == nil {
		c.Txn.Create(t)
		err = c.checkChange(nil, t, false)
	}
	return err
}

// checkChange refuses a change that the user could not make through SQL. Base is nil for a new table or view.
func (c *call) checkChange(base, next *catalog.Table, placedByUs bool) error {
	if !placedByUs && (base == nil || base.Location() != next.Location()) {
		if err := c.checkLocation(next); err != nil {
			return err
		}
	}
	if base == nil {
		return cmp.Or(c.checkFiles(nil, next), ddl.CheckPathsApart(c.ctx, c.Planner, next.Ident, nil, next.Properties()))
	}
	if base.UUID() != next.UUID() {
		return fault.Invalid.Errorf("the UUID of a %s cannot change", c.kind)
	}
	if next.View != nil {
		return c.checkFiles(base, next)
	}
	isRefresh := base.Properties()[materialized.StateProperty] != next.Properties()[materialized.StateProperty] // By another flightlake.
	if !isRefresh && !commit.OnlyCompacted(base.Head(), next) {
		if err := catalog.CheckNotMaterialized(base); err != nil {
			return err
		}
	}
	change := syntax.SetProperties{Set: next.Properties()}
	for key := range base.Properties() {
		if _, kept := change.Set[key]; !kept {
			change.Reset = append(change.Reset, key)
		}
	}
	if slices.ContainsFunc(base.Metadata.Snapshots(), func(s table.Snapshot) bool { return next.Metadata.SnapshotByID(s.SnapshotID) == nil }) {
		if err := c.Permit(base.Ident.Schema, auth.Admin); err != nil {
			return fmt.Errorf("expire snapshots: %w", err)
		}
	}
	return cmp.Or(ddl.PermitProperties(c.Planner, base, change), c.checkFiles(base, next),
		ddl.CheckPathsApart(c.ctx, c.Planner, next.Ident, base.Properties(), next.Properties()))
}
