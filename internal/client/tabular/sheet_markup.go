package tabular

import (
	"cmp"
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"iter"
	"strconv"

	"github.com/xuri/excelize/v2"
)

// rowMarkup has what excelize's stream of rows does not tell: each cell's type and style. Its other calls tell them,
// but hold the whole sheet in memory. That stream also ends without an error where the XML is broken.
type rowMarkup struct {
	number int
	cells  []cellMarkup
}

type cellMarkup struct {
	// column counts from 1.
	column, style int
	// kind is the attribute t: n or none for a number, b for a boolean, and others for text.
	kind              string
	formula, hasValue bool
}

func (c cellMarkup) isNumber() bool { return c.kind == "" || c.kind == "n" }
func (c cellMarkup) isFilled() bool { return c.formula || c.hasValue }

// markup yields a sheet's rows in rising order, or an error as its last. A row's cells last until the next.
func (w *workbook) markup(ctx context.Context, sheet string) iter.Seq2[rowMarkup, error] {
	return func(yield func(rowMarkup, error) bool) {
		content, err := w.openSheet(sheet)
		if err != nil {
			yield(rowMarkup{}, w.damaged(err))
			return
		}
		defer content.Close()
		decoder := xml.NewDecoder(content)
		decoder.CharsetReader = w.CharsetReader
		for row := (rowMarkup{}); ; {
			switch err := row.readNext(decoder); {
			case errors.Is(err, io.EOF):
				return
			case err != nil:
				yield(row, w.damaged(err))
				return
			case !yield(row, ctx.Err()) || ctx.Err() != nil:
				return
			}
		}
	}
}

// readNext returns io.EOF after the last row.
func (r *rowMarkup) readNext(decoder *xml.Decoder) error {
	r.cells = r.cells[:0]
	for inValue := false; ; {
		token, err := decoder.Token()
		if err != nil {
			return err
		}
		switch token := token.(type) {
		case xml.StartElement:
			inValue = token.Name.Local == "v" || token.Name.Local == "t"
			if err := r.start(token); err != nil {
				return err
			}
		case xml.CharData:
			if inValue && len(r.cells) > 0 {
				r.cells[len(r.cells)-1].hasValue = true
			}
		case xml.EndElement:
			inValue = false
			switch token.Name.Local {
			case "row":
				return nil
			case "sheetData":
				return io.EOF
			}
		}
	}
}

// start takes note of an element. A row or a cell that does not give its place follows the one before.
func (r *rowMarkup) start(element xml.StartElement) (err error) {
	attribute := func(name string) string {
		for _, a := range element.Attr {
			if a.Name.Local == name {
				return a.Value
			}
		}
		return ""
	}
	last := len(r.cells) - 1
	switch element.Name.Local {
	case "row":
		before := r.number
		if r.number, err = strconv.Atoi(cmp.Or(attribute("r"), strconv.Itoa(before+1))); err != nil || r.number <= before || r.number > excelize.TotalRows {
			return fmt.Errorf("the row after row %d has a wrong number", before)
		}
	case "c":
		before := 0
		if last >= 0 {
			before = r.cells[last].column
		}
		cell := cellMarkup{column: before + 1, kind: attribute("t")}
		if name := attribute("r"); name != "" {
			cell.column, _, err = excelize.CellNameToCoordinates(name)
		}
		if err == nil {
			cell.style, err = strconv.Atoi(cmp.Or(attribute("s"), "0"))
		}
		if err != nil || cell.column <= before || cell.column > excelize.MaxColumns {
			return fmt.Errorf("a cell of row %d has a wrong place or style", r.number)
		}
		r.cells = append(r.cells, cell)
	case "f":
		if last >= 0 {
			r.cells[last].formula = true
		}
	}
	return nil
}
