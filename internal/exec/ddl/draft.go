package ddl

import (
	"context"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/plan"
	"github.com/flightlake/flightlake/internal/sql/syntax"
	"github.com/flightlake/flightlake/internal/table/constraint"
)

// draft is a table's columns and constraints while CREATE TABLE or one action of ALTER TABLE works on them.
type draft struct {
	planner *plan.Planner
	name    string
	version int
	fields  fields
	// key has the ids of the primary key's fields.
	key      []int
	enforced bool
	rules    constraint.Rules
}

func draftOf(planner *plan.Planner, t *catalog.Table) (*draft, error) {
	rules, err := constraint.Read(t)
	d := &draft{planner: planner, name: t.Ident.Name, version: t.Metadata.Version(), fields: t.Schema.Fields(), rules: rules}
	key, enforced := constraint.PrimaryKey(t.Schema, t.Metadata.Properties())
	for _, field := range key {
		d.key = append(d.key, field.ID)
	}
	d.enforced = enforced
	return d, err
}

func (d *draft) schema() *iceberg.Schema {
	return iceberg.NewSchemaWithIdentifiers(0, d.key, d.fields...)
}

// renumber takes over the ids of a table that was created from the draft. Iceberg, or the catalog, has given them out anew.
func (d *draft) renumber(created fields) {
	ids := map[int]int{}
	var pair func(drafted, created fields)
	pair = func(drafted, created fields) {
		for i := range min(len(drafted), len(created)) {
			ids[drafted[i].ID] = created[i].ID
			pair(types.Children(drafted[i].Type), types.Children(created[i].Type))
		}
	}
	pair(d.fields, created)
	for i, id := range d.key {
		d.key[i] = ids[id]
	}
	for _, check := range d.rules.Checks {
		for i, part := range check.Parts {
			check.Parts[i].Field = ids[part.Field]
		}
	}
	columns := map[int]constraint.Column{}
	for id, column := range d.rules.Columns {
		columns[ids[id]] = column
	}
	d.fields, d.rules.Columns = created, columns
}

// properties returns those that store the draft's rules.
func (d *draft) properties() (iceberg.Properties, error) {
	properties := iceberg.Properties{}
	if d.enforced {
		properties[constraint.PrimaryKeyProperty] = constraint.KeyValue(d.key)
	}
	rules := d.rules.Within(d.schema())
	text, err := rules.Encode()
	if text != "" {
		properties[constraint.RulesProperty] = text
	}
	return properties, err
}

// updates returns those that give a table the draft's columns and rules, which are none if it has them.
func (d *draft) updates(t *catalog.Table) ([]table.Update, error) {
	updates, err := newSchema(t, d.schema())
	if err != nil {
		return nil, err
	}
	wanted, err := d.properties()
	set, stored := iceberg.Properties{}, t.Metadata.Properties()
	for name, value := range wanted {
		if stored[name] != value {
			set[name] = value
		}
	}
	for id, column := range d.rules.Within(d.schema()).Columns {
		if column.Identity != nil {
			wanted[constraint.LastNumberProperty(id)] = ""
		}
	}
	var remove []string
	for name := range stored {
		if _, stays := wanted[name]; constraint.Owns(name) && !stays {
			remove = append(remove, name)
		}
	}
	if len(set)+len(remove) > 0 {
		updates = append(updates, table.NewSetPropertiesUpdate(set), table.NewRemovePropertiesUpdate(remove))
	}
	return updates, err
}

func (d *draft) editRules(id int, edit func(*constraint.Column)) {
	column := d.rules.Columns[id]
	edit(&column)
	d.rules.Columns[id] = column
}

// restrict records where a field's declared type has JSON or ENUM.
func (d *draft) restrict(field iceberg.NestedField, declared types.SQL) {
	d.editRules(field.ID, func(column *constraint.Column) { column.JSON, column.Enum = declared.IsJSON, declared.Labels })
	for i, part := range types.Children(field.Type) {
		d.restrict(part, declared.Fields[i].Type)
	}
}

// setOptions gives a new field what its definition says. Nested says that it is within a column.
func (d *draft) setOptions(ctx context.Context, field *iceberg.NestedField, options syntax.ColumnOptions, nested bool) error {
	field.Doc = options.Comment
	if options.Identity == nil {
		return d.setDefault(ctx, field, options.Default, nested)
	}
	if nested || !types.Of(field.Type).Kind.IsInteger() {
		return fault.Invalid.Errorf("column %q: an identity must be a whole column, of the type INTEGER or BIGINT", field.Name)
	}
	field.Required = true
	d.editRules(field.ID, func(column *constraint.Column) { column.Identity = new(constraint.Identity(*options.Identity)) })
	return nil
}
