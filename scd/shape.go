package scd

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/sql/mergerule"
)

// Shape returns, by name and as Set takes them, the options that say how the table records versions. All merges into
// one table must agree on them. It is empty for SCD1 without a surrogate column, which records nothing.
func (o Options) Shape() map[string]string {
	shape := map[string]string{}
	if o.kind() == SCD1 && o.SurrogateColumn == "" {
		return shape
	}
	add := func(name, text string, has bool) {
		if has {
			shape[name] = text
		}
	}
	values, _ := json.Marshal(o.flagValues()) // Strings always can be.
	add("as", string(o.kind()), true)
	add("start_column", cmp.Or(o.StartColumn, mergerule.StartColumn), o.kind() != SCD1)
	add("end_column", cmp.Or(o.EndColumn, mergerule.EndColumn), o.kind() == SCD2)
	add("open_end", o.OpenEnd, o.OpenEnd != "")
	add("current_column", o.CurrentColumn, o.CurrentColumn != "")
	add("current_values", string(values), o.CurrentColumn != "")
	add("surrogate_column", o.SurrogateColumn, o.SurrogateColumn != "")
	add("before_image", strconv.FormatBool(o.BeforeImage), o.BeforeImage)
	return shape
}

// flagValues returns what the current column holds while a version is open, and afterwards.
func (o Options) flagValues() []string {
	if o.CurrentValues == nil {
		return []string{"true", "false"}
	}
	return o.CurrentValues
}

// ShapeChecks returns further checks, for a table whose Shape is not known. Each looks for signs that the rows were
// written with an option that this merge lacks. The Table is all that they read.
func (m *Merge) ShapeChecks(r Relations) (checks []string) {
	if m.options.kind() == SCD1 {
		return nil
	}
	g := generator{m, r}
	suspect := func(condition string, message ...string) {
		checks = append(checks, fmt.Sprintf("SELECT %s FROM %s HAVING %s", m.dialect.Message(message...), r.Table, condition))
	}
	for _, c := range m.withRole(kept) {
		// A merge copies a kept column to the key's next version, so only a surrogate is still distinct in a second one.
		if types.Of(c.Type).Kind.IsInteger() {
			suspect(fmt.Sprintf("count(DISTINCT %s) = count(*) AND (min(%[1]s) = 1 AND max(%[1]s) = count(*) OR count(*) > (SELECT count(*) FROM (SELECT DISTINCT %s FROM %s)))",
				c.sql(), m.dialect.Names(m.Keys()), r.Table), fmt.Sprintf("column %q numbers the versions, so it seems to be the surrogate_column", c.Name))
		}
	}
	if m.options.kind() != SCD2 {
		return checks
	}
	first, last := m.only(start).sql(), m.only(end).sql()
	// No key is deleted that far ahead, and a version that another has closed ends at that one's start.
	far := m.dialect.OpenEnd("2090-01-01", types.Of(m.only(end).Type))
	closed := "max(CASE WHEN NOT " + g.isOpen() + " THEN " + last + " END)"
	suspect(fmt.Sprintf("%s >= %s AND %[1]s > max(%[3]s)", closed, far, first), "versions end at ", closed, ", which seems to be the open_end")
	if m.options.OpenEnd != "" {
		suspect(fmt.Sprintf("count(%s) < count(*) AND count(CASE WHEN %[1]s = %s THEN 1 END) = 0", last, g.openEnd()), "its open versions end at NULL, and not at the open_end")
	}
	among := func(condition string, c *column) string {
		return "CASE WHEN " + condition + " THEN upper(" + m.dialect.AsText(c.sql()) + ") END"
	}
	for _, c := range m.withRole(kept) {
		if kind := types.Of(c.Type).Kind; kind != types.Boolean && kind != types.Varchar && !kind.IsInteger() {
			continue
		}
		open, shut := among(g.isOpen(), c), among("NOT "+g.isOpen(), c)
		suspect(fmt.Sprintf("count(%s) = count(*) AND min(%s) = max(%[2]s) AND coalesce(min(%[3]s) = max(%[3]s) AND min(%[3]s) <> min(%[2]s), min(%[2]s) IN ('TRUE', 'Y'))",
			c.sql(), open, shut), fmt.Sprintf("column %q marks the open versions, so it seems to be the current_column", c.Name))
	}
	if c := m.only(current); c != nil {
		flag := "CASE WHEN " + g.isOpen() + " THEN " + c.sql() + " END"
		suspect(fmt.Sprintf("count(%s) > 0 AND count(CASE WHEN %[1]s = %s THEN 1 END) = 0", flag, g.flag(c, 0)),
			fmt.Sprintf("column %q is ", c.Name), "min("+flag+")", " in the open versions, which is not the first of the current_values")
	}
	return checks
}
