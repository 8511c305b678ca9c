package writer

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/duckdb"
	"github.com/flightlake/flightlake/internal/parquet/footer"
)

// encode writes the fields of a group that cannot be copied, as a file of one row group. It has a connection of its
// own, since DuckDB encodes a row group on one thread.
func (w *Writer) encode(ctx context.Context, p *plan, g *group, path string) (*footer.Local, error) {
	conn, err := w.db.Connect()
	if err != nil {
		return nil, err
	}
	var releases []func()
	defer func() {
		conn.Close()
		for _, release := range releases {
			release()
		}
	}()
	var parts []string
	for _, r := range g.runs {
		if r.kept > 0 {
			parts = append(parts, g.keptRows(conn, r))
		}
		if r.updated == 0 {
			continue
		}
		own := slices.DeleteFunc(slices.Clone(g.fields), isLineage)
		rows, err := r.Updates(ctx, r.from, r.to, own)
		if err != nil {
			return nil, err
		}
		releases = append(releases, rows.Release)
		query, err := g.updatedRows(ctx, conn, conn.NewStream(ctx, rows))
		if err != nil {
			return nil, err
		}
		parts = append(parts, query)
	}
	query := strings.Join(parts, " UNION ALL ")
	if g.runs[0].updated > 0 {
		query += " ORDER BY " + types.PositionColumn
	}
	if _, err := conn.Exec(ctx, g.copySQL(p, query, path), nil); err != nil {
		return nil, err
	}
	if err := retype(path, iceberg.NewSchema(0, g.fields...), p.codec); err != nil {
		return nil, err
	}
	f, err := footer.Read(path)
	if err != nil {
		return nil, err
	}
	if f.Rows() != g.rows {
		return nil, fmt.Errorf("a row group came to %d rows where %d were due; nothing was changed", f.Rows(), g.rows)
	}
	if len(f.GroupRows()) != 1 {
		return nil, footer.ErrColumnsDiffer
	}
	return &footer.Local{Path: path, Footer: f}, nil
}

func isLineage(field iceberg.NestedField) bool {
	return field.ID == iceberg.RowIDFieldID || field.ID == iceberg.LastUpdatedSequenceNumberFieldID
}

// keptRows returns a query for the position and the group's fields of a run's rows that stay as they are.
func (g *group) keptRows(conn *duckdb.Conn, r run) string {
	items := []string{types.PositionColumn}
	for _, field := range g.fields {
		name := quote.Name(field.Name)
		if isLineage(field) {
			name = map[bool]string{true: types.RowIDColumn, false: types.SequenceColumn}[field.ID == iceberg.RowIDFieldID] + " AS " + name
		}
		items = append(items, name)
	}
	sql := fmt.Sprintf("SELECT %s FROM (%s) WHERE %s BETWEEN %d AND %d", strings.Join(items, ", "), r.Query, types.PositionColumn, r.from, r.to-1)
	if r.kept < r.to-r.from {
		sql += " AND " + conn.KeepRows(types.PositionColumn, 0, r.Keep)
	}
	return sql
}

// updatedRows is keptRows for a stream from Updates.
func (g *group) updatedRows(ctx context.Context, conn *duckdb.Conn, stream *duckdb.Stream) (string, error) {
	items, next := []string{quote.Name(types.Numbered(0)) + " AS " + types.PositionColumn}, 1
	for _, field := range g.fields {
		value := "NULL" // An updated row takes the sequence number of its commit.
		if field.ID != iceberg.LastUpdatedSequenceNumberFieldID {
			value, next = quote.Name(types.Numbered(next)), next+1
		}
		items = append(items, types.Check(types.Cast(value, types.Of(field.Type)), field)+" AS "+quote.Name(field.Name))
	}
	query := "SELECT " + strings.Join(items, ", ") + " " + stream.Query()
	if !slices.ContainsFunc(g.fields, func(field iceberg.NestedField) bool { return g.required[field.ID] }) {
		return query, nil
	}
	_, err := conn.Exec(ctx, "CREATE TEMP TABLE updates AS "+query, nil) // Of a table, DuckDB knows if it has no NULL.
	return "FROM updates", err
}

func (g *group) copySQL(p *plan, query, path string) string {
	columns := make([]string, len(g.fields))
	for i, field := range g.fields {
		columns[i] = quote.Name(field.Name)
		if !g.required[field.ID] {
			columns[i] = withNullMarks(columns[i]) + " AS " + columns[i]
		}
	}
	options := append([]string{"FORMAT parquet", "FIELD_IDS " + fieldIDs(g.fields, false), fmt.Sprint("ROW_GROUP_SIZE ", math.MaxInt32)}, p.encodingOptions...)
	return fmt.Sprintf("COPY (SELECT %s FROM (%s)) TO %s (%s)", strings.Join(columns, ", "), query, quote.Text(path), strings.Join(options, ", "))
}

// withNullMarks hides from DuckDB that a column may have no NULL, so that it is stored with a mark for each value.
func withNullMarks(column string) string {
	return fmt.Sprintf("(CASE WHEN %s IS NULL THEN NULL ELSE %[1]s END)", column)
}
