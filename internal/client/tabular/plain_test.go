package tabular

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestPlainDatesAreThoseOfTheCalendar(t *testing.T) {
	for day := time.Date(1, 1, 1, 0, 0, 0, 0, time.UTC); day.Year() < 10000; day = day.AddDate(0, 0, 11) {
		days, ok := plainDate(day.Format(time.DateOnly))
		if leap := day.Month() == time.February && day.Day() == 29; ok == leap || ok && int64(days)*secondsPerDay != day.Unix() {
			t.Fatal(day, days, ok)
		}
	}
}

func FuzzShortCutsAgreeWithTheFullReading(f *testing.F) {
	for _, text := range strings.Fields("0 -0 -0.0 007 0.5 .5 5. 1.2.3 -12.50 - 1e3 999999999999999 2025-02-30 2025-13-01 99-9-01-01 2025-01-31 ééé,\t\r\nabcdefgh") {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if digits, scale := plainNumber(text); scale >= 0 {
			n, ok := parseNumber(text, '.')
			require.True(t, ok && !n.code && n.isDouble() && n.isInteger() == (scale == 0))
			require.Equal(t, strconv.FormatInt(n.signed(), 10)+"/"+strconv.Itoa(n.scale), strconv.FormatInt(digits, 10)+"/"+strconv.Itoa(scale))
		}
		if days, ok := plainDate(text); ok {
			m, _ := parseMoment(text, "")
			require.Equal(t, moment{seconds: int64(days) * secondsPerDay}, m)
		}
		require.Equal(t, strings.IndexAny(text+",", ",\r\n"), cellEnd(text, 0, ','))
	})
}
