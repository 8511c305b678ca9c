package bind

import (
	"context"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/catalog"
)

// schemaAtTime finds the schema that a table or view had at a time, for a view that did not record it.
// If the history no longer tells, and it could matter, that is an error.
func schemaAtTime(ctx context.Context, table *catalog.Table, ms int64) (*iceberg.Schema, error) {
	if table.View != nil {
		return viewSchemaAtTime(table, ms), nil
	}
	schemas := table.Metadata.Schemas()
	if len(schemas) == 1 || table.IsPast() || table.Metadata.LastUpdatedMillis() <= ms {
		return table.Schema, nil
	}
	location := ""
	for i, entry := range slices.Collect(table.Metadata.PreviousFiles()) {
		// The table's very first file is later than the view if one transaction made both.
		if entry.TimestampMs <= ms || i == 0 && catalog.FileNumber(entry.MetadataFile) == 0 {
			location = entry.MetadataFile
		}
	}
	if location != "" {
		if earlier, err := catalog.Read(ctx, table.Store, table.Ident, location); err == nil && earlier.Metadata != nil {
			return earlier.Schema, nil
		} else if ctx.Err() != nil {
			return nil, ctx.Err()
		}
	}
	// That file has been deleted. What remains are the snapshots on either side, which name their schemas.
	first, last := 0, table.Schema.ID
	var before, after int64
	for _, snapshot := range table.Metadata.Snapshots() {
		switch at := snapshot.TimestampMs; {
		case snapshot.SchemaID == nil:
		case at <= ms && at >= before:
			first, before = *snapshot.SchemaID, at
		case at > ms && (after == 0 || at < after):
			last, after = *snapshot.SchemaID, at
		}
	}
	candidates := slices.DeleteFunc(slices.Clone(schemas), func(s *iceberg.Schema) bool { return s.ID < min(first, last) || s.ID > max(first, last) })
	if len(candidates) == 0 {
		candidates = schemas
	}
	// If the candidates differ only by columns at the end, the longest has each column in its place.
	longest := slices.MaxFunc(candidates, func(a, b *iceberg.Schema) int { return a.NumFields() - b.NumFields() })
	for _, candidate := range candidates {
		if !sameNames(candidate.Fields(), longest.Fields()[:candidate.NumFields()], true) {
			return nil, fault.Invalid.Errorf("it goes by the order of the columns of %s, whose history no longer tells what that was "+
				"when the view was made; check the text from SHOW CREATE VIEW, and replace the view", table.Ident)
		}
	}
	return longest, nil
}

func viewSchemaAtTime(view *catalog.Table, ms int64) *iceberg.Schema {
	schema := view.Schema
	for _, entry := range view.View.VersionLog() {
		for _, version := range view.View.Versions() {
			if then := view.View.SchemasByID()[version.SchemaID]; then != nil && entry.TimestampMS <= ms && version.VersionID == entry.VersionID {
				schema = then
			}
		}
	}
	return schema
}
