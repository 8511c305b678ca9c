package ddl

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/sql/syntax"
)

type fields = []iceberg.NestedField

// editWithin replaces the fields of the struct, list or map that a name leads to, or with no name the
// columns themselves. A list's part is called element, and a map's are key and value.
func editWithin(all fields, parent iceberg.Type, name syntax.Name, edit func(fields, iceberg.Type) (fields, error)) (fields, error) {
	all = slices.Clone(all)
	if len(name) == 0 {
		return edit(all, parent)
	}
	i, err := find(all, name[0])
	switch {
	case err != nil:
		return nil, err
	case types.Children(all[i].Type) == nil:
		return nil, fault.Invalid.Errorf("column %q is %s, and has no fields", all[i].Name, types.Declared(all[i].Type))
	case isMapKey(parent, i):
		return nil, errMapKey
	}
	parts, err := editWithin(types.Children(all[i].Type), all[i].Type, name[1:], edit)
	if err != nil {
		return nil, err
	}
	all[i].Type = types.WithChildren(all[i].Type, parts)
	return all, nil
}

var (
	errMapKey     = fault.Invalid.Errorf("a map's keys cannot change, since distinct keys could become equal")
	errNotAStruct = fault.Invalid.Errorf("a list's element and a map's key and value cannot be added, dropped, renamed or moved; name a field within, as in tags.element.x")
)

func isMapKey(parent iceberg.Type, i int) bool {
	_, isMap := parent.(*iceberg.MapType)
	return isMap && i == 0
}

// isStruct takes nil for the table's own row.
func isStruct(parent iceberg.Type) bool {
	_, ok := parent.(*iceberg.StructType)
	return ok || parent == nil
}

func find(siblings fields, name string) (int, error) {
	names := types.FieldNames(siblings)
	if i := quote.Match(name, names); i >= 0 {
		return i, nil
	}
	return 0, fault.NotFound.Errorf("no column %q%s", name, cmp.Or(fault.Suggest(name, names), fmt.Sprintf("; there are %.300s", strings.Join(names, ", "))))
}

// editField is editWithin for the field of a draft that a name leads to, which is at i among its siblings.
func (d *draft) editField(name syntax.Name, edit func(siblings fields, i int, parent iceberg.Type) (fields, error)) error {
	edited, err := editWithin(d.fields, nil, name[:len(name)-1], func(siblings fields, parent iceberg.Type) (fields, error) {
		i, err := find(siblings, name[len(name)-1])
		if err != nil {
			return nil, err
		}
		return edit(siblings, i, parent)
	})
	if err == nil {
		d.fields = edited
	}
	return err
}

// checkFree refuses a name that is invalid, or that a field other than the one at self has.
func checkFree(siblings fields, name string, self int) error {
	for i, field := range siblings {
		if i != self && strings.EqualFold(field.Name, name) {
			return fault.AlreadyExists.Errorf("column %q already exists", field.Name)
		}
	}
	return types.CheckColumnName(name)
}

func move(siblings fields, i int, to syntax.Position) (fields, error) {
	if to == (syntax.Position{}) {
		return siblings, nil
	}
	field, others, at := siblings[i], slices.Delete(slices.Clone(siblings), i, i+1), 0
	if !to.First {
		after, err := find(others, to.After)
		if err != nil {
			return nil, fmt.Errorf("AFTER: %w", err)
		}
		at = after + 1
	}
	return slices.Insert(others, at, field), nil
}

// newSchema returns the updates that give a table another schema, which are none if it has that one.
func newSchema(t *catalog.Table, schema *iceberg.Schema) ([]table.Update, error) {
	if schema.Equals(t.Schema) {
		return nil, nil
	}
	for _, spec := range t.Metadata.PartitionSpecs() {
		for _, partition := range spec.Fields() {
			column, taken := schema.FindFieldByName(partition.Name)
			if old, was := t.Schema.FindFieldByName(partition.Name); taken && column.ID != partition.SourceID() && (!was || old.ID != column.ID) {
				return nil, fault.Invalid.Errorf("%q names a partition field of the table, now or earlier, and Spark could not open it with such a column", partition.Name)
			}
		}
	}
	return []table.Update{table.NewAddSchemaUpdate(schema), table.NewSetCurrentSchemaUpdate(catalog.JustAdded)}, nil
}

// builderFor makes fields to add to a table.
func builderFor(t *catalog.Table) *types.SchemaBuilder {
	return &types.SchemaBuilder{FormatVersion: t.Metadata.Version(), LastID: t.Metadata.LastColumnID()}
}
