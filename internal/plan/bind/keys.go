package bind

import (
	"context"
	"strings"

	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/sql/syntax"
	"github.com/flightlake/flightlake/internal/sql/transform"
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

// trace follows a relation back through plain queries to the table or transform that gives it its keys.
func (e *surroundings) trace(r *transform.Relation, source syntax.Source, place syntax.Place, direct bool) error {
	if query, within, isCTE := place.CTE(source.Name); isCTE {
		return e.trace(r, syntax.Source{Query: query}, within, false)
	}
	if source.Name == nil {
		if r.Keys, r.Derived = e.scope.keysOf[strings.TrimSpace(source.Query)]; r.Derived {
			return nil
		}
		if inner, within, found := place.SoleSource(e.scope.Conn, source.Query); found {
			return e.trace(r, inner, within, false)
		}
		return nil
	}
	if named, err := e.scope.named(source.Name); named != nil || err != nil {
		if named != nil {
			r.Keys, r.Derived, r.Stored = named.Keys, true, named.Stored && direct
		}
		return err
	}
	found, _ := e.scope.Source(e.ctx, source.Name) // The query is bound, so what is not found is a file or rows of the statement's own.
	if found.Table == nil || found.Table.View != nil {
		return nil
	}
	if r.Stored = direct; direct {
		r.Columns = types.Columns(found.Table.Schema.Fields())
	}
	options := scd.Options{As: scd.SCD2}
	err := DefaultKeys(found.Table, &options)
	r.Keys = options.Keys
	return err
}
