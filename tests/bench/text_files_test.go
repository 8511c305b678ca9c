package bench

import (
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/flightlake/flightlake/internal/base/quote"
)

// BenchmarkReadText shows what it costs that no guess about a text file changes a value. DuckDB alone makes no such checks.
func BenchmarkReadText(b *testing.B) {
	s := serve(b)
	db := embedded(b, `CREATE TABLE t AS SELECT range AS id, (range * 7919 % 100000 / 100)::DOUBLE AS price, DATE '2020-01-01' + (range % 900)::INT AS day,
		TIMESTAMP '2020-01-01' + to_seconds(range) AS seen, md5(range::VARCHAR) AS code FROM range(1_000_000)`)
	for _, format := range []string{"csv", "json"} {
		file := quote.Text(filepath.Join(s.shared, "rows."+format))
		execute(b, db, "COPY t TO "+file)
		query := func(options string) string {
			return fmt.Sprintf("SELECT max(COLUMNS(*))::VARCHAR FROM read_%s(%s%s)", format, file, options)
		}
		duckDB := func(name, options string) contender {
			return contender{name: name, run: func(int) (time.Duration, answer) { return askEmbedded(b, db, query(options)) }}
		}
		race(b, "read_"+format, 3, s.asking(query("")), duckDB("DuckDB", ""), duckDB("DuckDB sampling all rows", ", sample_size = -1"))
	}
}
