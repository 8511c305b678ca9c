package resolve

import (
	"strings"

	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/scd"
)

const (
	// KeysProperty is the table property that names the default keys of APPLY and of transforms.
	KeysProperty = "flightlake.keys"
	// ShapePrefix starts the name of each table property that records an option of scd.Options.Shape.
	ShapePrefix = "flightlake.apply.v1."
)

// Shape returns the options of APPLY that a table has recorded, by name.
func Shape(table *catalog.Table) map[string]string {
	shape := map[string]string{}
	for property, value := range table.Properties() {
		if name, ok := strings.CutPrefix(property, ShapePrefix); ok {
			shape[name] = value
		}
	}
	return shape
}

// ShapeColumns returns the recorded options that name a column.
func ShapeColumns(table *catalog.Table) map[string]string {
	columns := map[string]string{}
	for name, value := range Shape(table) {
		if strings.HasSuffix(name, "_column") {
			columns[name] = value
		}
	}
	return columns
}

// DefaultKeys gives options the keys that a table declares, if it has any.
func DefaultKeys(table *catalog.Table, options *scd.Options) error {
	if keys, ok := table.Metadata.Properties()[KeysProperty]; ok {
		return options.Set("keys", keys)
	}
	managed := types.FieldNames(options.Managed())
	if options.As == scd.SCD2 || options.As == scd.History {
		for _, name := range ShapeColumns(table) {
			managed = append(managed, name)
		}
	}
	for _, id := range table.Schema.IdentifierFieldIDs {
		// The primary key of a table of versions is the business key plus the start.
		if name, _ := table.Schema.FindColumnName(id); quote.Match(name, managed) < 0 {
			options.Keys = append(options.Keys, name)
		}
	}
	return nil
}
