package sqlite

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/catalog/jdbc"
)

// withFile opens a catalog file that must exist, whichever warehouse it is for.
func withFile(path string, use func(*sql.DB) error) error {
	if _, err := os.Stat(path); err != nil {
		return fault.NotFound.Errorf("there is no catalog at %s", path)
	}
	db, err := sql.Open("sqlite", dataSource(path))
	if err != nil {
		return err
	}
	if err := errors.Join(use(db), db.Close()); err != nil {
		return fmt.Errorf("catalog %s: %w", path, err)
	}
	return nil
}

// CopyFile writes one state of a catalog file, which may be in use, to a path that is free.
func CopyFile(ctx context.Context, path, to string) error {
	return withFile(path, func(db *sql.DB) error {
		_, err := db.ExecContext(ctx, "VACUUM INTO ?", to)
		return err
	})
}

// Contents returns the warehouse that a catalog file was made for, and its entries, without metadata.
func Contents(ctx context.Context, path string) (home string, entries []*catalog.Table, err error) {
	err = withFile(path, func(db *sql.DB) error {
		var version int
		if err := db.QueryRowContext(ctx, `SELECT w.value, v.value FROM flightlake_state w, flightlake_state v
			WHERE w.key = 'warehouse' AND v.key = 'layout_version'`).Scan(&home, &version); err != nil {
			return err
		}
		state, err := jdbc.ReadPointers(ctx, db, catalog.Name)
		for _, schema := range slices.Sorted(maps.Keys(state)) {
			for _, name := range slices.Sorted(maps.Keys(state[schema])) {
				entries = append(entries, &catalog.Table{Ident: catalog.Ident{Schema: schema, Name: name}, Version: state[schema][name].Location})
			}
		}
		return cmp.Or(checkLayout(version), err)
	})
	return home, entries, err
}

// Rehome gives a catalog file, all at once, another warehouse and other versions of its entries.
func Rehome(ctx context.Context, path, home string, versions map[catalog.Ident]string) error {
	return withFile(path, func(db *sql.DB) error {
		tx, err := db.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		defer tx.Rollback()
		for ident, version := range versions {
			if _, err := tx.ExecContext(ctx, "UPDATE iceberg_tables SET previous_metadata_location = NULL, metadata_location = $4"+jdbc.ThatTable,
				catalog.Name, ident.Schema, ident.Name, version); err != nil {
				return err
			}
		}
		if _, err := tx.ExecContext(ctx, "UPDATE flightlake_state SET value = ? WHERE key = 'warehouse'", home); err != nil {
			return err
		}
		return tx.Commit()
	})
}
