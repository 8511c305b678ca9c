package catalog

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync"

	"github.com/flightlake/flightlake/cache"

	_ "modernc.org/sqlite"

	"github.com/flightlake/flightlake/internal/fault"
)

// The driver.

// SQLite is the embedded catalog: one file in the layout of Iceberg's JDBC catalog, which other
// engines and other flightlake servers on the machine can use at the same time.
type SQLite struct {
	warehouse string
	files     metadataFiles
	db        *sql.DB

	// Reads have a connection of their own, so that they do not wait for a commit's sync.
	readMu  sync.Mutex
	reader  *sql.Conn
	state   pointers
	version int64 // The reader's data_version at which state was current.

	writeMu sync.Mutex
	writer  *sql.Conn
}

// OpenSQLite opens or creates the catalog at path, for tables under the directory warehouse.
func OpenSQLite(ctx context.Context, path, warehouse string, store Store) (_ *SQLite, err error) {
	c := &SQLite{warehouse: warehouse, files: newMetadataFiles(store)}
	if c.db, err = sql.Open("sqlite", dataSource(path)); err != nil {
		return nil, err
	}
	if c.writer, err = c.db.Conn(ctx); err == nil {
		c.reader, err = c.db.Conn(ctx)
	}
	if err == nil {
		err = c.initialize(ctx)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open the catalog %s: %w", path, err), c.Close())
	}
	return c, nil
}

func dataSource(path string) string {
	source := url.URL{Scheme: "file", Path: path, RawQuery: url.Values{
		"_pragma": {"busy_timeout(30000)", "journal_mode(WAL)", "synchronous(FULL)"},
		"_txlock": {"immediate"},
	}.Encode()}
	return source.String()
}

// Close closes the database.
func (c *SQLite) Close() error {
	var errs []error
	for _, conn := range []*sql.Conn{c.reader, c.writer} {
		if conn != nil {
			errs = append(errs, conn.Close())
		}
	}
	return errors.Join(append(errs, c.db.Close())...)
}

// Place implements Catalog.
func (c *SQLite) Place(ident Ident) (string, Store) {
	return newDirectory(c.warehouse, ident), c.files.store
}

// State implements Catalog.
func (c *SQLite) State(ctx context.Context) (State, error) {
	state, err := c.current(ctx)
	return pointerState{state, c.files}, err
}

// current returns the state, reading it again only if some other connection has committed.
func (c *SQLite) current(ctx context.Context) (pointers, error) {
	ctx = context.WithoutCancel(ctx) // Cancelling would close the shared connection.
	c.readMu.Lock()
	defer c.readMu.Unlock()
	version, err := dataVersion(ctx, c.reader)
	if err == nil && (c.state == nil || version != c.version) {
		c.state, err = readPointers(ctx, c.reader)
		c.version = version
	}
	if err != nil {
		return nil, fmt.Errorf("read the catalog: %w", err)
	}
	return c.state, nil
}

func dataVersion(ctx context.Context, conn *sql.Conn) (version int64, err error) {
	err = conn.QueryRowContext(ctx, "PRAGMA data_version").Scan(&version)
	return version, err
}

type querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

func readPointers(ctx context.Context, conn querier) (pointers, error) {
	rows, err := conn.QueryContext(ctx, `
		SELECT table_namespace, table_name, metadata_location, iceberg_type IS 'VIEW'
		FROM iceberg_tables WHERE catalog_name = ?1
		UNION ALL SELECT namespace, '', NULL, false FROM iceberg_namespace_properties WHERE catalog_name = ?1`, Name)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	state := pointers{}
	for rows.Next() {
		var schema, name string
		var location sql.NullString
		var isView bool
		if err := rows.Scan(&schema, &name, &location, &isView); err != nil {
			return nil, err
		}
		if state[schema] == nil {
			state[schema] = map[string]pointer{}
		}
		if location.Valid {
			state[schema][name] = pointer{location.String, isView}
		}
	}
	if err := rows.Err(); err != nil {
		return nil, err
	}
	return state, nil
}

// Commit implements Catalog.
func (c *SQLite) Commit(ctx context.Context, changes Changes) (err error) {
	locations := make([]string, len(changes.Swaps))
	defer func() {
		for i, location := range locations {
			if err == nil {
				c.files.cache.Remove(changes.Swaps[i].baseVersion())
			} else if location != "" && changes.Swaps[i].Next.Version == "" && !errors.Is(err, fault.OutcomeUnknown) {
				c.files.cache.Remove(location)
				_ = c.files.store.Remove(location) // At worst an orphan stays.
			}
		}
	}()
	for i, swap := range changes.Swaps {
		if swap.Next == nil {
			continue
		}
		if locations[i] = swap.Next.Version; locations[i] == "" {
			if locations[i], err = c.files.write(swap); err != nil {
				return err
			}
		}
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return c.swap(context.WithoutCancel(ctx), changes, locations)
}

func (c *SQLite) swap(ctx context.Context, changes Changes, locations []string) error {
	c.writeMu.Lock()
	defer c.writeMu.Unlock()
	tx, err := c.writer.BeginTx(ctx, nil)
	if err != nil {
		return fmt.Errorf("lock the catalog: %w", err)
	}
	defer tx.Rollback()
	// Nobody else can commit now, so the checks can run on the state in memory.
	state, err := c.current(ctx)
	if err != nil {
		return err
	}
	next, err := state.with(changes, locations)
	if err != nil {
		return err
	}
	before, err := dataVersion(ctx, c.writer)
	if err = errors.Join(err, writeChanges(ctx, tx, changes, locations)); err != nil {
		return fmt.Errorf("write the catalog: %w", err)
	}
	if err := tx.Commit(); err != nil {
		return fault.OutcomeUnknown.Errorf("commit to the catalog: %w", err)
	}
	c.adopt(ctx, next, before)
	return nil
}

// adopt spares the next reader from reading every pointer again, if ours was the only commit. A
// connection's data_version changes with the commits of all connections but itself.
func (c *SQLite) adopt(ctx context.Context, next pointers, writerVersion int64) {
	c.readMu.Lock()
	defer c.readMu.Unlock()
	version, readErr := dataVersion(ctx, c.reader)
	after, writeErr := dataVersion(ctx, c.writer)
	if readErr == nil && writeErr == nil && after == writerVersion {
		c.state, c.version = next, version
	}
}

const thatTable = " WHERE catalog_name = ?1 AND table_namespace = ?2 AND table_name = ?3"

func writeChanges(ctx context.Context, tx *sql.Tx, changes Changes, locations []string) (err error) {
	exec := func(statement string, args ...any) {
		if err == nil {
			_, err = tx.ExecContext(ctx, statement, append([]any{Name}, args...)...)
		}
	}
	for _, schema := range changes.CreateSchemas {
		exec(insertSchema, schema)
	}
	for i, swap := range changes.Swaps {
		schema, name := swap.Ident.Schema, swap.Ident.Name
		switch {
		case swap.Next == nil:
			exec("DELETE FROM iceberg_tables"+thatTable, schema, name)
			exec(insertSchema, schema) // Another engine's schema may have existed only through this table.
		case swap.Base == nil:
			exec(`INSERT INTO iceberg_tables (catalog_name, table_namespace, table_name, metadata_location, iceberg_type)
				VALUES (?1, ?2, ?3, ?4, ?5)`, schema, name, locations[i], strings.ToUpper(swap.Next.Kind()))
		default:
			exec("UPDATE iceberg_tables SET previous_metadata_location = metadata_location, metadata_location = ?4, iceberg_type = ?5"+thatTable,
				schema, name, locations[i], strings.ToUpper(swap.Next.Kind()))
		}
	}
	for _, schema := range changes.DropSchemas {
		exec("DELETE FROM iceberg_namespace_properties WHERE catalog_name = ?1 AND namespace = ?2", schema)
	}
	return err
}

// CacheStats describes the cache of table metadata.
func (c *SQLite) CacheStats() cache.Stats { return c.files.cache.Stats() }
