package duckdb

import (
	"context"
	"database/sql"
	"strings"

	"github.com/apache/arrow-go/v18/arrow/array"
)

// Strings runs a query with a small result, and returns its rows with each value cast to text.
func (conn *Conn) Strings(ctx context.Context, query string, params Params) ([][]sql.NullString, error) {
	return conn.Varchars(ctx, "SELECT CAST(COLUMNS(*) AS VARCHAR) FROM ("+query+")", params)
}

// Varchars is Strings for a statement that cannot be a subquery, and whose columns are all VARCHAR.
func (conn *Conn) Varchars(ctx context.Context, statement string, params Params) ([][]sql.NullString, error) {
	rows, err := conn.Query(ctx, statement, params)
	if err != nil {
		return nil, err
	}
	defer rows.Release()
	var result [][]sql.NullString
	for rows.Next() {
		batch := rows.RecordBatch()
		for i := range int(batch.NumRows()) {
			row := make([]sql.NullString, batch.NumCols())
			for j, column := range batch.Columns() {
				if text := column.(*array.String); text.IsValid(i) {
					row[j] = sql.NullString{String: strings.Clone(text.Value(i)), Valid: true}
				}
			}
			result = append(result, row)
		}
	}
	return result, rows.Err()
}
