package duckdb

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestATallyCountsEveryRowWhateverReadsIt(t *testing.T) {
	conn := connect(t, open(t, Config{}))
	_, err := conn.Exec(t.Context(), `CREATE TABLE t AS SELECT range AS id, [range, 1]::INT[2] AS "a b", {x: range} AS s FROM range(300000)`, nil)
	require.NoError(t, err)
	for reader, want := range map[string]string{
		`SELECT count(*) FROM (%s)`:                                                    "200000",
		`SELECT max("a b"[1] + s.x) FROM (%s) WHERE id < 3`:                            "4",
		`SELECT count(*) FROM (%s) JOIN (VALUES (1), (4)) v(id) USING (id)`:            "2",
		`SELECT id FROM (%s) ORDER BY id LIMIT 1`:                                      "1",
		`SELECT count(*) FROM (FROM (%s) QUALIFY count(*) OVER (PARTITION BY id) = 1)`: "200000",
	} {
		for class, counts := range map[string][3]int64{"0": {200000}, "id % 3": {0, 100000, 100000}} {
			tally := conn.NewTally()
			rows, err := conn.Strings(t.Context(), fmt.Sprintf(reader, tally.Around("FROM t WHERE id % 3 > 0", class)), nil)
			require.NoError(t, err, reader)
			require.Equal(t, want, rows[0][0].String, reader)
			require.Equal(t, counts, [3]int64{tally.Count(0), tally.Count(1), tally.Count(2)}, reader)
		}
	}
}
