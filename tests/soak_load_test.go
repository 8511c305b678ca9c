package tests

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/flight/flightsql"
	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/internal/laketest"
)

const (
	// keepLittle bounds a table's files and history, whose growth would look like a leak.
	keepLittle = `'flightlake.upkeep' = 'full', 'history.expire.max-snapshot-age-ms' = '2000',
		'write.metadata.delete-after-commit.enabled' = 'true', 'write.metadata.previous-versions-max' = '5'`
	soakSetup = `CREATE TABLE facts AS SELECT i AS id, i % 97 AS k, md5(i::VARCHAR) AS s FROM range(50000) r(i);
		CREATE TABLE copied (id BIGINT PRIMARY KEY, v BIGINT) WITH (` + keepLittle + `);
		CREATE TABLE masked (id BIGINT PRIMARY KEY, v BIGINT) WITH ('format-version' = '3', ` + mergeOnRead + `, ` + keepLittle + `);
		CREATE TABLE stream (id BIGINT, v BIGINT) PARTITIONED BY (bucket(2, id)) WITH ('format-version' = '2', ` + mergeOnRead + `, ` + keepLittle + `);
		INSERT INTO copied SELECT i, 0 FROM range(1000) r(i); INSERT INTO masked FROM copied`
	endlessRows = "SELECT a.id, b.s FROM facts a, facts b"
)

// In these, $N is a number below 1,000, and $U one that never comes again.
var (
	soakStatements = []string{
		"SELECT s, $U FROM facts WHERE id = $N",
		"SELECT k, count(DISTINCT s), max(v) FROM facts JOIN masked USING (id) WHERE id > $N GROUP BY k",
		"WITH c AS (FROM stream WHERE v <> $U) SELECT id, sum(v) OVER (ORDER BY id), [{'a': id}] FROM c WHERE id IN (SELECT id FROM copied)",
		"PIVOT (SELECT k % 3 AS k, id FROM facts WHERE id < $N + 3) ON k USING sum(id)",
		"EXPLAIN ANALYZE FROM copied WHERE id < $N",
		`FROM "stream$files"; FROM "masked$snapshots"; FROM information_schema.columns; FROM sys.queries; DESCRIBE facts`,
		"UPDATE copied SET v = $U WHERE id = $N",
		"UPDATE masked SET v = $U WHERE id % 100 = $N % 100",
		"MERGE INTO masked USING (SELECT $N AS id, $U AS v) s USING (id) WHEN MATCHED THEN UPDATE",
		"APPLY CHANGES AS SCD1 INTO copied USING (SELECT $N AS id, $U AS v)",
		"BEGIN; DELETE FROM stream WHERE id % 5 = $N % 5; INSERT INTO stream VALUES ($N, $U); UPDATE copied SET v = 0 WHERE id = $N; COMMIT",
		"BEGIN; UPDATE masked SET v = $U; ROLLBACK",
		"CREATE TEMP TABLE t$U AS FROM facts WHERE id < $N; FROM t$U; DROP TABLE t$U",
		"CREATE TABLE t$U AS SELECT $N AS c$U; CREATE VIEW v$U AS FROM t$U; ALTER TABLE t$U ADD COLUMN d INT; FROM v$U; DROP VIEW v$U; DROP TABLE t$U PURGE",
	}
	soakMistakes = []string{
		"SELEC $U",
		"FROM missing$U",
		"SELECT c$U FROM facts",
		"SELECT s::INT FROM facts WHERE id > $N",
		"FROM read_csv('refused$U.csv')",
		"INSERT INTO stream SELECT id, CASE WHEN id = 40000 THEN error('late') ELSE $U END FROM facts",
		"MERGE INTO copied USING (VALUES ($N, 1), ($N, 2)) s(id, v) USING (id) WHEN MATCHED THEN UPDATE",
	}
	idAndV = laketest.Schema("id", arrow.PrimitiveTypes.Int64, "v", arrow.PrimitiveTypes.Int64)
)

func appendingTo(table string) *flightsql.ExecuteIngestOpts {
	return &flightsql.ExecuteIngestOpts{Table: table, TableDefinitionOptions: &flightsql.TableDefinitionOptions{
		IfNotExist: flightsql.TableDefinitionOptionsTableNotExistOptionFail, IfExists: flightsql.TableDefinitionOptionsTableExistsOptionAppend,
	}}
}

// soakLoad has one client that stays for the whole run, and others that come and go.
type soakLoad struct {
	t        *testing.T
	server   *laketest.Process
	resident *laketest.Client
	random   *rand.Rand
	actions  int
}

// round does everything once, in a new order.
func (l *soakLoad) round() {
	actions := []func(){l.ingest, l.breakOffAnIngest, l.usePrepared, l.cancelQueries, l.vanish, l.browse}
	for _, sql := range soakStatements {
		actions = append(actions, func() {
			err := l.resident.Err(l.fill(sql))
			if err != nil && strings.HasPrefix(sql, "BEGIN") { // Upkeep may come first.
				require.ErrorContains(l.t, err, "Aborted", sql)
				return
			}
			require.NoError(l.t, err, sql)
		})
	}
	for _, sql := range soakMistakes {
		actions = append(actions, func() { require.Error(l.t, l.resident.Err(l.fill(sql)), sql) })
	}
	for _, i := range l.random.Perm(len(actions)) {
		l.actions++
		actions[i]()
	}
}

func (l *soakLoad) fill(text string) string {
	return strings.NewReplacer("$N", fmt.Sprint(l.random.IntN(1000)), "$U", fmt.Sprint(l.actions)).Replace(text)
}

func (l *soakLoad) rows() array.RecordReader {
	return laketest.Stream(l.t, idAndV, l.fill(`[{"id": $N, "v": $U}]`), l.fill(`[{"id": $N}, {"id": 1}]`))
}

func (l *soakLoad) ingest() {
	_, err := l.resident.ExecuteIngest(l.t.Context(), l.rows(), appendingTo("stream"))
	require.NoError(l.t, err)
}

// brokenOff calls stop in place of ending.
type brokenOff struct {
	array.RecordReader
	stop func()
}

func (b brokenOff) Next() bool {
	more := b.RecordReader.Next()
	if !more {
		b.stop()
	}
	return more
}

func (l *soakLoad) breakOffAnIngest() {
	ctx, cancel := context.WithCancel(l.t.Context())
	defer cancel()
	_, err := l.resident.ExecuteIngest(ctx, brokenOff{l.rows(), func() { l.resident.Rows("SELECT 1"); cancel() }}, appendingTo("stream"))
	require.Error(l.t, err)
}

func (l *soakLoad) usePrepared() {
	ctx := l.t.Context()
	query, err := l.resident.Prepare(ctx, l.fill("SELECT s, $U FROM facts WHERE id = ? OR k = ?"))
	require.NoError(l.t, err)
	query.SetParameters(laketest.Batch(l.t, idAndV, l.fill(`[{"id": $N, "v": 3}]`)))
	info, err := query.Execute(ctx)
	_, err = laketest.Lines(l.resident.Fetch(ctx, info, err))
	require.NoError(l.t, err)
	insert, err := l.resident.Prepare(ctx, "INSERT INTO stream VALUES (?, ?)")
	require.NoError(l.t, err)
	insert.SetRecordReader(l.rows())
	_, err = insert.ExecuteUpdate(ctx)
	require.NoError(l.t, err)
	require.NoError(l.t, query.Close(ctx))
	require.NoError(l.t, insert.Close(ctx))
}

// cancelQueries hangs up on one query, cancels another by its ticket, and never fetches a third.
func (l *soakLoad) cancelQueries() {
	ctx, cancel := context.WithCancel(l.t.Context())
	rows, err := l.resident.Query(ctx, endlessRows)
	require.NoError(l.t, err)
	require.True(l.t, rows.Next())
	cancel()
	rows.Release()

	ctx = l.t.Context()
	info, err := l.resident.Execute(ctx, endlessRows)
	rows, err = l.resident.Fetch(ctx, info, err)
	require.NoError(l.t, err)
	defer rows.Release()
	_, err = l.resident.CancelFlightInfo(ctx, &flight.CancelFlightInfoRequest{Info: info})
	require.NoError(l.t, err)
	for rows.Next() {
	}
	require.ErrorContains(l.t, rows.Err(), "cancelled")

	_, err = l.resident.Execute(ctx, endlessRows)
	require.NoError(l.t, err)
}

// vanish drops a connection that has a temporary table, a prepared statement, uncommitted writes and an open cursor.
func (l *soakLoad) vanish() {
	visitor := laketest.Dial(l.t, l.server.Address)
	visitor.Rows("CREATE TEMP TABLE mine AS FROM copied; BEGIN; INSERT INTO stream FROM mine")
	_, err := visitor.Prepare(l.t.Context(), "FROM mine WHERE id = ?")
	require.NoError(l.t, err)
	_, err = visitor.Query(l.t.Context(), endlessRows)
	require.NoError(l.t, err)
	require.NoError(l.t, visitor.Close())
}

func (l *soakLoad) browse() {
	ctx := l.t.Context()
	info, err := l.resident.GetTables(ctx, &flightsql.GetTablesOpts{IncludeSchema: true})
	_, err = laketest.Lines(l.resident.Fetch(ctx, info, err))
	require.NoError(l.t, err)
	require.Contains(l.t, l.get("/v1/namespaces/main/tables/stream"), "metadata-location")
}

func (l *soakLoad) get(path string) string {
	request, err := http.NewRequestWithContext(l.t.Context(), http.MethodGet, l.server.HTTP+path, nil)
	require.NoError(l.t, err)
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	require.NoError(l.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(l.t, err)
	return string(body)
}
