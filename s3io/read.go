package s3io

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/flightlake/flightlake/internal/base/parallel"
)

// Read copies some bytes of an object to the same offsets of a writer, and returns the object's size.
// A negative length means the whole object. Parts move in parallel, and one that is cut is resumed.
//
// The transfer manager is not used here: it learns the size from a first request, which costs a round trip.
func (f *FS) Read(ctx context.Context, location string, offset, length int64, to io.WriterAt) (size int64, err error) {
	return f.ReadVersion(ctx, location, "", offset, length, to)
}

// ReadVersion is Read, but fails with ErrChanged unless the object has an ETag. An empty one stands for any.
func (f *FS) ReadVersion(ctx context.Context, location, etag string, offset, length int64, to io.WriterAt) (size int64, err error) {
	bucket, key, err := split(location)
	if err != nil {
		return 0, err
	}
	var parts []*download
	if length < 0 {
		parts = append(parts, &download{end: -1})
	}
	for at := offset; at < offset+length; at += f.config.PartSize {
		parts = append(parts, &download{at: at, end: min(at+f.config.PartSize, offset+length)})
	}
	err = parallel.Within(ctx, f.config.Concurrency, parts, func(ctx context.Context, _ int, d *download) error {
		d.fs, d.bucket, d.key, d.etag, d.to = f, bucket, key, etag, to
		return d.run(ctx)
	})
	if err != nil || len(parts) == 0 {
		return 0, explain("read", location, err)
	}
	return parts[0].size, nil
}

// download is what is left of one range. Its end is negative while that is the object's, and unknown.
type download struct {
	fs            *FS
	bucket, key   *string
	etag          string
	to            io.WriterAt
	at, end, size int64
}

var (
	errCut     = errors.New("the connection was cut")
	errStalled = errors.New("the store has sent nothing for a minute")
	buffers    = sync.Pool{New: func() any { return new([128 << 10]byte) }}
)

func (d *download) run(ctx context.Context) error {
	if err := d.fs.downloads.Acquire(ctx, 1); err != nil {
		return err
	}
	defer d.fs.downloads.Release(1)
	for attempt := 1; ; attempt++ {
		err := d.attempt(ctx)
		if !errors.Is(err, errCut) || attempt > d.fs.retries {
			return err
		}
		if !parallel.Sleep(ctx, parallel.Backoff(attempt)) {
			return ctx.Err()
		}
	}
}

func (d *download) attempt(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	body, err := d.request(ctx)
	if err != nil {
		return err
	}
	defer body.Close()
	watchdog := time.AfterFunc(parallel.Patience, func() { cancel(errStalled) })
	defer watchdog.Stop()
	buffer := buffers.Get().(*[128 << 10]byte)
	defer buffers.Put(buffer)
	for {
		n, err := body.Read(buffer[:])
		if _, err := d.to.WriteAt(buffer[:n], d.at); err != nil {
			return err
		}
		watchdog.Reset(parallel.Patience)
		switch d.at += int64(n); {
		case errors.Is(err, io.EOF) && d.at == d.end:
			return nil
		case err != nil && d.at == d.end: // All has arrived, but the checksum is wrong.
			return err
		case err != nil:
			return fmt.Errorf("%w at byte %d: %w", errCut, d.at, err)
		}
	}
}

func (d *download) request(ctx context.Context) (io.ReadCloser, error) {
	e := d.fs.encryption
	input := &s3.GetObjectInput{Bucket: d.bucket, Key: d.key, SSECustomerAlgorithm: e.algorithm, SSECustomerKey: e.customerKey, SSECustomerKeyMD5: e.keyDigest}
	if d.end >= 0 {
		input.Range = new(fmt.Sprintf("bytes=%d-%d", d.at, d.end-1))
	}
	if d.etag != "" {
		input.IfMatch = new(`"` + d.etag + `"`)
	}
	output, err := d.fs.client.GetObject(ctx, input)
	if hasStatus(err, http.StatusPreconditionFailed) || d.etag != "" && hasStatus(err, http.StatusRequestedRangeNotSatisfiable) {
		return nil, ErrChanged
	} else if err != nil {
		return nil, err
	}
	if etag := bareETag(output.ETag); d.etag == "" {
		d.etag = etag // A download that is resumed must go on in the same version.
	} else if etag != "" && etag != d.etag { // Not every store heeds If-Match.
		return nil, errors.Join(ErrChanged, output.Body.Close())
	}
	first, last := int64(0), aws.ToInt64(output.ContentLength)-1
	d.size = last + 1
	if output.ContentRange != nil {
		_, err = fmt.Sscanf(*output.ContentRange, "bytes %d-%d/%d", &first, &last, &d.size)
	}
	if d.end < 0 {
		d.end = d.size
	}
	if err != nil || first != d.at || last+1 != d.end {
		return nil, errors.Join(fmt.Errorf("bytes %d to %d were wanted, but %d to %d of %d came", d.at, d.end, first, last+1, d.size), output.Body.Close())
	}
	return output.Body, nil
}

// List visits the objects whose locations start with a prefix. Unless recursive, those past the next
// slash are visited together, as one location that ends in that slash.
func (f *FS) List(ctx context.Context, prefix string, recursive bool, visit func(location string, size int64, modified time.Time)) error {
	return f.ListVersions(ctx, prefix, recursive, func(object Object) { visit(object.Location, object.Size, object.Modified) })
}

// ListVersions is List, with each object's ETag.
func (f *FS) ListVersions(ctx context.Context, prefix string, recursive bool, visit func(Object)) error {
	bucket, key, err := split(prefix)
	if err != nil {
		return err
	}
	input, root := &s3.ListObjectsV2Input{Bucket: bucket, Prefix: key}, prefix[:len(prefix)-len(*key)]
	if !recursive {
		input.Delimiter = new("/")
	}
	if root[len(root)-1] != '/' {
		root += "/"
	}
	for pages := s3.NewListObjectsV2Paginator(f.client, input); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return explain("list", prefix, err)
		}
		for _, object := range page.Contents {
			visit(Object{root + aws.ToString(object.Key), aws.ToInt64(object.Size), aws.ToTime(object.LastModified), bareETag(object.ETag)})
		}
		for _, directory := range page.CommonPrefixes {
			visit(Object{Location: root + aws.ToString(directory.Prefix)})
		}
	}
	return nil
}
