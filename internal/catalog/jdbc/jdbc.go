// Package jdbc reads and writes the tables of Iceberg's JDBC catalog, the layout that the SQLite and PostgreSQL catalogs share.
package jdbc

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"

	"github.com/apache/iceberg-go/table"

	"github.com/flightlake/flightlake/cache"
	"github.com/flightlake/flightlake/internal/catalog"
)

// CreateTables makes the layout.
const CreateTables = `
CREATE TABLE IF NOT EXISTS iceberg_tables (
	catalog_name VARCHAR(255) NOT NULL,
	table_namespace VARCHAR(255) NOT NULL,
	table_name VARCHAR(255) NOT NULL,
	metadata_location VARCHAR(1000),
	previous_metadata_location VARCHAR(1000),
	iceberg_type VARCHAR(5),
	PRIMARY KEY (catalog_name, table_namespace, table_name));
CREATE TABLE IF NOT EXISTS iceberg_namespace_properties (
	catalog_name VARCHAR(255) NOT NULL,
	namespace VARCHAR(255) NOT NULL,
	property_key VARCHAR(255) NOT NULL,
	property_value VARCHAR(1000),
	PRIMARY KEY (catalog_name, namespace, property_key));`

// Statements and conditions, whose first parameter is the catalog's name.
const (
	AddTypeColumn = "ALTER TABLE iceberg_tables ADD COLUMN iceberg_type VARCHAR(5)" // The JDBC catalog's first layout lacks it.
	InsertSchema  = `INSERT INTO iceberg_namespace_properties (catalog_name, namespace, property_key, property_value)
		VALUES ($1, $2, 'exists', 'true') ON CONFLICT DO NOTHING`
	ThatTable  = " WHERE catalog_name = $1 AND table_namespace = $2 AND table_name = $3"
	thatSchema = " WHERE catalog_name = $1 AND namespace = $2"
)

// Database is one catalog in such a database.
type Database struct {
	DB              *sql.DB
	Name, Warehouse string
	Files           catalog.MetadataFiles
}

// Place implements Catalog.
func (c *Database) Place(_ context.Context, ident catalog.Ident, _ table.Metadata) (catalog.Place, error) {
	return catalog.NewPlace(c.Files.Store, c.Warehouse, ident), nil
}

// Abilities implements Catalog.
func (c *Database) Abilities() catalog.Abilities { return catalog.Abilities{Atomic: true} }

// CacheStats implements Lake.
func (c *Database) CacheStats() cache.Stats { return c.Files.Stats() }

// SchemaProperties implements Catalog.
func (c *Database) SchemaProperties(ctx context.Context, schema string) (map[string]string, error) {
	rows, err := c.DB.QueryContext(ctx, "SELECT property_key, coalesce(property_value, '') FROM iceberg_namespace_properties"+thatSchema+" AND property_key <> 'exists'", c.Name, schema)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	properties := map[string]string{}
	for rows.Next() {
		var key, value string
		if err := rows.Scan(&key, &value); err != nil {
			return nil, err
		}
		properties[key] = value
	}
	return properties, rows.Err()
}

// SetSchemaProperties implements Catalog.
func (c *Database) SetSchemaProperties(ctx context.Context, schema string, set map[string]string, remove []string) error {
	tx, err := c.DB.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	w := c.NewRowWriter(ctx, tx)
	for _, key := range remove {
		w.Exec("DELETE FROM iceberg_namespace_properties"+thatSchema+" AND property_key = $3", schema, key)
	}
	for key, value := range set {
		w.Exec(`INSERT INTO iceberg_namespace_properties (catalog_name, namespace, property_key, property_value) VALUES ($1, $2, $3, $4)
			ON CONFLICT (catalog_name, namespace, property_key) DO UPDATE SET property_value = $4`, schema, key, value)
	}
	w.Exec(InsertSchema, schema)
	if w.Err != nil {
		return w.Err
	}
	return tx.Commit()
}

type querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// ReadPointers reads all entries of a catalog in one statement.
func ReadPointers(ctx context.Context, conn querier, catalogName string) (catalog.Pointers, error) {
	rows, err := conn.QueryContext(ctx, `
		SELECT table_namespace, table_name, metadata_location, coalesce(iceberg_type = 'VIEW', false)
		FROM iceberg_tables WHERE catalog_name = $1
		UNION ALL SELECT namespace, '', NULL, false FROM iceberg_namespace_properties WHERE catalog_name = $1`, catalogName)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	state := catalog.Pointers{}
	for rows.Next() {
		var schema, name string
		var location sql.NullString
		var isView bool
		if err := rows.Scan(&schema, &name, &location, &isView); err != nil {
			return nil, err
		}
		if state[schema] == nil {
			state[schema] = map[string]catalog.Pointer{}
		}
		if location.Valid {
			state[schema][name] = catalog.Pointer{Location: location.String, IsView: isView}
		}
	}
	if err := rows.Err(); err != nil {
		return nil, err
	}
	return state, nil
}

// RowWriter runs statements, whose first parameter is the catalog's name, until one fails.
type RowWriter struct {
	ctx  context.Context
	tx   *sql.Tx
	name string
	Err  error
}

// NewRowWriter returns one for a transaction.
func (c *Database) NewRowWriter(ctx context.Context, tx *sql.Tx) *RowWriter {
	return &RowWriter{ctx: ctx, tx: tx, name: c.Name}
}

// Exec returns the number of rows that a statement has changed.
func (w *RowWriter) Exec(statement string, args ...any) (rows int64) {
	var result sql.Result
	if w.Err == nil {
		result, w.Err = w.tx.ExecContext(w.ctx, statement, append([]any{w.name}, args...)...)
	}
	if w.Err == nil {
		rows, w.Err = result.RowsAffected()
	}
	return rows
}

// swap is Exec for a statement that finds no row if another writer came first.
func (w *RowWriter) swap(statement string, args ...any) {
	if w.Exec(statement, args...) == 0 && w.Err == nil {
		w.Err = catalog.ErrStale
	}
}

// WriteChanges takes the new location for each swap. It fails with ErrStale if a base is no longer current.
func (c *Database) WriteChanges(ctx context.Context, tx *sql.Tx, changes catalog.Changes, locations []string) error {
	w := c.NewRowWriter(ctx, tx)
	for _, schema := range changes.CreateSchemas {
		w.swap(InsertSchema, schema)
	}
	for i, swap := range changes.Swaps {
		schema, name := swap.Ident.Schema, swap.Ident.Name
		switch {
		case swap.Next == nil:
			w.swap("DELETE FROM iceberg_tables"+ThatTable+" AND metadata_location = $4", schema, name, swap.Base.Version)
			w.Exec(InsertSchema, schema) // Another engine's schema may have existed only through this table.
		case swap.Base == nil:
			w.swap(`INSERT INTO iceberg_tables (catalog_name, table_namespace, table_name, metadata_location, iceberg_type)
				VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING`, schema, name, locations[i], strings.ToUpper(swap.Next.Kind()))
		default:
			w.swap("UPDATE iceberg_tables SET previous_metadata_location = metadata_location, metadata_location = $4, iceberg_type = $5"+ThatTable+" AND metadata_location = $6",
				schema, name, locations[i], strings.ToUpper(swap.Next.Kind()), swap.Base.Version)
		}
	}
	for _, schema := range changes.DropSchemas {
		w.Exec("DELETE FROM iceberg_namespace_properties"+thatSchema, schema)
	}
	if w.Err != nil && !errors.Is(w.Err, catalog.ErrStale) {
		return fmt.Errorf("write the catalog: %w", w.Err)
	}
	return w.Err
}
