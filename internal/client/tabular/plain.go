package tabular

import (
	"math"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

// plainAppender returns a short cut for the spelling that programs write, or nil. What that declines, the column's appender judges.
func (c *column) plainAppender(b array.Builder, file int) func(text string) bool {
	switch b := b.(type) {
	case *array.StringBuilder:
		if c.unseen || c.onlyMarkers {
			return nil
		}
		return func(text string) bool {
			b.Append(text)
			return true
		}
	case *array.Int64Builder:
		return func(text string) bool {
			whole, scale := plainNumber(text)
			if scale == 0 {
				b.Append(whole)
			}
			return scale == 0
		}
	case *array.Float64Builder:
		points := c.styles[file].mark == '.'
		return func(text string) bool {
			digits, scale := plainNumber(text)
			if scale < 0 || scale > 0 && !points {
				return false
			}
			if scale == 1 && c.unforeseen&onePlace != 0 || scale == 2 && c.unforeseen&zeroEnded != 0 && digits%10 == 0 {
				return false
			}
			b.Append(float64(digits) / math.Pow10(scale)) // Both are exact, so the quotient is rounded once.
			return true
		}
	case *array.Date32Builder:
		return func(text string) bool {
			days, ok := plainDate(text)
			if ok {
				b.Append(arrow.Date32(days))
			}
			return ok
		}
	}
	return nil
}

// plainNumber reads up to 15 digits that cannot be a code. The scale is -1 for anything else.
func plainNumber(text string) (digits int64, scale int) {
	negative := len(text) > 1 && text[0] == '-'
	if negative {
		text = text[1:]
	}
	if len(text) == 0 || len(text) > 15 || text[0] == '0' && len(text) > 1 && text[1] != '.' {
		return 0, -1
	}
	for i := range len(text) {
		if digit := text[i] - '0'; digit <= 9 {
			digits = digits*10 + int64(digit)
		} else if text[i] != '.' || scale > 0 || i == 0 || i == len(text)-1 {
			return 0, -1
		} else {
			scale = len(text) - 1 - i
		}
	}
	if negative && digits == 0 { // Its sign would be lost.
		return 0, -1
	} else if negative {
		return -digits, scale
	}
	return digits, scale
}

// daysBefore has the start of each month in a common year, and its end.
var daysBefore = [13]int{0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365}

// plainDate reads 2025-01-31 as days from 1970. It declines February 29.
func plainDate(text string) (days int, ok bool) {
	if len(text) != len("2006-01-02") || text[4] != '-' || text[7] != '-' {
		return 0, false
	}
	pair := func(at int) int {
		if tens, ones := text[at]-'0', text[at+1]-'0'; tens <= 9 && ones <= 9 {
			return int(tens*10 + ones)
		}
		return -10000
	}
	year, month, day := pair(0)*100+pair(2), pair(5), pair(8)
	if year < 1 || month < 1 || month > 12 || day < 1 || day > daysBefore[month]-daysBefore[month-1] {
		return 0, false
	}
	leapUntil := year
	if month <= 2 {
		leapUntil--
	}
	const leapDaysBefore1970 = 477
	return (year-1970)*365 + leapUntil/4 - leapUntil/100 + leapUntil/400 - leapDaysBefore1970 + daysBefore[month-1] + day - 1, true
}
