package scanplan

import (
	"reflect"

	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/base/types"
)

// metrics reads what one file after another says of a schema's leaves. iceberg-go's getters build and copy
// five maps for each file, which takes half as long as decoding it, so this reads the lists that those come from.
type metrics struct {
	// positions are by field id.
	positions map[int]int
	leaves    []leafMetrics
	fields    map[string][]int
}

type leafMetrics struct {
	id int
	t  types.SQL
	columnMetrics
}

// columnMetrics is a file's metrics for one column. A missing count is -1, and a missing bound is nil.
type columnMetrics struct {
	values, nulls, nans int64
	lower, upper        []byte
}

func newMetrics(schema *iceberg.Schema) *metrics {
	m := &metrics{positions: map[int]int{}, fields: map[string][]int{}}
	for i, path := range types.Leaves(schema.Fields()) {
		m.positions[path.Field().ID], m.leaves = i, append(m.leaves, leafMetrics{id: path.Field().ID, t: types.Of(path.Field().Type)})
	}
	return m
}

// read returns a slice that lasts until the next call.
func (m *metrics) read(file iceberg.DataFile) []leafMetrics {
	for i := range m.leaves {
		m.leaves[i].columnMetrics = columnMetrics{values: -1, nulls: -1, nans: -1}
	}
	record := reflect.ValueOf(file).Elem()
	m.each(record, "ValCounts", func(s *columnMetrics, v reflect.Value) { s.values = v.Int() })
	m.each(record, "NullCounts", func(s *columnMetrics, v reflect.Value) { s.nulls = v.Int() })
	m.each(record, "NaNCounts", func(s *columnMetrics, v reflect.Value) { s.nans = v.Int() })
	m.each(record, "LowerBounds", func(s *columnMetrics, v reflect.Value) { s.lower = v.Bytes() })
	m.each(record, "UpperBounds", func(s *columnMetrics, v reflect.Value) { s.upper = v.Bytes() })
	for i := range m.leaves {
		if leaf := &m.leaves[i]; leaf.t.Kind == types.UUID {
			leaf.lower, leaf.upper = uuidBoundsOfFile(file, leaf.lower, leaf.upper)
		}
	}
	return m.leaves
}

// each visits a field that points to a list of ids with values.
func (m *metrics) each(record reflect.Value, name string, set func(*columnMetrics, reflect.Value)) {
	if m.fields[name] == nil {
		field, _ := record.Type().FieldByName(name)
		m.fields[name] = field.Index
	}
	list := record.FieldByIndex(m.fields[name]).Elem()
	for i := 0; list.IsValid() && i < list.Len(); i++ {
		if at, known := m.positions[int(list.Index(i).Field(0).Int())]; known {
			set(&m.leaves[at].columnMetrics, list.Index(i).Field(1))
		}
	}
}
