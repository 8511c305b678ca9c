package shell

import (
	"context"
	"io"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/internal/client"
	"github.com/flightlake/flightlake/internal/duckdb"
)

// recorder is a session that takes any statement.
type recorder struct {
	client.Client
	sent []string
}

func (r *recorder) Query(_ context.Context, sql string) (array.RecordReader, error) {
	r.sent = append(r.sent, sql)
	return array.NewRecordReader(arrow.NewSchema(nil, nil), nil)
}

func (*recorder) Close() error { return nil }

func withShell(t *testing.T, test func(*Shell, *recorder)) {
	require.NoError(t, duckdb.With(duckdb.Config{}, func(parser *duckdb.Conn) error {
		session := new(recorder)
		test(&Shell{Parser: parser, Out: io.Discard, Err: io.Discard, Connect: func(context.Context) (client.Client, error) { return session, nil }}, session)
		return nil
	}))
}

func TestANewSessionIsNotOnSpark(t *testing.T) {
	withShell(t, func(s *Shell, session *recorder) {
		require.NoError(t, s.RunScript(t.Context(), "", []byte("SET engine = 'spark'")))
		require.NoError(t, s.Close())
		require.NoError(t, s.RunScript(t.Context(), "", []byte("SELECT $$a;b$$")))
		require.Equal(t, []string{"SET engine = 'spark'", "SELECT $$a;b$$"}, session.sent)
	})
}

func TestTabCompletesEachSystemTable(t *testing.T) {
	withShell(t, func(s *Shell, _ *recorder) {
		const line = "FROM sys."
		_, choices, _ := newCompleter(s).complete(t.Context(), "", line, len(line))
		require.Equal(t, []string{"caches", "deletions", "flow_runs", "lease", "materialized_views", "queries", "sessions"}, choices)
	})
}

func TestTabCompletesTheWordsOfViewsAndChanges(t *testing.T) {
	withShell(t, func(s *Shell, _ *recorder) {
		c := newCompleter(s)
		for line, want := range map[string]string{"REFR": "REFRESH", "REFRESH MATER": "MATERIALIZED", "FROM table_c": "table_changes(", "FROM t JOIN tab": "table_changes("} {
			_, choices, _ := c.complete(t.Context(), "", line, len(line))
			require.Equal(t, []string{want}, choices, line)
		}
	})
}
