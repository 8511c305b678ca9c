// Package render prints Arrow results as text, and as spreadsheets.
package render

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/rivo/uniseg"
)

// Formats are those that Write takes.
var Formats = []string{"table", "csv", "tsv", "json", "jsonl", "markdown", "line"}

// Write prints all rows in a format. A result without columns prints nothing.
func Write(to io.Writer, format string, rows array.RecordReader) error {
	if rows.Schema().NumFields() == 0 {
		return rows.Err()
	}
	out := bufio.NewWriter(to)
	var err error
	switch format {
	case "csv":
		err = writeSeparated(out, rows, ",", false)
	case "tsv":
		err = writeSeparated(out, rows, "\t", false)
	case "json", "jsonl":
		err = writeJSON(out, rows, format == "jsonl")
	case "line":
		err = writeLines(out, rows)
	default:
		err = writeTable(out, rows, format == "markdown")
	}
	return cmp.Or(rows.Err(), err, out.Flush())
}

// each yields the cells of every row. The slice is the caller's to keep.
func each(rows array.RecordReader, spell func(arrow.Array, int) string) iter.Seq[[]string] {
	return func(yield func([]string) bool) {
		for rows.Next() {
			batch := rows.RecordBatch()
			for row := range int(batch.NumRows()) {
				if !yield(cellsOf(batch, row, spell)) {
					return
				}
			}
		}
	}
}

func cellsOf(batch arrow.RecordBatch, row int, spell func(arrow.Array, int) string) []string {
	cells := make([]string, batch.NumCols())
	for i, column := range batch.Columns() {
		cells[i] = spell(column, row)
	}
	return cells
}

// Cells returns all the rows as text.
func Cells(rows array.RecordReader) ([][]string, error) {
	cells := slices.Collect(each(rows, Text))
	return cells, rows.Err()
}

func header(schema *arrow.Schema, spell func(string) string) (names []string) {
	for _, field := range schema.Fields() {
		names = append(names, spell(field.Name))
	}
	return names
}

// writeSeparated leaves NULL empty and quotes an empty string, as PostgreSQL does. encoding/csv cannot.
func writeSeparated(out *bufio.Writer, rows array.RecordReader, separator string, forSpreadsheet bool) error {
	field := func(text string, isNumber bool) string {
		if forSpreadsheet && !isNumber && startsFormula(text) {
			text = "'" + text
		}
		// Some spreadsheets also split at semicolons and tabs, after which a formula could start.
		if text == "" || strings.ContainsAny(text, "\"\r\n"+separator) || forSpreadsheet && strings.ContainsAny(text, ";\t") {
			return `"` + strings.ReplaceAll(text, `"`, `""`) + `"`
		}
		return text
	}
	fmt.Fprintln(out, strings.Join(header(rows.Schema(), func(name string) string { return field(name, false) }), separator))
	for cells := range each(rows, func(column arrow.Array, row int) string {
		if IsNull(column, row) {
			return ""
		}
		text := Text(column, row)
		return field(text, IsNumber(column.DataType()) && !strings.HasSuffix(text, "Inf"))
	}) {
		if _, err := fmt.Fprintln(out, strings.Join(cells, separator)); err != nil {
			return err
		}
	}
	return nil
}

func writeJSON(out *bufio.Writer, rows array.RecordReader, lines bool) error {
	names, before, after := jsonKeys(rows.Schema().Fields()), "", "\n"
	if !lines {
		fmt.Fprint(out, "[")
		after = ""
	}
	for cells := range each(rows, jsonText) {
		if _, err := fmt.Fprint(out, before, "{", join(0, len(cells), func(i int) string { return names[i] + ": " + cells[i] }), "}", after); err != nil {
			return err
		}
		if !lines {
			before = ",\n "
		}
	}
	if !lines && rows.Err() == nil { // A cut result should not parse.
		fmt.Fprintln(out, "]")
	}
	return nil
}

// writeLines gives each value a line of its own, which suits wide rows.
func writeLines(out *bufio.Writer, rows array.RecordReader) error {
	names, width, gap := header(rows.Schema(), Printable), 0, ""
	for _, name := range names {
		width = max(width, uniseg.StringWidth(name))
	}
	for cells := range each(rows, Text) {
		if _, err := fmt.Fprint(out, gap); err != nil {
			return err
		}
		for i, cell := range cells {
			fmt.Fprintf(out, "%s = %s\n", pad(names[i], width, true), strings.Join(printableLines(cell), "\n"+strings.Repeat(" ", width+3)))
		}
		gap = "\n"
	}
	return nil
}
