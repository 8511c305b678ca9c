package render

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

// A spreadsheet's date is a number of days, which the cell's style shows as a date or a time.
// Each style with a clock is followed by one that also shows milliseconds.
const dateStyle, timeStyle, timestampStyle, utcStyle = 1, 2, 4, 6

// dateFormats are those of the styles from 1 on.
var dateFormats = []string{
	`yyyy\-mm\-dd`,
	`hh:mm:ss`, `hh:mm:ss.000`,
	`yyyy\-mm\-dd\ hh:mm:ss`, `yyyy\-mm\-dd\ hh:mm:ss.000`,
	`yyyy\-mm\-dd\ hh:mm:ss&quot; UTC&quot;`, `yyyy\-mm\-dd\ hh:mm:ss.000&quot; UTC&quot;`,
}

var (
	dayZero = time.Date(1899, 12, 30, 0, 0, 0, 0, time.UTC)
	// Spreadsheets disagree about earlier days, since Excel has a 29 February 1900.
	firstDay     = time.Date(1900, 3, 1, 0, 0, 0, 0, time.UTC)
	afterLastDay = time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC)
)

const day = 24 * time.Hour

// dateCell returns a cell for a date or time that a spreadsheet holds exactly.
func dateCell(column arrow.Array, row int) (cell string, ok bool) {
	var at time.Time
	var style int
	switch column := column.(type) {
	case *array.Date32:
		at, style = column.Value(row).ToTime(), dateStyle
	case *array.Time64:
		clock := time.Duration(column.Value(row)) * column.DataType().(*arrow.Time64Type).Unit.Multiplier()
		if clock >= day {
			return "", false
		}
		at, style = dayZero.Add(clock), timeStyle
	case *array.Timestamp:
		t := column.DataType().(*arrow.TimestampType)
		at, style = column.Value(row).ToTime(t.Unit), timestampStyle
		if t.TimeZone != "" {
			style = utcStyle
		}
	default:
		return "", false
	}
	inRange := style == timeStyle || !at.Before(firstDay) && at.Before(afterLastDay)
	if !inRange || at.Nanosecond()%int(time.Millisecond) != 0 { // No infinity is a whole millisecond in range.
		return "", false
	}
	if at.Nanosecond() != 0 {
		style++
	}
	days := float64(at.UnixMilli()-dayZero.UnixMilli()) / float64(day.Milliseconds())
	return fmt.Sprintf(`<c s="%d"><v>%s</v></c>`, style, strconv.FormatFloat(days, 'f', -1, 64)), true
}

func styleSheet() string {
	const firstCustomFormat = 164
	var formats, styles strings.Builder
	for i, format := range dateFormats {
		fmt.Fprintf(&formats, `<numFmt numFmtId="%d" formatCode="%s"/>`, firstCustomFormat+i, format)
		fmt.Fprintf(&styles, `<xf numFmtId="%d" xfId="0" applyNumberFormat="1"/>`, firstCustomFormat+i)
	}
	return `<styleSheet ` + sheetSchema + `><numFmts>` + formats.String() + `</numFmts>` +
		`<fonts><font><sz val="11"/><name val="Calibri"/></font></fonts>` +
		`<fills><fill><patternFill patternType="none"/></fill><fill><patternFill patternType="gray125"/></fill></fills>` +
		`<borders><border/></borders><cellStyleXfs><xf/></cellStyleXfs><cellXfs><xf xfId="0"/>` + styles.String() + `</cellXfs>` +
		`<cellStyles><cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles></styleSheet>`
}

// columnWidths makes room for dates and times, which show as #### in a column of the usual width.
func columnWidths(schema *arrow.Schema) string {
	var columns strings.Builder
	for i, field := range schema.Fields() {
		if width := map[arrow.Type]int{arrow.DATE32: 12, arrow.TIME64: 14, arrow.TIMESTAMP: 28}[field.Type.ID()]; width > 0 {
			fmt.Fprintf(&columns, `<col min="%d" max="%[1]d" width="%d" customWidth="1"/>`, i+1, width)
		}
	}
	if columns.Len() == 0 {
		return "" // Excel refuses an empty list.
	}
	return "<cols>" + columns.String() + "</cols>"
}
