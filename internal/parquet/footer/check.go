package footer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"slices"
	"sync"

	"github.com/flightlake/flightlake/cache"
	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/parallel"
)

const (
	// bufferBytes is small enough to stay in the processor's cache between the read and the checksum.
	bufferBytes = 128 << 10
	// batchBytes is how much a goroutine checks at a time.
	batchBytes = 2 << 20
)

var buffers = sync.Pool{New: func() any { return new([bufferBytes]byte) }}

// checksummer computes the checksums of ranges of a file.
type checksummer struct {
	file   io.ReaderAt
	buffer *[bufferBytes]byte
	// held is the part of the file that is in the buffer.
	held cache.Range
}

func newChecksummer(file io.ReaderAt) *checksummer {
	return &checksummer{file: file, buffer: buffers.Get().(*[bufferBytes]byte)}
}

func (s *checksummer) release() { buffers.Put(s.buffer) }

// sum may read ahead as far as limit, so that small ranges that follow each other share one read.
func (s *checksummer) sum(r cache.Range, limit int64) (sum uint32, _ error) {
	for at, end := r.Offset, r.Offset+r.Length; at < end; {
		if at < s.held.Offset || at >= s.held.Offset+s.held.Length {
			s.held = cache.Range{Offset: at, Length: min(limit-at, bufferBytes)}
			if _, err := s.file.ReadAt(s.buffer[:s.held.Length], at); err != nil {
				return 0, err
			}
		}
		data := s.buffer[at-s.held.Offset : min(end-s.held.Offset, s.held.Length)]
		sum = crc32.Update(sum, castagnoli, data)
		at += int64(len(data))
	}
	return sum, nil
}

// checkParts compares those of the parts that have a checksum with the file, on up to some goroutines.
func checkParts(ctx context.Context, file io.ReaderAt, parts []Part, workers int) error {
	parts = slices.DeleteFunc(parts, func(p Part) bool { return !p.hasSum })
	slices.SortFunc(parts, func(a, b Part) int { return cmp.Compare(a.Offset, b.Offset) })
	var batches [][]Part
	for len(parts) > 0 {
		count := 0
		for bytes := int64(0); count < len(parts) && bytes < batchBytes; count++ {
			bytes += parts[count].Length
		}
		batches, parts = append(batches, parts[:count]), parts[count:]
	}
	if len(batches) == 1 {
		return checkBatch(file, batches[0])
	}
	return parallel.Within(ctx, workers, batches, func(_ context.Context, _ int, batch []Part) error { return checkBatch(file, batch) })
}

func checkBatch(file io.ReaderAt, parts []Part) error {
	const freeGap = 4 << 10 // Reading this much costs less than another call.
	reader := newChecksummer(file)
	defer reader.release()
	var limit int64
	for i, part := range parts {
		if limit < part.Offset+part.Length {
			limit = part.Offset
			for j := i; j < len(parts) && parts[j].Offset <= limit+freeGap; j++ {
				limit = max(limit, parts[j].Offset+parts[j].Length)
			}
		}
		sum, err := reader.sum(part.Range, limit)
		if errors.Is(err, io.EOF) {
			return fault.Damaged.Errorf("it is cut short")
		} else if err != nil {
			return err
		}
		if sum != part.sum {
			return fault.Damaged.Errorf("it is damaged: the %d bytes at offset %d do not match their checksum", part.Length, part.Offset)
		}
	}
	return nil
}

// Verify reads a whole Parquet file's footer, and compares all that has a checksum. Its errors do not name the file.
func Verify(ctx context.Context, file io.ReaderAt, size int64) (*Footer, error) {
	f, err := parse(file, size)
	if err != nil {
		return nil, err
	}
	var head [len(magic)]byte
	if _, err := file.ReadAt(head[:], 0); err != nil {
		return nil, err
	}
	if string(head[:]) != magic {
		return nil, fault.Damaged.Errorf("it is damaged: it does not begin as Parquet does")
	}
	var parts []Part
	for group := range f.meta.RowGroups {
		for leaf := range f.meta.Schema.NumColumns() {
			own := f.chunkParts(group, leaf)
			parts = append(parts, own[:]...)
		}
	}
	return f, checkParts(ctx, file, parts, 1)
}

// File is a local file, or one local copy of an object, with how much of it this process has checked.
// It is safe for concurrent use.
type File struct {
	Layout *Layout
	Path   string

	location string
	groups   int32

	mu sync.Mutex
	// checked counts for each column the leading row groups that have been checked, and is nil once all have.
	checked []int32
	// footerChecked is false while the footer is known only from the file's writer, or from an earlier copy.
	footerChecked bool
}

// Reading is the part of a file that is about to be read.
type Reading struct {
	// Columns are indexes into the layout's.
	Columns []int
	// The row groups are those from First up to Last, which may be past the end.
	First, Last int
	// AllIndexes adds the bloom filters and page indexes of the other row groups.
	AllIndexes bool
}

// IsChecked reports whether Check has nothing to do for a reading.
func (f *File) IsChecked(r Reading) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.checked == nil {
		return true
	}
	last := int32(min(r.Last, int(f.groups)))
	return f.footerChecked && !slices.ContainsFunc(r.Columns, func(column int) bool { return f.checked[column] < last })
}

// Check compares with its checksums whatever a reading needs and no earlier one did, on up to some goroutines.
func (l *Layouts) Check(ctx context.Context, f *File, r Reading, workers int) error {
	if f.IsChecked(r) {
		return nil
	}
	chunks, err := l.Chunks(f.location, func() (*Footer, error) { return ReadCopy(f.Path, f.location) })
	if err != nil {
		return err
	}
	if err := f.check(ctx, chunks, r, workers); err != nil {
		return fmt.Errorf("read the Parquet file %s: %w", f.location, err)
	}
	if f.noteChecked(r) {
		l.chunks.Remove(f.location) // Only a download would need them again.
	}
	return nil
}

func (f *File) check(ctx context.Context, chunks *Chunks, r Reading, workers int) error {
	file, size, err := open(f.Path)
	if err != nil {
		return err
	}
	defer file.Close()
	if want := chunks.Footer.Offset + chunks.Footer.Length; size != want {
		return fault.Damaged.Errorf("it has %d bytes, but had %d", size, want)
	}
	return checkParts(ctx, file, f.unchecked(chunks, r), workers)
}

func (f *File) unchecked(chunks *Chunks, r Reading) (parts []Part) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.checked == nil {
		return nil
	}
	for _, column := range r.Columns {
		for n := int(f.checked[column]); n < len(chunks.Groups); n++ {
			parts = chunks.Groups[n].appendParts(parts, column, r.First <= n && n < r.Last, r.AllIndexes)
		}
	}
	if !f.footerChecked {
		parts = append(parts, chunks.Footer)
	}
	return parts
}

// noteChecked records a reading that has been checked, and reports whether all of the file now is.
func (f *File) noteChecked(r Reading) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.footerChecked = true
	if f.checked == nil {
		return true
	}
	for _, column := range r.Columns {
		if int(f.checked[column]) >= r.First {
			f.checked[column] = max(f.checked[column], int32(min(r.Last, int(f.groups))))
		}
	}
	if !slices.ContainsFunc(f.checked, func(groups int32) bool { return groups < f.groups }) {
		f.checked = nil
	}
	return f.checked == nil
}

// open opens a local file and returns its size. The error does not name the file.
func open(path string) (*os.File, int64, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, 0, fault.Missing(errors.Unwrap(err))
	}
	info, err := file.Stat()
	if err != nil {
		return nil, 0, errors.Join(err, file.Close())
	}
	return file, info.Size(), nil
}
