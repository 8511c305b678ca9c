// Package inspect describes the lake in rows: a table's metadata tables, information_schema, and the
// statements that would define a table again.
package inspect

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
)

// Listing is a result that the server makes itself. Values are cast to their columns' types from
// their JSON, so nil is NULL, a slice is a list, and a Go map is a map or a struct.
type Listing struct {
	Columns []types.Column
	Rows    [][]any
}

// Table is a listing whose rows are made on demand.
type Table struct {
	Columns []types.Column
	Rows    func(context.Context) ([][]any, error)
}

// Columns returns columns of one type.
func Columns(typeName string, names ...string) []types.Column {
	columns := make([]types.Column, len(names))
	for i, name := range names {
		columns[i] = types.Column{Name: name, Type: types.SQL{Text: typeName}}
	}
	return columns
}

// Texts returns VARCHAR columns.
func Texts(names ...string) []types.Column { return Columns("VARCHAR", names...) }

// Numbers returns BIGINT columns.
func Numbers(names ...string) []types.Column { return Columns("BIGINT", names...) }

var nestedBlob = strings.NewReplacer(" BLOB,", " VARCHAR,", " BLOB)", " VARCHAR)")

// SQL returns a query for the listing. One string parses far faster than a long VALUES list.
func (l Listing) SQL() string {
	if len(l.Rows) == 0 {
		return types.NoRows(l.Columns)
	}
	rows, err := json.Marshal(l.Rows)
	if err != nil {
		return "SELECT error(" + quote.Text(err.Error()) + ")"
	}
	items := make([]string, len(l.Columns))
	for i, column := range l.Columns {
		value := fmt.Sprintf("row[%d]", i+1)
		if !strings.ContainsAny(column.Type.Text, "([") {
			value = "(" + value + " ->> '$')"
		} else if plain := nestedBlob.Replace(column.Type.Text); plain != column.Type.Text {
			value = "CAST(" + value + " AS " + plain + ")" // From JSON, a BLOB would keep its escapes as text.
		}
		items[i] = types.Cast(value, column.Type) + " AS " + quote.Name(column.Name)
	}
	return fmt.Sprintf("SELECT %s FROM (SELECT unnest(CAST(CAST(%s AS JSON) AS JSON[][])) AS row)", strings.Join(items, ", "), quote.Text(string(rows)))
}

// Instant spells a time in Iceberg's milliseconds.
func Instant(millis int64) string {
	return time.UnixMilli(millis).UTC().Format("2006-01-02 15:04:05.000+00")
}

// OrNull returns nil for the zero value.
func OrNull[T comparable](value T) any {
	if value == *new(T) {
		return nil
	}
	return value
}

// Schema returns the Arrow form of columns that are numbers, texts or lists of those.
func (l Listing) Schema() *arrow.Schema {
	fields := make([]arrow.Field, len(l.Columns))
	for i, column := range l.Columns {
		element, isList := strings.CutSuffix(column.Type.Text, "[]")
		t := map[string]arrow.DataType{"BIGINT": arrow.PrimitiveTypes.Int64, "VARCHAR": arrow.BinaryTypes.String}[element]
		if isList {
			t = arrow.ListOf(t)
		}
		fields[i] = arrow.Field{Name: column.Name, Type: t, Nullable: true}
	}
	return arrow.NewSchema(fields, nil)
}

// Reader returns the rows in that form. It needs no query, and so cannot be cancelled after a commit.
func (l Listing) Reader() (array.RecordReader, error) {
	builder := array.NewRecordBuilder(memory.DefaultAllocator, l.Schema())
	defer builder.Release()
	if len(l.Rows) == 0 {
		return array.NewRecordReader(builder.Schema(), nil)
	}
	for _, row := range l.Rows {
		for i, value := range row {
			appendValue(builder.Field(i), reflect.ValueOf(value))
		}
	}
	batch := builder.NewRecordBatch()
	defer batch.Release()
	return array.NewRecordReader(builder.Schema(), []arrow.RecordBatch{batch})
}

func appendValue(to array.Builder, value reflect.Value) {
	if !value.IsValid() {
		to.AppendNull()
		return
	}
	switch to := to.(type) {
	case *array.Int64Builder:
		to.Append(value.Int())
	case *array.StringBuilder:
		to.Append(value.String())
	case *array.ListBuilder:
		to.Append(true)
		for i := range value.Len() {
			appendValue(to.ValueBuilder(), value.Index(i))
		}
	}
}
