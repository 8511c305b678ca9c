package engine_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/internal/laketest"
)

func mustRun(t *testing.T, e *engine.Engine, sql string) string {
	t.Helper()
	got, err := answer(t, e, sql)
	require.NoError(t, err)
	return got
}

func requireAnswerSoon(t *testing.T, e *engine.Engine, sql, want string) {
	t.Helper()
	requireSoon(t, func() bool { return mustRun(t, e, sql) == want })
}

const everySecond = " WITH ('target_lag' = '1 second') "

func TestTheLeaseHolderKeepsViewsFreshUntilAnotherTakesOver(t *testing.T) {
	t.Parallel()
	config := engine.Config{Warehouse: t.TempDir(), Sync: &engine.Sync{}, LeaseTimeout: 100 * time.Millisecond, UpkeepInterval: 50 * time.Millisecond}
	a, b := laketest.Open(t, config), laketest.Open(t, config)
	mustRun(t, b, `CREATE TABLE t AS SELECT 1 AS k, '1' AS v; CREATE MATERIALIZED VIEW manual AS FROM t;
		CREATE MATERIALIZED VIEW sums`+everySecond+`AS SELECT k, sum(v::INT) AS v FROM t GROUP BY k; INSERT INTO t VALUES (1, '2')`)
	requireAnswerSoon(t, b, "FROM sums", "1|3")
	const status = "SELECT view_name, lag_seconds > 0, refresh, next_run IS NOT NULL, last_error IS NOT NULL FROM sys.materialized_views"
	requireAnswer(t, a, status, "manual|true|full|false|false\nsums|false|incremental|true|false")
	requireAnswer(t, b, "SELECT count(*) FROM sys.queries WHERE kind = 'refresh'", "0")

	mustRun(t, b, "INSERT INTO t VALUES (1, 'x')")
	requireAnswerSoon(t, a, status+" WHERE view_name = 'sums'", "sums|true|incremental|true|true")
	registry, scrape := prometheus.NewRegistry(), httptest.NewRecorder()
	registry.MustRegister(a.Metrics())
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(scrape, httptest.NewRequest(http.MethodGet, "/", nil))
	for _, line := range []string{`view_failing{view="main.manual"} 0`, `view_failing{view="main.sums"} 1`, `view_target_lag_seconds{view="main.sums"} 1`} {
		require.Contains(t, scrape.Body.String(), line)
	}
	requireAnswer(t, b, "FROM sums", "1|3")

	require.NoError(t, a.Close())
	mustRun(t, b, "UPDATE t SET v = '4' WHERE v = 'x'")
	requireAnswerSoon(t, b, "FROM sums", "1|7")
	requireAnswer(t, b, "FROM manual", "1|1")
}

func TestAScheduledViewReadsTablesAsItsManualSourceReflectsThem(t *testing.T) {
	t.Parallel()
	e := laketest.Open(t, engine.Config{Sync: &engine.Sync{}})
	mustRun(t, e, `CREATE TABLE t AS SELECT 1 AS k; CREATE TABLE other AS SELECT 1 AS k; CREATE MATERIALIZED VIEW manual AS SELECT k, count(*) AS n FROM t GROUP BY k;
		CREATE MATERIALIZED VIEW top`+everySecond+`AS SELECT k, any_value(n), count(*), (SELECT count(*) FROM other) FROM manual JOIN t USING (k) GROUP BY k;
		INSERT INTO t VALUES (1); INSERT INTO other VALUES (1)`)
	requireAnswerSoon(t, e, "FROM top", "1|1|1|2")
	mustRun(t, e, "REFRESH MATERIALIZED VIEW manual")
	requireAnswerSoon(t, e, "FROM top", "1|2|2|2")

	mustRun(t, e, `CREATE MATERIALIZED VIEW second AS FROM t; CREATE MATERIALIZED VIEW both_`+everySecond+`AS SELECT count(*) FROM manual, second WHERE n > 0;
		INSERT INTO t VALUES (1); REFRESH MATERIALIZED VIEW second`)
	requireAnswerSoon(t, e, "SELECT last_error LIKE '%main.manual and main.second reflect different versions of main.t%' FROM sys.materialized_views WHERE view_name = 'both_'", "true")
	requireAnswer(t, e, "REFRESH MATERIALIZED VIEW both_; FROM both_", "3")
}

func TestUpkeepKeepsTheSnapshotThatAViewReflects(t *testing.T) {
	t.Parallel()
	e := laketest.Open(t, engine.Config{UpkeepInterval: 20 * time.Millisecond})
	mustRun(t, e, `CREATE TABLE t WITH ('history.expire.max-snapshot-age-ms' = '1', 'history.expire.min-snapshots-to-keep' = '1') AS SELECT 0 AS k;
		CREATE MATERIALIZED VIEW v AS FROM t; UPDATE t SET k = 1; UPDATE t SET k = 2; UPDATE t SET k = 3`)
	const snapshots = `SELECT count(*) FROM "t$snapshots"`
	requireAnswerSoon(t, e, snapshots, "2")
	requireAnswer(t, e, "REFRESH MATERIALIZED VIEW v", "incremental|NULL|1|1")
	requireAnswerSoon(t, e, snapshots, "1")
}

func TestAViewIsRefreshedWithItsOwnersPresentRights(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	user := func(name string, schemas map[string]engine.Role) engine.Account {
		return engine.Account{User: engine.User{Name: name, Role: engine.Writer, Schemas: schemas}}
	}
	ada, bob := user("ada", map[string]engine.Role{"main": engine.Writer, "hr": engine.Reader}), user("bob", map[string]engine.Role{"main": engine.Writer})
	open := func(key string, users ...engine.Account) *engine.Engine {
		return laketest.Open(t, engine.Config{Warehouse: dir, ClusterKey: key + " key that is long enough", Users: users})
	}
	as := func(e *engine.Engine, who engine.Account, sql string) (string, error) {
		session := e.Connect(who.User, engine.Client{})
		defer session.Close()
		lines, err := laketest.Lines(session.Query(t.Context(), sql))
		return strings.Join(lines, "\n"), err
	}
	e := open("a", ada, bob)
	mustRun(t, e, "CREATE SCHEMA hr; CREATE TABLE hr.pay AS SELECT 'x' AS team, '5' AS pay")
	_, err := as(e, ada, "CREATE MATERIALIZED VIEW totals AS SELECT team, sum(pay::INT) FROM hr.pay GROUP BY 1")
	require.NoError(t, err)
	mustRun(t, e, "INSERT INTO hr.pay VALUES ('x', '6')")
	const refresh = "REFRESH MATERIALIZED VIEW totals; FROM totals"
	got, err := as(e, bob, refresh)
	require.NoError(t, err)
	require.Equal(t, "x|11", got)

	mustRun(t, e, "INSERT INTO hr.pay VALUES ('x', 'secret')")
	_, err = as(e, bob, refresh)
	require.ErrorContains(t, err, "its owner can see why")
	require.NotContains(t, err.Error(), "secret")
	for who, want := range map[*engine.Account]string{&ada: "true", &bob: "false"} {
		got, err = as(e, *who, "SELECT last_error LIKE '%secret%' FROM sys.materialized_views")
		require.NoError(t, err)
		require.Equal(t, want, got)
	}

	for want, other := range map[string]*engine.Engine{
		"ada has no grant on schema hr": open("a", user("ada", bob.Schemas), bob),
		"ada is not among the users":    open("a", bob),
		"with this cluster_key":         open("another", ada, bob),
	} {
		_, err = answer(t, other, refresh)
		require.ErrorIs(t, err, engine.ErrDenied)
		require.ErrorContains(t, err, want)
	}

	// The same metadata in another schema has no rights.
	_, location, _ := strings.Cut(mustRun(t, e, "DELETE FROM hr.pay; CREATE SCHEMA elsewhere; DROP MATERIALIZED VIEW totals"), "|")
	_, err = answer(t, e, "CALL register_table('elsewhere.totals', '"+location+"'); REFRESH MATERIALIZED VIEW elsewhere.totals")
	require.ErrorIs(t, err, engine.ErrDenied)
	requireAnswer(t, e, "DROP MATERIALIZED VIEW elsewhere.totals; CALL register_table('totals', '"+location+"'); "+refresh, "")
}

func TestALargeChangeIsRecomputedInFull(t *testing.T) {
	t.Parallel()
	e := laketest.Open(t, engine.Config{})
	mustRun(t, e, `CREATE TABLE t PARTITIONED BY (p) AS SELECT i % 20 AS p, i % 1000 AS k, 1 AS v FROM range(1200000) r(i);
		CREATE MATERIALIZED VIEW v AS SELECT k, sum(v) AS v FROM t GROUP BY k`)
	for write, want := range map[string]string{
		"UPDATE t SET v = v + 1 WHERE k = 7":                "incremental|NULL",
		"UPDATE t SET v = v + 1":                            "full|the changes are spread over much of the sources",
		"INSERT INTO t SELECT 0, i, 1 FROM range(900) r(i)": "full|the changes touch much of the result",
	} {
		require.Contains(t, mustRun(t, e, write+"; REFRESH MATERIALIZED VIEW v"), want, write)
		requireAnswer(t, e, "SELECT count(*) FROM v JOIN (SELECT k, sum(v) AS v FROM t GROUP BY k) USING (k, v)", "1000")
	}
}

func TestARESTLeaseIsNotIdleWhileAViewIsScheduled(t *testing.T) {
	t.Parallel()
	lake := laketest.Open(t, engine.Config{})
	var dead atomic.Bool
	config := engine.Config{LeaseTimeout: 500 * time.Millisecond, UpkeepInterval: time.Hour}
	a := replicaOf(t, lake, config, func(*http.Request) bool { return !dead.Load() })
	mustRun(t, a, "CREATE TABLE t AS SELECT 1 AS k; CREATE MATERIALIZED VIEW v"+everySecond+"AS FROM t; UPDATE t SET k = 2")
	b := replicaOf(t, lake, config, nil)
	requireAnswerSoon(t, b, "FROM v", "2")
	dead.Store(true)
	mustRun(t, b, "UPDATE t SET k = 3")
	requireAnswerSoon(t, b, "FROM v", "3")
}

func TestOthersCannotUseTheOwnersRightsForTheirOwnEnds(t *testing.T) {
	t.Parallel()
	bob := engine.User{Name: "bob", Role: engine.Writer, Schemas: map[string]engine.Role{"main": engine.Writer}}
	e := laketest.Open(t, engine.Config{Users: []engine.Account{{User: bob}, {User: engine.User{Name: "admin", Role: engine.Admin}}}})
	mustRun(t, e, `CREATE SCHEMA hr; CREATE TABLE hr.pay AS SELECT 'UTC' AS z; CREATE TABLE hr.hidden AS SELECT 'secret' AS z; CREATE VIEW over_hr AS FROM hr.hidden;
		CREATE TABLE own AS SELECT 'mine' AS z; CREATE VIEW source AS FROM own; CREATE VIEW zones AS FROM hr.pay;
		CREATE MATERIALIZED VIEW copied AS FROM source; CREATE MATERIALIZED VIEW times AS SELECT timezone(z, TIMESTAMP '2020-01-01') AS t FROM zones`)
	asBob := func(sql string) (string, error) {
		session := e.Connect(bob, engine.Client{})
		defer session.Close()
		lines, err := laketest.Lines(session.Query(t.Context(), sql))
		return strings.Join(lines, "\n"), err
	}
	got, err := asBob("CREATE OR REPLACE VIEW source AS SELECT upper(z) AS z FROM own; REFRESH MATERIALIZED VIEW copied; FROM copied")
	require.NoError(t, err)
	require.Equal(t, "MINE", got)
	for _, swap := range []string{
		"CREATE TABLE names AS SELECT 'own' AS n; CREATE OR REPLACE VIEW source AS SELECT z FROM table_changes((FROM names), 0); UPDATE names SET n = 'hr.hidden'",
		"DROP VIEW source; ALTER VIEW over_hr RENAME TO source",
	} {
		_, err = asBob(swap + "; REFRESH MATERIALIZED VIEW copied")
		require.ErrorIs(t, err, engine.ErrDenied)
		require.ErrorContains(t, err, "main.source has changed")
	}

	mustRun(t, e, "INSERT INTO hr.pay VALUES ('secret'); CREATE TABLE hr.sourced (z INT); DROP VIEW source")
	for view, want := range map[string]string{"times": "its owner can see why", "copied": "main.source has been dropped or altered"} {
		_, err = asBob("REFRESH MATERIALIZED VIEW " + view)
		require.ErrorContains(t, err, want)
		require.NotRegexp(t, "secret|hr", err.Error())
	}
	requireAnswer(t, e, "DELETE FROM hr.pay WHERE z = 'secret'; REFRESH MATERIALIZED VIEW times; SELECT count(*) FROM times", "1")
}
