package tabular

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/parallel"
	"github.com/flightlake/flightlake/internal/client/charset"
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
	// decoded is the latest reading of the file.
	decoded atomic.Pointer[charset.Reader]
	// layout is nil for JSON.
	layout *layout
	found  *evidence
	// renamed has the columns of JSON keys that are twins. All files share it.
	renamed map[string]string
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

// misfit is a value that its column cannot take. A whole survey may find a column that can.
type misfit struct{ error }

func (m misfit) Unwrap() error { return m.error }

func (f *Files) readText(ctx context.Context, consume func(*Rows) error) error {
	files := make([]*textFile, len(f.inputs))
	renamed := twinsInTable(slices.Concat(f.options.Table, f.options.Likely))
	for i, in := range f.inputs {
		files[i] = &textFile{input: in, renamed: renamed, options: f.optionsFor(in)}
	}
	defer func() {
		for _, t := range files {
			if text := t.decoded.Load(); text != nil && text.Assumed() {
				f.note("%s is not UTF-8, and is read as Windows-1252; %v", t.name, advise("--encoding names another", encodings...))
			}
		}
	}()
	first, err := f.survey(ctx, files, false)
	if err == nil {
		err = f.stream(ctx, files, first, consume)
	}
	if _, unforeseen := errors.AsType[misfit](err); !unforeseen {
		return err
	}
	second, secondErr := f.survey(ctx, files, true)
	if secondErr != nil {
		return secondErr
	}
	if reflect.DeepEqual(first, second) {
		return err
	}
	return f.stream(ctx, files, second, consume)
}

func (f *Files) survey(ctx context.Context, files []*textFile, whole bool) (*column, error) {
	f.meter.start("checking types", f.totalSize())
	f.notes = nil
	for _, t := range files {
		if !t.whole {
			if err := t.survey(ctx, whole, &f.meter.done); err != nil {
				return nil, err
			}
		}
		f.notes = append(f.notes, t.notes...)
		f.noteTwins(t)
	}
	if f.renameTwins(files, files[0].renamed) {
		for _, t := range files {
			t.whole = false
		}
		return f.survey(ctx, files, whole)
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
	text, err := charset.NewReader(c.Reader, t.options.Encoding)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", t.name, err), c.Close())
	}
	t.decoded.Store(text)
	c.Reader = bufio.NewReader(text)
	return c, nil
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
		return fault.Invalid.Errorf("%s is not text, a workbook, Parquet or Arrow, the formats that can be loaded; %w", t.name,
			advise("only if it is UTF-16 without a byte-order mark, add --encoding utf-16le", choice("It is UTF-16 text", "encoding", "utf-16le")))
	}
	if bytes.HasPrefix(bytes.TrimSpace(start), []byte("```")) && t.options.Skip == nil {
		return fault.Invalid.Errorf("%s starts with ```, as a block of Markdown does; remove that line, and the one that ends the block", t.name)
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
	return t.splitCSV(c, t.withSheetMarks(take))
}

// checkUTF8 is for a text that starts at a line.
func (t *textFile) checkUTF8(text string, line int) error {
	if bad := t.decoded.Load().FirstBad(text); bad >= 0 {
		return t.errorAt(line+countLines(text[:bad]), "the text is partly UTF-8 and partly not; %w",
			advise("mend the line, or name the encoding with --encoding", encodings...))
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
