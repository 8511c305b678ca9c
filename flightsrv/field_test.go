package flightsrv_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/flight/flightsql"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/flightlake/flightlake/internal/laketest"
)

// These are faults that users have met in similar servers, each with the right answer.

func TestFieldCasesOfClients(t *testing.T) {
	server, c := connect(t)
	jdbc := laketest.Dial(t, server.Address, grpc.WithUserAgent("grpc-java-netty/1.71.0"))
	prepare := func(c *laketest.Client, sql string) *flightsql.PreparedStatement {
		prepared, err := c.Prepare(t.Context(), sql)
		require.NoError(t, err)
		return prepared
	}
	ingest := func(options *flightsql.ExecuteIngestOpts) {
		options.TableDefinitionOptions = &flightsql.TableDefinitionOptions{
			IfNotExist: flightsql.TableDefinitionOptionsTableNotExistOptionCreate, IfExists: flightsql.TableDefinitionOptionsTableExistsOptionAppend,
		}
		_, err := c.ExecuteIngest(t.Context(), laketest.Stream(t, idAndValue, `[{"id": 1}, {"id": 2}, {"id": 3}]`), options)
		require.NoError(t, err)
	}
	c.Rows("CREATE TABLE t (id BIGINT NOT NULL, v VARCHAR)")

	t.Run("an ingest with no transaction id joins the open transaction", func(t *testing.T) {
		for want, end := range []func(*flightsql.Txn, context.Context, ...grpc.CallOption) error{(*flightsql.Txn).Rollback, (*flightsql.Txn).Commit} {
			txn, err := c.BeginTransaction(t.Context())
			require.NoError(t, err)
			ingest(&flightsql.ExecuteIngestOpts{Table: "t"})
			require.NoError(t, end(txn, t.Context()))
			require.Len(t, jdbc.Rows("FROM t"), 3*want)
		}
	})
	t.Run("a second temporary ingest appends", func(t *testing.T) {
		ingest(&flightsql.ExecuteIngestOpts{Table: "mine", Temporary: true})
		ingest(&flightsql.ExecuteIngestOpts{Table: "mine", Temporary: true})
		require.Len(t, c.Rows("FROM mine"), 6)
		require.Equal(t, codes.NotFound, status.Code(jdbc.Err("FROM mine")))
	})
	t.Run("PIVOT can be prepared", func(t *testing.T) {
		c.Rows("CREATE TABLE p AS FROM (VALUES ('x', 'a', 1), ('x', 'b', 2)) AS r (g, k, v)")
		pivot := prepare(jdbc, "PIVOT p ON k USING sum(v)")
		require.Equal(t, 3, pivot.DatasetSchema().NumFields())
		require.Equal(t, []string{"x|1|2"}, reader(t, jdbc)(pivot.Execute(t.Context())))
	})
	t.Run("only a query has columns when prepared", func(t *testing.T) {
		require.Equal(t, 1, prepare(jdbc, "SELECT 1 AS a").DatasetSchema().NumFields())
		require.Zero(t, prepare(jdbc, "INSERT INTO t VALUES (1, '')").DatasetSchema().NumFields())
	})
	t.Run("a write sent as a prepared query runs once, and milliseconds are taken as such", func(t *testing.T) {
		c.Rows("CREATE TABLE times (at TIMESTAMP)")
		insert := prepare(jdbc, "INSERT INTO times VALUES (?)")
		insert.SetParameters(laketest.Batch(t, insert.ParameterSchema(), `[{"$1": 1704164645000}]`))
		require.Len(t, reader(t, jdbc)(insert.Execute(t.Context())), 1)
		require.Equal(t, []string{"2024-01-02 03:04:05"}, c.Rows("SELECT times.at::VARCHAR FROM times"))
	})
	t.Run("R is told that there are no parameters", func(t *testing.T) {
		parameters := prepare(laketest.Dial(t, server.Address, grpc.WithUserAgent("ADBC Flight SQL Driver")), "SELECT 1").ParameterSchema()
		require.NotNil(t, parameters)
		require.Zero(t, parameters.NumFields())
	})
	t.Run("the planned schema is the streamed one, also with no rows and the second time", func(t *testing.T) {
		for _, sql := range []string{"SELECT 1, count(*), min(id) FROM t", "FROM t WHERE 1 = 0", "FROM t WHERE 1 = 0", "EXPLAIN FROM t", "SHOW TABLES"} {
			info, err := c.Execute(t.Context(), sql)
			rows, err := c.Fetch(t.Context(), info, err)
			require.NoError(t, err)
			planned, err := flight.DeserializeSchema(info.GetSchema(), memory.DefaultAllocator)
			require.NoError(t, err)
			require.True(t, planned.NumFields() > 0 && planned.Equal(rows.Schema()), "%s: %s, then %s", sql, planned, rows.Schema())
			rows.Release()
		}
	})
	t.Run("batches are not compressed", func(t *testing.T) {
		info, err := jdbc.Execute(t.Context(), "SELECT repeat('a', 1000)")
		require.NoError(t, err)
		stream, err := jdbc.Client.Client.DoGet(t.Context(), info.GetEndpoint()[0].GetTicket())
		require.NoError(t, err)
		var wire []byte
		for message, err := stream.Recv(); err == nil; message, err = stream.Recv() {
			wire = append(wire, message.GetDataBody()...)
		}
		require.Contains(t, string(wire), strings.Repeat("a", 1000))
	})
	t.Run("a naive time has no zone, and an instant has UTC", func(t *testing.T) {
		rows, err := c.Query(t.Context(), `CREATE TABLE zones AS SELECT TIMESTAMP '2024-01-02 03:04:05.123456' AS a, TIMESTAMPTZ '2024-01-02 04:04:05.123456+01' AS b; FROM zones`)
		require.NoError(t, err)
		defer rows.Release()
		require.True(t, rows.Next())
		for i, want := range []string{"timestamp[us] 1704164645123456", "timestamp[us, tz=UTC] 1704164645123456"} {
			column := rows.RecordBatch().Column(i).(*array.Timestamp)
			require.Equal(t, want, fmt.Sprint(column.DataType(), column.Value(0)))
		}
	})
}

func TestFieldCasesOfTables(t *testing.T) {
	server, c := connect(t)
	for script, want := range map[string]string{
		`CREATE TABLE a (n INT) WITH ('write.metadata.metrics.default' = 'none'); INSERT INTO a VALUES (1), (NULL);
			SELECT (SELECT count(*) FROM a WHERE n IS NULL), (SELECT count(*) FROM a WHERE n IS NOT NULL)`: "1|1",
		`CREATE TABLE b AS SELECT 1 AS a; ALTER TABLE b ADD COLUMN b INT; FROM b`:                                         "1|NULL",
		`CREATE TABLE c AS SELECT 1 AS a; ALTER TABLE c ADD COLUMN b INT; INSERT INTO c VALUES (2, 5); FROM c ORDER BY a`: "1|NULL 2|5",
		`CREATE TABLE d AS SELECT unnest([1, 2, NULL]) AS a; DELETE FROM d WHERE a = 2; FROM d ORDER BY a`:                "1 NULL",
		`CREATE TABLE e (k VARCHAR PRIMARY KEY, v INT, ts TIMESTAMP) PARTITIONED BY (day(ts));
			INSERT INTO e VALUES ('a', 1, '2024-01-02 01:00'), ('b', 2, '2024-01-02 02:00');
			APPLY CHANGES AS SCD1 INTO e USING (SELECT 'a' AS k, 9 AS v, TIMESTAMP '2024-01-02 03:00' AS ts); SELECT k, v FROM e ORDER BY k`: "a|9 b|2",
	} {
		require.Equal(t, want, strings.Join(c.Rows(script), " "), script)
	}

	c.Rows("CREATE TABLE busy (n INT)")
	var clients errgroup.Group
	for range 8 {
		appender := laketest.Dial(t, server.Address)
		clients.Go(func() (err error) {
			for i := 0; i < 10 && err == nil; i++ {
				err = appender.Err("INSERT INTO busy VALUES (1)")
			}
			return err
		})
	}
	require.NoError(t, clients.Wait())
	require.Len(t, c.Rows("FROM busy"), 80)
}
