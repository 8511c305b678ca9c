package main

import (
	"context"
	"errors"
	"fmt"
	"math"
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
)

// remote is a login to a server.
type remote struct {
	client *flightsql.Client
	token  metadata.MD
}

func (c *sqlCommand) dial(ctx context.Context, url string) (database, error) {
	transport := insecure.NewCredentials()
	address, encrypted := strings.CutPrefix(strings.TrimPrefix(strings.TrimPrefix(url, "grpc://"), "grpc+tcp://"), "grpc+tls://")
	if strings.Contains(address, "://") || strings.Contains(address, "@") {
		return nil, errors.New("--url: expected grpc://HOST:PORT or grpc+tls://HOST:PORT")
	}
	if encrypted {
		config, err := c.TLS.config()
		if err != nil {
			return nil, err
		}
		transport = credentials.NewTLS(config)
	}
	client, err := flightsql.NewClientCtx(ctx, strings.TrimSuffix(address, "/"), nil, nil, grpc.WithTransportCredentials(transport),
		grpc.WithUserAgent("flightlake sql"), grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)))
	if err != nil {
		return nil, err
	}
	if c.Token != "" {
		return remote{client, metadata.Pairs("authorization", "Bearer "+c.Token)}, nil
	}
	authenticated, err := client.Client.AuthenticateBasicToken(ctx, c.Login.User, c.Login.Password)
	switch {
	case status.Code(err) != codes.Unavailable:
	case strings.Contains(err.Error(), "connection refused"):
		err = fmt.Errorf("no server answers at %s; start one with flightlake serve, or open a warehouse directly with --warehouse", url)
	case !encrypted && strings.Contains(err.Error(), "preface"):
		err = fmt.Errorf("the server at %s hung up; if it has TLS, use grpc+tls://", url)
	default:
		err = fmt.Errorf("cannot connect to %s: %w", url, plainError(err))
	}
	if err != nil {
		return nil, errors.Join(plainError(err), client.Close())
	}
	token, _ := metadata.FromOutgoingContext(authenticated)
	return remote{client, token}, nil
}

func (r remote) query(ctx context.Context, sql string) (array.RecordReader, error) {
	ctx = metadata.NewOutgoingContext(ctx, r.token)
	info, err := r.client.Execute(ctx, sql)
	if err != nil {
		return nil, plainError(err)
	}
	if len(info.GetEndpoint()) != 1 {
		return nil, fmt.Errorf("the server's result has %d endpoints, and flightlake's have one", len(info.GetEndpoint()))
	}
	rows, err := r.client.DoGet(ctx, info.GetEndpoint()[0].GetTicket())
	return rows, plainError(err)
}

func (r remote) close() error {
	ctx, cancel := context.WithTimeout(metadata.NewOutgoingContext(context.Background(), r.token), 5*time.Second)
	defer cancel()
	_, _ = r.client.CloseSession(ctx, &flight.CloseSessionRequest{}) // The work is done, and the session expires anyway.
	return r.client.Close()
}

// plainError leaves only the server's own words of an error.
func plainError(err error) error {
	var withStatus interface{ GRPCStatus() *status.Status }
	if errors.As(err, &withStatus) {
		return errors.New(withStatus.GRPCStatus().Message())
	}
	return err
}
