// Package spark runs statements on a Spark Connect server that has the lake as its catalog.
//
// spark-connect-go gives the address, the connection and the protocol's messages. Its own client is
// not used, since that gathers each result in memory and cannot interrupt.
package spark

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"regexp"
	"strings"

	_ "github.com/apache/spark-connect-go/spark/client/base" // It registers the messages, whose own package is internal.
	"github.com/apache/spark-connect-go/spark/client/channel"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/flightlake/flightlake/internal/base/fault"
)

// Client is a connection, which is made when it is first needed and again when it breaks.
type Client struct {
	conn    *grpc.ClientConn
	address string
	headers metadata.MD
}

// Dial checks an address such as sc://host:15002/;token=….
func Dial(ctx context.Context, url string) (*Client, error) {
	builder, err := channel.NewBuilder(url)
	if err != nil { // Its text may quote the token.
		return nil, fault.Invalid.Errorf("spark_url must be like sc://host:15002, perhaps followed by /;token=…")
	}
	if _, asked := builder.Headers()["use_ssl"]; asked && builder.Token() == "" {
		return nil, fault.Unsupported.Errorf("spark_url: the connection has TLS only together with a token")
	}
	conn, err := builder.Build(ctx)
	if err != nil {
		return nil, fmt.Errorf("spark_url: %w", err)
	}
	return &Client{conn, fmt.Sprintf("%s:%d", builder.Host(), builder.Port()), metadata.New(builder.Headers())}, nil
}

// Close hangs up. There may be no Client.
func (c *Client) Close() error {
	if c == nil {
		return nil
	}
	return c.conn.Close()
}

// object is a message in protobuf's JSON form.
type object = map[string]any

func newMessage(name string) proto.Message {
	kind, err := protoregistry.GlobalTypes.FindMessageByName(protoreflect.FullName("spark.connect." + name))
	if err != nil {
		panic(err) // The names are constants.
	}
	return kind.New().Interface()
}

// open sends a call's one request, and returns the stream of its responses.
func (c *Client) open(ctx context.Context, method string, request object) (grpc.ClientStream, error) {
	message := newMessage(method + "Request")
	text, err := json.Marshal(request)
	if err == nil {
		err = protojson.Unmarshal(text, message)
	}
	if err != nil {
		return nil, err
	}
	stream, err := c.conn.NewStream(metadata.NewOutgoingContext(ctx, c.headers), &grpc.StreamDesc{ServerStreams: true},
		"/spark.connect.SparkConnectService/"+method, grpc.MaxCallRecvMsgSize(math.MaxInt32), grpc.ForceCodecV2(newCodec()))
	if err != nil {
		return nil, err
	}
	_ = stream.SendMsg(message) // Receiving tells why it failed.
	return stream, stream.CloseSend()
}

// ask makes a call that has one answer, and returns Spark's own id for the session.
func (c *Client) ask(ctx context.Context, method string, request object) (string, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	response := newMessage(method + "Response").ProtoReflect()
	stream, err := c.open(ctx, method, request)
	if err == nil {
		err = stream.RecvMsg(response.Interface())
	}
	return response.Get(response.Descriptor().Fields().ByName("server_side_session_id")).String(), c.classify(ctx, err)
}

// errLapsed is from a call that did not run, because Spark has ended its session for idleness, or was restarted.
var errLapsed = fault.Unavailable.Errorf("Spark has ended the session")

var (
	sqlState = regexp.MustCompile(`SQLSTATE: (\w{5})`)
	raised   = regexp.MustCompile(`(?s)\[USER_RAISED_EXCEPTION\] (.*?) SQLSTATE: P0001`)
	// trailer is the plan, the SQL or the stack that follows a message.
	trailer = regexp.MustCompile(`(?s)(;\n|\n== SQL|\n\tat |\n\nJVM stacktrace).*`)
)

// classify gives an error of gRPC's its class, by Spark's SQLSTATE.
func (c *Client) classify(ctx context.Context, err error) error {
	if err == nil {
		return nil
	} else if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	failure := status.Convert(err)
	if own := raised.FindStringSubmatch(failure.Message()); own != nil {
		return fault.Invalid.Errorf("%s", own[1])
	}
	message, state := strings.TrimSpace(trailer.ReplaceAllString(failure.Message(), "")), ""
	if found := sqlState.FindStringSubmatch(message); found != nil {
		state = found[1]
	}
	kind := fault.Invalid
	switch code := failure.Code(); {
	case code == codes.Unavailable:
		return fault.Unavailable.Errorf("Spark at %s cannot be reached: %s", c.address, message)
	case code == codes.Unauthenticated || code == codes.PermissionDenied:
		return fault.Unavailable.Errorf("Spark at %s refuses the server; check the token in spark_url: %s", c.address, message)
	case strings.HasPrefix(message, "[INVALID_HANDLE.SESSION_"):
		return errLapsed
	case state == "42P01" || state == "42704" || state == "42P08":
		kind = fault.NotFound
	case state == "42P07" || state == "42P06":
		kind = fault.AlreadyExists
	case state == "HY008":
		kind = fault.Cancelled
	case strings.Contains(message, "Found conflicting files") || strings.Contains(message, "Missing required files"):
		kind = fault.Conflict
	}
	return kind.Errorf("Spark: %s", message)
}
