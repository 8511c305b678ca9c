package warehouse_test

import (
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/internal/laketest"
)

// Every later release must restore a backup of these texts, so they never change.
const (
	storedCatalog = `
		CREATE TABLE iceberg_tables (catalog_name VARCHAR(255) NOT NULL, table_namespace VARCHAR(255) NOT NULL, table_name VARCHAR(255) NOT NULL,
			metadata_location VARCHAR(1000), previous_metadata_location VARCHAR(1000), iceberg_type VARCHAR(5),
			PRIMARY KEY (catalog_name, table_namespace, table_name));
		CREATE TABLE iceberg_namespace_properties (catalog_name VARCHAR(255) NOT NULL, namespace VARCHAR(255) NOT NULL,
			property_key VARCHAR(255) NOT NULL, property_value VARCHAR(1000), PRIMARY KEY (catalog_name, namespace, property_key));
		CREATE TABLE flightlake_state (key TEXT PRIMARY KEY, value TEXT NOT NULL);
		INSERT INTO iceberg_namespace_properties VALUES ('lake', 'main', 'exists', 'true');
		INSERT INTO iceberg_tables VALUES
			('lake', 'main', 'own', 'file:///gone/lake/main/own-1/metadata/00000-a.metadata.json', NULL, 'TABLE'),
			('lake', 'main', 'registered', 'file:///gone/other/metadata/00000-a.metadata.json', NULL, 'TABLE');
		INSERT INTO flightlake_state VALUES ('warehouse', '/gone/lake'), ('layout_version', '%d')`
	storedTable = `{"format-version": 2, "table-uuid": "00000000-0000-4000-8000-%012d", "location": "file://%s",
		"last-sequence-number": 0, "last-updated-ms": 1767225600000, "last-column-id": 1, "last-partition-id": 999,
		"current-schema-id": 0, "schemas": [{"type": "struct", "schema-id": 0, "fields": [{"id": 1, "name": "id", "type": "int", "required": false}]}],
		"default-spec-id": 0, "partition-specs": [{"spec-id": 0, "fields": []}], "default-sort-order-id": 0, "sort-orders": [{"order-id": 0, "fields": []}]}`
)

func writeBackup(t *testing.T, version int) string {
	backup := t.TempDir()
	for i, table := range []struct{ dir, location string }{{"main/own-1", "/gone/lake/main/own-1"}, {".external/gone/other", "/gone/other"}} {
		dir := filepath.Join(backup, table.dir, "metadata")
		require.NoError(t, os.MkdirAll(dir, 0o777))
		require.NoError(t, os.WriteFile(filepath.Join(dir, "00000-a.metadata.json"), fmt.Appendf(nil, storedTable, i, table.location), 0o666))
	}
	db, err := sql.Open("sqlite", filepath.Join(backup, "catalog.db"))
	require.NoError(t, err)
	defer db.Close()
	_, err = db.ExecContext(t.Context(), fmt.Sprintf(storedCatalog, version))
	require.NoError(t, err)
	return backup
}

func TestABackupOfVersion1IsRestoredAndALaterOneRefused(t *testing.T) {
	restored := engine.Config{Warehouse: t.TempDir()}
	_, err := engine.Restore(t.Context(), restored, writeBackup(t, 2))
	require.ErrorContains(t, err, "version 2, from a newer flightlake")
	require.Empty(t, laketest.Files(t, restored.Warehouse, ""))

	count, err := engine.Restore(t.Context(), restored, writeBackup(t, 1))
	require.NoError(t, err)
	require.Equal(t, 2, count)
	rows, err := laketest.Lines(laketest.Open(t, restored).NewSession().Query(t.Context(),
		"INSERT INTO own VALUES (1); INSERT INTO registered VALUES (2); SELECT sum(id) FROM (FROM own UNION ALL FROM registered)"))
	require.NoError(t, err)
	require.Equal(t, []string{"3"}, rows)
}
