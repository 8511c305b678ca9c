package tabular

import (
	"slices"
	"strings"
)

// quotesSpanRows is true if the lines of a record would each be a row, were its quotes ordinary characters. That is how a title
// such as "Open and a later size such as 12" look, in a file whose writer quotes nothing.
func (l *layout) quotesSpanRows(cells []value) bool {
	if len(l.names) == 1 || l.header != nil && l.quotesAll {
		return false
	}
	at := slices.IndexFunc(cells, func(cell value) bool { return strings.ContainsAny(cell.text, "\r\n") })
	inside, separator := cells[at].text, string(l.separator)
	count := strings.Count(inside, separator)
	if isProse := !l.spaced && count == strings.Count(inside, separator+" "); count == 0 || isProse {
		return false
	}
	var rows [][]value
	for s := (scanner{dialect{separator: l.separator, noQuotes: true}, inside + `"`, 0, 0}); !s.done(); {
		if row, _ := s.record(nil); len(row) > 1 || row[0].text != "" || rows == nil { // Only quotes can fail.
			rows = append(rows, row)
		}
	}
	last := len(rows) - 1
	rows[0], rows[last] = slices.Concat(cells[:at], rows[0]), slices.Concat(rows[last], cells[at+1:])
	alike := 0
	for _, row := range rows[1:] {
		if len(row) < len(l.names) || len(row) != len(rows[0]) {
			return false
		}
		if sameKinds(rows[0], row, at) {
			alike++
		}
	}
	return 2*alike >= last
}

// sameKinds is true if two rows have numbers or dates in a same place, or both have none. It passes over the cell where a quote opens.
func sameKinds(a, b []value, opening int) bool {
	differ := false
	for i := range a {
		switch first, second := kindOf(a[i].text), kindOf(strings.TrimSuffix(b[i].text, `"`)); {
		case i == opening:
		case first != second:
			differ = true
		case first != textKind:
			return true
		}
	}
	return !differ
}
