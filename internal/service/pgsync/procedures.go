package pgsync

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/plan"
	"github.com/flightlake/flightlake/internal/plan/inspect"
	"github.com/flightlake/flightlake/internal/sql/syntax"
)

const (
	procedurePrefix = inspect.SyncSchema + "."
	defaultGroup    = "default"
)

type procedure struct {
	// parameters are all optional, except for the first few that are required.
	parameters []types.Column
	required   int
	report     []types.Column
	run        func(*Service, context.Context, request) ([]any, error)
}

// request is one call, with the planner that resolves its caller's names.
type request struct {
	planner *plan.Planner
	args    map[string]string
}

func (r request) group() string { return cmp.Or(r.args["name"], r.args["sync_group"], defaultGroup) }

// validGroup leaves room in a slot's name, and keeps a label's slash unambiguous.
var validGroup = regexp.MustCompile(`^[\w-]{1,40}$`)

func flags(names ...string) []types.Column { return inspect.Columns("BOOLEAN", names...) }

var (
	groupName    = inspect.Texts("name")
	groupReport  = inspect.Texts("sync_group", "slot_name")
	sourceReport = inspect.Texts("source_table", "target_table", "sync_group", "source_label")
	copyReport   = slices.Concat(sourceReport, inspect.Texts("warning"))

	procedures = map[string]procedure{
		"create_group":  {inspect.Texts("name", "conninfo"), 1, groupReport, (*Service).createGroup},
		"drop_group":    {slices.Concat(groupName, flags("force")), 1, groupReport, (*Service).dropGroup},
		"enable_group":  {slices.Concat(inspect.Texts("name", "conninfo"), flags("take_over")), 1, groupReport, (*Service).enableGroup},
		"disable_group": {groupName, 1, groupReport, (*Service).disableGroup},
		"add_table": {slices.Concat(inspect.Texts("source_table", "target_table", "sync_group"), flags("copy_data", "fan_in"), inspect.Texts("keep")),
			1, copyReport, (*Service).addTable},
		"resync_table": {inspect.Texts("source_table", "sync_group"), 1, copyReport, (*Service).resyncTable},
		"remove_table": {slices.Concat(inspect.Texts("source_table", "sync_group"), flags("drop_target")), 1, sourceReport, (*Service).removeTable},
	}
)

// Procedures returns the full names of sync's procedures.
func Procedures() (names []string) {
	for _, name := range slices.Sorted(maps.Keys(procedures)) {
		names = append(names, procedurePrefix+name)
	}
	return names
}

// Handles reports whether a call is into the schema sync.
func Handles(call *syntax.Procedure) bool { return strings.HasPrefix(call.Name, procedurePrefix) }

func lookup(call *syntax.Procedure) (procedure, error) {
	p, known := procedures[strings.TrimPrefix(call.Name, procedurePrefix)]
	names := Procedures()
	if !known {
		return p, fault.NotFound.Errorf("no procedure %s%s", call.Name, cmp.Or(fault.Suggest(call.Name, names), "; there are "+strings.Join(names, ", ")))
	}
	return p, nil
}

// Report returns the columns of a call's result.
func Report(call *syntax.Procedure) ([]types.Column, error) {
	p, err := lookup(call)
	return p.report, err
}

// Call carries out CALL for an admin. It takes effect by itself, and writes nothing in the caller's transaction.
func (s *Service) Call(ctx context.Context, planner *plan.Planner, call *syntax.Procedure) (rows [][]any, err error) {
	p, err := lookup(call)
	if err != nil {
		return nil, err
	}
	args, err := planner.Arguments(ctx, p.parameters, p.required, call.Arguments)
	r := request{planner, args}
	if err == nil && !validGroup.MatchString(r.group()) {
		err = fault.Invalid.Errorf("a group's name has up to 40 ASCII letters, digits, _ and -")
	}
	if err == nil {
		err = s.unreadable
	}
	if err == nil {
		calls, _ := s.calls.LoadOrStore(r.group(), make(semaphore, 1))
		err = calls.(semaphore).take(ctx, func() error {
			row, err := p.run(s, ctx, r)
			rows = [][]any{row}
			return err
		})
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", call.Name, err)
	}
	return rows, nil
}
