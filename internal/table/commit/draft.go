package commit

import (
	"cmp"
	"context"

	"github.com/apache/iceberg-go/table"

	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/storage"
)

// draft is a version of a table with some steps replayed on it.
type draft struct {
	base    *catalog.Table // As the catalog has it; nil if it has none.
	current *catalog.Table // Nil if dropped.
	applied int

	// origin is the base or the created table, and updates lead from it to current.
	origin  *catalog.Table
	updates []table.Update
	written []writtenFile
}

type writtenFile struct {
	store    storage.Store
	location string
}

func newDraft(base *catalog.Table) *draft { return &draft{base: base, current: base, origin: base} }

// catchUp replays the steps that the draft has not seen yet.
func (d *draft) catchUp(ctx context.Context, c *Committer, steps []step) error {
	for ; d.applied < len(steps); d.applied++ {
		s := steps[d.applied]
		if s.create != nil || s.drop {
			d.discard()
			d.current, d.origin, d.updates = s.create, s.create, nil
			continue
		}
		updates, err := s.updates, error(nil)
		if s.change != nil {
			if err := cmp.Or(catalog.CheckWritable(d.current), c.checkMetadataPath(d.current)); err != nil {
				return err
			}
			p := producer{planner: c.planner, change: s.change, written: &d.written, unstored: map[string][]byte{}}
			updates, err = p.produce(ctx, d.current)
		} else if s.edit != nil {
			updates, err = s.edit(d.current)
		}
		if err != nil {
			return err
		}
		if len(updates) == 0 {
			continue
		}
		metadata, err := catalog.UpdateMetadata(d.current.Metadata, updates, logEntry(d.current))
		if err != nil {
			return err
		}
		d.current, d.updates = d.current.With(metadata), append(d.updates, updates...)
	}
	return nil
}

// checkMetadataPath refuses a table whose metadata would be written out of bounds.
func (c *Committer) checkMetadataPath(t *catalog.Table) error {
	if c.Reaches == nil {
		return nil
	}
	return catalog.CheckDirectory(t, catalog.MetadataPath(t), c.Reaches)
}

// next returns the version to commit. After several steps it is built again in one go, which
// keeps the states between them, that nobody could ever see, out of the table's snapshot log.
func (d *draft) next() (*catalog.Table, error) {
	if d.applied == 1 || len(d.updates) == 0 {
		return d.current, nil
	}
	metadata, err := catalog.UpdateMetadata(d.origin.Metadata, d.updates, logEntry(d.origin))
	if err != nil {
		return nil, err
	}
	return d.origin.With(metadata), nil
}

// logEntry is the earlier metadata file that the next version should record, if there is one.
func logEntry(t *catalog.Table) string {
	if t.Ident.Schema == catalog.TempSchema {
		return ""
	}
	return t.Version
}

// discard deletes the files that the draft wrote.
func (d *draft) discard() {
	for _, file := range d.written {
		_ = file.store.Remove(file.location) // At worst an orphan stays.
	}
	d.written = nil
}
