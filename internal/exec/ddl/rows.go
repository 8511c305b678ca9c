package ddl

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/exec/change"
	"github.com/flightlake/flightlake/internal/exec/keys"
	"github.com/flightlake/flightlake/internal/plan"
	"github.com/flightlake/flightlake/internal/plan/bind"
	"github.com/flightlake/flightlake/internal/plan/resolve"
	"github.com/flightlake/flightlake/internal/plan/source"
	"github.com/flightlake/flightlake/internal/table/commit"
	"github.com/flightlake/flightlake/internal/table/constraint"
	"github.com/flightlake/flightlake/scanplan"
)

// branches returns a table on each of its branches that has a snapshot.
func branches(t *catalog.Table) (all []*catalog.Table) {
	refs := maps.Collect(t.Metadata.Refs())
	for _, name := range slices.Sorted(maps.Keys(refs)) {
		if refs[name].SnapshotRefType == table.BranchRef {
			all = append(all, t.On(name))
		}
	}
	return all
}

// demands are what the stored rows are to be checked for.
type demands struct {
	// notNull has field ids.
	notNull map[int]bool
	tests   []constraint.Test
	unique  bool
	// sound has, by path, files whose live rows are known to meet them.
	sound map[string]scanplan.File
}

func (d demands) none() bool { return len(d.notNull) == 0 && len(d.tests) == 0 && !d.unique }

// demandsOf returns all that a table asks of rows which were written with a schema.
func demandsOf(t *catalog.Table, written *iceberg.Schema) (demands, error) {
	rules, err := constraint.Read(t)
	d := demands{notNull: map[int]bool{}, tests: rules.Tests(t.Schema)}
	d.unique = keys.PrimaryOf(t).Enforced
	var visit func(fields)
	visit = func(all fields) {
		for _, field := range all {
			old, existed := written.FindFieldByID(field.ID)
			if field.Required && !old.Required && (existed || field.InitialDefault == nil) {
				d.notNull[field.ID] = true
			}
			if existed {
				visit(types.Children(field.Type))
			}
		}
	}
	visit(t.Schema.Fields())
	return d, err
}

// checkNewRules checks the rows of every branch for what a table demands after an action of ALTER, and did not before.
func checkNewRules(ctx context.Context, planner *plan.Planner, before, after *catalog.Table) error {
	d, err := demandsOf(after, before.Schema)
	if err != nil {
		return err
	}
	old, err := constraint.Read(before)
	if err != nil {
		return err
	}
	passed := old.Within(after.Schema).Tests(after.Schema)
	d.tests = slices.DeleteFunc(d.tests, func(test constraint.Test) bool {
		return slices.ContainsFunc(passed, func(other constraint.Test) bool { return other.Violation == test.Violation })
	})
	if key := keys.PrimaryOf(before); key.Enforced && (key.Among == "true" || !reshapes(before, after)) {
		d.unique = false
	}
	if d.none() {
		return nil
	}
	planner.Txn.RowsChecked(after.Ident)
	for _, t := range branches(after) {
		if err := d.check(ctx, planner, t); err != nil && t.Branch() != table.MainBranch {
			return fmt.Errorf("branch %s: %w", t.Branch(), err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// reshapes reports whether the properties that say which rows are open versions have been set, and not just followed a rename.
func reshapes(before, after *catalog.Table) bool {
	return before.Schema.ID == after.Schema.ID && !maps.Equal(resolve.Shape(before), resolve.Shape(after))
}

// CheckSnapshot refuses to put a branch at a snapshot whose rows break a constraint, which may be younger than they are.
func CheckSnapshot(ctx context.Context, planner *plan.Planner, t *catalog.Table, id int64) error {
	snapshot := t.Metadata.SnapshotByID(id)
	if snapshot == nil {
		return nil // The caller reports that.
	}
	planner.Txn.RulesUsed(t.Ident)
	if slices.ContainsFunc(branches(t), func(branch *catalog.Table) bool { return branch.HeadID() == id }) {
		return nil
	}
	if err := checkSince(ctx, planner, t, t.At(snapshot, t.Schema), t.SchemaAt(snapshot)); err != nil {
		return fmt.Errorf("snapshot %d does not meet the table's present constraints: %w", id, err)
	}
	return nil
}

// CheckAdded refuses the files that the transaction has just added to a table, unread, if their rows break a constraint.
func CheckAdded(ctx context.Context, planner *plan.Planner, before *catalog.Table) error {
	after, err := planner.Txn.Load(ctx, before.Ident)
	if err != nil {
		return err
	}
	return checkSince(ctx, planner, before, after.On(before.Branch()), before.Schema)
}

// checkSince checks the rows that one version of a table has beyond those of a sound one. They were written with a schema.
func checkSince(ctx context.Context, planner *plan.Planner, sound, t *catalog.Table, written *iceberg.Schema) error {
	d, err := demandsOf(t, written)
	if err != nil || d.none() {
		return err
	}
	if d.sound, err = filesOf(ctx, planner, sound); err != nil {
		return err
	}
	return d.check(ctx, planner, t)
}

func filesOf(ctx context.Context, planner *plan.Planner, t *catalog.Table) (map[string]scanplan.File, error) {
	planned, err := planner.Txn.Planner().Plan(ctx, t.Scan(scanplan.Filter{}))
	if err != nil {
		return nil, err
	}
	files := map[string]scanplan.File{}
	for _, file := range planned.Files {
		files[file.Path] = file
	}
	return files, nil
}

func (d demands) check(ctx context.Context, planner *plan.Planner, t *catalog.Table) error {
	planner = planner.Unlimited() // There is no condition that a user could add.
	files, err := filesOf(ctx, planner, t)
	if err != nil {
		return err
	}
	passed := map[string]bool{}
	rows := commit.NewRows{Table: t, IsOther: func(file scanplan.File) bool { return passed[file.Path] }}
	for path, file := range files {
		if known, found := d.sound[path]; found && file.HasDeletesOf(known) {
			passed[path] = true
		} else {
			rows.Files = append(rows.Files, file)
		}
	}
	if err := d.testRows(ctx, planner, t, passed); err != nil || !d.unique {
		return err
	}
	_, err = keys.Check(ctx, planner, rows)
	return err
}

// testRows makes the tests that look at one row at a time, in all but the passed files.
func (d demands) testRows(ctx context.Context, planner *plan.Planner, t *catalog.Table, passed map[string]bool) error {
	var tests []constraint.Test
	for _, field := range t.Schema.Fields() {
		if violation := constraint.FindNull(field, d.notNull); violation != "" {
			tests = append(tests, constraint.Test{Violation: violation})
		}
	}
	if tests = append(tests, d.tests...); len(tests) == 0 {
		return nil
	}
	violation, err := change.Violation(ctx, planner, t.Schema, tests)
	if err != nil {
		return err
	}
	// A scan may take the schema's word that a field has no NULL.
	lenient := t.At(t.Head(), iceberg.NewSchema(t.Schema.ID, d.withoutNotNull(t.Schema.Fields())...))
	target := &source.Target{Source: source.Iceberg{Env: planner.Statement, Table: lenient}, Skip: passed}
	return change.RefuseViolation(ctx, planner, violation, bind.TargetName, bind.Options{Target: target})
}

func (d demands) withoutNotNull(all fields) fields {
	all = slices.Clone(all)
	for i, field := range all {
		all[i].Required = field.Required && !d.notNull[field.ID]
		if parts := types.Children(field.Type); parts != nil {
			all[i].Type = types.WithChildren(field.Type, d.withoutNotNull(parts))
		}
	}
	return all
}
