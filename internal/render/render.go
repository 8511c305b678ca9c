// Package render prints Arrow results as text.
package render

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"iter"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/rivo/uniseg"
)

// alignedRows is how many rows of a table decide the widths of its columns. The rest stream.
const alignedRows = 1000

// Write prints rows as a table, csv, json or markdown. A result without columns prints nothing.
func Write(to io.Writer, format string, rows array.RecordReader) error {
	if rows.Schema().NumFields() == 0 {
		return rows.Err()
	}
	out := bufio.NewWriter(to) // It keeps the first error for Flush.
	switch format {
	case "csv":
		writeCSV(out, rows)
	case "json":
		writeJSON(out, rows)
	default:
		writeTable(out, rows, format == "markdown")
	}
	return cmp.Or(rows.Err(), out.Flush())
}

// each yields the cells of every row. The slice is the caller's to keep.
func each(rows array.RecordReader, spell func(arrow.Array, int) string) iter.Seq[[]string] {
	return func(yield func([]string) bool) {
		for rows.Next() {
			batch := rows.RecordBatch()
			for row := range int(batch.NumRows()) {
				cells := make([]string, batch.NumCols())
				for i, column := range batch.Columns() {
					cells[i] = spell(column, row)
				}
				if !yield(cells) {
					return
				}
			}
		}
	}
}

// Cells returns all the rows as text.
func Cells(rows array.RecordReader) ([][]string, error) {
	cells := slices.Collect(each(rows, Text))
	return cells, rows.Err()
}

func header(rows array.RecordReader, spell func(string) string) (names []string) {
	for _, field := range rows.Schema().Fields() {
		names = append(names, spell(field.Name))
	}
	return names
}

// writeCSV leaves NULL empty and quotes an empty string, as PostgreSQL does. encoding/csv cannot.
func writeCSV(out *bufio.Writer, rows array.RecordReader) {
	field := func(text string) string {
		if text == "" || strings.ContainsAny(text, "\",\r\n") {
			return `"` + strings.ReplaceAll(text, `"`, `""`) + `"`
		}
		return text
	}
	fmt.Fprintln(out, strings.Join(header(rows, field), ","))
	for cells := range each(rows, func(column arrow.Array, row int) string {
		if isNull(column, row) {
			return ""
		}
		return field(Text(column, row))
	}) {
		fmt.Fprintln(out, strings.Join(cells, ","))
	}
}

func writeJSON(out *bufio.Writer, rows array.RecordReader) {
	names, separator := header(rows, jsonString), ""
	fmt.Fprint(out, "[")
	for cells := range each(rows, jsonText) {
		fmt.Fprint(out, separator, "{", join(0, len(cells), func(i int) string { return names[i] + ": " + cells[i] }), "}")
		separator = ",\n "
	}
	if rows.Err() == nil { // A cut result should not parse.
		fmt.Fprintln(out, "]")
	}
}

func writeTable(out *bufio.Writer, rows array.RecordReader, markdown bool) {
	printable := func(text string) string {
		if strings.ContainsFunc(text, unicode.IsControl) { // They would break the layout, or steer the terminal.
			text = strings.Trim(strconv.Quote(text), `"`)
		}
		if markdown {
			return strings.ReplaceAll(text, "|", `\|`)
		}
		return text
	}
	t := table{out: out, markdown: markdown, fields: rows.Schema().Fields(), held: [][]string{header(rows, printable)}}
	for cells := range each(rows, func(column arrow.Array, row int) string { return printable(Text(column, row)) }) {
		if t.held = append(t.held, cells); len(t.held) > alignedRows {
			t.flush()
		}
	}
	if t.flush(); !markdown {
		t.rule("└─", "─", "─┴─", "─┘")
	}
}

type table struct {
	out      *bufio.Writer
	markdown bool
	fields   []arrow.Field
	held     [][]string
	widths   []int
}

func (t *table) flush() {
	if t.widths == nil {
		t.begin()
	}
	for _, cells := range t.held {
		t.row(cells)
	}
	t.held = nil
}

func (t *table) begin() {
	t.widths = make([]int, len(t.fields))
	for _, cells := range t.held {
		for i, cell := range cells {
			t.widths[i] = max(t.widths[i], uniseg.StringWidth(cell), 1)
		}
	}
	if t.markdown {
		t.row(t.held[0])
		t.rule("| ", "-", " | ", " |")
	} else {
		t.rule("┌─", "─", "─┬─", "─┐")
		t.row(t.held[0])
		t.rule("├─", "─", "─┼─", "─┤")
	}
	t.held = t.held[1:]
}

func (t *table) rule(left, line, middle, right string) {
	parts := make([]string, len(t.widths))
	for i, width := range t.widths {
		parts[i] = strings.Repeat(line, width)
	}
	fmt.Fprintln(t.out, left+strings.Join(parts, middle)+right)
}

func (t *table) row(cells []string) {
	bar := "│"
	if t.markdown {
		bar = "|"
	}
	for i, cell := range cells {
		padding := strings.Repeat(" ", max(t.widths[i]-uniseg.StringWidth(cell), 0))
		if cells[i] = cell + padding; isNumber(t.fields[i].Type) {
			cells[i] = padding + cell
		}
	}
	fmt.Fprintln(t.out, bar, strings.Join(cells, " "+bar+" "), bar)
}
