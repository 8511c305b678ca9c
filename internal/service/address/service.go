package address

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/parallel"
)

const (
	// outageAttempts take about 12 s. The pauses of throttledAttempts outlast a quota that is by the minute.
	outageAttempts    = 10
	throttledAttempts = 32
	// maxRetryAfter is the longest that a service may ask to be left alone without failing the call.
	maxRetryAfter  = 2 * time.Minute
	requestTimeout = 20 * time.Second
	maxAnswerBytes = 1 << 20
)

// provider is one service's side of the protocol.
type provider interface {
	defaultURL() string
	// request must keep the key out of the URL, which errors show.
	request(ctx context.Context, c Config, a Address) (*http.Request, error)
	// read returns the verdict in an answer, or a failure if that says nothing about the address.
	read(status int, body []byte) (Result, *failure)
}

var providers = map[string]provider{"google": google{}}

// failure is an attempt that gave no verdict.
type failure struct {
	// kind is Denied for the key, Exhausted for a quota, Unavailable for an outage, and else Invalid.
	kind      fault.Kind
	cause     string
	transient bool
	// retryAfter is the answer's header of that name.
	retryAfter string
}

// Service validates addresses. It is safe for concurrent use.
type Service struct {
	config   Config
	provider provider
	client   *http.Client
	pace     *pace
}

// New checks a Config, and sends no request.
func New(c Config) (*Service, error) {
	c, err := c.Resolved()
	if err != nil {
		return nil, err
	}
	return &Service{config: c, provider: providers[c.Provider], pace: newPace(c.Rate), client: &http.Client{
		Timeout: requestTimeout,
		Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: parallel.Requests, IdleConnTimeout: time.Minute,
		},
		// A redirect would take the key and the address to a host that the operator did not name.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

// Close closes the idle connections. A nil Service has none.
func (s *Service) Close() {
	if s != nil {
		s.client.CloseIdleConnections()
	}
}

// Memory carries results from one call to the next.
type Memory map[string]Result

// Validate returns a result for each address, in order. Addresses that differ only in spaces or letter
// case are sent once, and empty ones not at all; nor are those in memory, which may be nil.
//
// What is wrong with an address is in its result. The call fails for a refused key (fault.Denied), a
// spent quota (fault.Exhausted), a service that stays down (fault.Unavailable), or a URL at which
// something else answers (fault.Invalid).
func (s *Service) Validate(ctx context.Context, addresses []Address, memory Memory) ([]Result, error) {
	var distinct []Address
	places, seen := make([]int, len(addresses)), map[string]int{}
	for i, a := range addresses {
		a = a.tidy()
		identity := a.identity()
		if _, found := seen[identity]; !found {
			seen[identity], distinct = len(distinct), append(distinct, a)
		}
		places[i] = seen[identity]
	}
	verdicts := make([]Result, len(distinct))
	err := parallel.Within(ctx, parallel.Requests, distinct, func(ctx context.Context, i int, a Address) (err error) {
		var known bool
		if verdicts[i], known = memory[a.identity()]; !known {
			verdicts[i], err = s.validate(ctx, a)
		}
		return err
	})
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	} else if err != nil {
		return nil, err
	}
	for i := 0; memory != nil && i < len(distinct); i++ {
		memory[distinct[i].identity()] = verdicts[i]
	}
	results := make([]Result, len(addresses))
	for i, place := range places {
		results[i] = verdicts[place]
	}
	return results, nil
}

func (s *Service) validate(ctx context.Context, a Address) (Result, error) {
	if a.isEmpty() {
		return Result{Status: Invalid, Message: "the address is empty"}, nil
	}
	failures := map[fault.Kind]int{}
	for attempt := 1; ; attempt++ {
		if err := s.pace.wait(ctx); err != nil {
			return Result{}, err
		}
		result, failed := s.send(ctx, a)
		if failed == nil {
			result.Message = s.redact(result.Message)
			return result, nil
		}
		failures[failed.kind]++
		pause, asked := retryAfter(failed.retryAfter)
		if !asked {
			pause = parallel.Backoff(attempt)
		}
		if !failed.transient || pause > maxRetryAfter || failures[fault.Unavailable] == outageAttempts || attempt == throttledAttempts {
			return Result{}, s.explain(failed, attempt)
		}
		if asked || failed.kind == fault.Exhausted { // That goes for every request, not just this one.
			s.pace.hold(pause)
		} else if !parallel.Sleep(ctx, pause) {
			return Result{}, ctx.Err()
		}
	}
}

func (s *Service) send(ctx context.Context, a Address) (Result, *failure) {
	request, err := s.provider.request(ctx, s.config, a)
	if err != nil {
		return Result{}, &failure{kind: fault.Invalid, cause: err.Error()}
	}
	response, err := s.client.Do(request)
	if err != nil {
		_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
		return Result{}, &failure{kind: fault.Unavailable, cause: errors.Unwrap(err).Error(), transient: !untrusted}
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes))
	if err != nil {
		return Result{}, &failure{kind: fault.Unavailable, cause: err.Error(), transient: true}
	}
	result, failed := s.provider.read(response.StatusCode, body)
	if failed != nil {
		failed.retryAfter = response.Header.Get("Retry-After")
	}
	return result, failed
}

// retryAfter reads that header, which has seconds or a date.
func retryAfter(header string) (_ time.Duration, ok bool) {
	if seconds, err := strconv.ParseUint(header, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second, true
	}
	date, err := http.ParseTime(header)
	return time.Until(date), err == nil && time.Until(date) > 0 // A date gone by may be the fault of a clock.
}

func (s *Service) explain(f *failure, attempts int) error {
	const service = "the address service at %s "
	url, cause := s.redact(s.config.URL), strings.TrimSuffix(s.redact(f.cause), ".")
	switch f.kind {
	case fault.Denied:
		return f.kind.Errorf(service+"refused the key (%.500s); check address_key, and that the key may use this API", url, cause)
	case fault.Exhausted:
		return f.kind.Errorf(service+"has no quota left (%.500s); raise the quota, lower address_rate or try later", url, cause)
	case fault.Unavailable:
		return f.kind.Errorf(service+"still failed at attempt %d (%.500s); check address_url or try later", url, attempts, cause)
	}
	return f.kind.Errorf(service+"did not answer as %s does (%.500s); check address_url", url, s.config.Provider, cause)
}

// redact is for all text from the service, which may quote the key.
func (s *Service) redact(text string) string {
	return strings.ReplaceAll(text, s.config.Key, "(hidden)")
}
