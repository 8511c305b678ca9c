package console_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/flightsrv"
	"github.com/flightlake/flightlake/internal/laketest"
	"github.com/flightlake/flightlake/internal/web/console"
)

const checkedFlow = `
name: checked
steps:
  stored: {load: judged, into: t, mode: append, create: true}
  numbers: {query: SELECT range AS n FROM range(10)}
  judged: {validate: numbers, fail: {small: n < 9}, warn: {tiny: n < 7}, rejects: bad, safeguards: {max_fail_fraction: %d%%}}`

type flowRuns struct {
	Runs   []map[string]string
	Chosen string
	Steps  []map[string]any
}

// tab is one user's page.
type tab struct {
	t       *testing.T
	calls   http.Handler
	session string
}

func openTab(t *testing.T, lake *engine.Engine, name string, role engine.Role) *tab {
	server, err := flightsrv.New(lake, flightsrv.Config{})
	require.NoError(t, err)
	page := &tab{t: t, calls: console.Calls(console.Config{
		Engine: lake, Sessions: server, Accepting: func() error { return nil },
		Authenticate: func(*http.Request) (engine.Login, error) {
			return engine.Login{User: engine.User{Name: name, Role: role}}, nil
		},
	})}
	var opened struct{ Session string }
	page.post("open", map[string]string{}, &opened)
	page.session = opened.Session
	t.Cleanup(func() { page.post("close", map[string]string{}, new(any)) })
	return page
}

func (p *tab) post(name string, body map[string]string, reply any) {
	body["session"] = p.session
	sent, err := json.Marshal(body)
	require.NoError(p.t, err)
	answer := httptest.NewRecorder()
	p.calls.ServeHTTP(answer, httptest.NewRequest(http.MethodPost, "/console/"+name, bytes.NewReader(sent)))
	require.Equal(p.t, http.StatusOK, answer.Code, answer.Body.String())
	require.NoError(p.t, json.Unmarshal(answer.Body.Bytes(), reply))
}

func (p *tab) runFlow(yaml string) {
	p.post("run", map[string]string{"sql": "CALL run_flow($$" + yaml + "$$)"}, new(any))
	time.Sleep(time.Millisecond) // Runs sort by the millisecond.
}

func (p *tab) flows(run string) (reply flowRuns) {
	p.post("flows", map[string]string{"run": run}, &reply)
	return reply
}

func startLake(t *testing.T) *engine.Engine {
	return laketest.Start(t, engine.Config{}, flightsrv.Config{}).Engine
}

func TestFlowsHaveRunsAndTheStepsOfOne(t *testing.T) {
	page := openTab(t, startLake(t), "ada", engine.Writer)
	require.Equal(t, flowRuns{Runs: []map[string]string{}, Steps: []map[string]any{}}, page.flows(""))
	page.runFlow(fmt.Sprintf(checkedFlow, 50))
	page.runFlow(fmt.Sprintf(checkedFlow, 1))

	newest := page.flows("")
	require.Len(t, newest.Runs, 2)
	failed, committed := newest.Runs[0], newest.Runs[1]
	require.Equal(t, failed["run_id"], newest.Chosen)
	require.Subset(t, failed, map[string]string{"flow": "checked", "user_name": "ada", "state": "failed", "failed_step": "judged", "steps": "3"})
	require.Contains(t, failed["error"], "max_fail_fraction")
	require.Equal(t, "committed", committed["state"])
	require.NotContains(t, committed, "error")

	page.post("run", map[string]string{"sql": "SET TimeZone = 'Asia/Tokyo'"}, new(any)) // The starts stay in UTC.
	older := page.flows(committed["run_id"])
	require.Equal(t, newest.Runs, older.Runs)
	require.Len(t, older.Steps, 3)
	for i, want := range []map[string]any{
		{"step": "stored", "kind": "load", "inputs": []any{"judged"}, "rows_in": "9", "rows_inserted": "9", "rows_deleted": "0"},
		{"step": "numbers", "inputs": []any{}, "rows_out": "10"},
		{"step": "judged", "inputs": []any{"numbers"}, "rows_in": "10", "rows_out": "9", "pass": "7", "warn": "2", "fail": "1"},
	} {
		require.Subset(t, older.Steps[i], want)
	}
	require.Empty(t, page.flows("it's no run").Chosen)
}

func TestFlowsShowOnlyWhatTheUserOversees(t *testing.T) {
	lake := startLake(t)
	ada, bob, admin := openTab(t, lake, "ada", engine.Writer), openTab(t, lake, "bob", engine.Reader), openTab(t, lake, "root", engine.Admin)
	ada.runFlow(fmt.Sprintf(checkedFlow, 50))
	own := ada.flows("")
	require.Len(t, own.Steps, 3)
	require.Equal(t, own, admin.flows(""))
	for _, run := range []string{"", own.Chosen} {
		require.Equal(t, flowRuns{Runs: []map[string]string{}, Steps: []map[string]any{}}, bob.flows(run))
	}
}

func TestFlowsKeepAChosenRunThatIsNoLongerRecent(t *testing.T) {
	page := openTab(t, startLake(t), "ada", engine.Writer)
	page.runFlow(fmt.Sprintf(checkedFlow, 50))
	first := page.flows("").Chosen
	for range 51 {
		page.runFlow("steps: {one: {query: SELECT 1 AS n}}")
	}
	require.Len(t, page.flows("").Runs, 50)
	kept := page.flows(first)
	require.Len(t, kept.Runs, 51)
	require.Equal(t, first, kept.Runs[50]["run_id"])
	require.Len(t, kept.Steps, 3)
}
