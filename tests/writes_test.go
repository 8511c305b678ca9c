package tests

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/flightlake/flightlake/cache"
	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/flightsrv"
	"github.com/flightlake/flightlake/internal/laketest"
)

// history makes random writes to the table t on both sides of a pair.
type history struct {
	pair
	table randomTable
	// versions has the rows of each tag, as text.
	versions []string
	// names numbers the next column.
	names int
}

// source returns a relation s with a few distinct ids, some of which the table is likely to have.
func (h *history) source(t *rapid.T) string {
	ids := rapid.SliceOfNDistinct(rapid.IntRange(0, 15), 1, 5, rapid.ID).Draw(t, "ids")
	return "(" + h.table.rows(t, ids...) + ") AS s(" + strings.Join(h.table.names(), ", ") + ")"
}

func (h *history) assignment(t *rapid.T) string {
	c := pick(t, "assigned", h.table.columns...)
	return c.name + " = " + c.value(t)
}

// write runs a statement on the lake and its equivalent on the oracle, and compares their counts.
func (h *history) write(t *rapid.T, statement string, equivalent ...string) {
	if equivalent == nil {
		equivalent = []string{statement}
	}
	var got, want int64
	for _, count := range strings.Split(h.onLake(t, statement)[0], "|")[:3] {
		n, err := strconv.ParseInt(count, 10, 64)
		require.NoError(t, err)
		got += n
	}
	for _, step := range equivalent {
		want += h.onOracle(t, step)
	}
	require.Equal(t, want, got, statement)
}

func (h *history) insert(t *rapid.T) {
	h.write(t, "INSERT INTO t SELECT * FROM "+h.source(t)+" WHERE id NOT IN (SELECT id FROM t)")
}

func (h *history) update(t *rapid.T) {
	h.write(t, "UPDATE t SET "+h.assignment(t)+" WHERE "+h.table.predicate(t, "t", 1))
}

func (h *history) updateFrom(t *rapid.T) {
	name := pick(t, "copied", h.table.columns...).name
	h.write(t, fmt.Sprintf("UPDATE t SET %s = s.%[1]s FROM %s WHERE t.id = s.id", name, h.source(t)))
}

func (h *history) delete(t *rapid.T) {
	shared := pick(t, "shared", h.table.columns...).name
	h.write(t, "DELETE FROM t "+pick(t, "rows",
		"WHERE "+h.table.predicate(t, "t", 1),
		"USING "+h.source(t)+" WHERE t."+shared+" = s."+shared,
		"WHERE id IN (SELECT id + 1 FROM t b WHERE "+h.table.predicate(t, "b", 0)+")"))
}

func (h *history) merge(t *rapid.T) {
	clauses := []string{
		"WHEN MATCHED AND " + h.table.predicate(t, "s", 0) + " THEN DELETE",
		"WHEN MATCHED AND " + h.table.predicate(t, "t", 0) + " THEN UPDATE SET " + h.assignment(t),
		"WHEN MATCHED THEN UPDATE SET *",
		"WHEN NOT MATCHED BY SOURCE AND " + h.table.predicate(t, "t", 0) + " THEN " + pick(t, "absent", "DELETE", "UPDATE SET "+h.assignment(t)),
	}
	clauses = slices.DeleteFunc(clauses, func(string) bool { return oneIn(t, "left out", 2) })
	h.write(t, "MERGE INTO t USING "+h.source(t)+" ON t.id = s.id "+strings.Join(clauses, " ")+" WHEN NOT MATCHED THEN INSERT *")
}

func (h *history) replaceWhere(t *rapid.T) {
	predicate := h.table.predicate(t, "t", 1)
	rows := fmt.Sprintf("SELECT * FROM (FROM %s) AS t WHERE %s AND id NOT IN (SELECT id FROM t WHERE %[2]s IS NOT TRUE)", h.source(t), predicate)
	h.write(t, "INSERT INTO t REPLACE WHERE "+predicate+" "+rows, "DELETE FROM t WHERE "+predicate, "INSERT INTO t "+rows)
}

func (h *history) replaceUsing(t *rapid.T) {
	source := h.source(t)
	h.write(t, "INSERT INTO t REPLACE USING (id) FROM "+source, "DELETE FROM t USING "+source+" WHERE t.id = s.id", "INSERT INTO t FROM "+source)
}

func (h *history) apply(t *rapid.T) {
	source, mode := h.source(t), pick(t, "mode", "CHANGES", "CHANGES", "SNAPSHOT")
	var differs []string
	for _, c := range h.table.columns {
		differs = append(differs, fmt.Sprintf("t.%s IS DISTINCT FROM s.%[1]s", c.name))
	}
	merge := "MERGE INTO t USING " + source + " ON t.id = s.id WHEN MATCHED AND (" + strings.Join(differs, " OR ") + ") THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"
	if mode == "SNAPSHOT" {
		merge += " WHEN NOT MATCHED BY SOURCE THEN DELETE"
	}
	h.write(t, "APPLY "+mode+" AS SCD1 INTO t USING (FROM "+source+") WITH (keys = ['id'])", merge)
}

func (h *history) anyWrite(t *rapid.T) {
	writes := []func(*rapid.T){h.insert, h.insert, h.update, h.updateFrom, h.delete, h.merge, h.merge, h.replaceWhere, h.replaceUsing, h.apply}
	writes[rapid.IntRange(0, len(writes)-1).Draw(t, "write")](t)
	h.agree(t, "FROM t")
}

func (h *history) transaction(t *rapid.T) {
	h.onBoth(t, "BEGIN")
	ended := false
	defer func() {
		if !ended { // The next case must not start inside this one's transaction.
			h.onBoth(t, "ROLLBACK")
		}
	}()
	h.anyWrite(t)
	h.anyWrite(t)
	end := pick(t, "end", "COMMIT", "COMMIT", "ROLLBACK")
	ended = true
	h.onBoth(t, end)
}

// With -full, as in CI, it also runs on S3, and with the table warmed before every step or half of them.
func TestWritesAgreeWithDuckDB(t *testing.T) {
	t.Parallel()
	for _, place := range sized([]string{"disk"}, []string{"disk", "s3", "all-hot", "half-hot"}) {
		t.Run(place, func(t *testing.T) {
			var config engine.Config
			if place == "s3" {
				config = laketest.StartS3(t, 0).Config(t.TempDir())
				config.FileCache, config.RangedReadThreshold = &cache.Limits{}, 1
			}
			checkWrites(t, config, place)
		})
	}
}

func checkWrites(t *testing.T, config engine.Config, place string) {
	t.Parallel()
	h := history{pair: newPair(t, laketest.Dial(t, laketest.Start(t, config, flightsrv.Config{}).Address))}
	h.lake.Rows("SET on_empty_source = 'apply'")
	modes := map[string]bool{}
	rapid.Check(t, func(t *rapid.T) {
		properties := pick(t, "mode", configurations[1:]...).properties
		h.table, h.versions, h.names, modes[properties] = drawTable(t), nil, 3, true
		if oneIn(t, "every file is large", 2) { // Updates are then spliced, and a small change may be marked.
			properties += ", 'flightlake.large-file-size-bytes' = '1'"
		}
		h.create(t, h.table, properties+", 'commit.manifest.min-count-to-merge' = '4', 'flightlake.keys' = 'id'")
		h.write(t, "INSERT INTO t "+h.table.rows(t, 0, 1, 2, 3, 4, 5, 6, 7))
		for range 10 {
			if place == "all-hot" || place == "half-hot" && oneIn(t, "warmed", 2) {
				h.onLake(t, "CALL warm_table('t')")
			}
			steps := []func(*rapid.T){h.anyWrite, h.anyWrite, h.anyWrite, h.transaction, h.evolve, h.evolve, h.maintain, h.maintain, h.detour, h.tag}
			steps[rapid.IntRange(0, len(steps)-1).Draw(t, "step")](t)
			h.agree(t, "FROM t")
			h.agree(t, "FROM t WHERE "+h.table.predicate(t, "t", 1))
		}
		for i, rows := range h.versions {
			require.Equal(t, []string{rows}, h.onLake(t, asText(fmt.Sprintf("FROM t AT (VERSION => 'v%d')", i))))
		}
	})
	require.Len(t, modes, 4, "both modes should have run under both format versions")
}
