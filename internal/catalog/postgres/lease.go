package postgres

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/flightlake/flightlake/internal/catalog"
)

const (
	// The term is part of a key, so that a commit's lock on the row holds up a new term, but no renewal.
	createLease = `CREATE TABLE IF NOT EXISTS flightlake_lease (
		catalog_name VARCHAR(255) PRIMARY KEY, term BIGINT NOT NULL, holder TEXT NOT NULL, sync TEXT NOT NULL DEFAULT '',
		UNIQUE (catalog_name, term))`
	// A restored dump has another oid for the table, and a copy by TEMPLATE another for the database. A standby that takes over has neither.
	readLease = `SELECT term, holder, sync, concat_ws('/', (SELECT oid FROM pg_database WHERE datname = current_database()), tableoid, catalog_name)
		FROM flightlake_lease WHERE catalog_name = $1`
	thatTerm       = " WHERE catalog_name = $1 AND term = $2"
	undefinedTable = "42P01"
)

// Read implements LeaseStore. The lease is a row in a table of our own, which no other engine looks at.
func (c *postgres) Read(ctx context.Context) (p catalog.Posted, err error) {
	err = c.DB.QueryRowContext(ctx, readLease, c.Name).Scan(&p.Term, &p.Holder, &p.Sync, &p.Identity)
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && refusal.Code == undefinedTable || errors.Is(err, sql.ErrNoRows) {
		return catalog.Posted{}, nil
	}
	return p, err
}

func (c *postgres) Advance(ctx context.Context, from int64, holder string) error {
	if from > 0 {
		return inTerm(c.DB.ExecContext(ctx, "UPDATE flightlake_lease SET term = term + 1, holder = $3"+thatTerm, c.Name, from, holder))
	}
	// Two statements in one text are one transaction.
	if _, err := c.DB.ExecContext(ctx, lockNames+"; "+createLease); err != nil {
		return fmt.Errorf("create the table flightlake_lease: %w", err)
	}
	return inTerm(c.DB.ExecContext(ctx, "INSERT INTO flightlake_lease (catalog_name, term, holder) VALUES ($1, 1, $2) ON CONFLICT DO NOTHING", c.Name, holder))
}

func (c *postgres) Write(ctx context.Context, term int64, slot catalog.Slot, text string) error {
	return inTerm(c.DB.ExecContext(ctx, "UPDATE flightlake_lease SET "+string(slot)+" = $3"+thatTerm, c.Name, term, text))
}

// holdTerm keeps the next term from starting before a transaction has ended.
func (c *postgres) holdTerm(ctx context.Context, tx *sql.Tx, term int64) error {
	if term == 0 {
		return nil
	}
	return inTerm(tx.ExecContext(ctx, "SELECT FROM flightlake_lease"+thatTerm+" FOR KEY SHARE", c.Name, term))
}

func inTerm(result sql.Result, err error) error {
	var rows int64
	if err == nil {
		rows, err = result.RowsAffected()
	}
	if err == nil && rows == 0 {
		return catalog.ErrFenced
	}
	return err
}
