package httpsrv_test

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/flightsrv"
	"github.com/flightlake/flightlake/internal/laketest"
	"github.com/flightlake/flightlake/internal/web/httpsrv"
)

// site is both doors of a server that has the admin ada, and the user cy of a mock issuer.
type site struct {
	*laketest.Server
	t       *testing.T
	handler http.Handler
	sign    func(map[string]any) string
}

var adasPassword = "Basic " + base64.StdEncoding.EncodeToString([]byte("ada:pw"))

func startSite(t *testing.T, config flightsrv.Config) *site {
	url, sign := laketest.Issuer(t)
	server := laketest.Start(t, engine.Config{
		Issuer: &engine.Issuer{URL: url, Audience: "lake"},
		Users:  []engine.Account{laketest.Account(t, "ada", "pw", engine.Admin), {User: engine.User{Name: "cy", Role: engine.Reader}}},
	}, config)
	return &site{server, t, httpsrv.New(httpsrv.Config{
		Engine: server.Engine, Sessions: server.Flight, TokenLifetime: config.TokenLifetime, Logger: slog.New(slog.DiscardHandler),
	}).Handler, sign}
}

func (s *site) send(method, path, authorization string, body map[string]any) (status int, reply map[string]any) {
	sent, err := json.Marshal(body)
	require.NoError(s.t, err)
	request, answer := httptest.NewRequest(method, "http://localhost/"+path, bytes.NewReader(sent)), httptest.NewRecorder()
	request.Header.Set("Authorization", authorization)
	s.handler.ServeHTTP(answer, request)
	_ = json.Unmarshal(answer.Body.Bytes(), &reply) // Not every answer is JSON.
	return answer.Code, reply
}

func (s *site) status(name, authorization string, body map[string]any) int {
	status, _ := s.send(http.MethodPost, "console/"+name, authorization, body)
	return status
}

func (s *site) call(name, authorization string, body map[string]any) map[string]any {
	s.t.Helper()
	status, reply := s.send(http.MethodPost, "console/"+name, authorization, body)
	require.Equal(s.t, http.StatusOK, status, reply)
	return reply
}

func (s *site) logIn(authorization string) string {
	return "Bearer " + s.call("login", authorization, nil)["token"].(string)
}

func (s *site) count(table string) []string {
	session := s.Engine.NewSession()
	defer session.Close()
	lines, err := laketest.Lines(session.Query(s.t.Context(), "SELECT count(*) FROM "+table))
	require.NoError(s.t, err)
	return lines
}

func TestLogOutEndsEveryUseOfALogin(t *testing.T) {
	s := startSite(t, flightsrv.Config{})
	token, elsewhere := s.logIn(adasPassword), s.logIn(adasPassword)
	duplicate, otherTab := s.call("open", token, nil)["session"], s.call("open", elsewhere, nil)["session"]
	s.call("run", token, map[string]any{"session": duplicate, "sql": "CREATE TABLE t (n INT); BEGIN; INSERT INTO t VALUES (1)"})
	link := s.call("download", token, map[string]any{"session": duplicate, "sql": "FROM t", "format": "csv"})["link"].(string)
	require.Equal(t, http.StatusUnauthorized, s.status("login", token, nil), "a login must have no successor")
	require.Error(t, laketest.Dial(t, s.Address, laketest.Authorized(token)).Err("SELECT 1"), "or start a session that outlives it")

	s.call("logout", token, nil)
	require.Equal(t, []string{"1"}, s.count("sys.sessions WHERE NOT is_current"))
	commit := map[string]any{"session": duplicate, "sql": "COMMIT"}
	for _, name := range []string{"run", "open", "check"} {
		require.Equal(t, http.StatusUnauthorized, s.status(name, token, commit), name)
	}
	require.Equal(t, http.StatusGone, s.status("run", elsewhere, commit))
	for path, want := range map[string]int{link: http.StatusGone, "v1/config": http.StatusUnauthorized, "metrics": http.StatusUnauthorized} {
		status, _ := s.send(http.MethodGet, path, token, nil)
		require.Equal(t, want, status, path)
	}
	require.Equal(t, []string{"0"}, s.count("t"))
	s.call("tables", elsewhere, map[string]any{"session": otherTab})
}

func TestLoginsEndByTokenLifetimeOrWithTheirJWT(t *testing.T) {
	brief, long := startSite(t, flightsrv.Config{TokenLifetime: 100 * time.Millisecond}), startSite(t, flightsrv.Config{TokenLifetime: 5 * time.Hour})
	_, granted := long.send(http.MethodPost, "v1/oauth/tokens", adasPassword, nil)
	require.EqualValues(t, 3600, granted["expires_in"])
	_, granted = brief.send(http.MethodPost, "v1/oauth/tokens", adasPassword, nil)
	for token, s := range map[string]*site{
		"Bearer " + granted["access_token"].(string): brief,
		brief.logIn(adasPassword):                    brief,
		long.logIn("Bearer " + long.sign(map[string]any{"sub": "cy", "exp": time.Now().Unix() + 2})): long,
	} {
		require.Eventually(t, func() bool { return s.status("check", token, nil) == http.StatusUnauthorized }, 30*time.Second, 10*time.Millisecond)
	}
}

func TestBothDoorsShareMaxSessions(t *testing.T) {
	s := startSite(t, flightsrv.Config{MaxSessions: 1, QueueTimeout: 20 * time.Millisecond})
	token, c := s.logIn(adasPassword), laketest.DialAs(t, s.Address, "ada", "pw")
	tab := s.call("open", token, nil)["session"]
	require.ErrorContains(t, c.Err("SELECT 1"), "max_sessions = 1")
	s.call("close", token, map[string]any{"session": tab})
	c.Rows("SELECT 1")
	require.Equal(t, http.StatusTooManyRequests, s.status("open", token, nil))
}

func TestAFailedScriptOfTheConsoleRollsBack(t *testing.T) {
	s := startSite(t, flightsrv.Config{})
	token := s.logIn(adasPassword)
	tab := s.call("open", token, nil)["session"]
	run := func(sql string) map[string]any {
		return s.call("run", token, map[string]any{"session": tab, "sql": sql})
	}
	run("CREATE TABLE s (n INT NOT NULL); INSERT INTO s VALUES (0)")
	outcome := run("BEGIN; DELETE FROM s; INSERT INTO s VALUES (NULL); COMMIT")
	require.Equal(t, []any{true, false, 2.0}, []any{outcome["rolledBack"], outcome["inTransaction"], outcome["done"]})
	run("INSERT INTO s VALUES (1)")
	require.Equal(t, []string{"2"}, s.count("s"))
}
