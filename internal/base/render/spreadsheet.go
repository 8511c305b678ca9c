package render

import (
	"archive/zip"
	"bufio"
	"cmp"
	"encoding/xml"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/flightlake/flightlake/internal/base/fault"
)

func startsFormula(text string) bool {
	trimmed := strings.TrimLeftFunc(text, unicode.IsSpace)
	return strings.IndexAny(trimmed, "=+-@＝＋－＠") == 0 || strings.IndexAny(text, "\t\r") == 0
}

// SpreadsheetCSV is the format csv, but safe to open in a spreadsheet: it says that it is UTF-8, and
// has an apostrophe before each text that would be a formula.
func SpreadsheetCSV(to io.Writer, rows array.RecordReader) error {
	out := bufio.NewWriter(to)
	fmt.Fprint(out, "\ufeff")
	err := writeSeparated(out, rows, ",", true)
	return cmp.Or(rows.Err(), err, out.Flush())
}

// What a sheet can hold.
const maxSheetRows, maxSheetColumns, maxCellLength = 1 << 20, 1 << 14, 1<<15 - 1

const (
	openXML     = "http://schemas.openxmlformats.org/"
	sheetTypes  = "application/vnd.openxmlformats-officedocument.spreadsheetml."
	relation    = `<Relationship Type="` + openXML + `officeDocument/2006/relationships/`
	relatedAs   = `<Relationships xmlns="` + openXML + `package/2006/relationships">` + relation
	sheetSchema = `xmlns="` + openXML + `spreadsheetml/2006/main"`
)

// workbookParts are the least that a workbook needs beside its sheet.
var workbookParts = [][2]string{
	{"[Content_Types].xml", `<Types xmlns="` + openXML + `package/2006/content-types">` +
		`<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>` +
		`<Override PartName="/xl/workbook.xml" ContentType="` + sheetTypes + `sheet.main+xml"/>` +
		`<Override PartName="/xl/styles.xml" ContentType="` + sheetTypes + `styles+xml"/>` +
		`<Override PartName="/xl/worksheets/sheet1.xml" ContentType="` + sheetTypes + `worksheet+xml"/></Types>`},
	{"_rels/.rels", relatedAs + `officeDocument" Id="r1" Target="xl/workbook.xml"/></Relationships>`},
	{"xl/_rels/workbook.xml.rels", relatedAs + `worksheet" Id="r1" Target="worksheets/sheet1.xml"/>` +
		relation + `styles" Id="r2" Target="styles.xml"/></Relationships>`},
	{"xl/styles.xml", styleSheet()},
	{"xl/workbook.xml", `<workbook ` + sheetSchema + ` xmlns:r="` + openXML + `officeDocument/2006/relationships">` +
		`<sheets><sheet name="Result" sheetId="1" r:id="r1"/></sheets></workbook>`},
	{"xl/worksheets/sheet1.xml", `<worksheet ` + sheetSchema + `>`},
}

// Workbook streams rows as an Excel file. Its cells have types, so no text is ever taken for a formula, a
// date or a number. A number, date or time that a spreadsheet cannot hold exactly goes as text.
func Workbook(to io.Writer, rows array.RecordReader) (err error) {
	archive := zip.NewWriter(to)
	var part io.Writer
	for _, content := range workbookParts {
		if part, err = archive.Create(content[0]); err != nil {
			return err
		}
		fmt.Fprint(part, xml.Header, content[1])
	}
	out, count, longest := bufio.NewWriter(part), 1, 0
	fmt.Fprint(out, columnWidths(rows.Schema()), "<sheetData><row>", strings.Join(header(rows.Schema(), textCell), ""), "</row>")
	for cells := range each(rows, func(column arrow.Array, row int) string {
		text := Text(column, row)
		switch t := column.DataType(); {
		case IsNull(column, row):
			return "<c/>"
		case t.ID() == arrow.BOOL:
			return `<c t="b"><v>` + map[string]string{"false": "0", "true": "1"}[text] + "</v></c>"
		case arrow.IsFloating(t.ID()) && !strings.ContainsAny(text, "IN"), IsNumber(t) && fitsSpreadsheet(text):
			return "<c><v>" + text + "</v></c>"
		}
		if cell, ok := dateCell(column, row); ok {
			return cell
		}
		longest = max(longest, len([]rune(text)))
		return textCell(text)
	}) {
		if count++; count > maxSheetRows || len(cells) > maxSheetColumns || longest > maxCellLength {
			return fault.Exhausted.Errorf("a sheet holds %d rows, %d columns and %d characters in a cell; download CSV instead", maxSheetRows, maxSheetColumns, maxCellLength)
		}
		if _, err := fmt.Fprint(out, "<row>", strings.Join(cells, ""), "</row>"); err != nil {
			return err
		}
	}
	fmt.Fprint(out, "</sheetData></worksheet>")
	if err := cmp.Or(rows.Err(), out.Flush()); err != nil {
		return err
	}
	return archive.Close()
}

func fitsSpreadsheet(number string) bool {
	if strings.Contains(number, ".") {
		number = strings.TrimRight(number, "0")
	}
	digits := strings.TrimLeft(strings.Replace(number, ".", "", 1), "-0")
	return len(digits) <= 15 && strings.Trim(digits, "0123456789") == ""
}

// needsCellEscape finds what XML cannot hold, and what looks like the format's own escape for that.
var needsCellEscape = regexp.MustCompile(`_x[0-9A-Fa-f]{4}_|[\x00-\x08\x0B\x0C\x0E-\x1F]`)

func textCell(text string) string {
	var out strings.Builder
	_ = xml.EscapeText(&out, []byte(needsCellEscape.ReplaceAllStringFunc(text, func(found string) string { // A Builder cannot fail.
		return fmt.Sprintf("_x%04X_%s", found[0], found[1:])
	})))
	return `<c t="inlineStr"><is><t xml:space="preserve">` + out.String() + "</t></is></c>"
}
