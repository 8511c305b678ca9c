package tabular

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/fault"
	"github.com/flightlake/flightlake/internal/types"
)

// layout is where a separated file's rows begin, and what their cells are.
type layout struct {
	dialect
	// names are empty for columns that the header does not name.
	names []string
	// header is as the file has it, or nil.
	header []value
	// offset and line are those of the first row.
	offset, line int
	// quotesAll says that the writer quotes without need, so that "" is no sign of an empty string.
	quotesAll bool
}

// repeatsHeader is true where files were joined.
func (l *layout) repeatsHeader(cells []value) bool {
	return len(l.header) > 1 && len(cells) == len(l.header) && cells[1] == l.header[1] &&
		strings.TrimPrefix(cells[0].text, "\ufeff") == l.header[0].text && slices.Equal(cells[2:], l.header[2:])
}

// record is one that is not blank, near the start of a file.
type record struct {
	cells []value
	// start and end are offsets, and next is the line at end.
	start, end, line, next int
	afterBlank             bool
}

func (r record) filled() (count int) {
	for i, cell := range r.cells {
		if trimSpace(cell.text) != "" || i == 0 && len(r.cells) > 1 && trimSpace(r.cells[1].text) != "" { // pandas does not name its index.
			count++
		}
	}
	return count
}

func (r record) isText() bool {
	return !slices.ContainsFunc(r.cells, func(cell value) bool { return kindOf(cell.text) != textKind })
}

// sample passes over lines that do not scan, which may be titles.
func sample(s scanner) (records []record) {
	const enough = 200
	for blank := false; !s.done() && len(records) < enough; {
		before := s
		cells, err := s.record(nil)
		if err != nil {
			s = before
			s.skipLine()
		} else if !isBlank(cells) {
			records = append(records, record{cells, before.at, s.at, before.line, s.line, blank})
		}
		blank = err == nil && isBlank(cells)
	}
	return records
}

func (s *scanner) skipLine() {
	whole := scanner{dialect{separator: '\n', noQuotes: true}, s.text, s.at, s.line}
	_, _ = whole.record(nil) // Only quotes can fail.
	s.at, s.line = whole.at, whole.line
}

// usualWidth returns the most common number of cells above one, and how many records have it.
func usualWidth(records []record) (width, count int) {
	counts := map[int]int{}
	for _, r := range records {
		if n := len(r.cells); n > 1 {
			if counts[n]++; counts[n] > count {
				width, count = n, counts[n]
			}
		}
	}
	return width, count
}

var separatorLine = regexp.MustCompile(`^"?sep=([ -~\t])"?[\r\n]`)

func (t *textFile) findLayout(start string, whole bool) (*layout, error) {
	options := t.options
	s := scanner{dialect{noQuotes: options.NoQuotes, backslashes: options.Backslashes}, start, 0, 1}
	if !whole {
		s.text = start[:strings.LastIndexAny(strings.TrimSuffix(start, "\r"), "\r\n")+1]
	}
	for i := uint(0); options.Skip != nil && i < *options.Skip && !s.done(); i++ {
		s.skipLine()
	}
	separators := []byte("\t;|,")
	if stated := separatorLine.FindStringSubmatch(s.text[s.at:]); stated != nil { // As Excel takes it.
		separators = []byte(stated[1])
		s.skipLine()
	}
	switch given := options.Separator; {
	case given == "tab", given == `\t`, given == "" && options.Format == "tsv":
		separators = []byte("\t")
	case len(given) == 1 && given != `"`:
		separators = []byte(given)
	case given != "":
		return nil, fault.Invalid.Errorf("--separator: %q is not one ASCII character, or tab", given)
	}
	s.separator = chooseSeparator(s, separators)
	records := sample(s)
	if records == nil {
		if _, err := s.record(nil); err != nil {
			return nil, &rowError{t.name, s.line, err}
		}
		return nil, fault.Invalid.Errorf("%s has no header within its first 256 KiB", t.name)
	}
	first := record{start: s.at, line: s.line}
	if options.Skip == nil && t.hasHeader() {
		records = records[findHeader(records):]
		if skipped := strings.TrimSpace(s.text[first.start:records[0].start]); strings.Trim(skipped, "\r\n \""+string(s.separator)) != "" {
			title, _, _ := strings.Cut(skipped, "\n")
			t.notes = append(t.notes, fmt.Sprintf("%s: the header is line %d, and what is above it (%.40q) is left out; --skip says otherwise", t.name, records[0].line, strings.TrimSpace(title)))
		}
	} else if err := t.checkScans(s, records[0].start); err != nil {
		return nil, err
	}
	return t.readHeader(s, records)
}

// checkScans keeps a broken line from being passed over where there are no titles.
func (t *textFile) checkScans(s scanner, until int) error {
	for s.at < until {
		line := s.line
		if _, err := s.record(nil); err != nil {
			return &rowError{t.name, line, err}
		}
	}
	return nil
}

func (t *textFile) hasHeader() bool {
	if t.options.Header != nil {
		return *t.options.Header
	}
	return t.options.Columns == nil
}

// chooseSeparator takes the one that cuts most records alike, and then into most cells.
func chooseSeparator(s scanner, candidates []byte) byte {
	if len(candidates) == 1 {
		return candidates[0]
	}
	best, bestWidth, bestCount := byte('\n'), 0, 0
	for _, s.separator = range candidates {
		records := sample(s)
		width, count := usualWidth(records)
		first := slices.IndexFunc(records, func(r record) bool { return len(r.cells) > 1 })
		// In a file of one column, some values may hold the character: decimal commas, or "Doe, Jane".
		oneColumn := first > 0 && (count < 2 || 2*count <= len(records)-first || !records[first].afterBlank && width == 2 && (!records[first].isText() || isSpaced(records[first])))
		if !oneColumn && (count > bestCount || count == bestCount && width > bestWidth) {
			best, bestWidth, bestCount = s.separator, width, count
		}
	}
	return best
}

func isSpaced(r record) bool {
	return len(r.cells) > 1 && !slices.ContainsFunc(r.cells[1:], func(cell value) bool { return cell.kind == bareCell && !strings.HasPrefix(cell.text, " ") })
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

func (t *textFile) readHeader(s scanner, records []record) (*layout, error) {
	first, options := records[0], t.options
	l := &layout{dialect: s.dialect, offset: first.start, line: first.line, names: options.Columns, quotesAll: true}
	if t.hasHeader() {
		if options.Header == nil && options.Skip == nil && looksLikeData(records) {
			return nil, t.errorAt(first.line, "the row looks like data, not like a header; say which with --header or --no-header, or count the lines above the header with --skip")
		}
		if err := t.checkUTF8(s.text[first.start:first.end], first.line); err != nil {
			return nil, err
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
	seen := map[string]bool{}
	for _, name := range l.names {
		if strings.Contains(name, "\x00") {
			return nil, t.errorAt(first.line, "the name %q has a NUL", name)
		}
		if seen[plainName(name)] && name != "" {
			return nil, t.errorAt(first.line, "two columns are named %q; name them all with --header --columns a,b,…, or find the real header with --skip", name)
		}
		seen[plainName(name)] = true
	}
	return l, nil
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
