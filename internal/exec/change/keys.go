package change

import (
	"context"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/exec/keys"
	"github.com/flightlake/flightlake/internal/table/commit"
	"github.com/flightlake/flightlake/scanplan"
)

// maxFilterFiles is for how many new files a filter is built from their bounds. Beyond it, a query for the keys' range costs less.
const maxFilterFiles = 64

// checkKeys refuses a change whose files, which have been written, break the table's primary key. Since it reads those
// files, it sees the rows as they are stored, and a stream need not be staged for it.
func (c *icebergChange) checkKeys(ctx context.Context, set Set, counts Result) error {
	if key := keys.PrimaryOf(c.table); !key.Enforced || set.Compact != nil || counts.Inserted+counts.Updated == 0 {
		return nil
	}
	table := c.table
	if c.writer.Txn.Changed() { // The statement may just have recorded that the table keeps versions.
		current, err := c.writer.Txn.Load(ctx, table.Ident)
		if err != nil {
			return err
		}
		table = current.On(table.Branch())
	}
	key := keys.PrimaryOf(table)
	updatesKeys := counts.Updated > 0 && (set.Assigned == nil || slices.ContainsFunc(set.Assigned, key.DependsOn))
	if !key.Enforced || counts.Inserted == 0 && !updatesKeys {
		return nil
	}
	removed := map[string]bool{}
	for _, file := range c.Removed {
		removed[file.Path] = true
	}
	rows := commit.NewRows{Table: table, Gone: c.gone, IsOther: func(file scanplan.File) bool { return !c.Fresh && !removed[file.Path] }}
	var filters []scanplan.Filter
	for _, file := range c.Added {
		switch {
		case file.ContentType() != iceberg.EntryContentData:
		case c.spliced[file.FilePath()] && !updatesKeys:
			rows.Pending = append(rows.Pending, unlisted(file))
		default:
			rows.Files, filters = append(rows.Files, unlisted(file)), append(filters, withinBounds(file, key))
		}
	}
	if len(filters) <= maxFilterFiles {
		rows.Filter = scanplan.Or(filters...)
	}
	c.NewKeys = &rows.Filter
	if set.UniqueBy != nil && !slices.ContainsFunc(set.UniqueBy, func(name string) bool { return quote.Match(name, key.Names()) < 0 }) {
		return nil
	}
	var err error
	rows.Filter, err = keys.Check(ctx, c.writer.Planner, rows)
	return err
}

// unlisted describes a new file well enough to read it. Our files have all their columns, so the partition does not matter.
func unlisted(file iceberg.DataFile) scanplan.File {
	return scanplan.File{Content: scanplan.Content{
		Path: file.FilePath(), Format: file.FileFormat(), Bytes: file.FileSizeBytes(), Rows: file.Count(), SpecID: int(file.SpecID()),
	}}
}

// withinBounds wants the rows whose keys lie within those of a file.
func withinBounds(file iceberg.DataFile, key keys.Primary) (filter scanplan.Filter) {
	for _, column := range key.Columns {
		id, t := column.Field.ID, column.Field.Type
		least, greatest := types.FromBound(file.LowerBoundValues()[id], t), types.FromBound(file.UpperBoundValues()[id], t)
		switch {
		case least == nil || greatest == nil:
		case least.Equals(greatest):
			filter = scanplan.And(filter, scanplan.In(id, least))
		default:
			filter = scanplan.And(filter, scanplan.GreaterOrEqual(id, least), scanplan.LessOrEqual(id, greatest))
		}
	}
	return filter
}
