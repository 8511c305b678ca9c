package tests

import (
	"cmp"
	"database/sql"
	"flag"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/laketest"
	"github.com/flightlake/flightlake/internal/plan/prune"
)

var pruningTables = flag.Int("tables", 0, "how many random tables to query, each from the next seed, in place of the usual number")

const (
	// A table is asked 3 × (160 + 24) + 12 + 40 + 2 × 8 = 620 things: each condition p as p, NOT p and p IS NULL, and the queries.
	conditionsPerTable, queriesPerTable, countsPerTable = 160, 12, 8
	formulasPerTable, runTimeQueriesPerTable            = 24, 40
	conditionsPerStatement                              = 8
	// disagreement is in each report of a wrong answer.
	disagreement = "wrong answer"
)

// telling seeds have nanoseconds at the end of a partition, a struct around a small LIMIT, and a TRY_CAST of a struct's field.
var telling = []int{99, 286, 327}

// pruningCase is a table with a history, and what to ask it.
type pruningCase struct {
	setup               []mirrored
	conditions, queries []string
	// counts are queries of one column, which manifests may answer if they are sent as they are.
	counts []string
}

func drawPruningCase(t *rapid.T) (c pruningCase) {
	setZone := func() { c.setup = append(c.setup, alike("SET TimeZone = '"+pick(t, "zone", zones...)+"'")) }
	properties, more := pick(t, "mode", configurations[2:]...).properties, rareKinds
	if strings.Contains(properties, "'3'") {
		more = slices.Concat(more, version3Kinds, version3Kinds)
	} else if properties == configurations[0].properties && oneIn(t, "version 1", 3) {
		properties = "'format-version' = '1'"
	}
	table := drawTable(t, more...)
	metrics := pick(t, "metrics", "truncate(16)", "truncate(16)", "truncate(2)", "truncate(1)", "full", "counts", "none")
	setZone()
	c.setup = append(c.setup, table.creation(properties+", 'write.metadata.metrics.default' = '"+metrics+"'"))
	for commit := range 3 {
		if commit > 0 && !strings.Contains(properties, "'1'") && oneIn(t, "evolved", 2) {
			c.setup = append(c.setup, table.alter(t, fmt.Sprint("added", commit))...)
		}
		ids := []int{4 * commit, 4*commit + 1, 4*commit + 2, 4*commit + 3}
		c.setup = append(c.setup, alike("INSERT INTO t "+table.rows(t, ids[:1+below(t, "rows", len(ids))]...)))
	}
	if oneIn(t, "deletes", 2) {
		c.setup = append(c.setup, alike("DELETE FROM t WHERE id % 4 = 1"))
	}
	if oneIn(t, "one manifest", 4) {
		c.setup = append(c.setup, mirrored{lake: "CALL rewrite_manifests('t')"})
	}
	setZone()
	for range conditionsPerTable {
		c.conditions = append(c.conditions, table.predicate(t, "a", pick(t, "depth", 0, 0, 0, 0, 0, 0, 0, 1, 1, 2)))
	}
	for range queriesPerTable {
		c.queries = append(c.queries, table.queryOf(t, queryShapes))
	}
	for range countsPerTable {
		c.counts = append(c.counts, table.count(t))
	}
	for range runTimeQueriesPerTable {
		c.queries = append(c.queries, table.queryOf(t, runTimeShapes))
	}
	for range countsPerTable {
		c.counts = append(c.counts, table.extremes(t))
	}
	for range formulasPerTable {
		c.conditions = append(c.conditions, table.formula(t))
	}
	return c
}

// warmed leaves a third of the seeds cold. The others get a key, and are warmed at the end or after the first insert.
func (c pruningCase) warmed(seed int) pruningCase {
	if seed%3 == 0 {
		return c
	}
	key := []string{"id", "c0", "c1"}[seed/3%3]
	c.setup[1].lake = strings.Replace(c.setup[1].lake, "'write.metadata", "'flightlake.keys' = '"+key+"', 'write.metadata", 1)
	c.setup = slices.Insert(c.setup, map[int]int{1: len(c.setup), 2: 3}[seed%3], mirrored{lake: "CALL warm_table('t')"})
	return c
}

// TestPrunedQueriesAgreeWithDuckDB has a subtest for each seed from -seed on, which depends on no other.
// So -seed and -tables repeat a failure, resume a run, or split one over processes.
func TestPrunedQueriesAgreeWithDuckDB(t *testing.T) {
	t.Parallel()
	var seeds []int
	for i := range cmp.Or(*pruningTables, sized(2, 2020)) {
		seeds = append(seeds, int(*seed)+i)
	}
	if *pruningTables == 0 && !*full {
		seeds = append(seeds, telling...)
	}
	var last engine.QueryStats
	lake := laketest.Open(t, engine.Config{Threads: 1, OnQuery: func(stats engine.QueryStats) { last = stats }})
	check := pruningCheck{pruned: lake.NewSession(), whole: lake.NewSession(), oracle: openOracle(t), last: &last}
	require.NoError(t, check.whole.Set(t.Context(), "file_pruning", "false"))
	require.NoError(t, check.whole.Set(t.Context(), "hot_cache", "false"))
	_, err := check.oracle.ExecContext(t.Context(), "SET threads = 1")
	require.NoError(t, err)
	started := time.Now()
	for i, current := range seeds {
		t.Run(fmt.Sprint("seed=", current), func(t *testing.T) { check.run(t, rapid.Custom(drawPruningCase).Example(current).warmed(current)) })
		if (i+1)%20 == 0 || i+1 == len(seeds) {
			t.Logf("seeds %d to %d in %v: %d predicates, of which %d chose some rows but not all, and %d queries; %d of %d files pruned; %d statements that DuckDB itself fails",
				*seed, current, time.Since(started).Round(time.Second), check.predicates, check.selective, check.queries, check.files-check.scanned, check.files, check.excused)
		}
	}
	if len(seeds) > 4 { // One table may have nothing to prune by.
		require.Greater(t, check.files-check.scanned, check.files/5, "too few files were pruned for agreement to mean much")
	}
}

// pruningCheck asks a session that prunes, one that does not, and plain DuckDB.
type pruningCheck struct {
	pruned, whole *engine.Session
	oracle        *sql.DB
	last          *engine.QueryStats

	predicates, selective, queries, excused int
	files, scanned                          int64
}

func (c *pruningCheck) run(t *testing.T, drawn pruningCase) {
	defer func() {
		if t.Failed() {
			for _, step := range drawn.setup {
				t.Log(step.lake + ";")
			}
		}
	}()
	for _, step := range drawn.setup {
		_, err := c.pruned.Exec(t.Context(), step.lake)
		require.NoError(t, err, step.lake)
		if step.oracle != "" {
			_, err = c.oracle.ExecContext(t.Context(), step.oracle)
			require.NoError(t, err, step.oracle)
		}
	}
	require.NoError(t, c.whole.Set(t.Context(), "TimeZone", c.pruned.Settings()["timezone"]))
	c.checkConditions(t, drawn.conditions)
	for _, query := range append(mapped(drawn.queries, func(_ int, query string) string { return asText(query) }), drawn.counts...) {
		got, answered := c.askPruned(t, query, false)
		if !answered {
			continue
		}
		want := askOracle(t, c.oracle, query)
		assert.ElementsMatch(t, want, got, "%s: %s", disagreement, query)
		assert.ElementsMatch(t, want, askSession(t, c.whole, query), "%s with pruning off: %s", disagreement, query)
		c.queries++
	}
}

// checkConditions gives each predicate a scan of its own where it may prune. The other two sides
// compute all of them for every row, so no filter reaches their scans.
func (c *pruningCheck) checkConditions(t *testing.T, conditions []string) {
	onePass := "SELECT id, concat_ws('', " + strings.Join(mapped(conditions, func(_ int, p string) string { return "coalesce(" + p + "::INTEGER, 2)" }), ", ") + ") AS outcomes FROM t a ORDER BY id"
	rows := askOracle(t, c.oracle, "SELECT id || '|' || outcomes FROM ("+onePass+")")
	assert.Equal(t, rows, askSession(t, c.whole, onePass), "%s with pruning off: %s", disagreement, onePass)
	for first := 0; first < len(conditions); first += conditionsPerStatement {
		var predicates []string
		for _, p := range conditions[first : first+conditionsPerStatement] {
			predicates = append(predicates, "NOT "+p, p, p+" IS NULL") // In the order of their outcomes.
		}
		got := c.filter(t, predicates, first/conditionsPerStatement%4 == 3)
		if got == nil {
			continue
		}
		want := make([][]string, len(predicates))
		var all []string
		for _, row := range rows {
			id, outcomes, _ := strings.Cut(row, "|")
			all = append(all, id)
			for i, outcome := range outcomes[first : first+conditionsPerStatement] {
				want[3*i+int(outcome-'0')] = append(want[3*i+int(outcome-'0')], id)
			}
		}
		for i, predicate := range predicates {
			assert.ElementsMatch(t, want[i], got[i], "%s: %s", disagreement, predicate)
			if i%3 == 2 {
				assert.ElementsMatch(t, all, slices.Concat(got[i-2:i+1]...), "%s: the three outcomes do not add up: %s", disagreement, predicate)
			}
			c.predicates++
			if len(want[i]) > 0 && len(want[i]) < len(all) {
				c.selective++
			}
		}
	}
}

// filter returns the ids that each predicate chooses, or nil if DuckDB itself fails on one.
func (c *pruningCheck) filter(t *testing.T, predicates []string, bound bool) [][]string {
	query := strings.Join(mapped(predicates, func(i int, p string) string { return fmt.Sprintf("SELECT %d, id FROM t a WHERE %s", i, p) }), " UNION ALL ")
	rows, answered := c.askPruned(t, query, bound)
	if !answered {
		return nil
	}
	ids := make([][]string, len(predicates))
	for _, row := range rows {
		number, id, _ := strings.Cut(row, "|")
		i, err := strconv.Atoi(number)
		require.NoError(t, err)
		ids[i] = append(ids[i], id)
	}
	return ids
}

func mapped(texts []string, f func(int, string) string) (results []string) {
	for i, text := range texts {
		results = append(results, f(i, text))
	}
	return results
}

var typedConstant = regexp.MustCompile(`'([^']*)'::(\w+)`)

// withParameters makes a parameter of each constant: one of its own type where Go has that, and else text to cast.
func withParameters(query string) (_ string, args []any) {
	query = typedConstant.ReplaceAllStringFunc(query, func(constant string) string {
		parts := typedConstant.FindStringSubmatch(constant)
		name := fmt.Sprint("$", len(args)+1)
		if n, err := strconv.ParseInt(parts[1], 10, 64); err == nil && parts[2] == "BIGINT" {
			args = append(args, n)
		} else if x, err := strconv.ParseFloat(parts[1], 64); err == nil && parts[2] == "DOUBLE" {
			args = append(args, x)
		} else {
			args = append(args, parts[1])
			if parts[2] != "VARCHAR" {
				name += "::" + parts[2]
			}
		}
		return name
	})
	return query, args
}

// askPruned lets a query fail only as it does in plain DuckDB, over a Parquet file with the same rows.
func (c *pruningCheck) askPruned(t *testing.T, query string, bound bool) (_ []string, answered bool) {
	sent, args := query, []any(nil)
	if bound {
		sent, args = withParameters(query)
	}
	lines, err := laketest.Lines(c.pruned.Query(prune.Eagerly(t.Context()), sent, args...))
	if err == nil {
		c.files, c.scanned = c.files+c.last.FilesTotal, c.scanned+c.last.FilesScanned
		return lines, true
	}
	file := quote.Text(filepath.Join(t.TempDir(), "t.parquet"))
	plain := openOracle(t) // An internal error ends an instance.
	_, copyErr := c.oracle.ExecContext(t.Context(), "COPY t TO "+file)
	require.NoError(t, copyErr)
	_, plainErr := plain.ExecContext(t.Context(), "SET TimeZone = "+quote.Text(c.pruned.Settings()["timezone"])+"; CREATE VIEW t AS FROM "+file+"; "+query)
	require.ErrorContains(t, plainErr, err.Error(), "%s\nsaid: %v", query, err)
	t.Logf("DuckDB itself fails: %v", err)
	c.excused++
	return nil, false
}

func askSession(t *testing.T, session *engine.Session, query string) []string {
	lines, err := laketest.Lines(session.Query(t.Context(), query))
	require.NoError(t, err, query)
	return lines
}

func askOracle(t *testing.T, oracle *sql.DB, query string) (lines []string) {
	rows, err := oracle.QueryContext(t.Context(), query)
	require.NoError(t, err, query)
	defer rows.Close()
	for rows.Next() {
		lines = append(lines, "")
		require.NoError(t, rows.Scan(&lines[len(lines)-1]))
	}
	require.NoError(t, rows.Err(), query)
	return lines
}
