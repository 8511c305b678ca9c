package tests

import (
	"fmt"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/flightlake/flightlake/internal/base/quote"
)

var widenings = map[string]string{"INTEGER": "BIGINT", "FLOAT": "DOUBLE", "DECIMAL(9,2)": "DECIMAL(20,2)"}

func (h *history) evolve(t *rapid.T) {
	h.run(t, h.table.alter(t, fmt.Sprint("c", h.names))...)
	h.names++
}

// alter changes the columns or the layout, and returns the statements for that. It may use the fresh name.
func (r *randomTable) alter(t *rapid.T, fresh string) (steps []mirrored) {
	columns := slices.Clone(r.columns)
	i := below(t, "altered", len(columns))
	c := &columns[i]
	switch pick(t, "change", "add", "drop", "rename", "widen", "widen", "layout", "layout") {
	case "add":
		added, add := r.drawColumn(t, fresh), "ALTER TABLE t ADD COLUMN "+fresh+" "
		columns, steps = append(columns, added), []mirrored{{add + added.lakeType(), add + added.typeName()}}
	case "drop":
		if len(columns) > 1 {
			steps = []mirrored{{lake: "ALTER TABLE t RESET PARTITIONED BY; ALTER TABLE t RESET SORTED BY"}, alike("ALTER TABLE t DROP COLUMN " + c.name)}
			columns = slices.Delete(columns, i, i+1)
		}
	case "rename":
		steps = []mirrored{alike("ALTER TABLE t RENAME COLUMN " + c.name + " TO " + fresh)}
		c.name = fresh
	case "widen":
		for i, c := range columns {
			if wider := widenings[c.sql]; wider != "" {
				columns[i].kind = kindOf(wider)
				steps = append(steps, mirrored{"ALTER TABLE t ALTER COLUMN " + c.path() + " TYPE " + wider, "ALTER TABLE t ALTER COLUMN " + c.name + " TYPE " + columns[i].typeName()})
			}
		}
	case "layout":
		partition, order := r.drawLayout(t)
		steps = []mirrored{{lake: "ALTER TABLE t SET PARTITIONED BY (" + partition + "); ALTER TABLE t SET SORTED BY (" + order + ")"}}
	}
	r.columns = columns
	return steps
}

func (h *history) maintain(t *rapid.T) {
	const soon = "older_than => now() + INTERVAL 1 HOUR"
	switch call := pick(t, "call", "rewrite_data_files('t')", "rewrite_manifests('t')", "expire_snapshots('t', "+soon+")", "remove_orphan_files('t', "+soon+")", "erase"); call {
	case "erase":
		predicate := h.table.predicate(t, "t", 1)
		erased := strings.Split(h.onLake(t, "CALL erase('t', "+quote.Text(predicate)+")")[0], "|")[0]
		require.Equal(t, fmt.Sprint(h.onOracle(t, "DELETE FROM t WHERE "+predicate)), erased)
	default:
		h.onLake(t, "CALL "+call)
	}
}

// detour writes to a branch, and then publishes or abandons it, or publishes it and rolls that back.
func (h *history) detour(t *rapid.T) {
	predicate, rows := h.table.predicate(t, "t", 1), "SELECT * FROM "+h.source(t)+" WHERE id NOT IN (SELECT id FROM %s)"
	start := h.onLake(t, `ALTER TABLE t CREATE BRANCH b; SELECT snapshot_id FROM "t$refs" WHERE name = 'b'`)[0]
	h.onLake(t, `DELETE FROM "t$branch_b" WHERE `+predicate+`; INSERT INTO "t$branch_b" `+strings.Replace(rows, "FROM %s)", `FROM "t$branch_b")`, 1))
	h.agree(t, "FROM t")
	switch pick(t, "outcome", "publish", "abandon", "undo") {
	case "publish":
		h.onLake(t, "CALL fast_forward('t', 'main', 'b')")
		h.onOracle(t, "DELETE FROM t WHERE "+predicate+"; INSERT INTO t "+strings.Replace(rows, "FROM %s)", "FROM t)", 1))
	case "undo":
		h.onLake(t, "CALL fast_forward('t', 'main', 'b'); CALL rollback_to_snapshot('t', "+start+")")
	}
	h.onLake(t, "ALTER TABLE t DROP BRANCH b")
}

// tag notes the rows of a new snapshot, which has the present columns, to be checked at the end.
func (h *history) tag(t *rapid.T) {
	h.write(t, "INSERT INTO t (id) SELECT greatest(max(id), 100) + 1 FROM t")
	h.onLake(t, fmt.Sprint("ALTER TABLE t CREATE TAG v", len(h.versions)))
	h.versions = append(h.versions, h.expect(t, "FROM t"))
}
