package tabular

import (
	"strings"
	"time"
)

// orders are the readings of 01/02/2025. The third, ymd, is taken only on request.
var orders = [2]string{"dmy", "mdy"}

const secondsPerDay = 24 * 60 * 60

// moment is a date, with or without a time of day.
type moment struct {
	// seconds count from 1970, in UTC if it is zoned.
	seconds, nanoseconds int64
	hasTime, zoned       bool
	// ordered says that its reading depended on an order, and shortYear that its century is a guess.
	ordered, shortYear bool
	// yearFirst says that it could as well start with a short year, as 25/11/20 can.
	yearFirst bool
	// doubtfulYear says that it could be a code, as 20-11-45, or that its short year is taken for one after 2039.
	doubtfulYear bool
}

// cursor takes pieces off a text.
type cursor struct{ rest string }

// digits consumes up to nine digits, and returns their value and count.
func (c *cursor) digits() (number, count int) {
	for ; count < len(c.rest) && count < 9 && c.rest[count]-'0' <= 9; count++ {
		number = number*10 + int(c.rest[count]-'0')
	}
	c.rest = c.rest[count:]
	return number, count
}

// skip takes one of some characters, and returns it or 0.
func (c *cursor) skip(among string) byte {
	if c.rest == "" || strings.IndexByte(among, c.rest[0]) < 0 {
		return 0
	}
	taken := c.rest[0]
	c.rest = c.rest[1:]
	return taken
}

func (c *cursor) word() string {
	n := 0
	for n < len(c.rest) && c.rest[n]|0x20-'a' < 26 {
		n++
	}
	word := c.rest[:n]
	c.rest = c.rest[n:]
	return word
}

// datePart is a number with its count of digits, or with a count of 0 a month that was named in English.
type datePart struct{ number, digits int }

func (c *cursor) datePart() (datePart, bool) {
	if number, count := c.digits(); count > 0 {
		return datePart{number, count}, count <= 2 || count == 4
	}
	word := c.word()
	for month := time.January; month <= time.December && len(word) >= 3; month++ {
		if name := month.String(); len(word) <= len(name) && strings.EqualFold(word, name[:len(word)]) {
			return datePart{number: int(month)}, true
		}
	}
	return datePart{}, false
}

func isWeekday(word string) bool {
	for day := time.Sunday; day <= time.Saturday; day++ {
		if name := day.String(); strings.EqualFold(word, name) || strings.EqualFold(word, name[:3]) {
			return true
		}
	}
	return false
}

// parseMoment reads a date in an order. Without one, it refuses a date that needs it.
func parseMoment(text, order string) (m moment, ok bool) {
	c := cursor{text}
	if day, _, found := strings.Cut(text[:min(len(text), len("Wednesday, "))], ", "); found && isWeekday(day) {
		c.rest = text[len(day)+len(", "):]
	}
	var parts [3]datePart
	var between [2]byte
	for i := range parts {
		if parts[i], ok = c.datePart(); !ok {
			return m, false
		}
		if i < 2 {
			if between[i] = c.skip("-/., "); between[i] == 0 {
				return m, false
			}
			if between[i] == ',' || between[i] == '.' {
				c.skip(" ")
			}
		}
	}
	named := parts[0].digits == 0 || parts[1].digits == 0
	if !named && (between[0] != between[1] || between[0] == ' ' || between[0] == ',') {
		return m, false
	}
	switch {
	case parts[0].digits == 4:
		order = "ymd"
	case parts[0].digits == 0:
		order = "mdy"
	case named:
		order = "dmy"
	case order == "", parts[2].digits == 2 && between[0] != '/' && parts[0].digits+parts[1].digits < 4: // 1.2.10 is a version.
		return m, false
	default:
		m.ordered = true
	}
	year, month, day := parts[strings.IndexByte(order, 'y')], parts[strings.IndexByte(order, 'm')], parts[strings.IndexByte(order, 'd')]
	if m.shortYear = year.digits == 2; m.shortYear {
		year.number = 1969 + (year.number+31)%100 // As POSIX has it.
		m.doubtfulYear = m.ordered && between[0] == '-' || year.number >= 2040
		m.yearFirst = m.ordered && parts[0].digits == 2 && parts[1].number <= 12 && 1 <= parts[2].number && parts[2].number <= 31
	}
	if year.digits < 2 || month.digits > 2 || day.digits == 0 || day.digits > 2 || month.number < 1 || month.number > 12 {
		return m, false
	}
	date := time.Date(year.number, time.Month(month.number), day.number, 0, 0, 0, 0, time.UTC)
	if day.number < 1 || day.number > 28 && date.Day() != day.number {
		return m, false
	}
	m.seconds = date.Unix()
	if c.rest == "" {
		return m, true
	}
	c.skip(",")
	ok = c.skip("T ") != 0 && m.readTime(&c) && m.readZone(&c)
	return m, ok
}

func (m *moment) readTime(c *cursor) bool {
	hour, count := c.digits()
	if count == 0 || count > 2 || c.skip(":") == 0 {
		return false
	}
	minute, count := c.digits()
	second := 0
	if count == 2 && c.skip(":") != 0 {
		if second, count = c.digits(); count == 2 && c.skip(".,") != 0 {
			fraction, places := c.digits()
			m.nanoseconds = int64(fraction)
			for ; places > 0 && places < 9; places++ {
				m.nanoseconds *= 10
			}
			if places == 0 {
				return false
			}
		}
	}
	after := cursor{strings.TrimLeft(c.rest, " \u202f")}
	if half := strings.ToUpper(after.word()); half == "AM" || half == "PM" {
		if hour == 0 || hour > 12 {
			return false
		}
		hour, *c = hour%12, after
		if half == "PM" {
			hour += 12
		}
	}
	m.seconds, m.hasTime = m.seconds+int64(hour*3600+minute*60+second), true
	return count == 2 && hour < 24 && minute < 60 && second < 60
}

// readZone takes offsets but no names of zones, since CST alone has three meanings.
func (m *moment) readZone(c *cursor) bool {
	if c.rest == "" {
		return true
	}
	c.skip(" ")
	name := c.word()
	m.zoned = true
	if name != "" && name != "Z" && name != "UTC" && name != "GMT" {
		return false
	}
	sign := c.skip("+-")
	if sign == 0 {
		return c.rest == "" && name != ""
	}
	hours, count := c.digits()
	minutes := 0
	if count == 4 {
		hours, minutes, count = hours/100, hours%100, 2
	} else if count == 2 && c.skip(":") != 0 {
		minutes, count = c.digits()
	}
	offset := int64(hours*3600 + minutes*60)
	if sign == '-' {
		offset = -offset
	}
	m.seconds -= offset
	return c.rest == "" && count == 2 && hours < 24 && minutes < 60
}

// parseClock reads a time of day. Unless its column is known to be one it needs seconds, since 12:30 is also a score.
func parseClock(text string, declared bool) (m moment, ok bool) {
	c := cursor{text}
	ok = m.readTime(&c) && c.rest == "" && (declared || strings.Count(text, ":") == 2)
	return m, ok
}
