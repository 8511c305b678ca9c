package dataflow_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/laketest"
)

type lake struct {
	*testing.T
	engine  *engine.Engine
	session *engine.Session
}

func open(t *testing.T, config engine.Config) lake {
	e := laketest.Open(t, config)
	return lake{t, e, e.NewSession()}
}

func (l lake) try(sql string) ([]string, error) {
	rows, err := l.session.Query(l.Context(), sql)
	if err != nil {
		return nil, err
	}
	return laketest.Lines(rows, nil)
}

func (l lake) rows(sql string) []string {
	l.Helper()
	lines, err := l.try(sql)
	require.NoError(l, err, sql)
	return lines
}

func (l lake) expect(sql string, want ...string) {
	l.Helper()
	require.Equal(l, want, l.rows(sql), sql)
}

// call spells the run of a flow, whose lines are numbered from the one after the opening quote.
func call(flow string, arguments ...string) string {
	return "CALL run_flow(" + strings.Join(append([]string{quote.Text(strings.TrimPrefix(flow, "\n"))}, arguments...), ", ") + ")"
}

func (l lake) run(flow string, arguments ...string) {
	l.Helper()
	l.rows(call(flow, arguments...))
}

func (l lake) fails(message, flow string, arguments ...string) {
	l.Helper()
	_, err := l.try(call(flow, arguments...))
	require.ErrorContains(l, err, message, flow)
}

// lastRun checks some columns of the latest run's steps.
func (l lake) lastRun(columns string, want ...string) {
	l.Helper()
	l.expect("SELECT "+columns+" FROM sys.flow_runs WHERE run_id = (SELECT max(run_id) FROM sys.flow_runs)", want...)
}
