package catalog

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"

	"github.com/apache/iceberg-go/table"

	"github.com/flightlake/flightlake/cache"
)

const createTables = `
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

const (
	addTypeColumn = "ALTER TABLE iceberg_tables ADD COLUMN iceberg_type VARCHAR(5)" // The JDBC catalog's first layout lacks it.
	insertSchema  = `INSERT INTO iceberg_namespace_properties (catalog_name, namespace, property_key, property_value)
		VALUES ($1, $2, 'exists', 'true') ON CONFLICT DO NOTHING`
	thatTable  = " WHERE catalog_name = $1 AND table_namespace = $2 AND table_name = $3"
	thatSchema = " WHERE catalog_name = $1 AND namespace = $2"
)

// jdbc is what the catalogs share that are a database in the layout of Iceberg's JDBC catalog.
type jdbc struct {
	db              *sql.DB
	name, warehouse string
	files           MetadataFiles
}

// Place implements Catalog.
func (c *jdbc) Place(_ context.Context, ident Ident, _ table.Metadata) (Place, error) {
	return NewPlace(c.files.Store, c.warehouse, ident), nil
}

// Abilities implements Catalog.
func (c *jdbc) Abilities() Abilities { return Abilities{Atomic: true} }

// CacheStats implements Lake.
func (c *jdbc) CacheStats() cache.Stats { return c.files.cache.Stats() }

// SchemaProperties implements Catalog.
func (c *jdbc) SchemaProperties(ctx context.Context, schema string) (map[string]string, error) {
	rows, err := c.db.QueryContext(ctx, "SELECT property_key, coalesce(property_value, '') FROM iceberg_namespace_properties"+thatSchema+" AND property_key <> 'exists'", c.name, schema)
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
func (c *jdbc) SetSchemaProperties(ctx context.Context, schema string, set map[string]string, remove []string) error {
	tx, err := c.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	w := rowWriter{ctx: ctx, tx: tx, name: c.name}
	for _, key := range remove {
		w.exec("DELETE FROM iceberg_namespace_properties"+thatSchema+" AND property_key = $3", schema, key)
	}
	for key, value := range set {
		w.exec(`INSERT INTO iceberg_namespace_properties (catalog_name, namespace, property_key, property_value) VALUES ($1, $2, $3, $4)
			ON CONFLICT (catalog_name, namespace, property_key) DO UPDATE SET property_value = $4`, schema, key, value)
	}
	w.exec(insertSchema, schema)
	if w.err != nil {
		return w.err
	}
	return tx.Commit()
}

type querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

func readPointers(ctx context.Context, conn querier, catalogName string) (pointers, error) {
	rows, err := conn.QueryContext(ctx, `
		SELECT table_namespace, table_name, metadata_location, coalesce(iceberg_type = 'VIEW', false)
		FROM iceberg_tables WHERE catalog_name = $1
		UNION ALL SELECT namespace, '', NULL, false FROM iceberg_namespace_properties WHERE catalog_name = $1`, catalogName)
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

// rowWriter runs statements, whose first parameter is the catalog's name, until one fails.
type rowWriter struct {
	ctx  context.Context
	tx   *sql.Tx
	name string
	err  error
}

func (w *rowWriter) exec(statement string, args ...any) (rows int64) {
	var result sql.Result
	if w.err == nil {
		result, w.err = w.tx.ExecContext(w.ctx, statement, append([]any{w.name}, args...)...)
	}
	if w.err == nil {
		rows, w.err = result.RowsAffected()
	}
	return rows
}

// swap is exec for a statement that finds no row if another writer came first.
func (w *rowWriter) swap(statement string, args ...any) {
	if w.exec(statement, args...) == 0 && w.err == nil {
		w.err = ErrStale
	}
}

func (c *jdbc) writeChanges(ctx context.Context, tx *sql.Tx, changes Changes, locations []string) error {
	w := rowWriter{ctx: ctx, tx: tx, name: c.name}
	for _, schema := range changes.CreateSchemas {
		w.swap(insertSchema, schema)
	}
	for i, swap := range changes.Swaps {
		schema, name := swap.Ident.Schema, swap.Ident.Name
		switch {
		case swap.Next == nil:
			w.swap("DELETE FROM iceberg_tables"+thatTable+" AND metadata_location = $4", schema, name, swap.Base.Version)
			w.exec(insertSchema, schema) // Another engine's schema may have existed only through this table.
		case swap.Base == nil:
			w.swap(`INSERT INTO iceberg_tables (catalog_name, table_namespace, table_name, metadata_location, iceberg_type)
				VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING`, schema, name, locations[i], strings.ToUpper(swap.Next.Kind()))
		default:
			w.swap("UPDATE iceberg_tables SET previous_metadata_location = metadata_location, metadata_location = $4, iceberg_type = $5"+thatTable+" AND metadata_location = $6",
				schema, name, locations[i], strings.ToUpper(swap.Next.Kind()), swap.Base.Version)
		}
	}
	for _, schema := range changes.DropSchemas {
		w.exec("DELETE FROM iceberg_namespace_properties"+thatSchema, schema)
	}
	if w.err != nil && !errors.Is(w.err, ErrStale) {
		return fmt.Errorf("write the catalog: %w", w.err)
	}
	return w.err
}
