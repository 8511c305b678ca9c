package bench

import (
	"database/sql"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/internal/tpch"
)

// loadTPCH makes the tables, and returns the queries.
func loadTPCH(b *testing.B, s *server) []string {
	for _, table := range tpch.Tables {
		s.Rows(fmt.Sprintf("CREATE TABLE %s %s AS %s", table.Name, table.Layout, tpchRows(b, table.Name)))
	}
	queries := s.Rows("SELECT query FROM tpch_queries() ORDER BY query_nr")
	require.Len(b, queries, 22)
	return queries
}

// BenchmarkTPCH runs the 22 queries through Flight, and in embedded DuckDB over the same files.
func BenchmarkTPCH(b *testing.B) {
	s := serve(b)
	var views []string
	for _, table := range tpch.Tables {
		views = append(views, fmt.Sprintf("CREATE VIEW %s AS FROM read_parquet(%s)", table.Name, s.dataFiles(table.Name)))
	}
	queries := loadTPCH(b, s)
	db := embedded(b, views...)
	counts := make([]int64, len(queries))
	compare(b, 7, func() time.Duration {
		return timed(func() {
			for i, query := range queries {
				counts[i] = s.drain(query)
			}
		})
	}, func() time.Duration {
		return timed(func() {
			for i, query := range queries {
				require.Equal(b, counts[i], countRows(b, db, query), "query %d", i+1)
			}
		})
	})
}

func countRows(b *testing.B, db *sql.DB, query string) (count int64) {
	b.Helper()
	rows, err := db.QueryContext(b.Context(), query)
	require.NoError(b, err)
	defer rows.Close()
	for rows.Next() {
		count++
	}
	require.NoError(b, rows.Err())
	return count
}
