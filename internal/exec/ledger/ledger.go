// Package ledger reads and writes the files of a table's ledger: the changes that APPLY has seen and that the rows do
// not show. Package commit lists the files in snapshots, and package scd decides what goes into them.
//
// An entry has the table's columns, under the table's field ids, and these:
//
//	"$$deletes"   whether the change was a delete
//	"$$order"     its value of the sequence column, if it had one
//	"$$since"     when the entry was made, in microseconds since 1970
//	"$$filter"    a digest of the merge's filter, or NULL
//
// A write adds one file, sorted by key. It takes in the newest files while those are not much larger than what it has
// so far. So the number of files, and the number of times that an entry is written, grow only as the logarithm of the
// ledger's size.
package ledger

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/exec/change"
	"github.com/flightlake/flightlake/internal/table/commit"
	"github.com/flightlake/flightlake/writer"
)

const (
	// A file is merged into a new one if it has at most growth times that one's rows, or at most smallRows.
	growth    = 4
	smallRows = 8192
	// unqueuedRows can be sorted without queueing for memory.
	unqueuedRows = 1 << 17
)

// Ledger is a table's ledger, as one merge uses it.
type Ledger struct {
	writer *change.Writer
	table  *catalog.Table
	scope  commit.LedgerScope
	// files are those of all scopes.
	files []commit.LedgerFile
}

// Open returns the ledger at a table's head, for a merge by some key columns. Start is the column that takes each
// change's instant, or "" if changes have none of their own. Sequence is nil if they have no such column.
func Open(w *change.Writer, t *catalog.Table, keys []string, start string, sequence *types.Column) (_ *Ledger, err error) {
	l := &Ledger{writer: w, table: t}
	if err := commit.CheckFormat(t, commit.LedgerProperty); err != nil {
		return nil, err
	}
	if l.files, err = commit.Ledger(t); err != nil {
		return nil, err
	}
	for _, field := range t.Schema.Fields() {
		if slices.Contains(keys, field.Name) {
			l.scope.Keys = append(l.scope.Keys, field.ID)
		} else if field.Name == start {
			l.scope.Start = field.ID
		}
	}
	slices.Sort(l.scope.Keys)
	if sequence != nil {
		if l.scope.Sequence, err = l.sequenceField(*sequence); err != nil {
			return nil, fmt.Errorf("table %s: %w", t.Ident, err)
		}
	}
	return l, nil
}

// Sequence returns the field in whose type the ledger keeps the sequence, or nil if the merge has none.
func (l *Ledger) Sequence() *iceberg.NestedField { return l.scope.Sequence }

// Fields returns the columns of an entry.
func (l *Ledger) Fields() []iceberg.NestedField { return schemaOf(l.table, l.scope).Fields() }

// IsEmpty reports whether the table has no ledger.
func (l *Ledger) IsEmpty() bool { return len(l.files) == 0 }

// Read returns a query for the entries that bear on the merge. Those made under another sequence column have no order.
func (l *Ledger) Read(ctx context.Context) (string, error) {
	var own, others []commit.LedgerFile
	for _, file := range l.files {
		if SameScope(file.LedgerScope, l.scope) {
			own = append(own, file)
		} else if l.scope.Start != 0 && sameSubject(file.LedgerScope, l.scope) {
			others = append(others, file)
		}
	}
	query, err := l.read(ctx, l.scope, own)
	if err != nil || others == nil {
		return query, err
	}
	more, err := l.read(ctx, commit.LedgerScope{}, others)
	return "(" + query + ") UNION ALL BY NAME (" + more + ")", err
}

func (l *Ledger) read(ctx context.Context, scope commit.LedgerScope, files []commit.LedgerFile) (string, error) {
	query, err := l.writer.Planner.Scanner.ReadAll(ctx, Source(l.writer, l.table, scope), Planned(l.table, files))
	if fault.KindOf(err) == fault.Damaged {
		err = fmt.Errorf("%w; that file has what APPLY remembers of earlier changes, so restore it or, to forget those, set the table's property %s to 0 for one write",
			err, commit.LedgerAgeProperty)
	}
	return fmt.Sprintf("FROM (%s) WHERE %s > %d", query, sinceColumn, commit.LedgerCutoff(l.table)), err
}

// Unchanged returns the change of a merge that has read the ledger, and adds nothing to it.
func (l *Ledger) Unchanged() *commit.LedgerChange {
	return &commit.LedgerChange{Base: l.files, Next: l.files}
}

// Clear returns the change that empties a table's ledger, or nil if it has none. A table that is emptied can then be
// filled again from the same changes.
func Clear(t *catalog.Table) (*commit.LedgerChange, error) {
	files, err := commit.Ledger(t)
	if len(files) == 0 {
		return nil, err
	}
	return &commit.LedgerChange{Base: files}, nil
}

// Add stores new entries, which a planned query yields without "$$since". That may run more than once.
func (l *Ledger) Add(ctx context.Context, entries string) (*commit.LedgerChange, error) {
	if commit.LedgerAge(l.table) == 0 {
		return l.Unchanged(), nil
	}
	var rows int64
	counts, err := l.writer.Conn.Strings(ctx, "SELECT count(*) FROM ("+entries+")", nil)
	if err == nil {
		_, err = fmt.Sscan(counts[0][0].String, &rows)
	}
	if err != nil || rows == 0 {
		return l.Unchanged(), err
	}
	now := time.Now().UnixMicro()
	for _, file := range l.files { // A later entry must win, whatever the clocks of two servers say.
		now = max(now, file.Newest+1)
	}
	var merged []commit.LedgerFile
	for _, file := range slices.Backward(l.files) {
		if !SameScope(file.LedgerScope, l.scope) {
			continue
		} else if file.Rows > max(growth*rows, smallRows) {
			break
		}
		merged, rows = append(merged, file), rows+file.Rows
	}
	var items []string
	for _, field := range l.Fields() {
		value := quote.Name(field.Name)
		if value == sinceColumn {
			value = fmt.Sprint(now)
		}
		items = append(items, types.Cast(value, types.Of(field.Type))+" AS "+quote.Name(field.Name))
	}
	query := "SELECT " + strings.Join(items, ", ") + " FROM (" + entries + ")"
	if merged != nil {
		older, err := l.read(ctx, l.scope, merged)
		if err != nil {
			return nil, err
		}
		query = l.latest(query + " UNION ALL " + older)
	}
	c := l.Unchanged()
	return c, Replace(ctx, l.writer, l.table, c, merged, commit.LedgerFile{LedgerScope: l.scope, Newest: now, Rows: rows}, query)
}

// latest leaves out the entries that others have superseded.
func (l *Ledger) latest(entries string) string {
	identity, order := []string{FilterColumn}, sinceColumn+" DESC"
	for _, field := range l.table.Schema.Fields() {
		if slices.Contains(l.scope.Keys, field.ID) || field.ID == l.scope.Start {
			identity = append(identity, quote.Name(field.Name))
		}
	}
	if l.scope.Start == 0 {
		order = orderColumn + " DESC, " + order
	}
	return fmt.Sprintf("FROM (%s) QUALIFY row_number() OVER (PARTITION BY %s ORDER BY %s) = 1", entries, strings.Join(identity, ", "), order)
}

// Replace writes the entries that a query yields, and has a change put them in the place of some files. Like has their
// scope, the time of the newest, and about how many there are. After an error, the change has no files left.
func Replace(ctx context.Context, w *change.Writer, t *catalog.Table, c *commit.LedgerChange, old []commit.LedgerFile, like commit.LedgerFile, entries string) error {
	destination, err := destinationOf(t, like.LedgerScope)
	var written []iceberg.DataFile
	if err == nil {
		written, err = w.Files.WriteIceberg(ctx, w.Conn, destination, writer.Rows{Query: entries, Small: like.Rows <= unqueuedRows})
	}
	if err != nil {
		catalog.Discard(t.Store, c.Added)
		return err
	}
	c.Added = append(c.Added, written...)
	c.Next = slices.DeleteFunc(slices.Clone(c.Next), func(file commit.LedgerFile) bool {
		return slices.ContainsFunc(old, func(gone commit.LedgerFile) bool { return gone.Name == file.Name })
	})
	for _, file := range written {
		like.Name, like.Bytes, like.Rows = path.Base(file.FilePath()), file.FileSizeBytes(), file.Count()
		c.Next = append(c.Next, like)
	}
	slices.SortStableFunc(c.Next, func(a, b commit.LedgerFile) int { return cmp.Compare(a.Newest, b.Newest) })
	return nil
}
