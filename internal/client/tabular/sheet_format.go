package tabular

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/xuri/excelize/v2"
)

// numberFormat is what a cell's style says that its number means. A sheet stores dates and times as counts of days.
type numberFormat struct {
	date, clock, duration bool
	// width is that of a code which is padded with zeros, as by the format 00000.
	width int
}

// numberFormats returns one for each style of a workbook.
func numberFormats(book *excelize.File) (formats []numberFormat) {
	if book.Styles == nil || book.Styles.CellXfs == nil {
		return nil
	}
	custom := map[int]numberFormat{}
	if book.Styles.NumFmts != nil {
		for _, format := range book.Styles.NumFmts.NumFmt {
			custom[format.NumFmtID] = parseNumberFormat(format.FormatCode)
		}
	}
	for _, style := range book.Styles.CellXfs.Xf {
		id := 0
		if style.NumFmtID != nil {
			id = *style.NumFmtID
		}
		format, known := custom[id]
		if !known {
			format = builtInFormat(id)
		}
		formats = append(formats, format)
	}
	return formats
}

// builtInFormat follows ECMA-376, part 1, 18.8.30. The ids from 27 to 36 and from 50 on are East Asian and Thai.
func builtInFormat(id int) numberFormat {
	within := func(first, last int) bool { return first <= id && id <= last }
	return numberFormat{
		date:     within(14, 17) || id == 22 || within(27, 31) || within(34, 36) || within(50, 58) || within(71, 74) || id == 77 || id == 81,
		clock:    within(18, 22) || within(32, 33) || id == 45 || id == 47 || within(75, 78) || id == 80,
		duration: id == 46 || id == 79,
	}
}

var (
	// formatLiteral matches what a format only shows: quoted and escaped text, padding, and colours and locales in brackets.
	formatLiteral = regexp.MustCompile(`"[^"]*"|[\\_*].|\[[^\]]*\]|general`)
	elapsedUnit   = regexp.MustCompile(`\[(h+|m+|s+)\]`)
)

func parseNumberFormat(code string) numberFormat {
	code = strings.ToLower(code)
	if len(code) > 1 && strings.Trim(code, "0") == "" {
		return numberFormat{width: len(code)}
	}
	if elapsedUnit.MatchString(code) {
		return numberFormat{duration: true}
	}
	code, _, _ = strings.Cut(formatLiteral.ReplaceAllString(code, ""), ";")
	clock := strings.ContainsAny(code, "hs")
	if !clock && strings.ContainsAny(code, "0#") { // A number with a unit, such as 0.0 m.
		return numberFormat{}
	}
	return numberFormat{date: strings.ContainsAny(code, "yd") || !clock && strings.Contains(code, "m"), clock: clock}
}

// lastSheetDay is the count of 9999-12-31.
const lastSheetDay = 2958465

// spell returns a cell's stored number as programs write such a value, and whether that is still a number.
func (f numberFormat) spell(stored string, date1904 bool) (text string, isNumber bool) {
	n, err := strconv.ParseFloat(strings.TrimSpace(stored), 64)
	switch size := math.Abs(n); {
	case err != nil:
		return stored, false
	case f.duration && size <= lastSheetDay:
		return spellDuration(n), false
	case (f.date || f.clock) && size < lastSheetDay+1:
		return f.spellMoment(n, date1904), false
	case f.width > 0 && n >= 0 && n == math.Trunc(n):
		return fmt.Sprintf("%0*.0f", f.width, n), false
	case size < 1e19 && strings.Trim(stored, "-0123456789") == "": // Programs write 64-bit integers, which a float would round.
		return stored, true
	case size >= 1e15 || size != 0 && size < 1e-9:
		return strconv.FormatFloat(n, 'e', -1, 64), true
	}
	return strconv.FormatFloat(n, 'f', -1, 64), true // Excel stores 1.1 as 1.1000000000000001.
}

const (
	millisecondsPerDay = secondsPerDay * 1000
	sheetClock         = "15:04:05.999"
)

// spellMoment rounds to milliseconds, as Excel does. A count of days is not exact enough for microseconds.
func (f numberFormat) spellMoment(days float64, date1904 bool) string {
	epoch := time.Date(1899, 12, 30, 0, 0, 0, 0, time.UTC)
	if date1904 {
		epoch = time.Date(1904, 1, 1, 0, 0, 0, 0, time.UTC)
	} else if 1 <= days && days < 60 { // Excel counts a February 29 in 1900.
		days++
	}
	milliseconds := int64(math.Round(days * millisecondsPerDay))
	at := time.UnixMilli(epoch.UnixMilli() + milliseconds).UTC()
	switch {
	case !f.date && 0 <= days && days < 1:
		return at.Format(sheetClock)
	case !f.clock && milliseconds%millisecondsPerDay == 0:
		return at.Format(time.DateOnly)
	}
	return at.Format(time.DateOnly + " " + sheetClock)
}

func spellDuration(days float64) string {
	sign := ""
	if days < 0 {
		sign = "-"
	}
	at := time.UnixMilli(int64(math.Round(math.Abs(days) * millisecondsPerDay))).UTC()
	return fmt.Sprintf("%s%02d:%s", sign, at.Unix()/3600, at.Format("04:05.999"))
}
