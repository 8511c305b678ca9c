package ledger

import (
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/exec/change"
	"github.com/flightlake/flightlake/internal/plan/hot"
	"github.com/flightlake/flightlake/internal/plan/source"
	"github.com/flightlake/flightlake/internal/table/commit"
	"github.com/flightlake/flightlake/scanplan"
)

// The columns that an entry has beside the table's, quoted.
const (
	deletesColumn = `"$$deletes"`
	orderColumn   = `"$$order"`
	sinceColumn   = `"$$since"`
	// FilterColumn is NULL in an entry that a merge without a filter has made.
	FilterColumn = `"$$filter"`
)

// Their field ids lie above any that a table hands out, and below those that Iceberg reserves. The fields within a
// nested sequence follow orderID.
const (
	deletesID = 2_000_000_000 + iota
	sinceID
	filterID
	orderID
)

// sameSubject reports whether two scopes agree in all but their sequence.
func sameSubject(a, b commit.LedgerScope) bool {
	return slices.Equal(a.Keys, b.Keys) && a.Start == b.Start
}

// SameScope reports whether files of two scopes have the same columns, and can be merged.
func SameScope(a, b commit.LedgerScope) bool {
	if a.Sequence == nil || b.Sequence == nil {
		return sameSubject(a, b) && a.Sequence == b.Sequence
	}
	return sameSubject(a, b) && a.Sequence.Equals(*b.Sequence)
}

// sequenceField returns the field for a sequence column: the one that the ledger has, or else one that is wide enough for later batches.
func (l *Ledger) sequenceField(column types.Column) (*iceberg.NestedField, error) {
	name, t := strings.ToLower(column.Name), column.Type
	builder := types.SchemaBuilder{FormatVersion: 3, Inferred: true, LastID: orderID - 1}
	field, err := builder.Field(types.Column{Name: name, Type: t})
	if err != nil || t.Kind == types.Enum { // An enum is stored as text, which has another order.
		return nil, fault.Unsupported.Errorf("sequence_column %s is %s, which cannot be stored; cast it to a number, a time or a text, or set in_order", column.Name, t.Text)
	}
	isNumber := func(t types.SQL) bool { return t.Kind.IsInteger() || t.Kind.IsFloat() || t.Kind == types.Decimal }
	names := namesOf(l.table, name)
	for _, file := range l.files {
		if known := file.Sequence; known != nil && slices.Contains(names, known.Name) && sameSubject(file.LedgerScope, l.scope) {
			stored := types.Of(known.Type)
			if t.Kind == types.Null || isNumber(t) && isNumber(stored) || types.Of(field.Type).Kind == stored.Kind {
				return known, nil
			}
			return nil, fault.Invalid.Errorf("sequence_column %s is %s, and cannot be compared with the %s of earlier batches; cast it to that", column.Name, t.Text, stored.Text)
		}
	}
	switch stored := types.Of(field.Type); {
	case stored.Kind.IsInteger():
		field.Type = iceberg.Int64Type{}
	case stored.Kind.IsFloat():
		field.Type = iceberg.Float64Type{}
	case stored.Kind == types.Decimal:
		field.Type = iceberg.DecimalTypeOf(38, max(stored.Scale, min(9, 38-stored.Precision+stored.Scale)))
	}
	return &field, nil
}

// namesOf returns a name in lower case and, if it is that of a table's column, the former ones that no other column has taken.
func namesOf(t *catalog.Table, name string) []string {
	names := []string{name}
	column, stored := t.Schema.FindFieldByNameCaseInsensitive(name)
	if !stored {
		return names
	}
	for _, schema := range t.Metadata.Schemas() {
		if former, had := schema.FindFieldByID(column.ID); had {
			if _, taken := t.Schema.FindFieldByNameCaseInsensitive(former.Name); !taken {
				names = append(names, strings.ToLower(former.Name))
			}
		}
	}
	return names
}

// schemaOf returns the columns of a scope's files. All are optional, since most entries have only a key.
func schemaOf(t *catalog.Table, scope commit.LedgerScope) *iceberg.Schema {
	fields := t.Schema.Fields()
	for i := range fields {
		fields[i].Required = false
	}
	add := func(id int, quoted string, t iceberg.Type) {
		fields = append(fields, iceberg.NestedField{ID: id, Name: strings.Trim(quoted, `"`), Type: t})
	}
	add(deletesID, deletesColumn, iceberg.BooleanType{})
	add(sinceID, sinceColumn, iceberg.Int64Type{})
	add(filterID, FilterColumn, iceberg.StringType{})
	if scope.Sequence != nil {
		add(orderID, orderColumn, scope.Sequence.Type)
	}
	return iceberg.NewSchema(0, fields...)
}

// Source returns the table as which the files of a scope are read.
func Source(w *change.Writer, t *catalog.Table, scope commit.LedgerScope) source.Source {
	return entries{source.Iceberg{Env: w.Statement, Table: t.At(nil, schemaOf(t, scope))}}
}

type entries struct{ source.Iceberg }

func (e entries) LatestSchema() *iceberg.Schema { return e.Schema() }
func (entries) HasLineage() bool                { return false }
func (entries) Hot() *hot.Table                 { return nil }

// Planned returns a ledger's files as a scan takes them.
func Planned(t *catalog.Table, files []commit.LedgerFile) []scanplan.File {
	planned := make([]scanplan.File, len(files))
	for i, file := range files {
		planned[i].Content = scanplan.Content{Path: file.Location(t), Format: iceberg.ParquetFile, Bytes: file.Bytes, Rows: file.Rows}
	}
	return planned
}

// destinationOf returns the table as which the files of a scope are written.
func destinationOf(t *catalog.Table, scope commit.LedgerScope) (*catalog.Table, error) {
	var keys []table.SortField
	for _, field := range t.Schema.Fields() {
		if slices.Contains(scope.Keys, field.ID) && types.Children(field.Type) == nil {
			keys = append(keys, table.SortField{SourceIDs: []int{field.ID}, Transform: iceberg.IdentityTransform{}, Direction: table.SortASC, NullOrder: table.NullsFirst})
		}
	}
	order, err := table.UnsortedSortOrder, error(nil)
	if keys != nil {
		order, err = table.NewSortOrder(1, keys)
	}
	destination := t.At(nil, schemaOf(t, scope))
	destination.Metadata = layout{t.Metadata, order, t.Location() + catalog.LedgerDirectory}
	return destination, err
}

// layout is a table's metadata, with the directory and the arrangement of its ledger in place of its own.
type layout struct {
	table.Metadata
	order     table.SortOrder
	directory string
}

func (layout) PartitionSpec() iceberg.PartitionSpec { return iceberg.NewPartitionSpec() }
func (l layout) SortOrder() table.SortOrder         { return l.order }
func (l layout) Properties() iceberg.Properties {
	return iceberg.Properties{catalog.DataPathProperty: l.directory}
}
