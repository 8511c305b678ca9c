package duckdb

import (
	"context"
	"fmt"
	"strings"

	"github.com/flightlake/flightlake/internal/base/types"
)

// Stage runs a query into a temporary table, which spills to disk, and returns the number of rows.
// The name is quoted. Only Unstage can drop the table, because wide rows are stored with their
// padding, behind a view: a scan needs all 2,048 rows of a chunk in memory at once.
func (conn *Conn) Stage(ctx context.Context, name, query string, params Params) (int64, error) {
	if !conn.SuspectsWideRows() {
		return conn.Exec(ctx, "CREATE TEMP TABLE "+name+" AS "+query, params)
	}
	return conn.stageMeasured(ctx, name, query, params)
}

// Stage is Conn.Stage for the stream's rows. It measures all of a long stream, whose end may be unlike its start.
func (s *Stream) Stage(ctx context.Context, name string) (rows int64, err error) {
	if s.Short() {
		return s.conn.Stage(ctx, name, s.Query(), nil)
	}
	return s.conn.stageMeasured(ctx, name, s.Query(), nil)
}

func (conn *Conn) stageMeasured(ctx context.Context, name, query string, params Params) (int64, error) {
	p := conn.newPadding()
	rows, err := conn.Exec(ctx, "CREATE TEMP TABLE "+name+" AS "+p.around(query), params)
	if err != nil {
		return 0, err
	}
	fillers := p.fillers.Load()
	conn.padded[name] = fillers > 0
	if fillers == 0 {
		return rows, conn.execAll(ctx, "ALTER TABLE "+name+" DROP COLUMN "+fillerColumn)
	}
	padded := paddedName(name)
	return rows - fillers, conn.execAll(ctx,
		"ALTER TABLE "+name+" RENAME TO "+padded,
		fmt.Sprintf("CREATE TEMP VIEW %s AS SELECT * EXCLUDE (%[2]s) FROM %[3]s WHERE %[2]s = 0", name, fillerColumn, padded))
}

// Unstage drops what Stage has made.
func (conn *Conn) Unstage(ctx context.Context, name string) error {
	if !conn.padded[name] {
		return conn.execAll(ctx, "DROP TABLE "+name)
	}
	delete(conn.padded, name)
	return conn.execAll(ctx, "DROP VIEW "+name, "DROP TABLE "+paddedName(name))
}

// WithoutMask calls use with a query for those rows of a staged table whose bit in a mask is clear.
// The column number has a row's place in the mask, from 1. Bit 0 must be set: it stands for the fillers.
//
// That makes the mask the only condition. DuckDB then tests it in the scan, and reads no other row's texts.
func (conn *Conn) WithoutMask(name, number string, mask []byte, use func(query string) error) error {
	id := register(&masks{mask})
	defer objects.Delete(id)
	if conn.padded[name] {
		name = paddedName(name)
	}
	return use(fmt.Sprintf("FROM %s WHERE NOT %s(%d, 0, coalesce(%s, 0))", name, maskFunction, id, number))
}

func paddedName(name string) string {
	return strings.TrimSuffix(name, `"`) + types.Hidden + `padded"`
}

func (conn *Conn) execAll(ctx context.Context, statements ...string) error {
	for _, statement := range statements {
		if _, err := conn.Exec(ctx, statement, nil); err != nil {
			return err
		}
	}
	return nil
}
