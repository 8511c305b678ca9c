// Package awsconfig joins Iceberg's properties with the standard AWS environment.
package awsconfig

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/smithy-go/logging"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/parallel"
)

const (
	defaultRetries = 8
	// idleConnections are kept so that a burst of requests need not shake hands again.
	idleConnections = 256
)

// Properties are those of one service, whose keys start with its name, as in s3.region.
type Properties struct {
	Service string
	All     map[string]string
}

// Get returns the service's own value, or else the one for all clients.
func (p Properties) Get(key string) string {
	return cmp.Or(p.All[p.Service+"."+key], p.All["client."+key])
}

// Credentials returns the keys among the properties. They have none if AccessKeyID is empty.
func (p Properties) Credentials() aws.Credentials {
	keys := aws.Credentials{AccessKeyID: p.Get("access-key-id"), SecretAccessKey: p.Get("secret-access-key"), SessionToken: p.Get("session-token")}
	if ms, err := strconv.ParseInt(p.Get("session-token-expires-at-ms"), 10, 64); err == nil {
		keys.CanExpire, keys.Expires = true, time.UnixMilli(ms)
	}
	return keys
}

// Retries returns how often a request is sent again.
func (p Properties) Retries() (int, error) {
	text := cmp.Or(p.Get("retry.num-retries"), strconv.Itoa(defaultRetries))
	retries, err := strconv.ParseUint(text, 10, 16)
	if err != nil {
		return 0, fault.Invalid.Errorf("%s.retry.num-retries: %q is not a count", p.Service, text)
	}
	return int(retries), nil
}

// Load returns a configuration, and the function that closes its connections. It sends no request.
func (p Properties) Load(ctx context.Context) (aws.Config, func(), error) {
	retries, err := p.Retries()
	if err != nil {
		return aws.Config{}, nil, err
	}
	options := []func(*config.LoadOptions) error{
		config.WithRegion(p.Get("region")), config.WithDefaultRegion("us-east-1"), config.WithLogger(logging.Nop{}),
		config.WithHTTPClient(awshttp.NewBuildableClient()),
		config.WithRetryer(func() aws.Retryer {
			return retry.NewStandard(func(o *retry.StandardOptions) {
				// The default budget for retries is spent by one wide scan that is throttled.
				o.MaxAttempts, o.RateLimiter = retries+1, ratelimit.None
				o.Backoff = retry.BackoffDelayerFunc(func(attempt int, _ error) (time.Duration, error) { return parallel.Backoff(attempt), nil })
			})
		}),
	}
	if keys := p.Credentials(); keys.AccessKeyID != "" {
		options = append(options, config.WithCredentialsProvider(credentials.StaticCredentialsProvider{Value: keys}))
	}
	loaded, err := config.LoadDefaultConfig(ctx, options...)
	if err != nil {
		return loaded, nil, fmt.Errorf("read the AWS configuration: %w", err)
	}
	if endpoint := p.All[p.Service+".endpoint"]; endpoint != "" {
		loaded.BaseEndpoint, loaded.ConfigSources = &endpoint, nil // A source's own endpoint would go first.
	}
	transport := loaded.HTTPClient.(*awshttp.BuildableClient).GetTransport()
	transport.MaxIdleConns, transport.MaxIdleConnsPerHost, transport.ResponseHeaderTimeout = idleConnections, idleConnections, parallel.Patience
	loaded.HTTPClient = &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	return loaded, transport.CloseIdleConnections, nil
}
