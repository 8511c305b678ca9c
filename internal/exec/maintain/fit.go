package maintain

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/parquet/footer"
)

// fitter checks that files of one layout can be read as a table's rows, here and by other engines,
// and extends the table's name mapping for those without field ids.
type fitter struct {
	hasIDs bool
	// supplied are the columns whose values come from the path.
	supplied map[int]bool
}

// fit matches stored columns, as the footer and DuckDB describe them, to fields by name.
func (f fitter) fit(stored []footer.Column, described []types.Column, fields []iceberg.NestedField, parent types.Kind, mapping []iceberg.MappedField) ([]iceberg.MappedField, error) {
	if len(stored) != len(described) {
		return nil, errors.New("it has a column whose layout is not supported")
	}
	mapping, present := slices.Clone(mapping), map[int]bool{}
	for i, column := range stored {
		name := footer.MappedName(column, i, parent)
		j := quote.Match(name, types.FieldNames(fields))
		if j < 0 || present[fields[j].ID] {
			return nil, fmt.Errorf("it has the column %q, which the table lacks or which occurs twice%s", name, fault.Suggest(name, types.FieldNames(fields)))
		}
		field := fields[j]
		present[field.ID] = true
		if f.hasIDs && column.ID != field.ID {
			return nil, fmt.Errorf("its column %q has the field id %d, but the table's has %d", name, column.ID, field.ID)
		}
		if !fitsType(described[i].Type, column, field.Type) {
			return nil, fmt.Errorf("its column %q is %s, which Iceberg cannot read as %s", name, described[i].Type.Text, types.Declared(field.Type))
		}
		for _, entry := range mapping {
			if !f.hasIDs && slices.Contains(entry.Names, name) && (entry.FieldID == nil || *entry.FieldID != field.ID) {
				return nil, fmt.Errorf("its column %q has the name by which files adopted earlier know another column", name)
			}
		}
		k := slices.IndexFunc(mapping, func(entry iceberg.MappedField) bool { return entry.FieldID != nil && *entry.FieldID == field.ID })
		if k < 0 {
			k, mapping = len(mapping), append(mapping, iceberg.MappedField{FieldID: &field.ID})
		}
		if !slices.Contains(mapping[k].Names, name) {
			mapping[k].Names = append(slices.Clip(mapping[k].Names), name)
		}
		var err error
		if mapping[k].Fields, err = f.fit(column.Parts, described[i].Type.Fields, types.Children(field.Type), column.Kind, mapping[k].Fields); err != nil {
			return nil, fmt.Errorf("in column %q: %w", name, err)
		}
	}
	for _, field := range fields {
		if field.Required && field.InitialDefault == nil && !present[field.ID] && !f.supplied[field.ID] {
			return nil, fmt.Errorf("it lacks the column %q, which is NOT NULL", field.Name)
		}
	}
	return mapping, nil
}

func fitsType(described types.SQL, stored footer.Column, t iceberg.Type) bool {
	want := types.Of(t)
	switch kind := described.Kind; {
	case want.Fields != nil || described.Fields != nil:
		return kind == want.Kind
	case kind == types.UInteger || kind == types.UBigInt: // Other engines would read the top bit as a sign.
		return false
	case kind == types.Null:
		return true
	case stored.Int96:
		return want.Kind == types.Timestamp || want.Kind == types.TimestampTZ
	case want.Width > 0:
		return kind == types.Blob && stored.Width == want.Width
	}
	own, err := (&types.SchemaBuilder{FormatVersion: 3}).Field(types.Column{Name: "c", Type: described})
	return err == nil && types.Promotes(own.Type, t)
}

func (a *adoption) fitLayouts(ctx context.Context) error {
	t, fields := a.table, a.table.Schema.Fields()
	mapping := t.Metadata.NameMapping()
	for i, file := range a.samples {
		f := fitter{hasIDs: file.layout.HasIDs(), supplied: map[int]bool{}}
		for _, key := range file.keys {
			j := quote.Match(key, types.FieldNames(fields))
			if j >= 0 && a.pathValues[fields[j].ID] != nil {
				f.supplied[fields[j].ID] = true
			} else if j >= 0 && quote.Match(key, types.Names(a.described[i])) < 0 {
				return misfit(file, fmt.Errorf("only its path has the value of %q, and the table is not partitioned by that", key))
			}
		}
		extended, err := f.fit(file.layout.Columns, a.described[i], fields, types.Struct, mapping)
		if err != nil {
			return misfit(file, err)
		}
		if !f.hasIDs {
			mapping = extended
		}
	}
	if reflect.DeepEqual(mapping, t.Metadata.NameMapping()) {
		return nil
	}
	text, err := json.Marshal(mapping)
	if err != nil {
		return err
	}
	a.Txn.Redefine(t.Ident, []table.Update{table.NewSetPropertiesUpdate(iceberg.Properties{table.DefaultNameMappingKey: string(text)})})
	mapped, err := a.Txn.Load(ctx, t.Ident)
	if err == nil {
		a.table = mapped.On(t.Branch())
	}
	return err
}
