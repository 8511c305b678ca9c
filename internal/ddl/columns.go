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

	"github.com/flightlake/flightlake/internal/bind"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/fault"
	"github.com/flightlake/flightlake/internal/quote"
	"github.com/flightlake/flightlake/internal/syntax"
	"github.com/flightlake/flightlake/internal/types"
	"github.com/flightlake/flightlake/scd"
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

// editField is editWithin for the field that a name leads to, which is at i among its siblings.
func editField(t *catalog.Table, name syntax.Name, edit func(siblings fields, i int, parent iceberg.Type) (fields, error)) ([]table.Update, error) {
	edited, err := editWithin(t.Schema.Fields(), nil, name[:len(name)-1], func(siblings fields, parent iceberg.Type) (fields, error) {
		i, err := find(siblings, name[len(name)-1])
		if err != nil {
			return nil, err
		}
		return edit(siblings, i, parent)
	})
	if err != nil {
		return nil, err
	}
	return newSchema(t, edited)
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

func addColumn(ctx context.Context, scope *bind.Scope, t *catalog.Table, add syntax.AddColumn) ([]table.Update, error) {
	builder := types.SchemaBuilder{FormatVersion: t.Metadata.Version(), LastID: t.Metadata.LastColumnID()}
	added, err := builder.Fields([]types.Column{add.Column})
	if err != nil {
		return nil, err
	}
	field := added[0]
	if field.InitialDefault, err = evaluateDefault(ctx, scope, add.Default, field, builder.FormatVersion); err != nil {
		return nil, err
	}
	if field.WriteDefault = field.InitialDefault; field.Required && field.InitialDefault == nil {
		return nil, fault.Invalid.Errorf("column %q cannot be added as NOT NULL without a DEFAULT, for the rows already there would have no value", field.Name)
	}
	edited, err := editWithin(t.Schema.Fields(), nil, add.Parent, func(siblings fields, parent iceberg.Type) (fields, error) {
		switch err := checkFree(siblings, field.Name, -1); {
		case !isStruct(parent):
			return nil, errNotAStruct
		case errors.Is(err, fault.AlreadyExists) && add.IfNotExists:
			return siblings, nil
		case err != nil:
			return nil, err
		}
		return move(append(siblings, field), len(siblings), add.Position)
	})
	if err != nil {
		return nil, err
	}
	return newSchema(t, edited)
}

// evaluateDefault turns the SQL of a constant, which may be "", into a field's default.
func evaluateDefault(ctx context.Context, scope *bind.Scope, sql string, field iceberg.NestedField, version int) (any, error) {
	switch {
	case sql == "" || strings.EqualFold(sql, "NULL"):
		return nil, nil
	case version < 3:
		return nil, fault.Unsupported.Errorf("column %q: Iceberg has defaults from format version 3; create the table WITH, or ALTER it to SET, ('format-version' = '3')", field.Name)
	case types.Children(field.Type) != nil || slices.Contains([]types.Kind{types.Geometry, types.Null}, types.Of(field.Type).Kind):
		return nil, fault.Unsupported.Errorf("column %q: the type %s can have no default", field.Name, types.Declared(field.Type))
	}
	values, err := scope.Values(ctx, types.Portable(types.Stored(types.Check(types.Cast("("+sql+")", types.Of(field.Type)), field), field.Type), field.Type))
	if err == nil && !values[0].Valid {
		return nil, nil
	}
	var literal iceberg.Literal
	if err == nil {
		literal, err = types.ParsePortable(values[0].String, field.Type)
	}
	if err != nil {
		return nil, fmt.Errorf("the default of column %q: %w", field.Name, err)
	}
	return types.DefaultOf(literal, field.Type)
}

func dropColumn(t *catalog.Table, drop syntax.DropColumn) ([]table.Update, error) {
	updates, err := editField(t, drop.Column, func(siblings fields, i int, parent iceberg.Type) (fields, error) {
		switch use := useOf(t, siblings[i]); {
		case !isStruct(parent):
			return nil, errNotAStruct
		case len(siblings) == 1:
			return nil, fault.Invalid.Errorf("column %q is the last of its table or struct", drop.Column)
		case use != "":
			return nil, fault.Invalid.Errorf("column %q cannot be dropped: %s", drop.Column, use)
		}
		return slices.Delete(siblings, i, i+1), nil
	})
	return updates, unlessMissing(err, drop.IfExists)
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
	if column, _ := t.Schema.FindFieldByName(field.Name); column.ID == field.ID && quote.Match(field.Name, applyKeys(t)) >= 0 {
		return "it is in the property " + bind.KeysProperty
	}
	return ""
}

func applyKeys(t *catalog.Table) []string {
	var options scd.Options
	_ = options.Set("keys", t.Properties()[bind.KeysProperty]) // With none, or none that APPLY could use, it sets nothing.
	return options.Keys
}

func alterColumn(ctx context.Context, scope *bind.Scope, t *catalog.Table, alter syntax.AlterColumn) ([]table.Update, error) {
	var following []table.Update
	updates, err := editField(t, alter.Column, func(siblings fields, i int, parent iceberg.Type) (_ fields, err error) {
		switch field := &siblings[i]; {
		case isMapKey(parent, i) && (alter.DropNotNull || types.Children(field.Type) != nil):
			return nil, errMapKey
		case alter.Type != nil:
			err = changeType(t, field, *alter.Type)
		case alter.DropNotNull && slices.ContainsFunc(t.Schema.IdentifierFieldIDs, func(id int) bool { return types.PathTo(fields{*field}, id) != nil }):
			err = fault.Invalid.Errorf("column %q is in the primary key, and so must stay NOT NULL", alter.Column)
		case alter.DropNotNull:
			field.Required = false
		case !isStruct(parent):
			err = errNotAStruct
		case alter.RenameTo != "":
			if following, err = followRename(t, *field, alter.RenameTo), checkFree(siblings, alter.RenameTo, i); err == nil {
				field.Name = alter.RenameTo
			}
		case alter.Default != "":
			field.WriteDefault, err = evaluateDefault(ctx, scope, alter.Default, *field, t.Metadata.Version())
		case alter.Comment != nil:
			field.Doc = *alter.Comment
		}
		if err != nil {
			return nil, err
		}
		return move(siblings, i, alter.Position)
	})
	return append(updates, following...), err
}

// changeType allows what needs no file rewritten, since each old value is also one of the new type.
func changeType(t *catalog.Table, field *iceberg.NestedField, to types.SQL) error {
	builder := types.SchemaBuilder{FormatVersion: t.Metadata.Version(), LastID: t.Metadata.LastColumnID()}
	built, err := builder.Fields([]types.Column{{Name: field.Name, Type: to}})
	if err != nil {
		return err
	}
	if !field.Type.Equals(iceberg.UnknownType{}) && (types.Children(field.Type) != nil || !types.Promotes(field.Type, built[0].Type)) {
		return fault.Invalid.Errorf("column %q cannot change from %s to %s: Iceberg widens only INTEGER to BIGINT, FLOAT to DOUBLE and a DECIMAL's "+
			"precision, and nested fields one by one. Add a column, UPDATE it, and drop the old one", field.Name, types.Declared(field.Type), types.Declared(built[0].Type))
	}
	if field.Type.Equals(iceberg.Float32Type{}) && !built[0].Type.Equals(field.Type) {
		for _, value := range []*any{&field.InitialDefault, &field.WriteDefault} {
			if number, ok := (*value).(float64); ok {
				*value = float64(float32(number)) // Rows that read as 0.1::FLOAT must go on doing so.
			}
		}
	}
	field.Type = built[0].Type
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
		set[bind.KeysProperty] = string(text)
	}
	return []table.Update{table.NewRemovePropertiesUpdate(remove), table.NewSetPropertiesUpdate(set)}
}
