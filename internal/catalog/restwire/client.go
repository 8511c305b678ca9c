package restwire

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/parallel"
	"github.com/flightlake/flightlake/internal/storage/awsconfig"
)

const (
	readAttempts = 5
	// statusExpired is the protocol's own, for a token that has run out.
	statusExpired = 419
)

// Client calls a REST catalog. It is safe for concurrent use.
type Client struct {
	// Config is the server's, and Properties are the client's merged with it.
	Config     Config
	Properties map[string]string

	root, base string
	http       *http.Client
	aws        *aws.Config
	closeAWS   func()

	mu    sync.Mutex
	token *oauth2.Token
}

// Dial asks a catalog for its configuration.
func Dial(ctx context.Context, uri string, properties map[string]string) (_ *Client, err error) {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost = 32
	root := strings.TrimSuffix(strings.TrimSuffix(uri, "/"), "/v1") + "/v1"
	c := &Client{Properties: properties, root: root, base: root, http: &http.Client{Transport: transport, Timeout: parallel.Patience}, closeAWS: func() {}}
	if strings.EqualFold(properties["rest.sigv4-enabled"], "true") || strings.EqualFold(properties["rest.auth.type"], "sigv4") {
		c.aws = new(aws.Config)
		if *c.aws, c.closeAWS, err = (awsconfig.Properties{Service: "rest", All: properties}).Load(ctx); err != nil {
			return nil, err
		}
	}
	query := url.Values{}
	if warehouse := properties["warehouse"]; warehouse != "" {
		query.Set("warehouse", warehouse)
	}
	if err := c.Get(ctx, "/config?"+query.Encode(), &c.Config); err != nil {
		c.Close()
		return nil, err
	}
	c.Properties = map[string]string{}
	for _, layer := range []map[string]string{c.Config.Defaults, properties, c.Config.Overrides} {
		maps.Copy(c.Properties, layer)
	}
	if moved := c.Config.Overrides["uri"]; moved != "" {
		c.root = strings.TrimSuffix(moved, "/") + "/v1"
	}
	c.base = strings.TrimSuffix(c.root+"/"+c.Properties["prefix"], "/")
	return c, nil
}

// Close closes the idle connections.
func (c *Client) Close() {
	c.http.CloseIdleConnections()
	c.closeAWS()
}

// Offers reports whether the server has an endpoint, such as "POST /transactions/commit". One that lists none has no views.
func (c *Client) Offers(endpoint string) bool {
	if len(c.Config.Endpoints) == 0 {
		return !strings.Contains(endpoint, "view") || strings.EqualFold(c.Properties["view-endpoints-supported"], "true")
	}
	return slices.Contains(c.Config.Endpoints, strings.Replace(endpoint, " ", " /v1/{prefix}", 1))
}

// Escape returns a name as a part of a URL. Some servers take a plus for a space.
func Escape(name string) string { return strings.ReplaceAll(url.QueryEscape(name), "+", "%20") }

// Encode returns a schema as a part of a URL.
func (c *Client) Encode(schema string) string {
	levels := NamespaceOf(schema)
	for i, level := range levels {
		levels[i] = Escape(level)
	}
	return strings.Join(levels, cmp.Or(c.Properties["namespace-separator"], Escape(Separator)))
}

func (e *Error) Error() string {
	return strings.TrimSuffix(fmt.Sprintf("the catalog answered %d %s: %.500s", e.Code, e.Type, e.Message), ": ")
}

// Status returns the HTTP status behind an error, or zero.
func Status(err error) int {
	if answer, ok := errors.AsType[*Error](err); ok {
		return answer.Code
	}
	return 0
}

// Get reads, and tries again if the server is in trouble.
func (c *Client) Get(ctx context.Context, path string, reply any) error {
	for attempt := 1; ; attempt++ {
		err := c.Send(ctx, http.MethodGet, path, nil, reply)
		if kind := fault.KindOf(err); kind != fault.OutcomeUnknown && kind != fault.Unavailable {
			return err
		} else if attempt == readAttempts {
			return fault.Unavailable.Errorf("read the catalog: %s", err.Error())
		}
		if !parallel.Sleep(ctx, parallel.Backoff(attempt)) {
			return context.Cause(ctx)
		}
	}
}

// Send makes one call. The error is of the class fault.OutcomeUnknown if the server may have acted on it.
func (c *Client) Send(ctx context.Context, method, path string, message, reply any) (err error) {
	var body []byte
	if message != nil {
		if body, err = Marshal(message); err != nil {
			return err
		}
	}
	status, data, err := c.exchange(ctx, method, path, body)
	if (status == http.StatusUnauthorized || status == statusExpired) && c.forgetToken() {
		status, data, err = c.exchange(ctx, method, path, body)
	}
	if err != nil || status < http.StatusMultipleChoices && reply == nil {
		return err
	}
	if status < http.StatusMultipleChoices {
		if json.Unmarshal(data, reply) != nil {
			return fault.OutcomeUnknown.Errorf("the answer of %s is not that of an Iceberg REST catalog", c.root)
		}
		return nil
	}
	var failure Failure
	_ = json.Unmarshal(data, &failure) // A proxy's has no such body.
	failure.Error.Code = status
	switch {
	case status == http.StatusUnauthorized || status == http.StatusForbidden || status == statusExpired:
		return fault.Denied.Errorf("%w; check the catalog's credentials", &failure.Error)
	case status == http.StatusTooManyRequests:
		return fault.Unavailable.Errorf("%w", &failure.Error)
	case status == http.StatusNotAcceptable || status == http.StatusNotImplemented:
		return fault.Unsupported.Errorf("%w", &failure.Error)
	case status >= http.StatusInternalServerError || status == http.StatusRequestTimeout:
		return fault.OutcomeUnknown.Errorf("%w", &failure.Error)
	}
	return fault.Invalid.Errorf("%w", &failure.Error)
}

func (c *Client) exchange(ctx context.Context, method, path string, body []byte) (status int, data []byte, err error) {
	request, err := http.NewRequestWithContext(ctx, method, c.base+strings.TrimSuffix(path, "?"), bytes.NewReader(body))
	if err != nil {
		return 0, nil, fault.Invalid.Errorf("catalog: the address does not parse")
	}
	request.Header = http.Header{"Content-Type": {"application/json"}, "User-Agent": {"flightlake"}, "X-Iceberg-Access-Delegation": {"vended-credentials"}}
	for key, value := range c.Properties {
		if name, isHeader := strings.CutPrefix(key, "header."); isHeader {
			request.Header.Set(name, value)
		}
	}
	if err := c.authorize(request, body); err != nil {
		return 0, nil, err
	}
	response, err := c.http.Do(request)
	if failed, ok := errors.AsType[*net.OpError](err); ok && failed.Op == "dial" {
		return 0, nil, fault.Unavailable.Errorf("%w", err)
	} else if err == nil {
		defer response.Body.Close()
		data, err = io.ReadAll(response.Body)
	}
	if err != nil {
		return 0, nil, fault.OutcomeUnknown.Errorf("%w", err)
	}
	return response.StatusCode, data, nil
}

func (c *Client) authorize(request *http.Request, body []byte) error {
	p, ctx := c.Properties, request.Context()
	switch {
	case p["credential"] != "":
		token, err := c.fetchToken(ctx)
		if err != nil {
			return err
		}
		request.Header.Set("Authorization", "Bearer "+token)
	case p["token"] != "":
		request.Header.Set("Authorization", "Bearer "+p["token"])
	case p["rest.auth.basic.username"] != "":
		request.SetBasicAuth(p["rest.auth.basic.username"], p["rest.auth.basic.password"])
	}
	if c.aws == nil {
		return nil
	}
	keys, err := c.aws.Credentials.Retrieve(ctx)
	if err != nil {
		return fault.Denied.Errorf("sign a request to the catalog: %w", err)
	}
	if own := request.Header.Get("Authorization"); own != "" {
		request.Header.Set("Original-Authorization", own)
	}
	digest := sha256.Sum256(body)
	request.Header.Set("X-Amz-Content-Sha256", hex.EncodeToString(digest[:]))
	return v4.NewSigner().SignHTTP(ctx, keys, request, hex.EncodeToString(digest[:]),
		cmp.Or(p["rest.signing-name"], "execute-api"), cmp.Or(p["rest.signing-region"], c.aws.Region), time.Now())
}

func (c *Client) fetchToken(ctx context.Context) (string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.token.Valid() {
		return c.token.AccessToken, nil
	}
	p := c.Properties
	config := clientcredentials.Config{
		TokenURL: cmp.Or(p["oauth2-server-uri"], c.root+"/oauth/tokens"), Scopes: []string{cmp.Or(p["scope"], "catalog")},
		AuthStyle: oauth2.AuthStyleInParams, EndpointParams: url.Values{},
	}
	var hasID bool
	if config.ClientID, config.ClientSecret, hasID = strings.Cut(p["credential"], ":"); !hasID {
		config.ClientID, config.ClientSecret = "", p["credential"]
	}
	for _, key := range []string{"audience", "resource"} {
		if p[key] != "" {
			config.EndpointParams.Set(key, p[key])
		}
	}
	token, err := config.Token(context.WithValue(ctx, oauth2.HTTPClient, c.http))
	if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok && refused.Response.StatusCode < http.StatusInternalServerError {
		return "", fault.Denied.Errorf("%s refused the catalog's credential: %s %s", config.TokenURL, refused.Response.Status, refused.ErrorCode)
	} else if err != nil {
		return "", fault.Unavailable.Errorf("get a token for the catalog: %.300s", err.Error())
	}
	c.token = token
	return token.AccessToken, nil
}

// forgetToken reports whether another can be fetched.
func (c *Client) forgetToken() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.token = nil
	return c.Properties["credential"] != ""
}
