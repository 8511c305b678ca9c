package delta

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/parquet/footer"
)

// mapping returns the mode of column mapping, name or id, or "" if there is none.
func (d *Definition) mapping() string {
	mode := strings.ToLower(d.Metadata.Configuration["delta.columnMapping.mode"])
	if mode == "none" || !slices.Contains(d.Protocol.readerFeatures(), "columnMapping") {
		return ""
	}
	return mode
}

// physicalName is what files, statistics and partition values call a field.
func (d *Definition) physicalName(field Field) string {
	name := field.Name
	if d.mapping() != "" {
		_ = json.Unmarshal(field.Metadata["delta.columnMapping.physicalName"], &name) // It keeps its own if it has no other.
	}
	return name
}

// Identify gives the columns of a data file the ids that they have in Schema. A partition column
// gets none, because the log has its value.
func (d *Definition) Identify(stored []footer.Column) []footer.Column {
	identified := d.identify(stored, d.Columns, d.Schema.Fields())
	for i, column := range identified {
		if slices.ContainsFunc(d.Partitions, func(p int) bool { return d.Schema.Field(p).ID == column.ID }) {
			identified[i].ID = footer.NoID
		}
	}
	return identified
}

func (d *Definition) identify(stored []footer.Column, t Type, fields []iceberg.NestedField) []footer.Column {
	names, ids := make([]string, len(t.Fields)), make([]int, len(t.Fields))
	for j, field := range t.Fields {
		names[j] = d.physicalName(field)
		_ = json.Unmarshal(field.Metadata["delta.columnMapping.id"], &ids[j]) // Only a mapped field has one.
	}
	identified := slices.Clone(stored)
	for i, column := range stored {
		j := i
		if t.Name == structType && d.mapping() == "id" {
			j = slices.Index(ids, column.ID)
		} else if t.Name == structType {
			j = quote.Match(column.Name, names)
		}
		if j < 0 || j >= len(fields) {
			identified[i].ID, identified[i].Parts = footer.NoID, d.identify(column.Parts, Type{}, nil)
			continue
		}
		identified[i].ID, identified[i].Parts = fields[j].ID, d.identify(column.Parts, t.Fields[j].Type, types.Children(fields[j].Type))
	}
	return identified
}

// physicalPath returns the physical names along a path of Schema.
func (d *Definition) physicalPath(path types.Path) (names []string) {
	t := d.Columns
	for _, step := range path {
		field := t.Fields[slices.IndexFunc(t.Fields, func(f Field) bool { return f.Name == step.Name })]
		names, t = append(names, d.physicalName(field)), field.Type
	}
	return names
}
