// Package postgres is the catalog in a PostgreSQL database.
package postgres

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/catalog/jdbc"
	"github.com/flightlake/flightlake/internal/storage"
)

const (
	postgresConnections = 8
	// lockNames makes our servers take turns at creating and dropping. The number is arbitrary.
	lockNames = "SELECT pg_advisory_xact_lock(7380391754021)"
	// limitIdling keeps a server that froze within a commit from holding its tables, and the lease, for good.
	limitIdling   = "SET LOCAL idle_in_transaction_session_timeout = '10s'"
	deadlockFound = "40P01"
)

// postgres is a catalog in PostgreSQL, which servers and other engines on any machine can share.
type postgres struct {
	jdbc.Database
	// turns has the connections that hold the turns of commits. In one pool with the rest, they could leave none to commit with.
	turns *sql.DB

	mu    sync.Mutex
	state catalog.Pointers
	// snapshot names the transactions that had ended before state was read.
	snapshot string
}

// Open opens the catalog of a name in a database, and makes its tables if need be.
func Open(ctx context.Context, uri, name, warehouse string, store storage.Store) (catalog.Lake, error) {
	config, err := pgx.ParseConfig(uri)
	if err != nil { // Its text may have the password.
		return nil, fault.Invalid.Errorf("catalog: expected postgres://USER:PASSWORD@HOST:PORT/DATABASE, with options that libpq knows")
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = 30 * time.Second
	}
	c := &postgres{Database: jdbc.Database{DB: stdlib.OpenDB(*config), Name: name, Warehouse: warehouse, Files: catalog.NewMetadataFiles(store)}, turns: stdlib.OpenDB(*config)}
	for _, pool := range []*sql.DB{c.DB, c.turns} {
		pool.SetMaxOpenConns(postgresConnections)
		pool.SetMaxIdleConns(postgresConnections)
	}
	if err := c.initialize(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("open the catalog in PostgreSQL: %w", err), c.Close())
	}
	return c, nil
}

// initialize writes only what is missing, so that a role that can only read still opens the catalog.
func (c *postgres) initialize(ctx context.Context) error {
	tx, err := c.DB.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	if _, err := tx.ExecContext(ctx, lockNames); err != nil {
		return err
	}
	for _, step := range []struct{ test, remedy string }{
		{"SELECT to_regclass('iceberg_tables') IS NOT NULL AND to_regclass('iceberg_namespace_properties') IS NOT NULL", jdbc.CreateTables},
		{"SELECT EXISTS (SELECT FROM pg_attribute WHERE attrelid = 'iceberg_tables'::regclass AND attname = 'iceberg_type')", jdbc.AddTypeColumn},
	} {
		var done bool
		if err = tx.QueryRowContext(ctx, step.test).Scan(&done); err == nil && !done {
			_, err = tx.ExecContext(ctx, step.remedy)
		}
		if err != nil {
			return err
		}
	}
	state, err := jdbc.ReadPointers(ctx, tx, c.Name)
	if err == nil && state[catalog.DefaultSchema] == nil {
		_, err = tx.ExecContext(ctx, jdbc.InsertSchema, c.Name, catalog.DefaultSchema)
	}
	if err != nil {
		return err
	}
	return tx.Commit()
}

func (c *postgres) Close() error { return errors.Join(c.DB.Close(), c.turns.Close()) }

// State reads the pointers again only if some transaction in the cluster has written.
func (c *postgres) State(ctx context.Context, _ catalog.Age) (catalog.State, error) {
	var snapshot string
	err := c.DB.QueryRowContext(ctx, "SELECT txid_current_snapshot()::text").Scan(&snapshot)
	c.mu.Lock()
	state, known := c.state, c.snapshot
	c.mu.Unlock()
	if err == nil && snapshot != known {
		if state, err = jdbc.ReadPointers(ctx, c.DB, c.Name); err == nil {
			c.mu.Lock()
			c.state, c.snapshot = state, snapshot
			c.mu.Unlock()
		}
	}
	if err != nil {
		return nil, fault.Unavailable.Errorf("read the catalog: %w", err)
	}
	return state.AsState(c.Files), nil
}

func (c *postgres) Commit(ctx context.Context, changes catalog.Changes) error {
	return c.Files.Commit(ctx, changes.Swaps, func(ctx context.Context, locations []string) error {
		ctx, cancel := context.WithTimeout(ctx, catalog.CommitPatience)
		defer cancel()
		tx, err := c.DB.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
		if err != nil {
			return fault.Unavailable.Errorf("write the catalog: %w", err)
		}
		defer tx.Rollback()
		if _, err = tx.ExecContext(ctx, limitIdling); err == nil {
			err = c.holdTerm(ctx, tx, changes.Term)
		}
		if err == nil {
			err = c.check(ctx, tx, changes, locations)
		}
		if err == nil {
			err = c.WriteChanges(ctx, tx, changes, locations)
		}
		if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && refusal.Code == deadlockFound {
			return catalog.ErrStale
		} else if err != nil {
			return err
		}
		if err := tx.Commit(); err != nil {
			return fault.OutcomeUnknown.Errorf("commit to the catalog: %w", err)
		}
		return nil
	})
}

// check keeps a table out of a schema that is being dropped, and runs the commit's own Check. Both take a lock that
// other commits do without, since a new version needs only its own row.
func (c *postgres) check(ctx context.Context, tx *sql.Tx, changes catalog.Changes, locations []string) error {
	changesNames := len(changes.CreateSchemas)+len(changes.DropSchemas) > 0 || slices.ContainsFunc(changes.Swaps, func(s catalog.Swap) bool { return s.Base == nil })
	if !changesNames && changes.Check == nil {
		return nil
	}
	if _, err := tx.ExecContext(ctx, lockNames); err != nil {
		return err
	}
	state, err := jdbc.ReadPointers(ctx, tx, c.Name)
	if err == nil {
		_, err = state.With(changes, locations)
	}
	if err == nil && changes.Check != nil {
		err = changes.Check(ctx, state.AsState(c.Files))
	}
	return err
}
