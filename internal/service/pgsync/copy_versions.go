package pgsync

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/flightlake/flightlake/internal/base/quote"
)

// versionCopy brings a copy into a target that keeps versions, which means comparing each row with the stored one.
type versionCopy struct {
	source
	tx      Tx
	conn    *pgx.Conn
	table   *relation
	charset *charset
	instant int64
	quota   quota
	// storedWidth is the mean size of the rows that the source had before, or 0.
	storedWidth int
}

// run merges the copy into the target. Narrow rows take one statement. Wide rows are merged a segment at a time, and
// the versions of missing keys are closed afterwards.
func (c versionCopy) run(ctx context.Context, lines *copyLines) error {
	lines.leastWidth = c.storedWidth
	for first := true; !lines.finished; first = false {
		lines.quota = c.quota
		if err := lines.sendTo(c.tx, true); err != nil {
			return err
		}
		query := "SELECT " + converted(c.source, c.table.columns) + " FROM input()"
		if first && lines.finished && !c.quota.isWide(c.storedWidth) {
			return c.tx.Exec(c.apply("SNAPSHOT", c.table.columns, query, effectiveAt(c.instant)))
		}
		if err := c.tx.Exec(c.changes(query, update)); err != nil {
			return err
		}
	}
	return c.closeMissing(ctx, max(c.storedWidth, lines.widths.All.mean(), 1))
}

// changes returns the statement that applies one operation to all of a query's rows.
func (c versionCopy) changes(query string, operation byte) string {
	query = fmt.Sprintf("SELECT *, %d AS %s, make_timestamptz(%d) AS %s FROM (%s)", operation, operationColumn, c.instant, instantColumn, query)
	return c.apply("CHANGES", c.table.columns, query, c.changeOptions()...)
}

// closeMissing reads the keys again from the same snapshot, and ends the versions of all others.
func (c versionCopy) closeMissing(ctx context.Context, width int) error {
	keys := keysOf(c.table.columns)
	lines, err := copyOut(ctx, c.conn, c.table.selectSQL(keys), keys, c.charset)
	if err != nil {
		return err
	}
	if err := lines.sendTo(c.tx, true); err != nil {
		return err
	}
	var items []string
	for _, column := range c.table.columns {
		if column.Key {
			items = append(items, quote.Name(column.Name))
		} else {
			items = append(items, fmt.Sprintf("CAST(NULL AS %s) AS %s", column.Type, quote.Name(column.Name)))
		}
	}
	limit := max(c.quota.limit/int64(width), 1)
	statement := c.changes(fmt.Sprintf("SELECT %s, %s FROM (FROM %s WHERE %s AND %s IS NULL) ANTI JOIN (SELECT %s FROM input()) USING (%s) LIMIT %d",
		strings.Join(items, ", "), sourceColumn, c.targetSQL(), c.ownRows(), endColumn, convertAll(keys), quote.Names(namesOf(keys)), limit), deletion)
	for {
		if err := c.tx.Exec(statement); err != nil || c.tx.RowsChanged() < limit {
			return err
		}
	}
}
