package transform_test

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/internal/laketest"
)

var (
	seed   = flag.Uint64("seed", 1, "the seed of the random cases")
	rounds = flag.Int("rounds", 1, "how many times to run through the random cases")
)

// null stands for NULL among the small numbers of a model.
const null = -1 << 30

type row = []int

type lake struct {
	*testing.T
	*rand.Rand
	session *engine.Session
}

// eachRound runs a test on an empty lake, with the next random numbers each time.
func eachRound(t *testing.T, test func(l lake)) {
	t.Parallel()
	session := laketest.Open(t, engine.Config{}).NewSession()
	random := rand.New(rand.NewPCG(*seed, 0))
	for range *rounds {
		test(lake{t, random, session})
	}
}

// value is below limit, or now and then NULL.
func (l lake) value(limit int) int {
	if l.IntN(8) == 0 {
		return null
	}
	return l.IntN(limit)
}

func spell(values ...int) []string {
	texts := make([]string, len(values))
	for i, value := range values {
		texts[i] = fmt.Sprint(value)
		if value == null {
			texts[i] = "NULL"
		}
	}
	return texts
}

func line(values ...int) string { return strings.Join(spell(values...), "|") }

// put replaces a table of integers.
func (l lake) put(name, columns string, rows []row) {
	l.Helper()
	names := strings.Split(columns, ", ")
	var items []string
	for i, name := range names {
		var values []int
		for _, r := range rows {
			values = append(values, r[i])
		}
		items = append(items, fmt.Sprintf("unnest('[%s]'::INT[]) AS %s", strings.Join(spell(values...), ","), name))
	}
	_, err := l.session.Exec(l.Context(), "CREATE OR REPLACE TEMP TABLE "+name+" AS SELECT "+strings.Join(items, ", "))
	require.NoError(l, err)
}

func (l lake) query(sql string) ([]string, error) {
	rows, err := l.session.Query(l.Context(), sql)
	if err != nil {
		return nil, err
	}
	lines, err := laketest.Lines(rows, nil)
	slices.Sort(lines)
	return lines, err
}

func (l lake) expect(want []string, sql string) {
	l.Helper()
	got, err := l.query(sql)
	require.NoError(l, err, sql)
	require.Equal(l, slices.Sorted(slices.Values(want)), got, sql)
}

// nullsLast orders as SQL does by default, in either direction.
func nullsLast(a, b int, descending bool) int {
	switch {
	case a == null || b == null:
		return cmp.Compare(b, a)
	case descending:
		return cmp.Compare(b, a)
	}
	return cmp.Compare(a, b)
}
