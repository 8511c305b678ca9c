package ddl

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/plan/resolve"
	"github.com/flightlake/flightlake/internal/sql/syntax"
	"github.com/flightlake/flightlake/internal/table/constraint"
	"github.com/flightlake/flightlake/scd"
)

// addColumn returns the new field, or nil if IF NOT EXISTS leaves nothing to do. If the rows that are already there cannot get
// their value from the field's initial-default, it must be filled, and is optional until then.
func (d *draft) addColumn(ctx context.Context, t *catalog.Table, add syntax.AddColumn) (added *addition, _ error) {
	field, err := builderFor(t).Field(add.Column)
	if err != nil {
		return nil, err
	}
	d.restrict(field, add.Column.Type)
	if err := d.setOptions(ctx, &field, add.ColumnOptions, len(add.Parent) > 0); err != nil {
		return nil, err
	}
	field.InitialDefault = field.WriteDefault
	rules := d.rules.Columns[field.ID]
	added = &addition{fill: rules.Default != "" || rules.Identity != nil, notNull: field.Required && field.InitialDefault == nil}
	field.Required = field.Required && !added.notNull
	d.fields, err = editWithin(d.fields, nil, add.Parent, func(siblings fields, parent iceberg.Type) (fields, error) {
		switch err := checkFree(siblings, field.Name, -1); {
		case !isStruct(parent):
			return nil, errNotAStruct
		case errors.Is(err, fault.AlreadyExists) && add.IfNotExists:
			added = nil
			return siblings, nil
		case err != nil:
			return nil, err
		}
		return move(append(siblings, field), len(siblings), add.Position)
	})
	return added, err
}

// addition is what remains to be done for a new field.
type addition struct{ fill, notNull bool }

// dropColumn also drops the checks that read nothing else.
func (d *draft) dropColumn(t *catalog.Table, drop syntax.DropColumn) error {
	err := d.editField(drop.Column, func(siblings fields, i int, parent iceberg.Type) (fields, error) {
		switch use := cmp.Or(useOf(t, siblings[i]), d.sharedCheck(siblings[i]), d.enclosingDefault(drop.Column)); {
		case !isStruct(parent):
			return nil, errNotAStruct
		case len(siblings) == 1:
			return nil, fault.Invalid.Errorf("column %q is the last of its table or struct", drop.Column)
		case use != "":
			return nil, fault.Invalid.Errorf("column %q cannot be dropped: %s", drop.Column, use)
		}
		return slices.Delete(siblings, i, i+1), nil
	})
	return unlessMissing(err, drop.IfExists)
}

// sharedCheck says which CHECK reads both a field and others, if one does.
func (d *draft) sharedCheck(field iceberg.NestedField) string {
	isOwn := func(path types.Path) bool { return types.PathTo(fields{field}, path.Field().ID) != nil }
	for _, check := range d.rules.Checks {
		paths := check.Paths(d.schema())
		if all, others := len(paths), len(slices.DeleteFunc(paths, isOwn)); 0 < others && others < all {
			return fmt.Sprintf("a CHECK reads it with other columns; first DROP CONSTRAINT %s", quote.Name(check.Name))
		}
	}
	return ""
}

// enclosingDefault says if a field is within a column whose default is SQL, in which the field's name cannot be followed.
func (d *draft) enclosingDefault(field syntax.Name) string {
	if i, err := find(d.fields, field[0]); err == nil && len(field) > 1 && d.rules.Columns[d.fields[i].ID].Default != "" {
		return fmt.Sprintf("the default of its column may name it; first ALTER COLUMN %s DROP DEFAULT", quote.Name(d.fields[i].Name))
	}
	return ""
}

// useOf says what depends on a field or on a part of it, if anything does.
func useOf(t *catalog.Table, field iceberg.NestedField) string {
	within := func(id int) bool { return types.PathTo(fields{field}, id) != nil }
	spec := t.Metadata.PartitionSpec()
	for _, partition := range spec.Fields() {
		if within(partition.SourceID()) {
			return "the table is partitioned by it; first SET PARTITIONED BY (…) without it"
		}
	}
	for _, key := range t.Metadata.SortOrder().Fields() {
		if within(key.SourceID()) {
			return "the table is sorted by it; first SET SORTED BY (…) without it"
		}
	}
	if slices.ContainsFunc(t.Schema.IdentifierFieldIDs, within) {
		return "it is in the primary key"
	}
	if column, _ := t.Schema.FindFieldByName(field.Name); column.ID != field.ID {
		return ""
	}
	if quote.Match(field.Name, applyKeys(t)) >= 0 {
		return "it is in the property " + resolve.KeysProperty
	}
	for option, name := range resolve.ShapeColumns(t) {
		if strings.EqualFold(name, field.Name) {
			return "it is in the property " + resolve.ShapePrefix + option
		}
	}
	return ""
}

func applyKeys(t *catalog.Table) []string {
	var options scd.Options
	_ = options.Set("keys", t.Properties()[resolve.KeysProperty]) // With none, or none that APPLY could use, it sets nothing.
	return options.Keys
}

// alterColumn returns the updates to other properties that go with the change.
func (d *draft) alterColumn(ctx context.Context, t *catalog.Table, alter syntax.AlterColumn) (following []table.Update, _ error) {
	err := d.editField(alter.Column, func(siblings fields, i int, parent iceberg.Type) (_ fields, err error) {
		field := &siblings[i]
		switch identity := d.rules.Columns[field.ID].Identity; {
		case isMapKey(parent, i) && (alter.DropNotNull || types.Children(field.Type) != nil):
			return nil, errMapKey
		case alter.Type != nil:
			if err = changeType(t, field, *alter.Type); err == nil {
				d.restrict(*field, *alter.Type)
			}
		case identity != nil && (alter.DropNotNull || alter.Default != ""):
			err = fault.Invalid.Errorf("column %q is an identity; first ALTER COLUMN … DROP IDENTITY", alter.Column)
		case alter.DropNotNull && slices.ContainsFunc(d.key, func(id int) bool { return types.PathTo(fields{*field}, id) != nil }):
			err = fault.Invalid.Errorf("column %q is in the primary key, and so must stay NOT NULL", alter.Column)
		case alter.DropNotNull, alter.SetNotNull:
			field.Required = alter.SetNotNull
		case !isStruct(parent):
			err = errNotAStruct
		case alter.RenameTo != "" && d.enclosingDefault(alter.Column) != "":
			err = fault.Invalid.Errorf("column %q cannot be renamed: %s", alter.Column, d.enclosingDefault(alter.Column))
		case alter.RenameTo != "":
			if following, err = followRename(t, *field, alter.RenameTo), checkFree(siblings, alter.RenameTo, i); err == nil {
				field.Name = alter.RenameTo
			}
		case alter.Default != "":
			err = d.setDefault(ctx, field, alter.Default, parent != nil)
		case alter.Comment != nil:
			field.Doc = *alter.Comment
		case alter.Position != syntax.Position{}:
		case identity == nil:
			err = fault.Invalid.Errorf("column %q is not an identity", alter.Column)
		case alter.DropIdentity:
			d.editRules(field.ID, func(column *constraint.Column) { column.Identity = nil })
		case alter.Restart != nil:
			identity.Start = *alter.Restart
			following = []table.Update{table.NewRemovePropertiesUpdate([]string{constraint.LastNumberProperty(field.ID)})}
		default:
			identity.Always = alter.Generated == "ALWAYS"
		}
		if err != nil {
			return nil, err
		}
		return move(siblings, i, alter.Position)
	})
	return following, err
}

// changeType allows what needs no file rewritten, since each old value is also one of the new type.
func changeType(t *catalog.Table, field *iceberg.NestedField, to types.SQL) error {
	built, err := builderFor(t).Field(types.Column{Name: field.Name, Type: to})
	if err != nil {
		return err
	}
	if !field.Type.Equals(iceberg.UnknownType{}) && (types.Children(field.Type) != nil || !types.Promotes(field.Type, built.Type)) {
		return fault.Invalid.Errorf("column %q cannot change from %s to %s: Iceberg widens only INTEGER to BIGINT, FLOAT to DOUBLE and a DECIMAL's "+
			"precision, and nested fields one by one. Add a column, UPDATE it, and drop the old one", field.Name, types.Declared(field.Type), types.Declared(built.Type))
	}
	if field.Type.Equals(iceberg.Float32Type{}) && !built.Type.Equals(field.Type) {
		for _, value := range []*any{&field.InitialDefault, &field.WriteDefault} {
			if number, ok := (*value).(float64); ok {
				*value = float64(float32(number)) // Rows that read as 0.1::FLOAT must go on doing so.
			}
		}
	}
	field.Type = built.Type
	return nil
}

// followRename updates the properties that name a field.
func followRename(t *catalog.Table, field iceberg.NestedField, name string) []table.Update {
	const metrics = "write.metadata.metrics.column."
	old, _ := t.Schema.FindColumnName(field.ID)
	set, remove, keys := iceberg.Properties{}, []string(nil), applyKeys(t)
	for key, value := range t.Properties() {
		if rest, ok := strings.CutPrefix(key, metrics+old); ok && (rest == "" || rest[0] == '.') && name != field.Name {
			set[metrics+strings.TrimSuffix(old, field.Name)+name+rest], remove = value, append(remove, key)
		}
	}
	if i := quote.Match(old, keys); i >= 0 {
		keys[i] = name
		text, _ := json.Marshal(keys) // Strings always can be.
		set[resolve.KeysProperty] = string(text)
	}
	for option, column := range resolve.ShapeColumns(t) {
		if strings.EqualFold(column, old) {
			set[resolve.ShapePrefix+option] = name
		}
	}
	return []table.Update{table.NewRemovePropertiesUpdate(remove), table.NewSetPropertiesUpdate(set)}
}
