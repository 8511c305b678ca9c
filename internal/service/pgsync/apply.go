package pgsync

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/quote"
)

// applyChangeFiles merges the changes that come after the record's position, and advances the record.
func (f *follower) applyChangeFiles(tx Tx, r *record, changeFiles []*changeFile, checksLabels bool) error {
	var files []*io.SectionReader
	for _, p := range changeFiles {
		file, err := os.Open(p.file.Name())
		if err != nil {
			return err
		}
		defer file.Close()
		info, err := file.Stat()
		if err != nil {
			return err
		}
		files = append(files, io.NewSectionReader(file, 0, info.Size()))
	}
	e := newEvents(f.source, r, files)
	e.charset = f.run.charset
	if checksLabels {
		e.expectLabels(r)
	}
	if err := f.source.applyEvents(tx, e, newQuota(f.run.Lake.MemoryLimit())); err != nil {
		return err
	}
	r.LSN = changeFiles[len(changeFiles)-1].to
	r.Rows, r.Instant, r.Widths = e.rows, e.instant, e.widths
	return nil
}

// applyEvents runs a statement for each segment. One that runs out of memory is read again, in smaller segments.
func (s source) applyEvents(tx Tx, e *events, q quota) error {
	for p := unbounded; ; {
		start := e.cursor
		rows, err := e.readSegment(q, p)
		if err == nil {
			err = tx.Receive(rows, true)
		}
		if err != nil {
			return err
		}
		// Unless the target keeps versions, the changes before a TRUNCATE can be skipped.
		if e.count > 0 && (s.SCD2 || !e.truncated) {
			err = tx.Exec(s.merge(e.columns, slices.Sorted(maps.Keys(e.incomplete))))
		}
		if errors.Is(err, fault.Exhausted) && p > 1 && e.count > 1 {
			e.cursor, p = start, slowerThan(e.count)
			continue
		}
		if err == nil && e.truncated {
			err = tx.Exec(s.truncate(e))
		}
		if err != nil || e.finished {
			return err
		}
		p = p.faster()
	}
}

func (s source) truncate(e *events) string {
	if !s.SCD2 {
		return "DELETE FROM " + s.targetSQL() + " WHERE " + s.ownRows()
	}
	e.instant += 2 // The versions before it and after it may be of the same transaction.
	e.keys.clear()
	return s.apply("SNAPSHOT", e.columns, "SELECT "+converted(s, e.columns)+" FROM input() WHERE false", effectiveAt(e.instant-1))
}

func keyCells(columns []column) (cells []string) {
	for i, c := range columns {
		if c.Key {
			cells = append(cells, cell(i))
		}
	}
	return cells
}

// changeOptions name the columns that steer APPLY CHANGES.
func (s source) changeOptions() []string {
	options := []string{"operation_column = " + quote.Text(operationColumn), fmt.Sprintf("delete_value = '%d'", deletion)}
	if s.SCD2 {
		options = append(options, "effective_column = "+quote.Text(instantColumn), "in_order = true")
	}
	return options
}

// merge returns the statement that applies each key's last event, or for versions its last in each transaction.
func (s source) merge(columns []column, incomplete []int) string {
	identity, items := keyCells(columns), ""
	if s.SCD2 {
		identity, items = append(identity, "instant"), ", make_timestamptz(instant) AS "+instantColumn
	}
	with, from, values := "", "input()", converted(s, columns)
	if incomplete != nil {
		with, from, values = s.fillUnchanged(columns, incomplete)
	}
	return s.apply("CHANGES", columns, fmt.Sprintf("%sSELECT %s, operation AS %s%s FROM %s WHERE sequence IN (SELECT max(sequence) FROM input() GROUP BY %s)",
		with, values, operationColumn, items, from, strings.Join(identity, ", ")), s.changeOptions()...)
}

// fillUnchanged fills in the large values that PostgreSQL left out of an update. Each gets the value that its row last had,
// in an earlier event or else in the target.
//
// A stay is the time that a row spends under one key. It is named by the event that starts it, or by 0 if that is
// before all events. Following the moves back from a stay leads to the first, which identifies the row.
//
// The keys to look up in the target come straight from the events. DuckDB then knows how few they are, and does not
// build its hash table from the target's large values instead.
func (s source) fillUnchanged(columns []column, incomplete []int) (with, from, values string) {
	keys := keyCells(columns)
	var packed, same, filled, stored, items []string
	for i, c := range columns {
		value := convert(cell(i), c.Type)
		if c.Key {
			packed = append(packed, cell(i)+" := "+cell(i))
			same = append(same, fmt.Sprintf("t.%s = %s", quote.Name(c.Name), convert("o.origin."+cell(i), c.Type)))
		}
		if slices.Contains(incomplete, i) {
			filled = append(filled, fmt.Sprintf("CASE WHEN %s = %s THEN coalesce(last_value(nullif(%[1]s, %[2]s) IGNORE NULLS) OVER life, %[1]s) ELSE %[1]s END AS %[1]s", cell(i), unchangedSQL))
			stored = append(stored, fmt.Sprintf("t.%s AS stored_%s", quote.Name(c.Name), cell(i)))
			lost := quote.Text("an update left out the large value of column " + c.Name + ", and the target lacks that row; without a copy, the table needs REPLICA IDENTITY FULL")
			value = fmt.Sprintf("CASE WHEN %s IS DISTINCT FROM %s THEN %s WHEN found THEN stored_%[1]s ELSE error(%[4]s) END",
				cell(i), unchangedSQL, convert("nullif("+cell(i)+", "+unchangedSQL+")", c.Type), lost)
		}
		items = append(items, value+" AS "+quote.Name(c.Name))
	}
	open := map[bool]string{true: " AND " + endColumn + " IS NULL"}[s.SCD2]
	with = fmt.Sprintf(`WITH RECURSIVE
		stays AS MATERIALIZED (SELECT sequence, operation, struct_pack(%s) AS key,
			coalesce(max(sequence) FILTER (operation IN (%d, %d)) OVER (PARTITION BY %s ORDER BY sequence), 0) AS stay FROM input()),
		moves AS MATERIALIZED (SELECT m.stay, d.key AS origin, d.stay AS first FROM stays m JOIN stays d ON d.sequence = m.sequence - 1 WHERE m.operation = %[3]d),
		roots AS (FROM moves WHERE first NOT IN (SELECT stay FROM moves) UNION ALL SELECT m.stay, r.origin, r.first FROM moves m JOIN roots r ON m.first = r.stay),
		lives AS MATERIALIZED (SELECT sequence, coalesce(r.origin, s.key) AS origin, coalesce(r.first, s.stay) AS first FROM stays s LEFT JOIN roots r USING (stay)),
		filled AS (SELECT * REPLACE (%[5]s) FROM input() JOIN lives USING (sequence) WINDOW life AS (PARTITION BY origin, first ORDER BY sequence)),
		origins AS (SELECT DISTINCT struct_pack(%[1]s) AS origin FROM input()
			WHERE operation = %[11]d OR sequence + 1 IN (SELECT sequence FROM input() WHERE operation = %[3]d)),
		stored AS (SELECT o.origin, true AS found, %[6]s FROM origins o JOIN (FROM %s WHERE %s%s) t ON %s) `,
		strings.Join(packed, ", "), insertion, move, strings.Join(keys, ", "), strings.Join(filled, ", "),
		strings.Join(stored, ", "), s.targetSQL(), s.ownRows(), open, strings.Join(same, " AND "), update)
	return with, "filled LEFT JOIN stored USING (origin)", strings.Join(items, ", ") + ", " + quote.Text(s.label()) + " AS " + sourceColumn
}
