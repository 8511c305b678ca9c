// Package s3io reads and writes objects in S3 and in stores that speak its protocol.
//
// A location is s3://bucket/key, or the same with s3a or s3n. Keys are literal: nothing is unescaped.
package s3io

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"golang.org/x/sync/semaphore"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/storage/awsconfig"
)

// The defaults of a Config.
const (
	DefaultConcurrency        = 64
	DefaultPartSize           = 8 << 20
	DefaultMultipartThreshold = 16 << 20
	DefaultBufferMemory       = 256 << 20
)

const (
	minPartSize = 5 << 20
	// renewal is how long before their end lent credentials are replaced.
	renewal = 5 * time.Minute
)

// Config is fixed when an FS is made. The zero value goes by the AWS environment and profiles.
type Config struct {
	// Client, if set, is used as it is. Properties then decide only about encryption and resumed downloads.
	Client *s3.Client
	// Properties have Iceberg's keys: s3.endpoint, s3.path-style-access, client.region, s3.access-key-id,
	// s3.secret-access-key, s3.session-token, s3.sse.type, s3.sse.key and s3.retry.num-retries.
	Properties map[string]string
	// Concurrency bounds the requests in flight, for downloads and for uploads.
	Concurrency int
	// PartSize is that of the pieces in which a large object moves, in parallel.
	PartSize int64
	// MultipartThreshold is the size from which an upload is made in parts.
	MultipartThreshold int64
	// BufferMemory bounds what all uploads hold in memory together.
	BufferMemory int64
}

// Check returns an error if a value is out of range, or the encryption is not understood.
func (c Config) Check() error {
	switch {
	case c.Concurrency < 0 || c.MultipartThreshold < 0 || c.BufferMemory < 0:
		return fault.Invalid.Errorf("s3_concurrency, s3_multipart_threshold and s3_buffer_memory cannot be negative")
	case c.PartSize != 0 && c.PartSize < minPartSize:
		return fault.Invalid.Errorf("s3_part_size must be at least 5 MiB, as S3 demands")
	}
	if endpoint := c.Properties["s3.endpoint"]; endpoint != "" && !strings.HasPrefix(endpoint, "http://") && !strings.HasPrefix(endpoint, "https://") {
		return fault.Invalid.Errorf("s3.endpoint must start with http:// or https://")
	}
	_, err := newEncryption(c.Properties)
	return err
}

// FS is one client, with limits that all its users share. It is safe for concurrent use.
type FS struct {
	config                      Config
	client                      *s3.Client
	encryption                  encryption
	retries                     int
	downloads, uploads, buffers *semaphore.Weighted
	close                       func()
}

// New returns an FS. It sends no request.
func New(ctx context.Context, config Config) (_ *FS, err error) {
	if err := config.Check(); err != nil {
		return nil, err
	}
	config.Concurrency, config.PartSize = cmp.Or(config.Concurrency, DefaultConcurrency), cmp.Or(config.PartSize, DefaultPartSize)
	config.MultipartThreshold, config.BufferMemory = cmp.Or(config.MultipartThreshold, DefaultMultipartThreshold), cmp.Or(config.BufferMemory, DefaultBufferMemory)
	f := &FS{
		config: config, client: config.Client, close: func() {}, buffers: semaphore.NewWeighted(config.BufferMemory),
		downloads: semaphore.NewWeighted(int64(config.Concurrency)), uploads: semaphore.NewWeighted(int64(config.Concurrency)),
	}
	properties := awsconfig.Properties{Service: "s3", All: config.Properties}
	f.encryption, _ = newEncryption(config.Properties) // Check has seen to the error.
	if f.retries, err = properties.Retries(); err != nil || f.client != nil {
		return f, err
	}
	var loaded aws.Config
	if loaded, f.close, err = properties.Load(ctx); err != nil {
		return nil, err
	}
	f.client = s3.NewFromConfig(loaded, address(config.Properties), s3.WithAPIOptions(leaveEncodingUnsigned))
	return f, nil
}

// leaveEncodingUnsigned moves the SDK's step that sets Accept-Encoding to after the signing. Google Cloud Storage
// and some proxies rewrite that header on the way, and a signature that covers it then no longer matches.
func leaveEncodingUnsigned(stack *middleware.Stack) error {
	step, found := stack.Finalize.Get("DisableAcceptEncodingGzip")
	if !found {
		return nil
	}
	if _, err := stack.Finalize.Remove(step.ID()); err != nil {
		return err
	}
	return stack.Finalize.Add(step, middleware.After)
}

// address gives a store that is not Amazon's what most of them need: paths for buckets, and no optional checksums.
func address(properties map[string]string) func(*s3.Options) {
	return func(o *s3.Options) {
		if o.BaseEndpoint != nil {
			o.UsePathStyle = true
			o.RequestChecksumCalculation, o.ResponseChecksumValidation = aws.RequestChecksumCalculationWhenRequired, aws.ResponseChecksumValidationWhenRequired
		}
		if style, stated := properties["s3.path-style-access"]; stated {
			o.UsePathStyle = strings.EqualFold(style, "true")
		} else if strings.EqualFold(properties["s3.force-virtual-addressing"], "true") {
			o.UsePathStyle = false
		}
	}
}

// With returns an FS that shares the connections and limits, and has further properties, such as the
// credentials that a catalog lends for one table. Renew returns new ones when those near their end, and
// may be nil only if they have none.
func (f *FS) With(properties map[string]string, renew func(context.Context) (map[string]string, error)) (_ *FS, err error) {
	with, lent := *f, awsconfig.Properties{Service: "s3", All: properties}
	with.config.Properties = map[string]string{}
	maps.Copy(with.config.Properties, f.config.Properties)
	maps.Copy(with.config.Properties, properties)
	with.encryption, err = newEncryption(with.config.Properties)
	with.client = s3.New(f.client.Options(), func(o *s3.Options) {
		o.Region = cmp.Or(lent.Get("region"), o.Region)
		if properties["s3.endpoint"] != "" {
			o.BaseEndpoint = new(properties["s3.endpoint"])
		}
		keys := lent.Credentials()
		if keys.AccessKeyID == "" {
			return
		}
		// The cache makes one call at a time.
		o.Credentials = aws.NewCredentialsCache(aws.CredentialsProviderFunc(func(ctx context.Context) (aws.Credentials, error) {
			if keys.CanExpire && time.Until(keys.Expires) < renewal {
				renewed, err := renew(ctx)
				if err != nil {
					return keys, err
				}
				keys = awsconfig.Properties{Service: "s3", All: renewed}.Credentials()
			}
			early := keys
			early.Expires = keys.Expires.Add(-min(renewal, time.Until(keys.Expires)/2))
			return early, nil
		}))
	}, address(with.config.Properties))
	return &with, err
}

// Close closes the idle connections, unless the client was given.
func (f *FS) Close() { f.close() }

// Split returns a location's bucket and key, and whether it is one in S3.
func Split(location string) (bucket, key string, ok bool) {
	scheme, rest, _ := strings.Cut(location, "://")
	bucket, key, _ = strings.Cut(rest, "/")
	return bucket, key, bucket != "" && slices.Contains([]string{"s3", "s3a", "s3n"}, scheme)
}

func split(location string) (bucket, key *string, err error) {
	b, k, ok := Split(location)
	if !ok {
		err = fault.Unsupported.Errorf("%s: only local files and s3://bucket/key are supported", location)
	}
	return &b, &k, err
}

const checkKeys = "; check the AWS credentials"

var advice = map[string]string{
	"NoSuchBucket": "; create the bucket first", "InvalidAccessKeyId": checkKeys, "SignatureDoesNotMatch": checkKeys, "ExpiredToken": checkKeys,
	"AccessDenied": checkKeys + " and their rights", "PermanentRedirect": "; set AWS_REGION to the bucket's", "AuthorizationHeaderMalformed": "; set AWS_REGION to the bucket's",
	"SlowDown": "; the store kept refusing, so lower s3_concurrency or try later",
}

// explain words an error for a user. It is an fs.PathError, as a disk's is, so that nobody takes it for damage to the
// file. That for a missing object is fs.ErrNotExist.
func explain(action, location string, err error) error {
	api, answered := errors.AsType[smithy.APIError](err)
	sending, unanswered := errors.AsType[*smithyhttp.RequestSendError](err)
	switch {
	case err == nil:
		return nil
	case answered && api.ErrorCode() == "NoSuchKey":
		err = fs.ErrNotExist
	case answered:
		message := strings.TrimSuffix(api.ErrorCode()+": "+strings.TrimSuffix(api.ErrorMessage(), "."), ": ")
		err = fmt.Errorf("S3 answered %s%s", message, advice[api.ErrorCode()])
	case unanswered:
		err = sending.Err
	case strings.Contains(err.Error(), "get credentials"):
		err = fmt.Errorf("no AWS credentials were found; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE: %w", err)
	}
	return &fs.PathError{Op: action, Path: location, Err: err}
}
