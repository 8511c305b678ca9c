package dml

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/exec/change"
	"github.com/flightlake/flightlake/internal/plan/bind"
	"github.com/flightlake/flightlake/internal/plan/resolve"
	"github.com/flightlake/flightlake/internal/sql/mergerule"
	"github.com/flightlake/flightlake/internal/sql/syntax"
	"github.com/flightlake/flightlake/internal/table/commit"
	"github.com/flightlake/flightlake/scd"
)

// A table records its shape, the options that say how it stores versions, in properties. The first APPLY that has any
// such option writes them, and later ones must agree with them.

// retiredName is the one such property that is no option. It has the highest surrogate key of a version that APPLY has removed.
const retiredName = "retired_surrogate"

func recordedShape(t *catalog.Table) map[string]string {
	shape := resolve.Shape(t)
	delete(shape, retiredName)
	return shape
}

func retiredSurrogate(t *catalog.Table) int64 {
	return t.Metadata.Properties().GetInt64(resolve.ShapePrefix+retiredName, 0)
}

// retireSurrogates keeps the result of scd.Merge.Retires, which may be "", from being handed out again.
func (r *Runner) retireSurrogates(ctx context.Context, t *catalog.Table, query string) error {
	if query == "" {
		return nil
	}
	rows, err := r.Conn.Strings(ctx, query, nil)
	if len(rows) == 0 {
		return err
	}
	retired, err := strconv.ParseInt(rows[0][0].String, 10, 64)
	if err != nil {
		return err
	}
	r.Txn.Edit(t.Ident, func(latest *catalog.Table) ([]table.Update, error) {
		highest := strconv.FormatInt(max(retired, retiredSurrogate(latest)), 10)
		return []table.Update{table.NewSetPropertiesUpdate(iceberg.Properties{resolve.ShapePrefix + retiredName: highest})}, nil
	})
	return nil
}

// givenShape returns the options of a shape that are stated, without the defaults that scd.Options.Shape fills in.
func givenShape(o scd.Options) map[string]string {
	given := map[string]string{
		"start_column": o.StartColumn, "end_column": o.EndColumn, "open_end": o.OpenEnd, "current_column": o.CurrentColumn,
		"current_values": strings.Join(o.CurrentValues, ","), "surrogate_column": o.SurrogateColumn, "before_image": "",
	}
	if o.BeforeImage {
		given["before_image"] = "true"
	}
	return given
}

// takeShape fills in the options that a table has recorded, and refuses those that contradict it. It also fills in the keys.
func (r *Runner) takeShape(ctx context.Context, t *catalog.Table, options *scd.Options) error {
	recorded, err := readShape(t)
	if err != nil {
		return err
	}
	if options.Keys == nil {
		if err := resolve.DefaultKeys(t, options); err != nil {
			return err
		}
	}
	switch as := cmp.Or(options.As, scd.SCD1); {
	case recorded == nil:
		return nil
	case as == scd.SCD1 && recorded.As != scd.SCD1 && picksVersions(*options, *recorded):
		return nil
	case as != recorded.As:
		return fault.Invalid.Errorf("table %s is kept AS %s, so AS %s would damage its rows; to change that on purpose, replace the table, "+
			"or SET or RESET its properties %s…", t.Ident, strings.ToUpper(string(recorded.As)), strings.ToUpper(string(as)), resolve.ShapePrefix)
	}
	given, shape := givenShape(*options), recorded.Shape()
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if given[name] != "" {
			if same, err := r.agrees(ctx, t, name, given[name], *recorded); err != nil {
				return err
			} else if !same {
				return contradiction(t, name, given[name], shape[name])
			}
		}
		if text, ok := shape[name]; ok {
			if err := options.Set(name, text); err != nil {
				return err
			}
		}
	}
	return nil
}

// readShape returns the options that a table has recorded, or nil if it has no record.
func readShape(t *catalog.Table) (*scd.Options, error) {
	shape := recordedShape(t)
	if err := commit.CheckFormat(t, resolve.ShapePrefix); err != nil || len(shape) == 0 {
		return nil, err
	}
	recorded, known := &scd.Options{Apply: scd.Changes}, givenShape(scd.Options{})
	var err error
	for name, text := range shape {
		if _, ok := known[name]; ok || name == "as" {
			err = cmp.Or(err, recorded.Set(name, text))
		} else {
			err = fault.Invalid.Errorf("%s is not an option that a table records", name)
		}
	}
	if recorded.As == "" {
		err = fault.Invalid.Errorf("%sas is missing", resolve.ShapePrefix)
	}
	if recorded.CurrentColumn == "" { // So that resetting that one property is enough.
		recorded.CurrentValues = nil
	}
	if err = cmp.Or(err, recorded.Validate()); err != nil {
		return nil, fmt.Errorf("table %s: its properties %s…: %w", t.Ident, resolve.ShapePrefix, err)
	}
	return recorded, nil
}

// picksVersions reports whether an SCD1 merge into a table of versions says which of a key's versions it overwrites.
func picksVersions(options, recorded scd.Options) bool {
	shape := recorded.Shape()
	return options.Where != "" || quote.Match(shape["start_column"], options.Keys) >= 0 ||
		recorded.SurrogateColumn != "" && quote.Match(recorded.SurrogateColumn, options.Keys) >= 0
}

// agrees reports whether an option's text means what the table has recorded.
func (r *Runner) agrees(ctx context.Context, t *catalog.Table, name, text string, recorded scd.Options) (bool, error) {
	shape := recorded.Shape()
	stored, ok := shape[name]
	switch {
	case !ok || text == stored:
		return ok, nil
	case name == "current_values":
		err := recorded.Set(name, stored)
		stored = strings.Join(recorded.CurrentValues, ",")
		column, found := t.Schema.FindFieldByNameCaseInsensitive(recorded.CurrentColumn)
		return text == stored || found && column.Type.Equals(iceberg.BooleanType{}) && strings.EqualFold(text, stored), err
	case name != "open_end":
		return strings.EqualFold(text, stored), nil
	}
	end, found := t.Schema.FindFieldByNameCaseInsensitive(shape["end_column"])
	if !found {
		return true, nil // The merge reports the missing column.
	}
	spell := func(text string) string { return mergerule.DuckDB.OpenEnd(text, types.Of(end.Type)) }
	same, err := r.Planner.Values(ctx, syntax.Sprintf("try(%s = %s)", spell(text), spell(stored)))
	return err == nil && same[0].String == "true", err
}

// contradiction is the error for an option whose text differs from the recorded one. Either may be "", for none.
func contradiction(t *catalog.Table, name, given, recorded string) error {
	property := quote.Text(resolve.ShapePrefix + name)
	has, change := "without "+name, "SET ("+property+" = "+quote.Text(given)+")"
	if recorded != "" {
		has = "with " + name + " = " + quote.Text(recorded)
	}
	if given == "" {
		change = "RESET (" + property + ")"
	}
	return fault.Invalid.Errorf("table %s is kept %s, which the option %s contradicts; leave the option out or, to change the table on purpose, "+
		"update its rows to match and run ALTER TABLE %[1]s %[4]s", t.Ident, has, name, change)
}

// checkTurnedOff refuses a statement that gives the default value for an option that the table has recorded. In
// scd.Options, that looks the same as leaving it out.
func checkTurnedOff(apply *syntax.Apply, options scd.Options, t *catalog.Table) error {
	given, recorded := givenShape(options), recordedShape(t)
	for _, option := range apply.Options {
		if text, shapes := given[option.Name]; shapes && text == "" && recorded[option.Name] != "" && recorded[option.Name] != "false" {
			return contradiction(t, option.Name, "", recorded[option.Name])
		}
	}
	return nil
}

func shapeProperties(options scd.Options) map[string]string {
	properties := map[string]string{}
	for name, text := range options.Shape() {
		properties[resolve.ShapePrefix+name] = text
	}
	return properties
}

// recordShape has a table that has no record take a merge's options, unless its rows seem to have been written with others.
func (r *Runner) recordShape(ctx context.Context, t *catalog.Table, merge *scd.Merge, options scd.Options) error {
	wanted := options.Shape()
	if len(wanted) == 0 || len(recordedShape(t)) > 0 {
		return nil
	}
	if t.Head() != nil {
		// A reader of its own, so that the checks see every row and are no part of the merge's target.
		checker := Runner{Writer: r.Writer}
		checker.aimAt(t, change.Merge)
		for _, check := range merge.ShapeChecks(scd.Relations{Table: bind.TableName}) {
			found, err := checker.fetch(ctx, syntax.UserSQL(check))
			if len(found) > 0 {
				err = fault.Invalid.Errorf("table %s has no record of the options that it is kept with, and %s; give the options that it was written with or, "+
					"if these are right, record them: ALTER TABLE %[1]s SET (%[3]s)", t.Ident, found[0][0].String, propertyList(shapeProperties(options)))
			}
			if err != nil {
				return err
			}
		}
	}
	r.Txn.Edit(t.Ident, func(latest *catalog.Table) ([]table.Update, error) {
		if shape := recordedShape(latest); len(shape) > 0 && !maps.Equal(shape, wanted) {
			return nil, fault.Conflict.Errorf("another writer has recorded other options of APPLY for table %s", t.Ident)
		}
		return []table.Update{table.NewSetPropertiesUpdate(shapeProperties(options))}, nil
	})
	return nil
}

func propertyList(properties map[string]string) string {
	var items []string
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		items = append(items, quote.Text(name)+" = "+quote.Text(properties[name]))
	}
	return strings.Join(items, ", ")
}
