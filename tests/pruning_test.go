package tests

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/flightsrv"
	"github.com/flightlake/flightlake/internal/laketest"
)

// Each shape takes a predicate on the alias a, and one on b.
var queryShapes = []string{
	"FROM t a WHERE %[1]s",
	"FROM t a WHERE %[1]s",
	"FROM t a WHERE %[1]s",
	"SELECT a.id AS x, b.id AS y FROM t a JOIN t b ON a.c0 = b.c0 WHERE %[1]s AND %[2]s",
	"SELECT a.id AS x, b.id AS y FROM t a LEFT JOIN t b ON a.id = b.id + 1 AND %[1]s AND %[2]s",
	"SELECT a.id AS x, b.id AS y FROM t a FULL JOIN t b ON a.id = b.id + 1 WHERE %[1]s",
	"WITH c AS (FROM t) SELECT id FROM c a WHERE %[1]s UNION ALL SELECT id FROM c b WHERE %[2]s",
	"WITH c AS NOT MATERIALIZED (FROM t) SELECT id FROM c a WHERE %[1]s UNION ALL SELECT id FROM c",
	"SELECT id FROM t a WHERE %[1]s AND NOT EXISTS (FROM t b WHERE b.id = a.id + 1 AND %[2]s)",
	"SELECT id, n FROM (SELECT *, count(*) OVER (PARTITION BY id %% 2) AS n FROM t) a WHERE %[1]s",
}

func TestPrunedQueriesAgreeWithDuckDB(t *testing.T) {
	t.Parallel()
	p := newPair(t, laketest.Dial(t, laketest.Start(t, engine.Config{}, flightsrv.Config{}).Address))
	var queries, pruned int
	rapid.Check(t, func(t *rapid.T) {
		table, zone := drawTable(t), func() string {
			return "SET TimeZone = '" + pick(t, "zone", "UTC", "America/Los_Angeles", "Pacific/Kiritimati") + "'"
		}
		p.onBoth(t, zone())
		p.create(t, table, "'write.metadata.metrics.default' = '"+pick(t, "metrics", "truncate(16)", "truncate(1)", "none")+"'")
		for commit := range 4 {
			p.onBoth(t, "INSERT INTO t "+table.rows(t, 4*commit, 4*commit+1, 4*commit+2, 4*commit+3))
		}
		p.agree(t, "FROM t")
		p.onBoth(t, zone())
		for range 20 {
			query := fmt.Sprintf(pick(t, "query", queryShapes...), table.predicate(t, "a", pick(t, "depth", 0, 0, 1, 2)), table.predicate(t, "b", 1))
			p.agree(t, query)
			scan := strings.Split(p.onLake(t, "EXPLAIN SCAN "+query)[0], "|")
			if queries++; scan[len(scan)-2] != scan[len(scan)-3] {
				pruned++
			}
		}
	})
	t.Logf("%d of %d queries left out a file", pruned, queries)
	require.Greater(t, pruned, queries/4, "too few queries were pruned for their agreement to mean much")
}
