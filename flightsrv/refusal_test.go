package flightsrv_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/flightsrv"
	"github.com/flightlake/flightlake/internal/laketest"
)

func TestARefusedUploadIsToldWhy(t *testing.T) {
	server := laketest.Start(t, engine.Config{Users: []engine.Account{laketest.Account(t, "ada", "pw", engine.Writer)}}, flightsrv.Config{})
	slowToSend := grpc.WithStreamInterceptor(func(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer, options ...grpc.CallOption) (grpc.ClientStream, error) {
		defer time.Sleep(50 * time.Millisecond)
		return open(ctx, desc, conn, method, options...)
	})
	client := laketest.Dial(t, server.Address, slowToSend)
	_, err := client.ExecuteUpdate(t.Context(), "CREATE TABLE t (n INT)")
	require.Equal(t, codes.Unauthenticated, status.Code(err), err)

	silent, err := client.Client.Client.DoPut(t.Context())
	require.NoError(t, err)
	_, err = silent.Recv()
	require.Equal(t, codes.Unauthenticated, status.Code(err), err)
}
