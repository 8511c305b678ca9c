package resolve

import (
	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/scd"
)

// KeysProperty is the table property that names the default keys of APPLY and of transforms.
const KeysProperty = "flightlake.keys"

// DefaultKeys gives options the keys that a table declares, if it has any.
func DefaultKeys(table *catalog.Table, options *scd.Options) error {
	if keys, ok := table.Metadata.Properties()[KeysProperty]; ok {
		return options.Set("keys", keys)
	}
	managed := types.FieldNames(options.Managed())
	for _, id := range table.Schema.IdentifierFieldIDs {
		// The primary key of a table of versions is the business key plus the start.
		if name, _ := table.Schema.FindColumnName(id); quote.Match(name, managed) < 0 {
			options.Keys = append(options.Keys, name)
		}
	}
	return nil
}
