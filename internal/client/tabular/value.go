package tabular

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// value is a cell, or a member of JSON.
type value struct {
	text string
	kind valueKind
}

type valueKind uint8

const (
	null valueKind = iota
	bareCell
	quotedCell
	// jsonString is never taken for a number unless its column is known to be one.
	jsonString
	jsonNumber
	jsonObject
	jsonArray
)

func trimSpace(text string) string {
	if n := len(text); n > 0 && text[0] > ' ' && text[0] < utf8.RuneSelf && text[n-1] > ' ' && text[n-1] < utf8.RuneSelf {
		return text
	}
	return strings.TrimSpace(text)
}

// meansMissing has what programs write for NULL. In a column of text these stay text: NA is also Namibia.
func meansMissing(text string) bool {
	switch text {
	case "", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", "NaT", "<NA>", `\N`:
		return true
	}
	return false
}

// onlyMeansMissing leaves out of those the blanks and the words that are also values.
func onlyMeansMissing(text string) bool {
	return meansMissing(text) && text != "" && text != "NA" && text != "None"
}

// parseBoolean takes more spellings for a column that is known to be one.
func parseBoolean(text string, declared bool) (truth, ok bool) {
	if len(text) > len("false") {
		return false, false
	}
	switch strings.ToLower(text) {
	case "true":
		return true, true
	case "false":
		return false, true
	case "t", "yes", "y", "1":
		return true, declared
	case "f", "no", "n", "0":
		return false, declared
	}
	return false, false
}

// plainName is a header's name as SQL likes it: Order ID becomes order_id.
func plainName(name string) string { return strings.ToLower(strings.Join(strings.Fields(name), "_")) }

// looseName leaves of a name what does not vary between writers: OrderID, order-id and Order ID are the same.
func looseName(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || r == '_' || r == '-' {
			return -1
		}
		return unicode.ToLower(r)
	}, name)
}
