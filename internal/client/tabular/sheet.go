package tabular

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/xuri/excelize/v2"

	"github.com/flightlake/flightlake/internal/base/fault"
)

// A sheet is copied to a temporary CSV file, so that one set of rules finds titles, headers, totals and types in both.
// The copy has one line for each row, and so messages and --skip count as the spreadsheet does. It marks real numbers
// by quotes, which text gets only if it has a comma or a quote. sheetSink reads these marks.

// maxSheetCells bounds the rectangle around a sheet's values, which one stray cell can make vast.
const maxSheetCells = 1 << 28

// Line ends within a cell are copied as other white space, which XML cannot hold but as an escape.
var (
	hideLineEnds    = strings.NewReplacer("\n", "\v", "\r", "\f", "\v", "\uffffv", "\f", "\ufffff", "\uffff", "\uffff\uffff")
	restoreLineEnds = strings.NewReplacer("\v", "\n", "\f", "\r", "\uffffv", "\v", "\ufffff", "\f", "\uffff\uffff", "\uffff")
)

// span has the first and the last column with a value, counted from 1, or zeros.
type span struct{ first, last int32 }

func (f *Files) addSheet(ctx context.Context, book *workbook, sheet string) error {
	in := &input{name: fmt.Sprintf("%s, sheet %q", book.name, sheet), format: textFormat, sheet: true}
	var spans []span
	ragged, err := f.spoolFrom(in.name, func(to *bufio.Writer) (err error) {
		spans, err = book.writeRows(ctx, sheet, in.name, to)
		return err
	})
	if err != nil {
		return err
	}
	if len(spans) == 0 {
		f.empty = append(f.empty, in.name)
		return nil
	}
	if in.path, err = f.spoolFrom(in.name, func(to *bufio.Writer) error { return padRows(ragged, spans, in.name, to) }); err != nil {
		return err
	}
	info, err := os.Stat(in.path)
	if err != nil {
		return err
	}
	in.size, f.inputs = info.Size(), append(f.inputs, in)
	return os.Remove(ragged)
}

// spoolFrom returns the path of a temporary file that a function has written. The writer keeps its first error until the end.
func (f *Files) spoolFrom(name string, write func(*bufio.Writer) error) (path string, _ error) {
	file, err := f.newSpoolFile()
	if err != nil {
		return "", err
	}
	defer file.Close()
	to := bufio.NewWriterSize(f.reserving(file), 64<<10)
	if err := write(to); err != nil {
		return "", err
	}
	if err := errors.Join(to.Flush(), file.Close()); err != nil {
		return "", fmt.Errorf("copy %s to a temporary file (TMPDIR says where): %w", name, err)
	}
	return file.Name(), nil
}

// writeRows writes each row from its first value to its last, and returns where those are.
func (w *workbook) writeRows(ctx context.Context, sheet, name string, to *bufio.Writer) (spans []span, _ error) {
	rows, err := w.Rows(sheet)
	if err != nil {
		return nil, w.damaged(err)
	}
	defer rows.Close()
	read, written := 0, 0
	for row, err := range w.markup(ctx, sheet) {
		if err != nil {
			return nil, err
		}
		var stored []string
		for ; read < row.number; read++ {
			if !rows.Next() {
				return nil, w.damaged(cmp.Or(rows.Error(), io.ErrUnexpectedEOF))
			}
			if stored, err = rows.Columns(); err != nil {
				return nil, w.damaged(err)
			}
		}
		var filled span
		for _, cell := range row.cells {
			if cell.formula && !cell.hasValue && cell.kind != "str" {
				place, _ := excelize.CoordinatesToCellName(cell.column, row.number) // Both have been checked.
				return nil, fault.Invalid.Errorf("%s: the formula in %s has never been calculated; open the file in a spreadsheet, and save it", name, place)
			}
			if cell.column > len(stored) || stored[cell.column-1] == "" {
				continue
			}
			if filled.first == 0 {
				fmt.Fprint(to, strings.Repeat("\n", row.number-1-len(spans)))
				filled = span{int32(cell.column), int32(cell.column)}
			}
			n, _ := to.WriteString(strings.Repeat(",", cell.column-int(filled.last)) + w.spell(cell, stored[cell.column-1]))
			if filled.last, written = int32(cell.column), written+n; written > maxWorkbookBytes { // Many cells can share one long text.
				return nil, fault.Exhausted.Errorf("%s has more text than the limit of 2 GiB for a workbook; save it as CSV", name)
			}
		}
		if filled.first > 0 {
			fmt.Fprintln(to)
			spans = append(append(spans, make([]span, row.number-1-len(spans))...), filled)
		}
	}
	return spans, nil
}

// spell returns a cell as the copy has it.
func (w *workbook) spell(cell cellMarkup, stored string) string {
	switch {
	case cell.kind == "b" && (stored == "0" || stored == "1"):
		return map[string]string{"0": "false", "1": "true"}[stored]
	case cell.isNumber():
		var format numberFormat
		if 0 <= cell.style && cell.style < len(w.formats) {
			format = w.formats[cell.style]
		}
		var isNumber bool
		if stored, isNumber = format.spell(stored, w.date1904); isNumber {
			return `"` + stored + `"`
		}
	}
	if strings.ContainsAny(stored, "\n\r\v\f\uffff") {
		stored = hideLineEnds.Replace(stored)
	}
	if strings.ContainsAny(stored, `,"`) {
		return `"` + strings.ReplaceAll(stored, `"`, `""`) + `"`
	}
	return stored
}

// padRows copies the rows of a file, and makes each as wide as all together.
func padRows(path string, spans []span, name string, to *bufio.Writer) error {
	all := spans[len(spans)-1]
	for _, s := range spans {
		all = span{min(all.first, cmp.Or(s.first, all.first)), max(all.last, s.last)}
	}
	if width := int(all.last - all.first + 1); width*len(spans) > maxSheetCells {
		return fault.Exhausted.Errorf("%s has values across %d rows and %d columns, more than the limit of %d cells; is there a stray one?", name, len(spans), width, maxSheetCells)
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	from, commas := bufio.NewReader(file), strings.Repeat(",", excelize.MaxColumns)
	for _, s := range spans {
		line, err := from.ReadString('\n')
		if err != nil {
			return err
		}
		if s.first > 0 {
			line = commas[:s.first-all.first] + line[:len(line)-1] + commas[:all.last-s.last] + "\n"
		}
		fmt.Fprint(to, line)
	}
	return nil
}

// optionsFor sets aside, for a sheet, the options that say how a text file is spelled.
func (f *Files) optionsFor(in *input) *Options {
	if !in.sheet {
		return &f.options
	}
	options := f.options
	options.Format, options.Encoding, options.Separator, options.NoQuotes, options.Backslashes = "csv", "utf-8", ",", false, false
	return &options
}

// sheetSink gives the cells of a sheet's copy their meaning back.
type sheetSink struct {
	sink
	options *Options
}

func (s sheetSink) cells(line int, cells []value) error {
	for i := range cells {
		cell := &cells[i]
		if strings.ContainsAny(cell.text, "\v\f\uffff") {
			cell.text = restoreLineEnds.Replace(cell.text)
		}
		if cell.kind != quotedCell {
			continue
		}
		switch _, isNumber := scanNumber(cell.text); {
		case s.options.Null != nil && cell.text == *s.options.Null:
			cell.kind = null
		case isNumber: // Like JSON's, it has a decimal point whatever the text around it has.
			cell.kind = jsonNumber
		case s.options.Trim:
			cell.text = trimSpace(cell.text)
		}
	}
	return s.sink.cells(line, cells)
}

// withSheetMarks has the blocks of a sheet pass through a sheetSink.
func (t *textFile) withSheetMarks(take func(block) error) func(block) error {
	if !t.sheet {
		return take
	}
	return func(b block) error {
		feed := b.feed
		b.feed = func(to sink) error { return feed(sheetSink{to, t.options}) }
		return take(b)
	}
}
