package tests

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/flightsrv"
	"github.com/flightlake/flightlake/internal/laketest"
)

// event sets a key's value, or deletes the key, on a day. Keys and values are SQL, and may be NULL.
type event struct {
	key, value string
	deletes    bool
	day        int
}

// ledger is the model of a table that keeps history: for each key, the events that changed it.
type ledger map[string][]event

func (l ledger) record(e event) {
	previous := event{deletes: true}
	if n := len(l[e.key]); n > 0 {
		previous = l[e.key][n-1]
	}
	if e.deletes != previous.deletes || !e.deletes && e.value != previous.value {
		l[e.key] = append(l[e.key], e)
	}
}

// periods returns key|value|start|end for each version.
func (l ledger) periods() (rows []string) {
	for _, events := range l {
		for i, e := range events {
			end := "NULL"
			if i+1 < len(events) {
				end = fmt.Sprint(events[i+1].day)
			}
			if !e.deletes {
				rows = append(rows, fmt.Sprint(e.key, "|", e.value, "|", e.day, "|", end))
			}
		}
	}
	return rows
}

// entries returns key|value|start|change for each change, and for the values before each update.
func (l ledger) entries() (rows []string) {
	for _, events := range l {
		for i, e := range events {
			add := func(value, change string) {
				rows = append(rows, fmt.Sprint(e.key, "|", value, "|", e.day, "|", change))
			}
			switch {
			case e.deletes:
				add(events[i-1].value, "D")
			case i == 0 || events[i-1].deletes:
				add(e.value, "I")
			default:
				add(events[i-1].value, "B")
				add(e.value, "U")
			}
		}
	}
	return rows
}

func dayOf(n int) string { return fmt.Sprintf("TIMESTAMP '2025-01-01' + INTERVAL %d DAY", n) }

// drawBatch records a batch in the ledger, and returns the statement for it, with %s for the type and the table.
func drawBatch(t *rapid.T, l ledger, today int) string {
	mode, days := "CHANGES", 1
	options := "effective_at = " + dayOf(today) + ", ignored_columns = ['day']"
	switch pick(t, "form", "changes", "snapshot", "dated") {
	case "snapshot":
		mode = "SNAPSHOT"
	case "dated":
		days, options = 3, "effective_column = 'day'"
	}
	var rows []string
	for day := today; day < today+days; day++ {
		keys := rapid.SliceOfNDistinct(rapid.SampledFrom([]string{"1", "2", "3", "4", "NULL"}), 1, 5, rapid.ID).Draw(t, "keys")
		for _, key := range keys {
			e := event{key, pick(t, "value", "1", "2", "NULL"), mode == "CHANGES" && oneIn(t, "deletes", 3), day}
			l.record(e)
			rows = append(rows, fmt.Sprintf("(%s::INT, %s::INT, %t, %s)", key, e.value, e.deletes, dayOf(day)))
		}
		for _, key := range slices.Collect(maps.Keys(l)) {
			if mode == "SNAPSHOT" && !slices.Contains(keys, key) {
				l.record(event{key: key, deletes: true, day: day})
			}
		}
	}
	return "APPLY " + mode + " AS %s USING (FROM (VALUES " + strings.Join(rapid.Permutation(rows).Draw(t, "order"), ", ") + ") AS s(k, v, gone, day)) " +
		"WITH (keys = ['k'], operation_column = 'gone', delete_value = true, " + options + ", %s)"
}

func TestSCD2AndHistoryAgreeWithAModel(t *testing.T) {
	t.Parallel()
	p := pair{lake: laketest.Dial(t, laketest.Start(t, engine.Config{}, flightsrv.Config{}).Address)}
	returns := 0
	rapid.Check(t, func(t *rapid.T) {
		layout := pick(t, "layout", "", "PARTITIONED BY (bucket(2, k))", "PARTITIONED BY (v) SORTED BY (k)") + " WITH (" + pick(t, "mode", configurations[1:]...).properties + ")"
		p.onLake(t, `DROP TABLE IF EXISTS periods PURGE; DROP TABLE IF EXISTS entries PURGE;
			CREATE TABLE periods (k INT, v INT, effective_start TIMESTAMP, effective_end TIMESTAMP, open BOOLEAN, sk BIGINT) `+layout+`;
			CREATE TABLE entries (k INT, v INT, effective_start TIMESTAMP, __change_type VARCHAR) `+layout)
		l := ledger{}
		for batch := range 4 {
			apply := drawBatch(t, l, 3*batch)
			p.onLake(t, fmt.Sprintf(apply, "SCD2 INTO periods", "current_column = 'open', surrogate_column = 'sk'"))
			p.onLake(t, fmt.Sprintf(apply, "HISTORY INTO entries", "before_image = true"))
		}
		require.ElementsMatch(t, l.periods(), p.onLake(t, "SELECT k, v, day(effective_start) - 1, day(effective_end) - 1 FROM periods"))
		require.ElementsMatch(t, l.entries(), p.onLake(t, "SELECT k, v, day(effective_start) - 1, __change_type FROM entries"))
		require.Empty(t, p.onLake(t, "FROM periods WHERE open <> (effective_end IS NULL)"))
		require.Empty(t, p.onLake(t, "SELECT k FROM periods WHERE open GROUP BY k HAVING count(*) > 1"))
		require.Empty(t, p.onLake(t, "SELECT sk FROM periods GROUP BY sk HAVING count(*) > 1 OR sk IS NULL"))
		require.Empty(t, p.onLake(t, `FROM periods a JOIN periods b ON a.k IS NOT DISTINCT FROM b.k AND a.sk < b.sk
			WHERE a.open OR a.effective_end > b.effective_start`), "periods overlap, or surrogates are out of order")
		returns += len(p.onLake(t, "SELECT k FROM entries WHERE __change_type = 'I' GROUP BY k HAVING count(*) > 1"))
	})
	require.Positive(t, returns, "no deleted key ever returned")
}
