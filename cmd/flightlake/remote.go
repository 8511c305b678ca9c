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
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

// remote is a login to a server.
type remote struct {
	client *flightsql.Client
	token  metadata.MD
}

func dial(ctx context.Context, url string, login login) (database, error) {
	address := strings.TrimPrefix(strings.TrimPrefix(url, "grpc://"), "grpc+tcp://")
	if strings.Contains(address, "://") {
		return nil, fmt.Errorf("--url %s: expected grpc://HOST:PORT", url)
	}
	client, err := flightsql.NewClientCtx(ctx, strings.TrimSuffix(address, "/"), nil, nil,
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)))
	if err != nil {
		return nil, err
	}
	authenticated, err := client.Client.AuthenticateBasicToken(ctx, login.User, login.Password)
	if status.Code(err) == codes.Unavailable {
		err = fmt.Errorf("no server answers at %s; start one with flightlake serve, or open a warehouse directly with --warehouse", url)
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
