package tabular

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/types"
)

// layoutOf finds the header among a file's first records, below any titles, and names the columns. It goes by the records'
// cells, line and afterBlank alone, so they need not come from text. The first row is at the layout's line.
func (t *textFile) layoutOf(records []record, d dialect) (*layout, error) {
	if t.options.Skip == nil && t.hasHeader() {
		header, err := t.skipTitles(records)
		if err != nil {
			return nil, err
		}
		records = records[header:]
	}
	return t.readHeader(records, d)
}

func (t *textFile) hasHeader() bool {
	if t.options.Header != nil {
		return *t.options.Header
	}
	return t.options.Columns == nil
}

// skipTitles returns the header's position. It leaves out the records above only if something shows that they are no rows.
func (t *textFile) skipTitles(records []record) (int, error) {
	at := findHeader(records)
	if at == 0 {
		return 0, nil
	}
	first, header := records[0], records[at]
	title := first.cells[slices.IndexFunc(first.cells, func(cell value) bool { return trimSpace(cell.text) != "" })].text
	// A file of one column can have blank lines too, and values with a comma.
	setApart := header.afterBlank && (at == 1 || len(header.cells) > 2)
	switch {
	case setApart, t.isSurelyHeader(records[at:]):
		t.notes = append(t.notes, fmt.Sprintf("%s: the header is line %d, and what is above it (%.40q) is left out; --skip says otherwise", t.name, header.line, trimSpace(title)))
		return at, nil
	case len(first.cells) == len(header.cells) && (t.options.Header != nil || at == 1 && 2*first.filled() >= len(first.cells)):
		t.notes = append(t.notes, fmt.Sprintf("%s: the header is line %d, though it does not name every column; --skip says otherwise", t.name, first.line))
		return 0, nil
	}
	return 0, t.errorAt(first.line, "%.40q could be the header or a title; %w", trimSpace(title),
		advise(fmt.Sprintf("add --skip %d if it is the header, or --skip %d if line %d is", first.line-1, header.line-1, header.line),
			choice("It is the header", "skip", first.line-1), choice(fmt.Sprintf("Line %d is the header", header.line), "skip", header.line-1)))
}

// isSurelyHeader is true if the first record has the names of the table's columns, or a name above numbers or dates.
func (t *textFile) isSurelyHeader(records []record) bool {
	header, below := records[0], records[1:]
	known := slices.Concat(t.options.Table, t.options.Likely)
	if known != nil && !slices.ContainsFunc(header.cells, func(cell value) bool { return findColumn(known, trimSpace(cell.text)) == nil }) {
		return true
	}
	if looksLikeData(records) {
		return false
	}
	for i, cell := range header.cells {
		if meansMissing(trimSpace(cell.text)) || kindOf(cell.text) != textKind && !year.MatchString(cell.text) {
			continue
		}
		typed, texts := 0, 0
		for _, r := range below {
			switch {
			case i >= len(r.cells) || meansMissing(trimSpace(r.cells[i].text)):
			case kindOf(r.cells[i].text) == textKind || year.MatchString(cell.text) && year.MatchString(r.cells[i].text):
				texts++
			default:
				typed++
			}
		}
		if typed > texts {
			return true
		}
	}
	return false
}

// findHeader returns the first record that fills most of the table's width. Titles and export details fill little of it.
func findHeader(records []record) int {
	width, _ := usualWidth(records)
	full := 1
	for _, r := range records {
		if len(r.cells) == width {
			full = max(full, r.filled())
		}
	}
	header := slices.IndexFunc(records, func(r record) bool { return 2*r.filled() > full })
	if header > 0 && looksLikeData(records[header:]) { // A header may leave many columns without a name.
		if above := records[header-1]; above.filled() > 1 && len(above.cells) == width && above.isText() {
			return header - 1
		}
	}
	if header < 0 || records[header].filled() >= full && len(records[header].cells) == width {
		return pastDetails(records, max(header, 0))
	}
	// It may still be a long title. Only a row that is surely a header takes its place, or a row of data could be lost.
	later := slices.IndexFunc(records, func(r record) bool { return r.filled() >= full && len(r.cells) == width })
	if later > header && records[later].isText() && (records[later].afterBlank || later+1 < len(records) && !records[later+1].isText()) &&
		!slices.ContainsFunc(records[header:later], func(r record) bool { return len(r.cells) > width }) {
		return later
	}
	return header
}

// pastDetails is for a table of two columns, which lines such as "Date,2025-01-31" fill. Its header is then the text after a
// blank line, above numbers or dates that the lines before do not have.
func pastDetails(records []record, first int) int {
	gap := first + 1 + slices.IndexFunc(records[first+1:], func(r record) bool { return r.afterBlank })
	if gap == first || len(records[gap].cells) != 2 || records[gap].filled() != 2 || !records[gap].isText() || len(records)-gap < 3 {
		return first
	}
	for i, cell := range records[gap].cells {
		below := records[gap+1].cells
		k := kindOf(below[min(i, len(below)-1)].text)
		differs := func(r record) bool { return i >= len(r.cells) || kindOf(r.cells[i].text) != k }
		if k != textKind && !meansMissing(trimSpace(cell.text)) && !slices.ContainsFunc(records[gap+1:], differs) &&
			(gap == first+1 || slices.ContainsFunc(records[first+1:gap], differs)) {
			return gap
		}
	}
	return first
}

func (t *textFile) readHeader(records []record, d dialect) (*layout, error) {
	first, options := records[0], t.options
	l := &layout{dialect: d, offset: first.start, line: first.line, names: options.Columns, quotesAll: true}
	if t.hasHeader() {
		if options.Header == nil && options.Skip == nil && looksLikeData(records) {
			return nil, t.errorAt(first.line, "the row looks like data, not like a header; %w",
				advise("say which with --header or --no-header, or count the lines above the header with --skip",
					choice("It is the header", "header", true), choice("It is data", "header", false)))
		}
		l.spaced = isSpaced(first) && slices.ContainsFunc(first.cells[1:], func(cell value) bool { return cell.kind == bareCell })
		l.offset, l.line, l.header = first.end, first.next, first.cells
		l.quotesAll = !slices.ContainsFunc(first.cells, func(cell value) bool { return cell.kind == bareCell && cell.text != "" })
	}
	switch {
	case l.names != nil:
	case l.header != nil:
		for _, cell := range l.header {
			l.names = append(l.names, strings.TrimSpace(cell.text))
		}
		isFilled := func(r record) bool {
			return len(r.cells) >= len(l.names) && trimSpace(r.cells[len(l.names)-1].text) != ""
		}
		for l.names[len(l.names)-1] == "" && !slices.ContainsFunc(records, isFilled) {
			l.names = l.names[:len(l.names)-1]
		}
	case options.Table != nil:
		l.names = types.Names(options.Table)
	default:
		for i := range first.cells {
			l.names = append(l.names, fmt.Sprint("column", i+1))
		}
	}
	return l, t.renameRepeats(l.names, first.line)
}

// renameRepeats gives the second column of a name the suffix _1, and so on.
func (t *textFile) renameRepeats(names []string, line int) error {
	taken, repeats := map[string]bool{}, map[string]int{}
	for _, name := range names {
		taken[plainName(name)] = true
	}
	for i, name := range names {
		key := plainName(name)
		suffix, repeated := repeats[key]
		switch {
		case strings.Contains(name, "\x00"):
			return t.errorAt(line, "the name %q has a NUL", name)
		case repeated && t.options.Columns != nil:
			return fault.Invalid.Errorf("--columns has %q twice", name)
		case repeated && name != "":
			for taken[plainName(names[i])] {
				suffix++
				names[i] = fmt.Sprint(name, "_", suffix)
			}
			taken[plainName(names[i])] = true
			t.notes = append(t.notes, fmt.Sprintf("%s: column %d repeats the name %q, and becomes %s; --header --columns a,b,… gives other names", t.name, i+1, name, names[i]))
		}
		repeats[key] = suffix
	}
	return nil
}

var year = regexp.MustCompile(`^\s*(19|20)\d\d\s*$`)

// looksLikeData is true if the first record has a number or a date above another. Years often head columns of numbers.
func looksLikeData(records []record) bool {
	below := records[min(1, len(records)-1)].cells
	for i, cell := range records[0].cells {
		if kind := kindOf(cell.text); kind != textKind && i < len(below) && kind == kindOf(below[i].text) && (i == 0 || !year.MatchString(cell.text)) {
			return true
		}
	}
	return false
}
