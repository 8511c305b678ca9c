package render

import (
	"strconv"
	"strings"
	"unicode"

	"github.com/rivo/uniseg"
)

// Printable escapes what would break a layout, or steer a terminal.
func Printable(text string) string {
	if !strings.ContainsFunc(text, unicode.IsControl) {
		return text
	}
	var out strings.Builder
	for _, r := range text {
		if unicode.IsControl(r) {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// PrintableText is Printable, but keeps line breaks.
func PrintableText(text string) string { return strings.Join(printableLines(text), "\n") }

func printableLines(text string) []string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = Printable(line)
	}
	return lines
}

// Cut shortens a text to a number of columns of a terminal.
func Cut(text string, width int) string {
	if len(text) <= width || uniseg.StringWidth(text) <= width {
		return text
	}
	for used, letters := 1, uniseg.NewGraphemes(text); letters.Next(); {
		if used += letters.Width(); used > width {
			end, _ := letters.Positions()
			return text[:end] + "…"
		}
	}
	return text
}

func pad(text string, width int, toTheRight bool) string {
	padding := strings.Repeat(" ", max(width-uniseg.StringWidth(text), 0))
	if toTheRight {
		return padding + text
	}
	return text + padding
}
