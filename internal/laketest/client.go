package laketest

import (
	"context"
	"encoding/base64"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/flight/flightsql"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/flightlake/flightlake/internal/base/render"
)

// Client is arrow-go's stock client, with its default limits, on a connection of its own.
type Client struct {
	*flightsql.Client
	t testing.TB
	// fetchCookie makes a call, once, so that the next can bring the session's cookie.
	fetchCookie func()
}

// Dial connects to a server, and keeps its cookies, so that a BEGIN can outlive its call.
func Dial(t testing.TB, address string, options ...grpc.DialOption) *Client {
	t.Helper()
	cookies := flight.NewClientCookieMiddleware()
	c := DialWithoutCookies(t, address, append(options, grpc.WithChainUnaryInterceptor(cookies.Unary), grpc.WithChainStreamInterceptor(cookies.Stream))...)
	c.fetchCookie = sync.OnceFunc(func() {
		_, _ = c.GetCatalogs(t.Context()) // The statement that follows meets any trouble again.
	})
	return c
}

// DialWithoutCookies connects as arrow-go's client does by default. Unless it logs in, the server knows it only by its connection.
func DialWithoutCookies(t testing.TB, address string, options ...grpc.DialOption) *Client {
	t.Helper()
	client, err := flightsql.NewClientCtx(t.Context(), address, nil, nil, append([]grpc.DialOption{grpc.WithTransportCredentials(insecure.NewCredentials())}, options...)...)
	require.NoError(t, err)
	t.Cleanup(func() { _ = client.Close() }) // The test may have closed it.
	return &Client{client, t, func() {}}
}

// DialAs connects as a user, whose password goes with each call.
func DialAs(t testing.TB, address, name, password string) *Client {
	t.Helper()
	return Dial(t, address, Password(name, password))
}

// Password sends one with each call.
func Password(name, password string) grpc.DialOption {
	return Authorized("Basic " + base64.StdEncoding.EncodeToString([]byte(name+":"+password)))
}

// Authorized sends that header with each call.
func Authorized(header string) grpc.DialOption {
	return grpc.WithPerRPCCredentials(authorization(header))
}

type authorization string

func (a authorization) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{"authorization": string(a)}, nil
}

func (authorization) RequireTransportSecurity() bool { return false }

// Err runs SQL as a query to its end, and returns what went wrong.
func (c *Client) Err(sql string) error {
	_, err := Lines(c.Query(c.t.Context(), sql))
	return err
}

// Fetch opens the result that a call has announced.
func (c *Client) Fetch(ctx context.Context, info *flight.FlightInfo, err error) (array.RecordReader, error) {
	if err != nil {
		return nil, err
	}
	return c.DoGet(ctx, info.GetEndpoint()[0].GetTicket())
}

// prepareFor sees to it that a BEGIN is not the first call, which can bring no cookie.
func (c *Client) prepareFor(sql string) {
	if strings.Contains(sql, "BEGIN") {
		c.fetchCookie()
	}
}

// ExecuteUpdate runs SQL as an update.
func (c *Client) ExecuteUpdate(ctx context.Context, sql string, options ...grpc.CallOption) (int64, error) {
	c.prepareFor(sql)
	return c.Client.ExecuteUpdate(ctx, sql, options...)
}

// Query runs SQL as a query.
func (c *Client) Query(ctx context.Context, sql string) (array.RecordReader, error) {
	c.prepareFor(sql)
	info, err := c.Execute(ctx, sql)
	return c.Fetch(ctx, info, err)
}

// Rows runs SQL that must succeed, and returns its rows as Lines does.
func (c *Client) Rows(sql string) []string {
	c.t.Helper()
	lines, err := Lines(c.Query(c.t.Context(), sql))
	require.NoError(c.t, err, sql)
	return lines
}

// Lines reads and releases a result. Each row is its values, joined by "|".
func Lines(rows array.RecordReader, err error) (lines []string, _ error) {
	if err != nil {
		return nil, err
	}
	defer rows.Release()
	cells, err := render.Cells(rows)
	for _, row := range cells {
		lines = append(lines, strings.Join(row, "|"))
	}
	return lines, err
}

// Schema returns a schema of nullable fields, given as names and types in turn.
func Schema(namesAndTypes ...any) *arrow.Schema {
	var fields []arrow.Field
	for pair := range slices.Chunk(namesAndTypes, 2) {
		fields = append(fields, arrow.Field{Name: pair[0].(string), Type: pair[1].(arrow.DataType), Nullable: true})
	}
	return arrow.NewSchema(fields, nil)
}

// Batch parses a JSON array of objects.
func Batch(t testing.TB, schema *arrow.Schema, rows string) arrow.RecordBatch {
	t.Helper()
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema, strings.NewReader(rows))
	require.NoError(t, err)
	return batch
}

// Stream returns a reader with a batch for each JSON array of objects.
func Stream(t testing.TB, schema *arrow.Schema, batches ...string) array.RecordReader {
	t.Helper()
	parsed := make([]arrow.RecordBatch, len(batches))
	for i, rows := range batches {
		parsed[i] = Batch(t, schema, rows)
	}
	reader, err := array.NewRecordReader(schema, parsed)
	require.NoError(t, err)
	return reader
}
