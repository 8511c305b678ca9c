package shell

import (
	"context"
	"io"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/flightsrv"
	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/client"
	"github.com/flightlake/flightlake/internal/duckdb"
	"github.com/flightlake/flightlake/internal/laketest"
)

// onServer gives a test a shell that logs in by a JWT, and a function that lists what others see of the table s.
func onServer(t *testing.T, test func(s *Shell, committed func() []string)) {
	url, sign := laketest.Issuer(t)
	server := laketest.Start(t, engine.Config{
		Issuer: &engine.Issuer{URL: url, Audience: "lake"}, Users: []engine.Account{{User: engine.User{Name: "ada", Role: engine.Writer}}},
	}, flightsrv.Config{})
	token := sign(map[string]any{"sub": "ada"})
	other := laketest.Dial(t, server.Address, laketest.Authorized("Bearer "+token))
	other.Rows("CREATE TABLE s (n INT NOT NULL); INSERT INTO s VALUES (0)")
	require.NoError(t, duckdb.With(duckdb.Config{}, func(parser *duckdb.Conn) error {
		s := &Shell{Parser: parser, Out: io.Discard, Err: io.Discard, Format: "csv", Connect: func(ctx context.Context) (client.Client, error) {
			return client.Dial(ctx, client.Server{URL: server.Address, Token: token})
		}}
		test(s, func() []string { return other.Rows("FROM s ORDER BY n") })
		return s.Close()
	}))
}

func TestAFailedLineRollsBackOnlyTheTransactionThatItBegan(t *testing.T) {
	onServer(t, func(s *Shell, committed func() []string) {
		line := func(sql string) error { return s.run(t.Context(), script{sql: sql}) }
		require.ErrorContains(t, line("BEGIN; DELETE FROM s; INSERT INTO s VALUES (NULL); COMMIT;"), "NOT NULL")
		require.NoError(t, line("INSERT INTO s VALUES (1);"))
		require.Equal(t, []string{"0", "1"}, committed())

		require.NoError(t, line("BEGIN;"))
		require.Error(t, line("INSERT INTO s VALUES (2); INSERT INTO s VALUES (NULL);"))
		require.NoError(t, line("COMMIT;"))
		require.Equal(t, []string{"0", "1", "2"}, committed())
	})
}

func TestLinesForALostTransactionAreNotRun(t *testing.T) {
	onServer(t, func(s *Shell, committed func() []string) {
		line := func(sql string) error { return s.run(t.Context(), script{sql: sql}) }
		require.NoError(t, line("BEGIN; INSERT INTO s VALUES (1);"))
		s.dropSession()
		require.ErrorContains(t, line("INSERT INTO s VALUES (2);"), "type ROLLBACK")
		require.ErrorContains(t, line("COMMIT;"), "nothing was committed")
		require.NoError(t, line("INSERT INTO s VALUES (3);"))
		require.Equal(t, []string{"0", "3"}, committed())
	})
}

func TestACommitThatCtrlCKeptFromBeingSentEndsTheTransaction(t *testing.T) {
	onServer(t, func(s *Shell, committed func() []string) {
		require.NoError(t, s.run(t.Context(), script{sql: "BEGIN; INSERT INTO s VALUES (1);"}))
		ctx, cancel := context.WithCancelCause(t.Context())
		cancel(fault.Cancelled)
		require.ErrorIs(t, s.run(ctx, script{sql: "COMMIT;"}), fault.Cancelled)
		require.NoError(t, s.run(t.Context(), script{sql: "INSERT INTO s VALUES (2);"}))
		require.Equal(t, []string{"0", "2"}, committed())
	})
}
