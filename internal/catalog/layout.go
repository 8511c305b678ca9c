package catalog

import (
	"context"
	"strconv"

	"github.com/flightlake/flightlake/internal/fault"
)

// layoutVersion numbers flightlake's own additions to the catalog file.
const layoutVersion = 1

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
	PRIMARY KEY (catalog_name, namespace, property_key));
CREATE TABLE IF NOT EXISTS flightlake_state (key TEXT PRIMARY KEY, value TEXT NOT NULL);`

const insertSchema = `INSERT OR IGNORE INTO iceberg_namespace_properties (catalog_name, namespace, property_key, property_value)
	VALUES (?1, ?2, 'exists', 'true')`

// initialize makes what the file lacks, and refuses one that this server must not use.
func (c *SQLite) initialize(ctx context.Context) error {
	tx, err := c.writer.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	if _, err := tx.ExecContext(ctx, createTables); err != nil {
		return err
	}
	var version int
	var home string
	var hasTables, hasTypeColumn bool
	err = tx.QueryRowContext(ctx, `SELECT
		coalesce((SELECT value FROM flightlake_state WHERE key = 'layout_version'), ?1),
		coalesce((SELECT value FROM flightlake_state WHERE key = 'warehouse'), ?2),
		EXISTS (SELECT 1 FROM iceberg_tables WHERE catalog_name = ?3),
		EXISTS (SELECT 1 FROM pragma_table_info('iceberg_tables') WHERE name = 'iceberg_type')`,
		layoutVersion, c.warehouse, Name).Scan(&version, &home, &hasTables, &hasTypeColumn)
	switch {
	case err != nil:
		return err
	case checkLayout(version) != nil:
		return checkLayout(version)
	case home != c.warehouse && hasTables:
		return fault.Invalid.Errorf("the warehouse was made at %s and is now at %s. Iceberg's paths are absolute, "+
			"so a moved or copied warehouse would still use the files at the first place; adopt it with: flightlake relocate --warehouse %[2]s (for a backup, use flightlake restore)", home, c.warehouse)
	case !hasTypeColumn: // The JDBC catalog's first layout.
		if _, err := tx.ExecContext(ctx, "ALTER TABLE iceberg_tables ADD COLUMN iceberg_type VARCHAR(5)"); err != nil {
			return err
		}
	}
	if _, err := tx.ExecContext(ctx, "INSERT OR REPLACE INTO flightlake_state VALUES ('layout_version', ?1), ('warehouse', ?2)",
		strconv.Itoa(layoutVersion), c.warehouse); err != nil {
		return err
	}
	if _, err := tx.ExecContext(ctx, insertSchema, Name, DefaultSchema); err != nil {
		return err
	}
	return tx.Commit()
}

func checkLayout(version int) error {
	if version > layoutVersion {
		return fault.Unsupported.Errorf("it has layout version %d, from a newer flightlake; this one reads up to %d", version, layoutVersion)
	}
	return nil
}
