package client

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"regexp"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/flight/flightsql"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/flightsrv"
	"github.com/flightlake/flightlake/internal/base/fault"
)

// Server is where to connect, and as whom.
type Server struct {
	URL            string
	User, Password string
	// Token is a JWT, in place of those.
	Token string
	// TLS is asked for only if the URL needs it.
	TLS func() (*tls.Config, error)
	// Program shows in sys.sessions.
	Program string
}

const bufferBytes = 256 << 10

// Dial logs in to a server.
func Dial(ctx context.Context, s Server) (Client, error) {
	transport := insecure.NewCredentials()
	address, encrypted := strings.CutPrefix(strings.TrimPrefix(strings.TrimPrefix(s.URL, "grpc://"), "grpc+tcp://"), "grpc+tls://")
	if strings.Contains(address, "://") || strings.Contains(address, "@") {
		return nil, errors.New("--url: expected grpc://HOST:PORT or grpc+tls://HOST:PORT")
	}
	if encrypted {
		config, err := s.TLS()
		if err != nil {
			return nil, err
		}
		transport = credentials.NewTLS(config)
	}
	client, err := flightsql.NewClientCtx(ctx, strings.TrimSuffix(address, "/"), nil, nil, grpc.WithTransportCredentials(transport),
		grpc.WithUserAgent(s.Program), grpc.WithWriteBufferSize(bufferBytes), grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)))
	if err != nil {
		return nil, err
	}
	token, err := s.logIn(ctx, client.Client)
	switch {
	case status.Code(err) != codes.Unavailable:
		err = classify(err)
	case strings.Contains(err.Error(), "connection refused"):
		err = fmt.Errorf("no server answers at %s; start one with flightlake serve, or open a warehouse directly with --warehouse", s.URL)
	case !encrypted && strings.Contains(err.Error(), "preface"):
		err = fmt.Errorf("the server at %s hung up; if it has TLS, use grpc+tls://", s.URL)
	default:
		err = fmt.Errorf("cannot connect to %s: %w", s.URL, classify(err))
	}
	if err != nil {
		return nil, errors.Join(err, client.Close())
	}
	return remote{client, token}, nil
}

// logIn returns the header that names a new session. A JWT is traded for one too, or the server could not tell
// after a reconnect that the session is gone.
func (s Server) logIn(ctx context.Context, client flight.Client) (metadata.MD, error) {
	authorization := "Basic " + base64.StdEncoding.EncodeToString([]byte(s.User+":"+s.Password))
	if s.Token != "" {
		authorization = "Bearer " + s.Token
	}
	handshake, err := client.Handshake(metadata.AppendToOutgoingContext(ctx, "authorization", authorization))
	if err != nil {
		return nil, err
	}
	if err := handshake.CloseSend(); err != nil {
		return nil, err
	}
	if _, err := handshake.Recv(); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	header, err := handshake.Header()
	return metadata.MD{"authorization": header.Get("authorization")}, err
}

type remote struct {
	client *flightsql.Client
	token  metadata.MD
}

func (r remote) Query(ctx context.Context, sql string) (array.RecordReader, error) {
	ctx = metadata.NewOutgoingContext(ctx, r.token)
	info, err := r.client.Execute(ctx, sql)
	if err != nil {
		return nil, classify(err)
	}
	if len(info.GetEndpoint()) != 1 {
		return nil, fmt.Errorf("the server's result has %d endpoints, and flightlake's have one", len(info.GetEndpoint()))
	}
	rows, err := r.client.DoGet(ctx, info.GetEndpoint()[0].GetTicket())
	if err != nil {
		return nil, classify(err)
	}
	return download{rows}, nil
}

type download struct{ array.RecordReader }

func (d download) Err() error { return classify(d.RecordReader.Err()) }

func (r remote) Ingest(ctx context.Context, ingest Ingest, rows array.RecordReader) (int64, error) {
	// If rows fail, arrow-go leaves the stream open. Closing it would commit those so far.
	ctx, abort := context.WithCancel(metadata.NewOutgoingContext(ctx, r.token))
	defer abort()
	definition := &flightsql.TableDefinitionOptions{
		IfNotExist: flightsql.TableDefinitionOptionsTableNotExistOptionCreate, IfExists: flightsql.TableDefinitionOptionsTableExistsOptionAppend,
	}
	switch ingest.Mode {
	case engine.Create:
		definition.IfExists = flightsql.TableDefinitionOptionsTableExistsOptionFail
	case engine.Replace, engine.ReplaceExisting:
		definition.IfExists = flightsql.TableDefinitionOptionsTableExistsOptionReplace
	case engine.Overwrite:
		options := map[string]string{flightsrv.OverwriteOption: "true"}
		maps.Copy(options, ingest.Options)
		ingest.Options = options
	}
	if ingest.Mode == engine.Append || ingest.Mode == engine.ReplaceExisting {
		definition.IfNotExist = flightsql.TableDefinitionOptionsTableNotExistOptionFail
	}
	changed, err := r.client.ExecuteIngest(ctx, rows, &flightsql.ExecuteIngestOpts{
		TableDefinitionOptions: definition, Schema: &ingest.Schema, Table: ingest.Table, Temporary: ingest.Temporary, Options: ingest.Options,
	})
	return changed, classify(err)
}

func (r remote) act(ctx context.Context, action string, each func(body []byte) error) error {
	results, err := r.client.Client.DoAction(metadata.NewOutgoingContext(ctx, r.token), &flight.Action{Type: action})
	for err == nil {
		var result *flight.Result
		if result, err = results.Recv(); err == nil {
			err = each(result.GetBody())
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return classify(err)
}

func (r remote) Progress(ctx context.Context) (all []flightsrv.Progress, err error) {
	err = r.act(ctx, flightsrv.ProgressAction, func(body []byte) error {
		all = append(all, flightsrv.Progress{})
		return json.Unmarshal(body, &all[len(all)-1])
	})
	return all, err
}

func (r remote) Interrupt(ctx context.Context) error {
	return r.act(ctx, flightsrv.InterruptAction, func([]byte) error { return nil })
}

func (r remote) Close() error {
	ctx, cancel := context.WithTimeout(metadata.NewOutgoingContext(context.Background(), r.token), 5*time.Second)
	defer cancel()
	_, _ = r.client.CloseSession(ctx, &flight.CloseSessionRequest{}) // The work is done, and the session expires anyway.
	return r.client.Close()
}

var kinds = map[codes.Code]fault.Kind{
	codes.Unknown: fault.OutcomeUnknown, codes.Canceled: fault.Cancelled, codes.DeadlineExceeded: fault.TimedOut, codes.Aborted: fault.Conflict,
	codes.Unauthenticated: fault.Unidentified, codes.PermissionDenied: fault.Denied, codes.NotFound: fault.NotFound,
	codes.AlreadyExists: fault.AlreadyExists, codes.Unimplemented: fault.Unsupported, codes.Unavailable: fault.Unavailable,
	codes.ResourceExhausted: fault.Exhausted, codes.InvalidArgument: fault.Invalid, codes.DataLoss: fault.Damaged,
}

// brokenConnection is how gRPC's own errors begin when it had sent the call.
var brokenConnection = regexp.MustCompile(`^(error reading from server|transport is closing|closing transport|keepalive ping|write tcp|stream terminated)`)

// classify leaves only the server's own words of an error, and gives them their class.
func classify(err error) error {
	var withStatus interface{ GRPCStatus() *status.Status }
	if !errors.As(err, &withStatus) {
		return err
	}
	s := withStatus.GRPCStatus()
	if brokenConnection.MatchString(s.Message()) {
		return fault.Unavailable.Errorf("%w (%s)", errLost, s.Message())
	}
	if kind, known := kinds[s.Code()]; known {
		return kind.Errorf("%s", s.Message())
	}
	return errors.New(s.Message())
}
