package ddl

import (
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
	"github.com/flightlake/flightlake/internal/plan"
	"github.com/flightlake/flightlake/internal/plan/resolve"
	"github.com/flightlake/flightlake/internal/sql/syntax"
	"github.com/flightlake/flightlake/scd"
)

func addColumn(ctx context.Context, planner *plan.Planner, t *catalog.Table, add syntax.AddColumn) ([]table.Update, error) {
	field, err := builderFor(t).Field(add.Column)
	if err != nil {
		return nil, err
	}
	if field.InitialDefault, err = evaluateDefault(ctx, planner, add.Default, field, t.Metadata.Version()); err != nil {
		return nil, err
	}
	field.WriteDefault = field.InitialDefault
	if field.Required && field.InitialDefault == nil {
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
func evaluateDefault(ctx context.Context, planner *plan.Planner, sql syntax.UserSQL, field iceberg.NestedField, version int) (any, error) {
	switch {
	case sql == "" || strings.EqualFold(string(sql), "NULL"):
		return nil, nil
	case version < 3:
		return nil, fault.Unsupported.Errorf("column %q: Iceberg has defaults from format version 3; create the table WITH, or ALTER it to SET, ('format-version' = '3')", field.Name)
	case types.Children(field.Type) != nil || slices.Contains([]types.Kind{types.Geometry, types.Null}, types.Of(field.Type).Kind):
		return nil, fault.Unsupported.Errorf("column %q: the type %s can have no default", field.Name, types.Declared(field.Type))
	}
	value := types.Check(types.CastValue(fmt.Sprintf("(%s)", sql), field), field)
	values, err := planner.Values(ctx, syntax.UserSQL(types.Portable(types.Stored(value, field.Type), field.Type)))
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

func alterColumn(ctx context.Context, planner *plan.Planner, t *catalog.Table, alter syntax.AlterColumn) ([]table.Update, error) {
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
			field.WriteDefault, err = evaluateDefault(ctx, planner, alter.Default, *field, t.Metadata.Version())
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
