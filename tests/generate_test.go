package tests

import (
	"database/sql"
	"flag"
	"fmt"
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

// kind is a type of column, with values that sit at the edges of its transforms and statistics.
type kind struct {
	sql        string
	values     []string
	transforms []string
	// casts are the types that a predicate may compare it as.
	casts []string
}

var (
	timeTransforms = []string{"%s", "year(%s)", "month(%s)", "day(%s)", "bucket(3, %s)"}
	splitting      = []string{"%s", "bucket(3, %s)", "truncate(2, %s)", "truncate(10, %s)"}
	instants       = []string{
		"1901-05-06 07:08:09", "1969-12-31 00:00:00", "1969-12-31 23:59:59.999999", "1970-01-01 00:00:00", "1970-01-01 00:00:00.000001",
		"2023-12-31 23:00:00", "2024-01-01 00:00:00", "2024-01-01 12:30:00", "2024-01-02 00:00:00", "2024-03-10 02:30:00",
	}
	floats = []string{"nan", "-inf", "inf", "-0.0", "0", "0.1", "-0.1", "1", "1.5", "16777217", "1e30"}
	long   = strings.Repeat("é", 16)

	kinds = []kind{
		{sql: "BOOLEAN", values: []string{"true", "false"}, transforms: []string{"%s"}},
		{"INTEGER", []string{"-2147483648", "-11", "-10", "-1", "0", "1", "2", "9", "10", "11", "2147483647"}, splitting, []string{"BIGINT", "DOUBLE", "FLOAT", "DECIMAL(18,1)"}},
		{"BIGINT", []string{"-9223372036854775808", "-1", "0", "1", "10", "9007199254740993", "9223372036854775807"}, splitting, []string{"DOUBLE", "INTEGER", "HUGEINT"}},
		{"FLOAT", floats, []string{"%s"}, []string{"DOUBLE"}},
		{"DOUBLE", floats, []string{"%s"}, []string{"FLOAT", "INTEGER"}},
		{"DECIMAL(9,2)", []string{"-1.28", "-0.01", "0", "0.01", "0.5", "1", "1.27", "1.28", "99.99"}, splitting, []string{"DOUBLE", "INTEGER", "DECIMAL(18,1)", "DECIMAL(20,3)"}},
		{"DATE", []string{"1600-02-29", "1969-11-30", "1969-12-31", "1970-01-01", "2023-12-31", "2024-01-01", "2024-01-02"}, timeTransforms, []string{"TIMESTAMP", "TIMESTAMPTZ"}},
		{sql: "TIME", values: []string{"00:00:00", "12:00:00.000001", "23:59:59.999999"}, transforms: splitting[:2]},
		{"TIMESTAMP", instants, append(timeTransforms, "hour(%s)"), []string{"DATE", "TIMESTAMPTZ", "TIMESTAMP_NS"}},
		{"TIMESTAMPTZ", instants, append(timeTransforms, "hour(%s)"), []string{"DATE", "TIMESTAMP"}},
		{"VARCHAR", []string{"", " ", "1", "10", "A", "a", "ab", "abc", "b", "null", "é", "😀", "\uffff", long, long + "a", long + "z"}, splitting, []string{"INTEGER"}},
		{sql: "BLOB", values: []string{"", `\x00`, "a", "ab", `\x80`, strings.Repeat(`\xFF`, 17)}, transforms: splitting},
		{sql: "UUID", values: []string{"00000000-0000-0000-0000-000000000001", "7fffffff-0000-0000-0000-000000000000", "80000000-0000-0000-0000-000000000000"}, transforms: splitting[:2]},
	}

	// otherValues are constants for the types that only occur in casts.
	otherValues = map[string][]string{
		"HUGEINT": {"-1", "10", "9223372036854775808"}, "DECIMAL(18,1)": {"-10.5", "0.0", "0.5", "1.3", "10.0"},
		"DECIMAL(20,3)": {"-0.005", "0.010", "1.275", "1.281"}, "TIMESTAMP_NS": append([]string{"1970-01-01 00:00:00.000000500"}, instants...),
	}
)

func pick[T any](t *rapid.T, label string, options ...T) T {
	return rapid.SampledFrom(options).Draw(t, label)
}

func oneIn(t *rapid.T, label string, n int) bool { return rapid.IntRange(1, n).Draw(t, label) == n }

func constant(t *rapid.T, typeName string) string {
	values := otherValues[typeName]
	if i := slices.IndexFunc(kinds, func(k kind) bool { return k.sql == typeName }); i >= 0 {
		values = kinds[i].values
	}
	if oneIn(t, "null", 8) {
		return "NULL::" + typeName
	}
	return "'" + pick(t, "value", values...) + "'::" + typeName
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
		return constant(t, c.sql)
	case oneIn(t, "no struct", 6):
		return "NULL::" + c.typeName()
	}
	return "{f: " + constant(t, c.sql) + "}"
}

// randomTable is a table's definition. Its first column, id, is not among its columns.
type randomTable struct {
	columns []column
	layout  string
}

func drawTable(t *rapid.T) (table randomTable) {
	for i := range rapid.IntRange(1, 3).Draw(t, "columns") {
		table.columns = append(table.columns, drawColumn(t, fmt.Sprint("c", i)))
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

func drawColumn(t *rapid.T, name string) column {
	return column{kind: pick(t, "kind", kinds...), name: name, nested: oneIn(t, "nested", 4)}
}

func (r randomTable) drawLayout(t *rapid.T) (partition, order string) {
	var terms, keys []string
	for _, c := range r.columns {
		if !oneIn(t, "unpartitioned", 3) {
			terms = append(terms, fmt.Sprintf(pick(t, "transform", c.transforms...), c.path()))
		}
		if oneIn(t, "sorted", 3) {
			keys = append(keys, fmt.Sprintf(pick(t, "sort", c.transforms...), c.path())+pick(t, "direction", "", " DESC NULLS FIRST"))
		}
	}
	return strings.Join(terms, ", "), strings.Join(keys, ", ")
}

func (c column) typeName() string {
	if c.nested {
		return "STRUCT(f " + c.sql + ")"
	}
	return c.sql
}

func (r randomTable) definition() string {
	parts := []string{"id INTEGER"}
	for _, c := range r.columns {
		parts = append(parts, c.name+" "+c.typeName())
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

// predicate returns a condition on the table under an alias.
func (r randomTable) predicate(t *rapid.T, alias string, depth int) string {
	if depth > 0 && !oneIn(t, "leaf", 3) {
		shape := pick(t, "shape", "(%s AND %s)", "(%s OR %s)", "(NOT (%s AND %s))", "(NOT (%s OR %s))", "((%s AND %s) IS NOT TRUE)", "((%s OR %s) IS NULL)")
		return fmt.Sprintf(shape, r.predicate(t, alias, depth-1), r.predicate(t, alias, depth-1))
	}
	c := pick(t, "column", r.columns...)
	operand, typeName := alias+"."+c.path(), c.sql
	if c.casts != nil && oneIn(t, "cast", 3) {
		typeName = pick(t, "type", c.casts...)
		operand = fmt.Sprintf("TRY_CAST(%s AS %s)", operand, typeName)
	}
	forms := []string{
		"x = ?", "x <> ?", "x < ?", "x <= ?", "x > ?", "x >= ?", "? > x", "x IS NULL", "x IS NOT NULL", "x IN (?, ?, ?)", "x NOT IN (?, ?)",
		"x BETWEEN ? AND ?", "x NOT BETWEEN ? AND ?", "x >= ? AND x < ?", "x > ? AND x <= ?", "x IS DISTINCT FROM ?", "x IS NOT DISTINCT FROM ?",
	}
	if typeName == "VARCHAR" {
		forms = append(forms, "starts_with(x, ?)", "x LIKE ? || '%'", "x LIKE ? || '_%b'", "x NOT LIKE ? || '%'", "x COLLATE nocase = ?")
	}
	var out strings.Builder
	for _, r := range pick(t, "form", forms...) {
		switch r {
		case 'x':
			out.WriteString(operand)
		case '?':
			out.WriteString(constant(t, typeName))
		default:
			out.WriteRune(r)
		}
	}
	return "(" + out.String() + ")"
}

// pair is a flightlake session, and plain DuckDB through its own driver as the oracle.
type pair struct {
	lake   *laketest.Client
	oracle *sql.DB
}

func newPair(t *testing.T, lake *laketest.Client) pair {
	t.Helper()
	oracle, err := sql.Open("duckdb", "?autoinstall_known_extensions=false&autoload_known_extensions=false")
	require.NoError(t, err)
	oracle.SetMaxOpenConns(1)
	t.Cleanup(func() { require.NoError(t, oracle.Close()) })
	return pair{lake, oracle}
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

// create makes the table t on both sides.
func (p pair) create(t *rapid.T, table randomTable, properties string) {
	p.onLake(t, "DROP TABLE IF EXISTS t PURGE; CREATE TABLE t "+table.definition()+table.layout+" WITH ("+properties+")")
	p.onOracle(t, "CREATE OR REPLACE TABLE t "+table.definition())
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

func asText(query string) string {
	return "SELECT coalesce(string_agg(q::VARCHAR, chr(10) ORDER BY q::VARCHAR), '') FROM (" + query + ") AS q"
}
