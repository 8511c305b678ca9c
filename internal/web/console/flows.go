package console

import (
	"encoding/json"
	"fmt"
	"slices"
)

// recentRuns are listed beside the chosen one.
const recentRuns = 50

// flowsSQL has one row for each recent run, and one for each step of the chosen run, in the flow's order. It is a
// single statement so that the list and the graph agree. A run's columns come before "chosen", and a step's after.
const flowsSQL = `SELECT run_id, flow, user_name, state, make_timestamp(epoch_us(started_at)) AS started_at, total_ms, failed_step,
		CASE WHEN place = min(place) OVER run THEN error END AS error, parameters, count(step) OVER run AS steps,
		run_id = coalesce(nullif(?, ''), max(run_id) OVER ()) AS chosen,
		step, kind, to_json(inputs) AS inputs, target, statement, ms, rows_in, rows_out, rows_inserted, rows_updated, rows_deleted, pass, warn, fail
	FROM (SELECT *, row_number() OVER () AS place FROM sys.flow_runs)
	WINDOW run AS (PARTITION BY run_id)
	QUALIFY chosen OR place = min(place) OVER run AND dense_rank() OVER (ORDER BY run_id DESC) <= ?
	ORDER BY run_id DESC, place`

// flowRuns has the values of sys.flow_runs under its columns' names, with started_at in UTC.
type flowRuns struct {
	// Runs have the newest first.
	Runs []map[string]any `json:"runs"`
	// Chosen is the run that Steps belong to. It is empty if the user sees no such run.
	Chosen string           `json:"chosen"`
	Steps  []map[string]any `json:"steps"`
}

// listFlowRuns chooses the newest run unless the call names one.
func listFlowRuns(in call) (any, error) {
	found, err := ask(in, flowsSQL, in.Run, recentRuns)
	if err != nil {
		return nil, err
	}
	reply := flowRuns{Runs: []map[string]any{}, Steps: []map[string]any{}}
	split := slices.IndexFunc(found.Columns, func(c column) bool { return c.Name == "chosen" })
	for i, row := range found.Rows {
		id := *row[0]
		if i == 0 || id != *found.Rows[i-1][0] {
			reply.Runs = append(reply.Runs, byName(found.Columns[:split], row))
		}
		if *row[split] != "true" {
			continue
		}
		step := byName(found.Columns[split+1:], row[split+1:])
		if reply.Chosen = id; step["step"] == nil { // The flow could not be read.
			continue
		}
		var inputs []string
		if err := json.Unmarshal([]byte(fmt.Sprint(step["inputs"])), &inputs); err != nil {
			return nil, fmt.Errorf("the inputs of step %s in run %s: %w", step["step"], id, err)
		}
		step["inputs"] = inputs
		reply.Steps = append(reply.Steps, step)
	}
	return reply, nil
}

// byName leaves out what is NULL.
func byName(columns []column, row []*string) map[string]any {
	values := map[string]any{}
	for i, c := range columns {
		if row[i] != nil {
			values[c.Name] = *row[i]
		}
	}
	return values
}
