package pgsync

import (
	"context"
	"errors"
	"strings"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/quote"
)

// Query is a query on a PostgreSQL server that is yet to run. Its columns get the types that sync would give them.
type Query struct {
	conn    *pgx.Conn
	sql     string
	columns []column
}

// elementSQL finds the type of an array's elements, or of a domain's values among them.
const elementSQL = `
	SELECT coalesce(nullif(e.typbasetype, 0), e.oid, t.oid), CASE WHEN e.oid IS NULL THEN 0 WHEN e.typdelim = ',' THEN 1 ELSE 2 END
	FROM pg_type t LEFT JOIN pg_type e ON e.oid = t.typelem AND t.typinput = 'array_in'::regproc WHERE t.oid = $1`

// OpenQuery connects and has the server check a query, in a transaction that can only read. The caller closes it.
func OpenQuery(ctx context.Context, conninfo, sql string) (_ *Query, err error) {
	config, err := parseConninfo(conninfo)
	if err != nil {
		return nil, err
	}
	config.ConnConfig.BuildFrontend = bulkFrontend
	delete(config.ConnConfig.RuntimeParams, "row_security") // A query sees what its user may.
	config.ConnConfig.RuntimeParams["standard_conforming_strings"] = "on"
	q := &Query{sql: strings.TrimRight(sql, "; \t\r\n")}
	if q.conn, err = pgx.ConnectConfig(ctx, config.ConnConfig); err != nil {
		return nil, fault.Unavailable.Errorf("%w", err)
	}
	if err := q.describe(ctx); err != nil {
		q.Close()
		return nil, Refusal(err)
	}
	return q, nil
}

func (q *Query) describe(ctx context.Context) error {
	if _, err := q.conn.Exec(ctx, "BEGIN READ ONLY"); err != nil {
		return err
	}
	described, err := q.conn.Prepare(ctx, "", q.sql)
	if err != nil {
		return err
	}
	if len(described.Fields) == 0 {
		return fault.Invalid.Errorf("the query returns no column")
	}
	for _, field := range described.Fields {
		var base uint32
		var dimensions int32
		if err := q.conn.QueryRow(ctx, elementSQL, field.DataTypeOID).Scan(&base, &dimensions); err != nil {
			return err
		}
		if quote.Match(field.Name, namesOf(q.columns)) >= 0 {
			return fault.Invalid.Errorf("the query has two columns named %q; rename one with AS", field.Name)
		}
		q.columns = append(q.columns, column{Name: field.Name, Declared: "text", Type: lakeType(base, field.TypeModifier, dimensions)})
	}
	return nil
}

// Refusal gives a PostgreSQL error its fault class. It returns any other error unchanged.
func Refusal(err error) error {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		return fault.Invalid.Errorf("PostgreSQL: %s", refusal.Message)
	}
	return err
}

// Texts runs the query, once. If empty is set, it gives the columns and runs nothing.
func (q *Query) Texts(ctx context.Context, empty bool) (array.RecordReader, error) {
	if empty {
		return newTexts(q.columns).reader(func() (bool, error) { return false, nil })
	}
	lines, err := copyOut(ctx, q.conn, q.sql, q.columns, nil)
	if err != nil {
		return nil, err
	}
	return lines.reader(lines.next)
}

// Converted returns the query that gives the rows their names and types, given one for the Texts.
func (q *Query) Converted(texts string) string {
	cells := make([]string, len(q.columns))
	for i := range cells {
		cells[i] = cell(i)
	}
	return "SELECT " + convertAll(q.columns) + " FROM (" + texts + ") AS texts(" + strings.Join(cells, ", ") + ")"
}

// Close closes the connection.
func (q *Query) Close() { hangUp(q.conn) }
