package tabular

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"sync/atomic"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/ulikunitz/xz"

	"github.com/flightlake/flightlake/internal/base/fault"
)

// The formats. Text is CSV or JSON, which only its characters tell apart.
const (
	textFormat     = "text"
	parquetFormat  = "Parquet"
	arrowFormat    = "Arrow"
	workbookFormat = "a workbook"
)

// input is one file.
type input struct {
	// name is for messages, and path is where the bytes are.
	name, path string
	size       int64
	format     string
	compressed bool
	// sheet says that the file is the copy of a workbook's sheet.
	sheet bool
}

func (in *input) isText() bool { return in.format == textFormat }

func (f *Files) totalSize() (total int64) {
	for _, in := range f.inputs {
		total += in.size
	}
	return total
}

func (f *Files) identify(ctx context.Context, in *input) error {
	content, err := in.open(new(atomic.Int64))
	if err != nil {
		return err
	}
	defer content.Close()
	start, err := content.Peek(8)
	if err != nil && !errors.Is(err, io.EOF) {
		return fmt.Errorf("%s: %w", in.name, err)
	}
	switch given := f.options.Format; {
	case len(start) == 0:
		f.empty = append(f.empty, in.name)
		return nil
	case given == "parquet", given == "" && bytes.HasPrefix(start, []byte("PAR1")):
		in.format = parquetFormat
	case given == "arrow", given == "" && (bytes.HasPrefix(start, []byte(arrowMagic)) || bytes.HasPrefix(start, []byte("\xff\xff\xff\xff"))):
		in.format = arrowFormat
	case bytes.HasPrefix(start, []byte("\xd0\xcf\x11\xe0")):
		return notWorkbook(in.name)
	case bytes.HasPrefix(start, []byte("PK\x03\x04")):
		in.format = workbookFormat
	default:
		in.format = textFormat
	}
	if in.compressed && !in.isText() { // These are read from their ends.
		if in.path, err = f.copy(ctx, in.name, func() (io.ReadCloser, error) { return in.open(new(atomic.Int64)) }); err != nil {
			return err
		}
		return f.identify(ctx, in)
	}
	if in.format == workbookFormat {
		return f.addWorkbook(ctx, in)
	}
	f.inputs = append(f.inputs, in)
	return nil
}

// content is a file's bytes, unpacked.
type content struct {
	*bufio.Reader
	closers []io.Closer
}

func (c *content) Close() (err error) {
	for _, closer := range c.closers {
		err = errors.Join(err, closer.Close())
	}
	return err
}

var bzip2Magic = regexp.MustCompile(`^BZh[1-9]1AY&SY`)

// open adds to a counter the bytes that it reads of the file.
func (in *input) open(counter *atomic.Int64) (*content, error) {
	file, err := os.Open(in.path)
	if err != nil {
		return nil, err
	}
	c := &content{bufio.NewReaderSize(counting{file, counter}, 64<<10), []io.Closer{file}}
	info, err := file.Stat()
	var unpacked io.Reader
	switch magic, _ := c.Peek(10); { // An error comes again with the first read.
	case err != nil:
	case bytes.HasPrefix(magic, []byte("\x1f\x8b")):
		unpacked, err = gzip.NewReader(c.Reader)
	case bytes.HasPrefix(magic, []byte("\x28\xb5\x2f\xfd")):
		var decoder *zstd.Decoder
		if decoder, err = zstd.NewReader(c.Reader); err == nil {
			unpacked, c.closers = decoder, append(c.closers, decoder.IOReadCloser())
		}
	case bytes.HasPrefix(magic, []byte("\xfd7zXZ\x00")):
		unpacked, err = xz.NewReader(c.Reader)
	case bytes.HasPrefix(magic, []byte("\x04\x22\x4d\x18")):
		unpacked = lz4.NewReader(c.Reader)
	case bzip2Magic.Match(magic):
		unpacked = bzip2.NewReader(c.Reader)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", in.name, err), c.Close())
	}
	if in.size, in.compressed = info.Size(), unpacked != nil; in.compressed {
		c.Reader = bufio.NewReader(unpacking{unpacked})
	}
	return c, nil
}

type counting struct {
	io.Reader
	counter *atomic.Int64
}

func (c counting) Read(into []byte) (int, error) {
	n, err := c.Reader.Read(into)
	c.counter.Add(int64(n))
	return n, err
}

// unpacking keeps a stream that is cut short from looking like one that ends.
type unpacking struct{ io.Reader }

func (u unpacking) Read(into []byte) (int, error) {
	n, err := u.Reader.Read(into)
	if err != nil && err != io.EOF { //nolint:errorlint // A wrapped EOF is a failure.
		err = fault.Invalid.Errorf("the compressed file is damaged or cut short: %s", err.Error())
	}
	return n, err
}
