package tabular

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/base/fault"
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
	if options.Skip == nil && t.hasHeader() {
		t.skipComments(&s, separators)
	}
	s.separator = chooseSeparator(s, separators, options.Skip != nil && *options.Skip == 0)
	records := sample(s)
	if records == nil {
		if _, err := s.record(nil); err != nil {
			return nil, &rowError{t.name, s.line, err}
		}
		return nil, fault.Invalid.Errorf("%s has no header within its first 256 KiB", t.name)
	}
	if options.Skip != nil || !t.hasHeader() || !t.isSurelyHeader(records[findHeader(records):]) {
		if err := t.checkScans(s, records[0].start); err != nil {
			return nil, err
		}
	}
	l, err := t.layoutOf(records, s.dialect)
	if err != nil {
		return nil, err
	}
	return l, t.checkUTF8(start[:l.offset], 1)
}

// skipComments passes over the lines that start a file with #, up to one that is its header, as in "#id,name".
func (t *textFile) skipComments(s *scanner, separators []byte) {
	var comments []scanner
	body := *s
	for ; !body.done() && strings.IndexByte("#\r\n", body.text[body.at]) >= 0; body.skipLine() {
		if body.text[body.at] == '#' {
			comments = append(comments, body)
		}
	}
	if comments == nil {
		return
	}
	body.separator = chooseSeparator(body, separators, false)
	rows := sample(body)
	if rows == nil {
		return
	}
	width, _ := usualWidth(rows)
	header, couldBeComments := body, true
	for _, comment := range slices.Backward(comments) {
		line := comment
		line.separator = body.separator
		cells, err := line.record(nil)
		r := record{cells: cells}
		isProse := err != nil || strings.HasPrefix(cells[0].text, "# ") && (len(cells) == 1 || isSpaced(r) && !looksLikeData(rows))
		if isProse || len(cells) != max(width, 1) {
			break
		}
		header, couldBeComments = comment, couldBeComments && r.isText() && strings.HasPrefix(cells[0].text, "# ")
	}
	if couldBeComments && t.isSurelyHeader(rows) {
		header = body
	}
	if header.at > comments[0].at {
		t.notes = append(t.notes, fmt.Sprintf("%s: the comments above line %d are left out; --skip says otherwise", t.name, header.line))
		*s = header
	}
}

// checkScans returns the first syntax error before an offset. In a file without titles, a broken line must not be
// skipped as one.
func (t *textFile) checkScans(s scanner, until int) error {
	for s.at < until {
		line := s.line
		if _, err := s.record(nil); err != nil {
			return &rowError{t.name, line, err}
		}
	}
	return nil
}

// chooseSeparator takes the one that cuts most records alike, and then into most cells. With noTitles, it must cut the first.
func chooseSeparator(s scanner, candidates []byte, noTitles bool) byte {
	if len(candidates) == 1 {
		return candidates[0]
	}
	best, bestWidth, bestCount := byte('\n'), 0, 0
	for _, s.separator = range candidates {
		records := sample(s)
		width, count := usualWidth(records)
		first := slices.IndexFunc(records, func(r record) bool { return len(r.cells) > 1 })
		// In a file of one column, some values may hold the character: decimal commas, or "Doe, Jane".
		oneColumn := first > 0 && (noTitles || count < 2 || 2*count <= len(records)-first || !records[first].afterBlank && width == 2 && (!records[first].isText() || isSpaced(records[first])))
		if !oneColumn && (count > bestCount || count == bestCount && width > bestWidth) {
			best, bestWidth, bestCount = s.separator, width, count
		}
	}
	return best
}

func isSpaced(r record) bool {
	return len(r.cells) > 1 && !slices.ContainsFunc(r.cells[1:], func(cell value) bool { return cell.kind == bareCell && !strings.HasPrefix(cell.text, " ") })
}
