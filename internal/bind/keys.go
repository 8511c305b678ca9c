package bind

import (
	"context"

	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/quote"
	"github.com/flightlake/flightlake/internal/syntax"
	"github.com/flightlake/flightlake/internal/transform"
	"github.com/flightlake/flightlake/internal/types"
	"github.com/flightlake/flightlake/scd"
)

// KeysProperty is the table property that names the default keys of APPLY and of transforms.
const KeysProperty = "flightlake.keys"

// Keys returns those that the query's rows have from the table or the transform that they come from.
func (q *Query) Keys(ctx context.Context) ([]string, error) {
	var r transform.Relation
	err := (&surroundings{scope: q.scope, ctx: ctx}).trace(&r, syntax.Source{Query: q.Expanded}, syntax.Place{}, false)
	return r.Keys, err
}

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
