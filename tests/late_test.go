package tests

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/flightsrv"
	"github.com/flightlake/flightlake/internal/laketest"
)

// feed is a source's events. An event's index is its sequence.
type feed []event

// drawFeed returns events on any days. Only with ties can a key have two on one day.
func drawFeed(t *rapid.T, ties bool) (f feed) {
	for range rapid.IntRange(4, 14).Draw(t, "events") {
		e := event{pick(t, "key", "1", "NULL"), pick(t, "value", "1", "2", "NULL"), oneIn(t, "deletes", 4), rapid.IntRange(0, 7).Draw(t, "day")}
		if ties || !slices.ContainsFunc(f, func(other event) bool { return other.key == e.key && other.day == e.day }) {
			f = append(f, e)
		}
	}
	return f
}

// deliver returns the sources of some batches that have every event at least once, in any order.
func (f feed) deliver(t *rapid.T) (sources []string) {
	batches := make([][]string, rapid.IntRange(2, 5).Draw(t, "batches"))
	for sequence, e := range f {
		for range pick(t, "copies", 1, 1, 2, 3) {
			i := rapid.IntRange(0, len(batches)-1).Draw(t, "batch")
			batches[i] = append(batches[i], fmt.Sprintf("(%s::INT, %s::INT, %t, %s, %d)", e.key, e.value, e.deletes, dayOf(e.day), sequence))
		}
	}
	for _, rows := range batches {
		if rows != nil {
			sources = append(sources, "(FROM (VALUES "+strings.Join(rapid.Permutation(rows).Draw(t, "order"), ", ")+") AS s(k, v, gone, day, lsn))")
		}
	}
	return sources
}

// latest returns key|value for each key whose last event is no delete.
func (f feed) latest() (rows []string) {
	for i, e := range f {
		if !e.deletes && !slices.ContainsFunc(f[i+1:], func(later event) bool { return later.key == e.key }) {
			rows = append(rows, e.key+"|"+e.value)
		}
	}
	return rows
}

// history returns what the events do in the order of their days. On one day, a key's last event wins.
func (f feed) history() ledger {
	var winners feed
	for i, e := range f {
		if !slices.ContainsFunc(f[i+1:], func(later event) bool { return later.key == e.key && later.day == e.day }) {
			winners = append(winners, e)
		}
	}
	slices.SortFunc(winners, func(a, b event) int { return cmp.Compare(a.day, b.day) })
	l := ledger{}
	for _, e := range winners {
		l.record(e)
	}
	return l
}

const feedOptions = "keys = ['k'], operation_column = 'gone', delete_value = true"

func drawLayout(t *rapid.T) string {
	return pick(t, "layout", "", "PARTITIONED BY (v) SORTED BY (k)") + " WITH (" + pick(t, "mode", configurations[1:]...).properties + ")"
}

// requireNoChange sends a batch again.
func requireNoChange(t *rapid.T, p pair, apply string) {
	const snapshots = `SELECT count(*) FROM "t$snapshots" WHERE operation <> 'replace'`
	before := p.onLake(t, snapshots)
	p.onLake(t, apply)
	require.Equal(t, before, p.onLake(t, snapshots), "a repeated batch was committed")
}

func TestTheHighestSequenceWinsInAnyOrderOfBatches(t *testing.T) {
	t.Parallel()
	p := pair{lake: laketest.Dial(t, laketest.Start(t, engine.Config{}, flightsrv.Config{}).Address)}
	kinds := map[string]struct{ columns, current string }{
		"SCD1":    {"", "FROM t"},
		"SCD2":    {", effective_start TIMESTAMPTZ, effective_end TIMESTAMPTZ", "FROM t WHERE effective_end IS NULL"},
		"HISTORY": {", effective_start TIMESTAMPTZ, __change_type VARCHAR", "FROM t QUALIFY rank() OVER (PARTITION BY k ORDER BY effective_start DESC) = 1 AND __change_type <> 'D'"},
	}
	rapid.Check(t, func(t *rapid.T) {
		as, stored := pick(t, "as", "SCD1", "SCD1", "SCD2", "HISTORY"), pick(t, "sequence", "", ", lsn INT")
		options := pick(t, "options", "ignored_columns = ['day']", "ignored_columns = ['day', 'lsn']", "columns = ['v']")
		p.onLake(t, "DROP TABLE IF EXISTS t PURGE; CREATE TABLE t (k INT, v INT"+stored+kinds[as].columns+") "+drawLayout(t))
		f := drawFeed(t, true)
		var statements []string
		for _, source := range f.deliver(t) {
			statements = append(statements, fmt.Sprintf("APPLY CHANGES AS %s INTO t USING %s WITH (%s, sequence_column = 'lsn', %s)", as, source, feedOptions, options))
		}
		p.onLake(t, strings.Join(statements, ";\n"))
		require.ElementsMatch(t, f.latest(), p.onLake(t, "SELECT k, v FROM ("+kinds[as].current+")"))
		requireNoChange(t, p, pick(t, "again", statements...))
	})
}

func TestVersionsAreTheSameInAnyOrderOfBatches(t *testing.T) {
	t.Parallel()
	p := pair{lake: laketest.Dial(t, laketest.Start(t, engine.Config{}, flightsrv.Config{}).Address)}
	rapid.Check(t, func(t *rapid.T) {
		// A correction can leave two equal versions, to keep their surrogate keys. So a table has only one of the two.
		ties, columns, options := false, ", sk BIGINT", "surrogate_column = 'sk'"
		if oneIn(t, "ties", 2) {
			ties, columns, options = true, pick(t, "sequence", "", ", lsn INT"), "sequence_column = 'lsn'"
		}
		options += pick(t, "end", "", ", open_end = '9999-12-31'") + pick(t, "untracked", "", "", ", update_untracked = true")
		p.onLake(t, "DROP TABLE IF EXISTS t PURGE; CREATE TABLE t (k INT, v INT, effective_start TIMESTAMP, effective_end TIMESTAMP, open BOOLEAN"+columns+") "+drawLayout(t))
		f := drawFeed(t, ties)
		var statements, surrogates []string
		for _, source := range f.deliver(t) {
			apply := fmt.Sprintf("APPLY CHANGES AS SCD2 INTO t USING %s WITH (%s, effective_column = 'day', ignored_columns = ['lsn'], current_column = 'open', %s)", source, feedOptions, options)
			statements = append(statements, apply)
			p.onLake(t, apply)
			if !ties {
				now := p.onLake(t, "SELECT sk, k, v FROM t")
				require.Subset(t, now, surrogates, "a surrogate key is gone, or stands for other values")
				require.Empty(t, p.onLake(t, "SELECT sk FROM t GROUP BY sk HAVING count(*) > 1 OR sk IS NULL"))
				surrogates = now
			}
		}
		require.ElementsMatch(t, f.history().periods(), p.onLake(t, "SELECT k, v, day(effective_start) - 1, CASE WHEN NOT open THEN day(effective_end) - 1 END FROM t"))
		require.Empty(t, p.onLake(t, "FROM t WHERE open <> coalesce(year(effective_end) = 9999, true)"))
		requireNoChange(t, p, pick(t, "again", statements...))
	})
}
