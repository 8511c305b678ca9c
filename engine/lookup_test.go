package engine_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/scalar"
	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/laketest"
)

// A lookup is planned without DuckDB's optimizer. With "AND true" it is no lookup, and so shows what is right.
func TestLookupsAgreeWithOtherQueries(t *testing.T) {
	s := newSession(t)
	s.rows(`CREATE TABLE t PARTITIONED BY (n) AS
			SELECT range AS id, range::INT AS n, '0' || range AS name, DATE '1970-01-01' + range::INT AS day, range / 2 AS half, {'id': 1} AS s FROM range(4);
		CREATE VIEW shifted AS SELECT id + 1 AS id FROM t;
		SET TimeZone = 'Asia/Tokyo'; CREATE TABLE zoned AS SELECT 1 AS id, now() AS ts, uuid() AS u, 1.5 AS d`)
	outcome := func(sql string, args []any) string {
		statements, err := s.Parse(t.Context(), sql)
		require.NoError(t, err)
		schema, _ := statements[0].Describe(t.Context())
		parameters, err := statements[0].DescribeParameters(t.Context())
		require.NoError(t, err)
		lines, err := laketest.Lines(s.Query(t.Context(), sql, args...))
		if err != nil { // The message quotes a value from whichever file was read first.
			return fmt.Sprint(schema, parameters, fault.KindOf(err))
		}
		all := s.Queries()
		last := slices.MaxFunc(all, func(a, b engine.QueryStats) int { return int(a.ID - b.ID) })
		if len(lines) == 0 { // The optimizer may or may not see that no file is needed.
			last.FilesScanned = 0
		}
		return fmt.Sprint(schema, parameters, lines, last.FilesScanned)
	}
	check := func(sql string, args ...any) {
		require.Equal(t, outcome(sql+" AND true", args), outcome(sql, args), "%s with %v", sql, args)
	}
	for sql := range strings.Lines(`FROM t WHERE id = 1
		FROM t WHERE id = 2
		FROM t WHERE id = 002
		FROM t WHERE id = '2'
		FROM t WHERE id = 2.0
		FROM t WHERE n = 4294967297
		FROM t WHERE id = 18446744073709551617
		FROM t WHERE name = '01'
		FROM t WHERE name = '02'
		FROM t WHERE name = 0002
		FROM t WHERE name = '0''1'
		FROM t WHERE id = 1 AND n = 1
		FROM t WHERE id = 1 AND n = 2
		FROM t WHERE half = 1
		FROM t WHERE s.id = 1
		FROM t AS s WHERE s.id = 1
		FROM t AS u(n, id, day) WHERE day = '01'
		SELECT id AS n, t.name, id FROM t WHERE t.n = 3
		SELECT half AS id FROM t WHERE id = 1
		SELECT ID FROM t WHERE Id = 1
		SELECT * EXCLUDE (s) FROM t WHERE id = 1
		SELECT missing FROM t WHERE id = 1
		FROM shifted WHERE id = 1
		FROM zoned WHERE id = 1`) {
		check(sql)
	}
	for _, column := range []string{"id", "n", "name", "day", "half"} {
		for _, value := range []any{nil, 1, int32(2), 1<<32 + 1, 1.5, true, "01", "1970-01-02", scalar.NewDate32Scalar(3)} {
			check("SELECT id, name FROM t WHERE "+column+" = ?", value)
		}
	}
}
