package address

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/internal/base/fault"
)

// These tests run on a simulated clock, with no network. Those in the package tests use laketest's server.

const (
	key      = "s3cret"
	accepted = `{"result": {"verdict": {"validationGranularity": "PREMISE", "addressComplete": true}}}`
)

// reply is an answer, or with no status a failure of the network.
type reply struct {
	status           int
	body, retryAfter string
}

// script gives its replies in order and then repeats the last. It records when it was asked.
type script struct {
	replies []reply
	start   time.Time
	mu      sync.Mutex
	times   []time.Duration
}

func (s *script) RoundTrip(*http.Request) (*http.Response, error) {
	s.mu.Lock()
	r := s.replies[min(len(s.times), len(s.replies)-1)]
	s.times = append(s.times, time.Since(s.start))
	s.mu.Unlock()
	if r.status == 0 {
		return nil, errors.New("connection reset")
	}
	header := http.Header{"Retry-After": {r.retryAfter}, "Location": {"/elsewhere"}}
	return &http.Response{StatusCode: r.status, Header: header, Body: io.NopCloser(strings.NewReader(r.body))}, nil
}

func scripted(t *testing.T, replies ...reply) (*Service, *script) {
	service, err := New(Config{URL: "http://127.0.0.1:1", Key: key, Rate: 10})
	require.NoError(t, err)
	s := &script{replies: replies, start: time.Now()}
	service.client.Transport = s
	return service, s
}

func streets(n int) (addresses []Address) {
	for i := range n {
		addresses = append(addresses, Address{Lines: []string{fmt.Sprint(i, " Main St")}})
	}
	return addresses
}

func TestCallersShareTheRateAndAHold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		service, s := scripted(t, reply{status: 429, retryAfter: "7"}, reply{status: 200, body: accepted})
		var callers sync.WaitGroup
		for range 3 {
			callers.Go(func() {
				_, err := service.Validate(t.Context(), streets(100), nil)
				assert.NoError(t, err)
			})
		}
		callers.Wait()
		require.Len(t, s.times, 301)
		for i, at := range s.times[1:] {
			require.Equal(t, 7*time.Second+time.Duration(i)*100*time.Millisecond, at)
		}
	})
}

func TestRetries(t *testing.T) {
	ok := reply{status: 200, body: accepted}
	for name, c := range map[string]struct {
		replies  []reply
		kind     fault.Kind
		requests int
		atLeast  time.Duration
	}{
		"passing trouble":   {[]reply{{}, {status: 500}, {status: 429}, {status: 502, body: "<html>"}, ok}, "", 5, 0},
		"wait until a date": {[]reply{{status: 503, retryAfter: "Sat, 01 Jan 2000 00:01:00 GMT"}, ok}, "", 2, time.Minute},
		"no network":        {[]reply{{}}, fault.Unavailable, outageAttempts, 8 * time.Second},
		"down":              {[]reply{{status: 503, retryAfter: "soon"}}, fault.Unavailable, outageAttempts, 8 * time.Second},
		"always throttled":  {[]reply{{status: 429}}, fault.Exhausted, throttledAttempts, time.Minute},
		"wait for an hour":  {[]reply{{status: 429, retryAfter: "3600"}}, fault.Exhausted, 1, 0},
		"key quoted":        {[]reply{{status: 403, body: `{"error": {"message": "api_key:` + key + ` is suspended"}}`}}, fault.Denied, 1, 0},
		"redirect":          {[]reply{{status: 307}}, fault.Invalid, 1, 0},
		"another server":    {[]reply{{status: 200, body: "{}"}}, fault.Invalid, 1, 0},
		"a proxy's 400":     {[]reply{{status: 400, body: "<html>"}}, fault.Invalid, 1, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				service, s := scripted(t, c.replies...)
				_, err := service.Validate(t.Context(), streets(1), nil)
				require.Equal(t, c.kind == "", err == nil, err)
				require.Equal(t, c.kind, fault.KindOf(err))
				require.NotContains(t, fmt.Sprint(err), key)
				require.Len(t, s.times, c.requests)
				require.GreaterOrEqual(t, time.Since(s.start), c.atLeast)
			})
		})
	}
}

func TestCancellingEndsTheWaitAndLeavesNoGap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		service, s := scripted(t, reply{status: 200, body: accepted})
		ctx, cancel := context.WithTimeout(t.Context(), 250*time.Millisecond)
		defer cancel()
		_, err := service.Validate(ctx, streets(1000), nil)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		_, err = service.Validate(t.Context(), streets(1), nil)
		require.NoError(t, err)
		require.Equal(t, 300*time.Millisecond, time.Since(s.start))
	})
}

func TestVerdicts(t *testing.T) {
	for verdict, want := range map[string]Status{
		`"SUB_PREMISE", "addressComplete": true, "hasInferredComponents": true`: Valid,
		`"PREMISE"`:                        Unconfirmed,
		`"ROUTE", "addressComplete": true`: Unconfirmed,
		`"PREMISE", "addressComplete": true, "possibleNextAction": "CONFIRM_ADD_SUBPREMISES"`: Unconfirmed,
		`"PREMISE", "addressComplete": true, "possibleNextAction": "FIX"`:                     Invalid,
		`"GRANULARITY_UNSPECIFIED", "addressComplete": true`:                                  Invalid,
	} {
		result, failed := google{}.read(200, []byte(`{"result": {"verdict": {"validationGranularity": `+verdict+`}}}`))
		require.Nil(t, failed)
		require.Equal(t, want, result.Status, verdict)
		require.Equal(t, want == Valid, result.Message == "")
	}
}

func TestBadConfigs(t *testing.T) {
	for _, c := range []struct {
		Config
		setting string
	}{
		{Config{Provider: "gogle", Key: key}, "address_provider"},
		{Config{}, "address_key"},
		{Config{Key: key + "\n" + key}, "address_key"},
		{Config{Key: key, URL: "127.0.0.1:1/" + key}, "address_url"},
		{Config{Key: key, URL: "http://127.0.0.1:1/?key=" + key}, "address_url"},
		{Config{Key: key, URL: "http://u:" + key + "@127.0.0.1:1"}, "address_url"},
		{Config{Key: key, Rate: -1}, "address_rate"},
		{Config{Key: key, Rate: math.NaN()}, "address_rate"},
	} {
		_, err := New(c.Config)
		require.ErrorIs(t, err, fault.Invalid)
		require.ErrorContains(t, err, c.setting)
		require.NotContains(t, err.Error(), key)
	}
}
