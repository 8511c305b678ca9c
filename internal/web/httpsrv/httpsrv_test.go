package httpsrv_test

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/flightsrv"
	"github.com/flightlake/flightlake/internal/laketest"
	"github.com/flightlake/flightlake/internal/web/httpsrv"
)

func start(t *testing.T, config engine.Config) (*laketest.Server, func(url string, headers ...string) *httptest.ResponseRecorder) {
	server := laketest.Start(t, config, flightsrv.Config{})
	handler := httpsrv.New(httpsrv.Config{Engine: server.Engine, Ready: server.Flight.Ready, Hosts: []string{"lake.test"}, Logger: slog.New(slog.DiscardHandler)}).Handler
	return server, func(url string, headers ...string) *httptest.ResponseRecorder {
		request, reply := httptest.NewRequest(http.MethodGet, url, nil), httptest.NewRecorder()
		for pair := range slices.Chunk(headers, 2) {
			request.Header.Set(pair[0], pair[1])
		}
		handler.ServeHTTP(reply, request)
		return reply
	}
}

func TestOtherSitesAndNamesAreRefusedWithoutUsers(t *testing.T) {
	_, get := start(t, engine.Config{})
	for _, host := range []string{"127.0.0.1:8181", "[::1]:8181", "localhost", "LAKE.test.:1"} {
		require.Equal(t, http.StatusOK, get("http://"+host+"/metrics").Code, host)
	}
	for _, host := range []string{"rebound.test:8181", "localhost.rebound.test", "127.0.0.1.rebound.test"} {
		require.Equal(t, http.StatusMisdirectedRequest, get("http://"+host+"/metrics").Code, host)
	}
	const url = "http://localhost:8181/metrics"
	for _, header := range [][]string{{"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site"}, {"Origin", "http://localhost:3000"}, {"Origin", "null"}} {
		require.Equal(t, http.StatusForbidden, get(url, header...).Code, header)
	}
	require.Equal(t, http.StatusOK, get(url, "Sec-Fetch-Site", "none").Code)
}

func TestMetricsNeedALoginAndProbesDoNot(t *testing.T) {
	server, get := start(t, engine.Config{Users: []engine.Account{laketest.Account(t, "ada", "pw", engine.Writer)}})
	laketest.DialAs(t, server.Address, "ada", "pw").Rows("CREATE TABLE t PARTITIONED BY (a) AS SELECT range AS a FROM range(3); FROM t WHERE a = 1")
	require.Equal(t, http.StatusUnauthorized, get("http://localhost/metrics").Code)
	require.Equal(t, http.StatusUnauthorized, get("http://localhost/metrics", "Authorization", "Basic YWRhOm5v").Code)
	metrics := get("http://localhost/metrics", "Authorization", "Basic YWRhOnB3").Body.String()
	for _, line := range []string{
		`scan_files_total{outcome="pruned"} 2`, `scan_files_total{outcome="scanned"} 1`, `rows_total{outcome="changed"} 3`, `failed_logins_total 1`,
		`commit_seconds_count{outcome="committed"} 1`, `cache_entries{cache="layouts"} 3`, `sessions 1`, `duckdb_memory_bytes `,
	} {
		require.Contains(t, metrics, "\nflightlake_"+line)
	}
	probes := func() []int { return []int{get("http://any.test/healthz").Code, get("http://any.test/readyz").Code} }
	require.Equal(t, []int{http.StatusOK, http.StatusOK}, probes())
	server.Flight.Shutdown(t.Context())
	require.Equal(t, []int{http.StatusOK, http.StatusServiceUnavailable}, probes())
}
