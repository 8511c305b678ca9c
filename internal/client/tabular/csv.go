package tabular

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"regexp"
	"slices"
	"strings"
	"unsafe"
)

// dialect is how a file marks its cells.
type dialect struct {
	// separator is a line feed in a file of one column.
	separator byte
	noQuotes  bool
	// backslashes escape quotes, and themselves, within quotes.
	backslashes bool
	// spaced says that spaces follow the separators.
	spaced bool
}

// scanner reads records. encoding/csv will not do: it refuses 5" within a cell unless it may also read an
// open quote to the end of the file, and does not say which cells had quotes.
type scanner struct {
	dialect
	text     string
	at, line int
}

var (
	errOpenQuote = fmt.Errorf("a quote opens here and is never closed; %w",
		advise("if quotes are ordinary characters in this file, add --no-quotes", plainQuotes))
	errAfterQuote = fmt.Errorf("text follows the quote that closes a cell; %w",
		advise(`write a quote within quotes as "", or add --no-quotes, or for \" add --backslashes`,
			plainQuotes, choice("A backslash escapes a quote", "backslashes", true)))
)

func (s *scanner) done() bool { return s.at >= len(s.text) }

// record appends the cells of the next one.
func (s *scanner) record(cells []value) ([]value, error) {
	text, at, separator := s.text, s.at, s.separator
	for {
		start, first := at, at
		for first < len(text) && text[first] == ' ' && separator != ' ' {
			first++
		}
		if s.spaced {
			start = first
		}
		if at = first; at < len(text) && text[at] == '"' && !s.noQuotes {
			end := s.closingQuote(text, at)
			if end < 0 {
				return cells, errOpenQuote
			}
			inside := text[at+1 : end]
			s.line += countLines(inside)
			cells = append(cells, value{s.unquote(inside), quotedCell})
			for at = end + 1; at < len(text) && text[at] == ' ' && separator != ' '; {
				at++
			}
		} else {
			at = cellEnd(text, at, separator)
			cells = append(cells, value{text[start:at], bareCell})
		}
		switch {
		case at == len(text):
		case text[at] == separator && separator != '\n':
			at++
			continue
		case strings.HasPrefix(text[at:], "\r\n"):
			at += 2
		case text[at] == '\n', text[at] == '\r':
			at++
		default:
			return cells, errAfterQuote
		}
		s.at, s.line = at, s.line+1
		return cells, nil
	}
}

// cellEnd finds the next separator or line end. It skips eight bytes at a time that have neither a separator nor a control character.
func cellEnd(text string, at int, separator byte) int {
	const ones, highBits = 0x0101010101010101, 0x8080808080808080
	for ; at < len(text); at++ {
		for at+8 < len(text) {
			word := binary.LittleEndian.Uint64([]byte(text[at : at+8]))
			same := word ^ ones*uint64(separator)
			found := ((same-ones)&^same | (word-ones*('\r'+1))&^word) & highBits
			at += bits.TrailingZeros64(found) / 8
			if found != 0 {
				break
			}
		}
		if c := text[at]; c == separator || c == '\n' || c == '\r' {
			break
		}
	}
	return at
}

// closingQuote returns where the quote at open is closed, or -1.
func (d dialect) closingQuote(text string, open int) int {
	for at := open + 1; at < len(text); at += 2 {
		next := strings.IndexByte(text[at:], '"')
		if next < 0 {
			break
		}
		if d.backslashes {
			if escape := strings.IndexByte(text[at:at+next], '\\'); escape >= 0 {
				at += escape
				continue
			}
		}
		if at += next; at+1 == len(text) || text[at+1] != '"' {
			return at
		}
	}
	return -1
}

var unescaper = strings.NewReplacer(`""`, `"`, `\"`, `"`, `\\`, `\`)

func (d dialect) unquote(inside string) string {
	if d.backslashes {
		return unescaper.Replace(inside)
	}
	return strings.ReplaceAll(inside, `""`, `"`)
}

// wholeRecords returns the length of the records that surely end within a text. It looks only at quotes and line
// ends, so that one goroutine can feed many that scan.
func (d dialect) wholeRecords(text string) (length int) {
	text = strings.TrimSuffix(text, "\r") // A line feed may follow.
	for outside, at := 0, 0; ; {
		quote := strings.IndexByte(text[at:], '"')
		if quote += at; quote < at || d.noQuotes {
			quote = len(text)
		} else if !d.startsCell(text[:quote]) {
			at = quote + 1
			continue
		}
		for end := quote; end > outside; end-- {
			if text[end-1] == '\n' || text[end-1] == '\r' {
				length = end
				break
			}
		}
		if quote == len(text) {
			return length
		}
		if outside = d.closingQuote(text, quote) + 1; outside == 0 {
			return length
		}
		at = outside
	}
}

func (d dialect) startsCell(before string) bool {
	if d.separator != ' ' {
		before = strings.TrimRight(before, " ")
	}
	if before == "" {
		return true
	}
	last := before[len(before)-1]
	return last == d.separator || last == '\n' || last == '\r'
}

// splitCSV holds one block back, so that the last has all of a footer.
func (t *textFile) splitCSV(from *content, take func(block) error) error {
	if _, err := from.Discard(t.layout.offset); err != nil {
		return fmt.Errorf("%s: %w", t.name, err)
	}
	var held, rest string
	for line := t.layout.line; ; {
		buffer := make([]byte, len(rest)+max(blockBytes, len(rest)))
		n, err := io.ReadFull(from, buffer[copy(buffer, rest):])
		text := unsafe.String(&buffer[0], len(rest)+n) // The buffer is never written again.
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return take(t.csvBlock(held+text, line, true))
		} else if err != nil {
			return fmt.Errorf("%s: %w", t.name, err)
		}
		whole := t.layout.wholeRecords(text)
		if rest = text[whole:]; len(rest) > maxRowBytes {
			return t.errorAt(line+countLines(held)+countLines(text[:whole]), "the row is longer than the limit of 64 MiB; is a quote not closed?")
		}
		if whole > 0 && held != "" {
			if err := take(t.csvBlock(held, line, false)); err != nil {
				return err
			}
			line += countLines(held)
		}
		if whole > 0 {
			held = text[:whole]
		}
	}
}

func (t *textFile) csvBlock(text string, line int, last bool) block {
	return block{strings.Count(text, "\n") + 1, func(to sink) error {
		if err := t.checkUTF8(text, line); err != nil {
			return err
		}
		s := scanner{t.layout.dialect, text, 0, line}
		if last {
			if err := t.cutFooter(&s); err != nil {
				return err
			}
		}
		var cells []value
		for !s.done() {
			var err error
			line := s.line
			cells, err = s.record(cells[:0])
			if err == nil && s.line > line+1 && !t.options.Quotes && t.layout.quotesSpanRows(cells) {
				err = fmt.Errorf("a quote opens here and closes in line %d, and the lines look like rows of their own; %w", s.line-1,
					advise("add --no-quotes if they are, or --quotes if they are one row", plainQuotes, choice("The lines are one row", "quotes", true)))
			}
			if err == nil && t.layout.isRow(cells) {
				if cells, err = t.fit(cells); err == nil {
					err = to.cells(line, cells)
				}
			}
			if err != nil {
				return &rowError{t.name, line, err}
			}
		}
		return nil
	}}
}

// isRow keeps "" in a file of one column, which is how writers tell an empty value from a blank line.
func (l *layout) isRow(cells []value) bool {
	return (!isBlank(cells) || len(l.names) == 1 && len(cells) == 1 && cells[0].kind == quotedCell) && !l.repeatsHeader(cells)
}

func isBlank(cells []value) bool {
	return !slices.ContainsFunc(cells, func(cell value) bool { return trimSpace(cell.text) != "" })
}

// fit makes a row as wide as the header, and marks its NULLs.
func (t *textFile) fit(cells []value) ([]value, error) {
	width, options := len(t.layout.names), t.options
	switch {
	case len(cells) > width && !isBlank(cells[width:]):
		return nil, fmt.Errorf("the row has %d cells for %d columns; a cell with %q in it needs quotes (or see --separator and --skip)", len(cells), width, t.layout.separator)
	case len(cells) < width && !options.PadShortRows:
		return nil, fmt.Errorf("the row has %d of %d cells; %w", len(cells), width,
			advise("if the file is not cut short, add --pad-short-rows, or --skip-footer for its last rows",
				choice("Fill short rows with NULL", "pad-short-rows", true), choice("Drop the last row", "skip-footer", 1)))
	}
	for len(cells) < width {
		cells = append(cells, value{kind: null})
	}
	for i := range cells[:width] {
		cell := &cells[i]
		if options.Trim && cell.kind == bareCell {
			cell.text = trimSpace(cell.text)
		}
		if options.Null != nil {
			if cell.text == *options.Null && (cell.kind == bareCell || t.layout.quotesAll) {
				cell.kind = null
			}
		} else if (cell.text == "" || cell.text == `\N`) && (cell.kind == bareCell || t.layout.quotesAll) {
			cell.kind = null
		}
	}
	return cells[:width], nil
}

var totalsLabel = regexp.MustCompile(`(?i)^(grand )?(totals?|sum|summe|gesamt|totale|totaal):?$`)

// cutFooter ends a scanner before the rows to skip. A row of totals would double each sum, but "Total" is also a name.
func (t *textFile) cutFooter(s *scanner) error {
	var starts []int
	var cells []value
	var label string
	var labelLine, labels int
	for probe := *s; !probe.done(); {
		var err error
		start, line := probe.at, probe.line
		if cells, err = probe.record(cells[:0]); err != nil {
			return nil //nolint:nilerr // Reading the rows reports it.
		}
		if i := slices.IndexFunc(cells, func(cell value) bool { return trimSpace(cell.text) != "" }); i >= 0 {
			starts, label, labelLine = append(starts, start), trimSpace(cells[i].text), line
			if len(label) < 16 && totalsLabel.MatchString(label) {
				labels++
			}
		}
	}
	if skip := t.options.SkipFooter; skip != nil && *skip > 0 && starts != nil {
		s.text = s.text[:starts[max(len(starts)-int(*skip), 0)]]
	} else if skip == nil && labels == 1 && len(starts) > 1 && totalsLabel.MatchString(label) {
		return t.errorAt(labelLine, "the last row, %q, looks like totals; %w", label,
			advise("drop it with --skip-footer 1, or keep it with --skip-footer 0",
				choice("Drop the last row", "skip-footer", 1), choice("Keep it", "skip-footer", 0)))
	}
	return nil
}
