package pgsync

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/exec/query"
)

// batchBytes is the amount of text in one Arrow batch.
const batchBytes = 1 << 20

// unchanged stands for a large value that an update left out. No text of PostgreSQL's has a NUL.
const unchanged, unchangedSQL = "\x00", "chr(0)"

// texts builds Arrow rows from PostgreSQL's text, which DuckDB then converts. Column i is named by cell(i).
type texts struct {
	*array.RecordBuilder
	columns []column
	cells   []*array.BinaryBuilder
	isList  []bool
	arrays  *pgtype.Map
	bytes   int
	// charset is nil if PostgreSQL has converted the text.
	charset *charset
	// labels has, for each column of an enum that is checked, the values that it may have.
	labels []map[string]bool
}

func cell(i int) string { return fmt.Sprint("c", i) }

// newTexts puts further fields after the columns.
func newTexts(columns []column, further ...arrow.Field) *texts {
	var fields []arrow.Field
	for i := range columns {
		fields = append(fields, arrow.Field{Name: cell(i), Type: arrow.BinaryTypes.String, Nullable: true})
	}
	t := &texts{RecordBuilder: array.NewRecordBuilder(memory.DefaultAllocator, arrow.NewSchema(append(fields, further...), nil)), columns: columns, arrays: pgtype.NewMap()}
	t.labels = make([]map[string]bool, len(columns))
	for i, c := range columns {
		t.cells, t.isList = append(t.cells, t.Field(i).(*array.StringBuilder).BinaryBuilder), append(t.isList, strings.HasSuffix(c.Type, list))
	}
	return t
}

// expectLabels has each value of an enum checked against a record that is newer than the rows. One that the record lacks
// has been renamed since, which the catalog does not show if the value was also added since the last look.
func (t *texts) expectLabels(r *record) {
	labels := map[string]bool{unchanged: true}
	for _, entry := range r.Labels {
		_, label, _ := strings.Cut(entry, " ")
		labels[label] = true
	}
	for i, c := range t.columns {
		if slices.Contains(r.Enums, c.Number) {
			t.labels[i] = labels
		}
	}
}

func (t *texts) checkLabel(i int, value []byte) error {
	if t.labels[i] != nil && !t.labels[i][string(value)] {
		return needsCopy("an enum's value was renamed")
	}
	return nil
}

// addRow appends a row, in which nil means NULL.
func (t *texts) addRow(row [][]byte) error {
	for i, value := range row {
		if err := t.add(i, value); errors.Is(err, errBadText) {
			return stopf("column %s has %w from the database's encoding, %s, in the row with %s; correct that value in PostgreSQL",
				t.columns[i].Name, err, t.charset.name, t.keyOf(row))
		} else if err != nil {
			return err
		}
	}
	return nil
}

// keyOf spells a row's key for an error.
func (t *texts) keyOf(row [][]byte) string {
	var parts []string
	for i, c := range t.columns {
		if c.Key {
			parts = append(parts, fmt.Sprintf("%s = %.100q", c.Name, row[i]))
		}
	}
	return strings.Join(parts, " and ")
}

func (t *texts) add(i int, value []byte) (err error) {
	t.bytes += len(value) + 4
	if value == nil {
		t.cells[i].AppendNull()
		return nil
	}
	if t.charset != nil {
		if value, err = t.charset.decode(value); err != nil {
			return err
		}
	}
	if t.isList[i] && string(value) != unchanged {
		value, err = t.toJSON(i, value)
	} else {
		err = t.checkLabel(i, value)
	}
	t.cells[i].Append(value)
	return err
}

func (t *texts) toJSON(i int, value []byte) ([]byte, error) {
	c := t.columns[i]
	var items pgtype.Array[*string]
	if err := t.arrays.Scan(pgtype.TextArrayOID, pgtype.TextFormatCode, value, &items); err != nil {
		return nil, stopf("column %s: %w", c.Name, err)
	}
	if len(items.Dims) > 1 {
		return nil, stopf("column %s has an array of %d dimensions; to have it kept as text, change its type in PostgreSQL to %s[]", c.Name, len(items.Dims), c.Declared)
	}
	for _, item := range items.Elements {
		if item != nil && t.labels[i] != nil {
			if err := t.checkLabel(i, []byte(*item)); err != nil {
				return nil, err
			}
		}
	}
	return json.Marshal(append([]*string{}, items.Elements...))
}

// reader returns the rows that next adds, until that reports the end.
func (t *texts) reader(next func() (more bool, err error)) (array.RecordReader, error) {
	more := true
	return query.Chain(0, func(int64) (_ array.RecordReader, err error) {
		if !more {
			return nil, nil
		}
		for t.bytes = 0; more && t.bytes < batchBytes; {
			if more, err = next(); err != nil {
				return nil, err
			}
		}
		batch := t.NewRecordBatch()
		defer batch.Release()
		for i, cells := range t.cells { // The next batch is likely to be alike.
			cells.Reserve(int(batch.NumRows()) * 9 / 8)
			cells.ReserveData(min(len(batch.Column(i).(*array.String).ValueBytes()), batchBytes) * 9 / 8)
		}
		return array.NewRecordReader(t.Schema(), []arrow.RecordBatch{batch})
	})
}

// converted lists a source's columns under their names and types, and its label.
func converted(s source, columns []column) string {
	return convertAll(columns) + ", " + quote.Text(s.label()) + " AS " + sourceColumn
}

func convertAll(columns []column) string {
	var items []string
	for i, c := range columns {
		items = append(items, convert(cell(i), c.Type)+" AS "+quote.Name(c.Name))
	}
	return strings.Join(items, ", ")
}
