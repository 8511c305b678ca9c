package dataflow

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/sql/syntax"
	"github.com/flightlake/flightlake/scd"
)

// load is where a step's rows go, and how.
type load struct {
	// One of table and delta is set.
	table, delta string
	mode         string
	create       bool
	// whole says that the source is all there is, unless its rows are marked as changes.
	whole bool
	where string
	// condition is where, once the run has filled in its parameters.
	condition syntax.UserSQL
	options   scd.Options
}

var mergeTypes = map[string]scd.Type{"upsert": scd.SCD1, "cdc": scd.SCD1, "scd2": scd.SCD2, "history": scd.History}

func loadOptions() []string {
	keys := []string{"into", "delta", "mode"}
	for field := range reflect.TypeFor[scd.Options]().Fields() {
		if name := field.Tag.Get("option"); name != "as" && name != "dry_run" && name != "keys" {
			keys = append(keys, name)
		}
	}
	return keys
}

func readLoad(fields mapping) (l *load, err error) {
	l = new(load)
	var errs [4]error
	l.table, errs[0] = fields.text("into")
	l.delta, errs[1] = fields.text("delta")
	l.where, errs[2] = fields.text("where")
	l.mode, errs[3] = fields.choice("mode", "append", "overwrite", "upsert", "cdc", "scd2", "history", "create")
	at := fields.get(kindLoad)
	switch err := cmp.Or(errs[:]...); {
	case err != nil:
		return nil, err
	case (l.table == "") == (l.delta == ""):
		return nil, errorAt(at, "a load needs either into, the name of a table, or delta, the path of a Delta table")
	case l.mode == "":
		return nil, errorAt(at, "a load needs a mode: append, overwrite, upsert, cdc, scd2, history or create")
	case l.delta != "" && (l.mode == "scd2" || l.mode == "history"):
		return nil, errorAt(fields.get("mode"), "a Delta table cannot be kept as %s; use a table of the lake", l.mode)
	}
	if l.options.As = mergeTypes[l.mode]; l.options.As != "" {
		l.options.Apply = scd.Changes
	}
	for _, e := range fields {
		name := e.key.Value
		switch {
		case slices.Contains([]string{kindLoad, "into", "delta", "mode", "safeguards"}, name) || isNull(e.value):
		case l.delta != "" && !slices.Contains([]string{"keys", "sequence_column", "in_order", "partitioned_by", "create", "evolve_schema", "on_empty_source"}, name):
			return nil, errorAt(e.key, "%s does not apply to a Delta table", name)
		case l.options.As == "" && !l.takesWithoutMerge(name, optionText(e.value)):
			return nil, errorAt(e.key, "%s does not apply to the mode %s", name, l.mode)
		case name == "partitioned_by" || name == "sorted_by":
			terms, err := fields.texts(name)
			if err = cmp.Or(err, l.options.Set(name, strings.Join(terms, ", "))); err != nil {
				return nil, err
			}
		default:
			if err := l.options.Set(name, optionText(e.value)); err != nil {
				return nil, errorAt(e.value, "%w", err)
			}
		}
	}
	l.create = l.options.Create || l.mode == "create"
	return l, nil
}

func (l *load) takesWithoutMerge(option, value string) bool {
	var alone scd.Options
	return option == "create" || l.mode == "overwrite" && (option == "where" || option == "on_empty_source") || alone.Set(option, value) != nil || alone.Validate() == nil
}
