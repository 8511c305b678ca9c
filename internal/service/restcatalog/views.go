package restcatalog

import (
	"cmp"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/view"

	"github.com/flightlake/flightlake/internal/auth"
	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/catalog/restwire"
	"github.com/flightlake/flightlake/internal/exec/ddl"
)

func (c *call) createView() (any, error) {
	var request restwire.CreateView
	if err := c.decode(&request); err != nil {
		return nil, err
	}
	ident := catalog.Ident{Schema: c.schema(), Name: request.Name}
	if err := c.requireFree(ident); err != nil {
		return nil, err
	} else if request.Schema == nil || request.Version == nil {
		return nil, fault.Invalid.Errorf("a view needs a schema and a view-version")
	}
	place, err := c.Txn.Catalog().Place(c.ctx, ident, nil)
	if err != nil {
		return nil, err
	}
	request.Version.SchemaID = request.Schema.ID
	metadata, err := view.NewMetadata(request.Version, request.Schema, cmp.Or(request.Location, place.Location), request.Properties)
	if err != nil {
		return nil, fault.Invalid.Errorf("%w", err)
	}
	created := &catalog.Table{Ident: ident, View: metadata, Schema: metadata.CurrentSchema(), Store: place.Store}
	c.Txn.Create(created)
	return committed(ident), c.checkChange(nil, created, request.Location == "")
}

func (c *call) commitView() (any, error) {
	var request restwire.CommitView
	base, err := c.find(c.ident(), auth.Writer)
	if err = cmp.Or(err, c.decode(&request)); err != nil {
		return nil, err
	}
	for _, requirement := range request.Requirements {
		if err := requirement.Validate(base.View); err != nil {
			return nil, fault.Conflict.Errorf("%w", err)
		}
	}
	if err := c.reviseView(base, request); err != nil {
		return nil, err
	}
	next, err := c.Txn.Load(c.ctx, base.Ident)
	if err != nil {
		return nil, err
	}
	return committed(base.Ident), c.checkChange(base, next, false)
}

func (c *call) reviseView(base *catalog.Table, request restwire.CommitView) (err error) {
	defer func() {
		if recover() != nil { // iceberg-go panics on a malformed update.
			err = fault.Invalid.Errorf("an update of the view lacks a field that it needs")
		}
	}()
	return ddl.ReviseView(c.Planner, base, func(b *view.MetadataBuilder) {
		for _, update := range withoutRepeats(base.View, request.Updates) {
			_ = update.Apply(b) // The builder keeps the error.
		}
	})
}

// withoutRepeats leaves out the versions that a view has had before, and has "the last added" mean the schema
// or version that is already there. iceberg-go would add such a version a second time under its old id.
func withoutRepeats(base view.Metadata, updates view.Updates) (rest view.Updates) {
	schemas, versions := base.Schemas(), base.Versions()
	lastSchema, lastVersion := view.LastAddedID, int64(view.LastAddedID)
	for _, update := range updates {
		var fields struct {
			Schema    *iceberg.Schema `json:"schema"`
			Version   *view.Version   `json:"view-version"`
			VersionID int64           `json:"view-version-id"`
		}
		fieldsOf(update, &fields)
		switch {
		case fields.Schema != nil:
			lastSchema = view.LastAddedID
			if i := slices.IndexFunc(schemas, fields.Schema.Equals); i >= 0 {
				lastSchema = schemas[i].ID
			}
		case fields.Version != nil:
			if fields.Version.SchemaID == view.LastAddedID {
				fields.Version.SchemaID = lastSchema
			}
			if i := slices.IndexFunc(versions, fields.Version.Equals); i >= 0 {
				lastVersion = versions[i].VersionID
				continue
			}
			update, lastVersion = view.NewAddViewVersionUpdate(fields.Version), view.LastAddedID
		case fields.VersionID == view.LastAddedID:
			update = view.NewSetCurrentVersionUpdate(lastVersion)
		}
		rest = append(rest, update)
	}
	return rest
}
