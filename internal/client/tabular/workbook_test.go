package tabular_test

import (
	"archive/zip"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/xuri/excelize/v2"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/client/tabular"
)

// formatted is a cell with a number format.
type formatted struct {
	value  any
	format string
}

// workbook returns a file whose one sheet has some rows, from a corner on.
func workbook(t *testing.T, corner string, rows ...[]any) string {
	book := excelize.NewFile()
	left, top, err := excelize.CellNameToCoordinates(corner)
	require.NoError(t, err)
	for y, row := range rows {
		for x, cell := range row {
			place, err := excelize.CoordinatesToCellName(left+x, top+y)
			require.NoError(t, err)
			if f, ok := cell.(formatted); ok {
				style, err := book.NewStyle(&excelize.Style{CustomNumFmt: &f.format})
				require.NoError(t, err)
				require.NoError(t, book.SetCellStyle("Sheet1", place, place, style))
				cell = f.value
			}
			require.NoError(t, book.SetCellValue("Sheet1", place, cell))
		}
	}
	content, err := book.WriteToBuffer()
	require.NoError(t, err)
	return content.String()
}

// editSheet replaces a text in the XML of a workbook's sheet.
func editSheet(t *testing.T, content, old, with string) string {
	from, err := zip.NewReader(strings.NewReader(content), int64(len(content)))
	require.NoError(t, err)
	var out strings.Builder
	to := zip.NewWriter(&out)
	for _, member := range from.File {
		if member.Name != "xl/worksheets/sheet1.xml" {
			require.NoError(t, to.Copy(member))
			continue
		}
		opened, err := member.Open()
		require.NoError(t, err)
		text, err := io.ReadAll(opened)
		require.NoError(t, err)
		require.Contains(t, string(text), old)
		part, err := to.Create(member.Name)
		require.NoError(t, err)
		fmt.Fprint(part, strings.Replace(string(text), old, with, 1))
	}
	require.NoError(t, to.Close())
	return out.String()
}

func TestASheetsCellsAreReadByValueAndNotAsShown(t *testing.T) {
	for want, cell := range map[string]any{
		"double 1234.5678":                 formatted{1234.5678, `#,##0 "days"`},
		"double 0.125":                     formatted{0.125, "0%"},
		"double 1e+30":                     1e30,
		"bigint -5":                        formatted{-5, `[Red]\(0\)_s`},
		"bigint 9007199254740993":          9007199254740993,
		"varchar 00501":                    formatted{501, "00000"},
		"varchar 007":                      "007",
		"varchar a,\"b\"\nc\r\n":           "a,\"b\"\nc\r\n",
		"varchar =1+1":                     "=1+1",
		"boolean true":                     true,
		"date 2025-02-01":                  formatted{45689, "mm/dd/yy"},
		"date 2025-01-31":                  formatted{45688, "[$-409]mmmm;@"},
		"date 1900-01-01":                  formatted{1, "d.m.yyyy"},
		"timestamp 2025-01-31 12:00:00":    formatted{45688.5, "yyyy-mm-dd"},
		"timestamp 2025-01-31 08:00:01.25": time.Date(2025, 1, 31, 8, 0, 1, 25e7, time.UTC),
		"time 18:00:00":                    formatted{0.75, "h:mm AM/PM"},
		"varchar 36:00:00":                 formatted{1.5, "[h]:mm"},
	} {
		got, _, err := read(t, workbook(t, "A1", []any{"x"}, []any{cell}), tabular.Options{})
		require.NoError(t, err, want)
		require.Equal(t, "x "+want, strings.Join(got, " "))
	}
}

func TestNumbersAsExcelStoresThemKeepEveryBit(t *testing.T) {
	for stored, want := range map[string]string{"1.1000000000000001": "1.1", "0.30000000000000004": "0.30000000000000004", "2.5000000000000001E-2": "0.025"} {
		got, _, err := read(t, editSheet(t, workbook(t, "A1", []any{"x"}, []any{7}), "<v>7</v>", "<v>"+stored+"</v>"), tabular.Options{})
		require.NoError(t, err)
		require.Equal(t, []string{"x double", want}, got)
	}
}

func TestRealNumbersKeepTheirPointAmongTextWithCommas(t *testing.T) {
	content := workbook(t, "A1", []any{"real", "typed"}, []any{1.234, "1.234"}, []any{2.125, "1.234,5"})
	for _, options := range []tabular.Options{{}, {Decimal: "comma", Separator: ";", Encoding: "utf-16le", NoQuotes: true}} {
		got, _, err := read(t, content, options)
		require.NoError(t, err)
		require.Equal(t, []string{"real double|typed double", "1.234|1234", "2.125|1234.5"}, got)
	}
}

func TestASheetFollowsTheRulesForTitlesHeadersAndTotals(t *testing.T) {
	content := workbook(t, "C2", []any{"Sales"}, nil, []any{"Order\nID", "Note", "Sum"}, []any{1, "a\nb", 2.5}, nil, []any{2}, []any{"Total", nil, 2.5})
	_, _, err := read(t, content, tabular.Options{})
	require.ErrorContains(t, err, `sheet "Sheet1", line 8: the last row, "Total"`)
	got, notes, err := read(t, content, tabular.Options{SkipFooter: new(uint8(1))})
	require.NoError(t, err)
	require.Equal(t, []string{"order_id bigint|note varchar|sum double", "1|a\nb|2.5", "2|∅|∅"}, got)
	require.Contains(t, notes, "the header is line 4")
}

func TestBadWorkbooksAreRefused(t *testing.T) {
	good := workbook(t, "A1", []any{"x"}, []any{1}, []any{2})
	var vast strings.Builder
	archive := zip.NewWriter(&vast)
	for _, name := range []string{"[Content_Types].xml", "xl/workbook.xml"} {
		_, err := archive.CreateRaw(&zip.FileHeader{Name: name, UncompressedSize64: 1<<30 + 1})
		require.NoError(t, err)
	}
	require.NoError(t, archive.Close())
	for content, want := range map[string]string{
		vast.String():                   "limit of 2 GiB",
		good[:len(good)/2]:              "damaged",
		"\xd0\xcf\x11\xe0 as .xls does": "save it as .xlsx",
		workbook(t, "A1"):               "no visible sheet with values",
		editSheet(t, good, `<row r="3"`, `<<row r="3"`):                                                     "damaged",
		editSheet(t, good, `<row r="3"`, `<row r="2"`):                                                      "damaged",
		editSheet(t, good, `<v>2</v>`, `<f>A2+1</f><v></v>`):                                                "the formula in A3",
		editSheet(t, good, `</sheetData>`, `<row r="99999"><c r="XFD99999"><v>1</v></c></row></sheetData>`): "a stray one",
	} {
		_, _, err := read(t, content, tabular.Options{})
		require.ErrorContains(t, err, want)
		require.NotNil(t, fault.KindOf(err), want)
	}
}
