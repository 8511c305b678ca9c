package engine

import (
	"maps"
	"strings"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/duckdb"
	"github.com/flightlake/flightlake/internal/plan"
	"github.com/flightlake/flightlake/internal/plan/bind"
	"github.com/flightlake/flightlake/internal/sql/syntax"
)

// Limits on a session's variables. The bytes are those of all their names and values, as text.
const (
	maxVariables     = 256
	maxVariableBytes = 4 << 20
)

// setVariable carries out SET VARIABLE and RESET VARIABLE. As in DuckDB, no rollback undoes them.
func (c *call) setVariable(set *syntax.SetVariable) (err error) {
	var value *duckdb.Variable
	if set.Value != "" {
		if value, err = c.evaluate(set.Value); err != nil {
			return err
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	variables := map[string]*duckdb.Variable{} // Running statements share the old map.
	maps.Copy(variables, c.Session.settings.variables)
	if name := strings.ToLower(set.Name); value == nil {
		delete(variables, name)
	} else {
		variables[name] = value
	}
	var bytes int64
	for name, variable := range variables {
		bytes += int64(len(name)) + variable.Bytes
	}
	if len(variables) > maxVariables || bytes > maxVariableBytes {
		return fault.Exhausted.Errorf("a session can have at most %d variables, with 4 MiB in all; RESET VARIABLE some", maxVariables)
	}
	c.Session.settings.variables = variables
	return nil
}

func (c *call) evaluate(expression syntax.UserSQL) (value *duckdb.Variable, _ error) {
	if err := c.startSQL(); err != nil {
		return nil, err
	}
	err := c.read(func(planner *plan.Planner) error {
		planned, err := planner.Prepare(c.ctx, "SELECT ("+expression+")", bind.Options{})
		if err != nil {
			return err
		}
		if value, err = c.conn.Evaluate(c.ctx, planned.SQL, c.params, maxVariableBytes); err != nil {
			return planned.RestoreError(err)
		}
		return nil
	})
	return value, err
}
