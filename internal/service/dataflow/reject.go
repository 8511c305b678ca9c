package dataflow

import (
	"fmt"
	"strings"

	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/sql/syntax"
	"github.com/flightlake/flightlake/internal/sql/transform"
	"github.com/flightlake/flightlake/scd"
)

// reject appends a step's failed rows to a table, with the run and the step that they come from.
func (p *pass) reject(n *node, judged *rows) error {
	name, err := syntax.ParseName(p.conn, n.rejects)
	if err != nil {
		return fmt.Errorf("rejects: %w", err)
	}
	var stored []types.Column
	if table, err := p.writer().Writable(p.ctx, name); err == nil { // The load reports any trouble with it.
		stored = types.Columns(table.Schema.Fields())
	}
	failed, items := &rows{Named: judged.Named}, []string{}
	add := func(name, value string) {
		failed.columns, items = append(failed.columns, types.Column{Name: name}), append(items, value+" AS "+quote.Name(name))
	}
	for _, column := range judged.columns {
		value := quote.Name(column.Name)
		switch i := quote.Match(column.Name, types.Names(stored)); {
		case column.Name == "__run_id" || column.Name == "__step":
		case i >= 0 && mayNotFit(column.Type, stored[i].Type): // A bad value is just what the table is for.
			converted := "TRY_CAST(" + value + " AS " + stored[i].Type.Text + ")"
			add(column.Name, fmt.Sprintf("CASE WHEN TRY_CAST(%s AS %s) = %s THEN %[1]s END", converted, column.Type.Text, value))
			add(column.Name+"__text", "CAST("+value+" AS VARCHAR)")
		default:
			add(column.Name, value)
		}
	}
	add("__run_id", quote.Text(p.record.ID))
	add("__step", quote.Text(n.Name))
	failed.Finish = func(sql string) string {
		return "SELECT " + strings.Join(items, ", ") + " FROM (" + judged.Finish(sql) + ") WHERE " + transform.ValidationColumn + " = 'FAIL'"
	}
	n.figures.Target = n.rejects
	if _, err := p.write(&load{table: n.rejects, mode: "append", create: true, options: scd.Options{EvolveSchema: true}}, failed, n); err != nil {
		return fmt.Errorf("rejects: %w", err)
	}
	return nil
}

// mayNotFit leaves out the types that the table widens to, or stores a column as.
func mayNotFit(given, stored types.SQL) bool {
	return given.Text != stored.Text && given.Kind != types.Null && stored.Kind != types.Varchar && stored.Fields == nil && (!given.Kind.IsInteger() || !stored.Kind.IsInteger())
}
