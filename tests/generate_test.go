package tests

import (
	"cmp"
	"database/sql"
	"flag"
	"fmt"
	"math/bits"
	"slices"
	"strings"
	"testing"

	_ "github.com/duckdb/duckdb-go/v2"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/flightlake/flightlake/internal/laketest"
)

// Property tests repeat the same cases unless -rapid.seed or -rapid.checks asks for others.
func init() {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "30", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
}

// below draws evenly from 0 to n-1. Rapid's own ranges favour their ends, which starves most of a long list.
func below(t *rapid.T, label string, n int) int {
	return rapid.Custom(func(t *rapid.T) (drawn int) {
		for range bits.Len(uint(n)) + 3 {
			drawn *= 2
			if coin.Draw(t, "bit") {
				drawn++
			}
		}
		return drawn % n
	}).Draw(t, label)
}

var coin = rapid.Bool()

func pick[T any](t *rapid.T, label string, options ...T) T {
	return options[below(t, label, len(options))]
}

func oneIn(t *rapid.T, label string, n int) bool { return below(t, label, n) == n-1 }

func (k kind) constant(t *rapid.T) string {
	if oneIn(t, "null", 10) {
		return "NULL::" + k.sql
	}
	return "'" + pick(t, "value", k.values...) + "'::" + k.sql
}

// column is a column of a random table, or the one field of a struct column.
type column struct {
	kind
	name   string
	nested bool
}

func (c column) path() string {
	if c.nested {
		return c.name + ".f"
	}
	return c.name
}

func (c column) value(t *rapid.T) string {
	switch {
	case !c.nested:
		return c.constant(t)
	case oneIn(t, "no struct", 6):
		return "NULL::" + c.typeName()
	}
	return "{f: " + c.constant(t) + "}"
}

// randomTable is a table's definition. Its first column, id, is not among its columns.
type randomTable struct {
	columns []column
	layout  string
	// kinds are those that its columns may have.
	kinds []kind
}

func drawTable(t *rapid.T, more ...kind) (table randomTable) {
	table.kinds = slices.Concat(kinds, more)
	for i := range 1 + below(t, "columns", 3) {
		table.columns = append(table.columns, table.drawColumn(t, fmt.Sprint("c", i)))
	}
	partition, order := table.drawLayout(t)
	if partition != "" {
		table.layout = " PARTITIONED BY (" + partition + ")"
	}
	if order != "" {
		table.layout += " SORTED BY (" + order + ")"
	}
	return table
}

func (r randomTable) drawColumn(t *rapid.T, name string) column {
	return column{kind: pick(t, "kind", r.kinds...), name: name, nested: oneIn(t, "nested", 4)}
}

func (r randomTable) drawLayout(t *rapid.T) (partition, order string) {
	var terms, keys []string
	decimals := 0
	for _, c := range r.columns {
		if c.transforms == nil {
			continue
		}
		if strings.HasPrefix(c.sql, "DECIMAL") {
			decimals++
		}
		if !oneIn(t, "unpartitioned", 3) && (decimals < 2 || !strings.HasPrefix(c.sql, "DECIMAL")) { // A spec can have only one.
			terms = append(terms, fmt.Sprintf(pick(t, "transform", c.transforms...), c.path()))
		}
		if oneIn(t, "sorted", 3) {
			keys = append(keys, fmt.Sprintf(pick(t, "sort", c.transforms...), c.path())+pick(t, "direction", "", " DESC NULLS FIRST"))
		}
	}
	return strings.Join(terms, ", "), strings.Join(keys, ", ")
}

func (c column) typeName() string { return c.nest(c.sql) }

func (c column) lakeType() string { return c.nest(cmp.Or(c.declared, c.sql)) }

func (c column) nest(typeName string) string {
	if c.nested {
		return "STRUCT(f " + typeName + ")"
	}
	return typeName
}

// mirrored is a statement for the lake, and its equivalent for the oracle if it needs one.
type mirrored struct{ lake, oracle string }

func alike(statement string) mirrored { return mirrored{statement, statement} }

// creation makes the table t anew.
func (r randomTable) creation(properties string) mirrored {
	return mirrored{
		"DROP TABLE IF EXISTS t PURGE; CREATE TABLE t " + r.definition(column.lakeType) + r.layout + " WITH (" + properties + ")",
		"CREATE OR REPLACE TABLE t " + r.definition(column.typeName),
	}
}

func (r randomTable) definition(typeOf func(column) string) string {
	parts := []string{"id INTEGER"}
	for _, c := range r.columns {
		parts = append(parts, c.name+" "+typeOf(c))
	}
	return "(" + strings.Join(parts, ", ") + ")"
}

func (r randomTable) names() []string {
	names := []string{"id"}
	for _, c := range r.columns {
		names = append(names, c.name)
	}
	return names
}

// rows returns a VALUES list with a row for each id.
func (r randomTable) rows(t *rapid.T, ids ...int) string {
	rows := make([]string, len(ids))
	for i, id := range ids {
		values := []string{fmt.Sprint(id)}
		for _, c := range r.columns {
			values = append(values, c.value(t))
		}
		rows[i] = "(" + strings.Join(values, ", ") + ")"
	}
	return "VALUES " + strings.Join(rows, ", ")
}

// pair is a flightlake session, and plain DuckDB through its own driver as the oracle.
type pair struct {
	lake   *laketest.Client
	oracle *sql.DB
}

func newPair(t *testing.T, lake *laketest.Client) pair {
	t.Helper()
	return pair{lake, openOracle(t)}
}

func openOracle(t *testing.T) *sql.DB {
	t.Helper()
	oracle, err := sql.Open("duckdb", "?autoinstall_known_extensions=false&autoload_known_extensions=false")
	require.NoError(t, err)
	oracle.SetMaxOpenConns(1)
	t.Cleanup(func() { require.NoError(t, oracle.Close()) })
	return oracle
}

func (p pair) onLake(t *rapid.T, statement string) []string {
	lines, err := laketest.Lines(p.lake.Query(t.Context(), statement))
	require.NoError(t, err, statement)
	return lines
}

func (p pair) onOracle(t *rapid.T, statement string) int64 {
	result, err := p.oracle.ExecContext(t.Context(), statement)
	require.NoError(t, err, statement)
	count, err := result.RowsAffected()
	require.NoError(t, err)
	return count
}

func (p pair) onBoth(t *rapid.T, statement string) {
	p.onLake(t, statement)
	p.onOracle(t, statement)
}

func (p pair) run(t *rapid.T, steps ...mirrored) {
	for _, step := range steps {
		p.onLake(t, step.lake)
		if step.oracle != "" {
			p.onOracle(t, step.oracle)
		}
	}
}

// create makes the table t on both sides.
func (p pair) create(t *rapid.T, table randomTable, properties string) {
	p.run(t, table.creation(properties))
}

// agree checks that a query gives the same rows on both sides, in any order.
func (p pair) agree(t *rapid.T, query string) {
	require.Equal(t, []string{p.expect(t, query)}, p.onLake(t, asText(query)), query)
}

// expect returns the oracle's rows, as asText spells them.
func (p pair) expect(t *rapid.T, query string) (rows string) {
	require.NoError(t, p.oracle.QueryRowContext(t.Context(), asText(query)).Scan(&rows), query)
	return rows
}

// asText spells both zeros alike, because DuckDB's own tables ignore an UPDATE from one to the other.
func asText(query string) string {
	return `SELECT regexp_replace(coalesce(string_agg(q::VARCHAR, chr(10) ORDER BY q::VARCHAR), ''), '-0\.0\b', '0.0', 'g') FROM (` + query + ") AS q"
}
