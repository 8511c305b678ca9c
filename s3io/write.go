package s3io

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/feature/s3/transfermanager"
	transfertypes "github.com/aws/aws-sdk-go-v2/feature/s3/transfermanager/types"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/flightlake/flightlake/internal/base/parallel"
)

const (
	partsAtOnce    = 8
	keysPerDelete  = 1000
	deletesAtOnce  = 4
	abortPatience  = 30 * time.Second
	errorsToReport = 3
)

// Write stores an object of a known size. An upload in parts that fails or is cancelled is aborted.
func (f *FS) Write(ctx context.Context, location string, content io.Reader, size int64) error {
	bucket, key, err := split(location)
	if err != nil {
		return err
	}
	c, e := f.config, f.encryption
	requests, memory := int64(1), 2*min(size, c.MultipartThreshold) // The first buffer grows by copying.
	if size >= c.MultipartThreshold {
		requests = max(min(partsAtOnce, int64(c.Concurrency), size/c.PartSize+1, (c.BufferMemory-memory)/c.PartSize-1), 1)
		memory += (requests + 1) * c.PartSize
	}
	memory = min(memory, c.BufferMemory)
	if err := f.buffers.Acquire(ctx, memory); err != nil {
		return err
	}
	defer f.buffers.Release(memory)
	if err := f.uploads.Acquire(ctx, requests); err != nil {
		return err
	}
	defer f.uploads.Release(requests)
	_, err = transfermanager.New(f.client, func(o *transfermanager.Options) {
		o.PartSizeBytes, o.MultipartUploadThreshold, o.Concurrency = c.PartSize, c.MultipartThreshold, int(requests)
		o.RequestChecksumCalculation = f.client.Options().RequestChecksumCalculation
		o.FailTimeout = abortPatience // Without one, the abort would be cancelled too.
	}).UploadObject(ctx, &transfermanager.UploadObjectInput{
		Bucket: bucket, Key: key, Body: content, ContentLength: &size,
		ServerSideEncryption: transfertypes.ServerSideEncryption(e.kind), SSEKMSKeyID: e.kmsKey,
		SSECustomerAlgorithm: e.algorithm, SSECustomerKey: e.customerKey, SSECustomerKeyMD5: e.keyDigest,
	})
	return explain("write", location, err)
}

// Create stores an object unless there is one, in which case the error is fs.ErrExist. That may also
// come of a retry that met its own first attempt.
func (f *FS) Create(ctx context.Context, location string, data []byte) error {
	bucket, key, err := split(location)
	if err != nil {
		return err
	}
	e := f.encryption
	_, err = f.client.PutObject(ctx, &s3.PutObjectInput{
		Bucket: bucket, Key: key, Body: bytes.NewReader(data), IfNoneMatch: new("*"),
		ServerSideEncryption: types.ServerSideEncryption(e.kind), SSEKMSKeyId: e.kmsKey,
		SSECustomerAlgorithm: e.algorithm, SSECustomerKey: e.customerKey, SSECustomerKeyMD5: e.keyDigest,
	})
	if api, ok := errors.AsType[smithy.APIError](err); ok && api.ErrorCode() == "PreconditionFailed" {
		return &fs.PathError{Op: "create", Path: location, Err: fs.ErrExist}
	}
	return explain("create", location, err)
}

// Delete deletes objects in batches. One that is not there is no error.
func (f *FS) Delete(ctx context.Context, locations []string) error {
	byBucket := map[string][]types.ObjectIdentifier{}
	for _, location := range locations {
		bucket, key, err := split(location)
		if err != nil {
			return err
		}
		byBucket[*bucket] = append(byBucket[*bucket], types.ObjectIdentifier{Key: key})
	}
	var failures []error
	for bucket, keys := range byBucket {
		batches := slices.Collect(slices.Chunk(keys, keysPerDelete))
		results := make([]error, len(batches))
		stopped := parallel.Within(ctx, deletesAtOnce, batches, func(ctx context.Context, i int, batch []types.ObjectIdentifier) error {
			results[i] = f.deleteBatch(ctx, bucket, batch)
			return nil
		})
		failures = slices.Concat(failures, results, []error{stopped})
	}
	failures = slices.DeleteFunc(failures, func(err error) bool { return err == nil })
	return errors.Join(failures[:min(len(failures), errorsToReport)]...)
}

// deleteBatch looks at each key's result, since S3 answers 200 even if it has deleted none.
func (f *FS) deleteBatch(ctx context.Context, bucket string, keys []types.ObjectIdentifier) (refused error) {
	for attempt := 1; ; attempt++ {
		output, err := f.client.DeleteObjects(ctx, &s3.DeleteObjectsInput{Bucket: &bucket, Delete: &types.Delete{Objects: keys, Quiet: new(true)}},
			s3.WithAPIOptions(smithyhttp.AddContentChecksumMiddleware)) // Older stores know no checksum but MD5.
		if err != nil {
			return explain("delete", fmt.Sprintf("s3://%s/%s", bucket, *keys[0].Key), err)
		}
		keys = nil
		for _, failed := range output.Errors {
			switch code := aws.ToString(failed.Code); {
			case code == "NoSuchKey":
			case (code == "InternalError" || code == "SlowDown") && attempt <= f.retries:
				keys = append(keys, types.ObjectIdentifier{Key: failed.Key})
			case refused == nil:
				refused = explain("delete", fmt.Sprintf("s3://%s/%s", bucket, aws.ToString(failed.Key)), &smithy.GenericAPIError{Code: code, Message: aws.ToString(failed.Message)})
			}
		}
		if keys == nil {
			return refused
		}
		if !parallel.Sleep(ctx, parallel.Backoff(attempt)) {
			return ctx.Err()
		}
	}
}
