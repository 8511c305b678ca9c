package bench

import (
	"database/sql"
	"fmt"
	"hash/crc32"
	"math"
	"strconv"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/render"
)

// answer sums up each result of a round, in a way that neither the order of rows nor an engine's choice of numeric types changes.
type answer []digest

// digest has a checksum of each row's texts and whole numbers, and the sum of the fractions, weighted by that.
type digest struct {
	rows, exact int64
	numbers     float64
}

func digestOf(rows [][]string) (d digest) {
	for _, row := range rows {
		exact, fractions := "", 0.0
		for _, cell := range row {
			if number, err := strconv.ParseFloat(cell, 64); err != nil {
				exact += cell + "|"
			} else if number == math.Trunc(number) || math.IsNaN(number) {
				exact += fmt.Sprint(number, "|")
			} else {
				fractions += number
			}
		}
		sum := int64(crc32.ChecksumIEEE([]byte(exact)))
		d = digest{d.rows + 1, d.exact + sum, d.numbers + fractions*float64(1+sum%7)}
	}
	return d
}

// matches allows for the last digits of fractions: Spark keeps six decimals of a quotient.
func (d digest) matches(other digest) bool {
	return d.rows == other.rows && d.exact == other.exact && math.Abs(d.numbers-other.numbers) <= 1e-5+1e-9*math.Abs(d.numbers)
}

func (want answer) require(b *testing.B, got answer, format string, args ...any) {
	b.Helper()
	who := fmt.Sprintf(format, args...)
	require.Len(b, got, len(want), who)
	for i, d := range want {
		require.True(b, d.matches(got[i]), "%s, result %d: want %+v, got %+v", who, i+1, d, got[i])
	}
}

// ask times queries to the arrival of their last rows.
func (s *server) ask(queries ...string) (took time.Duration, a answer) {
	schemas, results := make([]*arrow.Schema, len(queries)), make([][]arrow.RecordBatch, len(queries))
	took = timed(func() {
		for i, query := range queries {
			rows, err := s.Query(s.b.Context(), query)
			require.NoError(s.b, err)
			schemas[i] = rows.Schema()
			for ; rows.Next(); results[i] = append(results[i], rows.RecordBatch()) {
				rows.RecordBatch().Retain()
			}
			require.NoError(s.b, rows.Err())
			rows.Release()
		}
	})
	for i, batches := range results {
		rows, err := array.NewRecordReader(schemas[i], batches)
		require.NoError(s.b, err)
		cells, err := render.Cells(rows)
		require.NoError(s.b, err)
		a = append(a, digestOf(cells))
	}
	return took, a
}

// askEmbedded is ask for DuckDB's own driver.
func askEmbedded(b *testing.B, db *sql.DB, queries ...string) (took time.Duration, a answer) {
	results := make([][][]any, len(queries))
	took = timed(func() {
		for i, query := range queries {
			results[i] = scanAll(b, db, query)
		}
	})
	for _, rows := range results {
		cells := make([][]string, len(rows))
		for i, row := range rows {
			for _, value := range row {
				if day, ok := value.(time.Time); ok {
					value = day.Format(time.DateOnly)
				} else if value == nil {
					value = "NULL"
				}
				cells[i] = append(cells[i], fmt.Sprint(value))
			}
		}
		a = append(a, digestOf(cells))
	}
	return took, a
}

func scanAll(b *testing.B, db *sql.DB, query string) (all [][]any) {
	rows, err := db.QueryContext(b.Context(), query)
	require.NoError(b, err)
	defer rows.Close()
	columns, err := rows.Columns()
	require.NoError(b, err)
	for places := make([]any, len(columns)); rows.Next(); {
		row := make([]any, len(columns))
		for i := range row {
			places[i] = &row[i]
		}
		require.NoError(b, rows.Scan(places...))
		all = append(all, row)
	}
	require.NoError(b, rows.Err())
	return all
}

// contents is the answer of a write: a checksum of the rows that it leaves in a table, or in Parquet files.
// It reads them cold, so that checking a table does not warm it.
func (s *server) contents(from string) answer {
	_, a := s.cold().ask("SELECT count(*), 'x' || sum(hash(t)) FROM " + from + " AS t")
	return a
}

// contentsAt is contents for a peer's table.
func (s *server) contentsAt(metadata string) answer {
	s.Rows("DROP TABLE IF EXISTS theirs; CALL register_table('theirs', " + quote.Text(metadata) + ")")
	return s.contents("theirs")
}
