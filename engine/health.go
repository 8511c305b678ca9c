package engine

import (
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/exec/maintain"
	"github.com/flightlake/flightlake/internal/plan"
	"github.com/flightlake/flightlake/internal/plan/env"
	"github.com/flightlake/flightlake/internal/plan/inspect"
)

// healthTable returns t$health, or t$file_health.
func (e *Engine) healthTable(statement *env.Statement, t *catalog.Table, byFile bool) *inspect.Table {
	health := maintain.Health{Planner: plan.New(statement, plan.Config{ReadOnly: true}), Table: t, Needed: e.views.Reflected}
	if byFile {
		return health.ByFile()
	}
	if d := e.duties.Load(); d != nil {
		health.Upkeep = d.upkeep.recordOf(t)
	}
	return health.Summary()
}
