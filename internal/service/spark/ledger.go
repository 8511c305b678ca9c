package spark

import (
	"context"
	"fmt"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/auth"
	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/exec/change"
	"github.com/flightlake/flightlake/internal/exec/dml"
	"github.com/flightlake/flightlake/internal/exec/ledger"
	"github.com/flightlake/flightlake/internal/sql/syntax"
	"github.com/flightlake/flightlake/internal/table/commit"
	"github.com/flightlake/flightlake/scanplan"
	"github.com/flightlake/flightlake/scd"
)

// Spark can neither read nor write a table's ledger. So it gets a copy in a staging table, and sends the new entries back.

func (m *merge) ledgerCopy() catalog.Ident {
	return catalog.Ident{Schema: stagingSchema, Name: m.work + "_ledger"}
}

// stageLedger returns Spark's relation for the entries of the target's ledger.
func (m *merge) stageLedger(ctx context.Context, r *dml.Runner, rules *scd.Merge) (string, error) {
	l, err := r.OpenLedger(m.target, rules, m.columns)
	if err != nil {
		return "", err
	}
	var stored, read, absent []string
	for i, field := range l.Fields() { // A table cannot have the names of the ledger's own columns.
		typed, err := typeName(types.Of(field.Type))
		if err != nil {
			return "", fmt.Errorf("column %q: %w", field.Name, err)
		}
		column := fmt.Sprint("c", i)
		stored, read = append(stored, quote.Name(field.Name)+" AS "+column), append(read, column+" AS "+name(field.Name))
		absent = append(absent, "CAST(NULL AS "+typed+") AS "+name(field.Name))
	}
	if l.IsEmpty() {
		return "(SELECT " + strings.Join(absent, ", ") + " WHERE false)", nil
	}
	if err := m.prepareStaging(ctx); err != nil {
		return "", err
	}
	ident := m.ledgerCopy()
	m.staged = true
	err = m.Transact(ctx, auth.Owner, func(r *dml.Runner) error {
		l, err := r.OpenLedger(m.target, rules, m.columns)
		if err != nil {
			return err
		}
		entries, err := l.Read(ctx)
		if err != nil {
			return err
		}
		return createStaging(ctx, r, ident, syntax.Sprintf("SELECT %s FROM %s", strings.Join(stored, ", "), r.Planner.Define(entries)))
	})
	return "(SELECT " + strings.Join(read, ", ") + " FROM " + tableName(ident) + ")", err
}

// remember adds the merge's entries to the ledger of a version of the target, and returns the snapshot that this takes, if any.
func (m *merge) remember(ctx context.Context, r *dml.Runner, t *catalog.Table) (snapshotID int64, err error) {
	if m.entries == "" {
		return 0, nil
	}
	l, err := r.OpenLedger(m.target, m.rules, m.columns)
	if err != nil {
		return 0, err
	}
	entries, err := m.fetchEntries(ctx, r, l)
	if err != nil {
		return 0, fmt.Errorf("table %s: %w", t.Ident, err)
	}
	r.Txn.NoteRead(t, scanplan.Filter{}) // Spark has read it.
	result, err := r.Write(ctx, change.Set{
		Table: t, Options: change.Options{Isolation: change.Serializable, Properties: m.options.SnapshotProperties},
		Ledger: func(ctx context.Context) (*commit.LedgerChange, error) { return l.Add(ctx, entries) },
	})
	return result.SnapshotID, err
}

// fetchEntries has Spark send the new entries, and returns DuckDB's query for them.
func (m *merge) fetchEntries(ctx context.Context, r *dml.Runner, l *ledger.Ledger) (string, error) {
	rows, err := m.own.Query(ctx, m.entries)
	if err != nil {
		return "", err
	}
	defer rows.Release()
	stream := r.Conn.NewStream(ctx, rows)
	columns, err := stream.Columns()
	if err != nil {
		return "", err
	}
	fields := map[string]iceberg.NestedField{}
	for _, field := range l.Fields() {
		fields[field.Name] = field
	}
	items := make([]string, len(columns))
	for i, column := range columns {
		value, err := types.Convert(quote.Name(types.Numbered(i)), column.Type, fields[column.Name], types.Exact)
		if err != nil {
			return "", err
		}
		items[i] = value + " AS " + quote.Name(column.Name)
	}
	staged, _, err := r.Planner.Stage(ctx, "SELECT "+strings.Join(items, ", ")+" "+stream.Query())
	return "FROM " + staged, err
}
