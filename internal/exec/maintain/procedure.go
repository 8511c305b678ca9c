// Package maintain carries out the table procedures: import, compaction, expiry, clean-up, erasure, verification and moves of branches.
package maintain

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/flightlake/flightlake/internal/auth"
	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/exec/change"
	"github.com/flightlake/flightlake/internal/plan/bind"
	"github.com/flightlake/flightlake/internal/plan/inspect"
	"github.com/flightlake/flightlake/internal/plan/source"
	"github.com/flightlake/flightlake/internal/sql/syntax"
	"github.com/flightlake/flightlake/internal/table/cleanup"
	"github.com/flightlake/flightlake/scanplan"
)

// Runner carries out one attempt at one procedure.
type Runner struct {
	change.Writer
	// DebugPath is where writes have left copies of their rows, or "".
	DebugPath string
	// DryRun is set by a call that only reports what it would do.
	DryRun bool
	// Erased is called once an erasure is committed.
	Erased func(context.Context) error
	Needed Needed
	// RewriteElsewhere, if set, commits a rewrite of data files by itself, and returns the report.
	RewriteElsewhere func(context.Context, Rewrite) ([]any, error)
}

// procedure takes a table's name, then its parameters, and reports one row.
type procedure struct {
	role auth.Role
	// parameters are all optional, except for the first few that are required.
	parameters []types.Column
	required   int
	report     []types.Column
	run        func(*Runner, context.Context, arguments) ([]any, error)
}

var (
	texts, numbers = inspect.Texts, inspect.Numbers
	dryRun         = inspect.Columns("BOOLEAN", "dry_run")
	olderThan      = inspect.Columns("TIMESTAMPTZ", "older_than")

	procedures = map[string]procedure{
		"register_table": {auth.Writer, texts("location"), 1, slices.Concat(texts("metadata_location"), numbers("snapshot_id")), (*Runner).register},
		"add_files": {auth.Writer, slices.Concat(texts("path"), dryRun, inspect.Columns("BOOLEAN", "footers_only")), 1,
			numbers("files_added", "rows_added", "snapshot_id"), (*Runner).addFiles},
		"rewrite_data_files": {auth.Writer, slices.Concat(texts("filter", "strategy"), numbers("min_input_files"), dryRun), 0,
			numbers("files_rewritten", "bytes_rewritten", "delete_files_removed", "files_added", "snapshot_id"), (*Runner).rewriteDataFiles},
		"rewrite_manifests": {auth.Writer, dryRun, 0, numbers("manifests_rewritten", "manifests_added", "snapshot_id"), (*Runner).rewriteManifests},
		"expire_snapshots": {auth.Admin, slices.Concat(olderThan, numbers("retain_last"), dryRun), 0,
			numbers("snapshots_expired", "refs_expired", "files_deleted", "bytes_deleted", "files_pending"), (*Runner).expireSnapshots},
		"remove_orphan_files": {auth.Admin, slices.Concat(olderThan, dryRun), 0,
			slices.Concat(numbers("files_deleted", "bytes_deleted"), inspect.Columns("VARCHAR[]", "locations"), numbers("files_pending")), (*Runner).removeOrphanFiles},
		"erase": {auth.Admin, slices.Concat(texts("predicate"), dryRun), 1, slices.Concat(numbers("rows_erased", "files_rewritten"), inspect.Columns("BIGINT[]", "snapshots_expired"),
			inspect.Columns("VARCHAR[]", "refs_keeping_rows", "files_keeping_rows", "recent_orphans")), (*Runner).erase},
		"verify_table": {auth.Writer, nil, 0, slices.Concat(numbers("snapshots_checked", "files_checked", "bytes_checked", "files_without_checksums"),
			inspect.Columns("VARCHAR[]", "warnings")), (*Runner).verifyTable},
		"warm_table":           {auth.Writer, nil, 0, numbers("files_total", "files_hot", "files_indexed", "cache_bytes"), (*Runner).warmTable},
		"rollback_to_snapshot": {auth.Writer, numbers("snapshot_id"), 1, numbers("previous_snapshot_id", "current_snapshot_id"), (*Runner).rollback},
		"rollback_to_timestamp": {auth.Writer, inspect.Columns("TIMESTAMPTZ", "timestamp"), 1,
			numbers("previous_snapshot_id", "current_snapshot_id"), (*Runner).rollbackToTime},
		"fast_forward": {auth.Writer, texts("branch", "to"), 2, numbers("previous_snapshot_id", "current_snapshot_id"), (*Runner).fastForward},
	}
)

// Procedures returns their names.
func Procedures() []string { return slices.Sorted(maps.Keys(procedures)) }

func lookup(name string) (procedure, error) {
	p, ok := procedures[strings.TrimPrefix(strings.TrimPrefix(name, catalog.Name+"."), "system.")] // As Spark's users write it.
	if !ok {
		names := Procedures()
		return p, fault.NotFound.Errorf("no procedure %s%s", name, cmp.Or(fault.Suggest(name, names), "; there are "+strings.Join(names, ", ")))
	}
	return p, nil
}

// Signature returns the role that a call needs, and the columns of its result.
func Signature(call *syntax.Procedure) (auth.Role, []types.Column, error) {
	p, err := lookup(call.Name)
	return p.role, p.report, err
}

// Call carries out CALL.
func (r *Runner) Call(ctx context.Context, call *syntax.Procedure) ([][]any, error) {
	p, err := lookup(call.Name)
	if err != nil {
		return nil, err
	}
	args, err := r.evaluate(ctx, p, call.Arguments)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", call.Name, err)
	}
	r.DryRun = args.values["dry_run"] == "true"
	r.Writer = change.NewWriter(r.Planner.Unlimited(), r.Files, nil)
	row, err := p.run(r, ctx, args)
	return [][]any{row}, err
}

// Parameter returns the type of a call's nth argument, or "" if it can have no such argument.
func Parameter(call *syntax.Procedure, n int) string {
	p, _ := lookup(call.Name) // An unknown procedure has no parameters.
	parameters := slices.Concat(texts("table"), p.parameters)
	if name := call.Arguments[n].Name; name != "" {
		n = slices.Index(types.Names(parameters), name)
	}
	if n < 0 || n >= len(parameters) {
		return ""
	}
	return parameters[n].Type.Text
}

// table resolves a procedure's table, which must be no branch.
func (r *Runner) table(ctx context.Context, args arguments) (*catalog.Table, error) {
	t, err := r.ResolveTable(ctx, args.table)
	if err != nil {
		return nil, err
	}
	return t, r.Authorize(t.Ident.Schema)
}

// claim resolves the table of a procedure that deletes files, with the area in which it may.
func (r *Runner) claim(ctx context.Context, args arguments) (*catalog.Table, *cleanup.Area, error) {
	t, err := r.table(ctx, args)
	if err != nil {
		return nil, nil, err
	}
	area, err := cleanup.Claim(ctx, r.Txn, t)
	return t, area, err
}

// arguments has the values given, as text. An instant is in microseconds.
type arguments struct {
	table  syntax.Name
	values map[string]string
}

func (a arguments) number(name string, fallback int64) int64 {
	if n, err := strconv.ParseInt(a.values[name], 10, 64); err == nil {
		return n
	}
	return fallback
}

func (a arguments) instant(name string, fallback time.Time) time.Time {
	return time.UnixMicro(a.number(name, fallback.UnixMicro()))
}

func (r *Runner) evaluate(ctx context.Context, p procedure, given []syntax.Argument) (args arguments, err error) {
	if args.values, err = r.Planner.Arguments(ctx, slices.Concat(texts("table"), p.parameters), 1+p.required, given); err != nil {
		return args, err
	}
	args.table, err = syntax.ParseName(r.Conn, args.values["table"])
	return args, err
}

// filter returns what a condition, which may be "", lets the planner rule out.
func (r *Runner) filter(ctx context.Context, t *catalog.Table, predicate string) (scanplan.Filter, error) {
	condition, err := syntax.ParseCondition(r.Conn, cmp.Or(predicate, "true"))
	if err != nil {
		return scanplan.Filter{}, err
	}
	sql := syntax.Sprintf("SELECT 1 FROM %s AS %s WHERE (%s)", bind.TargetName, quote.Name(t.Ident.Name), condition)
	return r.Planner.TargetFilter(ctx, sql, &source.Target{Source: source.Iceberg{Env: r.Statement, Table: t}})
}

// sorted returns a map's keys, as a list that is never NULL.
func sorted[K cmp.Ordered, V any, M ~map[K]V](m M) []K {
	return append([]K{}, slices.Sorted(maps.Keys(m))...)
}
