package tabular

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"sync/atomic"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/flightlake/flightlake/internal/fault"
	"github.com/flightlake/flightlake/internal/parallel"
)

const (
	// blockBytes of text become one batch, which stays in the processor's cache.
	blockBytes = 1 << 20
	// maxRowBytes bounds what a quote that is never closed can swallow.
	maxRowBytes = 64 << 20
	// startBytes of a file tell its layout.
	startBytes = 256 << 10
)

// textFile is a CSV or JSON file, with what is known of it.
type textFile struct {
	*input
	options *Options
	// encoding is nil for UTF-8. A byte-order mark overrides it.
	encoding encoding.Encoding
	// layout is nil for JSON.
	layout *layout
	found  *evidence
	// whole says that found is of all rows.
	whole bool
	notes []string
}

// block is some rows of a file, which it can hand out on any goroutine.
type block struct {
	rows int // An estimate.
	feed func(sink) error
}

// sink takes rows, each with its line.
type sink interface {
	cells(line int, cells []value) error
	object(line int, object value) error
}

// rowError is about one line of a file.
type rowError struct {
	file string
	line int
	error
}

func (e *rowError) Error() string   { return fmt.Sprintf("%s, line %d: %v", e.file, e.line, e.error) }
func (e *rowError) Unwrap() []error { return []error{fault.Invalid, e.error} }

func (t *textFile) errorAt(line int, format string, args ...any) error {
	return &rowError{t.name, line, fmt.Errorf(format, args...)}
}

var errNotUTF8 = errors.New("the text is not UTF-8; name its encoding with --encoding, or mend the line")

// misfit is a value that its column cannot take. A whole survey may find a column that can.
type misfit struct{ error }

func (f *Files) readText(ctx context.Context, consume func(*Rows) error) error {
	files := make([]*textFile, len(f.inputs))
	for i, in := range f.inputs {
		files[i] = &textFile{input: in, options: &f.options}
		if name := f.options.Encoding; name != "" {
			var err error
			if files[i].encoding, err = htmlindex.Get(name); err != nil {
				return fault.Invalid.Errorf("--encoding: %q is not a known one, such as utf-8, utf-16le or windows-1252", name)
			}
		}
	}
	first, err := f.survey(ctx, files, false)
	if err == nil {
		err = f.stream(ctx, files, first, consume)
	}
	if _, unforeseen := errors.AsType[misfit](err); !unforeseen && !errors.Is(err, errNotUTF8) {
		return err
	}
	second, secondErr := f.survey(ctx, files, true)
	if secondErr != nil {
		return secondErr
	}
	if !errors.Is(err, errNotUTF8) && reflect.DeepEqual(first, second) {
		return err
	}
	return f.stream(ctx, files, second, consume)
}

func (f *Files) survey(ctx context.Context, files []*textFile, whole bool) (*column, error) {
	f.meter.start("checking types", f.totalSize())
	f.notes = nil
	for _, t := range files {
		if !t.whole {
			err := t.survey(ctx, whole, &f.meter.done)
			if errors.Is(err, errNotUTF8) && t.encoding == nil && t.lacksUTF8(ctx) {
				t.encoding = charmap.Windows1252
				err = t.survey(ctx, whole, &f.meter.done)
			}
			if err != nil {
				return nil, err
			}
		}
		if t.encoding != nil && f.options.Encoding == "" {
			f.note("%s is not UTF-8, and is read as Windows-1252; --encoding names another", t.name)
		}
		f.notes = append(f.notes, t.notes...)
	}
	return planner{f, files}.plan()
}

func (t *textFile) survey(ctx context.Context, whole bool, counter *atomic.Int64) error {
	if err := t.learnLayout(); err != nil {
		return err
	}
	enough, complete := errors.New("enough"), true
	surveys := parallel.StartOrdered(ctx, func(submit func(func() (*evidence, error)) error) error {
		count := 0
		return t.split(counter, func(b block) error {
			if count++; count > 1 && !whole {
				complete = false
				return enough
			}
			return submit(func() (*evidence, error) {
				s := t.newSurveyor()
				return s.found, b.feed(s)
			})
		})
	})
	defer surveys.Stop()
	for t.found = t.newSurveyor().found; ; {
		found, more, err := surveys.Next()
		switch {
		case more:
			t.found.merge(found)
		case err == nil, errors.Is(err, enough):
			t.whole = complete
			return nil
		default:
			return err
		}
	}
}

func (f *Files) stream(ctx context.Context, files []*textFile, plan *column, consume func(*Rows) error) error {
	f.meter.start("loading", f.totalSize())
	schema := arrow.NewSchema(plan.fields(), nil)
	batches := parallel.StartOrdered(ctx, func(submit func(func() (arrow.RecordBatch, error)) error) (err error) {
		for i := 0; i < len(files) && err == nil; i++ {
			err = files[i].split(&f.meter.done, func(b block) error {
				return submit(func() (arrow.RecordBatch, error) { return convert(b, schema, plan, files[i], i) })
			})
		}
		return err
	})
	defer batches.Stop()
	return f.offer(schema, func() (arrow.RecordBatch, error) {
		batch, _, err := batches.Next()
		return batch, err
	}, consume)
}

// open returns the file as UTF-8, if its encoding is right.
func (t *textFile) open(counter *atomic.Int64) (*content, error) {
	c, err := t.input.open(counter)
	if err != nil {
		return nil, err
	}
	switch mark, _ := c.Peek(3); { // An error comes again with the first read.
	case string(mark) == "\ufeff":
		_, err = c.Discard(len(mark))
	case bytes.HasPrefix(mark, []byte("\xff\xfe")), bytes.HasPrefix(mark, []byte("\xfe\xff")), t.encoding != nil && t.encoding != unicode.UTF8:
		c.Reader = bufio.NewReader(transform.NewReader(c.Reader, unicode.BOMOverride(cmp.Or(t.encoding, encoding.Nop).NewDecoder())))
	}
	return c, err
}

// lacksUTF8 tells a file in another encoding from one in UTF-8 that has a few bad bytes.
func (t *textFile) lacksUTF8(ctx context.Context) bool {
	c, err := t.input.open(new(atomic.Int64))
	if err != nil {
		return false
	}
	defer c.Close()
	good, bad := 0, 0
	for read := 0; good+bad < 1000 && (read%blockBytes != 0 || ctx.Err() == nil); read++ {
		r, size, err := c.ReadRune()
		if err != nil {
			break
		}
		if size > 1 {
			good++
		} else if r == utf8.RuneError {
			bad++
		}
	}
	return good*10 < bad
}

var jsonStart = regexp.MustCompile(`^\s*(\{\s*["}]|\[\s*[\[{\]])`)

func (t *textFile) learnLayout() error {
	c, err := t.open(new(atomic.Int64))
	if err != nil {
		return err
	}
	defer c.Close()
	start, err := io.ReadAll(io.LimitReader(c, startBytes))
	if err != nil {
		return fmt.Errorf("%s: %w", t.name, err)
	}
	if bytes.HasPrefix(start[min(len(start), 257):], []byte("ustar")) {
		return fault.Unsupported.Errorf("%s is a tar archive; unpack it, and load its directory", t.name)
	}
	if bytes.Count(start[:min(len(start), 64)], []byte{0}) > 1 {
		return fault.Invalid.Errorf("%s is not text, Parquet or Arrow, the formats that can be loaded; only if it is UTF-16 without a byte-order mark, add --encoding utf-16le", t.name)
	}
	t.notes = nil
	if format := t.options.Format; strings.HasPrefix(format, "json") || format == "" && (jsonStart.Match(start) || strings.Contains(strings.ToLower(filepath.Base(t.name)), ".json")) {
		return nil
	}
	t.layout, err = t.findLayout(string(start), len(start) < startBytes)
	return err
}

// split hands out the file's blocks, up to the first error.
func (t *textFile) split(counter *atomic.Int64, take func(block) error) error {
	c, err := t.open(counter)
	if err != nil {
		return err
	}
	defer c.Close()
	if t.layout == nil {
		return t.splitJSON(c, take)
	}
	return t.splitCSV(c, take)
}

// checkUTF8 is for a text that starts at a line.
func (t *textFile) checkUTF8(text string, line int) error {
	if utf8.ValidString(text) {
		return nil
	}
	for i, r := range text {
		if r == utf8.RuneError && !strings.HasPrefix(text[i:], "\uFFFD") {
			return &rowError{t.name, line + countLines(text[:i]), errNotUTF8}
		}
	}
	return nil
}

// countLines counts the line ends of Unix, Windows and the old Mac.
func countLines(text string) int {
	lines := strings.Count(text, "\n")
	if returns := strings.Count(text, "\r"); returns > 0 {
		lines += returns - strings.Count(text, "\r\n")
	}
	return lines
}
