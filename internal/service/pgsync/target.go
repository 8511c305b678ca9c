package pgsync

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/exec/ddl"
	"github.com/flightlake/flightlake/internal/plan/resolve"
	"github.com/flightlake/flightlake/scd"
)

const (
	sourceColumn, endColumn = "_source", "effective_end"
	// The control columns of a merge.
	operationColumn, instantColumn = "_sync_operation", "_sync_instant"
)

// targetProperties apply where a table has no others.
var targetProperties = map[string]string{
	"write.merge.mode": "merge-on-read", "write.update.mode": "merge-on-read", "write.delete.mode": "merge-on-read",
}

// targetRetention takes the place of the default history_retention, at which a table that is written every few
// seconds would gather over a hundred thousand snapshots.
const targetRetention = time.Hour

func (s source) targetSQL() string {
	return catalog.Name + "." + quote.Name(s.TargetSchema) + "." + quote.Name(s.TargetTable)
}

func (s source) ownRows() string { return sourceColumn + " = " + quote.Text(s.label()) }

// managed returns the columns that a target has beside its source's.
func (s source) managed() []iceberg.NestedField {
	fields := []iceberg.NestedField{{Name: sourceColumn, Type: iceberg.StringType{}, Required: true}}
	if s.SCD2 {
		fields = append(fields, scd.Options{Apply: scd.Changes, As: scd.SCD2}.Managed()...)
	}
	return fields
}

// apply returns the statement that merges a query into the source's rows.
func (s source) apply(mode string, columns []column, query string, options ...string) string {
	texts := func(names []string) string {
		data, _ := json.Marshal(names) // Encoding strings cannot fail.
		return quote.Text(string(data))
	}
	options = append(options, "keys = "+texts(namesOf(keysOf(columns))), "columns = "+texts(append(namesOf(columns), sourceColumn)))
	return fmt.Sprintf("APPLY %s AS %s INTO %s WHERE %s USING (%s) WITH (%s)", mode, s.kind(), s.targetSQL(), s.ownRows(), query, strings.Join(options, ", "))
}

// ensureTarget creates the target, or adds the columns that it lacks. It never drops a column, which may hold values of
// other sources or of old versions.
func ensureTarget(ctx context.Context, tx Tx, s source, columns []column) error {
	taken := append(types.FieldNames(s.managed()), operationColumn, instantColumn, scd.ChangeTypeColumn)
	for _, c := range columns {
		if quote.Match(c.Name, taken) >= 0 {
			return fault.Invalid.Errorf("the column %s of %s has a name that the target needs for another, in whatever case; rename it", c.Name, s.name())
		}
		taken = append(taken, c.Name)
	}
	t, err := tx.Planner().Txn.Load(ctx, s.target())
	if err != nil {
		return err
	}
	if t == nil {
		return tx.Exec(definition(s, columns, tx.Planner().HistoryRetention))
	}
	if err := checkUsable(t, s, columns); err != nil {
		return err
	}
	if err := recordShape(tx, s, t); err != nil {
		return err
	}
	alter, place := "ALTER TABLE "+s.targetSQL(), "FIRST"
	for _, c := range columns {
		wanted, err := tx.Planner().Conn.ParseType(c.Type)
		i := quote.Match(c.Name, types.FieldNames(t.Schema.Fields()))
		switch {
		case err != nil:
		case i < 0:
			err = tx.Exec(fmt.Sprintf("%s ADD COLUMN %s %s %s", alter, quote.Name(c.Name), c.Type, place))
		case !types.Same(wanted, types.Of(t.Schema.Field(i).Type)):
			if err = tx.Exec(fmt.Sprintf("%s ALTER COLUMN %s TYPE %s", alter, quote.Name(c.Name), c.Type)); err != nil {
				err = fault.Invalid.Errorf("column %s is %s in %s, and %s needs %s; rename or drop it there first", c.Name, types.Of(t.Schema.Field(i).Type).Text, t.Ident, s.name(), c.Type)
			}
		}
		place = "AFTER " + quote.Name(c.Name)
		if err != nil {
			return err
		}
	}
	return nil
}

// checkColumns finds a change to the target that can be undone, and so is worth waiting for.
func checkColumns(ctx context.Context, tx Tx, s source, columns []column) error {
	t, err := tx.Planner().Txn.Load(ctx, s.target())
	if err != nil {
		return err
	}
	names := types.FieldNames(t.Schema.Fields())
	for _, name := range append(namesOf(columns), types.FieldNames(s.managed())...) {
		if quote.Match(name, names) < 0 {
			return fmt.Errorf("the target %s has lost its column %s; rename that back, or call sync.resync_table", t.Ident, name)
		}
	}
	return recordShape(tx, s, t)
}

// recordShape states how a target keeps versions, unless it says so already. APPLY would otherwise judge that by the
// rows, and could take a column that the source has dropped for a surrogate key.
func recordShape(tx Tx, s source, t *catalog.Table) error {
	if !s.SCD2 || len(resolve.Shape(t)) > 0 {
		return nil
	}
	return tx.Exec("ALTER TABLE " + s.targetSQL() + " SET (" + quote.Text(resolve.ShapePrefix+"as") + " = 'scd2')")
}

func checkUsable(t *catalog.Table, s source, columns []column) error {
	if t.View != nil || t.Metadata.Version() < 2 {
		return fault.Invalid.Errorf("%s is a view, or a table of format version 1", t.Ident)
	}
	names := types.FieldNames(t.Schema.Fields())
	if !s.SCD2 && quote.Match(endColumn, names) >= 0 && quote.Match(endColumn, namesOf(columns)) < 0 {
		return fault.Invalid.Errorf("the table %s keeps versions, which a copy of the current rows would replace; add keep => 'scd2'", t.Ident)
	}
	if openEnd := resolve.Shape(t)["open_end"]; s.SCD2 && openEnd != "" {
		return fault.Invalid.Errorf("the open versions of %s end at %s, and those of sync end at NULL; choose a new table", t.Ident, openEnd)
	}
	for _, field := range s.managed() {
		if quote.Match(field.Name, names) < 0 {
			return fault.Invalid.Errorf("the table %s exists, and lacks the column %s %s; choose a new table, or add that", t.Ident, field.Name, types.Of(field.Type).Text)
		}
	}
	return nil
}

func definition(s source, columns []column, retention time.Duration) string {
	var items []string
	for _, c := range columns {
		items = append(items, quote.Name(c.Name)+" "+c.Type)
	}
	for _, field := range s.managed() {
		items = append(items, field.Name+" "+types.Of(field.Type).Text)
	}
	var order []string
	for _, c := range keysOf(columns) {
		if !strings.HasSuffix(c.Type, list) {
			order = append(order, quote.Name(c.Name))
		}
	}
	sorted := ""
	if order != nil {
		sorted = "SORTED BY (" + strings.Join(order, ", ") + ")"
	}
	return fmt.Sprintf("CREATE TABLE %s (%s) PARTITIONED BY (%s) %s WITH (%s)", s.targetSQL(), strings.Join(items, ", "), sourceColumn, sorted, missingProperties(nil, columns, retention))
}

// missingProperties lists those that a table, which may be nil, lacks.
func missingProperties(t *catalog.Table, columns []column, retention time.Duration) string {
	keys, _ := json.Marshal(append(namesOf(keysOf(columns)), sourceColumn)) // Encoding strings cannot fail.
	wanted := maps.Clone(targetProperties)
	wanted[resolve.KeysProperty] = string(keys)
	if t != nil { // A table that was there before keeps its history.
		wanted[catalog.UpkeepProperty] = ddl.UpkeepCompact
	} else if retention == ddl.DefaultRetention {
		wanted[ddl.MaxSnapshotAgeProperty] = fmt.Sprint(targetRetention.Milliseconds())
	}
	var items []string
	for _, key := range slices.Sorted(maps.Keys(wanted)) {
		if t == nil || t.Properties()[key] == "" {
			items = append(items, quote.Text(key)+" = "+quote.Text(wanted[key]))
		}
	}
	return strings.Join(items, ", ")
}
