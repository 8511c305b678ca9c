package bind

import (
	"context"
	"encoding/json"
	"fmt"
	"hash/fnv"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/plan/resolve"
	"github.com/flightlake/flightlake/internal/sql/syntax"
)

// SourceColumnsKey names the entry, in the summary of a view's version, that has the schema of each table
// and view which its query read when it was made.
const SourceColumnsKey = "flightlake.source-columns.v1"

// viewBinding is what the binding of a view's query knows of the view.
//
// A view sees each source with the columns that it had when the view was made, in that order, and
// matched by name. So a star keeps its meaning whatever ALTER TABLE does later.
type viewBinding struct {
	// sources are by the name that the query resolves to. Those of a new view are added as they are met.
	sources map[string]*iceberg.Schema
	// madeAtMs is set for a stored view that has no record of its sources.
	madeAtMs int64
	// holdsFields says that the fields of structs are held in place too, since this view or one that reads it counts on them.
	holdsFields bool
	// missing are the columns that their tables no longer have.
	missing []missingColumn
}

// missingColumn reads as NULL, to keep the others in place. The view is refused if it needs the column's values.
type missingColumn struct {
	schema *iceberg.Schema
	field  iceberg.NestedField
}

func storedBinding(view *StoredView) (*viewBinding, error) {
	binding := &viewBinding{sources: map[string]*iceberg.Schema{}, madeAtMs: view.madeAtMs}
	if view.madeAtMs != 0 {
		return binding, nil
	}
	if err := json.Unmarshal([]byte(view.SourceColumns), &binding.sources); err != nil || binding.sources == nil {
		return nil, fault.Invalid.Errorf("its record of columns, %s, cannot be read; replace the view", SourceColumnsKey)
	}
	return binding, nil
}

// SourceColumns returns the value for SourceColumnsKey of a query that BindView made.
func (q *Query) SourceColumns() (string, error) {
	record, err := json.Marshal(q.binding.view.sources)
	return string(record), err
}

// asViewSawIt returns a table or a view with the schema by which the view that is being bound knows it.
func (q *Query) asViewSawIt(ctx context.Context, entry resolve.Entry, at *syntax.At) (*catalog.Table, error) {
	binding, table := q.binding.view, entry.Table
	if binding == nil || table == nil {
		return table, nil
	}
	binding.holdsFields = binding.holdsFields || q.Tree.Positional && q.Tree.Unpacks
	key := entry.Name.String()
	if at != nil {
		key += " AT " + string(at.Value)
	}
	then := binding.sources[key]
	if then == nil {
		then = table.Schema
		if binding.madeAtMs != 0 && (q.Tree.Positional || binding.holdsFields) {
			var err error
			if then, err = schemaAtTime(ctx, table, binding.madeAtMs); err != nil {
				return nil, err
			}
		}
		binding.sources[key] = then
	}
	if sameNames(then.Fields(), table.Schema.Fields(), binding.holdsFields) {
		return table, nil
	}
	return binding.arrange(table, then, q.Tree.Positional)
}

// arrange returns a copy of a table or view whose schema has its present fields in the places that they had then.
func (b *viewBinding) arrange(table *catalog.Table, then *iceberg.Schema, positional bool) (*catalog.Table, error) {
	const firstSpareID = 1 << 30 // Far above a table's own, and below those that Iceberg reserves.
	var fields, missing []iceberg.NestedField
	for _, old := range then.Fields() {
		field, found := fieldNamed(table.Schema.Fields(), old.Name)
		if found && b.holdsFields && table.View == nil { // A view arranges its own.
			field.Type, found = arrangeType(field.Type, old.Type)
		}
		switch {
		case found:
		case table.View == nil:
			field = iceberg.NestedField{ID: firstSpareID + len(missing), Name: old.Name, Type: iceberg.StringType{}}
			missing = append(missing, field)
		case positional:
			return nil, errNoLongerFits(table.Ident, old.Name)
		default:
			continue
		}
		fields = append(fields, field)
	}
	// Decoded manifests are cached by the id of the schema, so this one needs its own.
	hash := fnv.New64a()
	fmt.Fprint(hash, table.Schema.ID, fields)
	arranged := *table
	arranged.Schema = iceberg.NewSchema(-1-int(hash.Sum64()>>1), fields...)
	for _, field := range missing {
		b.missing = append(b.missing, missingColumn{arranged.Schema, field})
	}
	return &arranged, nil
}

// arrangeType gives the structs within a type the fields that they had then. It fails if one is gone.
func arrangeType(now, then iceberg.Type) (_ iceberg.Type, ok bool) {
	if types.Children(now) == nil || types.Of(now).Kind != types.Of(then).Kind {
		return now, true
	}
	var fields []iceberg.NestedField
	for _, old := range types.Children(then) {
		field, found := fieldNamed(types.Children(now), old.Name)
		if found {
			field.Type, found = arrangeType(field.Type, old.Type)
		}
		if !found {
			return nil, false
		}
		fields = append(fields, field)
	}
	return types.WithChildren(now, fields), true
}

func fieldNamed(fields []iceberg.NestedField, name string) (iceberg.NestedField, bool) {
	if i := quote.Match(name, types.FieldNames(fields)); i >= 0 {
		return fields[i], true
	}
	return iceberg.NestedField{}, false
}

// sameNames reports whether two lists have the same names in the same order, and if asked, at every depth.
func sameNames(a, b []iceberg.NestedField, nested bool) bool {
	return slices.EqualFunc(a, b, func(x, y iceberg.NestedField) bool {
		return strings.EqualFold(x.Name, y.Name) && (!nested || sameNames(types.Children(x.Type), types.Children(y.Type), true))
	})
}

func errNoLongerFits(source catalog.Ident, column string) error {
	return fault.Invalid.Errorf("it needs the column %q of %s, which is gone or has lost a field; replace the view", column, source)
}

// checkMissing refuses a view whose SQL needs the values of a column that is gone. DuckDB's plan tells which it needs.
func (q *Query) checkMissing(ctx context.Context, sql string) error {
	missing := q.binding.view.missing
	if len(missing) == 0 {
		return nil
	}
	used, err := q.binding.planner.FieldsUsed(ctx, q, sql)
	if ctx.Err() != nil {
		return err
	}
	// A listing has no rows yet, so the plan may have lost the scans that it is joined to.
	unknown := err != nil || len(q.listings) > 0
	for i, scan := range q.Scans {
		for _, column := range missing {
			if scan.Source.Schema() == column.schema && (unknown || used[i][column.field.ID]) {
				return errNoLongerFits(scan.Source.Name(), column.field.Name)
			}
		}
		scan.Relation.Probe(scan.Columns)
	}
	return nil
}
