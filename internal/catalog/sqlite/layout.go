package sqlite

import (
	"cmp"
	"context"
	"crypto/rand"
	"strconv"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/catalog/jdbc"
	"github.com/flightlake/flightlake/internal/storage"
)

// layoutVersion numbers flightlake's own additions to the catalog file.
const layoutVersion = 1

const createState = "CREATE TABLE IF NOT EXISTS flightlake_state (key TEXT PRIMARY KEY, value TEXT NOT NULL)"

// initialize makes what the file lacks, and refuses one that this server must not use.
func (c *Catalog) initialize(ctx context.Context) error {
	tx, err := c.writer.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	if _, err := tx.ExecContext(ctx, jdbc.CreateTables+createState); err != nil {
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
		layoutVersion, c.Warehouse, catalog.Name).Scan(&version, &home, &hasTables, &hasTypeColumn)
	switch {
	case err != nil:
		return err
	case checkLayout(version) != nil:
		return checkLayout(version)
	case home != c.Warehouse && hasTables && (storage.IsRemote(home) || storage.IsRemote(c.Warehouse)):
		return fault.Invalid.Errorf("it belongs to the warehouse %s, not to %s; give each warehouse a catalog of its own", home, c.Warehouse)
	case home != c.Warehouse && hasTables:
		return fault.Invalid.Errorf("the warehouse was made at %s and is now at %s. Iceberg's paths are absolute, "+
			"so a moved or copied warehouse would still use the files at the first place; adopt it with: flightlake relocate --warehouse %[2]s (for a backup, use flightlake restore)", home, c.Warehouse)
	case !hasTypeColumn:
		if _, err := tx.ExecContext(ctx, jdbc.AddTypeColumn); err != nil {
			return err
		}
	}
	if _, err := tx.ExecContext(ctx, "INSERT OR REPLACE INTO flightlake_state VALUES ('layout_version', ?1), ('warehouse', ?2)",
		strconv.Itoa(layoutVersion), c.Warehouse); err != nil {
		return err
	}
	// A file keeps the ID that it has. One that is being recovered gets that of the lost catalog.
	if err := tx.QueryRowContext(ctx, "INSERT INTO flightlake_state VALUES ('id', ?) ON CONFLICT (key) DO UPDATE SET value = value RETURNING value",
		cmp.Or(c.id, rand.Text())).Scan(&c.id); err != nil {
		return err
	}
	if _, err := tx.ExecContext(ctx, jdbc.InsertSchema, catalog.Name, catalog.DefaultSchema); err != nil {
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
